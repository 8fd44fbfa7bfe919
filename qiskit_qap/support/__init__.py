"""What every folder needs: array types, argument checks, the run error, and versioned files."""

from qiskit_qap.support.conventions import Bits, Floats, Indices, RunError, Seed, check_count
from qiskit_qap.support.storage import (
    check_format,
    check_writable,
    exclusively,
    holds_tensors,
    naming_damage,
    read_record,
    write_atomically,
    write_record,
)
from qiskit_qap.support.text import printable
from qiskit_qap.support.waits import LongWaitWarning, announce_wait

__all__ = [
    "Bits",
    "Floats",
    "Indices",
    "LongWaitWarning",
    "RunError",
    "Seed",
    "announce_wait",
    "check_count",
    "check_format",
    "check_writable",
    "exclusively",
    "holds_tensors",
    "naming_damage",
    "printable",
    "read_record",
    "write_atomically",
    "write_record",
]
