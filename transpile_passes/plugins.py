"""Qiskit's entry points. Every ``transpile`` loads this module, so each plugin imports its work when used."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from qiskit.circuit import Operation, QuantumCircuit
from qiskit.transpiler import CouplingMap, PassManager, PassManagerConfig, Target
from qiskit.transpiler.passes.synthesis.plugin import HighLevelSynthesisPlugin
from qiskit.transpiler.preset_passmanagers.plugin import PassManagerStagePlugin


class _Synthesis(HighLevelSynthesisPlugin):
    def run(
        self,
        high_level_object: Operation,
        coupling_map: CouplingMap | None = None,
        target: Target | None = None,
        qubits: list[int] | None = None,
        **options: Any,
    ) -> QuantumCircuit:
        on_aer = coupling_map is None and target is not None and "mcrx" in target
        return self._synthesise(high_level_object, options.get("num_clean_ancillas", 0), on_aer)

    @abstractmethod
    def _synthesise(self, gate: Operation, ancillas: int, on_aer: bool) -> QuantumCircuit:
        """The gate's qubits come first, and then any of the clean ancillas."""


class ConstraintSynthesis(_Synthesis):
    """The constraint layer and its inverse, as cheaply as the clean ancillas allow, or in Aer's own gates."""

    def _synthesise(self, gate: Operation, ancillas: int, on_aer: bool) -> QuantumCircuit:
        from transpile_passes.layers import constrained_rx, layer_size
        from transpile_passes.synthesis.constraint import aer_constraint, synthesise_constraint

        n, rotations = layer_size(gate.num_qubits), constrained_rx(gate)
        if on_aer and n > 1:
            return aer_constraint(n, rotations)
        return synthesise_constraint(n, rotations, ancillas=ancillas)


class MCRXSynthesis(_Synthesis):
    """``qap_mcrx.default``: with one clean ancilla if there is one and it helps, or as Aer's own gate."""

    def _synthesise(self, gate: Operation, ancillas: int, on_aer: bool) -> QuantumCircuit:
        from transpile_passes.synthesis.rotations import append_aer_mcrx, append_mcrx

        (theta,), width = gate.params, gate.num_qubits
        borrows = not on_aer and width > 4 and ancillas > 0
        circuit = QuantumCircuit(width + borrows)
        if on_aer:
            append_aer_mcrx(circuit, theta, range(width - 1), width - 1)
        else:
            append_mcrx(circuit, theta, range(width - 1), width - 1, width if borrows else None)
        return circuit


class _Stage(PassManagerStagePlugin):
    """A stage that the function ``_builder`` of ``transpile_passes.stages`` makes."""

    _builder: str

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        from transpile_passes import stages

        level = 2 if optimization_level is None else optimization_level
        return getattr(stages, self._builder)(pass_manager_config, level)


class InitStage(_Stage):
    """``init_method="qap"``."""

    _builder = "init_stage"


class LayoutStage(_Stage):
    """``layout_method="qap"``."""

    _builder = "layout_stage"


class RoutingStage(_Stage):
    """``routing_method="qap"``."""

    _builder = "routing_stage"
