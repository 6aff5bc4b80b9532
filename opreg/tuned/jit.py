"""How every tuned loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F, *, reassociate: bool = False) -> F:
    """Compile on first call, and cache the result on disk. `reassociate` lets sums be vectorised."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reassociate else False}
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(F, numba.njit(function, **options))


def _bitcast(source: Any, target: Any) -> Callable[[Any], Any]:
    def typer(context: Any, value: Any) -> tuple[Any, Any]:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return cast(Callable[[Any], Any], intrinsic(typer))


bits_of = _bitcast(numba.float32, numba.uint32)
float_of = _bitcast(numba.uint32, numba.float32)
