"""Typed tensor operations, dispatched through a worker thread to a software model of a Tenstorrent tile device."""

from importlib import import_module
from typing import TYPE_CHECKING

from opreg.alias import install
from opreg.api import *
from opreg.device import MeshKernel, Patch
from opreg.errors import ArgumentTypeError, CardLimitError, CardLimitWarning, ContractError, OpError, OutOfMemoryError
from opreg.tensor import Packed, Tensor, TensorSpec

__version__ = "0.1.0"

__all__ = [
    "ArgumentTypeError",
    "Card",
    "CardLimitError",
    "CardLimitWarning",
    "CardTensor",
    "ContractError",
    "Eltwise",
    "EltwiseBinary",
    "EltwiseUnary",
    "Graph",
    "MeshKernel",
    "OpError",
    "Operation",
    "OutOfMemoryError",
    "Packed",
    "Patch",
    "Plan",
    "Run",
    "Tensor",
    "TensorSpec",
    "cached_rule",
    "card_arithmetic",
    "card_limit",
    "card_warning",
    "compile",
    "deprecated",
    "device_of",
    "grad",
    "graph",
    "install",
    "launch_op",
    "launch_plan",
    "pending",
    "register_operation",
    "register_operation_with_auto_launch_op",
    "testing",
    "tiles",
    "trace",
    "ttir",
    "ttnn",
    "value_and_grad",
    "view",
    "vjp",
]

# The op library loads on first use, which keeps `import opreg` quick.
if TYPE_CHECKING:
    from opreg import graph, testing, tiles, ttir, ttnn
    from opreg.decorators.deprecation import deprecated
    from opreg.gradients import grad, value_and_grad, vjp
    from opreg.graph import Graph, compile, trace
    from opreg.ops.eltwise.builders import EltwiseBinary, EltwiseUnary
    from opreg.ops.eltwise.interface import Eltwise
    from opreg.ops.rules.arithmetic import card_arithmetic
else:
    _SUBMODULES = ("graph", "testing", "tiles", "ttir", "ttnn")
    _HOMES = {
        "Graph": "opreg.graph",
        "card_arithmetic": "opreg.ops.rules.arithmetic",
        "compile": "opreg.graph",
        "deprecated": "opreg.decorators.deprecation",
        "trace": "opreg.graph",
        **dict.fromkeys(["grad", "value_and_grad", "vjp"], "opreg.gradients"),
        "Eltwise": "opreg.ops.eltwise.interface",
        "EltwiseBinary": "opreg.ops.eltwise.builders",
        "EltwiseUnary": "opreg.ops.eltwise.builders",
    }

    def __getattr__(name):
        if name in _SUBMODULES:
            return import_module(f"opreg.{name}")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'opreg' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
