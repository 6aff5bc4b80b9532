"""The one way up: lower layers reach the op library by name, after it has loaded."""

from importlib import import_module
from typing import Any


class _Library:
    def __getattr__(self, name: str) -> Any:
        found = getattr(import_module("opreg.ttnn"), name)
        setattr(self, name, found)
        return found


ttnn: Any = _Library()
