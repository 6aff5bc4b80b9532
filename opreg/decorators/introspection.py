"""What `ttnn` tells about its ops."""

from __future__ import annotations

from opreg.decorators import registry
from opreg.decorators.operation import Operation

__all__ = ["query_registered_operations"]


def query_registered_operations(include_experimental: bool = True) -> list[Operation]:
    """Every op under `ttnn`, by name. An op's name is its `python_fully_qualified_name`."""
    registry.load_packages()
    return [
        operation
        for name, operation in sorted(registry.operations.items())
        if name.startswith("ttnn.") and (include_experimental or not name.startswith("ttnn.experimental."))
    ]
