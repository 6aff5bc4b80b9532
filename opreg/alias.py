"""Making `import ttnn` give opreg."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from opreg.errors import OpError

__all__ = ["install"]


class _Alias:
    """Finds `ttnn` and each module under it, users' namespaces included, as the very objects under `opreg.ttnn`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "ttnn" or _module(name) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns what it finds here, and so leaves the real module's `__spec__` alone.
        sys.modules[module.__name__] = _module(module.__name__) or module


def _module(name: str) -> ModuleType | None:
    found: object = import_module("opreg.ttnn")
    for word in name.split(".")[1:]:
        found = getattr(found, word, None)
    return found if isinstance(found, ModuleType) else None


_ALIAS = _Alias()


def install() -> None:
    """Make `import ttnn`, and imports of its submodules, give opreg's for the rest of this process."""
    loaded = sys.modules.get("ttnn")
    if loaded is not None and loaded.__name__ != "opreg.ttnn":
        raise OpError("another ttnn package is already imported; call opreg.install() before `import ttnn`")
    if _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)
