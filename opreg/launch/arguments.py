"""A call's arguments: the tensors among them, and copies that later changes do not reach."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from opreg.config import in_force
from opreg.tensor import Tensor
from opreg.trees import Reach, forms, leaves, snapshot

CONTAINERS = frozenset({*forms.CONTAINERS, bytearray, ndarray})


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """A snapshot of `value`, with `function` applied to each tensor in it."""
    return snapshot(value, Tensor, function, Reach.RECORDS, in_force.settings.compute)


def with_own_containers(value: Any) -> Any:
    """`value` with copies of its containers and arrays. Records stay the caller's, since a body may change them."""
    return snapshot(value, (), None, Reach.CONTAINERS, in_force.settings.compute)


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in `value`, in order."""
    return leaves(Tensor, value)
