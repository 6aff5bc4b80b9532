"""Retiring an op in favour of another."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from opreg.decorators.operation import Operation
from opreg.errors import ContractError
from opreg.verdicts import warn_caller

__all__ = ["deprecated"]

if TYPE_CHECKING:
    from typing_extensions import deprecated  # type checkers know a deprecation only by this very decorator
else:

    def deprecated(message):
        """Make each call of an op give a `DeprecationWarning` at the caller's line. Type checkers report each use.

        It goes above the decorator that registers the op. `message` should name what to use instead.
        """
        if not isinstance(message, str):
            raise ContractError(f"deprecated takes a message that names the replacement, got {message!r}")
        return functools.partial(_deprecate, message)


class Deprecated(Operation):
    """Mixed into the class of a deprecated op, so that no other op pays for a check."""

    __deprecated__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        warn_caller(f"{self.name} is deprecated: {self.__deprecated__}", DeprecationWarning)
        return super().__call__(*args, **kwargs)


def _deprecate(message: str, operation: object) -> Operation:
    if not isinstance(operation, Operation):
        raise ContractError(f"deprecated takes a registered op, got {operation!r}: put it above the op's decorator")
    if not isinstance(operation, Deprecated):
        operation.__class__ = type(type(operation).__name__, (Deprecated, type(operation)), {})
    vars(operation)["__deprecated__"] = message
    return operation
