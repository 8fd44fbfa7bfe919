"""Noisy circuits as trajectories of Pauli errors, on sparse and on dense states."""
