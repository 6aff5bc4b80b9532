"""A call's arguments: the tensors among them, and copies that later changes do not reach."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from numpy import ndarray

from opreg.config import in_force
from opreg.tensor import Tensor
from opreg.tensor.tensor import UnsettledTensor
from opreg.trees import Reach, forms, leaves, snapshot

# Arguments of these types may change after the call, or may hold a tensor whose spec is not known yet.
DELICATE = frozenset({*forms.CONTAINERS, bytearray, ndarray, UnsettledTensor})
_FLAT_ITEMS = frozenset({int, float, Tensor})


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """A snapshot of `value`, with `function` applied to each tensor in it."""
    return snapshot(value, Tensor, function, Reach.RECORDS, in_force.settings.compute)


def with_own_containers(value: Any) -> Any:
    """`value` with copies of its containers and arrays. Records stay the caller's, since a body may change them."""
    return snapshot(value, (), None, Reach.CONTAINERS, in_force.settings.compute)


def flat_copies(values: Iterable[Any], delicate: frozenset[type]) -> list[Any] | None:
    """`with_own_containers` with no walk, if each value of a `delicate` type is only a shape or a list of operands."""
    copies = []
    for value in values:
        if (kind := type(value)) in delicate:
            if (kind is not list and kind is not tuple) or not _FLAT_ITEMS.issuperset(map(type, value)):
                return None
            value = value[:]
        copies.append(value)
    return copies


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in `value`, in order."""
    return leaves(Tensor, value)
