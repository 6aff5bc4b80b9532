"""How a lower layer calls an op without importing the op library: `ttnn.add` here is looked up on first use."""

from importlib import import_module
from typing import Any


class _Library:
    def __getattr__(self, name: str) -> Any:
        found = getattr(import_module("opreg.ttnn"), name)
        setattr(self, name, found)
        return found


ttnn: Any = _Library()
