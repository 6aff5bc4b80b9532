"""A mypy plugin that reports, under the code `op-contract`, what registration would refuse.

Turn it on with `plugins = ["opreg.mypy_plugin"]`. The rules are those of `opreg.decorators.rules`; this package only
describes definitions to them, and says nothing where mypy cannot tell what the runtime will see.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import cast

from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.nodes import CallExpr, Expression, ListExpr, StrExpr, TupleExpr
from mypy.options import Options
from mypy.plugin import FunctionContext, Plugin
from mypy.types import CallableType, NoneType, Type, get_proper_type

from opreg import __version__ as __version__  # mypy discards its cache when this changes
from opreg.decorators import rules
from opreg.mypy_plugin import modules
from opreg.mypy_plugin.functions import UNKNOWN, describe

OP_CONTRACT = ErrorCode("op-contract", "Check that an op's definition can be registered", "opreg")

Argument = tuple[Expression, Type]


class ContractPlugin(Plugin):
    """A decorator takes two calls. The first names its result, so that the second comes back here under that name."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.decorators: dict[str, Callable[[FunctionContext], Type]] = {}

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if fullname in self.decorators:
            return self.decorators[fullname]
        symbol = self.lookup_fully_qualified(fullname) if "." in fullname else None
        registrar = None if symbol is None else modules.registrar(symbol.node)
        return None if registrar is None else functools.partial(self._check_call, registrar)

    def _check_call(self, registrar: str, context: FunctionContext) -> Type:
        checker, call = cast(TypeChecker, context.api), context.context
        name = modules.name_in(call, checker.tree) if isinstance(call, CallExpr) else None
        if name is not None:
            _report(context, name, modules.name_faults(name, call, checker.tree, checker.modules))
        decorator = get_proper_type(context.default_return_type)
        if registrar not in modules.DECORATORS or not isinstance(decorator, CallableType):
            return decorator
        label = f"{registrar.rpartition('.')[2]}({name or '...'})"
        auto, hook = modules.DECORATORS[registrar], _argument(context, rules.HOOK)
        writes = _strings_in(_argument(context, "writes"))
        self.decorators[label] = functools.partial(_check_definition, name, auto, hook, writes)
        return decorator.with_name(label)


def _check_definition(
    name: str | None, auto: bool, hook: Argument | None, writes: list[str], context: FunctionContext
) -> Type:
    if not context.args or len(context.args[0]) != 1:
        return context.default_return_type
    tree = cast(TypeChecker, context.api).tree
    body: Argument = context.args[0][0], context.arg_types[0][0]
    if (op := describe(*body)) is not None:
        described = None if hook is None else describe(*hook, is_hook=True) or op
        if described is not None and UNKNOWN in (op.returns, described.returns):
            described = described._replace(returns=None)
        if op.returns is UNKNOWN:
            op = op._replace(returns=rules.TENSOR)
        unreadable = [fault for each in (body, hook) if each for fault in modules.unreadable(each[1], tree)]
        _report(context, name, unreadable[:1] or rules.faults(op, auto=auto, hook=described, writes=writes))
    return context.default_return_type


def _argument(context: FunctionContext, name: str) -> Argument | None:
    for formal, values, types in zip(context.callee_arg_names, context.args, context.arg_types, strict=True):
        if formal == name and values and not isinstance(get_proper_type(types[0]), NoneType):
            return values[0], types[0]
    return None


def _strings_in(argument: Argument | None) -> list[str]:
    """The literal strings of an argument that is one, or a list or tuple."""
    value = argument and argument[0]
    items = value.items if isinstance(value, ListExpr | TupleExpr) else [value]
    return [each.value for each in items if isinstance(each, StrExpr)]


def _report(context: FunctionContext, name: str | None, faults: Iterable[str]) -> None:
    for fault in faults:
        context.api.fail(f"{name}: {fault}" if name else fault, context.context, code=OP_CONTRACT)


def plugin(version: str) -> type[Plugin]:
    return ContractPlugin
