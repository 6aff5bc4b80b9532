"""The functions that an op is written with. `opreg` exports them all, and the built-in families have no others."""

from opreg.decorators import Operation, register_operation, register_operation_with_auto_launch_op
from opreg.device import Card, CardTensor, Run
from opreg.launch import Plan, device_of, launch_op, launch_plan, pending, view
from opreg.verdicts import cached_rule, card_limit, card_warning

__all__ = [
    "Card",
    "CardTensor",
    "Operation",
    "Plan",
    "Run",
    "cached_rule",
    "card_limit",
    "card_warning",
    "device_of",
    "launch_op",
    "launch_plan",
    "pending",
    "register_operation",
    "register_operation_with_auto_launch_op",
    "view",
]
