"""Layer and group normalisation, and their gradients.

Both standardise runs of consecutive elements, then scale and shift. They differ only in a `_Grouping`.
`compute_kernel_config` changes values only under card arithmetic, and never those of the gradients.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import only_required, required_flags, sum_to
from opreg.ops.backward.moreh.operands import ComputeConfig, Output, check_operands, require_fit
from opreg.ops.backward.moreh.programs import fits, program
from opreg.ops.rules import checks, normalizing
from opreg.ops.rules.card_norms import Normalizer, pieces, tiles_of
from opreg.ops.rules.card_reductions import sum_rows, sum_tiles, truncated
from opreg.ops.rules.checks import check_number, specs_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import engine_of, pack
from opreg.ops.rules.statistics import total
from opreg.tensor import TILE_SIZE, Array, DataType, Dims, Held, MemoryConfig, Tensor, TensorSpec, ceil_div
from opreg.tensor.packed import widened

_OUTPUTS = "output", "mean", "rstd"
_GRADIENTS = "input_grad", "gamma_grad", "beta_grad"


class _Grouping(NamedTuple):
    statistics: Dims  # the shape of the mean, with an element for each run
    run: int  # how many elements a run has
    affine: Dims  # the shape in which gamma and beta broadcast against the input
    tiles: int  # that a run lies in
    masks: tuple[bool, bool]  # whether those have padding below and on the right
    groups: int = 1  # runs that have a part each of gamma and beta, in turn
    pixels: int = 1  # elements that share one of theirs

    def rows(self, values: Array) -> Array:
        return values.reshape(math.prod(self.statistics), self.run)

    def by_element(self, parameter: Held | None) -> Held | None:
        """Gamma or beta, with an element for each of those of `groups` runs."""
        return parameter if parameter is None or self.pixels == 1 else widened(parameter).repeat(self.pixels)


def _layers(dims: Dims, normalized_dims: int) -> _Grouping:
    if normalized_dims not in range(1, len(dims) + 1):
        raise OpError(f"normalized_dims must be from 1 to the input's rank, {len(dims)}, got {normalized_dims}")
    run = dims[-normalized_dims:]
    return _Grouping(dims[:-normalized_dims], math.prod(run), run, *_in_tiles(run))


def _groups(dims: Dims, num_groups: int) -> _Grouping:
    if len(dims) < 2 or num_groups < 1 or dims[1] % num_groups:
        raise OpError(f"num_groups must divide dimension 1 of the input's shape, {list(dims)}, got {num_groups}")
    if len(dims) != 4:
        card_limit(f"input has shape {list(dims)}; the card takes rank 4")
    run = dims[1] // num_groups, *dims[2:]
    affine, pixels = (dims[1], *(1,) * len(dims[2:])), math.prod(dims[2:])
    return _Grouping((1, 1, dims[0], num_groups), math.prod(run), affine, *_in_tiles(run), num_groups, pixels)


def _in_tiles(run: Dims) -> tuple[int, tuple[bool, bool]]:
    *planes, height, width = TILE_SIZE if len(run) == 1 else 1, *run
    tiles = math.prod(planes) * ceil_div(height, TILE_SIZE) * ceil_div(width, TILE_SIZE)
    return tiles, (height % TILE_SIZE > 0, width % TILE_SIZE > 0)


def _shaped(arrays: Sequence[Any], specs: Sequence[TensorSpec | None]) -> list[Held | None]:
    return [None if spec is None else array.reshape(spec.dims) for array, spec in zip(arrays, specs, strict=True)]


def _card_mean(core: Normalizer, runs: Array) -> Array:
    """The card adds up a run's tiles, element by element, and reduces the one that results. A run may be a row."""
    if runs.ndim == 2:
        return core.written(
            sum_rows(core.engine, reduce(core.plus, pieces(runs).swapaxes(0, 1)), truncated(1 / runs.shape[1]))
        )
    tile = reduce(core.plus, tiles_of(runs).reshape(len(runs), -1, TILE_SIZE, TILE_SIZE).swapaxes(0, 1))
    return core.written(sum_tiles(core.engine, tile, truncated(runs[0].size ** -0.5), dtype=core.dtype))[..., None]


