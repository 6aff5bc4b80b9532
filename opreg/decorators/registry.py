"""Every op, by name."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg.decorators import rules
from opreg.errors import ContractError, OpError
from opreg.forking import new_lock
from opreg.verdicts import warn_caller

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from opreg.decorators.operation import Operation

ENTRY_POINTS = "opreg.operations"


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
_lock = new_lock()
_loading = new_lock()
_packages_loaded = False


def add(operation: Operation, origin: Origin) -> None:
    name = operation.name
    prefixes = [name[:end] for end, letter in enumerate(name) if letter == "."]
    is_reserved = not origin.is_built_in and _is_reserved(name)
    with _lock:
        if name in operations and not origin.repeats(origins[name]):
            raise ContractError(f"{rules.clash(name, name)} (it was defined in {origins[name].module})")
        for other in operations if name in namespaces else filter(operations.__contains__, prefixes):
            if fault := rules.clash(name, other):
                raise ContractError(fault)
        if name not in operations:
            if is_reserved:
                raise ContractError(rules.reserved(name))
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
    namespace, _, rest = name.partition(".")
    module = import_module(f"opreg.{namespace}")
    if name not in operations:
        load_packages()
    if name not in operations:  # it may be another name of an op, as `ttnn.divide` is
        alias = getattr(vars(module).get(rest), "name", None)
        if alias not in operations:
            raise OpError(f"no op is registered as {name!r}")
        return operations[alias]
    return operations[name]


def load_packages() -> None:
    """Register the ops of installed packages, once. Finding them is slow, so it waits until a name is missed."""
    global _packages_loaded
    with _loading:
        if _packages_loaded:
            return
        _packages_loaded = True  # first, because a package may itself miss a name
        from importlib.metadata import entry_points

        faults = list(filter(None, map(_load, sorted(entry_points(group=ENTRY_POINTS), key=lambda each: each.name))))
    for fault in faults:  # last, in case warnings are errors
        warn_caller(fault, RuntimeWarning)


def _load(entry: EntryPoint) -> str | None:
    """Import what `entry` names, and call it if it is a plain function. Returns what went wrong."""
    before = set(operations)
    try:
        if isinstance(target := entry.load(), FunctionType):
            target()
    except (Exception, SystemExit) as error:
        for name in set(operations) - before:
            if origins[name].module not in sys.modules:  # its module was left half run
                remove(name)
        package = f" of {entry.dist.name}" if entry.dist else ""
        return f"the entry point `{entry.name} = {entry.value}`{package} failed, so its ops are missing: {error!r}"
    return None


def _is_reserved(name: str) -> bool:
    """Whether the library uses the name for something else, such as `ttnn.Tensor` or the alias `ttnn.mul`."""
    root, *words = name.split(".")
    module = import_module(f"opreg.{root}")
    for word in words:
        if word not in vars(module):
            return False
        module = vars(module)[word]
        if not hasattr(module, "__spec__"):
            break
    return True
