"""Ops that move values between devices. Each device's copy counts on its own, so the transpose of a copy is a sum."""

from __future__ import annotations

from typing import Any

from opreg.errors import OpError
from opreg.gradients.declaring import Function, derivative, derivatives
from opreg.gradients.tensors import in_rows, part, plain, positions, ttnn
from opreg.tensor import Tensor

_HINTS = [
    "barrier_semaphore", "barrier_semaphores", "chunks_per_sync", "intermediate_memory_config", "mesh_device",
    "multi_device_global_semaphore", "num_buffers_per_channel", "num_workers_per_link", "subdevice_id",
    "use_l1_small_for_semaphores", "use_optimal_ccl_for_llama", "ag_global_semaphores", "rs_global_semaphores",
    "use_broadcast", "use_noc1_only", "fp32_dest_acc", "num_devices", "math_op", "buffer_tensor",
    "persistent_intermediate_buffer",
]  # fmt: skip


def _transposes(ops: list[Any], other: Function) -> None:
    def by_input(g: Tensor, *, cluster_axis: int | None, topology: Any, num_links: int | None, dim: Any = 0) -> Any:
        if dim is None:
            raise OpError("there is no gradient if dim is given by position; name it, and cluster_axis too")
        along = [] if other is ttnn.all_reduce else [dim]
        return other(g, *along, cluster_axis=cluster_axis, topology=topology, num_links=num_links)

    derivatives(ops, by_input, ignores=_HINTS)


_transposes([ttnn.all_gather, ttnn.experimental.all_gather_async], ttnn.reduce_scatter)
_transposes([ttnn.reduce_scatter, ttnn.experimental.reduce_scatter_minimal_async], ttnn.all_gather)
_transposes([ttnn.all_reduce, ttnn.experimental.all_reduce_async], ttnn.all_reduce)


@derivative(ttnn.mesh_partition, as_given=True)
def _mesh_partition(g: Tensor, x: Tensor, dim: int, cluster_axis: int | None) -> Tensor:
    """Each device has `g` in its own slice, and zeros in the others."""
    slices = ttnn.floor_div(positions(g, x.spec.dims, dim), g.shape[dim])
    own = plain(part(ttnn.mesh_partition(in_rows(slices), dim, cluster_axis), dim, 0, 1))
    return ttnn.where(slices == own, ttnn.concat([g] * (x.shape[dim] // g.shape[dim]), dim), 0)
