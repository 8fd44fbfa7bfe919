"""The one rule by which gates become layers and passes, and passes become sweeps that fit a cache."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import Any

# A group is closed once it has passed over this many items, so that planning takes linear time.
_LOOKAHEAD = 128


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def groups(
    items: Iterable[Any],
    key: Callable[[Any], Any] = lambda _: None,
    needs: Callable[[Any], int] = lambda _: 0,
    most: int = 0,
) -> Iterator[list[Any]]:
    """Group items that have the same ``key``, and whose ``needs`` have at most so many bits between them.

    An item has the bit masks ``flips`` and ``reads``: the qubits that it changes, and those that it only
    tests. Two items commute if neither flips a qubit of the other, and then they may change places.
    Each group begins with the first item that is left, and takes all later ones that fit and can get there.
    """
    pending = deque((key(item), needs(item), item) for item in items)
    qubits = union(item.flips | item.reads for _, _, item in pending)
    while pending:
        wanted, used, first = pending.popleft()
        group, passed, flipped, read = [first], deque[Any](), 0, 0
        while pending and used.bit_count() <= most and flipped != qubits and len(passed) < _LOOKAHEAD:
            kind, needed, item = entry = pending.popleft()
            blocked = item.flips & (flipped | read) or item.reads & flipped
            if blocked or kind != wanted or (used | needed).bit_count() > most:
                passed.appendleft(entry)
                flipped, read = flipped | item.flips, read | item.reads
            else:
                group.append(item)
                used |= needed
        pending.extendleft(passed)
        yield group


def tiles(items: Iterable[Any], within: int, lowest: int, size: int) -> Iterator[tuple[int, list[Any]]]:
    """Groups of items that stay inside a tile of the state, each after the mask of the tile's qubits.

    A tile spans ``size`` of the qubits ``within``: the ``lowest``, which keep its memory in long pieces, and
    those that the items' ``needs`` name. An item that needs more is alone, and gets all that it needs.
    """
    for group in groups(items, needs=lambda item: item.needs | lowest, most=size):
        tile = lowest | union(item.needs for item in group)
        while tile.bit_count() < size and (spare := within & ~tile):
            tile |= spare & -spare
        yield tile, group


def subsets(mask: int) -> list[int]:
    """All numbers that have no ones but those of ``mask``, in ascending order."""
    numbers = [0]
    while mask:
        numbers += [number | mask & -mask for number in numbers]
        mask &= mask - 1
    return numbers
