"""Write type stubs, with docstrings, for code that says `import ttnn`."""

from __future__ import annotations

import argparse
import inspect
import json
import math
import pkgutil
import textwrap
import typing
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from opreg.cli.annotations import Imports
from opreg.cli.ops import add_import_option, import_modules
from opreg.decorators import Operation, registry

HEADER = "# Written by `opreg stubs`. Run it again rather than edit this file.\n"
WIDTH = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default="typings", metavar="DIR", help="where ttnn/ goes (default: %(default)s)"
    )
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the stubs there are stale")
    add_import_option(parser)


def main(options: argparse.Namespace) -> int:
    import_modules(options)
    wanted = {options.folder / path: text for path, text in stubs().items()}
    try:
        present = {path: path.read_text("utf-8", "replace") for path in (options.folder / "ttnn").rglob("*.pyi")}
        ours = {path: text for path, text in present.items() if text.startswith(HEADER)}
        stale = sorted(path for path in {*wanted, *ours} if wanted.get(path) != ours.get(path))
        if options.check:
            print("\n".join(f"{path} is stale" for path in stale) or f"{options.folder / 'ttnn'} is up to date")
            return int(bool(stale))
        for path in stale:
            if path in wanted:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(wanted[path], "utf-8", newline="\n")
            else:
                path.unlink()
    except OSError as error:
        options.parser.error(str(error))
    print(f"Wrote {len(wanted)} stub files to {options.folder / 'ttnn'}")
    return 0


def stubs() -> dict[Path, str]:
    """The text of each stub file. Ops are spelt out; classes, constants and functions are opreg's own, re-exported."""
    registry.load_packages()
    return dict(_files("ttnn", import_module("opreg.ttnn")))


def _files(name: str, module: ModuleType) -> Iterator[tuple[Path, str]]:
    members = _members(name, module)
    imports, blocks = Imports(members), []
    for word, value in members.items():
        if isinstance(value, ModuleType):
            imports.export(".", word)
            yield from _files(f"{name}.{word}", value)
        elif not isinstance(value, Operation):
            imports.export(module.__name__, word)
    for word, value in members.items():
        if isinstance(value, Operation):
            blocks += _definitions(word, value, imports)
    is_package = any(isinstance(value, ModuleType) for value in members.values())
    path = Path(*name.split("."), *["__init__"] * is_package).with_suffix(".pyi")
    top = f"{HEADER}# isort: skip_file\n{_docstring(inspect.getdoc(module) or name, '')}"
    yield path, "\n\n".join(filter(None, [top, "\n".join(imports.lines(WIDTH)), *blocks])) + "\n"


def _members(name: str, module: ModuleType) -> dict[str, Any]:
    names = vars(module)
    children = pkgutil.iter_modules(names.get("__path__", [])) if module.__name__.startswith("opreg.ttnn") else []
    found = {each.name: import_module(f"{module.__name__}.{each.name}") for each in children if each.name[0] != "_"}
    words = {each[len(name) + 1 :].partition(".")[0] for each in registry.operations if each.startswith(f"{name}.")}
    if "__all__" in names:
        words.update(names["__all__"])
    else:
        words.update(word for word, value in names.items() if word[0] != "_" and not isinstance(value, ModuleType))
    return dict(sorted(({word: getattr(module, word) for word in words - {"annotations", *found}} | found).items()))


def _definitions(name: str, operation: Operation, imports: Imports) -> list[str]:
    doc = _docstring(inspect.cleandoc(operation.__doc__ or "") or f"The op `{operation.name}`.", "    ")
    overloads = typing.get_overloads(operation.body) if inspect.isfunction(operation.body) else []
    if not overloads:
        return [f"{_heading(name, operation.body, operation.signature, imports)}\n{doc}"]
    decorator = imports.name_for("overload", "typing", "overload")
    return [f"@{decorator}\n{_heading(name, each, inspect.signature(each), imports)}\n{doc}" for each in overloads]


def _heading(name: str, function: Callable[..., Any], signature: inspect.Signature, imports: Imports) -> str:
    """The `def` line, laid out as ruff would."""
    words, last = [], None
    for each in signature.parameters.values():
        if last is each.POSITIONAL_ONLY is not each.kind:
            words.append("/")
        if each.kind is each.KEYWORD_ONLY and last not in (each.KEYWORD_ONLY, each.VAR_POSITIONAL):
            words.append("*")
        stars = "*" if each.kind is each.VAR_POSITIONAL else "**" if each.kind is each.VAR_KEYWORD else ""
        default = "" if each.default is each.empty else f" = {_literal(each.default)}"
        words.append(f"{stars}{each.name}: {imports.annotation(function, each.name, each.annotation)}{default}")
        last = each.kind
    words += ["/"] * (last is inspect.Parameter.POSITIONAL_ONLY)
    start, end = f"def {name}(", f") -> {imports.annotation(function, 'return', signature.return_annotation)}:"
    inline = ", ".join(words)
    if len(start + inline + end) <= WIDTH:
        return start + inline + end
    lines = [inline] if len(inline) + 4 <= WIDTH and len(words) > 1 else [f"{word}," for word in words]
    return "\n".join([start, *(f"    {line}" for line in lines), end])


def _literal(value: object) -> str:
    if type(value) is str:
        return json.dumps(value)
    is_plain = value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value))
    return repr(value).replace("e+", "e") if is_plain else "..."


def _docstring(text: str, indent: str) -> str:
    text = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    line = f'{indent}"""{" " * text.startswith(chr(34))}{text}{" " * text.endswith(chr(34))}"""'
    if "\n" not in text and len(line) <= WIDTH:
        return line
    lines, width = [], WIDTH if "\n" in text else WIDTH - 3  # one line would have to hold the closing quotes too
    for line in textwrap.indent(f'"""{text}', indent).splitlines():
        margin = line[: len(line) - len(line.lstrip())]
        lines += textwrap.wrap(line, width, subsequent_indent=margin, break_long_words=False) or [""]
    return "\n".join([*lines, f'{indent}"""'])
