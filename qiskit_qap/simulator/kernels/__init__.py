"""Compiled kernels on plain arrays. They release the GIL and import no Qiskit.

A state is an array of vectors: vector ``2*row`` holds real parts, and vector ``2*row + 1`` imaginary parts.
A *pass* applies ``U = exp(-i t G)`` to the state, for an angle t and a Hermitian generator G:

- Forward, with ``back=None``: ``state <- U state``.
- Backward, in the adjoint method: ``gradient[t] += 2 Im <adjoint|G|state>``, and then ``U^-1`` acts on both
  the state and the adjoint. Numba compiles each direction apart, without the other's branches.
- In forward mode, on the full basis: ``tangent += -i (dt/dw) G state``, where the tangent is the state's
  derivative by one parameter w. The kernels named ``feed`` do this.
"""
