"""Telling the program what a card would refuse, and remembering the verdict on a call."""

from __future__ import annotations

import functools
import re
import sys
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

from opreg.calls import PACKAGE, Call, thread
from opreg.config import CONFIG, in_force
from opreg.errors import CardLimitError, CardLimitWarning
from opreg.trees import exact_key, snapshot
from opreg.trees.keys import own_keys

MAX_REMEMBERED = 1024  # calls, for each rule
MAX_SAID = 4096  # warnings: more than there can be calls in a queue
_are_own_keys = own_keys.issuperset
F = TypeVar("F", bound=Callable[..., Any])

warned_lines: set[tuple[str, int]] = set()  # the file and line of each `CardLimitWarning` so far
# What recent calls have warned of, since a hook and its body may apply one rule. Each holds its call, to keep its id.
_said: dict[tuple[int, str], Call] = {}
watchers: list[Callable[[str, str, int], None]] = []  # each is given the message, file and line of every such warning
_latest: dict[tuple[str, int, str], str] = {}  # the message of each problem
_registries: dict[str, dict[Any, Any]] = {}  # in which `warnings` notes what it has shown, for each file


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int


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
    if thread.warnings is None:
        warn_caller(message, CardLimitWarning)
    elif message not in thread.warnings:
        thread.warnings.append(message)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the nearest line outside opreg, or from queued work at the line that made the call."""
    call, is_queued = thread.call and thread.call.outermost, thread.queue is not None
    if call is not None and category is CardLimitWarning:
        if is_queued and (id(call), message) in _said:
            return
        _make_room(_said, MAX_SAID)
        _said[id(call), message] = call
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    file, line = (
        (call.code.co_filename, call.line) if call and is_queued else (frame.f_code.co_filename, frame.f_lineno)
    )
    registry = (
        _registries.setdefault(file, {}) if call and is_queued else frame.f_globals.get("__warningregistry__", {})
    )
    if category is CardLimitWarning:
        _count(message, file, line, registry)
    if call and is_queued:
        warnings.warn_explicit(message, category, file, line, registry=registry)
    else:
        warnings.warn(message, category, stacklevel=level)


def warn_at(message: str, file: str, line: int) -> None:
    """Give a card warning that was held back, at the line of the call that drew it."""
    _count(message, file, line, registry := _registries.setdefault(file, {}))
    warnings.warn_explicit(message, CardLimitWarning, file, line, registry=registry)


def _count(message: str, file: str, line: int, registry: dict[Any, Any]) -> None:
    warned_lines.add((file, line))
    for watcher in tuple(watchers):
        watcher(message, file, line)
    # A line is warned once of each problem, though its sizes and addresses may differ from call to call.
    problem = file, line, re.sub(r"[\d,]+", "", message)[:48]
    if registry.get((_latest.get(problem), CardLimitWarning, line)):
        registry[message, CardLimitWarning, line] = True
    _latest[problem] = message


def cached_rule(rule: F) -> F:
    """Remember what a function of specs and options returns, so that a repeated call skips its checks.

    A call is repeated only if the settings and the arguments are exactly the same: 1 is not 1.0, and 0.0 is not -0.0.
    The rule gets its own copy of a list or a config, so its result may keep that. Its card warnings are given again
    at every call. Never pass it a tensor, which it would keep alive.
    """
    remembered: dict[Hashable, tuple[Any, list[str]]] = {}
    hits = misses = 0

    @functools.wraps(rule)
    def cached(*args: Any, **kwargs: Any) -> Any:
        nonlocal hits, misses
        is_flat = not kwargs and _are_own_keys(map(type, args))  # specs, enums, ints and `None` need no walk
        key = in_force.settings, args if is_flat else exact_key(args), exact_key(kwargs) if kwargs else None
        verdict = remembered.get(key)
        if verdict is None:
            misses += 1
            verdict = holding_warnings(
                rule, tuple(map(_kept, args)), {name: _kept(each) for name, each in kwargs.items()}
            )
            _make_room(remembered, MAX_REMEMBERED)
            remembered[key] = verdict
        else:
            hits += 1
        result, messages = verdict
        if messages:
            for message in messages:
                _warn_of_card(message)
        return result

    def recall(*args: Any) -> Any:
        """The result for arguments that are known by their identity, if it is remembered and came with no warning."""
        verdict = remembered.get((in_force.settings, args, None))
        if verdict is None or verdict[1]:
            return None
        return verdict[0]

    def cache_clear() -> None:
        nonlocal hits, misses
        hits = misses = 0
        remembered.clear()

    vars(cached).update(
        recall=recall,
        cache_clear=cache_clear,
        cache_info=lambda: CacheInfo(hits, misses, MAX_REMEMBERED, len(remembered)),
    )
    return cast(F, cached)


def _kept(argument: Any) -> Any:
    """What a rule gets: a copy, unless the argument is known by its identity, as `self` usually is."""
    return argument if type(argument) in own_keys else snapshot(argument)


def _make_room(cache: dict[Any, Any], size: int) -> None:
    if len(cache) >= size:
        for oldest in list(cache)[: size // 4]:
            cache.pop(oldest, None)


def holding_warnings(rule: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[str]]:
    """The result of a rule or a kernel, and the warnings that it would have given."""
    outer = thread.warnings
    messages = thread.warnings = []
    try:
        return rule(*args, **kwargs), messages
    except Exception:
        thread.warnings = outer
        for message in messages:  # nothing is remembered, so they are given now
            _warn_of_card(message)
        raise
    finally:
        thread.warnings = outer
