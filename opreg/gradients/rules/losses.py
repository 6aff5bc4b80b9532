"""Losses."""

from __future__ import annotations

import functools
from typing import Any

from opreg.gradients.declaring import Function, derivative, equivalent
from opreg.gradients.tensors import filled, ttnn
from opreg.tensor import Tensor


def _distance(cost: Function, a: Tensor, b: Tensor, *, reduction: Any) -> Tensor:
    costs: Tensor = cost(a - b)
    mode = reduction.upper() if isinstance(reduction, str) else reduction.name
    return costs if mode == "NONE" else ttnn.mean(costs) if mode == "MEAN" else ttnn.sum(costs)


equivalent(ttnn.l1_loss)(functools.partial(_distance, ttnn.abs))
equivalent(ttnn.mse_loss)(functools.partial(_distance, ttnn.square))


@derivative(ttnn.moreh_nll_loss, as_given=True)
def _nll_loss(g: Tensor, x: Tensor, target: Tensor, reduction: str, **rest: Any) -> Tensor:
    into = filled(x, x.spec.dims, 0)
    if reduction == "none":
        return ttnn.moreh_nll_loss_unreduced_backward(target, g, input_grad_tensor=into, **rest)
    return ttnn.moreh_nll_loss_backward(target, g, reduction == "mean", input_grad_tensor=into, **rest)
