"""Pauli rotations and measurements on a sparse state. A Pauli is ``i**power * X**x * Z**z``."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.jit import jit

Masks = NDArray[np.uint64]
Amplitudes = NDArray[np.complex128]

_NEGLIGIBLE_ANGLE = 1e-9
_NEGLIGIBLE_WEIGHT = 1e-16
_HASH = np.uint64(0x9E3779B97F4A7C15)


class Steps(NamedTuple):
    """The rotations and measurements, in time order, and the order in which they are applied.

    A group ``order[starts[g]:starts[g + 1]]`` is one measurement, or rotations that commute and share ``x``.
    ``clbit`` is -1 for a rotation.
    """

    x: Masks
    z: Masks
    power: Indices
    clbit: Indices
    order: Indices
    starts: Indices


class Errors(NamedTuple):
    """Independent Pauli errors in time order: the first step after each, and their running sum of rates."""

    x: Masks
    z: Masks
    before: Indices
    hazard: Floats


class State(NamedTuple):
    """The occupied basis states with their amplitudes, and work space."""

    keys: Masks
    amplitudes: Amplitudes
    copy: Amplitudes
    turns: Floats
    active: Indices
    table: Indices


def make_state(capacity: int) -> State:
    """Room for ``capacity`` amplitudes, which must be a power of two."""
    return State(
        keys=np.empty(capacity, np.uint64),
        amplitudes=np.empty(capacity, np.complex128),
        copy=np.empty(capacity, np.complex128),
        turns=np.empty(capacity),
        active=np.empty(capacity, np.intp),
        table=np.empty(2 * capacity, np.intp),
    )


@intrinsic
def _count_ones(_: Any, mask: Any) -> Any:
    return mask(mask), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@jit(inline="always")
def _odd(mask: np.uint64) -> bool:
    return _count_ones(mask) & np.uint64(1) != 0  # type: ignore[call-arg]


@jit()
def draw_signs(steps: Steps, errors: Errors, rng: np.random.Generator, signs: Floats) -> None:
    """Draw one shot's errors. Pushed to the end, they only reverse the steps that they anticommute with."""
    x = z = np.uint64(0)
    clock = rng.standard_exponential()
    error = np.searchsorted(errors.hazard, clock)
    for step in range(len(signs)):
        while error < len(errors.hazard) and errors.before[error] <= step:
            x ^= errors.x[error]
            z ^= errors.z[error]
            clock += rng.standard_exponential()
            error = np.searchsorted(errors.hazard, clock)
        flipped = _odd((x & steps.z[step]) ^ (z & steps.x[step])) != (steps.power[step] >= 2)
        signs[step] = -1.0 if flipped else 1.0


@jit()
def _add_turns(state: State, size: int, z: np.uint64, angle: float) -> None:
    keys, turns = state.keys, state.turns
    for entry in range(size):
        turns[entry] += -angle if _odd(keys[entry] & z) else angle


@jit()
def _rotate_pairs(state: State, size: int, x: np.uint64, unit: complex) -> int:
    """Send each basis state b to ``cos(t/2) b + unit * sin(t/2) (b ^ x)``, with its turn t. The new size."""
    keys, amplitudes, turns, active, table = (
        state.keys,
        state.amplitudes,
        state.turns,
        state.active,
        state.table,
    )
    count = 0
    for entry in range(size):
        active[count] = entry
        count += abs(turns[entry]) > _NEGLIGIBLE_ANGLE
    slots = 2
    while slots < 2 * count:
        slots *= 2
    table[:slots] = -1
    for position in range(count):
        entry = active[position]
        key = keys[entry]
        slot = np.intp((min(key, key ^ x) * _HASH) >> np.uint64(32)) & (slots - 1)
        while table[slot] >= 0 and keys[active[table[slot]]] != key ^ x:
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            table[slot] = position
            continue
        partner = active[table[slot]]
        cosine, sine = np.cos(turns[entry] / 2), unit * np.sin(turns[entry] / 2)
        own, other = amplitudes[entry], amplitudes[partner]
        amplitudes[entry] = cosine * own - np.conj(sine) * other
        amplitudes[partner] = cosine * other + sine * own
        turns[entry] = turns[partner] = 0.0
    for entry in active[:count]:
        if turns[entry] != 0.0:
            keys[size] = keys[entry] ^ x
            amplitudes[size] = unit * np.sin(turns[entry] / 2) * amplitudes[entry]
            amplitudes[entry] *= np.cos(turns[entry] / 2)
            size += 1
    return size


