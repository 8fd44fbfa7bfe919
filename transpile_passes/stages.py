"""The init, layout and routing stages named ``qap``. Each falls back on Qiskit's default stage."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.dagcircuit import DAGCircuit
from qiskit.passmanager import ConditionalController, PropertySet
from qiskit.transpiler import AnalysisPass, CouplingMap, Layout, PassManager, PassManagerConfig, Target
from qiskit.transpiler.exceptions import CircuitTooWideForTarget
from qiskit.transpiler.passes import CheckMap
from qiskit.transpiler.preset_passmanagers import common
from qiskit.transpiler.preset_passmanagers.plugin import PassManagerStagePluginManager

from transpile_passes import layers, passes
from transpile_passes.passes.mapping import ROUTED, is_static, read_layout
from transpile_passes.routing.device import Device
from transpile_passes.synthesis.flags import VERTEX
from transpile_passes.synthesis.rotations import AER_MCRX

METHOD = "qap"

# The keys of the property set through which the passes below steer each other.
# The options `flags` and `measure_flags` of the pass manager.
_FLAGS, _MEASURE_FLAGS = "qap_use_flags", "qap_measure_flags"
# Whether the layers are expanded for our layout and router together, and not for Qiskit's.
_OURS = "qap_own_router"
# Whether the init stage found no layer to route. Qiskit's own layout then serves the circuit best.
_UNRELATED = "qap_unrelated"
# Whether the expanded circuit holds gates on three or more qubits that our router does not know.
_WIDE_GATES = "qap_wide_gates"


class DeviceTooSmallError(CircuitTooWideForTarget, ValueError):
    """The circuit has more qubits than the device."""

    def __str__(self) -> str:
        return str(self.message)


class SetFlagOptions(AnalysisPass):
    """Hand the init stage the options for which a stage plugin has no argument."""

    def __init__(self, *, flags: bool | None, measure_flags: bool) -> None:
        super().__init__()
        self._options = {_FLAGS: flags, _MEASURE_FLAGS: measure_flags}

    def run(self, dag: DAGCircuit) -> None:
        self.property_set.update(self._options)


class _ChooseRouter(AnalysisPass):
    """Decide whether our router gets the circuit, and refuse one that is wider than the device."""

    def __init__(self, config: PassManagerConfig, device: Device | None, usable_qubits: int | None) -> None:
        super().__init__()
        self._initial_layout, self._usable_qubits = config.initial_layout, usable_qubits
        self._width = device.size if device else config.target.num_qubits if config.target else None
        self._needs_swaps = device is not None and not device.is_complete
        self._offered = config.layout_method == config.routing_method == METHOD

    def run(self, dag: DAGCircuit) -> None:
        width = dag.num_qubits()
        if self._width and width > self._width:
            raise DeviceTooSmallError(f"The circuit needs {width} qubits, and the device has {self._width}.")
        suits_us = self._needs_swaps and any(node.num_qubits > 1 for node in dag.named_nodes(*layers.LAYERS))
        self.property_set[_UNRELATED] = not suits_us
        self.property_set[_OURS] = (
            suits_us
            and self._offered
            and width <= (self._usable_qubits or 0)
            and read_layout(self._initial_layout, dag, width) is not None
            and is_static(dag)
        )


class _FindWideGates(AnalysisPass):
    def run(self, dag: DAGCircuit) -> None:
        self.property_set[_WIDE_GATES] = any(node.name != VERTEX for node in dag.multi_qubit_ops())


def init_stage(config: PassManagerConfig, level: int) -> PassManager:
    """Prove what can be proved, and expand the layers for our router or for Qiskit's stages."""
    device = Device.read(_constraints(config)) if config.coupling_map else None
    usable_qubits = _usable_qubits(config, device)
    on_aer = device is None and config.target is not None and AER_MCRX in config.target
    stage = PassManager(passes.UnwrapLayers())
    stage.append(_ChooseRouter(config, device, usable_qubits))
    proof = passes.ProvePartialMatchings(qubits_initially_zero=config.qubits_initially_zero)
    stage.append(_when(lambda found: not on_aer if found[_FLAGS] is None else found[_FLAGS], proof))
    # Aer drops the run-time parameter of a ControlledGate, so there even one control needs an MCRXGate.
    stage.append(passes.CollectControlledRotations(min_controls=1 if on_aer else 2))

    # Added qubits must start at zero, and only our layout stage can find places for them beside a user's.
    limit = usable_qubits if config.qubits_initially_zero else 0
    ours = passes.LowerLayers(max_qubits=limit, work_qubits=True, vertex="whole")
    theirs = passes.LowerLayers(
        max_qubits=limit if config.initial_layout is None else 0,
        work_qubits=device is not None,
        vertex="triangle" if device is None or device.is_complete else "line",
    )
    stage.append([_when(_is(_OURS), ours), _when(_not(_OURS), theirs)])
    stage.append(_when(_is(_MEASURE_FLAGS), passes.MeasureFlags()))

    # Qiskit's init stage would merge RZZ gates into blocks, and so hide from our router that they commute.
    # Circuits for our router therefore only have their wide gates unrolled.
    stage.append(_when(_is(_OURS), _FindWideGates(), _when(_is(_WIDE_GATES), _unroll_wide_gates(config))))
    stage.append(_when(_not(_OURS), _default_stage("init", config, level)))
    return stage


