"""Drawing the op calls that eager code makes."""

import typing as _typing

# The graph package loads on first use, which keeps `import ttnn` quick.
if _typing.TYPE_CHECKING:
    from opreg.graph.drawing import *
else:
    from importlib import import_module as _import_module

    __all__ = ["disable_tracing", "enable_tracing", "trace", "visualize"]

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"ttnn.tracer has no attribute {name!r}")
        return getattr(_import_module("opreg.graph.drawing"), name)
