"""Telling the program what a card would refuse, and remembering the verdict on a call."""

from __future__ import annotations

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from opreg.config import CONFIG, in_force
from opreg.errors import CardLimitError, CardLimitWarning
from opreg.trees import exact_key, snapshot
from opreg.trees.keys import own_keys

PACKAGE = os.path.dirname(__file__) + os.sep
MAX_REMEMBERED = 1024  # calls, for each rule
F = TypeVar("F", bound=Callable[..., Any])

warned_lines: set[tuple[str, int]] = set()  # the file and line of each `CardLimitWarning` so far


class _RunningRule(threading.local):
    warnings: list[str] | None = None  # what the cached rule that this thread is in has warned of


_running = _RunningRule()


def card_limit(message: str) -> None:
    """Refuse a call that only the card cannot do. In lenient mode this warns and returns, so compute the answer."""
    if not CONFIG.lenient:
        raise CardLimitError(f"{message} (a limit of the card; --lenient lifts it)")
    _warn_of_card(message)


def card_warning(message: str) -> None:
    """Report a call that a card refuses or misreads. It goes on to its answer here, unless `strict_card` is set."""
    if CONFIG.strict_card:
        raise CardLimitError(message)
    _warn_of_card(message)


def _warn_of_card(message: str) -> None:
    if _running.warnings is None:
        warn_caller(message, CardLimitWarning)
    elif message not in _running.warnings:
        _running.warnings.append(message)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the nearest line outside opreg."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    if category is CardLimitWarning:
        warned_lines.add((frame.f_code.co_filename, frame.f_lineno))
    warnings.warn(message, category, stacklevel=level)


def cached_rule(rule: F) -> F:
    """Remember what a function of specs and options returns, so that a repeated call skips its checks.

    A call is repeated only if the settings and the arguments are exactly the same: 1 is not 1.0, and 0.0 is not -0.0.
    The rule gets its own copy of a list or a config, so its result may keep that. Its card warnings are given again
    at every call. Never pass it a tensor, which it would keep alive.
    """
    remembered: dict[Hashable, tuple[Any, list[str]]] = {}

    @functools.wraps(rule)
    def cached(*args: Any, **kwargs: Any) -> Any:
        is_flat = not kwargs and own_keys.issuperset(map(type, args))  # specs, enums, ints and `None` need no walk
        key = in_force.settings, args if is_flat else exact_key(args), exact_key(kwargs) if kwargs else None
        verdict = remembered.get(key)
        if verdict is None:
            verdict = _apply(rule, *snapshot((args, kwargs)))
            if len(remembered) >= MAX_REMEMBERED:
                for oldest in list(remembered)[: MAX_REMEMBERED // 4]:
                    remembered.pop(oldest, None)
            remembered[key] = verdict
        result, messages = verdict
        for message in messages:
            _warn_of_card(message)
        return result

    vars(cached)["cache_clear"] = remembered.clear
    return cast(F, cached)


def _apply(rule: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[str]]:
    """The result of a rule, and the warnings that it would have given."""
    outer = _running.warnings
    messages = _running.warnings = []
    try:
        return rule(*args, **kwargs), messages
    except Exception:
        _running.warnings = outer
        for message in messages:  # nothing is remembered, so they are given now
            _warn_of_card(message)
        raise
    finally:
        _running.warnings = outer
