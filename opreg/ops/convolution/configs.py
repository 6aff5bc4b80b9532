"""The configs of convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs

from opreg.api import card_limit
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.checks import hint
from opreg.tensor import CoreRangeSet, DataType, Enum, Layout, ShardOrientation, TensorMemoryLayout
from opreg.tensor.cores import CoreCoord, as_core


class PaddingMode(Enum):
    """What a convolution reads outside the image."""

    Zeros = 0
    Replicate = 1


def _is(kind: type) -> Callable[[Any, Any, Any], None]:
    return lambda config, field, value: hint(field.name, value, kind)


@attrs.define(kw_only=True)
class Conv2dConfig:
    """How a convolution runs. `Conv1dConfig` is the same class."""

    weights_dtype: DataType | None = attrs.field(default=None, validator=_is(DataType))  # None: the weight's own
    activation: ActivationLike = None
    deallocate_activation: bool = False  # free an input that is in L1
    output_layout: Layout = attrs.field(default=Layout.TILE, validator=_is(Layout))
    padding_mode: PaddingMode = attrs.field(default=PaddingMode.Zeros, validator=_is(PaddingMode))
    config_tensors_in_dram: bool = False  # otherwise the device needs an l1_small_size

    # How the output is sharded. With no `shard_layout`, the card takes the one that needs least L1.
    shard_layout: TensorMemoryLayout | None = attrs.field(default=None, validator=_is(TensorMemoryLayout))
    reshard_if_not_optimal: bool = False
    override_sharding_config: bool = False
    override_output_sharding_config: bool = False
    core_grid: CoreRangeSet | None = attrs.field(default=None, validator=_is(CoreRangeSet))
    transpose_shards: bool = False
    act_block_h_override: int = attrs.field(default=0, validator=_is(int))
    enable_kernel_stride_folding: bool | None = None  # make a matmul of windows that do not overlap

    # These change the L1 that it needs, and so which layout and slices are taken.
    enable_act_double_buffer: bool = False
    enable_weights_double_buffer: bool = False
    enable_activation_reuse: bool = False
    full_inner_dim: bool = False
    act_block_w_div: int = attrs.field(default=1, validator=_is(int))
    reallocate_halo_output: bool = True
    force_split_reader: bool | None = None


@attrs.define(kw_only=True)
class Conv3dConfig:
    """How `conv3d` runs. The weight must be prepared for its `C_in_block`. The blocks decide how much L1 it needs."""

    weights_dtype: DataType = DataType.BFLOAT16
    output_layout: Layout = Layout.ROW_MAJOR
    T_out_block: int = 1
    W_out_block: int = 1
    H_out_block: int = 1
    C_out_block: int = 0
    C_in_block: int = 0  # 0: all the channels
    dilation: Sequence[int] = (1, 1, 1)
    alignment: int = 32
    compute_with_storage_grid_size: CoreCoord = attrs.field(default=CoreCoord(1, 1), converter=as_core)


class SliceType(Enum):
    L1Full = 0
    DRAMSliceHeight = 1
    DRAMSliceWidth = 2


@attrs.define(kw_only=True)
class Op2DSliceConfig:
    """Whether an op runs whole in L1, or in slices with its output in DRAM. With 0 slices the card picks a number."""

    SliceTypeEnum: ClassVar[type[SliceType]] = SliceType

    slice_type: SliceType = attrs.field(validator=_is(SliceType))
    num_slices: int = attrs.field(default=0, validator=_is(int))


def check_slices(name: str, config: Op2DSliceConfig, output_size: tuple[int, int]) -> None:
    size = output_size[config.slice_type is SliceType.DRAMSliceWidth]
    if not 0 <= config.num_slices <= size:
        card_limit(f"{name} has {config.num_slices} slices, and the output has {size} pixels along that axis")


@attrs.define(kw_only=True)
class SlidingWindowParallelConfig:
    """The cores that share a convolution or a pool. Programs keep one to build memory configs from; no op takes it."""

    grid: CoreRangeSet = attrs.field(validator=_is(CoreRangeSet))
    shard_scheme: TensorMemoryLayout = attrs.field(validator=_is(TensorMemoryLayout))
    shard_orientation: ShardOrientation = attrs.field(validator=_is(ShardOrientation))


Conv1dConfig = Conv2dConfig
Conv2dSliceConfig = Op2DSliceConfig
Conv2dL1Full = Op2DL1Full = SliceType.L1Full
Conv2dDRAMSliceHeight = Op2DDRAMSliceHeight = SliceType.DRAMSliceHeight
Conv2dDRAMSliceWidth = Op2DDRAMSliceWidth = SliceType.DRAMSliceWidth
Conv2dL1FullSliceConfig = Op2DL1FullSliceConfig = Op2DSliceConfig(slice_type=SliceType.L1Full)
