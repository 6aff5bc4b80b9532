"""`matmul` and `linear`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Arch, Chip, SubDeviceId
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.products.division import Division, Problem, division_of, place_output
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.arithmetic import Arithmetic, card_arithmetic, finished
from opreg.ops.rules.checks import hint, require_dtype, require_interleaved, require_layout, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    FLOATS,
    TILE_SIZE,
    Array,
    CoreCoord,
    CoreGrid,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    Tile,
    ceil_div,
)

WIDEST_BLOCK = 16 * TILE_SIZE


class Options(NamedTuple):
    """The keywords of a matmul."""

    transpose_a: bool = False
    transpose_b: bool = False
    memory_config: MemoryConfig | None = None
    dtype: DataType | None = None
    program_config: ProgramConfig | None = None
    activation: ActivationLike = None
    compute_kernel_config: DeviceComputeKernelConfig | None = None
    core_grid: CoreGrid | None = None
    output_tile: Tile | None = None
    out: TensorSpec | None = None
    offset: int | None = None  # of the first column of `a` that counts

    @property
    def division(self) -> Division | None:
        return None if self.program_config is None else division_of(self.program_config)


class Product(NamedTuple):
    """A matmul that has passed its checks."""

    spec: TensorSpec
    step: Run
    arithmetic: Arithmetic
    transpose_a: bool
    transpose_b: bool
    activation: Activation
    columns: slice | None  # of `a`, if not all of them count
    padded_bias: bool  # only its first row counts

    def multiply(self, a: Array, b: Array) -> Array:
        a = a if self.columns is None else a[..., self.columns]
        return self.arithmetic.multiply(a.mT if self.transpose_a else a, b.mT if self.transpose_b else b)

    def run(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        bias = bias[..., :1, :] if self.padded_bias and bias is not None else bias
        return finished(self.multiply(a, b), bias, self.activation, self.spec.dtype).reshape(self.spec.dims)


@cached_rule
def matmul_plan(a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, options: Options, chip: Chip) -> Plan:
    product = product_of(a, b, bias, options, chip)
    return Plan(product.spec, product.run, product.step, rounded=True)


def default_fidelity(a: TensorSpec, b: TensorSpec, tuned: bool, chip: Chip) -> MathFidelity:
    """A call is `tuned` if it has a program config or a core grid."""
    if a.dtype is b.dtype is DataType.FLOAT32:
        return MathFidelity.HiFi3 if chip.arch is Arch.WORMHOLE_B0 else MathFidelity.HiFi4
    if tuned or (a.dtype.is_block_float and b.dtype.is_block_float):
        return MathFidelity.LoFi
    return MathFidelity.HiFi2


def product_of(a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, options: Options, chip: Chip) -> Product:
    """Check `a @ b + bias` as the card does, and divide it among the cores."""
    hint("memory_config", options.memory_config, MemoryConfig)
    hint("dtype", options.dtype, DataType)
    hint("core_grid", options.core_grid, CoreGrid)
    hint("output_tile", options.output_tile, Tile)
    division, grid = options.division, options.core_grid and CoreCoord(options.core_grid.x, options.core_grid.y)
    activation = fused_activation([getattr(options.program_config, "fused_activation", None), options.activation])
    left = _oriented("input_tensor_a", a, options.transpose_a)
    right = _oriented("input_tensor_b", b, options.transpose_b)
    columns = None if options.offset is None else _window(a, options.offset, right[-2:][0], options)
    left = left if columns is None else (*left[:-1], right[-2:][0])
    shape = product_shape(left, right)
    if set(b.dims[: max(len(b.dims) - max(len(a.dims), 2), 0)]) - {1}:
        card_limit(f"input_tensor_b has shape {list(b.dims)}, with a batch that input_tensor_a, {list(a.dims)}, lacks")
    if a.volume and b.volume:  # the card runs nothing for an empty product
        _check_operands(a, b, options)
    padded_bias = bias is not None and _is_padded_row(bias, a, shape, options)
    if bias is not None and padded_bias:
        card_limit(f"bias has shape {list(bias.dims)}, a row padded to a tile; the card takes the row alone")
    elif bias is not None:
        shape = _with_bias(shape, a, b, bias, options)
    if grid and min(grid) < 1:
        raise OpError(f"core_grid must have a core, got x={grid.x}, y={grid.y}")
    if grid and division:
        card_limit("core_grid and program_config were both given, and the card takes one")

    out = options.out
    dtype, fidelity = options.dtype or (out or a).dtype, default_fidelity(a, b, bool(division or grid), chip)
    arithmetic = card_arithmetic(options.compute_kernel_config, a.dtype, b.dtype, fidelity, dtype is DataType.FLOAT32)
    layout = Layout.ROW_MAJOR if division and division.untilize_out else Layout.TILE
    spec = TensorSpec(shape, dtype, layout, tile=options.output_tile or Tile((a.tile.height, b.tile.width)))
    memory = options.memory_config or (out.memory_config if out else DRAM_MEMORY_CONFIG)
    if a.volume and b.volume:
        (m, k), n = (1, *left)[-2:], right[-1] if len(right) > 1 else 1
        tiles = ceil_div(m, a.tile.height), ceil_div(k, a.tile.width), ceil_div(n, b.tile.width)
        batch, batched_b = math.prod(np.broadcast_shapes(left[:-2], right[:-2])), math.prod(right[:-2]) > 1
        problem = Problem(a, b, spec, memory, batch, *tiles, batched_b, arithmetic.fp32_dest_acc_en, chip)
        spec, division = place_output(problem, division, grid)
    else:
        layout = Layout.TILE if dtype.is_block_float or (bias and bias.layout is Layout.TILE) else a.layout
        spec = spec.replace(layout=layout, memory_config=MemoryConfig(buffer_type=memory.buffer_type))
    if out is not None:
        _check_output(out, spec, options)
    step, transposes = Run("product", "matmul", config=division), (options.transpose_a, options.transpose_b)
    return Product(out or spec, step, arithmetic, *transposes, activation, columns, padded_bias)


def _oriented(name: str, spec: TensorSpec, transpose: bool) -> Dims:
    dims = spec.dims
    if len(dims) < 1 + transpose:
        raise OpError(f"{name} has shape {list(dims)}, and needs rank {'2 to be transposed' if transpose else '1'}")
    return (*dims[:-2], dims[-1], dims[-2]) if transpose else dims


def _window(a: TensorSpec, offset: int, depth: int, options: Options) -> slice:
    if offset % TILE_SIZE or not 0 <= offset <= a.dims[-1] - depth or options.transpose_a:
        raise OpError(
            f"in0_column_offset is {offset}, and must be whole tiles that leave {depth} of the {a.dims[-1]} columns "
            "of an input_tensor_a that is not transposed"
        )
    require_interleaved("with in0_column_offset, input_tensor_a", a)
    if options.division is None or options.division.scheme != "blocks":
        card_limit("with in0_column_offset the card needs a MatmulMultiCoreReuseMultiCastProgramConfig")
    return slice(offset, offset + depth)


def product_shape(left: Dims, right: Dims) -> Dims:
    """The shape of `left @ right`, by NumPy's rule."""
    operands = f"{list(left)} @ {list(right)}"
    depth = right[-2:][0]
    if left[-1] != depth:
        raise OpError(f"the inner sizes must be equal, got {left[-1]} and {depth} in {operands}")
    try:
        batch = np.broadcast_shapes(left[:-2], right[:-2])
    except ValueError:
        raise OpError(f"the batch dimensions do not match in {operands}") from None
    return (*batch, *left[-2:-1], *right[1:][-1:])


