"""Which calls the plugin looks at."""

from __future__ import annotations

import functools
from collections.abc import Callable

from mypy.plugin import AttributeContext, FunctionContext, FunctionSigContext, MethodContext, Plugin
from mypy.types import FunctionLike, Type

from opreg.mypy_plugin import definitions, gradients, launches, modules

_LAUNCH_OP, _LAUNCH_PLAN = "opreg.launch.kernels.launch_op", "opreg.launch.kernels.launch_plan"
_RESULTS: dict[str, Callable[[FunctionContext], Type]] = {
    _LAUNCH_OP: launches.result,
    _LAUNCH_PLAN: launches.result,
    "opreg.gradients.transforms.grad": functools.partial(gradients.grad, with_value=False),
    "opreg.gradients.transforms.value_and_grad": functools.partial(gradients.grad, with_value=True),
    "opreg.gradients.transforms.vjp": gradients.vjp,
}


class ContractPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        symbol = self.lookup_fully_qualified(fullname) if "." in fullname else None
        registrar = None if symbol is None else modules.registrar(symbol.node)
        return _RESULTS.get(fullname) if registrar is None else functools.partial(definitions.check_call, registrar)

    def get_function_signature_hook(self, fullname: str) -> Callable[[FunctionSigContext], FunctionLike] | None:
        return launches.check_counts if fullname in (_LAUNCH_OP, _LAUNCH_PLAN) else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        return definitions.check_decorated if fullname == f"{definitions.DECORATOR}.__call__" else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        return definitions.check_assigned_vjp if fullname == f"{definitions.REGISTERED}.vjp" else None
