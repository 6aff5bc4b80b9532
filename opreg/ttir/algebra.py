"""Products and reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from opreg.decorators import register_operation
from opreg.ops import normalization, products, reduction
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import Array, Tensor
from opreg.ttir.layouts import tiled

__all__ = ["matmul", "max", "mean", "min", "softmax", "sum"]

Dim = int | Sequence[int] | None


@register_operation("ttir.matmul", golden=lambda a, b: a.astype(np.float64) @ b, pure=True, writes=())
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product, as precisely as the card can compute it."""
    precise = DeviceComputeKernelConfig(math_fidelity=MathFidelity.HiFi4, fp32_dest_acc_en=True)
    return products.matmul(tiled(a), tiled(b), compute_kernel_config=precise)


def _softmax_golden(x: Array, dim: int) -> Any:
    return np.exp(x - np.logaddexp.reduce(x.astype(np.float64), dim, keepdims=True))


@register_operation("ttir.softmax", golden=_softmax_golden, pure=True, writes=())
def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`."""
    return normalization.softmax(tiled(x), dim)


class Reduction(Protocol):
    def __call__(self, x: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor: ...


def _reduction(name: str, target: Callable[..., Tensor], reference: Callable[..., Any]) -> Reduction:
    def body(x: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor:
        return target(tiled(x), dim, keepdim)

    def golden(x: Array, dim: Dim, keepdim: bool) -> Any:
        return reference(x.astype(np.float64), tuple(dim) if isinstance(dim, Sequence) else dim, keepdims=keepdim)

    body.__doc__ = f"The {name} of `x` over `dim`, or over every dimension."
    return register_operation(f"ttir.{name}", golden=golden, pure=True, writes=())(body)


sum = _reduction("sum", reduction.sum, np.sum)
mean = _reduction("mean", reduction.mean, np.mean)
max = _reduction("max", reduction.max, np.max)
min = _reduction("min", reduction.min, np.min)
