"""The training loop that all models share. It exports nothing, since ``progress`` must load without torch."""
