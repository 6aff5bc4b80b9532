"""The options that `opreg run` and `pytest --opreg` share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opreg.config import CONFIG, MAX_DEVICES
from opreg.config_files import load_from_environment
from opreg.device import CHIPS


def _mesh_shape(text: str) -> tuple[int, int]:
    rows, _, columns = text.lower().replace("×", "x").partition("x")
    if not (rows.isdecimal() and columns.isdecimal() and 1 <= int(rows) * int(columns) <= MAX_DEVICES):
        message = f"a mesh is ROWSxCOLS, such as 1x8, with 1 to {MAX_DEVICES} devices; got {text!r}"
        raise argparse.ArgumentTypeError(message)
    return int(rows), int(columns)


def output_path(text: str) -> Path:
    """Refuse a path now, rather than after a long run."""
    path = Path(text).resolve()  # the program may change folder
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file that can be written")
    if path.suffix == ".py":
        raise argparse.ArgumentTypeError(f"{text!r} is Python source; name the file to write, and then the program")
    return path


def _switch(purpose: str) -> dict[str, Any]:
    return {"action": "store_true", "help": purpose}


# Each option's keywords for argparse.
OPTIONS: dict[str, dict[str, Any]] = {
    "arch": {"choices": CHIPS, "help": "the chip to model (default: wormhole)"},
    "mesh": {"type": _mesh_shape, "metavar": "ROWSxCOLS", "help": "the devices that the machine reports"},
    "synchronous": _switch("run all work on the caller's thread, for a debugger"),
    "lenient": _switch("warn of a limit of the card, and compute the answer anyway"),
    "strict-card": _switch("raise for those rules of the card that otherwise only warn"),
    "exact": _switch("multiply at full precision, whatever the math fidelity"),
    "card-arithmetic": _switch("round, sum and approximate as a card does, which is slower"),
    "no-compute": _switch("run only specs and the allocator, to see whether a model fits"),
    "compare": _switch("stop at the first op whose result strays from its golden"),
    "accuracy": _switch("list the lines that add the most error, against a float32 shadow of the run"),
    "report": {"type": output_path, "metavar": "OUT.html", "help": "write a page that shows the use of L1 and DRAM"},
    "profile": {"type": output_path, "metavar": "OUT.json", "help": "write a Perfetto trace of host time"},
}


def apply(given: Mapping[str, Any]) -> None:
    """Change the settings as parsed options ask. Raises `ValueError` if two of them disagree."""
    for name in ("compare", "accuracy"):
        if given.get(name) and given.get("no_compute"):
            raise ValueError(f"--{name} needs values, and --no-compute has none")
    if given.get("exact") and given.get("card_arithmetic"):
        raise ValueError("--exact and --card-arithmetic exclude each other")
    if given.get("report") and given["report"] == given.get("profile"):
        raise ValueError("--report and --profile must be different files")
    load_from_environment()  # first, so that the options win
    CONFIG.arch = given.get("arch") or CONFIG.arch
    CONFIG.mesh_shape = given.get("mesh") or CONFIG.mesh_shape
    if given.get("exact") or given.get("card_arithmetic"):
        CONFIG.exact = CONFIG.card_arithmetic = False
    for name in ("synchronous", "lenient", "strict_card", "exact", "card_arithmetic"):
        if given.get(name):
            setattr(CONFIG, name, True)
    if given.get("no_compute"):
        CONFIG.compute = False
    if given.get("compare"):
        CONFIG.enable_comparison_mode = CONFIG.comparison_mode_should_raise_exception = True


def choose_machine(arguments: Sequence[str]) -> None:
    """Apply `--arch` and `--mesh` ahead of pytest's own parsing, since plugins and conftests ask about the machine."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in ("arch", "mesh"):
        parser.add_argument(f"--{name}", f"--opreg-{name}", **OPTIONS[name])
    with suppress(argparse.ArgumentError, ValueError):  # pytest reports it later
        apply(vars(parser.parse_known_args(arguments)[0]))


def warning_summary(lines: int) -> str:
    return (
        f"opreg: a card would refuse or misread the calls on {lines} source line{'s' * (lines != 1)}; see the warnings"
    )
