"""The C library's special functions, which NumPy lacks, over flat float64 arrays."""

import math

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import jit

ERF, ERFC, LGAMMA = range(3)


@jit
def evaluate(function: int, values: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for i in range(values.size):
        x = values[i]
        out[i] = math.erf(x) if function == ERF else math.erfc(x) if function == ERFC else math.lgamma(x)