@cached_rule
def norm_plan(
    group: Callable[[Dims, int], _Grouping], count: int, inputs: Sequence[Any], out: Sequence[Output],
    required: Sequence[bool], config: ComputeConfig,
) -> Plan[list[TensorSpec | None]]:  # fmt: skip
    """A statistic exists if it is `required` or a tensor is given for it."""
    like, gamma, beta = inputs
    check_operands({"input": like, "gamma": gamma, "beta": beta}, out, config)
    flags, grouping = (True, *required_flags(required, 3)[1:]), group(like.dims, count)
    require_fit("gamma", gamma, grouping.affine)
    require_fit("beta", beta, grouping.affine)
    slots = zip(out, (None, grouping.statistics, grouping.statistics), flags, strict=True)
    specs = [each.spec(like, dims) if flag or each.given else None for each, dims, flag in slots]

    def kernel(eps: float, x: Held, *affine: Held | None) -> list[Held | None]:
        scale, shift = map(grouping.by_element, affine)
        statistics = np.full((2, math.prod(grouping.statistics)), np.nan, np.float32)
        y = normalizing.normalize(
            like.dtype, x, None, scale, shift, grouping.run, float(eps), True, grouping.groups, statistics
        )
        return _shaped([y, *statistics], specs)

    def card_kernel(_: Sequence[Run], eps: float, x: Held, *affine: Held | None) -> list[Held | None]:
        engine = engine_of(config if group is _layers else None, math_approx_mode=True)
        core = Normalizer(engine, DataType.FLOAT32 if engine.fp32_dest_acc_en else like.dtype)
        run = (
            (grouping.run,)
            if group is _layers and count == 1
            else (grouping.run // math.prod(like.dims[-2:]), *like.dims[-2:])
        )
        centred, mean, variance = core.moments(np.asarray(x).reshape(-1, *run), partial(_card_mean, core))
        factor = core.factor(variance, eps)
        scale, shift = (None if each is None else widened(each).reshape(grouping.affine) for each in affine)
        y = core.scaled(centred.reshape(like.dims), factor.repeat(grouping.run).reshape(like.dims), scale, shift)
        results: tuple[Any, ...] = y, mean, factor
        return _shaped([spec and pack(each, spec.dtype) for each, spec in zip(results, specs, strict=True)], specs)

    def steps(card: Card, *inputs: CardTensor | None) -> list[CardTensor]:
        is_layer, tiles, affine = group is _layers, grouping.tiles, bool(gamma) + bool(beta)
        blocks = (
            (2, 1) if is_layer and config and config.fp32_dest_acc_en else (4, 3, 2, 1) if is_layer else (8, 4, 2, 1)
        )
        block, results = (
            next(each for each in blocks if tiles % each == 0),
            [card.allocate(each) for each in specs if each],
        )
        stream = block * (2 if is_layer else 1)
        small, large = (
            program(
                "reduce", "LayerNorm" if is_layer else "GroupNorm", like, config if is_layer else None, count,
                input=held, constants=2 + sum(grouping.masks), gamma_and_beta=affine * stream, output=stream,
                statistics=len(results) - 1, sums=6 + centred + 2 * block * (affine > 0),
            )
            for held, centred in ((tiles, tiles + 1), (stream, 4 * block))
        )  # fmt: skip
        card.run(small if fits(card, small) else large, inputs, *results)
        return results

    is_modelled = like.dtype in (DataType.BFLOAT16, DataType.FLOAT32)
    return Plan(specs, kernel, steps, packed=True, card_kernel=card_kernel if is_modelled else None)


def _forward_golden(
    group: Callable[[Dims, int], _Grouping], x: Array, count: int, eps: float, gamma: Array | None, beta: Array | None,
    mean: Array | None, rstd: Array | None, are_required_outputs: Sequence[bool] = (True, False, False),
) -> list[Array | None]:  # fmt: skip
    grouping, out = group(x.shape, count), (mean, rstd)
    rows = grouping.rows(x.astype(np.float64)).T
    moments = rows.mean(0), 1 / np.sqrt(rows.var(0) + eps)
    scale, shift = (fill if each is None else each.reshape(grouping.affine) for each, fill in ((gamma, 1), (beta, 0)))
    y = ((rows - moments[0]) * moments[1]).T.reshape(x.shape) * scale + shift
    return [y] + [
        each.reshape(given.shape) if given is not None else each.reshape(grouping.statistics) if flag else None
        for each, given, flag in zip(moments, out, are_required_outputs[1:], strict=True)
    ]


@register_operation("ttnn.moreh_layer_norm", golden=partial(_forward_golden, _layers), pure=True, writes=_OUTPUTS)
def moreh_layer_norm(
    input: Tensor, normalized_dims: int, eps: float = 1e-5, gamma: Tensor | None = None, beta: Tensor | None = None,
    *, output: Tensor | None = None, mean: Tensor | None = None, rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """Normalise over the last `normalized_dims` dimensions: `[output, mean, rstd]`.

    The mean and the reciprocal standard deviation are `None` unless tensors are given for them.
    """
    check_number("eps", eps)
    inputs, out = [input, gamma, beta], [output, mean, rstd]
    flags, outputs = (True, False, False), tuple(map(Output.of, _OUTPUTS, out, (memory_config, None, None)))
    plan = norm_plan(_layers, normalized_dims, specs_of(inputs), outputs, flags, compute_kernel_config)
    return launch_plan(plan, inputs, out=out, args=[eps])


@register_operation("ttnn.moreh_group_norm", golden=partial(_forward_golden, _groups), pure=True, writes=_OUTPUTS)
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
    check_number("eps", eps)
    inputs, out = [input, gamma, beta], [output, mean, rstd]
    configs = memory_config, mean_memory_config or memory_config, rstd_memory_config or memory_config
    outputs = tuple(map(Output.of, _OUTPUTS, out, configs))
    plan = norm_plan(_groups, num_groups, specs_of(inputs), outputs, are_required_outputs, compute_kernel_config)
    return launch_plan(plan, inputs, out=out, args=[eps])


@cached_rule
def norm_grad_plan(
    group: Callable[[Dims, int], _Grouping], count: int, inputs: Sequence[Any], out: Sequence[Output],
    required: Sequence[bool], config: ComputeConfig,
) -> Plan[list[TensorSpec | None]]:  # fmt: skip
    grad, like, *statistics, gamma = inputs
    check_operands(dict(zip(("output_grad", "input", "mean", "rstd", "gamma"), inputs, strict=True)), out, config)
    flags, grouping = required_flags(required, 3), group(like.dims, count)
    checks.require_shape("output_grad", grad, *like.dims)
    for name, each in zip(("mean", "rstd"), statistics, strict=True):
        if each.volume != math.prod(grouping.statistics):
            raise OpError(f"{name} has shape {list(each.dims)}, and must be as large as {list(grouping.statistics)}")
    require_fit("gamma", gamma, grouping.affine)
    affine = (1, 1, 1, *(size for size in grouping.affine if size != 1))[-max(len(like.dims), 1) :]
    slots = zip(out, (None, affine, affine), flags, strict=True)
    specs = [each.spec(grad, dims) if flag else None for each, dims, flag in slots]

    def kernel(g: Held, x: Held, mean: Held, rstd: Held, scale: Held | None) -> list[Held | None]:
        statistics, of_affine = np.array([widened(mean).ravel(), widened(rstd).ravel()], np.float32), any(specs[1:])
        of_x, parts = normalizing.normalize_gradient(
            specs[0].dtype if specs[0] else None,
            g,
            x,
            statistics,
            grouping.by_element(scale),
            grouping.groups,
            of_affine,
        )
        bands = parts.shape[1] // grouping.groups
        sums = total(parts.reshape(2, bands, math.prod(grouping.affine) * of_affine, grouping.pixels), (1, 3))
        return _shaped([of_x, *sums], specs)

    def steps(card: Card, *inputs: CardTensor | None) -> list[CardTensor]:
        name, compute = ("LayerNormBackward", config) if group is _layers else ("GroupNormBackward", None)
        results = []
        if specs[0]:
            tiles = {"inputs": 4 + bool(gamma), "constants": 3 + 2 * any(grouping.masks), "input_grad": 1}
            small, large = (
                program("reduce", f"{name}InputGrad", grad, compute, count, **tiles, sums=sums)
                for sums in (2 * grouping.tiles + 6, 7)
            )
            results.append(card.run(small if fits(card, small) else large, inputs, specs[0]))
        if sums := [card.allocate(each) for each in specs[1:] if each]:
            masks, outputs = sum(grouping.masks), len(sums)
            if group is _layers:
                masks, outputs = count == 1 and (1, *like.dims)[-2] % TILE_SIZE > 0, 2
            tiles = {"inputs": 4, "constants": 1 + masks, "outputs": outputs, "sums": 6}
            card.run(program("reduce", f"{name}GammaBetaGrad", grad, compute, count, **tiles), inputs, *sums)
        return results + sums

    return Plan(specs, kernel, steps, packed=True)


def _backward_golden(
    group: Callable[[Dims, int], _Grouping], g: Array, x: Array, mean: Array, rstd: Array, count: int,
    gamma: Array | None, input_grad: Array | None, gamma_grad: Array | None, beta_grad: Array | None,
    are_required_outputs: Sequence[bool] = (),
) -> list[Array | None]:  # fmt: skip
    """By the chain rule through the variance and the mean, as in the paper that introduced batch normalisation."""
    grouping, out = group(x.shape, count), (gamma_grad, beta_grad)
    wanted = are_required_outputs or [each is not None for each in (input_grad, *out)]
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


@register_operation(
    "ttnn.moreh_layer_norm_backward", golden=partial(_backward_golden, _layers), pure=True, writes=_GRADIENTS
)
def moreh_layer_norm_backward(
    output_grad: Tensor, input: Tensor, mean: Tensor, rstd: Tensor, normalized_dims: int,
    *, gamma: Tensor | None = None, input_grad: Tensor | None = None, gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None, memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of the input, gamma and beta that tensors are given for, and `None` for the others."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    inputs, out = [output_grad, input, mean, rstd, gamma], [input_grad, gamma_grad, beta_grad]
    flags, outputs = [each is not None for each in out], tuple(map(Output.of, _GRADIENTS, out, [None] * 3))
    plan = norm_grad_plan(_layers, normalized_dims, specs_of(inputs), outputs, flags, compute_kernel_config)
    return launch_plan(plan, inputs, out=out)


@register_operation(
    "ttnn.moreh_group_norm_backward", golden=partial(_backward_golden, _groups), pure=True, writes=_GRADIENTS
)
def moreh_group_norm_backward(
    output_grad: Tensor, input: Tensor, mean: Tensor, rstd: Tensor, num_groups: int,
    *, are_required_outputs: Sequence[bool] = (True, False, False), gamma: Tensor | None = None,
    input_grad: Tensor | None = None, gamma_grad: Tensor | None = None, beta_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None, gamma_grad_memory_config: MemoryConfig | None = None,
    beta_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of the input, gamma and beta, with `None` for one that is not required."""
    inputs, out = [output_grad, input, mean, rstd, gamma], [input_grad, gamma_grad, beta_grad]
    configs = input_grad_memory_config, gamma_grad_memory_config, beta_grad_memory_config
    outputs = tuple(map(Output.of, _GRADIENTS, out, configs))
    plan = norm_grad_plan(_groups, num_groups, specs_of(inputs), outputs, are_required_outputs, compute_kernel_config)
    return launch_plan(plan, inputs, out=out)
