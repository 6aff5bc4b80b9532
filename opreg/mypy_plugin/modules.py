"""What a module's own text says about an op: which names are taken, and which exist when it is registered.

Everything is read from the syntax tree each time, so a warm cache or a daemon has no state that could go stale.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mypy import nodes
from mypy.constant_fold import constant_fold_expr
from mypy.types import CallableType, Type, UnboundType, UnionType

from opreg.decorators import rules
from opreg.mypy_plugin.functions import definition_of

# Each with whether its ops are auto-launched.
DECORATORS = {
    "opreg.decorators.register.register_operation": False,
    "opreg.decorators.register.register_operation_with_auto_launch_op": True,
}
OPERATION = "opreg.decorators.operation.Operation"


def registrar(node: nodes.SymbolNode | None) -> str | None:
    """The decorator or the class of ops that `node` stands for, if a call to it registers one."""
    if isinstance(node, nodes.Var) and node.type is not None:
        node = definition_of(node.type)
    if isinstance(node, nodes.TypeInfo):
        constructor = node.get_method("__init__")
        is_named = isinstance(constructor, nodes.FuncDef) and constructor.arg_names[1:2] == ["name"]
        return node.fullname if is_named and node.has_base(OPERATION) else None
    return node.fullname if node is not None and node.fullname in DECORATORS else None


def registers(call: nodes.CallExpr) -> bool:
    return isinstance(call.callee, nodes.RefExpr) and registrar(call.callee.node) is not None


def name_in(call: nodes.CallExpr, module: nodes.MypyFile) -> str | None:
    """The name that `call` registers, if it is a constant."""
    for place, (value, kind, keyword) in enumerate(zip(call.args, call.arg_kinds, call.arg_names, strict=True)):
        if keyword == "name" or (place == 0 and kind is nodes.ARG_POS):
            name = constant_fold_expr(_assigned(value, module), module.fullname)
            return name if isinstance(name, str) else None
    return None


def _assigned(value: nodes.Expression, module: nodes.MypyFile) -> nodes.Expression:
    """What a variable of the module holds, if the module's top level has no other way to set it."""
    if not isinstance(value, nodes.NameExpr) or not value.name.isupper():
        return value
    found = [
        statement.rvalue
        for statement in module.defs
        if isinstance(statement, nodes.AssignmentStmt)
        and any(isinstance(target, nodes.NameExpr) and target.node is value.node for target in statement.lvalues)
    ]
    return found[0] if len(found) == 1 else value


def name_faults(
    name: str, call: nodes.Context, module: nodes.MypyFile, modules: Mapping[str, nodes.MypyFile]
) -> list[str]:
    if fault := rules.name_fault(name):
        return [fault]
    for earlier in _certain_calls(module):
        if (earlier.line, earlier.column) >= (call.line, call.column):
            break
        if (taken := name_in(earlier, module)) and (fault := rules.clash(name, taken)):
            return [f"{fault} (the other is on line {earlier.line})"]
    return [rules.reserved(name)] * (not module.fullname.startswith("opreg.") and _is_built_in(name, modules))


def _certain_calls(module: nodes.MypyFile) -> Iterator[nodes.CallExpr]:
    """The registrations that always run. Those in branches may exclude one another."""
    for statement in module.defs:
        values: list[nodes.Expression] = []
        if isinstance(statement, nodes.OverloadedFuncDef) and isinstance(statement.impl, nodes.Decorator):
            values = statement.impl.decorators
        elif isinstance(statement, nodes.Decorator):
            values = statement.decorators
        elif isinstance(statement, nodes.AssignmentStmt):
            values = [statement.rvalue]
        elif isinstance(statement, nodes.ExpressionStmt):
            values = [statement.expr]
        for value in values:
            while isinstance(value, nodes.CallExpr):
                if registers(value):
                    yield value
                value = value.callee


def _is_built_in(name: str, modules: Mapping[str, nodes.MypyFile]) -> bool:
    root, *words = name.split(".")
    node: nodes.SymbolNode | None = modules.get(f"opreg.{root}")
    if node is None:
        return False
    for word in words:
        if not isinstance(node, nodes.MypyFile):
            break
        if word not in node.names:
            return False
        node = node.names[word].node
    return True


def unreadable(function: Type, module: nodes.MypyFile) -> Iterator[str]:
    """A fault for each name in the return annotation that mypy knows, and that will not exist yet at run time."""
    definition = definition_of(function)
    if definition is None or definition.fullname != f"{module.fullname}.{definition.name}":
        return
    if isinstance(definition.unanalyzed_type, CallableType):
        for name in _names(definition.unanalyzed_type.ret_type):
            if _is_only_for_checkers(name, module) or _is_defined_after(name, definition, module):
                yield rules.unreadable(f"name {name!r} is not defined")


def _names(written: Type) -> Iterator[str]:
    if isinstance(written, UnboundType):
        yield written.name.partition(".")[0]
        if not written.name.endswith(("Literal", "Annotated")):  # whose strings are not names
            yield from (name for each in written.args for name in _names(each))
    elif isinstance(written, UnionType):
        yield from (name for each in written.items for name in _names(each))


def _is_only_for_checkers(name: str, module: nodes.MypyFile) -> bool:
    hidden = [
        statement
        for branch in module.defs
        if isinstance(branch, nodes.IfStmt) and getattr(branch.expr[0], "name", "") == "TYPE_CHECKING"
        if branch.else_body is None or not branch.else_body.body
        for statement in branch.body[0].body
    ]
    is_imported = any(name in _bound_by(each) and not each.is_mypy_only for each in module.imports)
    return not is_imported and any(name in _bound_by(each) for each in hidden)


def _bound_by(statement: nodes.Statement) -> list[str]:
    if isinstance(statement, nodes.Import):
        return [alias or name.partition(".")[0] for name, alias in statement.ids]
    return [alias or name for name, alias in statement.names] if isinstance(statement, nodes.ImportFrom) else []


def _is_defined_after(name: str, definition: nodes.FuncDef, module: nodes.MypyFile) -> bool:
    node = module.names[name].node if name in module.names else None
    if node is None or node.fullname != f"{module.fullname}.{name}":
        return False
    line = node.defn.line if isinstance(node, nodes.TypeInfo) else node.line
    return isinstance(node, nodes.TypeInfo | nodes.TypeAlias) and line > definition.line
