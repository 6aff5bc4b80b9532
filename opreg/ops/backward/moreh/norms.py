"""Layer and group normalisation, and their gradients. `compute_kernel_config` is a speed hint to all of them.

Both standardise runs of consecutive elements, then scale and shift. They differ only in a `_Grouping`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import only_required, require_shape, required_flags, sum_to
from opreg.ops.backward.moreh.operands import check_operands, require_fit, require_volume, result_spec
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_number, present
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import Array, Dims, MemoryConfig, Tensor, TensorSpec

Outputs = list[Tensor | None]


class _Grouping(NamedTuple):
    statistics: Dims  # the shape of the mean, with an element for each run
    run: int  # how many elements a run has
    affine: Dims  # the shape in which gamma and beta broadcast against the input

    def rows(self, values: Array) -> Array:
        return values.reshape(math.prod(self.statistics), self.run)


def _layers(dims: Dims, normalized_dims: int) -> _Grouping:
    if normalized_dims not in range(1, len(dims) + 1):
        raise OpError(f"normalized_dims must be from 1 to the input's rank, {len(dims)}, got {normalized_dims}")
    return _Grouping(dims[:-normalized_dims], math.prod(dims[-normalized_dims:]), dims[-normalized_dims:])


def _groups(dims: Dims, num_groups: int) -> _Grouping:
    if len(dims) < 2 or num_groups < 1 or dims[1] % num_groups:
        raise OpError(f"num_groups must divide dimension 1 of the input's shape, {list(dims)}, got {num_groups}")
    if len(dims) != 4:
        card_limit(f"input has shape {list(dims)}; the card takes rank 4")
    return _Grouping((1, 1, dims[0], num_groups), math.prod(dims[1:]) // num_groups, (dims[1], *(1,) * len(dims[2:])))


def _shaped(arrays: Sequence[Array], specs: Sequence[TensorSpec | None]) -> list[Array | None]:
    return [None if spec is None else array.reshape(spec.dims) for array, spec in zip(arrays, specs, strict=True)]


def _forward(
    grouping: _Grouping, input: Tensor, eps: float, gamma: Tensor | None, beta: Tensor | None,
    wanted: Sequence[bool], out: Outputs, configs: Sequence[MemoryConfig | None],
) -> Outputs:  # fmt: skip
    check_number("eps", eps)
    require_fit("gamma", gamma, grouping.affine)
    require_fit("beta", beta, grouping.affine)
    slots = zip(("output", "mean", "rstd"), out, configs, (None, *[grouping.statistics] * 2), wanted, strict=True)
    specs = [
        result_spec(name, given, input.spec, config, dims) if flag else None
        for name, given, config, dims, flag in slots
    ]
    steps = [step for step, tensor in ((np.multiply, gamma), (np.add, beta)) if tensor is not None]

    def kernel(x: Array, *affine: Array) -> list[Array | None]:
        rows = grouping.rows(x)
        mean = rows.sum(1, np.float64, keepdims=True) / grouping.run
        centred = rows - mean
        rstd = (np.square(centred).sum(1, keepdims=True) / grouping.run + eps) ** -0.5
        y = (centred * rstd).reshape(x.shape)
        for step, operand in zip(steps, affine, strict=True):
            step(y, operand.reshape(grouping.affine), out=y)
        return _shaped([y, mean, rstd], specs)

    return launch_op(kernel, present(input, gamma, beta), specs, out=out)


def _backward(
    grouping: _Grouping, inputs: dict[str, Tensor], gamma: Tensor | None,
    wanted: Sequence[bool], out: dict[str, Tensor | None], configs: Sequence[MemoryConfig | None],
) -> Outputs:  # fmt: skip
    like = inputs["input"].spec
    require_shape("output_grad", inputs["output_grad"], like.dims)
    require_volume("mean", inputs["mean"], grouping.statistics)
    require_volume("rstd", inputs["rstd"], grouping.statistics)
    require_fit("gamma", gamma, grouping.affine)
    affine = (1, 1, 1, *(size for size in grouping.affine if size != 1))[-max(len(like.dims), 1) :]
    slots = zip(out.items(), configs, (None, affine, affine), wanted, strict=True)
    specs = [
        result_spec(name, given, like, config, dims) if flag else None for (name, given), config, dims, flag in slots
    ]

    def kernel(g: Array, x: Array, mean: Array, rstd: Array, *scale: Array) -> list[Array | None]:
        rstd = rstd.reshape(-1, 1).astype(np.float64)
        standard = (grouping.rows(x) - mean.reshape(-1, 1)) * rstd
        inner = grouping.rows(g * scale[0].reshape(grouping.affine) if scale else g)
        along_mean, along_spread = (
            each.sum(1, np.float64, keepdims=True) / grouping.run for each in (inner, inner * standard)
        )
        of_x = rstd * (inner - along_mean - standard * along_spread)
        return _shaped(
            [of_x, sum_to(g * standard.reshape(g.shape), grouping.affine), sum_to(g, grouping.affine)], specs
        )

    return launch_op(kernel, present(*inputs.values(), gamma), specs, out=list(out.values()))


def _forward_golden(
    grouping: _Grouping, x: Array, eps: float, gamma: Array | None, beta: Array | None,
    wanted: Sequence[bool], out: Sequence[Array | None],
) -> list[Array | None]:  # fmt: skip
    rows = grouping.rows(x.astype(np.float64)).T
    mean, rstd = rows.mean(0), 1 / np.sqrt(rows.var(0) + eps)
    y = ((rows - mean) * rstd).T.reshape(x.shape)
    y = y * (1 if gamma is None else gamma.reshape(grouping.affine)) + (
        0 if beta is None else beta.reshape(grouping.affine)
    )
    statistics = [
        each.reshape(grouping.statistics if given is None else given.shape)
        for each, given in zip((mean, rstd), out, strict=True)
    ]
    return only_required(wanted, [y, *statistics])


def _backward_golden(
    grouping: _Grouping, g: Array, x: Array, mean: Array, rstd: Array, gamma: Array | None,
    wanted: Sequence[bool], out: Sequence[Array | None],
) -> list[Array | None]:  # fmt: skip
    """By the chain rule through the variance and the mean, as in the paper that introduced batch normalisation."""
    g, rstd = g.astype(np.float64), rstd.ravel().astype(np.float64)
    centred = grouping.rows(x).T - mean.ravel()
    of_standard = grouping.rows(g if gamma is None else g * gamma.reshape(grouping.affine)).T
    of_variance = -0.5 * rstd**3 * (of_standard * centred).sum(0)
    of_x = of_standard * rstd + (2 * centred * of_variance - rstd * of_standard.sum(0)) / grouping.run
    sums = [sum_to(each, grouping.affine) for each in (g * (centred * rstd).T.reshape(x.shape), g)]
    shaped = [
        each.reshape((1, 1, 1, -1) if given is None else given.shape) for each, given in zip(sums, out, strict=True)
    ]
    return only_required(wanted, [of_x.T.reshape(x.shape), *shaped])


def _layer_norm_golden(
    input: Array, normalized_dims: int, eps: float, gamma: Array | None, beta: Array | None,
    mean: Array | None, rstd: Array | None,
) -> list[Array | None]:  # fmt: skip
    wanted = True, mean is not None, rstd is not None
    return _forward_golden(_layers(input.shape, normalized_dims), input, eps, gamma, beta, wanted, (mean, rstd))


@register_operation("ttnn.moreh_layer_norm", golden=_layer_norm_golden, pure=True)
def moreh_layer_norm(
    input: Tensor, normalized_dims: int, eps: float = 1e-5, gamma: Tensor | None = None, beta: Tensor | None = None,
    *, output: Tensor | None = None, mean: Tensor | None = None, rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """Normalise over the last `normalized_dims` dimensions: `[output, mean, rstd]`.

    The mean and the reciprocal standard deviation are `None` unless tensors are given for them.
    """
    out = {"output": output, "mean": mean, "rstd": rstd}
    check_operands({"input": input, "gamma": gamma, "beta": beta, **out}, compute_kernel_config)
    grouping, wanted = _layers(input.spec.dims, normalized_dims), (True, mean is not None, rstd is not None)
    return _forward(grouping, input, eps, gamma, beta, wanted, list(out.values()), (memory_config, None, None))


def _layer_norm_backward_golden(
    g: Array, x: Array, mean: Array, rstd: Array, normalized_dims: int, gamma: Array | None,
    input_grad: Array | None, gamma_grad: Array | None, beta_grad: Array | None,
) -> list[Array | None]:  # fmt: skip
    wanted = [each is not None for each in (input_grad, gamma_grad, beta_grad)]
    return _backward_golden(_layers(x.shape, normalized_dims), g, x, mean, rstd, gamma, wanted, (gamma_grad, beta_grad))


@register_operation("ttnn.moreh_layer_norm_backward", golden=_layer_norm_backward_golden, pure=True)
def moreh_layer_norm_backward(
    output_grad: Tensor, input: Tensor, mean: Tensor, rstd: Tensor, normalized_dims: int,
    *, gamma: Tensor | None = None, input_grad: Tensor | None = None, gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of the input, gamma and beta that tensors are given for, and `None` for the others."""
    inputs = {"output_grad": output_grad, "input": input, "mean": mean, "rstd": rstd}
    out = {"input_grad": input_grad, "gamma_grad": gamma_grad, "beta_grad": beta_grad}
    check_operands({**inputs, "gamma": gamma, **out}, compute_kernel_config)
    checks.hint("memory_config", memory_config, MemoryConfig)
    wanted = [tensor is not None for tensor in out.values()]
    return _backward(_layers(input.spec.dims, normalized_dims), inputs, gamma, wanted, out, [None] * 3)


