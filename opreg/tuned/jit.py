"""How every tuned loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Floats: TypeAlias = NDArray[np.float32]
F32, I32, U32 = np.float32, np.int32, np.uint32


def jit(function: F, *, reassociate: bool = False) -> F:
    """Compile on first call, and cache the result on disk."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reassociate else False}
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(F, numba.njit(function, **options))


def jit_reassociated(function: F) -> F:
    """`jit` that may reorder sums and fuse them with products, which lets them be vectorised."""
    return jit(function, reassociate=True)


@register_jitable  # type: ignore[untyped-decorator]
def ceil_div(count: int, size: int) -> int:
    """For compiled loops, which cannot call the one in `opreg.tensor`."""
    return (count + size - 1) // size


def _bitcast(source: Any, target: Any) -> Callable[[Any], Any]:
    def typer(context: Any, value: Any) -> tuple[Any, Any]:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return cast(Callable[[Any], Any], intrinsic(typer))


bits_of = _bitcast(numba.float32, numba.uint32)
float_of = _bitcast(numba.uint32, numba.float32)
