"""When a block float comes out of an op as bfloat16. Only whole tiles can hold one, and only as they are."""

from __future__ import annotations

from opreg.api import card_limit
from opreg.ops.rules import checks
from opreg.tensor import DataType, Layout, TensorSpec

TILIZABLE = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.INT32, DataType.UINT32, DataType.UINT16)


def row_major_dtype(dtype: DataType) -> DataType:
    return DataType.BFLOAT16 if dtype.is_block_float else dtype


def dtype_through_rows(spec: TensorSpec, work: str) -> DataType:
    """The dtype that comes of `work` which the card cannot do on whole tiles: it untilizes, and tilizes again."""
    if spec.layout is Layout.TILE:
        checks.require_dtype(f"{work} goes through row-major layout, and the input", spec, TILIZABLE)
    return DataType.BFLOAT16 if spec.dtype is DataType.BFLOAT8_B else spec.dtype


def dtype_after_padding_fill(name: str, spec: TensorSpec) -> DataType:
    """The dtype of a tensor once the card has filled its tile padding, as ops that read padding first do."""
    if not spec.dtype.is_block_float or spec.padded_shape == spec.dims:
        return spec.dtype
    if spec.dtype is DataType.BFLOAT4_B:
        card_limit(f"{name} is bfloat4_b with tile padding, which the card cannot fill")
    return DataType.BFLOAT16 if len(spec.dims) > 3 else spec.dtype
