"""Vectors of 16 lanes, for loops that no compiler vectorises well. LLVM fits them to any processor's registers.

A vector holds float32s or int32s, and has their operators. A scalar beside one stands for itself in every lane.
Memory is reached by address, and nothing checks it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import models, register_model
from numpy.typing import NDArray

from opreg.tuned.jit import as_32_bits, call, inlined, primitive, rarely, teach

LANES = 16
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self, element: str) -> None:
        super().__init__(f"{element} x {LANES}")


FLOATS, WORDS, _TRUTHS = _Lanes("float"), _Lanes("word"), _Lanes("truth")
FLOAT_VECTOR, WORD_VECTOR = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_PAIRS = ir.VectorType(_I64, LANES // 2)
_VECTORS = {FLOATS: FLOAT_VECTOR, WORDS: WORD_VECTOR, _TRUTHS: ir.VectorType(ir.IntType(1), LANES)}
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTORS[kind]))


def _like(*kinds: Any) -> Any:
    return FLOATS if kinds[-1] == FLOATS or isinstance(kinds[-1], numba.types.Float) else WORDS


@primitive(_like)
def spread(builder: Any, value: Any) -> Any:
    """A scalar in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    value = as_32_bits(builder, value)
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _I32(0))
    return builder.shuffle_vector(first, first, WORD_VECTOR(None))


def _define(operation: Callable[..., Any], on_words: str, on_floats: str = "") -> None:
    """Give vectors an operator, by the names that LLVM's builder has for it."""
    compares = not on_words.strip("_").isalpha()

    def result(a: Any, b: Any) -> Any:
        return (_TRUTHS if compares else a) if isinstance(a, _Lanes) and _like(a) == _like(b) else None

    def emit(builder: Any, a: Any, b: Any) -> Any:
        b, is_float = spread(builder, b), a.type == FLOAT_VECTOR
        if compares:
            return (builder.fcmp_ordered if is_float else builder.icmp_signed)(on_words, a, b)
        return getattr(builder, on_floats if is_float else on_words)(a, b)

    teach(operation, result, emit, _Lanes, numba.types.Any)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")
_define(operator.eq, "==")
_define(operator.lt, "<")
_define(operator.gt, ">")


@primitive(WORDS)
def numbers(builder: Any) -> Any:
    """Each lane's own."""
    return WORD_VECTOR(list(range(LANES)))


@primitive(_like)
def where(builder: Any, truths: Any, a: Any, b: Any) -> Any:
    return builder.select(truths, spread(builder, a), spread(builder, b))


@primitive(WORDS)
def as_words(builder: Any, floats: Any) -> Any:
    return builder.bitcast(floats, WORD_VECTOR)


@primitive(FLOATS)
def as_floats(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, FLOAT_VECTOR)


@primitive(FLOATS)
def to_floats(builder: Any, words: Any) -> Any:
    """The integers' values, where `as_floats` takes their bits."""
    return builder.sitofp(words, FLOAT_VECTOR)


@primitive(FLOATS)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, [spread(builder, each) for each in (a, b, c)])


