"""List the registered ops, with their signatures and contracts."""

from __future__ import annotations

import argparse
import inspect
import os
import re
import sys
from fnmatch import fnmatchcase
from importlib import import_module

from opreg.decorators import Operation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", metavar="PATTERN", help="part of a name, or a glob: '*_bw'")
    add_import_option(parser)


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="first import a module that registers ops; may be repeated",
    )


def import_modules(options: argparse.Namespace) -> None:
    """Import what `--import` names, finding it as `python -m` would."""
    import_module("opreg.alias").install()
    import_module("opreg.ttnn")
    if options.modules:
        sys.path.insert(0, os.getcwd())
    for name in options.modules:
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            options.parser.error(f"there is no module {name!r}")


def main(options: argparse.Namespace) -> int:
    import_modules(options)
    pattern = options.pattern if re.search(r"[*?[]", options.pattern) else f"*{options.pattern}*"
    found = False
    for operation, aliases in with_aliases().items():
        names = [operation.name, *aliases]
        if any(fnmatchcase(name, pattern) or fnmatchcase(name, f"ttnn.{pattern}") for name in names):
            found = True
            facts = [contract_of(operation), *(f"also {alias}" for alias in aliases)]
            print(f"{operation.name}{signature_of(operation)}\n    {'; '.join(facts)}")
    if not found:
        print(f"no op matches {options.pattern!r}", file=sys.stderr)
    return int(not found)


def with_aliases() -> dict[Operation, list[str]]:
    """Every op, with its other names at the top of `ttnn`."""
    ttnn = import_module("opreg.ttnn")
    found: dict[Operation, list[str]] = {operation: [] for operation in ttnn.query_registered_operations(True)}
    for name, value in sorted(vars(ttnn).items()):
        if isinstance(value, Operation) and value.name != f"ttnn.{name}" and not name.startswith("_"):
            found.get(value, []).append(f"ttnn.{name}")
    return found


def contract_of(operation: Operation) -> str:
    kind = "plain" if not operation.auto_launched else "auto-launched" + " with a hook" * (operation.hook is not None)
    traits = [kind, f"returns {operation.contract}", "pure" * operation.pure, "has a golden" * bool(operation.golden)]
    return ", ".join(filter(None, traits))


class _Text(str):
    __repr__ = str.__str__


def signature_of(operation: Operation, annotated: bool = True) -> str:
    """The signature as an author would write it, with no quotes or module paths."""

    def text(annotation: object) -> object:
        if not annotated:
            return inspect.Parameter.empty
        written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
        return _Text(re.sub(r"\bopreg\.[\w.]*\.", "", written))

    def default(value: object) -> object:
        return value if len(repr(value)) <= 40 and " at 0x" not in repr(value) else _Text("...")

    signature = operation.signature
    parameters = [
        each.replace(annotation=text(each.annotation), default=default(each.default))
        for each in signature.parameters.values()
    ]
    return str(signature.replace(parameters=parameters, return_annotation=text(signature.return_annotation)))
