"""Registration: from a function and its annotations to an op with a contract."""

from opreg.decorators.operation import Operation
from opreg.decorators.register import register_operation, register_operation_with_auto_launch_op

__all__ = ["Operation", "register_operation", "register_operation_with_auto_launch_op"]
