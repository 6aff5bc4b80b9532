"""Finding the uses of `ttnn` in a syntax tree, under whatever names the code gives it."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

Names = ChainMap[str, str | None]  # the dotted name under `ttnn` that each variable holds, if it holds one


class Use(NamedTuple):
    name: str  # in full, as "ttnn.experimental.gelu_bw"
    line: int
    keywords: Mapping[str, int] = {}  # of a call, each with its line
    is_assignment: bool = False


def uses_in(tree: ast.Module) -> list[Use]:
    return list(_uses(tree, ChainMap()))


def registered_in(tree: ast.Module) -> Iterator[str]:
    """The names of the ops that the code registers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            callee = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
            if callee.startswith(("register_", "Eltwise")):
                for value in [*node.args[:1], *(each.value for each in node.keywords if each.arg == "name")]:
                    if isinstance(value, ast.Constant) and str(value.value).startswith("ttnn."):
                        yield str(value.value)


def _uses(scope: ast.AST, outer: Names) -> Iterator[Use]:
    nodes = list(_nodes_of(scope))
    names = _bind(nodes, outer)
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, _SCOPES):
            yield from _uses(node, outer if isinstance(scope, ast.ClassDef) else names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (Use(name, alias.lineno) for alias in node.names if (name := _imported(node, alias)))
        elif isinstance(node, ast.Attribute) and id(node) not in inner and (name := _dotted(node, names)):
            yield Use(name, node.lineno, is_assignment=isinstance(node.ctx, ast.Store))
        elif isinstance(node, ast.Call) and (name := _dotted(node.func, names)):
            yield Use(name, node.lineno, {each.arg: each.lineno for each in node.keywords if each.arg})
        elif isinstance(node, ast.Call) and (name := _dotted(node, names)):
            yield Use(name, node.lineno)


def _nodes_of(scope: ast.AST) -> Iterator[ast.AST]:
    """In source order, and without entering the scopes inside it."""
    stack = list(ast.iter_child_nodes(scope))[::-1]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, _SCOPES):
            stack += list(ast.iter_child_nodes(node))[::-1]


def _bind(nodes: list[ast.AST], outer: Names) -> Names:
    """The names that a scope sees. An import always counts, and an assignment only if it is the variable's only one."""
    names = outer.new_child()
    imported: dict[str, str] = {}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    stores = [name for node in nodes if (name := _stored(node)) and name not in shared]
    names.update(dict.fromkeys(stores))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name, variable = _imported(node, alias), alias.asname or alias.name.partition(".")[0]
                if name and alias.name == "*":
                    imported |= {each: f"{name}.{each}" for each in _exports(name) if each not in stores}
                elif name and (alias.asname or isinstance(node, ast.ImportFrom) or variable == "ttnn"):
                    imported[variable] = name if alias.asname or isinstance(node, ast.ImportFrom) else "ttnn"
                else:
                    names[variable] = None
    names.update(imported)
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)], value=value) if stores.count(variable) == 1:
                names[variable] = imported.get(variable) or _dotted(value, names)
    return names


def _stored(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
    return None


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str | None:
    name = alias.name if isinstance(node, ast.Import) else f"{'.' * node.level}{node.module}.{alias.name}"
    name = name.removeprefix("opreg.").removesuffix(".*")
    return name if name.partition(".")[0] == "ttnn" else None


def _exports(module: str) -> list[str]:
    try:
        return [name for name in dir(import_module(module)) if not name.startswith("_")]
    except ImportError:
        return []


def _dotted(node: ast.AST, names: Names) -> str | None:
    match node:
        case ast.Name(id=variable):
            return names.get(variable)
        case ast.Attribute(value=owner, attr=word) if start := _dotted(owner, names):
            return f"{start}.{word}"
        case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(word))]):
            return _dotted(ast.Attribute(owner, word), names)
        case ast.Call(func=ast.Attribute(attr="importorskip" | "import_module"), args=[ast.Constant(value="ttnn")]):
            return "ttnn"
    return None
