"""The few vector operations that trajectories need beyond the exact simulator's.

A state is an array ``[2 * row, lane]`` in single precision, with each row's real parts before its imaginary
parts. The errors of sampling are far larger than those of rounding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES, Array, broadcast, inline, intrinsic

Masks = NDArray[np.uint64]
Singles = NDArray[np.float32]

_INDEX = ir.IntType(32)
_ALIGNMENT = 64


def vectors(rows: int) -> Singles:
    """``[row, lane]`` of zeros, with no row across two cache lines."""
    raw = np.zeros((rows + 1) * LANES, dtype=np.float32)
    start = -raw.ctypes.data % _ALIGNMENT // raw.itemsize
    return raw[start : start + rows * LANES].reshape(rows, LANES)


def _lane_numbers() -> Any:
    return ir.Constant(ir.VectorType(_INDEX, LANES), list(range(LANES)))


def _flip(builder: Any, vector: Any, bit: int) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, LANES), [lane ^ (1 << bit) for lane in range(LANES)])
    return builder.shuffle_vector(vector, vector, order)


def _key_row(context: Any, builder: Any, kind: Any, keys: Any, row: Any) -> Any:
    first = builder.gep(
        context.make_array(kind)(context, builder, keys).data, [builder.mul(row, row.type(LANES))]
    )
    return builder.load(builder.bitcast(first, ir.VectorType(ir.IntType(64), LANES).as_pointer()), align=8)


def _as_mask(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), ir.IntType(64))


def _negate_where_odd(builder: Any, vector: Any, masks: Any, mask: Any) -> Any:
    kind, name = masks.type, f"llvm.ctpop.v{LANES}i{mask.type.width}"
    count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
    ones = builder.call(count, [builder.and_(masks, broadcast(builder, mask))])
    return builder.select(
        builder.trunc(ones, ir.VectorType(ir.IntType(1), LANES)), builder.fneg(vector), vector
    )


@intrinsic
def signed_by_lane(typing: Any, vector: Any, mask: Any) -> Any:
    """Negate the lanes whose numbers have an odd overlap with ``mask``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _negate_where_odd(builder, values[0], _lane_numbers(), builder.trunc(values[1], _INDEX))

    return vector(vector, types.intp), generate


@intrinsic
def signed_by_key(typing: Any, vector: Any, keys: Any, row: Any, mask: Any) -> Any:
    """Negate the lanes whose entries in that row of the flat ``keys`` have an odd overlap with ``mask``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _negate_where_odd(
            builder, values[0], _key_row(context, builder, keys, *values[1:3]), values[3]
        )

    return vector(vector, keys, types.intp, types.uint64), generate


@intrinsic
def lanes_with_key(typing: Any, keys: Any, row: Any, key: Any) -> Any:
    """A mask of the lanes in that row of the flat ``keys`` that hold ``key``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = _key_row(context, builder, keys, *values[:2])
        return _as_mask(builder, builder.icmp_unsigned("==", held, broadcast(builder, values[2])))

    return types.int64(keys, types.intp, types.uint64), generate


@intrinsic
def exchange_lanes(typing: Any, vector: Any, mask: Any) -> Any:
    """Exchange the lanes whose numbers differ in just the bits of ``mask``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, mask = values[0], builder.trunc(values[1], _INDEX)
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            # LLVM has no shuffle of its own whose order is a variable.
            order = builder.xor(_lane_numbers(), broadcast(builder, mask))
            kind = ir.FunctionType(value.type, [value.type, order.type])
            shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.permvar.sf.512")
            return builder.call(shuffle, [value, order])
        for bit in range(LANE_BITS):
            wanted = builder.trunc(builder.lshr(mask, _INDEX(bit)), ir.IntType(1))
            value = builder.select(wanted, _flip(builder, value, bit), value)
        return value

    return vector(vector, types.intp), generate


@intrinsic
def lanes_above(typing: Any, vector: Any, bound: Any) -> Any:
    """A mask of the lanes that exceed ``bound``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_mask(builder, builder.fcmp_ordered(">", values[0], broadcast(builder, values[1])))

    return types.int64(vector, types.float32), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for bit in range(LANE_BITS):
            value = builder.fadd(value, _flip(builder, value, bit))
        return builder.extract_element(value, _INDEX(0))

    return types.float32(vector), generate


@inline
def first_above(rising: Array, size: int, value: float) -> int:
    """The first of ``size`` rising numbers that exceeds ``value``, or the last. It has no branch to miss."""
    first = 0
    while size > 1:
        half = size >> 1
        first += half * (rising[first + half - 1] <= value)
        size -= half
    return first
