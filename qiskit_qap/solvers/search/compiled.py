"""How the search's kernels are compiled, and the rule that those for tours and for assignments share."""

from qiskit_qap.support.jit import jit

#: For a function that allocates nothing and returns no array. Counting references to the arrays of a named
#: tuple would take longer than the small kernels' own work.
kernel = jit(_nrt=False)

#: For one that runs along whole rows of a matrix, itself or through those that it calls.
row_kernel = jit(_nrt=False)

#: For one that is so small that passing those arrays would.
inlined = jit(_nrt=False, forceinline=True)


@inlined
def pushed(change: float, above_best: float, stays: bool, push: float) -> float:
    """How a move ranks among its sub-problem's. The push counts as in K, but never against a record."""
    return change - push if change < -above_best else change + push * stays
