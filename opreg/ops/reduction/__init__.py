"""Reductions, scans and sorting."""

from opreg.ops.reduction.choosing import moe, sampling
from opreg.ops.reduction.generic import max, mean, min, std, sum, var
from opreg.ops.reduction.ordering import argmax, sort, topk
from opreg.ops.reduction.scans import cumprod, cumsum, ema
from opreg.ops.reduction.special import prod, std_hw, var_hw

__all__ = [
    "argmax", "cumprod", "cumsum", "ema", "max", "mean", "min", "moe", "prod", "sampling", "sort", "std", "std_hw",
    "sum", "topk", "var", "var_hw",
]  # fmt: skip
