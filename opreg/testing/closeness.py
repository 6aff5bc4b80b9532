"""Comparing values element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.launch import read, tensors_in
from opreg.ops.host.conversion import as_array
from opreg.tensor import Array, DataType, Shards, Tensor

# (rtol, atol): two steps of the format. A block float's step is set by the largest of the 16 that share an exponent.
TOLERANCES = {
    DataType.FLOAT32: (1e-5, 1e-6),
    DataType.BFLOAT16: (2**-6, 1e-5),
    DataType.BFLOAT8_B: (2**-5, 1e-5),
    DataType.BFLOAT4_B: (2**-1, 1e-5),
}


def assert_close(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None, dtype: DataType | None = None
) -> None:
    """Require equal shapes, and `|actual - expected| <= atol + rtol * |expected|` for each element.

    Either side may be a tensor of opreg, NumPy or PyTorch, a number, `None`, or a list or tuple of these. NaN equals
    NaN. The default tolerances are those of `dtype`, or else of `actual`'s dtype; integers must be equal.
    """
    __tracebackhide__ = True
    if found := difference(actual, expected, rtol=rtol, atol=atol, dtype=dtype):
        raise AssertionError(found)


def difference(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None, dtype: DataType | None = None
) -> str | None:
    """What `assert_close` would say, or `None` if the two are close."""
    if actual is None or expected is None:
        return None if actual is expected else f"got {_presence(actual)}, expected {_presence(expected)}"
    if isinstance(actual, list | tuple) and not (isinstance(expected, np.ndarray) and not tensors_in(actual)):
        if not isinstance(expected, list | tuple) or len(actual) != len(expected):
            count = len(expected) if isinstance(expected, list | tuple) else "one that is no sequence"
            return f"got {len(actual)} outputs, expected {count}"
        pairs = {f"output {slot}": pair for slot, pair in enumerate(zip(actual, expected, strict=True))}
    else:
        dtype = dtype or _dtype_of(actual)
        got, want = (read(each) if isinstance(each, Tensor) else each for each in (actual, expected))
        devices = got if isinstance(got, Shards) else want if isinstance(want, Shards) else None
        if devices is None:
            return _elementwise(as_array(got), as_array(want), dtype, rtol, atol)
        pairs = {
            f"device {tuple(coord)}": tuple(each[coord] if isinstance(each, Shards) else each for each in (got, want))
            for coord in devices
        }
    for place, (one, other) in pairs.items():
        if found := difference(one, other, rtol=rtol, atol=atol, dtype=dtype):
            return f"{place}: {found}"
    return None


def _presence(value: object) -> str:
    return "None" if value is None else "a value"


def _dtype_of(value: Any) -> DataType:
    if isinstance(value, Tensor):
        return value.dtype
    kind = as_array(value).dtype
    if kind.kind in "biu":
        return DataType.INT32
    return DataType.BFLOAT16 if kind.itemsize == 2 else DataType.FLOAT32


def excess(got: Array, want: Array, dtype: DataType, rtol: float | None = None, atol: float | None = None) -> Array:
    """By how much each element's error passes its tolerance: zero where it is close."""
    rtol, atol = _tolerances(dtype, rtol, atol)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        want = np.where(np.isinf(got), want.astype(np.float32), want)  # an overflow is right where float32 overflows
        scale = _largest_of_block(np.abs(want)) if dtype.is_block_float else np.abs(want)
        over = np.nan_to_num(np.abs(got - want) - (atol + rtol * scale), nan=np.inf, posinf=np.inf, neginf=0)
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, np.maximum(over, 0))


def _tolerances(dtype: DataType, rtol: float | None, atol: float | None) -> tuple[float, float]:
    default_rtol, default_atol = TOLERANCES.get(dtype, (0.0, 0.0))
    return default_rtol if rtol is None else rtol, default_atol if atol is None else atol


def _elementwise(got: Array, want: Array, dtype: DataType, rtol: float | None, atol: float | None) -> str | None:
    if got.shape != want.shape:
        return f"got shape {list(got.shape)}, expected {list(want.shape)}"
    over = excess(got, want, dtype, rtol, atol)
    if not over.any():
        return None
    worst = np.unravel_index(np.argmax(over), got.shape)
    rtol, atol = _tolerances(dtype, rtol, atol)
    return (
        f"{np.count_nonzero(over)} of {over.size} elements differ by more than rtol={rtol:g}, atol={atol:g}; "
        f"the worst is at {list(map(int, worst))}: got {float(got[worst]):.10g}, expected {float(want[worst]):.10g}"
    )


def _largest_of_block(magnitudes: Array) -> Array:
    if not magnitudes.ndim or not magnitudes.size:
        return magnitudes
    width, magnitudes = magnitudes.shape[-1], np.where(np.isfinite(magnitudes), magnitudes, 0)
    return np.asarray(np.maximum.reduceat(magnitudes, range(0, width, 16), -1).repeat(16, -1)[..., :width])
