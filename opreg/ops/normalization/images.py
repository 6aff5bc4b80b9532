"""Norms of images in [N, C, H, W]: by channel across the batch, by image, and as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.errors import OpError
from opreg.ops.normalization import on_card
from opreg.ops.normalization.engine import tile_of
from opreg.ops.programs import elementwise, memory, reductions, shapes
from opreg.ops.rules import checks, normalizing, placement
from opreg.ops.rules.buffers import BFLOAT16_TILE
from opreg.ops.rules.card_elementwise import typecast
from opreg.ops.rules.checks import MATH_FLOATS, spec_of, specs_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.ops.rules.shards import interleaved
from opreg.ops.rules.statistics import Axes, moments
from opreg.tensor import Array, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec, quantize
from opreg.tensor.packed import widened

Compute = DeviceComputeKernelConfig | None

_ACROSS_BATCH = (0, 2, 3)
_FLOATS = DataType.BFLOAT16, DataType.FLOAT32


def _check_batch_operand(name: str, spec: TensorSpec) -> None:
    checks.require_tiled(name, spec, _FLOATS)
    checks.require_interleaved(name, spec)


def _mixing(name: str, read: dict[str, TensorSpec | None], written: list[TensorSpec | None], scratch: int) -> Run:
    """A program that buffers two tiles of everything. It works in its widest dtype, and then narrows what it writes."""
    inputs = {each: tile_of(spec) or BFLOAT16_TILE for each, spec in read.items()}
    work = max(inputs.values())
    outputs = sum(work + tile_of(spec) * (tile_of(spec) < work) if spec else BFLOAT16_TILE for spec in written)
    tiles = {**inputs, "output": outputs, "intermediates": scratch * work}
    return Run("map", name, {each: 2 * tile for each, tile in tiles.items()})


def _batch_statistics(
    card: Card, x: CardTensor, running: list[CardTensor | None], config: MemoryConfig, compute: Compute
) -> tuple[CardTensor, CardTensor]:
    """The batch's mean and variance, towards which the running ones are moved."""

    def mean_of(x: CardTensor) -> CardTensor:
        return _mean(card, _mean(card, x, (2, 3), config, compute), (0,), config, compute)

    mean = mean_of(x)
    mean_square = mean_of(_unary(card, x, "square", config))
    var = elementwise.binary(card, mean_square, _unary(card, mean, "square", config), mean.spec, config="subtract")
    old = [each.spec if each else None for each in running]
    read = {"mean": mean.spec, "variance": var.spec, "unused": mean.spec, "old mean": old[0], "old variance": old[1]}
    card.run(_mixing("RunningStatistics", read, old, 5), [mean, var, *running], mean.spec)
    return mean, var


def _mean(card: Card, x: CardTensor, axes: Axes, config: MemoryConfig, compute: Compute = None) -> CardTensor:
    out = reductions.tiles_of(x.spec, reductions.kept(x.spec.dims, axes), config)
    if out.dtype.is_block_float and x.spec.padded_shape != x.spec.dims:  # it is widened to have its padding filled
        out = out.replace(dtype=DataType.BFLOAT16)
    return reductions.reduce(card, x, axes, out, "mean", compute=compute)


def _unary(card: Card, x: CardTensor, name: str, config: MemoryConfig | None) -> CardTensor:
    return elementwise.unary(card, x, placement.output_spec(x.spec, config), config=name)


