"""The ready-made pass manager."""

from __future__ import annotations

from typing import Any

from qiskit.providers import BackendV2
from qiskit.transpiler import (
    CouplingMap,
    PassManager,
    StagedPassManager,
    Target,
    generate_preset_pass_manager,
)
from qiskit.transpiler.passes import Optimize1qGatesDecomposition

from transpile_passes.passes import FoldRzzAngles
from transpile_passes.stages import METHOD, SetFlagOptions, has_fractional_rzz


def generate_qap_pass_manager(
    backend: BackendV2 | Target | None = None,
    *,
    target: Target | None = None,
    basis_gates: list[str] | None = None,
    coupling_map: CouplingMap | list[list[int]] | None = None,
    initial_layout: Any = None,
    optimization_level: int = 2,
    seed_transpiler: int | None = 0,
    qubits_initially_zero: bool = True,
    flags: bool | None = None,
    measure_flags: bool = False,
    **options: Any,
) -> StagedPassManager:
    """Qiskit's preset pass manager, with the synthesis, layout and routing that suit QAP layers.

    The result may use more qubits than the input: 2n :term:`flags <flag>` where the state provably stays
    among the :term:`partial matchings <partial matching>`, or else work qubits on a device. They count as
    ancillas in its ``layout``, and end at zero unless the layer's qubits are all measured. On an
    ``AerSimulator`` with no coupling map and no gate noise it adds none, and emits Aer's native ``mcrx``.

    Args:
        backend: The backend, or a bare target.
        target: As in ``generate_preset_pass_manager``, like the next two.
        basis_gates: The gates to compile to.
        coupling_map: The pairs of qubits that can interact.
        initial_layout: Where the input's qubits start. Added qubits go near them.
        optimization_level: From 0 to 3. It also sets how widely the router searches.
        seed_transpiler: The same seed gives the same circuit.
        qubits_initially_zero: If false, the result equals the input as a unitary, and has no added qubits.
        flags: ``False`` forbids flags, and ``True`` allows them on an ideal Aer too.
        measure_flags: If there are flags and their layer is measured, measure them into a new register
            named ``flags``. Bit i says that item i is placed, and bit n + a that place a is taken.
        **options: Any other option of ``generate_preset_pass_manager``.

    Returns:
        The pass manager.

    Raises:
        DeviceTooSmallError: From ``run``. It is a ``ValueError`` and a ``CircuitTooWideForTarget``.
        ValueError: If ``backend`` is of another type, or the level is out of range.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> from qiskit_qap.circuits import ConstraintGate
        >>> circuit = QuantumCircuit(9)
        >>> _ = circuit.append(ConstraintGate(3, 0.5), range(9))
        >>> circuit.measure_all()
        >>> compiled = generate_qap_pass_manager(basis_gates=["u", "cx"]).run(circuit)
        >>> compiled.num_qubits, compiled.count_ops()["cx"]
        (15, 34)
    """
    if isinstance(backend, Target):
        backend, target = None, backend
    if optimization_level not in range(4):
        raise ValueError(f"optimization_level must be 0, 1, 2 or 3, not {optimization_level!r}.")
    if backend is not None and not isinstance(backend, BackendV2):
        raise ValueError(f"backend must be a Qiskit backend or a Target, not {backend!r}.")
    if target is None and basis_gates is None and coupling_map is None and backend and _is_ideal_aer(backend):
        flags = bool(flags)
        if backend.options.noise_model is not None:
            # Any noise model, even one of readout errors alone, cuts Aer's target down to the model's basis.
            # Aer still runs all its gates, so the circuit is compiled for a simulator without the model.
            backend = type(backend)(method=backend.options.method)
    methods = dict.fromkeys(("init_method", "layout_method", "routing_method"), METHOD)
    manager = generate_preset_pass_manager(
        optimization_level,
        backend,
        target,
        basis_gates,
        coupling_map,
        initial_layout,
        seed_transpiler=seed_transpiler,
        qubits_initially_zero=qubits_initially_zero,
        **methods | options,
    )
    first = PassManager(SetFlagOptions(flags=flags, measure_flags=measure_flags))
    manager.pre_init = first + manager.pre_init if manager.pre_init else first
    target = backend.target if target is None and backend is not None else target
    if optimization_level > 1 and has_fractional_rzz(target):
        # From level 2 on, Qiskit synthesises new RZZ gates with any angle.
        manager.post_optimization = PassManager(
            [FoldRzzAngles(), Optimize1qGatesDecomposition(target=target)]
        )
    return manager


def _is_ideal_aer(backend: BackendV2) -> bool:
    if not hasattr(backend.options, "method") or not hasattr(backend.options, "noise_model"):
        return False
    noise = backend.options.noise_model
    return backend.coupling_map is None and (noise is None or set(noise.noise_instructions) <= {"measure"})
