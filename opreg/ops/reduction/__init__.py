"""Reductions, scans and sorting."""

from opreg.ops.reduction.generic import max, mean, min, std, sum, var
from opreg.ops.reduction.ordering import argmax

__all__ = ["argmax", "max", "mean", "min", "std", "sum", "var"]