@jit()
def _prune(state: State, size: int) -> int:
    keys, amplitudes, kept = state.keys, state.amplitudes, 0
    for entry in range(size):
        amplitude = amplitudes[entry]
        keys[kept], amplitudes[kept] = keys[entry], amplitude
        kept += amplitude.real**2 + amplitude.imag**2 > _NEGLIGIBLE_WEIGHT
    return kept


@jit()
def _measure(state: State, size: int, x: np.uint64, unit: complex, draw: float) -> tuple[int, bool]:
    """Collapse onto an eigenspace of the Pauli whose signs the turns hold. The new size, and the bit."""
    amplitudes, image = state.amplitudes, state.copy
    if x == 0:
        for entry in range(size):
            image[entry] = amplitudes[entry] * state.turns[entry]
    else:
        # A half turn applies the Pauli itself, times -i.
        image[:size] = amplitudes[:size]
        state.turns[:size] *= np.pi
        grown = _rotate_pairs(state, size, x, unit)
        image[size:grown] = 0
        size = grown
        for entry in range(size):
            amplitudes[entry], image[entry] = image[entry], 1j * amplitudes[entry]
    mean = 0.0
    for entry in range(size):
        mean += (np.conj(amplitudes[entry]) * image[entry]).real
    sign = -1.0 if draw < (1 - mean) / 2 else 1.0
    scale = 1 / np.sqrt(2 + 2 * sign * mean)
    for entry in range(size):
        amplitudes[entry] = scale * (amplitudes[entry] + sign * image[entry])
    return size, sign < 0


@jit()
def run_shot(steps: Steps, angles: Floats, signs: Floats, draws: Floats, state: State, bits: Bits) -> bool:
    """Fill one shot's ``bits``, from one uniform draw for each. False if the state outgrows its room."""
    state.keys[0], state.amplitudes[0], size = 0, 1.0, 1
    for group in range(len(steps.starts) - 1):
        if 2 * size > len(state.keys):
            return False
        members = steps.order[steps.starts[group] : steps.starts[group + 1]]
        x, clbit = steps.x[members[0]], steps.clbit[members[0]]
        unit = 1 + 0j if steps.power[members[0]] % 2 else -1j
        state.turns[:size] = 0.0
        for step in members:
            _add_turns(state, size, steps.z[step], signs[step] * angles[step])
        if clbit >= 0:
            size, bits[clbit] = _measure(state, size, x, unit, draws[clbit])
        elif x == 0:
            for entry in range(size):
                half = state.turns[entry] / 2
                state.amplitudes[entry] *= complex(np.cos(half), -np.sin(half))
        else:
            size = _rotate_pairs(state, size, x, unit)
        size = _prune(state, size)
    return True


@jit()
def run_shots(
    steps: Steps,
    errors: Errors,
    angles: Floats,
    rng: np.random.Generator,
    state: State,
    signs: Floats,
    draws: Floats,
    bits: Bits,
) -> int:
    """Fill ``bits`` (``[shot, clbit]``), and return how many shots are done.

    If that is not all, the next one outgrew ``state``, and ``signs`` and ``draws`` hold its random numbers.
    """
    for shot in range(len(bits)):
        draw_signs(steps, errors, rng, signs)
        for clbit in range(len(draws)):
            draws[clbit] = rng.random()
        if not run_shot(steps, angles, signs, draws, state, bits[shot]):
            return shot
    return len(bits)
