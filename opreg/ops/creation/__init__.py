"""Ops that make tensors."""

from opreg.ops.creation.constants import *
from opreg.ops.creation.random import bernoulli, manual_seed, rand, randn, uniform
from opreg.ops.creation.regions import fill_ones_rm, fill_rm, index_fill, index_fill_new
from opreg.ops.creation.sequences import arange, from_buffer, moreh_arange
from opreg.ops.host.filling import full

__all__ = [
    "arange", "bernoulli", "empty", "empty_like", "fill_ones_rm", "fill_rm", "from_buffer", "full", "full_like",
    "index_fill", "index_fill_new", "manual_seed", "moreh_arange", "moreh_full", "moreh_full_like", "ones",
    "ones_like", "rand", "randn", "uniform", "zeros", "zeros_like",
]  # fmt: skip
