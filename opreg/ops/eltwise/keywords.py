"""The keywords that many elementwise ops end with, declared once as `**output: Unpack[OutputKeywords]`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypedDict, get_args, get_type_hints

from opreg.tensor import CoreRangeSet, MemoryConfig, Tensor

P = ParamSpec("P")


class OutputKeywords(TypedDict, total=False):
    memory_config: MemoryConfig | None
    output_tensor: Tensor | None


class UnaryKeywords(OutputKeywords, total=False):
    sub_core_grids: CoreRangeSet | None


def spelled_out(body: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """`body` as type checkers see it: each key that it unpacks is a keyword of its signature, and it takes no other.

    `opreg stubs` reads annotations as written, in the module of `body`, so that must import the keys' types.
    """
    signature = inspect.signature(body)
    *own, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return body
    (shared,) = get_args(get_type_hints(body)[last.name])
    for name, hint in shared.__annotations__.items():
        own.append(inspect.Parameter(name, last.KEYWORD_ONLY, default=None, annotation=hint.__forward_arg__))
    names = frozenset(each.name for each in own)

    @functools.wraps(body)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        if not names.issuperset(kwargs):
            raise TypeError("unexpected keyword")  # `Operation` then names it, and those that there are
        return body(*args, **kwargs)

    vars(checked)["__signature__"] = signature.replace(parameters=own)
    return checked
