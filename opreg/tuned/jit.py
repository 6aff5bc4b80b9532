"""How every tuned loop is compiled."""

import functools
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, register_jitable
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Floats: TypeAlias = NDArray[np.float32]
F32, U32 = np.float32, np.uint32

# The instructions that loops may use. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can stand in for another processor's.
FEATURES = frozenset(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_SCALARS = {int: numba.intp, float: numba.float64, bool: numba.boolean}


@functools.cache
def _version() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def jit(function: F, **options: Any) -> F:
    """Compile on first call, and cache the result on disk."""
    # Numba's cache watches only the function's own file, not those of its parts.
    function.__qualname__ += f"_{_version():x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    try:
        loop: Any = numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        loop = numba.njit(function, **options)
    # Numba would compile it again for each constant that another loop passes, which LLVM folds anyway.
    template = loop.get_call_template
    loop.get_call_template = lambda kinds, keywords: template(tuple(map(numba.types.unliteral, kinds)), keywords)
    return cast(F, loop)


def entered(function: F) -> F:
    """`jit` for a loop that only Python calls, with one signature. It spares the slow look at its arguments.

    Numbers are converted to their annotations. Nothing checks that an array has the rank and layout of the first.
    """
    loop: Any = jit(function)
    entry: Callable[..., Any] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            pairs = zip(function.__annotations__.values(), arguments, strict=False)
            entry = loop.compile(tuple(_SCALARS.get(kind) or numba.typeof(value) for kind, value in pairs))
        return entry(*arguments)

    return cast(F, call)


def inlined(function: F) -> F:
    """A part of other loops, which Python cannot call."""
    return jit(function, forceinline=True, no_cpython_wrapper=True)


@register_jitable  # type: ignore[untyped-decorator]
def ceil_div(count: int, size: int) -> int:
    """For compiled loops, which cannot call the one in `opreg.tensor`."""
    return (count + size - 1) // size


def teach(function: Any, result: Callable[..., Any], emit: Callable[..., Any], *patterns: Any) -> None:
    """Compile calls of `function` as `emit(builder, *values)`, if `result` has a type for those of the arguments."""

    def generic(_: Any, arguments: Any, keywords: Any) -> Any:
        arguments = [numba.types.unliteral(each) for each in arguments]
        return None if (kind := result(*arguments)) is None else templates.signature(kind, *arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == numba.void else value

    template = type(function.__name__, (templates.AbstractTemplate,), {"generic": generic, "key": function})
    templates.infer_global(function, numba.types.Function(template))
    lower_builtin(function, *patterns)(lower)


def primitive(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled loops call `emit(builder, *values)`, without the builder, to have LLVM instructions written there.

    `result` is the Numba type that the call gives, or a function from the arguments' types to that.
    """

    def register(emit: Callable[..., Any]) -> Any:
        typer = (lambda *_: result) if isinstance(result, numba.types.Type) else result
        teach(emit, typer, emit, numba.types.VarArg(numba.types.Any))
        return emit

    return register


def call(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Emit a call to a function of LLVM's or of C's."""
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@primitive(numba.boolean)
def rarely(builder: Any, truth: Any) -> Any:
    """`truth`, with a hint that keeps what depends on it out of a loop's way."""
    return call(builder, "llvm.expect.i1", truth.type, [truth, truth.type(0)])


@primitive(numba.void)
def stand_alone(builder: Any) -> None:
    """Keep the function that calls this from being inlined, so that its loop has all the registers."""
    builder.function.attributes.add("noinline")


@primitive(numba.void)
def keep(builder: Any, array: Any) -> None:
    """Keep an array that is used by its address alive up to here. Numba frees one after the last use of its name."""


@primitive(numba.uint32)
def bits_of(builder: Any, value: Any) -> Any:
    return builder.bitcast(as_32_bits(builder, value), ir.IntType(32))


@primitive(numba.float32)
def float_of(builder: Any, bits: Any) -> Any:
    return builder.bitcast(as_32_bits(builder, bits), ir.FloatType())


def as_32_bits(builder: Any, value: Any) -> Any:
    """Numba widens scalars to 64 bits in most arithmetic."""
    if value.type == ir.DoubleType():
        return builder.fptrunc(value, ir.FloatType())
    return builder.trunc(value, ir.IntType(32)) if isinstance(value.type, ir.IntType) else value
