"""Tracing the ops and the PyTorch calls that eager code makes."""

import typing as _typing

# The graph package loads on first use, which keeps `import ttnn` quick.
if _typing.TYPE_CHECKING:
    from opreg.observe.tracer import *
else:
    from importlib import import_module as _import_module

    def __getattr__(name):
        if (name.startswith("_") and name != "__all__") or not hasattr(_import_module("opreg.observe.tracer"), name):
            raise AttributeError(f"ttnn.tracer has no attribute {name!r}")
        return getattr(_import_module("opreg.observe.tracer"), name)
