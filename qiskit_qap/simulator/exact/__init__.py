"""The exact simulator: from a circuit to steps, and the bases that run them."""
