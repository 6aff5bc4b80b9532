"""The plain product of rows with one weight, and what the card fuses with it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypedDict, Unpack

import attrs
import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.device import Chip, Kernel
from opreg.errors import OpError
from opreg.ops.products.matmul import product_shape
from opreg.ops.rules import activations
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.arithmetic import card_arithmetic, require_tiled_floats
from opreg.ops.rules.buffers import register_tiles, tile_bytes
from opreg.ops.rules.checks import hint, number, require_layout, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import Blocks
from opreg.ops.rules.members import Default, spelled_out
from opreg.ops.rules.moves import share
from opreg.ops.rules.placement import output_spec
from opreg.tensor import TILE_SIZE, Array, CoreCoord, DataType, Dims, Held, Layout, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.cores import as_core
from opreg.tensor.packed import widened

__all__ = ["dit_minimal_matmul_addcmul_fused", "minimal_matmul", "minimal_matmul_split"]


@attrs.define(kw_only=True)
class MinimalMatmulConfig:
    """The blocks, in tiles, that `minimal_matmul` works in. They govern its circular buffers, and not its values."""

    M_block_size: int = 1
    K_block_size: int = 1
    N_block_size: int = 1
    subblock_h: int = 1
    subblock_w: int = 1
    compute_with_storage_grid_size: CoreCoord = attrs.field(default=CoreCoord(1, 1), converter=as_core)


class MinimalKeywords(TypedDict, total=False):
    bias_tensor: Tensor | None
    fused_activation: ActivationLike
    config: MinimalMatmulConfig | None
    memory_config: MemoryConfig | None
    dtype: DataType | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    fuse_swiglu: Annotated[bool, Default(False)]


class Options(NamedTuple):
    config: MinimalMatmulConfig | None
    memory_config: MemoryConfig | None
    dtype: DataType | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    activation: ActivationLike = None
    swiglu: bool = False

    @staticmethod
    def of(given: MinimalKeywords) -> Options:
        common = given["config"], given["memory_config"], given["dtype"], given["compute_kernel_config"]
        return Options(*common, given["fused_activation"], given["fuse_swiglu"])


def _check_config(config: MinimalMatmulConfig, chip_grid: CoreCoord, fp32_dest_acc_en: bool) -> None:
    hint("config", config, MinimalMatmulConfig)
    height, width, grid = config.subblock_h, config.subblock_w, config.compute_with_storage_grid_size
    if min(config.M_block_size, config.K_block_size, config.N_block_size, height, width) < 1:
        raise OpError(f"every size in config must be at least 1, got {config}")
    registers = register_tiles(fp32_dest_acc_en)
    if config.M_block_size % height or config.N_block_size % width or height * width > registers:
        card_limit(f"the subblock must divide the M×N block and have at most {registers} tiles, got {config}")
    if not (2 <= grid.x <= chip_grid.x and 2 <= grid.y <= chip_grid.y):
        card_limit(f"the config's grid is {grid.x}×{grid.y}; the card takes 2×2 to {chip_grid.x}×{chip_grid.y}")


def _joined(parts: Sequence[Array]) -> Array:
    """The parts side by side, each but the last padded to whole tiles, as the weight's rows are."""
    padded = [np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, -each.shape[-1] % TILE_SIZE)]) for each in parts[:-1]]
    return np.concatenate([*padded, parts[-1]], -1) if padded else parts[-1]


def _gated(values: Array) -> Array:
    """`silu(gate) * up`, where tiles of columns are by turns gate and up."""
    gate, up = np.moveaxis(values.reshape(*values.shape[:-1], -1, 2, TILE_SIZE), -2, 0)
    return np.asarray(activations.fused_activation("silu").unrounded(gate) * up).reshape(*values.shape[:-1], -1)


