"""Ops that share a signature, or some of its keywords."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args, get_type_hints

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


def spelled_out(body: Callable[P, R]) -> Callable[P, R]:
    """`body` as type checkers see it: each key that it unpacks is a keyword of its signature, and it takes no other.

    `opreg stubs` reads annotations as written, in the module of `body`, so that must import the keys' types.
    """
    signature = inspect.signature(body)
    *own, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return body
    (shared,) = get_args(get_type_hints(body)[last.name])
    required = shared.__required_keys__
    for name, hint in shared.__annotations__.items():
        default = last.empty if name in required else None
        own.append(inspect.Parameter(name, last.KEYWORD_ONLY, default=default, annotation=hint.__forward_arg__))
    names = frozenset(each.name for each in own)

    @functools.wraps(body)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if not names.issuperset(kwargs) or (required and not required.issubset(kwargs)):
            raise TypeError("an unknown or missing keyword")  # `Operation` then names it, and those that there are
        return body(*args, **kwargs)

    vars(checked)["__signature__"] = signature.replace(parameters=own)
    return checked
