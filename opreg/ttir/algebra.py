"""Products, reductions and running totals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from opreg.decorators import register_operation
from opreg.ops import eltwise, normalization, products, reduction
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import Array, DataType, Tensor
from opreg.ttir.layouts import as_dtype, tiled

__all__ = ["cumprod", "cumsum", "matmul", "max", "mean", "min", "softmax", "sum"]

Dim = int | Sequence[int] | None


def precise() -> DeviceComputeKernelConfig:
    return DeviceComputeKernelConfig(math_fidelity=MathFidelity.HiFi4, fp32_dest_acc_en=True)


@register_operation("ttir.matmul", golden=lambda a, b: a.astype(np.float64) @ b, pure=True, writes=())
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product, as precisely as the card can compute it."""
    return products.matmul(tiled(a), tiled(b), compute_kernel_config=precise())


def _softmax_golden(x: Array, dim: int) -> Any:
    return np.exp(x - np.logaddexp.reduce(x.astype(np.float64), dim, keepdims=True))


@register_operation("ttir.softmax", golden=_softmax_golden, pure=True, writes=())
def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`."""
    return normalization.softmax(tiled(x), dim)


def _exactly(reference: Callable[..., Any], x: Array, dim: Any, **options: bool) -> Any:
    """For the goldens: floats are widened, and integers wrap."""
    if x.dtype.kind == "f" or reference is np.mean:
        return reference(x.astype(np.float64), dim, **options)
    return reference(x.astype(np.int64), dim, **options).astype(x.dtype)


class Reduction(Protocol):
    def __call__(self, x: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor: ...


def _reduction(name: str, target: Callable[..., Tensor], reference: Callable[..., Any]) -> Reduction:
    def body(x: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor:
        if x.dtype is not DataType.INT32 or target is reduction.mean:
            return target(tiled(x), dim, keepdim)
        # The card reduces only uint32. A sum has the same bits there, and flipping the top bit keeps the order.
        flip = (lambda y: y) if target is reduction.sum else (lambda y: eltwise.bitwise_xor(y, -(2**31)))
        return flip(as_dtype(target(as_dtype(flip(tiled(x)), DataType.UINT32), dim, keepdim), DataType.INT32))

    def golden(x: Array, dim: Dim, keepdim: bool) -> Any:
        return _exactly(reference, x, tuple(dim) if isinstance(dim, Sequence) else dim, keepdims=keepdim)

    body.__doc__ = f"The {name} of `x` over `dim`, or over every dimension."
    return register_operation(f"ttir.{name}", golden=golden, pure=True, writes=())(body)


sum = _reduction("sum", reduction.sum, np.sum)
mean = _reduction("mean", reduction.mean, np.mean)
max = _reduction("max", reduction.max, np.max)
min = _reduction("min", reduction.min, np.min)


def _running(reference: Callable[..., Any]) -> Callable[..., Any]:
    def golden(x: Array, dim: int, reverse: bool) -> Any:
        flipped = (dim,) if reverse else ()
        return np.flip(_exactly(reference, np.flip(x, flipped), dim), flipped)

    return golden


@register_operation("ttir.cumsum", golden=_running(np.cumsum), pure=True, writes=())
def cumsum(x: Tensor, dim: int, reverse: bool = False) -> Tensor:
    """The running sum along `dim`, from the end if `reverse`."""
    return reduction.cumsum(tiled(x), dim, reverse_order=reverse)


@register_operation("ttir.cumprod", golden=_running(np.cumprod), pure=True, writes=())
def cumprod(x: Tensor, dim: int, reverse: bool = False) -> Tensor:
    """The running product along `dim`, from the end if `reverse`."""
    return reduction.cumprod(tiled(x), dim, reverse_order=reverse)