def _product(
    parts: Sequence[TensorSpec], b: TensorSpec, bias: TensorSpec | None, options: Options, chip: Chip
) -> tuple[Kernel, Dims]:
    """The kernel of `parts @ b + bias`, which takes the arrays in that order, and the shape that it gives."""
    for part in parts:
        require_tiled_floats(input_tensor=part)
    require_tiled_floats(weight_tensor=b, bias_tensor=bias)
    if not 1 <= len(parts) <= 2 or parts[0].dims[:-1] != parts[-1].dims[:-1]:
        shapes = [list(each.dims) for each in parts]
        raise OpError(f"input_tensor must be a tensor, or two that differ only in their last dimension; got {shapes}")
    a, swiglu = parts[0], options.swiglu
    if min(len(a.dims), len(b.dims)) < 2 or math.prod(b.dims[:-2]) != 1:
        raise OpError(f"the operands must be [..., M, K] and one [K, N] matrix, got {list(a.dims)} and {list(b.dims)}")
    depth = a.dims[-1] if len(parts) == 1 else a.padded_shape[-1] + parts[1].dims[-1]
    is_padded = len(parts) == 2 and 0 <= b.dims[-2] - depth <= -depth % TILE_SIZE  # the weight may have padding rows
    *rows, width = product_shape((*a.dims[:-1], b.dims[-2] if is_padded else depth), b.dims[-2:])
    if bias is not None and (bias.volume, *bias.dims[-1:]) != (width, width):
        raise OpError(f"bias_tensor has shape {list(bias.dims)}, and must be one row of {width}")
    if swiglu and (options.activation is not None or width % (2 * TILE_SIZE)):
        raise OpError(f"fuse_swiglu needs no fused_activation and a weight of pairs of tiles, got a width of {width}")
    if not (a.volume and b.volume):
        card_limit(f"the card takes no empty operand, got {list(a.dims)} and {list(b.dims)}")
    arithmetic = card_arithmetic(options.compute_kernel_config, a.dtype, b.dtype, fp32_dest_acc_en=True)
    if options.config is not None:
        _check_config(options.config, chip.grid, arithmetic.fp32_dest_acc_en)
    tiles = options.config.K_block_size if options.config else 8
    arithmetic = arithmetic._replace(blocks=Blocks(max(tiles, 1), arithmetic.engine.dtype, True, True))
    dtype = options.dtype or a.dtype
    shape, activation = (*rows, width // 2 if swiglu else width), activations.fused_activation(options.activation)

    def kernel(*operands: Any) -> Held:
        *inputs, weight, bias = operands
        weight = weight.reshape(b.dims[-2:])[:depth]
        result = arithmetic.linear(_joined(inputs), weight, bias, activation, DataType.FLOAT32 if swiglu else dtype)
        return (_gated(widened(result)) if swiglu else result).reshape(shape)

    return kernel, shape


def _program(
    a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, options: Options, terms: Sequence[TensorSpec] = ()
) -> Run:
    compute, config = options.compute_kernel_config, options.config
    sums = DataType.FLOAT32 if compute is None or compute.fp32_dest_acc_en else DataType.BFLOAT16
    given = (config.M_block_size, config.K_block_size, config.N_block_size) if config else (8, 8, 8)

    def buffers(m: int, k: int, n: int) -> dict[str, int]:
        sizes = {
            "input": 2 * m * k * tile_bytes(a.dtype),
            "weight": 2 * k * n * tile_bytes(b.dtype),
            "output": 2 * m * n * tile_bytes(options.dtype or a.dtype),
            "partial sums": m * n * tile_bytes(sums),
            "bias": n * tile_bytes(bias.dtype) if bias else 0,
        }
        for name, tiles, term in zip(("addend", "factor"), (m * n, n), terms, strict=False):
            sizes[name] = tiles * tile_bytes(term.dtype)
        return sizes

    def advice(room: int) -> str:
        steps = (config.subblock_h, 1, config.subblock_w) if config else (2, 1, 2)
        sides = (range(side - side % step, 0, -step) for side, step in zip(given, steps, strict=True))
        fitting = [block for block in itertools.product(*sides) if sum(buffers(*block).values()) <= room]
        if not fitting:
            return "The block sizes of config govern their size."
        m, k, n = max(fitting, key=math.prod)
        return f"They would fit with M_block_size={m}, K_block_size={k}, N_block_size={n} in config."

    variant = given, sums, activations.fused_activation(options.activation), options.swiglu
    return Run("product", "MinimalMatmulDeviceOperation", buffers(*given), advice=advice, config=variant)


def _result_spec(like: TensorSpec, shape: Dims, options: Options) -> TensorSpec:
    return output_spec(like, options.memory_config, shape=shape, dtype=options.dtype, layout=Layout.TILE)


@cached_rule
def minimal_matmul_plan(
    parts: Sequence[TensorSpec], b: TensorSpec, bias: TensorSpec | None, options: Options, chip: Chip
) -> Plan:
    kernel, shape = _product(parts, b, bias, options, chip)
    spec, program = _result_spec(parts[0], shape, options), _program(parts[0], b, bias, options)
    return Plan(spec, kernel, program, rounded=not options.swiglu, packed=True)


def _golden(
    a: Any, b: Array, *, bias_tensor: Array | None, fused_activation: ActivationLike = None, fuse_swiglu: bool = False
) -> Array:
    rows = _joined([a] if isinstance(a, np.ndarray) else a).astype(np.float64)
    result = rows @ b.reshape(b.shape[-2:])[: rows.shape[-1]] + (0 if bias_tensor is None else bias_tensor.ravel())
    if not fuse_swiglu:
        return activated(result, fused_activation)
    is_gate = np.arange(result.shape[-1]) // TILE_SIZE % 2 == 0
    return np.asarray(activated(result[..., is_gate], "silu") * result[..., ~is_gate])


@register_operation("ttnn.experimental.minimal_matmul", golden=_golden, pure=True, writes=())
@spelled_out
def minimal_matmul(
    input_tensor: Tensor | Sequence[Tensor], weight_tensor: Tensor, **keywords: Unpack[MinimalKeywords]
) -> Tensor:
    """`fused_activation(input_tensor @ weight_tensor + bias_tensor)`, for one weight matrix and one row of bias.

    Two inputs are joined along their last dimension, the first padded to whole tiles. With `fuse_swiglu`, the product's
    tiles of columns are by turns gate and up, and the result is `silu(gate) * up`, half as wide. The defaults are HiFi2
    with float32 accumulation, and the input's dtype and memory. `config` does not change values.
    """
    parts = input_tensor if isinstance(input_tensor, Sequence) else [input_tensor]
    bias_tensor, options = keywords["bias_tensor"], Options.of(keywords)
    inputs, specs = [*parts, weight_tensor, bias_tensor], tuple(part.spec for part in parts)
    plan = minimal_matmul_plan(specs, weight_tensor.spec, spec_of(bias_tensor), options, device_of(inputs).chip)
    return launch_plan(plan, inputs)


@cached_rule
def split_plan(
    a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, chunks: int, dim: int, options: Options, chip: Chip
) -> Plan[list[TensorSpec]]:
    whole, (*rows, width) = _product([a], b, bias, options, chip)
    if dim != -1 or chunks < 1 or width % chunks:
        raise OpError(f"dim must be -1, and chunks must divide the width of {width}; got {dim} and {chunks}")
    if width // chunks % TILE_SIZE:
        card_limit(f"each of the {chunks} chunks is {width // chunks} wide; the card takes whole tiles")
    specs = [_result_spec(a, (*rows, width // chunks), options)] * chunks

    def kernel(*operands: Held | None) -> list[Held]:
        result = whole(*operands)
        return [share(result, -1, place, chunks) for place in range(chunks)]

    return Plan(specs, kernel, _program(a, b, bias, options), packed=True)


def _split_golden(
    a: Array, b: Array, *, chunks: int, bias_tensor: Array | None, fused_activation: ActivationLike, fuse_swiglu: bool
) -> list[Array]:
    whole = _golden(a, b, bias_tensor=bias_tensor, fused_activation=fused_activation, fuse_swiglu=fuse_swiglu)
    return np.split(whole, chunks, -1)


@register_operation("ttnn.experimental.minimal_matmul_split", golden=_split_golden, pure=True, writes=())
@spelled_out
def minimal_matmul_split(
    input_tensor: Tensor, weight_tensor: Tensor, *, chunks: int = 3, dim: int = -1, **keywords: Unpack[MinimalKeywords]
) -> list[Tensor]:
    """`minimal_matmul`, cut into `chunks` equal parts along its last dimension, which `dim` must name as -1."""
    a, b, bias = input_tensor, weight_tensor, keywords["bias_tensor"]
    plan = split_plan(a.spec, b.spec, spec_of(bias), chunks, dim, Options.of(keywords), device_of([a]).chip)
    return launch_plan(plan, [a, b, bias])


@cached_rule
def addcmul_plan(
    a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, terms: Sequence[TensorSpec], options: Options, chip: Chip
) -> Plan:
    product, shape = _product([a], b, bias, options._replace(dtype=DataType.FLOAT32), chip)
    for place, term in enumerate(terms, 1):
        require_layout(f"addcmul_input_tensor{place}", term, Layout.TILE)
        is_whole = term.dims[-2:] == shape[-2:] and term.volume == math.prod(shape)
        if not is_whole and not (place == 2 and term.dims[-1:] == shape[-1:] == (term.volume,)):
            raise OpError(f"addcmul_input_tensor{place} has shape {list(term.dims)}, and the product {list(shape)}")

    if tile_bytes(terms[0].dtype) != tile_bytes(b.dtype):
        card_warning(
            f"addcmul_input_tensor1 is {terms[0].dtype.name}, and the card needs the weight's dtype, {b.dtype.name}"
        )

    def kernel(scalar: float, base: Held, gate: Held, *arrays: Held) -> Array:
        base, gate, rows = (widened(each).reshape(-1, shape[-1]) for each in (base, gate, product(*arrays)))
        return np.asarray(base + np.float32(scalar) * rows * gate).reshape(shape)

    return Plan(_result_spec(a, shape, options), kernel, _program(a, b, bias, options, terms), packed=True)


def _addcmul_golden(a: Array, b: Array, scalar: float, base: Array, gate: Array, bias_tensor: Array | None) -> Any:
    product = _golden(a, b, bias_tensor=bias_tensor)
    return (base + scalar * product * gate).reshape(product.shape)


@register_operation("ttnn.experimental.dit_minimal_matmul_addcmul_fused", golden=_addcmul_golden, pure=True, writes=())
def dit_minimal_matmul_addcmul_fused(
    matmul_input_tensor: Tensor,
    matmul_weight_tensor: Tensor,
    scalar: float,
    addcmul_input_tensor1: Tensor,
    addcmul_input_tensor2: Tensor,
    bias_tensor: Tensor | None = None,
    *,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`addcmul_input_tensor1 + scalar * minimal_matmul(...) * addcmul_input_tensor2`. The last may be one row."""
    a, b, base, gate = matmul_input_tensor, matmul_weight_tensor, addcmul_input_tensor1, addcmul_input_tensor2
    options = Options(config, memory_config, dtype, compute_kernel_config)
    plan = addcmul_plan(a.spec, b.spec, spec_of(bias_tensor), (base.spec, gate.spec), options, device_of([a]).chip)
    return launch_plan(plan, [base, gate, a, b, bias_tensor], args=[number(scalar, "scalar")])
