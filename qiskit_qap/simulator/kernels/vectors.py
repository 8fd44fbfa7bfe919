"""SIMD vectors for Numba.

The kernels' strides defeat the auto-vectoriser, so they name their vectors. LLVM maps these onto whatever
the processor has. A row of a 2-D array is a vector of ``LANES`` numbers, and an entry of a 1-D array is a
vector of one, so a kernel serves both layouts and both precisions.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from qiskit_qap.support.jit import jit

LANE_BITS = 4
LANES = 1 << LANE_BITS
_FEATURES: str | None = config.CPU_FEATURES  # type: ignore[attr-defined]
#: Without AVX-512 the registers hold eight vectors at most, so a kernel that needs more takes them in halves.
PIECES = 1 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 2
_PIECE_LANES = LANES // PIECES

# Compile-time types, which have no Python counterpart.
Vec = Any
Array = Any

# Numba's own annotations count the typing context among an intrinsic's arguments.
intrinsic: Any = extending.intrinsic
#: It allocates nothing. Counting references to its arrays would slow both compiling and small steps.
kernel: Callable[[Callable[..., Any]], Any] = jit(error_model="numpy", _nrt=False)
inline: Callable[[Callable[..., Any]], Any] = jit(error_model="numpy", _nrt=False, forceinline=True)
allocating_kernel: Callable[[Callable[..., Any]], Any] = jit(error_model="numpy")

_FUSE = ("contract",)
_INDEX = ir.IntType(32)


class Vector(types.Type):
    # Without this, Numba would compile += as +.
    mutable = True

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(
            manager, vector, ir.VectorType(element, vector.lanes) if vector.lanes > 1 else element
        )


def _row_type(array: Any) -> Vector:
    return Vector(array.dtype, LANES if array.ndim == 2 else 1)


def _row_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    vector = _row_type(array_type)
    data = context.make_array(array_type)(context, builder, array).data
    first = builder.gep(data, [builder.mul(row, row.type(vector.lanes))])
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def broadcast(builder: Any, number: Any, lanes: int = LANES) -> Any:
    """The LLVM vector that holds ``number`` in every lane."""
    if lanes == 1:
        return number
    first = builder.insert_element(ir.Constant(ir.VectorType(number.type, lanes), None), number, _INDEX(0))
    return _shuffle(builder, first, [0] * lanes)


def _convert(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if not isinstance(source, Vector):
        return broadcast(builder, context.cast(builder, value, source, vector.dtype), vector.lanes)
    if source.dtype.bitwidth < vector.dtype.bitwidth:
        return builder.fpext(value, context.get_value_type(vector))
    if source.dtype.bitwidth > vector.dtype.bitwidth:
        return builder.fptrunc(value, context.get_value_type(vector))
    return value


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values, signature.args, strict=True)
        operands = [_convert(context, builder, *side, signature.return_type) for side in sides]
        # Reordering a running sum lets LLVM vectorise a loop over one instance. On vectors it would only
        # chain each term's products onto the sum, to wait for one another.
        reorders = operation is operator.iadd and signature.return_type.lanes == 1
        return getattr(builder, instruction)(*operands, flags=(*_FUSE, "reassoc") if reorders else _FUSE)

    type_callable(operation)(lambda context: result_type)
    for sides in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *sides)(generate)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, array, *values), align=4)

    return _row_type(array)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _convert(context, builder, values[2], vector, _row_type(array))
        builder.store(value, _row_pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, vector), generate


def _piece_pointers(context: Any, builder: Any, array_type: Any, values: Any, count: int) -> list[Any]:
    array, first, stride = values[:3]
    pieces = context.get_value_type(Vector(array_type.dtype, _PIECE_LANES)).as_pointer()
    data = builder.bitcast(context.make_array(array_type)(context, builder, array).data, pieces)
    base = builder.gep(data, [first])
    return [builder.gep(base, [builder.mul(stride, stride.type(k))]) for k in range(count)]


def _piece_loader(count: int) -> Any:
    """What loads so many evenly spaced pieces. They are numbered through all rows, ``PIECES`` to a row."""

    def load_pieces(typing: Any, array: Any, first: Any, stride: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointers = _piece_pointers(context, builder, array, values, count)
            return context.make_tuple(
                builder, signature.return_type, [builder.load(p, align=4) for p in pointers]
            )

        pieces = types.UniTuple(Vector(array.dtype, _PIECE_LANES), count)
        return pieces(array, types.intp, types.intp), generate

    return intrinsic(load_pieces)


load_three, load_eight = _piece_loader(3), _piece_loader(8)


@intrinsic
def store_pieces(typing: Any, array: Any, first: Any, stride: Any, pieces: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for k, pointer in enumerate(_piece_pointers(context, builder, array, values, len(pieces))):
            builder.store(builder.extract_value(values[3], k), pointer, align=4)

    return types.void(array, types.intp, types.intp, pieces), generate


@intrinsic
def widen(typing: Any, piece: Any) -> Any:
    """The whole vector in which each piece is this one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], list(range(_PIECE_LANES)) * PIECES)

    return Vector(piece.dtype, LANES)(piece), generate