def _on_words(name: str, vector: Any) -> Any:
    """A function of two vectors of words, which takes them as `vector`s."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        pair = [builder.bitcast(spread(builder, each), vector) for each in (a, b)]
        suffix = f"v{vector.count}{vector.element}"
        result = builder.add(*pair) if name == "add" else call(builder, f"llvm.{name}.{suffix}", vector, pair)
        return builder.bitcast(result, WORD_VECTOR)

    return primitive(WORDS)(emit)


largest, least = _on_words("smax", WORD_VECTOR), _on_words("smin", WORD_VECTOR)
largest_halves, add_halves = (_on_words(name, ir.VectorType(_I16, 2 * LANES)) for name in ("smax", "add"))


@primitive(WORDS)
def leading_zeros(builder: Any, words: Any) -> Any:
    return call(builder, f"llvm.ctlz.v{LANES}i32", WORD_VECTOR, [words, ir.IntType(1)(0)])


@primitive(WORDS)
def swapped(builder: Any, words: Any) -> Any:
    """The second 8 lanes, and then the first."""
    return builder.shuffle_vector(words, words, WORD_VECTOR([lane ^ 8 for lane in range(LANES)]))


@primitive(numba.int32)
def highest(builder: Any, words: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", _I32, [words])


@primitive(numba.float32)
def total(builder: Any, floats: Any) -> Any:
    """The sum of the lanes, by halves."""
    for half in (8, 4, 2, 1):
        other = builder.shuffle_vector(floats, floats, WORD_VECTOR([lane ^ half for lane in range(LANES)]))
        floats = builder.fadd(floats, other)
    return builder.extract_element(floats, _I32(0))


def pointer(builder: Any, address: Any, kind: Any) -> Any:
    # Numba inlines a function after LLVM has prepared it for code generation, which may turn `base + offset` into a
    # pointer `offset` that is moved by `base`. An offset of 0 must not then make the access undefined.
    set.add(builder.function.attributes, "null_pointer_is_valid")  # llvmlite's own `add` may not know this one
    return builder.inttoptr(address, kind.as_pointer())


@primitive(numba.void)
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing a line into the second cache. Any address is safe."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer(builder, address, _I8), _I32(0), _I32(2), _I32(1)])


def _accessors(bits: int) -> tuple[Any, Any]:
    """`load(address, count)` and `store(address, count, words)` for up to 16 signed integers of `bits`."""
    vector, suffix = ir.VectorType(ir.IntType(bits), LANES), f"v{LANES}i{bits}.p0"

    def first(builder: Any, count: Any) -> Any:
        return builder.icmp_signed("<", numbers(builder), spread(builder, count))

    def load(builder: Any, address: Any, count: Any) -> Any:
        at, found = pointer(builder, address, vector), []
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
            with whole:
                found.append((builder.load(at, align=1), builder.block))
            with part:
                masked = [at, _I32(1), first(builder, count), vector(None)]
                found.append((call(builder, f"llvm.masked.load.{suffix}", vector, masked), builder.block))
        values = builder.phi(vector)
        for each in found:
            values.add_incoming(*each)
        return builder.sext(values, WORD_VECTOR)

    def store(builder: Any, address: Any, count: Any, words: Any) -> None:
        at, values = pointer(builder, address, vector), builder.trunc(words, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(values, at, align=1)
            with part:
                call(
                    builder, f"llvm.masked.store.{suffix}", ir.VoidType(), [values, at, _I32(1), first(builder, count)]
                )

    return primitive(WORDS)(load), primitive(numba.void)(store)


(load_bytes, store_bytes), (load_halves, store_halves), (load_words, store_words) = map(_accessors, (8, 16, 32))
_NIBBLE_SHIFTS = [lane // 2 * 4 for lane in range(LANES)]  # the even lanes share one word, and the odd the next


@primitive(WORDS)
def load_nibbles(builder: Any, address: Any) -> Any:
    """Sixteen signed integers of 4 bits."""
    both = builder.insert_element(_PAIRS(None), builder.load(pointer(builder, address, _I64), align=1), _I32(0))
    words = builder.bitcast(builder.shuffle_vector(both, both, ir.VectorType(_I32, 8)(None)), WORD_VECTOR)
    raised = builder.shl(words, WORD_VECTOR([28 - shift for shift in _NIBBLE_SHIFTS]))
    return builder.ashr(raised, spread(builder, _I32(28)))


@primitive(numba.void)
def store_nibbles(builder: Any, address: Any, words: Any) -> None:
    placed = builder.shl(builder.and_(words, spread(builder, _I32(15))), WORD_VECTOR(_NIBBLE_SHIFTS))
    both = call(builder, "llvm.vector.reduce.or.v8i64", _I64, [builder.bitcast(placed, _PAIRS)])
    builder.store(both, pointer(builder, address, _I64), align=1)


@primitive(numba.intp)
def load_byte(builder: Any, address: Any) -> Any:
    return builder.zext(builder.load(pointer(builder, address, _I8)), _I64)


@primitive(numba.void)
def store_byte(builder: Any, address: Any, value: Any) -> None:
    builder.store(builder.trunc(value, _I8), pointer(builder, address, _I8))


@primitive(numba.float32)
def load_float(builder: Any, address: Any) -> Any:
    return builder.load(pointer(builder, address, ir.FloatType()))


@primitive(WORDS)
def evens(builder: Any, low: Any, high: Any) -> Any:
    """Every other lane of two vectors laid end to end."""
    return builder.shuffle_vector(low, high, WORD_VECTOR(list(range(0, 2 * LANES, 2))))


@primitive(WORDS)
def odds(builder: Any, low: Any, high: Any) -> Any:
    return builder.shuffle_vector(low, high, WORD_VECTOR(list(range(1, 2 * LANES, 2))))


@primitive(numba.intp)
def entry(builder: Any, table: Any, place: Any) -> Any:
    """Of a table of `intp`, at an address."""
    return builder.load(builder.gep(pointer(builder, table, place.type), [place]))


@inlined
def aligned(scratch: NDArray[Any]) -> Any:
    """The first address in it that starts a line of the cache. It needs a vector of room to spare."""
    return np.intp(scratch.ctypes.data) + 63 & -64


@inlined
def padded(values: Any, count: int, fill: Any) -> Any:
    """With `fill` in the lanes from `count` on."""
    return where(numbers() < count, values, fill) if rarely(count < LANES) else values


@inlined
def ordered(words: Any) -> Any:
    """Swap floats' bits with integers that sort as they do."""
    return where(words < 0, (words * -1 - 1) | -0x80000000, words)
