"""Element types and layouts."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Enum(enum.Enum):
    """The base of TT-NN's enums: members print as `Layout.TILE`, and hash at C speed, since they key every cache."""

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class DataType(Enum):
    """How the card stores an element."""

    BFLOAT16 = 0
    FLOAT32 = 1
    UINT32 = 2
    BFLOAT8_B = 3
    BFLOAT4_B = 4
    UINT8 = 5
    UINT16 = 6
    INT32 = 7
    INVALID = 8

    def __init__(self, code: int) -> None:
        self.is_float: bool = "FLOAT" in self.name
        self.is_block_float: bool = self.name.endswith("_B")
        self.bits: int = int("".join(filter(str.isdigit, self.name)) or 0)  # without a block's shared exponent
        # As kernels see it.
        self.numpy: np.dtype[Any] = np.dtype("float32" if self.is_float else self.name.lower() if self.bits else "void")
        self.label: str = self.name.lower()  # as users write it


class Layout(Enum):
    """How elements are grouped into pages: by row, or by tile."""

    ROW_MAJOR = 0
    TILE = 1
    INVALID = 2


# No tensor has these, so a loop over the dtypes or the layouts leaves them out.
DataType._member_names_.remove("INVALID")
Layout._member_names_.remove("INVALID")

FLOATS = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.BFLOAT4_B)
NARROW_FLOATS = (DataType.BFLOAT16, DataType.BFLOAT8_B, DataType.BFLOAT4_B)  # every value is a bfloat16
INTEGERS = (DataType.INT32, DataType.UINT32, DataType.UINT16, DataType.UINT8)
