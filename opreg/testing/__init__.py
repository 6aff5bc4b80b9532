"""Tools for testing ops."""

from opreg.testing.closeness import assert_close
from opreg.testing.operations import check_operation

__all__ = ["assert_close", "check_operation"]
