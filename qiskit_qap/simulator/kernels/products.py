"""Angles as sums of products: term k adds ``factors[k] * operands[a] * operands[b]`` to one angle.

``terms[k]`` is ``(angle, a, b)``. The last axis of the other arrays is the instance.
"""

from qiskit_qap.simulator.kernels.vectors import Array, kernel


@kernel
def add_products(terms: Array, factors: Array, operands: Array, angles: Array) -> None:
    for k in range(len(terms)):
        angle, a, b = terms[k, 0], terms[k, 1], terms[k, 2]
        for instance in range(operands.shape[1]):
            angles[angle, instance] += factors[k] * operands[a, instance] * operands[b, instance]


@kernel
def add_operand_gradients(
    terms: Array, factors: Array, operands: Array, gradients: Array, out: Array
) -> None:
    """Add to ``out[operand]`` what the product rule gives for ``gradients[angle]``."""
    for k in range(len(terms)):
        angle, a, b = terms[k, 0], terms[k, 1], terms[k, 2]
        for instance in range(operands.shape[1]):
            gradient = factors[k] * gradients[angle, instance]
            out[a, instance] += gradient * operands[b, instance]
            out[b, instance] += gradient * operands[a, instance]
