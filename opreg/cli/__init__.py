"""The `opreg` command. Each subcommand is a module with `add_arguments` and `main`, and its docstring is its help."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from opreg import __version__
from opreg.cli import check, ops, run, stubs

__all__ = ["main"]

_COMMANDS = [run, check, ops, stubs]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="opreg", description="Run and check TT-NN code without a card.")
    parser.add_argument("--version", action="version", version=f"opreg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(main=module.main, parser=command)
    options = parser.parse_args(sys.argv[1:] if argv is None else argv)
    return int(options.main(options))
