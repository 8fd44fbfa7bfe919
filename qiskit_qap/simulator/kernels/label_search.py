"""Searches in lists of bit strings: ``{row: labels[row] & mask == value}``, and the row of a given label.

``labels[row, word]`` holds qubit q in bit q % 64 of word q // 64. ``columns[qubit, word]`` holds the same
bits the other way round, so that a search reads only the qubits that it asks about.
"""

import numpy as np

from qiskit_qap.simulator.kernels.vectors import Array, count_ones, inline, kernel, lowest_bit
from qiskit_qap.support.borrowing import borrowed

# 2**64 divided by the golden ratio. Multiplying by it spreads similar labels over a hash table.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def select(columns: Array, count: int, ones: Array, zeros: Array) -> Array:
    """Of the first ``count`` rows, those that read 1 on the qubits ``ones`` and 0 on ``zeros``."""
    hits = np.full((count + 63) // 64, ~np.uint64(0))
    hits[-1] >>= np.uint64(-count % 64)
    for qubit in ones:
        for k in range(len(hits)):
            hits[k] &= columns[qubit, k]
    for qubit in zeros:
        for k in range(len(hits)):
            hits[k] &= ~columns[qubit, k]
    total = np.intp(0)
    for k in range(len(hits)):
        total += count_ones(hits[k])
    rows, found = np.empty(total, dtype=np.uint32), 0
    for k in range(len(hits)):
        rest = hits[k]
        while rest:
            rows[found] = 64 * k + lowest_bit(rest)
            found += 1
            rest &= rest - np.uint64(1)
    return rows


@inline
def _toggle(words: Array, line: int, position: int) -> None:
    words[line, position >> 6] ^= np.uint64(1) << np.uint64(position & 63)


@kernel
def flip(labels: Array, columns: Array, rows: Array, qubit: int) -> None:
    labels, columns = borrowed((labels, columns))
    for row in rows:
        _toggle(labels, row, qubit)
        _toggle(columns, qubit, row)


@kernel
def transpose(labels: Array, columns: Array, start: int, stop: int) -> None:
    """Enter new rows into the columns."""
    labels, columns = borrowed((labels, columns))
    for row in range(start, stop):
        for word in range(labels.shape[1]):
            rest = labels[row, word]
            while rest:
                _toggle(columns, 64 * word + lowest_bit(rest), row)
                rest &= rest - np.uint64(1)


@inline
def _slot(table: Array, labels: Array, wanted: Array, row: int) -> Array:
    """Where the hash table has the label ``wanted[row]``, or else the free slot for it."""
    mixed = np.uint64(0)
    for word in range(wanted.shape[1]):
        mixed = (mixed ^ wanted[row, word]) * _GOLDEN
        mixed = (mixed ^ mixed >> np.uint64(32)) * _GOLDEN
    slot = np.intp(mixed >> np.uint64(24)) & (len(table) - 1)
    while table[slot] >= 0:
        differences = np.uint64(0)
        for word in range(wanted.shape[1]):
            differences |= labels[table[slot], word] ^ wanted[row, word]
        if differences == 0:
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def index(labels: Array) -> Array:
    """A hash table for :func:`find`. Of equal labels it keeps the last."""
    size = 2
    while size < 2 * len(labels):
        size *= 2
    table = np.full(size, -1, dtype=np.int32)
    slots, labels = borrowed((table, labels))
    for row in range(len(labels)):
        table[_slot(slots, labels, labels, row)] = row
    return table


@kernel
def find(table: Array, labels: Array, wanted: Array) -> Array:
    """The row of ``labels`` for each of ``wanted``, or -1."""
    table, labels, wanted = borrowed((table, labels, wanted))
    rows = np.empty(len(wanted), dtype=np.intp)
    for row in range(len(wanted)):
        rows[row] = table[_slot(table, labels, wanted, row)]
    return rows


@kernel
def list_members(labels: Array, members: Array) -> None:
    """Write the number of each row's qubits that read 1, and then those qubits in ascending order."""
    for row in range(len(labels)):
        count = 0
        for word in range(labels.shape[1]):
            rest = labels[row, word]
            while rest:
                count += 1
                members[row, count] = 64 * word + lowest_bit(rest)
                rest &= rest - np.uint64(1)
        members[row, 0] = count
