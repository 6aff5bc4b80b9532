"""The names under `ttnn.decorators`."""

from opreg.decorators import Operation
from opreg.decorators.introspection import query_registered_operations
from opreg.observe.goldens import attach_golden_function, get_fallback_function, get_golden_function
from opreg.observe.hooks import register_post_operation_hook, register_pre_operation_hook
from opreg.ops.devices import command_queue

FastOperation = Operation  # TT-NN has a second class, without hooks or logs

__all__ = [
    "FastOperation",
    "Operation",
    "attach_golden_function",
    "command_queue",
    "get_fallback_function",
    "get_golden_function",
    "query_registered_operations",
    "register_post_operation_hook",
    "register_pre_operation_hook",
]
