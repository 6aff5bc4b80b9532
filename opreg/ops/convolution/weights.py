"""Weights and biases in the form that a convolution reads: a matrix with a column for each output channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, card_limit, card_warning, launch_plan, register_operation
from opreg.device import Kernel, MeshDevice
from opreg.device.chips import Chip
from opreg.errors import OpError
from opreg.ops.convolution import on_card
from opreg.ops.convolution.blocks import Problem, choose_blocks
from opreg.ops.convolution.configs import Conv2dConfig, Op2DSliceConfig
from opreg.ops.convolution.conv_layout import folded, in_slice, is_sliced, place_in_l1, slicer
from opreg.ops.convolution.conv_steps import parameter_specs
from opreg.ops.host.transfer import staged
from opreg.ops.rules.checks import hint, require_dtype, require_layout
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.members import spelled_out
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import HEIGHT, WIDTH, interleaved
from opreg.ops.rules.windows import Window, per_axis, window_of
from opreg.tensor import (
    FLOATS,
    TILE_SIZE,
    Array,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    integers,
)
from opreg.tensor.packed import dense, room, turned
from opreg.trees import register_leaf


@register_leaf
class Filters(NamedTuple):
    """The sizes of a convolution's weight, and how it is given."""

    in_channels: int
    out_channels: int
    groups: int
    height: int
    width: int
    transposed: bool = False  # IOHW, where a convolution's is OIHW
    mirror: bool = False  # the kernel is yet to be flipped, as a transposed convolution needs

    @property
    def dims(self) -> Dims:
        """The prepared shape. Its rows run over the kernel's height, its width and the channels of one group."""
        return 1, 1, self.height * self.width * self.in_channels // self.groups, self.out_channels

    def check(self, dims: Dims) -> None:
        first, second = (self.in_channels, self.out_channels)[:: 1 if self.transposed else -1]
        wanted = first, second // self.groups, self.height, self.width
        if len(dims) in (3, 4) and [size for size in dims[2:] if size != 1] == [s for s in wanted[2:] if s != 1]:
            outputs = dims[self.transposed]
            # Models pad an image's channels for the card and leave the weight as it is, or the reverse.
            if dims[:2] == wanted[:2] or (self.groups == 1 and outputs >= self.out_channels):
                return
        raise OpError(
            f"weight_tensor has shape {list(dims)}, and the arguments call for {list(wanted)} "
            f"({'IOHW' if self.transposed else 'OIHW'}), or {list(self.dims)} if it is prepared"
        )

    def arranged(self, weight: Held, spec: TensorSpec) -> Held:
        """The prepared form of a weight, which may have other channels than these."""
        outputs, inputs = spec.dims[:2]
        if self.transposed:
            outputs, inputs = inputs * self.groups, outputs // self.groups
            weight = weight.reshape(self.groups, inputs, outputs // self.groups, self.height * self.width).swapaxes(
                1, 2
            )
        filters = dense(weight.reshape(outputs, self.height * self.width * inputs))
        columns = turned(filters, -2, room(filters.shape[::-1], spec.dtype))
        by_tap = columns.reshape(inputs, self.height * self.width, outputs).swapaxes(0, 1)
        return self.fitted(by_tap[::-1] if self.mirror else by_tap)

    def fitted(self, by_tap: Held) -> Held:
        """The prepared form of `[taps, inputs, outputs]`, with extra channels dropped and missing ones zero."""
        return resized(by_tap, (len(by_tap), self.in_channels // self.groups, self.out_channels)).reshape(self.dims)


def filters_of(window: Window, out_channels: int, groups: int) -> Filters:
    out_channels, groups = integers((out_channels, groups), "out_channels and groups")
    groups = groups or 1  # the card only asks whether there are several, and models pass 0
    if min(out_channels, groups) < 1 or window.channels % groups or out_channels % groups:
        raise OpError(
            f"groups is {groups}, and must divide in_channels and out_channels, "
            f"which are {window.channels} and {out_channels}; each must be at least 1"
        )
    return Filters(window.channels, out_channels, groups, window.down.kernel, window.across.kernel)


class Options(NamedTuple):
    """The keywords that every kind of convolution has."""

    dtype: DataType | None
    conv_config: Conv2dConfig | None
    compute_config: DeviceComputeKernelConfig | None
    memory_config: MemoryConfig | None
    slice_config: Op2DSliceConfig | None


def problem_of(
    x: TensorSpec, window: Window, filters: Filters, has_bias: bool, weights: DataType, options: Options, chip: Chip
) -> Problem:
    config, is_float32 = options.conv_config or Conv2dConfig(), x.dtype is weights is DataType.FLOAT32
    compute = options.compute_config or DeviceComputeKernelConfig(
        math_fidelity=MathFidelity.HiFi4, fp32_dest_acc_en=is_float32
    )
    is_matmul = window.is_pointwise and config.shard_layout is not WIDTH
    sizes = filters.out_channels, filters.groups, filters.transposed
    return Problem(x, window, *sizes, is_matmul, has_bias, weights, options.dtype or x.dtype, config, compute, chip)


def _on_host(spec: TensorSpec, kernel: Kernel, card_kernel: Kernel | None = None) -> Plan:
    return Plan(spec, kernel, lambda card, _: card.on_host(spec), packed=True, card_kernel=card_kernel)


def _is_tiled_matrix(spec: TensorSpec) -> bool:
    return spec.layout is Layout.TILE and len(spec.dims) == 4 and spec.dims[:2] == (1, 1)


@cached_rule
def weight_plan(weight: TensorSpec, filters: Filters, dtype: DataType | None) -> Plan:
    """The plan that prepares a weight in `dtype`. One that is prepared already needs no kernel, and keeps its dtype."""
    dims, taps = weight.dims, filters.height * filters.width
    if _is_tiled_matrix(weight) and dims == filters.dims:
        return Plan(weight, None)
    if _is_tiled_matrix(weight) and filters.groups == 1 and not dims[2] % taps and dims[3] >= filters.out_channels:
        # It was prepared for padded channels, so it is read as a weight that has those channels.
        spec, by_tap = weight.replace(shape=filters.dims), (taps, dims[2] // taps, dims[3])
        return _on_host(spec, lambda values: filters.fitted(values.reshape(by_tap)))
    filters.check(dims)
    require_layout("an unprepared weight_tensor", weight, Layout.ROW_MAJOR)
    require_dtype("weight_tensor", weight, FLOATS)
    # The card fills a grouped weight out with zeros. Here that is padding, which takes its memory but not the host's.
    padded = 1, 1, taps * filters.in_channels, filters.out_channels
    spec = TensorSpec(filters.dims, dtype or weight.dtype, Layout.TILE, padded_shape=padded)

    def by_group(runs: object, values: Held) -> object:
        return on_card.grouped_weight(filters.arranged(values, weight), filters.groups, spec.dtype)

    is_apart = filters.groups > 1 and spec.dtype.is_block_float
    return _on_host(spec, lambda values: filters.arranged(values, weight), by_group if is_apart else None)


@cached_rule
def bias_plan(bias: TensorSpec, is_on_device: bool, filters: Filters, dtype: DataType | None) -> Plan:
    """As `weight_plan`. A bias counts as prepared if it is in tiles on the device."""
    dims, is_prepared = (1, 1, 1, filters.out_channels), is_on_device and bias.layout is Layout.TILE
    if is_prepared and bias.dims == dims:
        return Plan(bias, None)
    if is_prepared and len(bias.dims) == 4 and bias.volume and bias.dims[3] >= dims[3]:
        # It is padded to whole tiles, of which the card reads the first row.
        return _on_host(bias.replace(shape=dims), lambda values: values[:1, :1, :1, : dims[3]])
    if bias.dims[-1:] != dims[-1:] or bias.volume != dims[3]:
        raise OpError(f"bias_tensor has shape {list(bias.dims)}, and must be {list(dims)}")
    if bias.dims != dims:
        card_limit(f"bias_tensor has shape {list(bias.dims)}, and the card takes {list(dims)}")
    require_dtype("bias_tensor", bias, FLOATS)
    return _on_host(TensorSpec(dims, dtype or bias.dtype, Layout.TILE), lambda values: values.reshape(dims))


def is_new(parameter: Tensor | None, plan: Plan | None) -> bool:
    """Whether a weight or a bias has yet to be given its place on the card."""
    return parameter is not None and plan is not None and (parameter.device() is None or plan.kernel is not None)


def prepared(tensor: Tensor, plan: Plan, device: MeshDevice) -> Tensor:
    """A weight or a bias as its `plan` arranges it. If it is new, it has no memory until some steps `place` it."""
    tensor = staged(tensor, device)
    return tensor if plan.kernel is None else launch_plan(plan, [tensor], device=device)


class _RequiredKeywords(TypedDict):
    input_memory_config: MemoryConfig
    input_layout: Layout
    in_channels: int
    out_channels: int
    batch_size: int
    input_height: int
    input_width: int
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    device: MeshDevice
    input_dtype: DataType


class ConvKeywords(_RequiredKeywords, total=False):
    """The convolution that a weight or a bias is prepared for."""

    output_dtype: DataType | None
    conv_config: Conv2dConfig | None
    compute_config: DeviceComputeKernelConfig | None


@cached_rule
def _placing_plan(
    spec: TensorSpec, is_bias: bool, has_bias: bool, source: tuple[DataType, Layout, MemoryConfig],
    window: Window, filters: Filters, options: Options, chip: Chip,
) -> Plan:  # fmt: skip
    """The plan that gives a prepared weight or bias the memory that it has for this convolution."""

    def steps(card: Card, x: CardTensor) -> CardTensor:
        images = _images(window, *source)
        problem = folded(problem_of(images, window, filters, has_bias, spec.dtype, options, chip))
        is_tiled = problem.source.layout is Layout.TILE
        if is_sliced(problem._replace(source=images), options.slice_config) and not problem.is_matmul:
            if is_bias or not filters.transposed:  # the card allocates a weight and a bias just to ask for the slices
                dtype, seen = DataType.FLOAT32 if spec.dtype.is_block_float else spec.dtype, problem.window
                kernel = filters.out_channels, seen.channels // filters.groups, seen.down.kernel, seen.across.kernel
                dummies = [card.allocate(TensorSpec(kernel, dtype, Layout.ROW_MAJOR))]
                dummies += [card.allocate(TensorSpec(kernel[:1], dtype, Layout.ROW_MAJOR))] if has_bias else []
                del dummies
            parts = slicer(problem, options.slice_config)(card.unused_l1) or []
            problem = in_slice(problem, parts[0]) if len(parts) > 1 else problem
        placement = place_in_l1(problem)
        readers, writers = placement.blocks[:2]
        if is_tiled and readers.kind is HEIGHT:  # a slice is read in rows, yet these channels are padded as in tiles
            placement = placement._replace(blocks=choose_blocks(problem, readers, writers, TILE_SIZE))
        return card.place(x, parameter_specs(problem, placement)[is_bias])

    return Plan(spec, None, steps)


def _images(window: Window, dtype: DataType, layout: Layout, memory: MemoryConfig) -> TensorSpec:
    """The input that a weight is prepared for. If there can be none, the nearest that there can be."""
    spec = TensorSpec((1, 1, window.pixels, window.channels), dtype, Layout.TILE if dtype.is_block_float else layout)
    try:
        return spec.replace(memory_config=memory)
    except OpError:
        return spec.replace(memory_config=interleaved(memory))


def _prepare(
    tensor: Tensor, has_bias: bool | None, conv: ConvKeywords, slice_config: Op2DSliceConfig | None, **form: bool
) -> Tensor:
    """A weight on the device, or a bias if `has_bias` is `None`. `form` is how the weight is given."""
    hint("conv_config", config := conv["conv_config"], Conv2dConfig)
    hint("input_memory_config", conv["input_memory_config"], MemoryConfig)
    hint("input_layout", conv["input_layout"], Layout)
    hint("input_dtype", conv["input_dtype"], DataType)
    hint("output_dtype", conv["output_dtype"], DataType)
    hint("compute_config", conv["compute_config"], DeviceComputeKernelConfig)
    hint("the slice config", slice_config, Op2DSliceConfig)
    image = conv["batch_size"], conv["input_height"], conv["input_width"], conv["in_channels"]
    window = window_of(image, conv["kernel_size"], conv["stride"], conv["padding"], conv["dilation"])
    filters, device = filters_of(window, conv["out_channels"], conv["groups"])._replace(**form), conv["device"]
    if filters.transposed:
        window = window._replace(down=window.down.transposed(0), across=window.across.transposed(0))
    dtype, is_bias = config.weights_dtype if config else None, has_bias is None
    plan = (
        bias_plan(tensor.spec, bool(tensor.device()), filters, dtype)
        if is_bias
        else weight_plan(tensor.spec, filters, dtype)
    )
    result = prepared(tensor, plan, device)
    if result is not tensor:
        source = conv["input_dtype"], conv["input_layout"], conv["input_memory_config"]
        options = Options(conv["output_dtype"], config, conv["compute_config"], None, slice_config)
        rest = source, window, filters, options, device.chip
        launch_plan(_placing_plan(result.spec, is_bias, is_bias or bool(has_bias), *rest), [result])
    return result


def _check_format(given: str, allowed: str) -> None:
    if given != allowed:
        card_warning(f"weights_format is {given!r}; the card reads the weight as {allowed!r} whatever it is told")


def _weights_golden(weight_tensor: Array) -> Array:
    return np.moveaxis(weight_tensor, (0, 1), (3, 2)).reshape(1, 1, -1, len(weight_tensor))


def _transposed_weights_golden(weight_tensor: Array, *, groups: int, mirror_kernel: bool) -> Array:
    weight = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight_tensor, groups)])
    return _weights_golden(np.flip(weight, (2, 3)) if mirror_kernel else weight)


