"""`pytest --opreg`: opreg as `ttnn`, with the options of `opreg run`. Without the flag the plugin does nothing."""

from __future__ import annotations

import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import pytest

import opreg
from opreg.options import OPTIONS, apply, choose_machine, output_path, warning_summary
from opreg.pytest_plugin.fixtures import Fixtures


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "make `import ttnn` give opreg, provide device fixtures, and accept the options of `opreg run`"
    parser.getgroup("opreg").addoption("--opreg", action="store_true", help=purpose)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    if not early_config.known_args_namespace.opreg:
        return (yield)
    opreg.install()
    root = early_config.rootpath
    if (root / "ttnn" / "tt_lib").is_dir():  # a tt-metal checkout, whose own install puts these on the path
        sys.path[:] = [str(root), *sys.path, str(root / "ttnn")]
    choose_machine(args)
    try:
        return (yield)
    finally:
        _add_options(parser)  # only now are the conftests' own known


def _add_options(parser: pytest.Parser) -> None:
    """Each is `--opreg-NAME`, and `--NAME` too unless a conftest or another plugin has that."""
    groups = [*parser._groups, parser._anonymous]
    taken = {flag for group in groups for option in group.options for flag in option.names()}
    for name in OPTIONS:
        flags = [flag for flag in (f"--{name}", f"--opreg-{name}") if flag not in taken]
        keywords = OPTIONS[name] | ({"type": _index_path} if name == "report" else {})
        parser.getgroup("opreg").addoption(*flags, dest=f"opreg_{name.replace('-', '_')}", **keywords)


def _index_path(text: str) -> Path:
    return Path(text).resolve() if Path(text).is_dir() else output_path(text)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("opreg"):
        return
    opreg.install()
    given = {key.removeprefix("opreg_"): value for key, value in vars(config.option).items() if "opreg_" in key}
    plugins = {"fixtures": Fixtures(), "warnings": _WarningCount()}
    try:
        apply(given)
        if given.get("report") or given.get("profile") or given.get("accuracy"):
            from opreg.pytest_plugin.outputs import Accuracy, Profile, Reports

            if given["accuracy"]:  # before the reports, which use its results
                plugins["accuracy"] = Accuracy(config)
            plugins |= {
                key: kind(given[key]) for key, kind in (("report", Reports), ("profile", Profile)) if given[key]
            }
    except (ValueError, OSError) as error:
        raise pytest.UsageError(f"opreg: {error}") from None
    for name, plugin in plugins.items():
        config.pluginmanager.register(plugin, f"opreg-{name}")


class _WarningCount:
    def __init__(self) -> None:
        self.lines: set[tuple[str, int]] = set()

    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        if warning_message.category is opreg.CardLimitWarning:
            self.lines.add((warning_message.filename, warning_message.lineno))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.lines:
            terminalreporter.write_line(warning_summary(len(self.lines)), yellow=True)
