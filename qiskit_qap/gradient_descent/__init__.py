"""The training loop that all models share, with its checkpoints."""
