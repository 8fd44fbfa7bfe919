"""SIMD vectors and bit counts for Numba. All of the simulators' intrinsics are here.

The kernels' strides defeat LLVM's auto-vectoriser, so they name their vectors, and LLVM maps those onto
whatever the processor has. ``load(array, k)`` is ``array[k]``: a vector of ``LANES`` numbers for a 2-D array,
and a vector of one for a 1-D array. So one kernel serves both layouts and both precisions. The operators
``+ - * /`` act lane by lane, and a plain number stands for itself in every lane.
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numpy.polynomial import Chebyshev, Polynomial

from qiskit_qap.support.jit import jit


def target_features() -> str:
    """The processor features for which Numba compiles, such as ``"+avx2,-avx512f"``."""
    settings: Any = config
    if settings.CPU_FEATURES is not None:
        return settings.CPU_FEATURES
    try:
        return binding.get_host_cpu_features().flatten() if settings.ENABLE_AVX else ""
    except RuntimeError:
        # LLVM cannot tell the features of every processor.
        return ""


LANE_BITS = 4
LANES = 1 << LANE_BITS
#: How many registers a vector takes in single precision. A kernel that would run out of them takes vectors in
#: pieces of one register.
PIECES = 1 if "+avx512f" in target_features() else 2
# A list of features may name AVX-512 and then withdraw it, which runs whole vectors on any processor.
_HAS_AVX512 = PIECES == 1 and "-avx512f" not in target_features().split(",")

# Compile-time types, which have no Python counterpart.
Vec = Any
Array = Any

kernel: Callable[[Callable[..., Any]], Any] = jit(error_model="numpy")
inline: Callable[[Callable[..., Any]], Any] = jit(error_model="numpy", forceinline=True)

_FUSE = ("contract",)
_INDEX = ir.IntType(32)


class Vector(types.Type):
    """Numba's type for ``lanes`` numbers in a register."""

    # Numba compiles += as + for an immutable type, and only += may reorder a sum.
    mutable = True

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(
            manager, vector, _spread(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        )


def _spread(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _row_of(array: Any) -> Vector:
    return Vector(array.dtype, LANES if array.ndim == 2 else 1)


def _indices(numbers: Any) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, len(numbers)), list(numbers))


class _Code:
    """Writes the LLVM instructions of one call, whose Numba types are ``arguments`` and ``result``."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        self.arguments, self.result = signature.args, signature.return_type

    def pointer(self, array: Any, vector: Vector, position: Any) -> Any:
        """Where a vector lies in ``array``, the call's first argument, if that is cut into such vectors."""
        data = self.context.make_array(self.arguments[0])(self.context, self.builder, array).data
        vectors = self.builder.bitcast(data, self.context.get_value_type(vector).as_pointer())
        return self.builder.gep(vectors, [position])

    def piece_pointers(self, array: Any, first: Any, stride: Any, pieces: Any) -> list[Any]:
        offsets = (self.builder.mul(stride, stride.type(k)) for k in range(len(pieces)))
        base = self.pointer(array, pieces.dtype, first)
        return [self.builder.gep(base, [offset]) for offset in offsets]

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, _indices(order))

    def exchange(self, vector: Any, mask: int) -> Any:
        return self.shuffle(vector, [lane ^ mask for lane in range(LANES)])

    def broadcast(self, number: Any, lanes: int = LANES) -> Any:
        if lanes == 1:
            return number
        zeros = ir.Constant(ir.VectorType(number.type, lanes), None)
        return self.shuffle(self.builder.insert_element(zeros, number, _INDEX(0)), [0] * lanes)

    def lane_mask(self, mask: Any) -> Any:
        """An integer in every lane, of the type that numbers the lanes."""
        return self.broadcast(self.builder.trunc(mask, _INDEX))

    def constant(self, number: Any) -> Any:
        """A number in every lane of a vector like the result."""
        return self.broadcast(self.context.get_constant(self.result.dtype, number), self.result.lanes)

    def convert(self, value: Any, source: Any, vector: Vector) -> Any:
        """A number, or a vector of either precision, as this kind of vector."""
        if not isinstance(source, Vector):
            return self.broadcast(self.context.cast(self.builder, value, source, vector.dtype), vector.lanes)
        if source.dtype == vector.dtype:
            return value
        resize = self.builder.fpext if vector.dtype == types.float64 else self.builder.fptrunc
        return resize(value, self.context.get_value_type(vector))

    def call(self, name: str, *vectors: Any) -> Any:
        """Call an LLVM function whose result has the type of its first argument."""
        kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
        return self.builder.call(self.builder.module.declare_intrinsic(name, fnty=kind), vectors)

    def as_mask(self, truths: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(truths, ir.IntType(LANES)), ir.IntType(64))

    def key_row(self, keys: Any, row: Any) -> Any:
        return self.builder.load(self.pointer(keys, Vector(types.uint64, LANES), row), align=8)

    def signed_by_parity(self, vector: Any, bits: Any) -> Any:
        ones = self.call(f"llvm.ctpop.v{LANES}{bits.type.element}", bits)
        is_odd = self.builder.trunc(ones, ir.VectorType(ir.IntType(1), LANES))
        return self.builder.select(is_odd, self.builder.fneg(vector), vector)


