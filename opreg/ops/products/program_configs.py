"""How a matmul is divided among cores. Sizes are in tiles.

A config decides which calls the card takes, how much L1 they need, and how a sharded output is laid out. It changes
values only through `fused_activation`, and by making LoFi the default fidelity.
"""

from __future__ import annotations

from numbers import Real
from typing import Any, Self, TypeAlias

import attrs

from opreg.ops.rules.activations import ActivationLike, UnaryOpType, UnaryWithParam
from opreg.tensor import CoreCoord, CoreRangeSet
from opreg.tensor.cores import as_core
from opreg.tensor.serial import Serializable


def _as_activation(given: ActivationLike) -> ActivationLike:
    """Programs read the `op_type` of an activation that they gave in a shorter form."""
    is_one = isinstance(given, tuple | list) and len(given) > 1 and isinstance(given[1], Real)
    return UnaryWithParam(given) if is_one or isinstance(given, UnaryOpType) else given  # type: ignore[arg-type]


@attrs.define(kw_only=True)
class MatmulProgramConfig(Serializable):
    """The base of the matmul program configs."""

    in0_block_w: int
    per_core_M: int
    per_core_N: int

    def plain(self) -> dict[str, Any]:
        """The fields that TT-NN 0.71.2 writes, and those of later releases where they are set."""
        fields = ((each, getattr(self, each.name)) for each in attrs.fields(type(self)))
        kept = {each.name: value for each, value in fields if not each.metadata or value != each.default}
        if isinstance(activation := kept.get("fused_activation"), UnaryWithParam):
            kept["fused_activation"] = {"op_type": activation.op_type, "param": list(map(float, activation.params))}
        return kept

    @classmethod
    def from_plain(cls, data: Any) -> Self:
        if isinstance(activation := data.get("fused_activation"), dict):
            data["fused_activation"] = UnaryWithParam(UnaryOpType(activation["op_type"]), *activation["param"])
        return super().from_plain(data)


_LATER = {"since": "0.81"}  # marks a field that TT-NN 0.71.2 lacks


@attrs.define(kw_only=True)
class _OnGrid(MatmulProgramConfig):
    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=as_core)
    out_subblock_h: int
    out_subblock_w: int
    allowed_worker_cores: CoreRangeSet | None = attrs.field(default=None, metadata=_LATER)  # in place of the grid


@attrs.define(kw_only=True)
class _MultiCast(_OnGrid):
    out_block_h: int | None = None
    out_block_w: int | None = None
    fused_activation: ActivationLike = attrs.field(default=None, converter=_as_activation)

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
    stream_in1: bool = attrs.field(default=False, metadata=_LATER)


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(MatmulProgramConfig):
    """For one tile of rows, width sharded in L1, and a weight that is width sharded in DRAM."""

    fused_activation: ActivationLike = attrs.field(default=None, converter=_as_activation)
    num_workers_per_dram_bank: int = attrs.field(default=1, metadata=_LATER)


@attrs.define(kw_only=True)
class MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig(MatmulProgramConfig):
    """For a batch that is height sharded in L1, and a batch of weights that is height sharded in DRAM."""

    fused_activation: ActivationLike = attrs.field(default=None, converter=_as_activation)


ProgramConfig: TypeAlias = (
    MatmulMultiCoreReuseProgramConfig
    | MatmulMultiCoreReuseMultiCastProgramConfig
    | MatmulMultiCoreReuseMultiCast1DProgramConfig
    | MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig
    | MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig
)