@register_operation("ttnn.prepare_conv_weights", golden=_weights_golden, pure=True, writes=())
@spelled_out
def prepare_conv_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    slice_config: Op2DSliceConfig | None = None,
    **conv: Unpack[ConvKeywords],
) -> Tensor:
    """An OIHW weight on the device, as `conv2d` reads it. What describes the input decides only its padding."""
    _check_format(weights_format, "OIHW")
    return _prepare(weight_tensor, bool(has_bias), conv, slice_config)


@register_operation("ttnn.prepare_conv_transpose2d_weights", golden=_transposed_weights_golden, pure=True, writes=())
@spelled_out
def prepare_conv_transpose2d_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    output_padding: Sequence[int] = (0, 0),
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
    **conv: Unpack[ConvKeywords],
) -> Tensor:
    """An IOHW weight on the device, as `conv_transpose2d` reads it. See `prepare_conv_weights`."""
    per_axis(output_padding, "output_padding", 0)
    _check_format(weights_format, "IOHW")
    return _prepare(weight_tensor, bool(has_bias), conv, dram_slice_config, transposed=True, mirror=bool(mirror_kernel))


@register_operation("ttnn.prepare_conv_bias", golden=lambda bias_tensor: bias_tensor, pure=True, writes=())
@spelled_out
def prepare_conv_bias(
    *, bias_tensor: Tensor, slice_config: Op2DSliceConfig | None = None, **conv: Unpack[ConvKeywords]
) -> Tensor:
    """A bias on the device, as `conv2d` reads it. What describes the input decides only its padding."""
    return _prepare(bias_tensor, None, conv, slice_config)


@register_operation("ttnn.prepare_conv_transpose2d_bias", golden=lambda bias_tensor: bias_tensor, pure=True, writes=())
@spelled_out
def prepare_conv_transpose2d_bias(
    *, bias_tensor: Tensor, dram_slice_config: Op2DSliceConfig | None = None, **conv: Unpack[ConvKeywords]
) -> Tensor:
    """A bias on the device, as `conv_transpose2d` reads it. See `prepare_conv_bias`."""
    return _prepare(bias_tensor, None, conv, dram_slice_config, transposed=True)
