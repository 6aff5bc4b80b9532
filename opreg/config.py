"""The settings, as each thread sees them."""

from __future__ import annotations

import functools
import os
import re
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from opreg.errors import OpError
from opreg.forking import new_lock

__all__ = ["CONFIG", "Config", "manage_config"]

MAX_DEVICES = 32


class SettingError(OpError, ValueError):
    """A setting does not exist, or cannot have the value. TT-NN raises `ValueError` for these."""


@attrs.define(slots=False, eq=False)
class Settings:
    """A value for every setting. Those in `in_force` never change, so a call can carry them to the worker."""

    arch: str = "wormhole"  # the chip that devices are opened with
    mesh_shape: tuple[int, int] = (1, 1)  # the devices that the machine reports
    synchronous: bool = False  # run all work on the caller's thread
    lenient: bool = False  # the card's limits only warn
    strict_card: bool = False  # the card's rules that warn by default raise
    exact: bool = False  # products ignore math fidelity
    card_arithmetic: bool = False  # ops round, sum and approximate as a card does
    compute: bool = True  # when false, only specs and the allocator run

    # Comparison mode, which `opreg run --compare` turns on: each op's result is held to its golden.
    enable_comparison_mode: bool = False
    comparison_mode_should_raise_exception: bool = False  # or else warn
    comparison_mode_pcc: float | None = None  # if set, results are judged by this least correlation alone

    # The log of `ttnn.database`, which is written if it has a name.
    enable_logging: bool = False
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

    is_observed: ClassVar[bool]  # whether any setting puts an observer around op calls, which each call must ask

    def __attrs_post_init__(self) -> None:
        if self.exact and self.card_arithmetic:
            raise SettingError("the settings exact and card_arithmetic exclude each other; turn one off first")
        object.__setattr__(self, "is_observed", self.enable_comparison_mode or self.enable_logging)

    @property
    def report_path(self) -> Path | None:
        """The folder of the log that `report_name` names."""
        return None if self.report_name is None else Path(self.root_report_path, _folder_name(str(self.report_name)))


@functools.lru_cache(maxsize=16)  # so that a log stays in one folder as the minutes pass
def _folder_name(report_name: str) -> str:
    return f"{re.sub('[^a-z0-9]+', '_', report_name.lower()).strip('_')[:64]}_{time.strftime('%b%d_%H%M').lower()}"


class _InForce(threading.local):
    """The class holds the settings of the process. A thread that runs queued work has its own: those of the call."""

    settings = Settings()


in_force = _InForce()
_NAMES = attrs.fields_dict(Settings)
# Equal settings are one object, so that they can key a cache.
_known = weakref.WeakValueDictionary({repr(in_force.settings): in_force.settings})
_changing = new_lock()


@attrs.define(slots=False, init=False)
class Config(Settings):
    """The settings behind `ttnn.CONFIG`. `Config(other)` is a copy, which takes effect once assigned to that name."""

    def __init__(self, other: Config | None = None, /) -> None:
        vars(self).update(attrs.asdict(other or Settings(), recurse=False))

    def adopt(self, other: Config) -> None:
        """Take every setting from `other`, all at once."""
        _change(self, {name: getattr(other, name) for name in _NAMES})

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)  # a copy has the settings that this thread sees

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattribute__(self, name):
            return object.__getattribute__(in_force.settings if name in _NAMES and self is CONFIG else self, name)

        def __setattr__(self, name, value):
            if name not in _NAMES:
                raise AttributeError(_no_such_setting(name))
            _change(self, {name: value})


def _change(config: Config, values: dict[str, Any]) -> None:
    if config is not CONFIG:
        vars(config).update(values)
        return
    with _changing:
        changed = attrs.evolve(in_force.settings, **values)
        changed = _known.setdefault(repr(changed), changed)
        if vars(in_force):
            in_force.settings = changed
        else:
            _InForce.settings = changed
            vars(CONFIG).update(values)  # which is where `mock.patch` looks


CONFIG = Config()
_outer_values: dict[tuple[str, int], dict[object, Any]] = {}  # what each open block will restore, oldest first


@contextmanager
def manage_config(name: str, value: object) -> Iterator[None]:
    """Change one field of `CONFIG` until the block ends: for every thread, or in an auto-launched body for that alone.

    If blocks of several threads overlap, the latest that is still open decides.
    """
    if name not in _NAMES:
        raise OpError(f"ttnn.manage_config: {_no_such_setting(name)}")
    block = object()
    with _changing:
        outer = _outer_values.setdefault((name, threading.get_ident() if vars(in_force) else 0), {})
        outer[block] = getattr(CONFIG, name)
        setattr(CONFIG, name, value)
    try:
        yield
    finally:
        with _changing:
            later = list(outer)[list(outer).index(block) + 1 :]
            if later:
                outer[later[0]] = outer.pop(block)
            else:
                setattr(CONFIG, name, outer.pop(block))


def _no_such_setting(name: str) -> str:
    return f"there is no setting {name!r}; the settings are {', '.join(_NAMES)}"