@intrinsic
def splat(typing: Any, array: Any, number: Any) -> Any:
    """``number`` in every lane of a vector like the rows of ``array``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[1], number, signature.return_type)

    return _row_type(array)(array, number), generate


@intrinsic
def lanes_where(typing: Any, array: Any, mask: Any, value: Any) -> Any:
    """1 in each lane whose number matches ``value`` on the bits of ``mask``, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        masks, wanted = (broadcast(builder, builder.trunc(bits, _INDEX), LANES) for bits in values[1:])
        differences = builder.xor(ir.Constant(masks.type, list(range(LANES))), wanted)
        matches = builder.icmp_unsigned("==", builder.and_(differences, masks), ir.Constant(masks.type, None))
        return builder.uitofp(matches, context.get_value_type(signature.return_type))

    return _row_type(array)(array, types.intp, types.intp), generate


@intrinsic
def flip_lanes(typing: Any, vector: Any, bit: Any) -> Any:
    """Exchange the lanes whose numbers differ in ``bit``, or none if that is no bit of a lane number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, chosen = values
        result = value
        for option in range(LANE_BITS):
            flipped = _shuffle(builder, value, [lane ^ (1 << option) for lane in range(LANES)])
            result = builder.select(builder.icmp_signed("==", chosen, chosen.type(option)), flipped, result)
        return result

    return vector(vector, types.intp), generate


@intrinsic
def _nearest_whole(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.rint.{f'v{LANES}' if vector.lanes > 1 else ''}f{vector.dtype.bitwidth}"
        function_type = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)

    return vector(vector), generate


@intrinsic
def _negate_where_odd(typing: Any, vector: Any, whole: Any) -> Any:
    """It works on the bits, which leaves the multipliers free."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, floats = vector.dtype.bitwidth, values[0].type
        integer = ir.IntType(width)
        integers = ir.VectorType(integer, vector.lanes) if vector.lanes > 1 else integer
        # In this sum the units are the last bit of the mantissa.
        offset = context.get_constant(vector.dtype, 1.5 / float(np.finfo(vector.dtype.name).eps))
        shifted = builder.bitcast(builder.fadd(values[1], broadcast(builder, offset, vector.lanes)), integers)
        sign = builder.shl(shifted, broadcast(builder, integer(width - 1), vector.lanes))
        return builder.bitcast(builder.xor(builder.bitcast(values[0], integers), sign), floats)

    return vector(vector, whole), generate


@intrinsic
def _away_from_zero(typing: Any, vector: Any) -> Any:
    """Numbers that are lost in rounding beside 1 become a bound, whose inverse fourth power is finite."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bound = context.get_constant(vector.dtype, float(np.finfo(vector.dtype.name).eps) / 16)
        least, value = broadcast(builder, bound, vector.lanes), values[0]
        tiny = builder.fcmp_ordered("<", builder.fmul(value, value), builder.fmul(least, least))
        return builder.select(tiny, least, value)

    return vector(vector), generate


def _series(first_power: int, single_terms: int) -> Any:
    """The sum of (-x)^k / (2k + first_power)!, to the vector's precision for x up to (pi/2)^2."""

    def series(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # Cutting the series as a Chebyshev one takes fewer terms. The first stays exactly 1.
            rest = Polynomial([(-1) ** k / math.factorial(2 * k + first_power) for k in range(1, 14)])
            spread = rest.convert(kind=Chebyshev, domain=[0, (math.pi / 2) ** 2])
            cut = spread.truncate(single_terms if vector.dtype.bitwidth == 32 else 8).convert(kind=Polynomial)
            result = None
            for factor in reversed([1.0, *cut.coef.tolist()]):
                term = broadcast(builder, context.get_constant(vector.dtype, factor), vector.lanes)
                if result is not None:
                    term = builder.fadd(builder.fmul(result, values[0], flags=_FUSE), term, flags=_FUSE)
                result = term
            return result

        return vector(vector), generate

    return intrinsic(series)


_cosine_series = _series(0, single_terms=5)
_sine_series = _series(1, single_terms=4)
# Whole multiples of this part of pi are exact, even in single precision.
_PI_HEAD = 3.140625


@inline
def cos_sin(angle: Vec) -> tuple[Vec, Vec]:
    half_turns = _nearest_whole(angle * (1 / math.pi))
    rest = angle - half_turns * _PI_HEAD - half_turns * (math.pi - _PI_HEAD)
    square = rest * rest
    cos, sin = _cosine_series(square), rest * _sine_series(square)
    return _negate_where_odd(cos, half_turns), _negate_where_odd(sin, half_turns)


@inline
def cos_tan(angle: Vec) -> tuple[Vec, Vec]:
    """The cosine is never 0, so the product of the two is always the sine."""
    cos, sin = cos_sin(angle)
    cos = _away_from_zero(cos)
    return cos, sin / cos


@inline
def add_to(array: Array, row: int, vector: Vec) -> None:
    store(array, row, load(array, row) + vector)
