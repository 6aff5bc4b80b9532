"""Asking mypy about the call that a hook has been given, and reporting on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias, cast

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.plugin import AttributeContext, FunctionContext, FunctionSigContext, MethodContext
from mypy.types import Instance, NoneType, ProperType, Type, get_proper_type

OP_CONTRACT = ErrorCode("op-contract", "Check that an op's definition can be registered", "opreg")

Context: TypeAlias = FunctionContext | MethodContext | FunctionSigContext | AttributeContext


class Argument(NamedTuple):
    value: nodes.Expression | None  # `None` where only its type is still known
    type: Type


def checker_of(context: Context) -> TypeChecker:
    return cast(TypeChecker, context.api)


def arguments(context: FunctionContext) -> dict[str | None, Argument]:
    """Those that are given and are not `None`, by parameter."""
    return {
        name: Argument(values[0], statics[0])
        for name, values, statics in zip(context.callee_arg_names, context.args, context.arg_types, strict=True)
        if values and not isinstance(get_proper_type(statics[0]), NoneType)
    }


def type_of(context: Context, value: nodes.Expression, expected: Type | None = None) -> ProperType:
    """The type of an expression whose errors mypy reports by itself."""
    with checker_of(context).msg.filter_errors():
        return get_proper_type(context.api.get_expression_type(value, expected))


def instance(context: Context, fullname: str) -> Instance:
    """Of a class that the module being checked need not import."""
    module, _, name = fullname.rpartition(".")
    return Instance(cast(nodes.TypeInfo, checker_of(context).modules[module].names[name].node), [])


def items_of(value: nodes.Expression | None) -> list[nodes.Expression] | None:
    """The items of a list or tuple that is written out in full."""
    if isinstance(value, nodes.ListExpr | nodes.TupleExpr):
        return None if any(isinstance(item, nodes.StarExpr) for item in value.items) else value.items
    return None


def constant(value: nodes.Expression | None) -> str:
    """`"None"`, `"True"` or `"False"`, if the expression is written so."""
    return value.name if isinstance(value, nodes.NameExpr) and value.fullname.startswith("builtins.") else ""


def returned_by(function: nodes.FuncItem) -> list[nodes.Expression]:
    """What a lambda or a `def` returns outside any branch."""
    return [each.expr for each in function.body.body if isinstance(each, nodes.ReturnStmt) and each.expr]


def report(context: Context, name: str | None, faults: Iterable[str]) -> None:
    for fault in faults:
        context.api.fail(f"{name}: {fault}" if name else fault, context.context, code=OP_CONTRACT)
