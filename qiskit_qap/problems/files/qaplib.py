"""QAPLIB's problem files: the size, then the matrices A and B, and rarely a linear term C."""

from __future__ import annotations

from collections.abc import Sequence

from qiskit_qap.problems.files.text import Line, check_amount, parse_count, parse_numbers
from qiskit_qap.problems.qap import QAP, Sense

# Some copies of the library follow the size with the optimum, or with a bound and the best known value.
_LONGEST_HEADER = 3


def is_qaplib(lines: Sequence[Line]) -> bool:
    """Whether a file opens with a size, and is no table whose rows are as long as its first."""
    header = lines[0][1].split()
    if not header[0].isdecimal() or any("," in word or ";" in word for word in header):
        return False
    n, widths = int(header[0]), {len(line.split()) for _, line in lines}
    is_table = widths == {len(header)} and len(header) > 1 and len(lines) > 1
    return n > 0 and (not is_table or (len(header) == n and len(lines) in (2 * n + 1, 3 * n + 1)))


def parse_qaplib(lines: Sequence[Line], *, sense: Sense = "min") -> QAP:
    """The problem ``sum A[i, j] * B[p[i], p[j]] + sum C[i, p[i]]``."""
    header = lines[0][1].split()
    n = parse_count(f"Line {lines[0][0]}: the size that opens a QAPLIB file", header[0])
    numbers = parse_numbers(lines, infinite=True)[len(header) if len(header) <= _LONGEST_HEADER else 1 :]
    if len(numbers) != 3 * n * n:
        check_amount(len(numbers), 2 * n * n, f"numbers for two matrices of size {n:,}")
    flow, distance, *linear = numbers.reshape(-1, n, n)
    return QAP.from_flow_distance(flow, distance, linear=linear[0] if linear else None, sense=sense)
