"""Tensors whose elements all differ, so that one in the wrong place shows."""

import math

import torch
from hypothesis import strategies as st

from opreg import ttnn

TILES, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
layouts = st.sampled_from([TILES, ROWS])


def shapes(min_rank=1, max_rank=4, min_size=0):
    sizes = st.sampled_from([size for size in (0, 1, 1, 2, 3, 5, 32, 33) if size >= min_size])
    return st.lists(sizes, min_size=min_rank, max_size=max_rank).filter(lambda shape: math.prod(shape) < 40_000)


def ramp(device, *shape, layout=TILES, start=0, **options):
    values = torch.arange(start, start + math.prod(shape), dtype=torch.float32).reshape(shape)
    return values, ttnn.from_torch(values, layout=layout, device=device, **options)


def check(got, want):
    torch.testing.assert_close(ttnn.to_torch(got), want, rtol=0, atol=0, check_dtype=False)


def is_view(result, source):
    """Whether freeing `source` frees `result`."""
    ttnn.deallocate(source)
    return not result.is_allocated()
