"""Every op, by name."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg.decorators import rules
from opreg.errors import ContractError, OpError

if TYPE_CHECKING:
    from opreg.decorators.operation import Operation


class Origin(NamedTuple):
    """Where an op was defined."""

    module: str
    function: str
    code: CodeType  # of the module, cell or function that was running
    line: int

    @staticmethod
    def of(body: Callable[..., Any], definer: FrameType) -> Origin:
        module = definer.f_globals.get("__name__", "")
        return Origin(module, getattr(body, "__qualname__", ""), definer.f_code, definer.f_lineno)

    def repeats(self, earlier: Origin) -> bool:
        """Whether this is the earlier definition run again, perhaps edited, rather than a second one."""
        same_place = (self.module, self.function) == (earlier.module, earlier.function)
        return same_place and (self.code is not earlier.code or self.line == earlier.line)

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith("opreg.")


operations: dict[str, Operation] = {}
origins: dict[str, Origin] = {}
namespaces: Counter[str] = Counter()  # each with the number of ops under it
_lock = threading.Lock()


def add(operation: Operation, origin: Origin) -> None:
    name = operation.name
    prefixes = [name[:end] for end, letter in enumerate(name) if letter == "."]
    if not origin.is_built_in:
        _check_not_reserved(name)
    with _lock:
        if name in operations and not origin.repeats(origins[name]):
            raise ContractError(f"{rules.clash(name, name)} (it was defined in {origins[name].module})")
        for other in operations if name in namespaces else filter(operations.__contains__, prefixes):
            if fault := rules.clash(name, other):
                raise ContractError(fault)
        if name not in operations:
            namespaces.update(prefixes)
        operations[name], origins[name] = operation, origin


def remove(name: str) -> None:
    with _lock:
        del operations[name], origins[name]
        for end, letter in enumerate(name):
            if letter == ".":
                namespaces[name[:end]] -= 1
                if not namespaces[name[:end]]:
                    del namespaces[name[:end]]


def find(name: str) -> Operation:
    import_module(f"opreg.{name.partition('.')[0]}")
    if name not in operations:
        raise OpError(f"no op is registered as {name!r}")
    return operations[name]


def _check_not_reserved(name: str) -> None:
    """Refuse a name that the library uses for something else, such as `ttnn.Tensor` or the alias `ttnn.mul`."""
    root, *words = name.split(".")
    module = import_module(f"opreg.{root}")
    for word in words:
        if word not in vars(module):
            return
        module = vars(module)[word]
        if not hasattr(module, "__spec__"):
            break
    if name not in operations:
        raise ContractError(f"the name {name!r} is already taken by a part of {root}: choose another")
