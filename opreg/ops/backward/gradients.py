"""What backward ops share: which gradients a call wants, and the shapes that they have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor import Array, Dims, Tensor, TensorSpec


def required_flags(are_required_outputs: Sequence[bool], count: int) -> tuple[bool, ...]:
    """`are_required_outputs`, checked to hold a flag for each of `count` outputs."""
    if not isinstance(are_required_outputs, list | tuple) or not all(
        isinstance(flag, int | np.bool_) for flag in are_required_outputs
    ):
        raise ArgumentTypeError(f"are_required_outputs must be a list of booleans, got {are_required_outputs!r}")
    if len(are_required_outputs) != count:
        raise OpError(f"are_required_outputs must have {count} flags, one per output, got {len(are_required_outputs)}")
    return tuple(map(bool, are_required_outputs))


def only_required(flags: Sequence[bool], outputs: Sequence[Array]) -> list[Array | None]:
    """A golden's outputs, with `None` for those that were not asked for."""
    return [output if flag else None for flag, output in zip(flags, outputs, strict=True)]


def broadcast(*shapes: Dims) -> Dims:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise OpError(f"the shapes {', '.join(str(list(each)) for each in shapes)} do not broadcast together") from None


def sum_to(values: Array, dims: Dims) -> Array:
    """Undo a broadcast from `dims`: an element that was used many times gets the sum of their gradients."""
    if values.shape == dims:
        return values
    aligned = (1,) * (values.ndim - len(dims)) + dims[-values.ndim :]
    axes = tuple(axis for axis, size in enumerate(aligned) if size != values.shape[axis])
    return np.asarray(values.sum(axes, np.float64, keepdims=True)).reshape(dims)


def require_shape(name: str, tensor: Tensor, dims: Dims) -> None:
    if tensor.spec.dims != dims:
        raise OpError(f"{name} has shape {list(tensor.shape)}, and must have shape {list(dims)}")


def destination(name: str, preallocated: Tensor | None, spec: TensorSpec) -> TensorSpec:
    """The spec of an output: `spec`, unless the caller has given a tensor of that shape to write into."""
    if preallocated is None:
        return spec
    require_shape(name, preallocated, spec.dims)
    return preallocated.spec
