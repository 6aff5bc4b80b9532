"""Process-wide settings, and the two rule helpers that depend on them."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import attrs

from opreg.errors import CardLimitError, CardLimitWarning, OpError

__all__ = ["CONFIG", "Config", "cached_rule", "card_limit", "card_warning", "manage_config"]

PACKAGE = os.path.dirname(__file__) + os.sep
MAX_DEVICES = 32
F = TypeVar("F", bound=Callable[..., Any])

warned_lines: set[tuple[str, int]] = set()  # the file and line of each `CardLimitWarning` so far
_rule_resets: list[Callable[[], None]] = []


def _forget_rules(config: Config, field: object, value: bool) -> bool:
    for reset in _rule_resets:
        reset()
    return value


def _switches(module: str) -> Callable[[Config, object, bool], bool]:
    """The hook of a setting that puts `module.observe` around every op call."""

    def switch(config: Config, field: object, on: bool) -> bool:
        if config is CONFIG:  # the imports are late-bound, since observers are built on the settings
            observe, observers = import_module(module).observe, import_module("opreg.decorators.operation").observers
            observers[:] = [each for each in observers if each is not observe] + [observe] * bool(on)
        return on

    return switch


@attrs.define(init=False)
class Config:
    """The settings behind `ttnn.CONFIG`. `Config(other)` is a copy, which takes effect once assigned to that name."""

    arch: str = "wormhole"  # the chip that devices are opened with
    mesh_shape: tuple[int, int] = (1, 1)  # the devices that the machine reports
    synchronous: bool = False  # run all work on the caller's thread
    lenient: bool = attrs.field(default=False, on_setattr=_forget_rules)  # the card's limits only warn
    strict_card: bool = False  # the card's rules that warn by default raise
    exact: bool = attrs.field(default=False, on_setattr=_forget_rules)  # products ignore math fidelity
    compute: bool = True  # when false, only specs and the allocator run

    # Comparison mode, which `opreg run --compare` turns on: each op's result is held to its golden.
    enable_comparison_mode: bool = attrs.field(default=False, on_setattr=_switches("opreg.observe.comparison"))
    comparison_mode_should_raise_exception: bool = False  # or else warn
    comparison_mode_pcc: float | None = None  # if set, results are judged by this least correlation alone

    # The log of `ttnn.database`, which is written if it has a name.
    enable_logging: bool = attrs.field(default=False, on_setattr=_switches("opreg.ttnn.database"))
    report_name: str | None = None
    root_report_path: Path = Path("generated/ttnn/reports")
    enable_detailed_buffer_report: bool = False  # it also lists each page in L1
    enable_detailed_tensor_report: bool = False  # it also saves each tensor

    # TT-NN's other settings, which programs read and set. They steer caches and modes that opreg does not have.
    cache_path: Path = Path(os.path.expanduser("~/.cache/ttnn"))
    model_cache_path: Path = Path(os.path.expanduser("~/.cache/ttnn/models"))
    tmp_dir: Path = Path("/tmp/ttnn")
    enable_model_cache: bool = False
    enable_fast_runtime_mode: bool = True
    throw_exception_on_fallback: bool = False
    enable_graph_report: bool = False

    def __init__(self, other: Config | None = None, /) -> None:
        self.__attrs_init__(**({} if other is None else attrs.asdict(other, recurse=False)))

    def adopt(self, other: Config) -> None:
        """Take every setting from `other`."""
        for name, value in attrs.asdict(other, recurse=False).items():
            if value != getattr(self, name):
                setattr(self, name, value)

    @property
    def report_path(self) -> Path | None:
        """The folder of the log that `report_name` names."""
        return None if self.report_name is None else Path(self.root_report_path, _folder_name(str(self.report_name)))


@functools.lru_cache(maxsize=16)  # so that a log stays in one folder as the minutes pass
def _folder_name(report_name: str) -> str:
    return f"{re.sub('[^a-z0-9]+', '_', report_name.lower()).strip('_')[:64]}_{time.strftime('%b%d_%H%M').lower()}"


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


def card_limit(message: str) -> None:
    """Refuse a call that only the card cannot do. In lenient mode this warns and returns, so compute the answer."""
    if not CONFIG.lenient:
        raise CardLimitError(f"{message} (a limit of the card; --lenient lifts it)")
    warn_caller(message, CardLimitWarning)


def card_warning(message: str) -> None:
    """Report a call that a card refuses or misreads, and that goes on to its answer here unless `strict_card` is set.

    Call it in an op's body: inside a `cached_rule`, only the first source line to make the call would be named.
    """
    if CONFIG.strict_card:
        raise CardLimitError(message)
    warn_caller(message, CardLimitWarning)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the nearest line outside opreg."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    if category is CardLimitWarning:
        warned_lines.add((frame.f_code.co_filename, frame.f_lineno))
    warnings.warn(message, category, stacklevel=level)


def cached_rule(rule: F) -> F:
    """Remember what a function of specs and other hashable values returns, so that a repeated call skips its checks.

    The cache is bounded, tells 1 from 1.0 and True, and is emptied when the lenient or exact setting changes.
    Never pass it a tensor, which it would keep alive.
    """
    cached = functools.lru_cache(maxsize=1024, typed=True)(rule)
    _rule_resets.append(cached.cache_clear)
    return cast(F, cached)
