"""Ops that share a signature, or some of its keywords."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from types import MethodType
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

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


class Default(NamedTuple):
    """The default of a key that `spelled_out` reads, where it is not `None`: `Annotated[bool, Default(True)]`."""

    value: object


def spelled_out(body: Callable[P, R]) -> Callable[P, R]:
    """Make each key of `**keywords: Unpack[SomeTypedDict]` a keyword of the signature, as type checkers see it.

    `body` gets every key and no other. One that is not required defaults to `None`, or to its `Default`.
    """
    signature = inspect.signature(body)
    *own, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return body
    shared = _keywords_of(*get_args(eval(last.annotation, body.__globals__)))
    names = frozenset(each.name for each in (*own, *shared))
    defaults = {each.name: each.default for each in shared if each.default is not each.empty}
    required = frozenset(each.name for each in shared).difference(defaults)

    @functools.wraps(body)
    def filled_in(*args: P.args, **kwargs: P.kwargs) -> R:
        if not names.issuperset(kwargs) or (required and not required.issubset(kwargs)):
            raise TypeError("an unknown or missing keyword")  # `Operation` then names it, and those that there are
        return body(*args, **defaults | kwargs)

    vars(filled_in)["__signature__"] = signature.replace(parameters=[*own, *shared])
    return filled_in


@functools.cache
def _keywords_of(typed_dict: Any) -> list[Parameter]:
    keywords = []
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        default = Parameter.empty if name in typed_dict.__required_keys__ else None
        if get_origin(hint) is Annotated:
            hint, (default,) = get_args(hint)
        keywords.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    return keywords