def _intrinsic(signature_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a function that writes its code. ``signature_of`` takes the arguments' types."""

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return write(_Code(context, builder, signature), *values)

        return extending.intrinsic(wraps(write)(lambda _, *kinds: (signature_of(*kinds), generate)))

    return define


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, signature)
        operands = [code.convert(*side, code.result) for side in zip(values, code.arguments, strict=True)]
        # Reordering a running sum lets LLVM vectorise a loop over one instance. On vectors it would only
        # chain each term's products onto the sum, to wait for one another.
        reorders = operation is operator.iadd and code.result.lanes == 1
        return getattr(builder, instruction)(*operands, flags=(*_FUSE, "reassoc") if reorders else _FUSE)

    extending.type_callable(operation)(lambda context: result_type)
    for sides in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        extending.lower_builtin(operation, *sides)(generate)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@_intrinsic(lambda array, row: _row_of(array)(array, types.intp))
def load(code: _Code, array: Any, row: Any) -> Any:
    """``array[row]``."""
    return code.builder.load(code.pointer(array, code.result, row), align=4)


@_intrinsic(lambda array, row, value: types.void(array, types.intp, value))
def store(code: _Code, array: Any, row: Any, value: Any) -> None:
    """``array[row] = value``, for a number or a vector of either precision."""
    vector = _row_of(code.arguments[0])
    code.builder.store(code.convert(value, code.arguments[2], vector), code.pointer(array, vector, row), 4)


@inline
def add_to(array: Array, row: int, vector: Vec) -> None:
    """``array[row] += vector``."""
    store(array, row, load(array, row) + vector)


@_intrinsic(lambda array, number: _row_of(array)(array, number))
def splat(code: _Code, array: Any, number: Any) -> Any:
    """``number`` in every lane of a vector like the rows of ``array``."""
    return code.convert(number, code.arguments[1], code.result)


