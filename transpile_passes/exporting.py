"""Gates that reach OpenQASM 3 with their arguments in the right order.

Qiskit declares a gate's arguments as the parameters of its definition, sorted by name, and then calls it with
its params. Those are the same only by luck.
"""

from __future__ import annotations

import copy
from typing import Any

from qiskit.circuit import Gate, Instruction, Operation, Parameter, ParameterExpression, QuantumCircuit


# MCRXGate derives from this and not from ControlledGate, whose run-time parameters Aer silently drops.
class FormulaGate(Gate):
    """A gate whose definition follows from its params, whatever those are."""

    def control(
        self,
        num_ctrl_qubits: int = 1,
        label: str | None = None,
        ctrl_state: int | str | None = None,
        annotated: bool | None = None,
    ) -> Operation:
        """``Gate.control``, with a result whose params are in the order that the exporter assumes."""
        gate: Any = super() if annotated else self._with_sorted_params()
        return gate.control(num_ctrl_qubits, label, ctrl_state, annotated)

    def repeat(self, n: int) -> Instruction:
        """``Gate.repeat``, with a result whose params are in the order that the exporter assumes."""
        return self._with_sorted_params().repeat(n)

    def _with_sorted_params(self) -> Any:
        # Qiskit's controlled and repeated gates copy their base's params, and `to_gate` sorts them by name.
        return self.definition.to_gate() if self.is_parameterized() else super()

    def _qasm_decomposition(self) -> Gate:
        """What Qiskit's exporters write in place of this gate.

        This hook is private to Qiskit, and has no public counterpart. The tests of OpenQASM round trips fail
        if the exporters stop calling it.

        Its arguments are the finished angles, since OpenQASM cannot multiply two arguments. So it is no
        longer a layer, and must not come back under a layer's name.
        """
        if not self.is_parameterized():
            return self
        gates = self.definition.data
        angles = dict.fromkeys(p for gate in gates for p in gate.params if isinstance(p, ParameterExpression))
        # The names are padded with zeros, so that sorting them by name keeps their order.
        formal = {angle: Parameter(f"a{k:0{len(str(len(angles)))}}") for k, angle in enumerate(angles)}
        declared = Gate(f"{self.name}_angles", self.num_qubits, list(angles))
        declared.definition = QuantumCircuit(self.definition.qubits)
        for gate in gates:
            operation = gate.operation
            if gate.is_parameterized():
                operation = copy.copy(operation)
                operation.params, operation.definition = [formal.get(p, p) for p in gate.params], None
            declared.definition.append(operation, gate.qubits, copy=False)
        return declared
