"""Copying annotations into a stub file, with the imports that give their names the same meaning there.

They are taken as their authors wrote them, so the text does not depend on the version of Python or of NumPy.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from importlib.util import resolve_name
from typing import Any, ForwardRef, get_args

from opreg.decorators.hints import definition_of

Origin = tuple[str, str]  # a module and a name in it; with no name, the module itself


class Imports:
    """The imports of one stub file, which also defines `members`."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members
        self.origins: dict[str, Origin] = {}

    def export(self, module: str, name: str) -> None:
        self.origins[name] = module, name

    def name_for(self, name: str, module: str, attribute: str) -> str:
        """`name`, or one like it, bound in the stub to `attribute` of `module`."""
        public = vars(import_module("opreg.ttnn"))
        value = getattr(sys.modules.get(module), attribute, None)
        if value is not None and self.members.get(name) is value:
            return name
        origin = ("opreg.ttnn", name) if value is not None and public.get(name) is value else (module, attribute)
        while name in self.members or self.origins.setdefault(name, origin) != origin:
            name = f"_{name}"
        return name

    def annotation(self, function: Callable[..., Any], parameter: str, annotation: object) -> str:
        """The annotation of a parameter of `function`, or of its "return", as the stub must spell it."""
        function = definition_of(function)
        module = getattr(function, "__globals__", {}).get("__name__", "")
        text = annotation if isinstance(annotation, str) else _written(function, module).get(parameter, "Any")
        if key := _unpacked_keys(function).get(parameter):
            text, module = key.__forward_arg__, key.__forward_module__ or module
        return ast.unparse(_Renamer(self, module).visit(ast.Constant(text))).replace("'", '"')

    def lines(self, width: int) -> Iterator[str]:
        for name, (module, attribute) in sorted(self.origins.items(), key=lambda item: (bool(item[1][1]), item[::-1])):
            # PyTorch is optional, and a checker that cannot find it should take its types for Any.
            note = "  # type: ignore[import-not-found, unused-ignore]" * (module.partition(".")[0] == "torch")
            if not attribute:
                yield f"import {module}{f' as {name}' * (name != module)}{note}"
                continue
            what = attribute + f" as {name}" * (name != attribute or name in self.members)
            line = f"from {module} import {what}"
            excuse = "  # noqa: E501" * (len(f"    {what},") > width)
            yield line + note if len(line) <= width else f"from {module} import (\n    {what},{excuse}\n)"


class _Renamer(ast.NodeTransformer):
    def __init__(self, imports: Imports, module: str) -> None:
        self.imports, self.module = imports, module

    def visit_Constant(self, node: ast.Constant) -> Any:
        return self.visit(ast.parse(f"({node.value})", mode="eval").body) if isinstance(node.value, str) else node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        generic = ast.unparse(node.value).rpartition(".")[2]
        if generic == "Annotated" and isinstance(node.slice, ast.Tuple):
            return self.visit(node.slice.elts[0])
        if generic == "Required":
            return self.visit(node.slice)
        if generic != "Literal":
            return self.generic_visit(node)
        values = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        values = [each if isinstance(each, ast.Constant) else self.visit(each) for each in values]
        return ast.Subscript(self.visit(node.value), values[0] if len(values) == 1 else ast.Tuple(values))

    def visit_Name(self, node: ast.Name) -> ast.Name:
        name, name_for = node.id, self.imports.name_for
        if origin := _imports_of(self.module).get(name):
            return ast.Name(name_for(name, *origin))
        if name in _names_of(self.module):
            return ast.Name(name_for(name, self.module, name))
        if not hasattr(builtins, name):  # a local name, which no stub can import
            return ast.Name(name_for("Any", "typing", "Any"))
        return ast.Name(f"{name_for('builtins', 'builtins', '')}.{name}" if name in self.imports.members else name)


def _names_of(module: str) -> Collection[str]:
    return vars(sys.modules[module]) if module in sys.modules else ()


@functools.cache
def _nodes_of(module: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))
    except (KeyError, OSError, TypeError):  # it was made by `exec`
        return []


@functools.cache
def _imports_of(module: str) -> dict[str, Origin]:
    """Read from the source, because what is imported under `if TYPE_CHECKING` is nowhere else."""
    found: dict[str, Origin] = {}
    for node in _nodes_of(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                found.setdefault(alias.asname or root, (alias.name if alias.asname else root, ""))
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), sys.modules[module].__package__)
            for alias in node.names:
                found.setdefault(alias.asname or alias.name, (source, alias.name))
    return found


def _written(function: Callable[..., Any], module: str) -> dict[str, str]:
    """The source of the annotations that Python has evaluated."""
    line = getattr(getattr(function, "__code__", None), "co_firstlineno", 0)
    for node in _nodes_of(module):
        if isinstance(node, ast.FunctionDef) and line in (node.lineno, *(each.lineno for each in node.decorator_list)):
            written = {each.arg: each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            return {name: ast.unparse(each) for name, each in (written | {"return": node.returns}).items() if each}
    return {}


def _unpacked_keys(function: Callable[..., Any]) -> dict[str, ForwardRef]:
    """The keys of `**keywords: Unpack[SomeTypedDict]`, which may be written in another module than `function`."""
    for hint in getattr(function, "__annotations__", {}).values():
        if isinstance(hint, str) and hint.startswith("Unpack["):
            with contextlib.suppress(NameError):  # it is imported under `if TYPE_CHECKING`
                keys = getattr(get_args(eval(hint, function.__globals__))[0], "__annotations__", {})
                return {name: key for name, key in keys.items() if isinstance(key, ForwardRef)}
    return {}
