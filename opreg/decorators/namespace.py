"""Reaching registered ops as attributes: `ttnn.my.op`."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from opreg.decorators import registry


def lookup(prefix: str, names: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module that stands for `prefix`, whose globals are `names`."""

    def members() -> list[str]:
        registry.load_packages()
        under = (name[len(prefix) + 1 :] for name in list(registry.operations) if name.startswith(f"{prefix}."))
        return sorted({*names, *(name.partition(".")[0] for name in under)})

    def member(word: str) -> Any:
        name = f"{prefix}.{word}"
        if name not in registry.operations and name not in registry.namespaces and not word.startswith("_"):
            registry.load_packages()
        if name in registry.operations:
            return registry.operations[name]
        if name in registry.namespaces:
            return _namespace(name)
        raise AttributeError(f"{prefix} has no attribute {word!r}{_suggestion(prefix, word, members)}")

    return member, members


_made: dict[str, ModuleType] = {}


def _namespace(name: str) -> ModuleType:
    if name not in _made:
        module = ModuleType(name, f"The ops registered under {name}.")
        names = vars(module)
        names["__path__"] = []
        names["__getattr__"], names["__dir__"] = lookup(name, names)
        _made.setdefault(name, module)
    return _made[name]


def _suggestion(prefix: str, word: str, members: Callable[[], list[str]]) -> str:
    if word.startswith("_"):
        return ""
    import difflib

    close = [f"{prefix}.{each}" for each in difflib.get_close_matches(word, members()) if not each.startswith("_")]
    elsewhere = [name for name in list(registry.operations) if name.endswith(f".{word}")]
    return f"; close names are {', '.join((elsewhere + close)[:4])}" if close or elsewhere else ""
