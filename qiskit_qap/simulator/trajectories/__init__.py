"""Pauli-error trajectories on a sparse state."""
