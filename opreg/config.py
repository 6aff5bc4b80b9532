"""Process-wide settings, and the two rule helpers that depend on them."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import attrs

from opreg.errors import CardLimitError, CardLimitWarning, OpError

__all__ = ["CONFIG", "Config", "cached_rule", "card_limit", "manage_config"]

PACKAGE = os.path.dirname(__file__) + os.sep
MAX_DEVICES = 32
F = TypeVar("F", bound=Callable[..., Any])

_rule_resets: list[Callable[[], None]] = []


def _forget_rules(config: Config, field: object, value: bool) -> bool:
    for reset in _rule_resets:
        reset()
    return value


def _switch_comparison(config: Config, field: object, value: bool) -> bool:
    import_module("opreg.observe.comparison").switch(value)  # late-bound: observers are built on top of the settings
    return value


@attrs.define
class Config:
    """The settings behind `ttnn.CONFIG`. `opreg run` has a flag for each of the first six."""

    arch: str = "wormhole"  # the chip that devices are opened with
    mesh_shape: tuple[int, int] = (1, 1)  # the devices that the machine reports
    synchronous: bool = False  # run all work on the caller's thread
    lenient: bool = attrs.field(default=False, on_setattr=_forget_rules)  # the card's limits only warn
    exact: bool = attrs.field(default=False, on_setattr=_forget_rules)  # products ignore math fidelity
    compute: bool = True  # when false, only specs and the allocator run

    # Comparison mode, which `opreg run --compare` turns on: each op's result is held to its golden.
    enable_comparison_mode: bool = attrs.field(default=False, on_setattr=_switch_comparison)
    comparison_mode_should_raise_exception: bool = False  # or else warn
    comparison_mode_pcc: float | None = None  # if set, results are judged by this least correlation alone

    # TT-NN's own settings, which programs read and set. They steer logs and caches that opreg does not have.
    cache_path: Path = Path(os.path.expanduser("~/.cache/ttnn"))
    model_cache_path: Path = Path(os.path.expanduser("~/.cache/ttnn/models"))
    root_report_path: Path = Path("generated/ttnn/reports")
    report_name: str | None = None
    enable_model_cache: bool = False
    enable_fast_runtime_mode: bool = True
    throw_exception_on_fallback: bool = False
    enable_logging: bool = False
    enable_graph_report: bool = False
    enable_detailed_buffer_report: bool = False
    enable_detailed_tensor_report: bool = False


CONFIG = Config()


@contextmanager
def manage_config(name: str, value: object) -> Iterator[None]:
    """Change one field of `CONFIG`, for every thread, until the block ends."""
    names = attrs.fields_dict(Config)
    if name not in names:
        raise OpError(f"ttnn.manage_config: there is no setting {name!r}; the settings are {', '.join(names)}")
    before = getattr(CONFIG, name)
    setattr(CONFIG, name, value)
    try:
        yield
    finally:
        setattr(CONFIG, name, before)


def parse_mesh_shape(text: str) -> tuple[int, int]:
    """Read the value of a `--mesh` option."""
    from argparse import ArgumentTypeError

    rows, _, columns = text.lower().replace("×", "x").partition("x")
    if not (rows.isdecimal() and columns.isdecimal() and 1 <= int(rows) * int(columns) <= MAX_DEVICES):
        raise ArgumentTypeError(f"a mesh is ROWSxCOLS, such as 1x8, with 1 to {MAX_DEVICES} devices; got {text!r}")
    return int(rows), int(columns)


def card_limit(message: str) -> None:
    """Refuse a call that only the card cannot do. In lenient mode this warns and returns, so compute the answer."""
    if not CONFIG.lenient:
        raise CardLimitError(f"{message} (a limit of the card; --lenient lifts it)")
    warn_caller(message, CardLimitWarning)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the nearest line outside opreg."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def cached_rule(rule: F) -> F:
    """Remember what a function of specs and other hashable values returns, so that a repeated call skips its checks.

    The cache is bounded, tells 1 from 1.0 and True, and is emptied when the lenient or exact setting changes.
    Never pass it a tensor, which it would keep alive.
    """
    cached = functools.lru_cache(maxsize=1024, typed=True)(rule)
    _rule_resets.append(cached.cache_clear)
    return cast(F, cached)