def _check_operands(a: TensorSpec, b: TensorSpec, options: Options) -> None:
    require_layout("input_tensor_a", a, Layout.TILE)
    require_layout("input_tensor_b", b, Layout.TILE)
    require_dtype("input_tensor_a", a, FLOATS)
    ours, theirs = a.dims[:-2], b.dims[:-2]
    batched_b = math.prod(theirs) > 1
    reused = len(ours) == len(theirs) == 2 and ours == (theirs[0], 1) and _is_cut_into_rows(a, b, options)
    if batched_b and ours != theirs and not reused:
        card_limit(
            f"the batch dimensions are {list(ours)} and {list(theirs)}; "
            "the card needs them equal, or all 1 in input_tensor_b"
        )
    if options.output_tile and options.output_tile.height != a.tile.height:
        card_limit(f"output_tile is {options.output_tile}, and must be as high as input_tensor_a's, {a.tile}")
    if options.core_grid and len(b.dims) == 1:
        card_limit("input_tensor_b is a vector, and with core_grid the card needs a matrix")
    is_activated = bool(fused_activation(options.activation))
    if is_activated and (a.memory_config.is_sharded() or b.memory_config.is_sharded()):
        card_limit("with a sharded operand, activation must be given as the program config's fused_activation")
    if is_activated and options.core_grid and batched_b:
        card_limit("activation cannot be fused when core_grid is given and input_tensor_b has a batch")


def _all_in_dram(a: TensorSpec, b: TensorSpec, options: Options) -> bool:
    return {a.memory_config, b.memory_config, options.memory_config} <= {DRAM_MEMORY_CONFIG, None}


def _is_cut_into_rows(a: TensorSpec, b: TensorSpec, options: Options) -> bool:
    """Whether each core keeps rows of `a`, which lets it use them for several matrices of `b`."""
    if options.division or options.core_grid:
        return options.division is not None and options.division.scheme == "rows"
    m, n = a.padded_shape[-2 + options.transpose_a], b.padded_shape[-1 - options.transpose_b]
    is_one_column = n <= WIDEST_BLOCK < m  # of the blocks that the card tries first
    return m // n > 8 or is_one_column or (n == b.tile.width and _all_in_dram(a, b, options))


