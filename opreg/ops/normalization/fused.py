"""The RMS norm that gathers its own statistics from the devices of a mesh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_warning, launch_plan
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.groups import Groups, Member, linked_groups
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Topology, register_collective
from opreg.ops.normalization import on_card
from opreg.ops.normalization.configs import LayerNormProgramConfig, LayerNormShardedMultiCoreProgramConfig
from opreg.ops.normalization.engine import Engine
from opreg.ops.normalization.layer_programs import RowCut
from opreg.ops.normalization.statistics import Form
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.tensor import Array, DataType, Layout, MemoryConfig, PlacementShard, Shards, Tensor, TensorSpec


@cached_rule
def residual_plan(x: TensorSpec, residual: TensorSpec) -> Plan:
    checks.require_shape("residual_input_tensor", residual, *x.dims)
    return Plan(residual, np.add, lambda card, x, residual: residual)  # the card adds in the norm's program


@cached_rule
def fused_rms_plan(
    x: TensorSpec,
    weight: TensorSpec | None,
    groups: Groups,
    config: MemoryConfig | None,
    dtype: DataType | None,
    in_place: bool,
    blocks: LayerNormProgramConfig,
    compute_config: DeviceComputeKernelConfig | None,
) -> Plan:
    checks.hint("program_config", blocks, LayerNormProgramConfig)
    if isinstance(blocks, LayerNormShardedMultiCoreProgramConfig):
        engine = Engine.of(compute_config if isinstance(compute_config, DeviceComputeKernelConfig) else None)
        engine.check_subblock(blocks.subblock_w, blocks.block_w, "refuses it")
    else:
        card_warning(
            "program_config is not a LayerNormShardedMultiCoreProgramConfig, the only kind that the card takes"
        )
    checks.require_rank("input_tensor", x, "N", "C", "H", "W")
    checks.require_values("input_tensor", x)
    shard = checks.shard_spec("input_tensor", x)
    if weight is None or weight.volume != x.dims[-1]:
        raise OpError(f"weight must have the input's {x.dims[-1]} columns, got {weight}")
    checks.require_layout("weight", weight, Layout.ROW_MAJOR)
    spec = placement.output_spec(x, config, dtype=dtype)

    def normalize(member: Member, epsilon: float, rows: Shards, weights: Shards) -> Array:
        mean_square = np.mean(np.square(member.peers(rows)), axis=(0, -1))[..., None]
        return np.asarray(rows[member.coord] / np.sqrt(mean_square + epsilon) * weights[member.coord].ravel())

    def card_kernel(_: Sequence[Run], epsilon: float, rows: Shards, weights: Shards) -> Any:
        core, form = on_card.normalizer(compute_config)._replace(legacy_rsqrt=True), Form.MEAN_SQUARE
        cut = RowCut(
            Engine.of(compute_config), False, False, width=shard.width, line=shard.grid.bounding_box().grid_size().x
        )
        stats = Shards(
            (at, pack(on_card.summarize(core, form, cut, part), DataType.BFLOAT16)) for at, part in rows.items()
        )

        def finish(member: Member) -> Array:
            gathered = np.concatenate(member.peers(stats), -1)
            centred, factor = on_card.standardize_part(core, form, rows[member.coord], gathered, epsilon)
            return pack(core.scaled(centred, factor, weights[member.coord].ravel()), (x if in_place else spec).dtype)

        return groups.per_member(finish, PlacementShard(3)).function()

    run = Run("collective", "RMSAllGatherDeviceOperation")
    return Plan(x if in_place else spec, groups.per_member(normalize, PlacementShard(3)), run, card_kernel=card_kernel)


@register_collective(
    "ttnn.fused_rms_minimal", writes=("input_tensor", "residual_input_tensor", "persistent_output_tensor")
)
def fused_rms_minimal(
    input_tensor: Tensor,
    program_config: LayerNormProgramConfig,
    cluster_axis: int,
    mesh_device: MeshDevice,
    global_semaphore: GlobalSemaphore,
    *,
    persistent_output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = Topology.Linear,
    subdevice_id: SubDeviceId | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    residual_input_tensor: Tensor | None = None,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    stats: Tensor | None = None,
    use_noc1_only: bool = False,
) -> Tensor:
    """The RMS norm of rows that a group shares along their width, times each device's own part of `weight`.

    The input is first added into `residual_input_tensor`, which keeps the sum. With the config's `inplace` the result
    overwrites the input. The rest of the config and `stats` are speed hints, and so is `compute_kernel_config`, except
    under card arithmetic.
    """
    x, residual, out = input_tensor, residual_input_tensor, persistent_output_tensor
    in_place = out is None and getattr(program_config, "inplace", False)
    groups = linked_groups(x, cluster_axis, weight, residual, out, alone=True)
    plan = fused_rms_plan(
        x.spec, spec_of(weight), groups, memory_config, dtype, in_place, program_config, compute_kernel_config
    )
    rows = x if residual is None else launch_plan(residual_plan(x.spec, residual.spec), [x, residual], out=residual)
    return launch_plan(plan, [rows, weight], out=x if in_place else out, args=[checks.number(epsilon, "epsilon")])
