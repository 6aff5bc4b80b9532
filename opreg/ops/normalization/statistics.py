"""What a device tells the others about its part of each row, so that all can normalize the whole row.

Each figure has a tile of columns to itself, and stands in the first of them. Which figures, and in which order,
depends on the program that the card runs, so both halves of a norm must use the same `Form`.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from opreg.ops.normalization.configs import Norm
from opreg.tensor import TILE_SIZE, Array


class Form(enum.Enum):
    """The value names the figures, in their order."""

    SQUARES = ("sum of squares",)
    SUMS = ("sum of squares", "sum")
    MEAN_SQUARE = ("mean square",)
    MEANS = ("mean", "mean square")
    WELFORD = ("mean", "variance")

    @staticmethod
    def of(norm: Norm, sharded: bool, welford: bool) -> Form:
        if sharded:
            return Form.MEANS if norm == "layer" else Form.MEAN_SQUARE
        return Form.SQUARES if norm == "rms" else Form.WELFORD if welford else Form.SUMS

    @property
    def columns(self) -> int:
        return len(self.value) * TILE_SIZE

    def summarize(self, values: Array) -> Array:
        """One device's statistics."""
        stats = np.zeros((*values.shape[:-1], self.columns), values.dtype)
        for place, figure in enumerate(self.value):
            terms = values - values.sum(-1, keepdims=True) / values.shape[-1] if figure == "variance" else values
            total = (terms if figure in ("sum", "mean") else np.square(terms)).sum(-1)
            stats[..., place * TILE_SIZE] = total if figure.startswith("sum") else total / values.shape[-1]
        return stats

    def normalize(self, values: Array, gathered: Array, epsilon: float) -> Array:
        """One device's part of the norm, given the statistics of every device side by side."""
        firsts = gathered[..., : values.shape[-2], ::TILE_SIZE].astype(np.float64)
        count = len(self.value)
        figures = {figure: firsts[..., place::count] for place, figure in enumerate(self.value)}
        means = figures.get("mean", figures.get("sum", np.zeros(1)) / values.shape[-1])
        mean = means.mean(-1, keepdims=True)
        if self is Form.WELFORD:
            variance = (figures["variance"] + np.square(means - mean)).mean(-1, keepdims=True)
        else:
            squares = figures["mean square"] if "mean square" in figures else firsts[..., ::count] / values.shape[-1]
            variance = np.maximum(squares.mean(-1, keepdims=True) - mean * mean, 0)
        return np.asarray((values - mean.astype(values.dtype)) * ((variance + epsilon) ** -0.5).astype(values.dtype))


def summary_golden(form: Form, values: Array) -> Array:
    x = values.astype(np.float64)
    squares, width = np.linalg.vecdot(x, x), x.shape[-1]
    figures = {"sum": x.sum(-1), "mean": x.mean(-1), "variance": x.var(-1)}
    figures |= {"sum of squares": squares, "mean square": squares / width}
    firsts = np.stack([figures[figure] for figure in form.value], -1)[..., None]
    return np.where(np.arange(TILE_SIZE) == 0, firsts, 0).reshape(*x.shape[:-1], form.columns)


def normalized_golden(form: Form, values: Array, gathered: Array, epsilon: float) -> Array:
    """From the first two moments of the whole row."""
    rows, width = values.shape[-2:]
    parts = np.split(gathered[..., :rows, :].astype(np.float64), gathered.shape[-1] // form.columns, -1)
    first: Any = 0
    second: Any = 0
    for part in parts:
        of = {figure: part[..., [place * TILE_SIZE]] for place, figure in enumerate(form.value)}
        first += of.get("mean", 0) + of.get("sum", 0) / width
        second += of.get("mean square", 0) + of.get("sum of squares", 0) / width
        second += of["variance"] + of["mean"] ** 2 if "variance" in of else 0
    mean = first / len(parts)
    return np.asarray((values - mean) / np.sqrt(np.clip(second / len(parts) - mean**2, 0, None) + epsilon))
