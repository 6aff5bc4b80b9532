"""Calling an op's golden with the op's arguments."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from opreg.decorators.operation import Args, Kwargs, Operation
from opreg.errors import OpError


def run_golden(operation: Operation, args: Args, kwargs: Kwargs) -> Any:
    """The golden's result for arguments that have arrays in place of tensors.

    A golden declares only what it needs. Each parameter gets the op's argument of that name or, if there is none and
    it has no default, the one in its position.
    """
    golden = operation.golden
    if golden is None:
        raise OpError(f"{operation.name} has no golden; register it with golden=")
    bound = operation.signature.bind_partial(*args, **kwargs)
    given = dict(bound.arguments)
    bound.apply_defaults()
    named, ordered = bound.arguments, list(operation.signature.parameters)
    positional: list[Any] = []
    keywords: Kwargs = {}
    if isinstance(golden, np.ufunc):
        positional = [named[name] for name in ordered[: golden.nin]]
    else:
        used = set()
        for place, parameter in enumerate(inspect.signature(golden).parameters.values()):
            name, default = parameter.name, parameter.default
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += bound.args[place:]
                used.update(ordered[: len(bound.args)])
            elif parameter.kind is parameter.VAR_KEYWORD:
                keywords |= {key: value for key, value in given.items() if key not in used}
            elif parameter.kind is parameter.KEYWORD_ONLY:
                keywords |= {name: named[name]} if name in named else {}
            else:
                name = ordered[place] if name not in named and default is parameter.empty else name
                positional.append(named.get(name, default))
            used.add(name)
    with np.errstate(all="ignore"):
        return golden(*positional, **keywords)
