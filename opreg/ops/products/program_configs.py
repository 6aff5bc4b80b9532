"""How a matmul is divided among cores. Sizes are in tiles.

A config decides which calls the card takes and how a sharded output is laid out. It changes values only through
`fused_activation`, and by making LoFi the default fidelity. Programs change its fields, so ops read them at the call.
"""

from __future__ import annotations

from typing import TypeAlias

import attrs

from opreg.ops.eltwise.activations import ActivationLike
from opreg.tensor import CoreCoord, CoreRangeSet
from opreg.tensor.cores import as_core


@attrs.define(kw_only=True)
class _PerCore:
    in0_block_w: int
    per_core_M: int
    per_core_N: int


@attrs.define(kw_only=True)
class _OnGrid(_PerCore):
    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=as_core)
    out_subblock_h: int
    out_subblock_w: int


@attrs.define(kw_only=True)
class _MultiCast(_OnGrid):
    out_block_h: int | None = None
    out_block_w: int | None = None
    fused_activation: ActivationLike = None

    def __attrs_post_init__(self) -> None:
        if self.out_block_h is None:
            self.out_block_h = self.per_core_M
        if self.out_block_w is None:
            self.out_block_w = self.per_core_N


class MatmulMultiCoreReuseProgramConfig(_OnGrid):
    """Each core multiplies matrices of a batch by itself."""

    __slots__ = ()


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCastProgramConfig(_MultiCast):
    """The output is cut into a grid of blocks, one per core."""

    transpose_mcast: bool
    fuse_batch: bool = True


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCast1DProgramConfig(_MultiCast):
    """The output is cut into columns if `mcast_in0` or `gather_in0`, and otherwise into rows."""

    fuse_batch: bool
    mcast_in0: bool
    gather_in0: bool = False
    hop_cores: CoreRangeSet = attrs.field(factory=lambda: CoreRangeSet([]))
    num_global_cb_receivers: int = 1
    untilize_out: bool = False


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(_PerCore):
    """For one tile of rows, width sharded in L1, and a weight that is width sharded in DRAM."""

    fused_activation: ActivationLike = None


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig(_PerCore):
    """For a batch that is height sharded in L1, and a batch of weights that is height sharded in DRAM."""

    fused_activation: ActivationLike = None


ProgramConfig: TypeAlias = (
    MatmulMultiCoreReuseProgramConfig
    | MatmulMultiCoreReuseMultiCastProgramConfig
    | MatmulMultiCoreReuseMultiCast1DProgramConfig
    | MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig
    | MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig
)