@cached_rule
def batch_norm_plan(
    x: TensorSpec,
    parameters: tuple[TensorSpec | None, ...],
    training: bool,
    memory_config: MemoryConfig | None,
    config: DeviceComputeKernelConfig | None,
    given_output: TensorSpec | None,
) -> Plan[tuple[TensorSpec, TensorSpec | None, TensorSpec | None]]:
    """Its outputs are the result and, in training, the running mean and variance."""
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    checks.require_rank("input", x, "N", "C", "H", "W")
    _check_batch_operand("input", x)
    if not training and None in parameters[:2]:
        raise OpError("running_mean and running_var are both needed unless training is True")
    per_channel, narrow = (1, x.dims[1], 1, 1), config is not None and not config.fp32_dest_acc_en
    for name, spec in zip(("running_mean", "running_var", "weight", "bias"), parameters, strict=True):
        if spec:
            if spec.dims != per_channel:
                refusal = f"{name} has shape {list(spec.dims)}, and must be {list(per_channel)}"
                if spec.volume != per_channel[1]:
                    raise OpError(refusal)
                card_limit(refusal)
            _check_batch_operand(name, spec)
            checks.require_dtype(f"beside the other parameters, {name}", spec, [next(filter(None, parameters)).dtype])

    def card_kernel(runs: Sequence[Run], eps: float, momentum: float, values: Held, *given: Any) -> list[Array | None]:
        is_wide = any(each and each.dtype is DataType.FLOAT32 for each in (x, *parameters))
        core = on_card.normalizer(config, float32=True)._replace(dtype=DataType.FLOAT32 if is_wide else x.dtype)
        read: list[Any] = [None if each is None else widened(each).reshape(per_channel) for each in given]
        batch = on_card.batch_moments(runs, config, widened(values), x.dtype) if training else read[:2]
        result = on_card.batch_norm(core, widened(values), batch[0], batch[1], read[2], read[3], eps)
        running = (
            pack(on_card.moved(core, old, new, momentum), spec.dtype).reshape(spec.dims) if training and spec else None
            for old, new, spec in zip(read, batch, parameters, strict=False)
        )
        return [typecast(core.written(result), core.dtype, (given_output or x).dtype), *running]

    def kernel(eps: float, momentum: float, values: Held, *given: Held | None) -> list[Held | None]:
        def moved(old: Array | None, new: Array) -> Array | None:
            if old is None or not training:
                return None
            result = (1 - momentum) * old + momentum * new.reshape(old.shape)
            return quantize(result, DataType.BFLOAT16) if narrow else result

        old_mean, old_var, gamma, beta = map(widened, given)
        mean, var = moments(values, _ACROSS_BATCH) if training else (old_mean, old_var)
        factor = (1 if gamma is None else gamma.ravel()) / np.sqrt(var.ravel() + np.float64(eps))
        terms = [np.reshape(each, (-1, 1)) for each in (mean, factor, 1, -0.0 if beta is None else beta)]
        result = normalizing.standardize(
            DataType.BFLOAT16 if narrow else x.dtype, values, x.dims[2] * x.dims[3], 1, terms
        )
        return [result, moved(old_mean, mean), moved(old_var, var)]

    def steps(card: Card, x: CardTensor, *given: CardTensor | None) -> list[CardTensor | None]:
        mean, var, weight, bias = given
        running = [mean, var] if training else []
        if not x.spec.volume:
            return [memory.clone(card, x, output), *running]
        if training:
            mean, var = _batch_statistics(card, x, running, interleaved(output.memory_config), config)
        read = {"input": x, "mean": mean, "variance": var, "weight": weight, "bias": bias}
        run = _mixing(
            "BatchNormOperation",
            {name: each.spec if each else None for name, each in read.items()},
            [given_output or output],
            3,
        )
        return [card.run(run, read.values(), given_output or output), *running]

    output = placement.output_spec(x, memory_config)
    specs = (output, parameters[0], parameters[1]) if training else (output, None, None)
    return Plan(specs, kernel, steps, packed=True, card_kernel=card_kernel if x.dtype in _FLOATS else None)


def _batch_golden(
    input: Array, *, running_mean: Any, running_var: Any, training: bool, eps: float, weight: Any, bias: Any
) -> Any:
    x = input.astype(np.float64)
    mean, var = (x.mean(_ACROSS_BATCH), x.var(_ACROSS_BATCH)) if training else (running_mean, running_var)
    given = mean, var, 1 if weight is None else weight, 0 if bias is None else bias
    mean, var, weight, bias = (np.reshape(each, (-1, 1, 1)) for each in given)
    return (x - mean) / np.sqrt(var + eps) * weight + bias


