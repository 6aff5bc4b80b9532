"""What backward ops share: which gradients a call wants, and the shapes that they have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import card_limit
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.rules import checks
from opreg.tensor import Array, Dims, TensorSpec


def required_flags(are_required_outputs: Sequence[bool], count: int) -> tuple[bool, ...]:
    """`are_required_outputs`, checked to hold a flag for each of `count` outputs."""
    if not isinstance(are_required_outputs, list | tuple) or not all(
        isinstance(flag, int | np.bool_) for flag in are_required_outputs
    ):
        raise ArgumentTypeError(f"are_required_outputs must be a list of booleans, got {are_required_outputs!r}")
    if len(are_required_outputs) != count:
        raise OpError(f"are_required_outputs must have {count} flags, one per output, got {len(are_required_outputs)}")
    return tuple(map(bool, are_required_outputs))


def require_some(flags: Sequence[bool]) -> None:
    if not any(flags):
        card_limit(f"are_required_outputs is {list(flags)}; the card needs at least one gradient to be required")


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise OpError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def only_required(flags: Sequence[bool], outputs: Sequence[Array]) -> list[Array | None]:
    """The outputs, with `None` for those that were not asked for."""
    return [output if flag else None for flag, output in zip(flags, outputs, strict=True)]


def sum_to(values: Array, dims: Dims) -> Array:
    """Undo a broadcast from `dims`: an element that was used many times gets the sum of their gradients."""
    if values.shape == dims:
        return values
    aligned = (1,) * (values.ndim - len(dims)) + dims[-values.ndim :]
    axes = tuple(axis for axis, size in enumerate(aligned) if size != values.shape[axis])
    return np.asarray(values.sum(axes, np.float64, keepdims=True)).reshape(dims)


def destination(name: str, preallocated: TensorSpec | None, spec: TensorSpec) -> TensorSpec:
    """The spec of an output: `spec`, unless the caller has given a tensor of that shape to write into."""
    if preallocated is None:
        return spec
    checks.require_shape(name, preallocated, *spec.dims)
    return preallocated
