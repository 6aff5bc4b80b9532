"""Making `import ttnn` give opreg, in this process and in those that `multiprocessing` starts from it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

import attrs

from opreg.config import CONFIG, Config
from opreg.errors import OpError

__all__ = ["install"]


@attrs.frozen
class _Alias:
    """Finds `package` and each module under it, users' namespaces included, as the very objects under `opreg`."""

    package: str

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self.package or _module(name) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> CodeType | None:
        """For `opreg run -m ttnn.graph_report`."""
        return SourceFileLoader(name, getattr(_module(name), "__file__", "")).get_code(name)

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns what it finds here, and so leaves the real module's `__spec__` alone.
        sys.modules[module.__name__] = _module(module.__name__) or module


def _module(name: str) -> ModuleType | None:
    package, *words = name.split(".")
    found: object = import_module(f"opreg.{package}")
    for word in words:
        found = getattr(found, word, None)
    return found if isinstance(found, ModuleType) else None


class _Inheritance:
    """Unpickling this gives a new process the alias, and the settings as they were when it was pickled."""

    def __reduce__(self) -> tuple[Callable[[Config], None], tuple[Config]]:
        return _inherit, (CONFIG,)


def _inherit(settings: Config) -> None:
    from opreg.config_files import load_from_environment

    install()
    load_from_environment()  # now, or it would undo these later
    CONFIG.adopt(settings)


def _pass_on_to_children() -> None:
    """A spawned child unpickles its preparation data before it imports the program, so the alias travels there."""
    from multiprocessing import forkserver, spawn

    usual = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return usual(name) | {"opreg": _Inheritance()}

    spawn.get_preparation_data = get_preparation_data
    if vars(forkserver._forkserver)["_preload_modules"] == ["__main__"]:
        forkserver.set_forkserver_preload([])  # the server has no alias, so each child imports the program instead


def install() -> None:
    """Make `import ttnn`, and imports of its submodules, give opreg's in this process and its children."""
    loaded = sys.modules.get("ttnn")
    if loaded is not None and loaded.__name__ != "opreg.ttnn":
        raise OpError("another ttnn package is already imported; call opreg.install() before `import ttnn`")
    if _Alias("ttnn") not in sys.meta_path:
        sys.meta_path.insert(0, _Alias("ttnn"))
        sys.meta_path.append(_Alias("tracy"))  # last, since Tenstorrent's own works on opreg and does more
        _pass_on_to_children()
