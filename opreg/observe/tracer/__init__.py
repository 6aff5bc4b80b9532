"""TT-NN's tracers: a record of the ops and PyTorch functions that eager code calls, and three views of it."""

from opreg.observe.tracer.drawing import visualize
from opreg.observe.tracer.export import codegen, get_graph
from opreg.observe.tracer.history import disable_tracing, enable_tracing, is_tracing_enabled, trace
from opreg.observe.tracer.nodes import (
    InputTensorIndex,
    PositionalArgumentName,
    TorchFunction,
    TorchModule,
    TorchModuleInput,
    TorchParameter,
    TorchTensor,
    TTNNOperation,
    TTNNTensor,
)

__all__ = [
    "InputTensorIndex",
    "PositionalArgumentName",
    "TTNNOperation",
    "TTNNTensor",
    "TorchFunction",
    "TorchModule",
    "TorchModuleInput",
    "TorchParameter",
    "TorchTensor",
    "codegen",
    "disable_tracing",
    "enable_tracing",
    "get_graph",
    "is_tracing_enabled",
    "trace",
    "visualize",
]
