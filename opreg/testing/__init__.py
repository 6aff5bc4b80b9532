"""Tools for testing ops."""

from importlib import import_module
from typing import TYPE_CHECKING

from opreg.testing.closeness import assert_close

__all__ = ["assert_close", "check_operation"]

# Every program loads this package, for comparison mode. Only a check needs graphs and the rules of gradients.
if TYPE_CHECKING:
    from opreg.testing.operations import check_operation
else:

    def __getattr__(name):
        if name == "check_operation":
            return import_module("opreg.testing.operations").check_operation
        raise AttributeError(f"module 'opreg.testing' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
