"""Correlation, which is how TT-NN's tests judge accuracy."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.ops.host.conversion import as_array
from opreg.tensor import Array

__all__ = ["pearson_correlation_coefficient"]


def correlation(one: Array, other: Array, undefined: float) -> float:
    """Pearson's, with values that are not finite taken as zero. It is `undefined` if either side is constant."""
    with np.errstate(all="ignore"):
        pair = np.nan_to_num(np.array([one.ravel(), other.ravel()], np.float64), posinf=0, neginf=0)
        return float(np.nan_to_num(np.corrcoef(*pair)[0, 1], nan=undefined)) if one.size > 1 else undefined


def pearson_correlation_coefficient(expected: Any, actual: Any) -> float:
    """The correlation of two tensors of either library, once `actual` has the dtype of `expected`.

    As in TT-NN, it is 0 if just one of them is all zeros or all NaN, and otherwise 1 if either is constant. So it can
    hide wrong values, which `opreg.testing.assert_close` finds.
    """
    want, got = as_array(expected), as_array(actual)
    if want.size != got.size:
        raise OpError(f"ttnn.pearson_correlation_coefficient: the shapes {want.shape} and {got.shape} differ in size")
    with np.errstate(all="ignore"):
        want, got = want.astype(np.float64), got.astype(want.dtype).astype(np.float64)
    if want.any() != got.any() or np.isnan(want).all() != np.isnan(got).all():
        return 0.0
    return 1.0 if np.array_equal(want.ravel(), got.ravel()) else correlation(want, got, undefined=1.0)
