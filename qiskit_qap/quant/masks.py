"""Which couplings a QUBO may use."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.quant.arrays import Mask, as_finite
from qiskit_qap.support import check_count

MASKS = ("dense", "fields", "diagonal", "chimera", "pegasus", "zephyr")


def hardware_mask(name: str, bits: int, *, field: int = 1) -> Mask:
    """Choose which couplings a QUBO may use.

    ``"dense"`` allows every coupling, ``"fields"`` those within each run of ``field`` bits, and
    ``"diagonal"`` none. ``"chimera"`` is the published mask, the first qubits of a Chimera graph.
    ``"pegasus"`` and ``"zephyr"`` are well-connected pieces of those graphs. On its own topology, such a mask
    needs one qubit for each bit and no chains.

    Args:
        name: One of those.
        bits: The size of the QUBO.
        field: For ``"fields"``.

    Returns:
        A symmetric ``[bits, bits]`` mask whose diagonal is set.

    Raises:
        ValueError: If the name is unknown.

    Example:
        >>> int(np.triu(hardware_mask("chimera", 8), 1).sum())  # K4,4
        16
    """
    diagonal = np.eye(check_count("bits", bits), dtype=bool)
    if name not in MASKS:
        raise ValueError(f"Unknown mask {name!r}. Choose from {', '.join(MASKS)}.")
    if run := {"dense": bits, "fields": check_count("field", field), "diagonal": 1}.get(name):
        return np.equal.outer(np.arange(bits) // run, np.arange(bits) // run)
    from qiskit_qap.quant.annealing.lattices import native_couplings  # Ocean takes a second to import.

    return diagonal | native_couplings(name, bits)


def as_mask(mask: str | ArrayLike, bits: int, field: int = 1) -> Mask:
    """The mask of that name, or a user's matrix made symmetric and with its diagonal set."""
    if isinstance(mask, str):
        return hardware_mask(mask, bits, field=field)
    allowed = as_finite("The mask", mask) != 0
    if allowed.shape != (bits, bits):
        raise ValueError(f"The mask must have the shape ({bits}, {bits}), not {allowed.shape}.")
    return allowed | allowed.T | np.eye(bits, dtype=bool)
