"""Nested arguments and results: replacing their leaves, and comparing the rest exactly."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.host.conversion import as_array, is_torch
from opreg.tensor import Tensor

T = TypeVar("T")
_ATOMS = frozenset({int, bool, str, type(None)})


def map_leaves(kind: type[T], function: Callable[[T], Any], tree: Any) -> Any:
    """A copy of `tree` with `function` applied to each `kind` in it, through lists, tuples, dicts and dataclasses."""
    form = type(tree)
    if form in _ATOMS:
        return tree
    if isinstance(tree, kind):
        return function(tree)
    if form is tuple or form is list:
        return form([map_leaves(kind, function, item) for item in tree])
    if isinstance(tree, tuple) and hasattr(tree, "_make"):
        return tree._make(map_leaves(kind, function, item) for item in tree)
    if isinstance(tree, dict):
        mapping = tree.copy()
        for key, item in tree.items():
            mapping[key] = map_leaves(kind, function, item)
        return mapping
    if hasattr(form, "__dataclass_fields__") and leaves(kind, fields := _fields(tree)):
        record = copy.copy(tree)
        for name, item in fields.items():
            object.__setattr__(record, name, map_leaves(kind, function, item))
        return record
    return tree


def leaves(kind: type[T], tree: Any) -> list[T]:
    """Each `kind` in `tree`, in order."""
    found: list[T] = []
    map_leaves(kind, found.append, tree)
    return found


def snapshot(argument: Any) -> Any:
    """An argument as it is now. The dispatcher copies lists and arrays, and this copies configs and torch tensors."""
    if is_torch(argument):
        return argument.detach().clone()
    return copy.copy(argument) if type(argument).__hash__ is None else argument


def exact_key(tree: Any, of_tensor: Callable[[Tensor], Hashable]) -> Hashable:
    """A key that is equal only for trees that no op could tell apart, so not for 1, 1.0 and True, or 0.0 and -0.0."""
    form: Any = type(tree)
    if form in _ATOMS:
        return form, tree
    if isinstance(tree, Tensor):
        return of_tensor(tree)
    if isinstance(tree, tuple | list):
        return form, *[exact_key(item, of_tensor) for item in tree]
    if isinstance(tree, dict):
        return form, *[(exact_key(key, of_tensor), exact_key(item, of_tensor)) for key, item in tree.items()]
    if isinstance(tree, float | complex | np.ndarray | np.generic) or is_torch(tree):
        array = as_array(tree)
        return form, array.dtype, array.shape, array.tobytes()
    if isinstance(tree, set | frozenset):
        return form, frozenset(exact_key(item, of_tensor) for item in tree)
    if form is slice:
        return form, exact_key((tree.start, tree.stop, tree.step), of_tensor)
    if hasattr(form, "__dataclass_fields__"):
        return form, exact_key(_fields(tree), of_tensor)
    if hasattr(form, "__attrs_attrs__") and form.__eq__ is not object.__eq__:
        return form, exact_key([getattr(tree, field.name) for field in form.__attrs_attrs__], _Same)
    if form.__hash__ is not None:
        return form, tree
    if hasattr(tree, "__dict__"):
        return form, exact_key(vars(tree), _Same)
    raise ArgumentTypeError(f"an argument of type {type_name(tree)} is not hashable, so calls cannot be compared")


class _Same:
    """Compares a tensor by identity, since `==` on tensors is an op."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.tensor is self.tensor

    def __hash__(self) -> int:
        return id(self.tensor)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}
