"""Whether a kernel can be run a second time without changing what the program goes on to compute."""

from __future__ import annotations

import functools
import random
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from opreg.calls import PACKAGE
from opreg.decorators import registry
from opreg.device import MeshKernel, Program
from opreg.launch.on_card import CardKernel
from opreg.launch.tasks import Launch

MAX_OBJECTS = 500  # that are looked at, nearest first
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, Iterator)
_DRAWS = re.compile(r"random|rand(n|int|perm)?(_like)?|bernoulli|multinomial|dropout|(normal|uniform)_")
_PLAIN = (int, float, str, bytes, type(None), np.generic)


def watch(launch: Launch) -> Callable[[], bool]:
    """Call this before a launch's kernel, and its result after. That says whether the kernel may be repeated.

    It may if its op is pure. Otherwise it must have no source of random numbers, and have changed nothing that it sees.
    """
    operation = launch.call and registry.operations.get(launch.call.name)
    if launch.kernel is None or (operation and operation.pure):
        return lambda: True
    before = _state(launch.kernel)
    return lambda: before is not None and before == _state(launch.kernel)


def _state(kernel: object) -> list[Any] | None:
    """A summary of all that `kernel` can reach, or `None` if that includes a generator."""
    state: list[Any] = []
    waiting, seen = deque([kernel]), dict[int, object]()
    try:
        while waiting and len(seen) < MAX_OBJECTS:
            if isinstance(value := waiting.popleft(), _PLAIN):
                state.append(value)
            elif id(value) not in seen:
                seen[id(value)] = value
                if _draws(value):
                    return None
                waiting += _parts(value)
    except Exception:  # such as a dict that another thread is changing
        return None
    return state


def _draws(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return any(map(_DRAWS.fullmatch, _names(value.__code__)))
    return isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS)


def _parts(value: Any) -> list[Any]:
    match value:
        case FunctionType():
            is_ours = value.__code__.co_filename.startswith(PACKAGE)
            named = [] if is_ours else list(map(value.__globals__.get, _names(value.__code__)))
            return [*(cell.cell_contents for cell in value.__closure__ or ()), *named, *(value.__defaults__ or ())]
        case functools.partial():
            return [value.func, *value.args, *value.keywords.values()]
        case MethodType():
            return [value.__func__, value.__self__]
        case MeshKernel():
            return [value.function]
        case np.ndarray():
            return [zlib.crc32(value.flat[:4096].tobytes())] if value.flags.writeable else []
        case dict():
            return [len(value), *list(value.values())[:MAX_OBJECTS]]
        case list() | tuple() | set() | deque():
            return [len(value), *list(value)[:MAX_OBJECTS]]
        case CardKernel():
            return [value.plain]
    is_ours = type(value).__module__.startswith("opreg.") and not isinstance(value, Program)
    if is_ours or isinstance(value, ModuleType | type):
        return []
    return [getattr(value, "__dict__", None), vars(type(value)).get("__call__")]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return (*code.co_names, *inner)
