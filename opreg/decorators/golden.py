"""Calling an op's golden with the op's arguments."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

import numpy as np

from opreg.decorators.operation import Args, Kwargs, Operation
from opreg.errors import ArgumentTypeError, OpError


def golden_of(operation: Operation) -> Callable[..., Any]:
    if operation.golden is None:
        raise OpError(f"{operation.name} has no golden; register it with golden=")
    return operation.golden


def without_queue(operation: Operation, kwargs: Kwargs) -> Kwargs:
    """`kwargs` less the keywords that every op takes without declaring them, and with no aliases."""
    declared, kwargs = operation.signature.parameters, operation.unaliased(kwargs)
    return {key: value for key, value in kwargs.items() if key in declared or key not in ("queue_id", "cq_id")}


def run_golden(operation: Operation, args: Args, kwargs: Kwargs, golden: Callable[..., Any] | None = None) -> Any:
    """The result of `golden`, by default the op's, for arguments that have arrays in place of tensors.

    A golden declares only what it needs. Each parameter gets the op's argument of that name or, if there is none and
    it has no default, the one in its position.
    """
    golden, ordered = golden or golden_of(operation), list(operation.signature.parameters)
    bound = operation.signature.bind_partial(*args, **without_queue(operation, kwargs))
    given = dict(bound.arguments)
    bound.apply_defaults()
    named = bound.arguments
    positional: list[Any] = []
    keywords: Kwargs = {}
    used = set()
    for place, parameter in enumerate(_parameters(golden)):
        name, default = parameter.name, parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += bound.args[place:]
            used.update(ordered[: len(bound.args)])
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords |= {key: value for key, value in given.items() if key not in used}
        elif parameter.kind is parameter.KEYWORD_ONLY:
            keywords |= {name: named[name]} if name in named else {}
        else:
            if name not in ordered and default is parameter.empty and place < len(ordered):
                name = ordered[place]
            if name not in named and default is parameter.empty:
                raise ArgumentTypeError(f"the golden of {operation.name} needs {name!r}, which the call does not give")
            positional.append(named.get(name, default))
        used.add(name)
    with np.errstate(all="ignore"):
        return golden(*positional, **keywords)


def _parameters(golden: Callable[..., Any]) -> list[Parameter]:
    if isinstance(golden, np.ufunc):
        return [Parameter(f"_{place}", Parameter.POSITIONAL_ONLY) for place in range(golden.nin)]
    try:
        return list(signature(golden).parameters.values())
    except ValueError:  # a function written in C
        return [Parameter("operands", Parameter.VAR_POSITIONAL)]