def layout_stage(config: PassManagerConfig, level: int) -> PassManager:
    """Our layout, with its routing if the routing method is ours too."""
    stage = PassManager()
    if config.coupling_map:
        skip_routing = config.routing_method != METHOD
        layout = passes.QapLayout(
            _constraints(config),
            initial_layout=config.initial_layout,
            skip_routing=skip_routing,
            **_search_options(config, level),
        )
        stage.append(_when(_not(_UNRELATED), layout))
        if skip_routing:
            stage.append(_when(_is("layout"), common.generate_embed_passmanager(_constraints(config))))
    stage.append(_when(_not("layout"), _default_stage("layout", config, level)))
    return stage


def routing_stage(config: PassManagerConfig, level: int) -> PassManager:
    """Our routing, unless the layout stage has done it."""
    stage = PassManager()
    if config.coupling_map:
        constraints = _constraints(config)
        check = CheckMap(constraints, property_set_field="routing_not_needed")
        swap = _when(
            _not("routing_not_needed"), passes.QapSwap(constraints, **_search_options(config, level))
        )
        stage.append(_when(_not(ROUTED), _when(_not(_UNRELATED), check, swap)))
    stage.append(_when(_not(ROUTED), _default_stage("routing", config, level)))
    if has_fractional_rzz(config.target):
        stage.append(passes.FoldRzzAngles())
    return stage


def has_fractional_rzz(target: Target | None) -> bool:
    """Whether the target is a device with RZZ, and with the gates that folding its angle takes."""
    return (
        target is not None and {"rzz", "rz", "x"} <= set(target.operation_names) and None not in target["rzz"]
    )


def _constraints(config: PassManagerConfig) -> Target | CouplingMap:
    has_gates = config.target is not None and config.target.operation_names
    return config.target if has_gates else config.coupling_map


def _usable_qubits(config: PassManagerConfig, device: Device | None) -> int | None:
    """How many of the device's qubits working couplers join, together with those of the user's layout."""
    if device is None:
        return (config.target.num_qubits or None) if config.target is not None else None
    layout = config.initial_layout
    if isinstance(layout, Layout):
        layout = layout.get_physical_bits()
    return len(device.island(list(layout or ())))


def _search_options(config: PassManagerConfig, level: int) -> dict[str, Any]:
    return {
        "seed": config.seed_transpiler or 0,
        "optimization_level": level,
        "qubits_initially_zero": config.qubits_initially_zero,
    }


def _unroll_wide_gates(config: PassManagerConfig) -> PassManager:
    narrow = [name for name, gate in get_standard_gate_name_mapping().items() if gate.num_qubits <= 2]
    return common.generate_unroll_3q(
        None,
        [*narrow, VERTEX],
        config.approximation_degree,
        config.unitary_synthesis_method,
        config.unitary_synthesis_plugin_config,
        config.hls_config,
        config.qubits_initially_zero,
    )


def _default_stage(name: str, config: PassManagerConfig, level: int) -> PassManager | None:
    """Qiskit's own stage, built as if none of our methods had been asked for."""
    plain = copy.copy(config)
    for method in ("init_method", "layout_method", "routing_method"):
        if getattr(plain, method) == METHOD:
            setattr(plain, method, None)
    return PassManagerStagePluginManager().get_passmanager_stage(name, "default", plain, level)


def _when(condition: Callable[[PropertySet], Any], *tasks: Any) -> ConditionalController:
    """Run passes, controllers or whole pass managers only if the property set meets the condition."""
    flat = [task.to_flow_controller() if isinstance(task, PassManager) else task for task in tasks]
    return ConditionalController([task for task in flat if task is not None], condition=condition)


def _is(name: str) -> Callable[[PropertySet], Any]:
    return lambda found: found[name]


def _not(name: str) -> Callable[[PropertySet], Any]:
    return lambda found: not found[name]
