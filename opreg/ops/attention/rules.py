"""The checks that this package's ops share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import ParamSpec

from opreg.api import cached_rule, card_limit, card_warning
from opreg.errors import OpError
from opreg.ops.rules import checks
from opreg.ops.rules.checks import INDICES, MATH_FLOATS
from opreg.tensor import TILE_SIZE, Layout, TensorSpec

P = ParamSpec("P")


def warning_rule(rule: Callable[P, Iterable[str]]) -> Callable[P, None]:
    """Cache a function that yields what a card holds against a call, and report that at every such call."""

    @cached_rule
    def objections(*args: P.args, **kwargs: P.kwargs) -> tuple[str, ...]:
        return tuple(rule(*args, **kwargs))

    def report(*args: P.args, **kwargs: P.kwargs) -> None:
        for message in objections(*args, **kwargs):
            card_warning(message)

    return report


def require_whole_tiles(head_size: int) -> None:
    if head_size % TILE_SIZE:
        card_limit(f"the head size is {head_size}; the card takes a multiple of {TILE_SIZE}")


def require_one_index(name: str, spec: TensorSpec | None) -> None:
    """A number that comes in a tensor, so that it can change between the replays of a trace."""
    if spec is not None:
        checks.require_dtype(name, spec, INDICES)
        if spec.volume != 1:
            raise OpError(f"{name} has shape {list(spec.dims)}, and must hold one index")


def check_tiles(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, MATH_FLOATS)
