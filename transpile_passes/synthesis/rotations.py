"""Exact multi-controlled RX with no ancilla or with one clean ancilla.

Both take symbolic angles, and add no symbolic global phase.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import pi

from qiskit.circuit import QuantumCircuit

from transpile_passes.exporting import FormulaGate
from transpile_passes.layers import Angle

MCRX = "qap_mcrx"
AER_MCRX = "mcrx"

# The most controls that a Gray code handles, at 2^k CX for k of them. With more, it is cheaper to remove a
# control by a Toffoli and its inverse.
_GRAY_CONTROLS = 3

# The two inputs and the output of a relative-phase Toffoli, and whether the output starts at 1.
_Rung = tuple[int, int, int, bool]


class MCRXGate(FormulaGate):
    r"""RX on the last qubit, controlled on all the others.

    For the controls' active state c, that is :math:`\exp(-i \theta X |c\rangle\langle c| / 2)`.

    Unlike ``QuantumCircuit.mcrx`` it stays whole until ``transpile``, which then picks the cheapest
    circuit for the ancillas on offer.

    Args:
        theta: The angle, a number or a parameter expression.
        num_ctrl_qubits: The number of controls.
        ctrl_state: The controls' active state, as in Qiskit: an integer or a bit string whose lowest bit is
            the first control. All ones by default.
        label: For drawings.

    Raises:
        ValueError: If there is no control, or ``ctrl_state`` does not fit the controls.

    >>> from qiskit import QuantumCircuit, transpile
    >>> circuit = QuantumCircuit(9)
    >>> _ = circuit.append(MCRXGate(0.3, 8), range(9))
    >>> transpile(circuit, basis_gates=["u", "cx"]).count_ops()["cx"]
    56
    """

    def __init__(
        self,
        theta: Angle,
        num_ctrl_qubits: int,
        *,
        ctrl_state: int | str | None = None,
        label: str | None = None,
    ) -> None:
        if num_ctrl_qubits < 1:
            raise ValueError(f"MCRXGate needs at least one control, not {num_ctrl_qubits}.")
        closed = 2**num_ctrl_qubits - 1
        if ctrl_state is None:
            ctrl_state = closed
        state = int(ctrl_state, 2) if isinstance(ctrl_state, str) else ctrl_state
        if not 0 <= state <= closed or (isinstance(ctrl_state, str) and len(ctrl_state) != num_ctrl_qubits):
            raise ValueError(f"ctrl_state {ctrl_state!r} does not fit {num_ctrl_qubits} controls.")
        self.active_state = state
        name = MCRX if state == closed else f"{MCRX}_o{state}"
        super().__init__(name, num_ctrl_qubits + 1, [theta], label=label)

    def _define(self) -> None:
        *controls, target = range(self.num_qubits)
        circuit = QuantumCircuit(self.num_qubits)
        if opened := [control for control in controls if not self.active_state >> control & 1]:
            circuit.x(opened)
            circuit.append(MCRXGate(self.params[0], len(controls)), circuit.qubits)
            circuit.x(opened)
        else:
            append_mcrx(circuit, self.params[0], controls, target)
        self.definition = circuit

    def inverse(self, annotated: bool = False) -> MCRXGate:
        """Undo the gate.

        Args:
            annotated: Ignored.

        Returns:
            The same gate with the opposite angle.
        """
        return MCRXGate(-self.params[0], self.num_qubits - 1, ctrl_state=self.active_state)


def append_exchange(circuit: QuantumCircuit, theta: Angle, first: int, *others: int) -> None:
    """Append RX between the states 1100 and 0011 of four qubits, listed from ``first`` on."""
    circuit.cx(first, others)
    circuit.append(MCRXGate(theta, 3, ctrl_state="110"), [*others, first], copy=False)
    circuit.cx(first, others)


def append_aer_mcrx(circuit: QuantumCircuit, theta: Angle, controls: Sequence[int], target: int) -> None:
    """Append the gate under the name that Aer runs natively."""
    gate = MCRXGate(theta, len(controls))
    gate.name = AER_MCRX
    circuit.append(gate, [*controls, target], copy=False)


def append_mcrx(
    circuit: QuantumCircuit, theta: Angle, controls: Sequence[int], target: int, ancilla: int | None = None
) -> None:
    """Append RX on ``target``, controlled on all ``controls`` being 1.

    For k >= 6 controls it takes 12k - 40 CX. With a clean ``ancilla`` it takes 6k - 10 for k >= 3.
    """
    if not controls:
        circuit.rx(theta, target)
    elif ancilla is None and len(controls) > _GRAY_CONTROLS:
        _commutator(circuit, theta, controls, target)
    else:
        circuit.h(target)
        _mcrz(circuit, theta, controls, target, ancilla)
        circuit.h(target)


def _commutator(circuit: QuantumCircuit, theta: Angle, controls: Sequence[int], target: int) -> None:
    """The gate without an ancilla, as four RX by a quarter of the angle, with alternating signs.

    Between them, two groups of controls take turns to apply a controlled Z rotation by pi, which changes the
    sign of the target's X. The four RX add up if both groups are all ones, and cancel otherwise.
    """
    split = min(len(controls) // 2, _GRAY_CONTROLS)
    first, second = controls[:split], controls[split:]
    # What the second group does matters only while the first is all ones. A qubit of the first, flipped to 0,
    # can therefore serve the second as a clean ancilla.
    lent = first[0]
    for half_turn in (pi, -pi):
        _mcrz(circuit, half_turn, first, target, None)
        circuit.rx(-theta / 4, target)
        circuit.x(lent)
        _mcrz(circuit, half_turn, second, target, lent)
        circuit.x(lent)
        circuit.rx(theta / 4, target)


def _mcrz(
    circuit: QuantumCircuit, theta: Angle, controls: Sequence[int], target: int, ancilla: int | None
) -> None:
    """A controlled RZ. With an ancilla, Toffolis first reduce the controls to three, and are undone after."""
    rungs, controls = ([], controls) if ancilla is None else _ladder(controls, ancilla)
    for left, right, output, starts_at_one in rungs:
        if starts_at_one:
            circuit.x(output)
        append_and(circuit, left, right, output)
    _gray_code(circuit, theta, controls, target)
    for left, right, output, starts_at_one in reversed(rungs):
        append_and(circuit, left, right, output)
        if starts_at_one:
            circuit.x(output)


def _ladder(controls: Sequence[int], ancilla: int) -> tuple[list[_Rung], list[int]]:
    """Toffolis that leave three qubits whose AND is that of all the controls.

    Once the AND of two controls is stored, both are known to be 1 whenever it is, and can store later ANDs
    (Khattar and Gidney, arXiv:2407.17966).
    """
    rungs: list[_Rung] = []
    held: list[int] = []
    spare: list[int] = []
    waiting, output = list(controls), ancilla
    while len(waiting) >= 2 and len(held) + len(waiting) > _GRAY_CONTROLS:
        left, right, *waiting = waiting
        rungs.append((left, right, output, output != ancilla))
        held.append(output)
        spare.append(left)
        output = right
    held += waiting
    while len(held) > _GRAY_CONTROLS:
        *held, left, right = held
        output = spare[len(held) - 1]
        rungs.append((left, right, output, True))
        held.append(output)
    return rungs, held


def append_and(circuit: QuantumCircuit, left: int, right: int, output: int) -> None:
    """Append a Toffoli of 3 CX. It is its own inverse, and adds a sign only if ``output`` is 1 by mistake."""
    for eighth_turn, control in ((pi / 4, right), (pi / 4, left), (-pi / 4, right)):
        circuit.ry(eighth_turn, output)
        circuit.cx(control, output)
    circuit.ry(-pi / 4, output)


def _gray_code(circuit: QuantumCircuit, theta: Angle, controls: Sequence[int], target: int) -> None:
    """A controlled RZ as one RZ for each parity of the controls, in an order that takes one CX for each."""
    steps = 2 ** len(controls)
    for step in range(1, steps + 1):
        circuit.rz(theta / steps if step % 2 else -theta / steps, target)
        lowest_set_bit = (step & -step).bit_length() - 1
        circuit.cx(controls[min(lowest_set_bit, len(controls) - 1)], target)
