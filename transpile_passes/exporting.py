"""Gates that reach OpenQASM 3 with their arguments in the right order.

Qiskit declares a gate's arguments as the parameters of its definition, sorted by name, and then calls it with
its params. Those are the same only by luck.
"""

from __future__ import annotations

import copy
from typing import Any

from qiskit.circuit import Gate, Instruction, Operation, Parameter, ParameterExpression, QuantumCircuit


# Not a ControlledGate: Aer drops the run-time parameters of those without an error.
class FormulaGate(Gate):
    """A gate whose definition follows from its params, whatever those are."""

    def control(
        self,
        num_ctrl_qubits: int = 1,
        label: str | None = None,
        ctrl_state: int | str | None = None,
        annotated: bool | None = None,
    ) -> Operation:
        """As for any gate."""
        gate: Any = super() if annotated else self._with_sorted_params()
        return gate.control(num_ctrl_qubits, label, ctrl_state, annotated)

    def repeat(self, n: int) -> Instruction:
        """As for any gate."""
        return self._with_sorted_params().repeat(n)

    def _with_sorted_params(self) -> Any:
        # A gate that Qiskit derives from this one copies its params.
        return self.definition.to_gate() if self.is_parameterized() else super()

    def _qasm_decomposition(self) -> Gate:
        """What Qiskit's exporters write in place of this gate.

        Its arguments are the finished angles, since OpenQASM cannot multiply two arguments. So it is no
        longer a layer, and must not come back under a layer's name.
        """
        if not self.is_parameterized():
            return self
        gates = self.definition.data
        angles = dict.fromkeys(p for gate in gates for p in gate.params if isinstance(p, ParameterExpression))
        # Of equal length, since the importer sorts them by name too.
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
