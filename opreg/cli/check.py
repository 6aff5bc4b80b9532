"""List the ttnn names and keywords that some code uses and opreg lacks, without running it."""

from __future__ import annotations

import argparse
import ast
import inspect
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from opreg.cli.ops import add_import_option, import_modules
from opreg.cli.uses import Use, registered_in, uses_in
from opreg.decorators import Operation

_MISSING = object()


class Gap(NamedTuple):
    line: int
    name: str
    keyword: str = ""

    def __str__(self) -> str:
        return f"{self.name} has no keyword {self.keyword!r}" if self.keyword else f"{self.name} is missing"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, or a folder to search")
    add_import_option(parser)
    parser.epilog = "The exit status is 1 if anything is missing, and otherwise 2 if a file could not be read."


def main(options: argparse.Namespace) -> int:
    for path in options.paths:
        if not path.exists():
            options.parser.error(f"there is no file or folder {str(path)!r}")
    import_modules(options)
    files = list(dict.fromkeys(file for path in options.paths for file in _files(path)))
    found: dict[Path, list[Gap]] = {}
    defined: set[str] = set()
    for file in files:
        try:
            with warnings.catch_warnings(action="ignore"):  # of the code's own escapes and comparisons
                tree = ast.parse(file.read_bytes())
            uses = uses_in(tree)
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            print(f"{file}:{line}: not checked, since it cannot be read as Python: {reason}", file=sys.stderr)
            continue
        found[file] = sorted({gap for use in uses for gap in gaps_in(use)})
        defined.update(registered_in(tree), (use.name for use in uses if use.is_assignment and _is_added(use.name)))
    gaps = [(file, gap) for file, each in found.items() for gap in each if not _is_own(gap.name, defined)]
    for file, gap in gaps:
        print(f"{file}:{gap.line}: {gap}")
    distinct = len({gap[1:] for _, gap in gaps})
    verdict = f"opreg lacks {distinct} of the names and keywords used" if gaps else "nothing is missing"
    print(f"Checked {len(found)} of {len(files)} files: {verdict}.")
    return 1 if gaps else 2 if len(found) < len(files) else 0


def gaps_in(use: Use) -> Iterator[Gap]:
    target = resolve(use.name)
    if target is _MISSING:
        yield Gap(use.line, use.name)
    elif use.keywords:
        yield from (Gap(use.keywords[word], use.name, word) for word in _refused(target, use.keywords))


def resolve(name: str) -> object:
    """What a dotted name under `ttnn` stands for, a submodule that must be imported included."""
    target: object = import_module("opreg.ttnn")
    for word in name.split(".")[1:]:
        owner, target = target, getattr(target, word, _MISSING)
        if target is _MISSING:
            folders = vars(owner).get("__path__", []) if isinstance(owner, ModuleType) else []
            if word not in [each.name for each in pkgutil.iter_modules(folders)]:
                break
            target = import_module(f"{vars(owner)['__name__']}.{word}")
    return target


def _refused(target: Any, keywords: Iterable[str]) -> list[str]:
    try:
        signature = target.signature if isinstance(target, Operation) else inspect.signature(target)
    except (TypeError, ValueError):
        return []
    parameters = signature.parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return []
    taken = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    if isinstance(target, Operation):
        taken += ["queue_id", "cq_id", *target.aliases]
        taken += [name for overload in target.overloads.values() for name in overload.signature.parameters]
    return [word for word in keywords if word not in taken]


def _is_added(name: str) -> bool:
    """Whether assigning to `name` adds it to a module. A setting that `ttnn.CONFIG` lacks cannot be added."""
    return isinstance(resolve(name.rpartition(".")[0]), ModuleType) and resolve(name) is _MISSING


def _is_own(name: str, defined: set[str]) -> bool:
    """Whether the code makes `name` itself, or something that it is part of or leads to."""
    return any(f"{name}.".startswith(f"{own}.") or own.startswith(f"{name}.") for own in defined)


def _files(path: Path) -> Iterator[Path]:
    """Hidden folders and virtual environments are passed over."""
    if not path.is_dir():
        yield path
    for root, folders, names in os.walk(path):
        folders[:] = sorted(each for each in folders if each[0] != "." and not Path(root, each, "pyvenv.cfg").exists())
        yield from (Path(root, name) for name in sorted(names) if name.endswith(".py"))
