"""Reads what ``CircuitModel.save`` wrote, and picks among the shipped models."""

from __future__ import annotations

import os
from functools import cache

from qiskit_qap.models.circuit_model import FORMAT, Build, CircuitModel, Encode
from qiskit_qap.models.compact_qnn import CompactQNN
from qiskit_qap.models.matching_qnn import MatchingQNN
from qiskit_qap.models.qaoa import ConstrainedQAOA, PenalisedQAOA
from qiskit_qap.models.qap_qnn import QapQNN
from qiskit_qap.problems import Traits
from qiskit_qap.support import check_count, holds_tensors, naming_damage, read_record

_BUILT_IN = {
    family.family: family for family in (CompactQNN, MatchingQNN, QapQNN, ConstrainedQAOA, PenalisedQAOA)
}


@cache
def default_model(traits: Traits) -> CircuitModel:
    """The shipped model that ``solve`` uses on a backend with these traits.

    It is shared, since building its circuit takes longer than solving a small problem. Do not change it.
    """
    return CompactQNN.pretrained() if traits.gate_noise else MatchingQNN.pretrained(shallow=not traits.fast)


def load_circuit_model(
    path: str | os.PathLike[str], *, build: Build | None = None, encode: Encode | None = None
) -> CircuitModel:
    """The model in a file. An ansatz of your own needs its ``build`` and ``encode`` again.

    :meta private:
    """
    if holds_tensors(path):
        raise ValueError(f"{path} holds a QuAnt model or other tensors, and no circuit.")
    record = read_record(path, *FORMAT)
    custom = record.get("family") == CircuitModel.family
    if custom and (build is None or encode is None):
        raise ValueError(
            f"{path} holds weights for your own ansatz. Pass its build= and encode= to load_model."
        )
    if not custom and (build or encode):
        raise ValueError(f"{path} holds a built-in model, which takes no build= or encode=.")
    with naming_damage(path):
        if build and encode:
            model = CircuitModel(build, encode, record["weights"])
        else:
            model = _BUILT_IN[record["family"]](**record["options"])
            model.weights = record["weights"]
        model.size = None if record["size"] is None else check_count("size", record["size"])
        model.sense = {"max": "max", "min": "min", None: None}[record.get("sense")]
    return model
