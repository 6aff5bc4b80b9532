"""Calling a compiled loop without Numba's look at its arguments, which takes about a microsecond for each `Rows`."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba

from opreg.tuned.jit import F, jit

_SCALARS = {int: numba.intp, float: numba.float64, bool: numba.boolean}


def entered(function: F) -> F:
    """`jit` for a loop that only Python calls, with one signature.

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
