"""`matmul` and `linear`: their plan, their golden and their signatures, and then the card's rules for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypedDict, Unpack

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Arch, Chip, SubDeviceId
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.products import on_card
from opreg.ops.products.division import place_output
from opreg.ops.products.problem import division_of, problem_of
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.products.steps import Product
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.arithmetic import Arithmetic, card_arithmetic
from opreg.ops.rules.checks import hint, require_dtype, require_interleaved, require_layout, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.members import Default, spelled_out, spelled_out_first
from opreg.ops.rules.multiplying import Operand
from opreg.ops.rules.shapes import broadcast
from opreg.ops.rules.shards import interleaved
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    FLOATS,
    TILE_SIZE,
    Array,
    CoreGrid,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    Tile,
)

_WIDEST_BLOCK = 16 * TILE_SIZE


class ProductKeywords(TypedDict, total=False):
    """What every variant of a matmul takes."""

    memory_config: MemoryConfig | None
    dtype: DataType | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    core_grid: CoreGrid | None
    output_tile: Tile | None
    optional_output_tensor: Tensor | None


class _Transposes(TypedDict, total=False):
    """These come first, since a golden is given them by position."""

    transpose_a: Annotated[bool, Default(False)]
    transpose_b: Annotated[bool, Default(False)]


class MatmulKeywords(_Transposes, ProductKeywords, total=False):
    program_config: ProgramConfig | None
    activation: ActivationLike
    global_cb: GlobalCircularBuffer | None
    sub_device_id: SubDeviceId | None


class Options(NamedTuple):
    """The keywords of a matmul, as its rule takes them. `None` stands for false, as it is quicker to look up."""

    memory_config: MemoryConfig | None = None
    dtype: DataType | None = None
    compute_kernel_config: DeviceComputeKernelConfig | None = None
    core_grid: CoreGrid | None = None
    output_tile: Tile | None = None
    out: TensorSpec | None = None
    program_config: ProgramConfig | None = None
    activation: ActivationLike = None
    transpose_a: bool | None = None
    transpose_b: bool | None = None
    in0_column_offset: int | None = None
    is_prefetched: bool | None = None
    may_untilize: bool | None = None  # only `matmul` heeds a program config's `untilize_out`


def options_of(given: ProductKeywords, *rest: Any) -> Options:
    """`rest` is the fields from `program_config` on."""
    memory, config, out = given["memory_config"], given["compute_kernel_config"], given["optional_output_tensor"]
    return Options(memory, given["dtype"], config, given["core_grid"], given["output_tile"], spec_of(out), *rest)


def matmul_options(
    given: MatmulKeywords,
    pipes: Sequence[object] = (),
    column_offset: int | None = None,
    may_untilize: bool | None = None,
) -> Options:
    check_hints(given["global_cb"], given["sub_device_id"], pipes)
    transposes = given["transpose_a"] or None, given["transpose_b"] or None
    is_prefetched = given["global_cb"] is not None or None
    return options_of(
        given, given["program_config"], given["activation"], *transposes, column_offset, is_prefetched, may_untilize
    )


@cached_rule
def matmul_plan(a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, options: Options, chip: Chip) -> Plan:
    """Check `activation(a @ b + bias)` as the card does, and divide it among the cores."""
    _check_options(options)
    given = None if options.program_config is None else division_of(options.program_config, bool(options.is_prefetched))
    given = given if options.may_untilize else given and given._replace(untilize_out=False)
    left = _oriented("input_tensor_a", a, options.transpose_a)
    right = _oriented("input_tensor_b", b, options.transpose_b)
    columns = _columns_read(a, right, options)
    left = left if columns is None else (*left[:-1], columns.stop - columns.start)
    shape = bare = product_shape(left, right)
    _check_operands(a, b, options)
    is_bias_padded = bias is not None and _is_padded_row(bias, a, shape, options)
    if bias is not None and is_bias_padded:
        card_limit(f"bias has shape {list(bias.dims)}, a row padded to a tile; the card takes the row alone")
    elif bias is not None:
        shape = _with_bias(shape, a, b, bias, options)

    out, activation = options.out, _activation(options.program_config, options.activation)
    dtype, tile = options.dtype or (out or a).dtype, options.output_tile or Tile((a.tile.height, b.tile.width))
    memory = options.memory_config or (out.memory_config if out else DRAM_MEMORY_CONFIG)
    arithmetic = matmul_arithmetic(a, b, dtype, options, chip)
    spec = TensorSpec(shape, dtype, Layout.ROW_MAJOR if given and given.untilize_out else Layout.TILE, tile=tile)
    read = a.replace(shape=left, memory_config=interleaved(a.memory_config)) if columns else a
    transposes = bool(options.transpose_a), bool(options.transpose_b)
    problem = problem_of(read, b, bias, spec, memory, options.compute_kernel_config, chip, *transposes)
    if a.volume and b.volume:
        spec = place_output(problem, given, options.core_grid)
    else:  # there is nothing to divide, and the card only fills the result
        layout = Layout.TILE if dtype.is_block_float or (bias and bias.layout is Layout.TILE) else a.layout
        spec = spec.replace(layout=layout, memory_config=interleaved(memory))
    spec = spec if out is None else _checked_output(out, spec, options)

    def operands(a: Held, b: Held, bias: Held | None = None) -> tuple[Operand, Operand, Held | None]:
        a = a if columns is None else a[..., columns]
        bias = bias[..., :1, :] if is_bias_padded and bias is not None else bias
        return a.mT if options.transpose_a else a, b.mT if options.transpose_b else b, bias

    def kernel(*given: Held) -> Held:
        result = arithmetic.linear(*operands(*given), activation, spec.dtype)
        return result if result.shape == spec.dims else result.reshape(spec.dims)

    def card_kernel(runs: Sequence[Run], *given: Held) -> Held:
        return on_card.matmul(runs, steps, arithmetic.engine, *operands(*given)).reshape(spec.dims)

    last = fused_activation(options.activation)
    fused = activation if options.core_grid or not last else _activation(options.program_config, None)
    steps = Product(problem, given, options.core_grid, bare, spec, last, fused, bool(out), bool(options.memory_config))
    return Plan(spec, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel)


def matmul_golden(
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
    return activated(result, [getattr(program_config, "fused_activation", None), activation])


@register_operation("ttnn.matmul", golden=matmul_golden, pure=True, writes="optional_output_tensor")
@spelled_out_first
def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    prefetcher_pipes: Sequence[object] = (),
    **keywords: Unpack[MatmulKeywords],
) -> Tensor:
    """The matrix product, in the card's arithmetic. The result is in DRAM and has the first operand's dtype.

    The default fidelity is HiFi2. It is LoFi with `program_config`, `core_grid` or two block-float operands, and for
    two float32 operands it is HiFi3 on Wormhole and HiFi4 on Blackhole. `global_cb` and `sub_device_id` are
    speed hints: the values come from `input_tensor_b`, whatever was prefetched.
    """
    a, b, options = input_tensor_a, input_tensor_b, matmul_options(keywords, prefetcher_pipes, may_untilize=True)
    plan = matmul_plan(a.spec, b.spec, None, options, device_of([a]).chip)
    return launch_plan(plan, [a, b], out=keywords["optional_output_tensor"])


@register_operation("ttnn.linear", golden=matmul_golden, pure=True, writes="optional_output_tensor")
@spelled_out
def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    prefetcher_pipes: Sequence[object] = (),
    in0_column_offset: int | None = None,
    **keywords: Unpack[MatmulKeywords],
) -> Tensor:
    """`activation(a @ b + bias)`, with the defaults and speed hints of `ttnn.matmul`.

    With `in0_column_offset`, `a` is the columns of a wider tensor from that one on.
    """
    a, b, options = input_tensor_a, input_tensor_b, matmul_options(keywords, prefetcher_pipes, in0_column_offset)
    plan = matmul_plan(a.spec, b.spec, spec_of(bias), options, device_of([a]).chip)
    return launch_plan(plan, [a, b, bias], out=keywords["optional_output_tensor"])


def check_hints(global_cb: object, sub_device_id: object, prefetcher_pipes: Sequence[object] = ()) -> None:
    hint("sub_device_id", sub_device_id, SubDeviceId)
    hint("global_cb", global_cb, GlobalCircularBuffer)
    if prefetcher_pipes:
        raise ArgumentTypeError("prefetcher_pipes must be empty, since opreg has no such pipes; global_cb does the job")


def _check_options(options: Options) -> None:
    hint("memory_config", options.memory_config, MemoryConfig)
    hint("dtype", options.dtype, DataType)
    hint("core_grid", grid := options.core_grid, CoreGrid)
    hint("output_tile", options.output_tile, Tile)
    if grid and min(grid.x, grid.y) < 1:
        raise OpError(f"core_grid must have a core, got x={grid.x}, y={grid.y}")
    if grid and options.program_config:
        card_limit("core_grid and program_config were both given, and the card takes one")


def matmul_arithmetic(a: TensorSpec, b: TensorSpec, dtype: DataType, options: Options, chip: Chip) -> Arithmetic:
    """The arithmetic that the call asks for, or else the card's default for a result of `dtype`."""
    if a.dtype is b.dtype is DataType.FLOAT32:
        fidelity = MathFidelity.HiFi3 if chip.arch is Arch.WORMHOLE_B0 else MathFidelity.HiFi4
    elif options.program_config or options.core_grid or (a.dtype.is_block_float and b.dtype.is_block_float):
        fidelity = MathFidelity.LoFi
    else:
        fidelity = MathFidelity.HiFi2
    return card_arithmetic(options.compute_kernel_config, a.dtype, b.dtype, fidelity, dtype is DataType.FLOAT32)


