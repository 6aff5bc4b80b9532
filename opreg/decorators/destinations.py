"""Which of its arguments an op may write to. This is the one place that guesses from names."""

from __future__ import annotations

import re
from inspect import Signature
from typing import TYPE_CHECKING

from opreg.decorators.rules import NONE

if TYPE_CHECKING:
    from opreg.decorators.operation import Operation


def may_write(operation: Operation, parameter: str, *, is_returned: bool = True) -> bool:
    """Whether a call may change the tensors of `parameter`."""
    if operation.writes is not None:
        return parameter in operation.writes
    contract = operation.contract
    may_return_nothing = NONE in (contract.parts if contract.kind == "union" else [contract])
    if not operation.pure and (may_return_nothing or operation.name.endswith(("_", "in_place"))):
        return True
    is_optional = operation.signature.parameters[parameter].default is not Signature.empty
    return is_returned and (is_optional or "out" in parameter or "cache" in parameter)


def is_output(operation: Operation, parameter: str) -> bool:
    """Whether `parameter` is there to be written. A wrong guess would spoil an input, so few names count."""
    if operation.writes is not None:
        return parameter in operation.writes
    is_optional = operation.signature.parameters[parameter].default is not Signature.empty
    return is_optional and re.fullmatch(r"(optional_)?out(put)?(_tensor)?s?", parameter) is not None
