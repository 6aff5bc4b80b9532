"""The loops around a matrix product."""

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import jit
from opreg.tuned.rounding import bfloat16


@jit
def add_bias_bfloat16(rows: NDArray[np.float32], bias: NDArray[np.float32]) -> None:
    """Add `bias` to each row and round, in place."""
    for i in range(rows.shape[0]):
        row = rows[i]
        for j in range(row.size):
            row[j] = bfloat16(row[j] + bias[j])
