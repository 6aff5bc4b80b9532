"""Ops that differ only in a formula, and so share one signature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar

from opreg.api import register_operation

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


def register_member(
    name: str,
    signature: Callable[Concatenate[T, P], R],
    formula: T,
    golden: Callable[..., Any],
    subject: str,
    writes: Sequence[str] = (),
) -> Callable[P, R]:
    """Register `signature` as a pure op. `formula` is its first argument, and `subject` fills its docstring's `{}`."""
    op = register_operation(name, golden=golden, pure=True, writes=writes)(MethodType(signature, formula))
    op.__doc__ = op.__doc__ and op.__doc__.format(subject)
    return op
