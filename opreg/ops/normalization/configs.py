"""How softmax and the norms are laid out on the card's cores."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import attrs

from opreg.api import card_limit, card_warning
from opreg.device import Arch
from opreg.ops.normalization.engine import Engine
from opreg.ops.rules.checks import hint
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity, init_device_compute_kernel_config
from opreg.tensor import TILE_SIZE, BufferType, CoreCoord, ShardSpec, Tensor, TensorSpec, ceil_div
from opreg.tensor.cores import as_core

Norm: TypeAlias = Literal["layer", "rms"]  # only a layer norm subtracts the mean


class SoftmaxProgramConfig:
    """The base of the softmax program configs."""

    __slots__ = ()


@attrs.frozen
class SoftmaxDefaultProgramConfig(SoftmaxProgramConfig):
    """Lets the op choose."""


@attrs.define(kw_only=True)
class SoftmaxShardedMultiCoreProgramConfig(SoftmaxProgramConfig):
    """For a sharded input. The block is a shard's size in tiles. Programs change `block_w` between calls."""

    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=as_core)
    subblock_w: int
    block_h: int
    block_w: int


@attrs.define(kw_only=True)
class LayerNormDefaultProgramConfig:
    """For an interleaved input."""

    legacy_reduction: bool = False
    legacy_rsqrt: bool = False
    use_welford: bool = False


@attrs.define(kw_only=True)
class LayerNormShardedMultiCoreProgramConfig:
    """For a sharded input. The block is a shard's size in tiles, and `inplace` writes the result over the input."""

    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=as_core)
    subblock_w: int
    block_h: int
    block_w: int
    inplace: bool
    legacy_reduction: bool = False
    legacy_rsqrt: bool = False
    use_welford: bool = False


LayerNormProgramConfig: TypeAlias = LayerNormDefaultProgramConfig | LayerNormShardedMultiCoreProgramConfig


def create_layernorm_program_config(
    shard_spec: ShardSpec | None = None, tile_height: int = TILE_SIZE, tile_width: int = TILE_SIZE
) -> LayerNormProgramConfig:
    """The program config that suits an input with these shards, or with none."""
    if shard_spec is None:
        return LayerNormDefaultProgramConfig()
    return LayerNormShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=shard_spec.grid.bounding_box().grid_size(),
        subblock_w=1,
        block_h=shard_spec.height // tile_height,
        block_w=shard_spec.width // tile_width,
        inplace=False,
    )


def check_blocks(
    config: SoftmaxShardedMultiCoreProgramConfig | LayerNormShardedMultiCoreProgramConfig, spec: TensorSpec
) -> None:
    """A sharded program config must describe the input's shards."""
    shard = spec.memory_config.shard_spec
    if shard is None:
        card_limit("program_config is for a sharded input, and input_tensor is interleaved")
    elif [config.block_h * spec.tile.height, config.block_w * spec.tile.width] != shard.shape:
        card_limit(
            f"program_config has blocks of {config.block_h} × {config.block_w} tiles, and the shards are {shard.shape}"
        )
    if config.subblock_w < 1 or config.block_w % config.subblock_w:
        card_limit(f"program_config has subblock_w {config.subblock_w}, which must divide block_w {config.block_w}")


def check_configs(
    norm: Norm,
    x: TensorSpec,
    config: LayerNormProgramConfig | None,
    compute_config: DeviceComputeKernelConfig | None,
    float32: bool = False,
) -> Engine:
    """The configs of a norm must suit its input. Gives how it computes, which by default is in `float32` or not."""
    hint("compute_kernel_config", compute_config, DeviceComputeKernelConfig)
    engine = Engine.of(compute_config, float32=float32)
    hint("program_config", config, LayerNormProgramConfig)
    if isinstance(config, LayerNormShardedMultiCoreProgramConfig):
        check_blocks(config, x)
    elif config is not None and x.memory_config.is_sharded():
        card_limit("program_config is for an interleaved input, and input_tensor is sharded")
    if config is not None and config.use_welford and norm == "rms":
        card_warning("program_config has use_welford, which the card has for layer norm and not for RMS norm")
    if shard := x.memory_config.shard_spec:
        _check_shards(x, shard)
        if isinstance(config, LayerNormShardedMultiCoreProgramConfig):
            check_grid(shard, config.compute_with_storage_grid_size)
            engine.check_subblock(config.subblock_w, config.block_w, "refuses it")
    return engine


def _check_shards(spec: TensorSpec, shard: ShardSpec) -> None:
    """Every core of a rectangle takes part in a norm, and each must have all its rows."""
    (x, y), (*rows, width) = shard.grid.bounding_box().grid_size(), (1, *spec.padded_shape)
    down, left_over = divmod(math.prod(rows), shard.height)
    if spec.memory_config.buffer_type is BufferType.DRAM:
        card_warning("input_tensor is sharded in DRAM; the card takes it interleaved, or sharded in L1")
    elif x * y != shard.num_cores():
        card_warning(
            f"input_tensor is sharded over {shard.num_cores()} of {x} × {y} cores; the card takes a full rectangle"
        )
    elif spec.volume and (left_over or down * ceil_div(width, shard.width) != x * y):
        card_warning(
            f"input_tensor has shape {list(spec.dims)} and shards of {shard.shape} on {x * y} cores; "
            "the card takes a shard on every core, each with all its rows"
        )


def check_grid(shard: ShardSpec, grid: CoreCoord) -> None:
    x, y = shard.grid.bounding_box().grid_size()
    if x > grid.x or y > grid.y:
        card_warning(
            f"input_tensor is sharded over x={x}, y={y} cores, and program_config has only x={grid.x}, y={grid.y}"
        )


def check_output_shards(x: TensorSpec, out: TensorSpec) -> None:
    """A core writes its result where its own shard of the output lies, as if that were like the input's."""
    read, written = x.memory_config.shard_spec, out.memory_config.shard_spec
    if read and written and written.shape != read.shape:
        card_warning(f"the output has shards of {written.shape}, and the card fills them as if they were {read.shape}")


def overwritten(x: Tensor, config: LayerNormProgramConfig | None) -> Tensor | None:
    """The input, if the config says that the result goes over it."""
    return x if getattr(config, "inplace", False) else None


def require_reciprocals(spec: TensorSpec | None, name: str = "recip_tensor") -> None:
    if spec is None:
        card_warning("with use_welford the card needs a recip_tensor, which ttnn.create_layer_norm_reciprocals makes")
    elif spec.memory_config.buffer_type is BufferType.DRAM:
        card_warning(f"{name} is in DRAM; the card takes it sharded in L1")


def layernorm_default_compute_config(arch: Arch) -> DeviceComputeKernelConfig:
    return init_device_compute_kernel_config(
        arch, None, MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True
    )


def rmsnorm_default_compute_config(arch: Arch) -> DeviceComputeKernelConfig:
    return init_device_compute_kernel_config(arch, None, MathFidelity.HiFi4)
