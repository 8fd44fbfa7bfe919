"""Compiled kernels on plain arrays. They release the GIL and import no Qiskit.

A state is an array of vectors: vector ``2*row`` holds real parts, and vector ``2*row + 1`` imaginary parts.
Each step has an ``apply`` kernel and an ``undo`` kernel. The latter steps both the state and its adjoint
back, and adds the step's derivative to ``slopes``: for ``exp(-i t G)`` that is ``2 Im <adjoint|G|state>``.
On the full basis, a ``feed`` kernel adds ``-i G`` times the state to a tangent, times the rate of t.
"""
