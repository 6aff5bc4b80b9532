"""Softmax, with its variants and masks."""

from __future__ import annotations

from typing import Any

from opreg.errors import OpError
from opreg.gradients.declaring import derivative, derivatives, equivalent
from opreg.gradients.tensors import in_corner, scaled, shaped, summed_to, ttnn, wide
from opreg.ops.backward.moreh.softmax import SoftmaxOp
from opreg.tensor import DataType, Tensor

_SOFTMAX_HINTS = ["numeric_stable", "program_config", "strategy"]


def _softmax_gradient(y: Tensor, g: Tensor, dim: int, *, op: SoftmaxOp) -> Tensor:
    y, g = wide(y), wide(g)
    if op is SoftmaxOp.LOGSOFTMAX:
        return g - ttnn.exp(y) * ttnn.sum(g, dim, keepdim=True)
    return scaled(y * (g - ttnn.sum(g * y, dim, keepdim=True)), -1 if op is SoftmaxOp.SOFTMIN else 1)


equivalent(
    ttnn.moreh_softmax_backward, ttnn.moreh_softmin_backward, ttnn.moreh_logsoftmax_backward, ignores=_SOFTMAX_HINTS
)(_softmax_gradient)


@derivative(
    ttnn.softmax, ttnn.softmax_in_place, ttnn.moreh_softmax, ttnn.moreh_softmin, ttnn.moreh_logsoftmax,
    ignores=_SOFTMAX_HINTS,
)  # fmt: skip
def _softmax(g: Tensor, x: Tensor, *, dim: int, result: Tensor, op: SoftmaxOp = SoftmaxOp.SOFTMAX) -> Tensor:
    g, result = (shaped(each, x.spec.dims) for each in (g, result))
    if g.dtype is DataType.FLOAT32 or len(g.shape) < 2:
        return _softmax_gradient(result, g, dim, op=op)
    return ttnn.moreh_softmax_backward(result, g, dim % len(g.shape), op=op)


def _by_scores(g: Tensor, *, result: Tensor, scale: float | None = None, head_size: int | None = None) -> Tensor:
    factor = scale if scale is not None else 1 if head_size is None else head_size**-0.5
    return scaled(_softmax(g, result, dim=-1, result=result), factor)


def _by_mask(
    g: Tensor, x: Tensor, _: Any, mask: Tensor, *, result: Tensor, is_causal_mask: bool = True, causal_mask: bool = True
) -> Tensor:
    """The rows of a causal mask repeat down the scores. Of any other, only the first counts."""
    (*batch, height, width), (*lead, rows, columns) = (each.shape.to_rank(max(len(x.shape), 2)) for each in (x, mask))
    if columns < width:
        raise OpError("there is no gradient by a mask that is cut into rows; give it in tiles")
    rows = min(rows, height) if is_causal_mask and causal_mask else 1
    bands = shaped(_by_scores(g, result=result), (*batch, height // rows, rows, width))
    sums = summed_to(bands, (*lead, 1, rows, width))
    return in_corner(shaped(sums, (*lead, rows, width)), mask.spec.dims)


derivatives(
    [
        ttnn.scale_mask_softmax, ttnn.scale_mask_softmax_in_place, ttnn.scale_causal_mask_hw_dims_softmax_in_place,
        ttnn.transformer.attention_softmax, ttnn.transformer.attention_softmax_,
    ],
    _by_scores, None, _by_mask, ignores=_SOFTMAX_HINTS,
)  # fmt: skip
