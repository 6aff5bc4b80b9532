"""Walking a call's arguments: finding their tensors, and taking them as they are now."""

from __future__ import annotations

import copy
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from numpy import ndarray

from opreg.config import CONFIG
from opreg.tensor import Array, MemoryConfig, Tensor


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
    if kind is MemoryConfig or kind is set or kind is bytearray or (kind is ndarray and _may_change(value)):
        return value.copy()
    if isinstance(value, (OrderedDict, defaultdict)):
        return _refilled(value, "update", map_tensors(function, dict(value)))
    if isinstance(value, (list, deque)):
        return _refilled(value, "extend", map_tensors(function, list(value)))
    if kind.__name__ == "Tensor" and kind.__module__ == "torch" and CONFIG.compute:
        return value.clone()
    if hasattr(kind, "__attrs_attrs__") and kind.__hash__ is None and kind.__module__.startswith("opreg."):
        return copy.copy(value)  # a config whose fields programs assign to
    return value


def _may_change(array: Array) -> bool:
    return CONFIG.compute and any(isinstance(each, ndarray) and each.flags.writeable for each in (array, array.base))


def _refilled(container: Any, method: str, items: Any) -> Any:
    result = copy.copy(container)
    result.clear()
    getattr(result, method)(items)
    return result


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in `value`, in order."""
    if isinstance(value, Tensor):
        return [value]
    found = []
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple, deque)) else ():
        if type(item) is Tensor:
            found.append(item)
        elif type(item) not in _ATOMS:
            found += tensors_in(item)
    return found


CONTAINERS = frozenset({list, tuple, dict, set, bytearray, ndarray, OrderedDict, defaultdict, deque})
_ATOMS = frozenset({int, float, bool, str, type(None)})
