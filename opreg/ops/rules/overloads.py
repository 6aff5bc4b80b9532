"""One op for the several signatures that TT-NN gives a name. A call of the op's own signature pays nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from opreg.api import Operation

F = TypeVar("F", bound=Callable[..., Any])


def alias_keywords(*operations: Callable[..., Any], **aliases: str) -> None:
    """For overloads that differ only in what they call a parameter: `alias_keywords(fmod, scalar="input_tensor_b")`."""
    for operation in operations:
        cast(Operation, operation).add_aliases(**aliases)


def overload_of(operation: Callable[..., Any], kind: type) -> Callable[[F], F]:
    """Make the op below take over those calls of `operation` that have an argument of the type `kind`."""

    def attach(overload: F) -> F:
        cast(Operation, operation).add_overload(kind, cast(Operation, overload))
        return overload

    return attach
