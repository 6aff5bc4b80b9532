"""Walking a call's arguments: finding their tensors, and taking them as they are now."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from opreg.config import CONFIG
from opreg.tensor import MemoryConfig, Tensor


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """A copy of `value` with `function` applied to each tensor in it, through lists, tuples and dicts.

    The copy is a snapshot: later changes to the original's lists, sets and arrays do not reach it.
    """
    kind = type(value)
    if kind in _ATOMS:
        return value
    if isinstance(value, Tensor):
        return function(value)
    if kind is tuple or kind is list:
        return kind(value if _ATOMS.issuperset(map(type, value)) else [map_tensors(function, item) for item in value])
    if kind is dict:
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_tensors(function, item) for item in value)
    if (
        kind is MemoryConfig
        or kind is set
        or kind is bytearray
        or (kind is ndarray and value.flags.writeable and CONFIG.compute)
    ):
        return value.copy()
    return value


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in `value`, in order."""
    if isinstance(value, Tensor):
        return [value]
    found = []
    for item in value.values() if type(value) is dict else value if isinstance(value, (list, tuple)) else ():
        if type(item) is Tensor:
            found.append(item)
        elif type(item) not in _ATOMS:
            found += tensors_in(item)
    return found


_ATOMS = frozenset({int, float, bool, str, type(None)})
