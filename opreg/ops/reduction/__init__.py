"""Reductions, scans and sorting."""

from opreg.ops.reduction.choosing import moe, sampling
from opreg.ops.reduction.generic import max, mean, min, prod, std, std_hw, sum, var, var_hw
from opreg.ops.reduction.ordering import argmax, sort, topk
from opreg.ops.reduction.scans import cumprod, cumsum, ema

__all__ = [
    "argmax", "cumprod", "cumsum", "ema", "max", "mean", "min", "moe", "prod", "sampling", "sort", "std", "std_hw",
    "sum", "topk", "var", "var_hw",
]  # fmt: skip