def _group_norm_golden(
    input: Array, num_groups: int, eps: float, gamma: Array | None, beta: Array | None,
    are_required_outputs: Sequence[bool], mean: Array | None, rstd: Array | None,
) -> list[Array | None]:  # fmt: skip
    wanted = True, are_required_outputs[1] or mean is not None, are_required_outputs[2] or rstd is not None
    return _forward_golden(_groups(input.shape, num_groups), input, eps, gamma, beta, wanted, (mean, rstd))


@register_operation("ttnn.moreh_group_norm", golden=_group_norm_golden, pure=True)
def moreh_group_norm(
    input: Tensor, num_groups: int, eps: float = 1e-5, gamma: Tensor | None = None, beta: Tensor | None = None,
    *, are_required_outputs: Sequence[bool] = (True, False, False), output: Tensor | None = None,
    mean: Tensor | None = None, rstd: Tensor | None = None, memory_config: MemoryConfig | None = None,
    mean_memory_config: MemoryConfig | None = None, rstd_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """Normalise each group of channels of an NCHW tensor: `[output, mean, rstd]`.

    The output is always there. A statistic is `None` unless it is required or a tensor is given for it.
    """
    out = {"output": output, "mean": mean, "rstd": rstd}
    check_operands({"input": input, "gamma": gamma, "beta": beta, **out}, compute_kernel_config)
    _, wants_mean, wants_rstd = required_flags(are_required_outputs, 3)
    wanted = True, wants_mean or mean is not None, wants_rstd or rstd is not None
    configs = memory_config, mean_memory_config, rstd_memory_config
    return _forward(_groups(input.spec.dims, num_groups), input, eps, gamma, beta, wanted, list(out.values()), configs)


def _group_norm_backward_golden(
    g: Array, x: Array, mean: Array, rstd: Array, num_groups: int, are_required_outputs: Sequence[bool],
    gamma: Array | None, gamma_grad: Array | None, beta_grad: Array | None,
) -> list[Array | None]:  # fmt: skip
    grouping = _groups(x.shape, num_groups)
    return _backward_golden(grouping, g, x, mean, rstd, gamma, are_required_outputs, (gamma_grad, beta_grad))


@register_operation("ttnn.moreh_group_norm_backward", golden=_group_norm_backward_golden, pure=True)
def moreh_group_norm_backward(
    output_grad: Tensor, input: Tensor, mean: Tensor, rstd: Tensor, num_groups: int,
    *, are_required_outputs: Sequence[bool] = (True, False, False), gamma: Tensor | None = None,
    input_grad: Tensor | None = None, gamma_grad: Tensor | None = None, beta_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None, gamma_grad_memory_config: MemoryConfig | None = None,
    beta_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of the input, gamma and beta, with `None` for one that is not required."""
    inputs = {"output_grad": output_grad, "input": input, "mean": mean, "rstd": rstd}
    out = {"input_grad": input_grad, "gamma_grad": gamma_grad, "beta_grad": beta_grad}
    check_operands({**inputs, "gamma": gamma, **out}, compute_kernel_config)
    configs = input_grad_memory_config, gamma_grad_memory_config, beta_grad_memory_config
    wanted = required_flags(are_required_outputs, 3)
    return _backward(_groups(input.spec.dims, num_groups), inputs, gamma, wanted, out, configs)
