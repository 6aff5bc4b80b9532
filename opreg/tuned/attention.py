"""The loops between and after the two products of attention."""

import numpy as np
from numpy.typing import NDArray

from opreg.tuned.jit import jit
from opreg.tuned.normalization import F32, Floats, exp, exponentiate, largest, rescale


@jit
def weigh(scores: Floats, scale: float, spans: NDArray[np.intp], sinks: Floats, totals: Floats) -> None:
    """Turn scores of [heads × queries, keys] into bfloat16 weights in place, and give the sum of each row's.

    Query `i` sees the keys in `range(*spans[i])`. A head's sink takes a share of the weight and has no value.
    """
    queries = spans.shape[0]
    for i in range(scores.shape[0]):
        row, sink = scores[i], sinks[i // queries]
        start, stop = spans[i % queries]
        seen = row[start:stop]
        rescale(seen, F32(scale), False)
        top = max(largest(seen), sink)
        top = F32(0) if top == -np.inf else top
        totals[i] = exponentiate(seen, top) + exp(sink - top)
        rescale(seen, F32(1), True)
        row[:start] = 0
        row[stop:] = 0


@jit
def average(rows: Floats, totals: Floats, narrow: bool) -> None:
    """Divide each row by its total in place. A query that saw no key gives zeros."""
    for i in range(rows.shape[0]):
        rescale(rows[i], F32(1) / totals[i] if totals[i] != 0 else F32(0), narrow)
