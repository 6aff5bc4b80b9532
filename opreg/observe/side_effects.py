"""Whether a kernel can be run a second time without changing what the program goes on to compute."""

from __future__ import annotations

import functools
import gc
import inspect
import random
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from opreg.decorators import registry
from opreg.device import MeshKernel, Program
from opreg.launch.on_card import CardKernel
from opreg.launch.tasks import Launch

MAX_OBJECTS = 500  # that are looked at, nearest first
_GENERATORS = (np.random.RandomState, random.Random, Iterator)
_DRAWS = re.compile(r"random|rand(n|int|perm)?(_like)?|bernoulli|multinomial|dropout|(normal|uniform)_")
_LIBRARIES = {*sys.stdlib_module_names, "opreg", "numpy", "numba", "scipy", "torch"}  # their caches are no state
_PLAIN = (int, float, str, bytes, type(None), np.generic)


def watch(launch: Launch) -> Callable[[], bool]:
    """Call this before a launch's kernel, and its result after. That says whether the kernel may be repeated.

    It may if its op is pure. Otherwise it must have no source of random numbers, and have changed nothing that it sees.
    """
    operation = launch.call and registry.operations.get(launch.call.name)
    if launch.kernel is None or (operation and operation.pure):
        return lambda: True
    before = _state([launch.kernel, launch.program])
    return lambda: before is not None and before == _state([launch.kernel, launch.program])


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
    owner = value.__self__ if inspect.isroutine(value) and hasattr(value, "__self__") else value
    return isinstance(owner, _GENERATORS) or type(owner).__name__ == "Generator"  # NumPy's, or PyTorch's


def _parts(value: Any) -> list[Any]:
    match value:
        case FunctionType():
            named = [] if is_library(value) else list(map(value.__globals__.get, _names(value.__code__)))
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
    if is_library(type(value)) and not isinstance(value, Program | SimpleNamespace):
        return []
    return [*gc.get_referents(value), vars(type(value)).get("__call__")]


def is_library(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return (*code.co_names, *inner)