def _piece_loader(count: int) -> Any:
    def signature_of(array: Any, *_: Any) -> Any:
        return types.UniTuple(Vector(array.dtype, 512 // PIECES // array.dtype.bitwidth), count)(
            array, types.intp, types.intp
        )

    @_intrinsic(signature_of)
    def load_pieces(code: _Code, array: Any, first: Any, stride: Any) -> Any:
        """``pieces[first::stride][:count]``, where each row of the array is cut into registers."""
        pointers = code.piece_pointers(array, first, stride, code.result)
        return code.context.make_tuple(
            code.builder, code.result, [code.builder.load(pointer, align=4) for pointer in pointers]
        )

    return load_pieces


load_three, load_eight = _piece_loader(3), _piece_loader(8)


@_intrinsic(lambda array, first, stride, pieces: types.void(array, types.intp, types.intp, pieces))
def store_pieces(code: _Code, array: Any, first: Any, stride: Any, pieces: Any) -> None:
    """Put pieces where ``load_three`` or ``load_eight`` finds them."""
    for k, pointer in enumerate(code.piece_pointers(array, first, stride, code.arguments[3])):
        code.builder.store(code.builder.extract_value(pieces, k), pointer, align=4)


@_intrinsic(lambda piece: Vector(piece.dtype, LANES)(piece))
def widen(code: _Code, piece: Any) -> Any:
    """The whole vector that repeats one piece."""
    return code.shuffle(piece, [lane % code.arguments[0].lanes for lane in range(LANES)])


@_intrinsic(lambda array, mask, value: _row_of(array)(array, types.intp, types.intp))
def lanes_where(code: _Code, array: Any, mask: Any, value: Any) -> Any:
    """1 in each lane whose number matches ``value`` on the bits of ``mask``, and 0 in the others."""
    builder, masks = code.builder, code.lane_mask(mask)
    matches = builder.icmp_unsigned(
        "==", builder.and_(_indices(range(LANES)), masks), builder.and_(code.lane_mask(value), masks)
    )
    return builder.uitofp(matches, code.context.get_value_type(code.result))


@_intrinsic(lambda vector, mask: vector(vector, types.intp))
def exchange_lanes(code: _Code, vector: Any, mask: Any) -> Any:
    """``vector[lane ^ mask]`` in each lane, for a mask below ``LANES``. A constant mask is fastest."""
    builder = code.builder
    if code.result.lanes == 1:
        return vector
    if _HAS_AVX512 and code.result.dtype == types.float32:
        # LLVM has no portable shuffle whose order is a variable.
        order = builder.xor(_indices(range(LANES)), code.lane_mask(mask))
        return code.call("llvm.x86.avx512.permvar.sf.512", vector, order)
    for bit in range(LANE_BITS):
        wanted = builder.trunc(builder.lshr(mask, mask.type(bit)), ir.IntType(1))
        vector = builder.select(wanted, code.exchange(vector, 1 << bit), vector)
    return vector


@_intrinsic(lambda vector: vector.dtype(vector))
def total(code: _Code, vector: Any) -> Any:
    """The sum of the lanes."""
    for bit in range(LANE_BITS):
        vector = code.builder.fadd(vector, code.exchange(vector, 1 << bit))
    return code.builder.extract_element(vector, _INDEX(0))


@_intrinsic(lambda vector, bound: types.int64(vector, vector.dtype))
def lanes_above(code: _Code, vector: Any, bound: Any) -> Any:
    """An integer whose bit k is ``vector[k] > bound``."""
    return code.as_mask(code.builder.fcmp_ordered(">", vector, code.broadcast(bound)))


@_intrinsic(lambda keys, row, key: types.int64(keys, types.intp, types.uint64))
def lanes_with_key(code: _Code, keys: Any, row: Any, key: Any) -> Any:
    """An integer whose bit k is ``keys[LANES * row + k] == key``."""
    return code.as_mask(code.builder.icmp_unsigned("==", code.key_row(keys, row), code.broadcast(key)))


@_intrinsic(lambda keys, row, mask, vector: vector(keys, types.intp, types.uint64, vector))
def signed_by_key(code: _Code, keys: Any, row: Any, mask: Any, vector: Any) -> Any:
    """Negate each lane k in which ``keys[LANES * row + k] & mask`` has an odd number of ones."""
    return code.signed_by_parity(vector, code.builder.and_(code.key_row(keys, row), code.broadcast(mask)))


@_intrinsic(lambda vector, mask: vector(vector, types.intp))
def signed_by_lane(code: _Code, vector: Any, mask: Any) -> Any:
    """Negate each lane k in which ``k & mask`` has an odd number of ones."""
    return code.signed_by_parity(vector, code.builder.and_(_indices(range(LANES)), code.lane_mask(mask)))


@_intrinsic(types.int64)
def count_ones(code: _Code, mask: Any) -> Any:
    """How many bits of a 64-bit integer are 1."""
    return code.builder.ctpop(mask)


@_intrinsic(types.int64)
def lowest_bit(code: _Code, mask: Any) -> Any:
    """The position of the lowest 1 in a 64-bit integer."""
    return code.builder.cttz(mask, ir.IntType(1)(0))


@inline
def odd(mask: Any) -> int:
    """1 if a 64-bit integer has an odd number of ones, and otherwise 0."""
    return count_ones(mask) & 1


@_intrinsic(lambda vector: vector(vector))
def nearest_whole(code: _Code, vector: Any) -> Any:
    """Each lane, rounded."""
    lanes = f"v{LANES}" if code.result.lanes > 1 else ""
    return code.call(f"llvm.rint.{lanes}f{code.result.dtype.bitwidth}", vector)


@_intrinsic(lambda vector, whole: vector(vector, whole))
def _negate_where_odd(code: _Code, vector: Any, whole: Any) -> Any:
    """``(-1)**whole * vector`` for whole numbers. It flips sign bits, which leaves the multipliers free."""
    builder, dtype, lanes = code.builder, code.result.dtype, code.result.lanes
    integer = ir.IntType(dtype.bitwidth)
    integers = _spread(integer, lanes)
    # Once 1.5 / epsilon is added to a whole number, its parity is the last bit of the mantissa.
    shifted = builder.fadd(whole, code.constant(1.5 / float(np.finfo(dtype.name).eps)))
    signs = builder.shl(builder.bitcast(shifted, integers), code.broadcast(integer(integer.width - 1), lanes))
    return builder.bitcast(builder.xor(builder.bitcast(vector, integers), signs), vector.type)


@_intrinsic(lambda vector: vector(vector))
def _away_from_zero(code: _Code, vector: Any) -> Any:
    """Raise magnitudes below epsilon / 16 to that bound, whose inverse fourth power is still finite."""
    builder, least = code.builder, code.constant(float(np.finfo(code.result.dtype.name).eps) / 16)
    tiny = builder.fcmp_ordered("<", builder.fmul(vector, vector), builder.fmul(least, least))
    return builder.select(tiny, least, vector)


def _series(first_power: int, single_terms: int) -> Any:
    @_intrinsic(lambda vector: vector(vector))
    def series(code: _Code, x: Any) -> Any:
        """The sum of (-x)^k / (2k + first_power)!, to the vector's precision for x up to (pi/2)^2."""
        # Cutting the series as a Chebyshev one takes fewer terms. The constant term stays exactly 1.
        rest = Polynomial([(-1) ** k / math.factorial(2 * k + first_power) for k in range(1, 14)])
        chebyshev = rest.convert(kind=Chebyshev, domain=[0, (math.pi / 2) ** 2])
        cut = chebyshev.truncate(single_terms if code.result.dtype == types.float32 else 8)
        *lower, result = map(code.constant, [1.0, *cut.convert(kind=Polynomial).coef.tolist()])
        for coefficient in reversed(lower):
            result = code.builder.fadd(code.builder.fmul(result, x, flags=_FUSE), coefficient, flags=_FUSE)
        return result

    return series


_cosine_series = _series(0, single_terms=5)
_sine_series = _series(1, single_terms=4)
# The leading bits of pi. Its whole multiples are exact, even in single precision.
_PI_HEAD = 3.140625


@inline
def cos_sin(angle: Vec) -> tuple[Vec, Vec]:
    """The cosine and the sine in each lane."""
    half_turns = nearest_whole(angle * (1 / math.pi))
    rest = angle - half_turns * _PI_HEAD - half_turns * (math.pi - _PI_HEAD)
    square = rest * rest
    cos, sin = _cosine_series(square), rest * _sine_series(square)
    return _negate_where_odd(cos, half_turns), _negate_where_odd(sin, half_turns)


@inline
def cos_tan(angle: Vec) -> tuple[Vec, Vec]:
    """The cosine and the tangent. The cosine is kept from 0, so that their product is always the sine."""
    cos, sin = cos_sin(angle)
    cos = _away_from_zero(cos)
    return cos, sin / cos