def _activation(config: ProgramConfig | None, keyword: ActivationLike) -> Activation:
    return Activation(fused_activation(getattr(config, "fused_activation", None)) + fused_activation(keyword))


def _oriented(name: str, spec: TensorSpec, transpose: bool | None) -> Dims:
    dims = spec.dims
    if len(dims) < (2 if transpose else 1):
        raise OpError(f"{name} has shape {list(dims)}, and needs rank {'2 to be transposed' if transpose else '1'}")
    return (*dims[:-2], dims[-1], dims[-2]) if transpose else dims


def _columns_read(a: TensorSpec, right: Dims, options: Options) -> slice | None:
    """The columns of `a` that `in0_column_offset` picks, or `None` for all."""
    offset, depth, config = options.in0_column_offset, right[-2:][0], options.program_config
    if offset is None:
        return None
    if offset % TILE_SIZE or not 0 <= offset <= a.dims[-1] - depth or options.transpose_a:
        raise OpError(
            f"in0_column_offset is {offset}, and must be whole tiles that leave {depth} of the {a.dims[-1]} columns "
            "of an input_tensor_a that is not transposed"
        )
    require_interleaved("with in0_column_offset, input_tensor_a", a)
    if config is None or division_of(config).scheme != "blocks":
        card_limit("with in0_column_offset the card needs a MatmulMultiCoreReuseMultiCastProgramConfig")
    return slice(offset, offset + depth)


