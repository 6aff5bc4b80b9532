# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names under `ttnn.decorators`."""

from opreg.ttnn.decorators import FastOperation as FastOperation
from opreg.ttnn.decorators import Operation as Operation
from opreg.ttnn.decorators import attach_golden_function as attach_golden_function
from opreg.ttnn.decorators import command_queue as command_queue
from opreg.ttnn.decorators import get_fallback_function as get_fallback_function
from opreg.ttnn.decorators import get_golden_function as get_golden_function
from opreg.ttnn.decorators import query_registered_operations as query_registered_operations
from opreg.ttnn.decorators import register_post_operation_hook as register_post_operation_hook
from opreg.ttnn.decorators import register_pre_operation_hook as register_pre_operation_hook
