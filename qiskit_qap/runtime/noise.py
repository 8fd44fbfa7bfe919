"""Noise models for ``AerSimulator(noise_model=...)``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel, QuantumError


def bit_phase_flip(p: float, *, at: Literal["readout", "gates"] = "readout") -> NoiseModel:
    r"""The noise of :term:`the paper`: a Y error with probability ``p``.

    Args:
        p: The probability of the error on each qubit.
        at: With ``"readout"`` it strikes once, before the measurement, and turns each marginal :math:`P`
            into :math:`p + (1 - 2p) P`. With ``"gates"`` it strikes each qubit of every SX, X and CZ gate
            of the compiled circuit. RZ is free of errors, as on a device.

    Returns:
        A model for ``AerSimulator`` or :class:`TrajectoryBackend`.

    Raises:
        ValueError: If ``p`` is no probability, or ``at`` is unknown.

    >>> bit_phase_flip(0.02).noise_instructions
    ['measure']
    >>> bit_phase_flip(0.001, at="gates").noise_instructions
    ['cz', 'sx', 'x']
    """
    from qiskit_aer.noise import NoiseModel, ReadoutError, pauli_error

    _check_probability("p", p)
    if at == "gates":
        flip = pauli_error([("Y", p), ("I", 1 - p)])
        return _after_gates(flip, flip.tensor(flip))
    if at != "readout":
        raise ValueError(f"at must be 'readout' or 'gates', not {at!r}.")
    # The same statistics as a Y error, but Aer can draw every shot from one state.
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[1 - p, p], [p, 1 - p]]))
    return model


def depolarising(p: float, *, one_qubit: float | None = None) -> NoiseModel:
    """Depolarising noise after each gate of the compiled circuit, except RZ.

    Args:
        p: The probability that a CZ gate leaves its two qubits fully mixed.
        one_qubit: The same for SX and X. By default a tenth of ``p``.

    Returns:
        A model for ``AerSimulator`` or :class:`TrajectoryBackend`.

    Raises:
        ValueError: If either is no probability.

    >>> depolarising(0.002).noise_instructions
    ['cz', 'sx', 'x']
    """
    from qiskit_aer.noise import depolarizing_error

    _check_probability("p", p)
    one_qubit = p / 10 if one_qubit is None else one_qubit
    _check_probability("one_qubit", one_qubit)
    return _after_gates(depolarizing_error(one_qubit, 1), depolarizing_error(p, 2))


def _after_gates(one_qubit: QuantumError, two_qubit: QuantumError) -> NoiseModel:
    from qiskit_aer.noise import NoiseModel

    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    model.add_all_qubit_quantum_error(one_qubit, ["sx", "x"])
    model.add_all_qubit_quantum_error(two_qubit, ["cz"])
    return model


def _check_probability(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be a probability between 0 and 1, not {value!r}.")