def product_shape(left: Dims, right: Dims) -> Dims:
    """The shape of `left @ right`, by NumPy's rule."""
    depth = right[-2:][0]
    if left[-1] != depth:
        raise OpError(f"the inner sizes must be equal, got {left[-1]} and {depth} in {list(left)} @ {list(right)}")
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])


def _check_operands(a: TensorSpec, b: TensorSpec, options: Options) -> None:
    if set(b.dims[: max(len(b.dims) - max(len(a.dims), 2), 0)]) - {1}:
        card_limit(f"input_tensor_b has shape {list(b.dims)}, with a batch that input_tensor_a, {list(a.dims)}, lacks")
    if not (a.volume and b.volume):  # the card runs nothing for an empty product
        return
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


def _in_dram(a: TensorSpec, b: TensorSpec, options: Options) -> bool:
    return {a.memory_config, b.memory_config, options.memory_config} <= {DRAM_MEMORY_CONFIG, None}


def _is_cut_into_rows(a: TensorSpec, b: TensorSpec, options: Options) -> bool:
    """Whether each core keeps rows of `a`, which lets it use them for several matrices of `b`."""
    if options.program_config or options.core_grid:
        return options.program_config is not None and division_of(options.program_config).scheme == "rows"
    m, n = a.padded_shape[-1 if options.transpose_a else -2], b.padded_shape[-2 if options.transpose_b else -1]
    is_one_column = n <= _WIDEST_BLOCK < m  # of the blocks that the card tries first
    return m // n > 8 or is_one_column or (n == b.tile.width and _in_dram(a, b, options))


def _is_padded_row(bias: TensorSpec, a: TensorSpec, shape: Dims, options: Options) -> bool:
    """Whether the bias is a row padded to the height of a tile, as earlier releases of TT-NN took it."""
    rows, width = (1, 1, *shape)[-2:]
    fills_tile = bias.dims[-2:] == (a.tile.height, width) and bias.volume == a.tile.height * width
    return options.program_config is not None and fills_tile and a.tile.height > 1 and rows not in (1, a.tile.height)


def _with_bias(shape: Dims, a: TensorSpec, b: TensorSpec, bias: TensorSpec, options: Options) -> Dims:
    try:
        total = broadcast(shape, bias.dims)
    except OpError:
        raise OpError(f"bias has shape {list(bias.dims)}, which does not broadcast with {list(shape)}") from None
    # A bias that is not fused is added by a separate op, which can broadcast a column.
    is_fused = math.prod(b.dims[:-2]) == 1 and (options.program_config or options.core_grid or _in_dram(a, b, options))
    is_row = bias.layout is Layout.TILE and math.prod(bias.padded_shape[:-1]) == bias.tile.height
    if is_fused and is_row and a.volume and b.volume and len(b.dims) > 1 and (1, *bias.dims)[-1] < shape[-1]:
        card_limit(f"bias has shape {list(bias.dims)}, and the card needs it as wide as the product, {shape[-1]}")
    return total


def _checked_output(out: TensorSpec, result: TensorSpec, options: Options) -> TensorSpec:
    rank = max(len(out.dims), len(result.dims))
    if out.shape.to_rank(rank) != result.shape.to_rank(rank) or out.dtype is not result.dtype:
        raise OpError(f"optional_output_tensor is {out}, and the result is {result}")
    if options.memory_config not in (None, DRAM_MEMORY_CONFIG) and result.memory_config != out.memory_config:
        raise OpError(f"optional_output_tensor is {out}, and memory_config asks for {result}")
    return out
