"""Ops that share a signature, or some of its keywords."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from types import MethodType
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec, Required, TypeVar, get_args, get_origin

from opreg.api import register_operation

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Check = Callable[[str, Any, Any], object]  # of a parameter's name, its argument, and the call's first argument


def register_member(
    name: str,
    signature: Callable[Concatenate[T, P], R],
    formula: T,
    golden: Callable[..., Any] | None,
    subject: str,
    writes: Sequence[str] = (),
    pure: bool = True,
) -> Callable[P, R]:
    """Register `signature` as an op. `formula` is its first argument, and `subject` fills its docstring's `{}`."""
    op = register_operation(name, golden=golden, pure=pure, writes=writes)(MethodType(signature, formula))
    op.__doc__ = op.__doc__ and op.__doc__.format(subject)
    return op


def typed_as(method: T) -> Callable[[object], T]:
    """Show type checkers an op's body as its `__call__`. A real override would cost every call a frame."""
    return lambda _: method


class Default(NamedTuple):
    """The default of a key that `spelled_out` reads, where it is not `None`: `Annotated[bool, Default(True)]`."""

    value: object


def spelled_out(body: Callable[P, R], first: bool = False, checks: Mapping[str, Check] | None = None) -> Callable[P, R]:
    """Make each key of `**keywords: Unpack[SomeTypedDict]` a keyword of the signature, as type checkers see it.

    `body` gets every key and no other. One that is not required defaults to `None`, or to its `Default`.
    Before it runs, each argument that `checks` names and that is not `None` goes through its check.
    """
    signature = inspect.signature(body)
    *own, last = parameters = list(signature.parameters.values())
    if last.kind is last.VAR_KEYWORD:
        shared = _keywords_of(*get_args(eval(last.annotation, body.__globals__)))
        parameters = sorted([*shared, *own] if first else [*own, *shared], key=lambda each: each.kind)
    elif not checks:
        return body
    function = functools.wraps(body)(_forwarding_to(body, parameters, checks or {}))
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    return function


def spelled_out_first(body: Callable[P, R]) -> Callable[P, R]:
    """`spelled_out`, with the shared keywords ahead of the op's own. A golden may be given keywords in that order."""
    return spelled_out(body, first=True)


def _forwarding_to(
    body: Callable[..., R], parameters: list[Parameter], checks: Mapping[str, Check]
) -> Callable[..., R]:
    """A function with these parameters. It is compiled, since Python binds keywords far faster than it merges them."""
    bare = inspect.Signature([Parameter(each.name, each.kind) for each in parameters])
    keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    positional = parameters[: len(parameters) - len(keywords)]
    arguments = [str(bare.parameters[each.name]) for each in positional] + [f"{k.name}={k.name}" for k in keywords]
    checked = [name for name in bare.parameters if name in checks]
    steps = [f"{name} is None or _checks[{name!r}]({name!r}, {name}, {parameters[0].name})" for name in checked]
    call = f"_body({', '.join(arguments)})"
    source = f"lambda {str(bare)[1:-1]}: " + (f"({', '.join(steps)}, {call})[-1]" if steps else call)
    # With a file name inside the package, it is not taken for the program that called the op.
    code = compile(source, f"{__file__}:{body.__name__}", "eval")
    function: Callable[..., R] = eval(code, {"_body": body, "_checks": checks})
    function.__defaults__ = tuple(each.default for each in positional if each.default is not each.empty)
    function.__kwdefaults__ = {each.name: each.default for each in keywords if each.default is not each.empty}
    return function


@functools.cache
def _keywords_of(typed_dict: Any) -> list[Parameter]:
    keywords = []
    for name, hint in typing.get_type_hints(typed_dict, include_extras=True).items():
        default = Parameter.empty if name in typed_dict.__required_keys__ else None
        if get_origin(hint) is Required:  # which `__required_keys__` misses in a postponed annotation
            (hint,), default = get_args(hint), Parameter.empty
        elif get_origin(hint) is Annotated:
            hint, (default,) = get_args(hint)
        keywords.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    return keywords