@register_operation(
    "ttnn.batch_norm", golden=_batch_golden, pure=True, writes=("running_mean", "running_var", "output")
)
def batch_norm(
    input: Tensor,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
    eps: float = 1e-05,
    momentum: float = 0.1,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for each channel. The parameters are [1, C, 1, 1].

    In training the batch's own mean and uncorrected variance are used, and the running ones move towards them by
    `momentum`, in place. A `compute_kernel_config` without `fp32_dest_acc_en` leaves every result the precision of
    bfloat16.
    """
    parameters, outs = (running_mean, running_var, weight, bias), (output, running_mean, running_var)
    plan = batch_norm_plan(
        input.spec, specs_of(parameters), training, memory_config, compute_kernel_config, spec_of(output)
    )
    return launch_plan(plan, [input, *parameters], out=outs, args=[eps, momentum])[0]


def _standardize(card: Card, x: CardTensor, config: MemoryConfig | None) -> CardTensor:
    mean = _mean(card, x, (2, 3), x.spec.memory_config)
    buffers = {"input": 2 * tile_of(x.spec), "mean": 2 * tile_of(mean.spec), "output": 2 * tile_of(x.spec)}
    spec = placement.output_spec(x.spec, layout=Layout.TILE)
    centred = card.run(Run("map", "BcastDeviceOperation", buffers), [reductions.tiled(card, x), mean], spec)
    spec = placement.output_spec(spec, config)
    var = _mean(card, _unary(card, centred, "square", config), (2, 3), spec.memory_config)
    spread = _unary(card, var, "sqrt", None)
    del var
    return elementwise.binary(card, centred, _unary(card, spread, "reciprocal", None), spec, config="multiply")


@cached_rule
def standardize_plan(x: TensorSpec, axes: Axes, memory_config: MemoryConfig | None) -> Plan:
    checks.require_rank("input_tensor", x, "N", "C", "H", "W")
    checks.require_dtype("input_tensor", x, MATH_FLOATS)
    if len(axes) == 4 and x.dtype.is_block_float and x.dims[0] * x.dims[1] > 1:
        card_warning(f"input_tensor is {x.dtype.label}, which the card takes only as one image of one channel")
    spec = placement.output_spec(x, memory_config, layout=Layout.TILE)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        """For the whole tensor, the card first sets the images side by side, padding and all."""
        batch, channels, height, width = x.spec.padded_shape
        if len(axes) == 2 or not x.spec.volume:
            return _standardize(card, x, memory_config)
        wide = x.spec.replace(
            shape=(1, 1, height, batch * channels * width), memory_config=interleaved(x.spec.memory_config)
        )
        if batch * channels == 1:
            return _standardize(card, x.view(wide), interleaved(spec.memory_config)).view(spec)
        result = _standardize(card, shapes.reshape_on_device(card, x, wide), interleaved(spec.memory_config))
        return shapes.reshape_on_device(card, result, spec)

    def kernel(values: Array) -> Any:
        mean, variance = moments(values, axes)
        return (values - mean) / np.sqrt(variance)

    def card_kernel(runs: Sequence[Run], values: Array) -> Array:
        if len(axes) == 2:
            return on_card.standardize_images(runs, values, x.dtype)
        return on_card.standardize_images(runs, values.reshape(1, 1, x.dims[2], -1), x.dtype).reshape(x.dims)

    return Plan(spec, kernel, steps, card_kernel=card_kernel if x.dtype in MATH_FLOATS else None)


def _standard_golden(x: Array, axis: Any) -> Any:
    return (x - x.mean(axis, np.float64, keepdims=True)) / x.std(axis, np.float64, keepdims=True)


@register_operation("ttnn.normalize_hw", golden=lambda x: _standard_golden(x, (2, 3)), pure=True, writes=())
def normalize_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each image less its mean, over its uncorrected standard deviation."""
    return launch_plan(standardize_plan(input_tensor.spec, (2, 3), memory_config), [input_tensor])


@register_operation("ttnn.normalize_global", golden=lambda x: _standard_golden(x, None), pure=True, writes=())
def normalize_global(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The whole tensor less its mean, over its uncorrected standard deviation."""
    return launch_plan(standardize_plan(input_tensor.spec, (0, 1, 2, 3), memory_config), [input_tensor])
