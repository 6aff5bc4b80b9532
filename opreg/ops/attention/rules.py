"""The checks that this package's ops share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import ParamSpec

from opreg.errors import OpError
from opreg.ops import checks
from opreg.ops.reduction.generic import MATH_FLOATS
from opreg.tensor import TILE_SIZE, BufferType, DataType, Layout, TensorSpec
from opreg.verdicts import cached_rule, card_limit, card_warning

P = ParamSpec("P")
INDICES = DataType.INT32, DataType.UINT32


def warning_rule(rule: Callable[P, Iterable[str]]) -> Callable[P, None]:
    """Cache a function that yields what a card holds against a call, and report that at every such call."""

    @cached_rule
    def objections(*args: P.args, **kwargs: P.kwargs) -> tuple[str, ...]:
        return tuple(rule(*args, **kwargs))

    def report(*args: P.args, **kwargs: P.kwargs) -> None:
        for message in objections(*args, **kwargs):
            card_warning(message)

    return report


def require_rank(name: str, spec: TensorSpec, *axes: str) -> None:
    """`axes` names each dimension, or is "1" for one that must have that size."""
    if len(spec.dims) != len(axes) or any(
        axis == "1" and size != 1 for axis, size in zip(axes, spec.dims, strict=True)
    ):
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be [{', '.join(axes)}]")


def require_shape(name: str, spec: TensorSpec, *dims: int) -> None:
    if spec.dims != dims:
        raise OpError(f"{name} has shape {list(spec.dims)}, and must be {list(dims)}")


def require_values(name: str, spec: TensorSpec) -> None:
    if not spec.volume:
        raise OpError(f"{name} must not be empty, got shape {list(spec.dims)}")


def require_whole_tiles(head_size: int) -> None:
    if head_size % TILE_SIZE:
        card_limit(f"the head size is {head_size}; the card takes a multiple of {TILE_SIZE}")


def require_dram(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.buffer_type is not BufferType.DRAM:
        card_limit(f"{name} is in {spec.memory_config.buffer_type.name}; the card takes it in DRAM")


def require_one_index(name: str, spec: TensorSpec | None) -> None:
    """A number that comes in a tensor, so that it can change between the replays of a trace."""
    if spec is not None:
        checks.require_dtype(name, spec, INDICES)
        if spec.volume != 1:
            raise OpError(f"{name} has shape {list(spec.dims)}, and must hold one index")


def check_tiles(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, MATH_FLOATS)
