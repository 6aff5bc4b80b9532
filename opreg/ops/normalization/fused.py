"""The RMS norm that gathers its own statistics from the devices of a mesh."""

from __future__ import annotations

import numpy as np

from opreg.api import launch_op, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.groups import Member, decode_groups
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import (
    Topology,
    check_flags,
)
from opreg.ops.normalization.configs import LayerNormProgramConfig
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    Array,
    DataType,
    Layout,
    MemoryConfig,
    PlacementShard,
    Shards,
    Tensor,
)


@register_operation("ttnn.fused_rms_minimal")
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
    overwrites the input. The rest of the config, `stats` and `compute_kernel_config` are speed hints.
    """
    check_flags(use_noc1_only=use_noc1_only)
    x, residual = input_tensor, residual_input_tensor
    groups = decode_groups(
        x, cluster_axis, mesh_device, global_semaphore, subdevice_id, topology, num_links, stats=stats
    )
    checks.hint("program_config", program_config, LayerNormProgramConfig)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    checks.shard_spec("input_tensor", x.spec)
    width = x.shape[-1]
    if weight is None or weight.spec.volume != width:
        raise OpError(f"weight must have the input's {width} columns, got {None if weight is None else weight.spec}")
    checks.require_layout("weight", weight.spec, Layout.ROW_MAJOR)
    spec = placement.output_spec(x.spec, memory_config, dtype=dtype)
    out = persistent_output_tensor
    if out is None and getattr(program_config, "inplace", False):
        out, spec = x, x.spec
    if residual is not None:
        if residual.shape != x.shape:
            raise OpError(f"residual_input_tensor must have shape {list(x.shape)}, got {list(residual.shape)}")
        x = launch_op(np.add, [x, residual], residual.spec, out=residual)

    def normalize(member: Member, rows: Shards, weights: Shards) -> list[Array]:
        mean_square = np.mean(np.square(member.peers(rows)), axis=(0, -1))[..., None]
        return [rows[member.coord] / np.sqrt(mean_square + epsilon) * weights[member.coord].ravel()]

    return groups.launch_each(normalize, [x, weight], [spec], PlacementShard(3), [out])[0]