def _is_padded_row(bias: TensorSpec, a: TensorSpec, shape: Dims, options: Options) -> bool:
    """Whether the bias is a row padded to the height of a tile, as earlier releases of TT-NN took it."""
    rows, width = (1, 1, *shape)[-2:]
    fills_tile = bias.dims[-2:] == (a.tile.height, width) and bias.volume == a.tile.height * width
    return options.division is not None and fills_tile and a.tile.height > 1 and rows not in (1, a.tile.height)


def _with_bias(shape: Dims, a: TensorSpec, b: TensorSpec, bias: TensorSpec, options: Options) -> Dims:
    try:
        total = np.broadcast_shapes(shape, bias.dims)
    except ValueError:
        raise OpError(f"bias has shape {list(bias.dims)}, which does not broadcast with {list(shape)}") from None
    # Otherwise the card adds the bias as a separate op, which can broadcast a column.
    is_fused = (_all_in_dram(a, b, options) or options.core_grid or options.division) and math.prod(b.dims[:-2]) == 1
    is_row = bias.layout is Layout.TILE and math.prod(bias.padded_shape[:-1]) == bias.tile.height
    if is_fused and is_row and a.volume and b.volume and len(b.dims) > 1 and (1, *bias.dims)[-1] < shape[-1]:
        card_limit(f"bias has shape {list(bias.dims)}, and the card needs it as wide as the product, {shape[-1]}")
    return total


def _check_output(out: TensorSpec, result: TensorSpec, options: Options) -> None:
    rank = max(len(out.dims), len(result.dims))
    if out.shape.to_rank(rank) != result.shape.to_rank(rank) or out.dtype is not result.dtype:
        raise OpError(f"optional_output_tensor is {out}, and the result is {result}")
    if options.memory_config not in (None, DRAM_MEMORY_CONFIG) and result.memory_config != out.memory_config:
        raise OpError(f"optional_output_tensor is {out}, and memory_config asks for {result}")


def check_hints(global_cb: object, sub_device_id: object, prefetcher_pipes: Sequence[object] = ()) -> None:
    hint("sub_device_id", sub_device_id, SubDeviceId)
    hint("global_cb", global_cb, GlobalCircularBuffer)
    if prefetcher_pipes:
        raise ArgumentTypeError("prefetcher_pipes must be empty, since opreg has no such pipes; global_cb does the job")


def product_golden(
    a: Array,
    b: Array,
    transpose_a: bool = False,
    transpose_b: bool = False,
    *,
    bias: Array | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    in0_column_offset: int | None = None,
) -> Array:
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    a = a if in0_column_offset is None else a[..., in0_column_offset:][..., : b.shape[-2]]
    result = np.asarray(a.astype(np.float64) @ b)
    if bias is not None:
        is_padded = min(bias.ndim, result.ndim) > 1 and result.shape[-2] not in (1, bias.shape[-2])
        result = result + (bias[..., :1, :] if is_padded else bias)
    return fused_activation([getattr(program_config, "fused_activation", None), activation]).unrounded(result)


@register_operation("ttnn.matmul", golden=product_golden, pure=True, writes="optional_output_tensor")
def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    prefetcher_pipes: Sequence[object] = (),
) -> Tensor:
    """The matrix product, in the card's arithmetic. The result is in DRAM and has the first operand's dtype.

    The default fidelity is HiFi2. It is LoFi with `program_config`, `core_grid` or two block-float operands, and for
    two float32 operands it is HiFi3 on Wormhole and HiFi4 on Blackhole. `global_cb` and `sub_device_id` are
    speed hints: the values come from `input_tensor_b`, whatever was prefetched.
    """
    check_hints(global_cb, sub_device_id, prefetcher_pipes)
    inputs, out = (input_tensor_a, input_tensor_b), optional_output_tensor
    chip = device_of([*inputs, out]).chip
    options = Options(
        transpose_a, transpose_b, memory_config, dtype, program_config,
        activation, compute_kernel_config, core_grid, output_tile, spec_of(out),
    )  # fmt: skip
    return launch_plan(matmul_plan(input_tensor_a.spec, input_tensor_b.spec, None, options, chip), inputs, out=out)


@register_operation("ttnn.linear", golden=product_golden, pure=True, writes="optional_output_tensor")
def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    prefetcher_pipes: Sequence[object] = (),
    in0_column_offset: int | None = None,
) -> Tensor:
    """`activation(a @ b + bias)`, with the defaults and speed hints of `ttnn.matmul`.

    With `in0_column_offset`, `a` is the columns of a wider tensor from that one on.
    """
    check_hints(global_cb, sub_device_id, prefetcher_pipes)
    inputs, out = (input_tensor_a, input_tensor_b, bias), optional_output_tensor
    chip = device_of([*inputs, out]).chip
    options = Options(
        transpose_a, transpose_b, memory_config, dtype, program_config,
        activation, compute_kernel_config, core_grid, output_tile, spec_of(out), in0_column_offset,
    )  # fmt: skip
    return launch_plan(
        matmul_plan(input_tensor_a.spec, input_tensor_b.spec, spec_of(bias), options, chip), inputs, out=out
    )
