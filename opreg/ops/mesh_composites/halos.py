"""Collectives for images and video that a line of devices shares: each takes rows from its neighbours."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from opreg.api import Plan, cached_rule, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.collectives.basic import into_buffer
from opreg.ops.collectives.groups import Groups, linked_groups, result_spec
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores, Topology, check_hints, register_collective
from opreg.ops.rules import checks
from opreg.ops.rules.overloads import alias_keywords
from opreg.ops.rules.shapes import resized
from opreg.tensor import Array, Layout, MemoryConfig, PlacementShard, Tensor, TensorSpec, integers


def _listed(name: str, value: int | Sequence[int], count: int) -> tuple[int, ...]:
    values = integers(value if isinstance(value, Sequence) else [value], name)
    if len(values) != count:
        raise OpError(f"{name} must have one entry for each of the {count} dims, got {list(values)}")
    return values


def _check_rows(x: TensorSpec) -> None:
    checks.require_layout("input_tensor", x, Layout.ROW_MAJOR)
    checks.require_interleaved("input_tensor", x)


def _regrouped(groups: Groups, axis: int | None, shape: Sequence[int] | None) -> Groups:
    """Each line folded into a mesh of `shape`, and cut into that mesh's lines along `axis`."""
    if axis is None:
        return groups
    if shape is None or len(shape) != 2 or math.prod(shape) != groups.size or axis not in (0, 1):
        raise OpError(
            f"secondary_cluster_axis must be 0 or 1, in a secondary_mesh_shape of {groups.size} devices; "
            f"got {axis} and {shape}"
        )
    places = np.arange(groups.size).reshape(shape).swapaxes(axis, 1).tolist()
    return attrs.evolve(groups, lines=[tuple(line[i] for i in row) for line in groups.lines for row in places])


@cached_rule
def halo_plan(
    x: TensorSpec,
    groups: Groups,
    axis: int,
    left: int,
    right: int,
    limit: int,
    front: int,
    mode: str,
    secondary: tuple[int | None, Sequence[int] | None],
    memory_config: MemoryConfig | None,
) -> Plan:
    """Pad one axis. A group's rows from `limit` on count as zeros, and the axis before gets `front` zeros."""
    size, shape = x.dims[axis], list(x.dims)
    shape[axis] += left + right
    shape[axis - 1] += front

    def exchange(arrays: list[Array]) -> list[Array]:
        whole = np.concatenate(arrays, axis)
        if limit:
            whole.swapaxes(0, axis)[limit:] = 0
        widths = [(left, right) if each == axis else (0, 0) for each in range(whole.ndim)]
        whole = np.pad(whole, widths, "edge" if mode == "replicate" else "constant")
        if front:
            whole = np.pad(whole, [(front * (each == axis - 1), 0) for each in range(whole.ndim)])
        return [whole.take(range(place * size, place * size + shape[axis]), axis) for place in range(len(arrays))]

    kernel = _regrouped(groups, *secondary).per_group(exchange, PlacementShard(axis))
    return Plan(result_spec(x, memory_config, shape=shape), kernel, "collective")


@register_operation("ttnn.experimental.neighbor_pad_async", pure=True, writes="persistent_output_buffer")
def neighbor_pad_async(
    input_tensor: Tensor,
    dim: int | Sequence[int],
    padding_left: int | Sequence[int],
    padding_right: int | Sequence[int],
    padding_mode: str,
    cluster_axis: int | Sequence[int],
    neighbor_semaphore: Semaphores,
    barrier_semaphore: Semaphores,
    *,
    num_links: int | Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Linear,
    persistent_output_buffer: Tensor | None = None,
    logical_h: int = 0,
    t_front_pad: int = 0,
    secondary_cluster_axis: int | None = None,
    secondary_mesh_shape: Sequence[int] | None = None,
) -> Tensor:
    """Pad one or two dims with the rows of the neighbours along each `cluster_axis`, corners included.

    At the ends of a line `padding_mode` gives "zeros", or "replicate" repeats the edge. Along the first dim, a group's
    rows from `logical_h` on count as zeros; the dim before it gets `t_front_pad` zeros in front. The `secondary_`
    keywords fold each line into a mesh, and pad along one axis of that. Semaphores and links are speed hints.
    """
    check_hints(input_tensor, neighbor_semaphore=neighbor_semaphore, barrier_semaphore=barrier_semaphore)
    for links in num_links if isinstance(num_links, Sequence) else [num_links]:
        check_hints(input_tensor, topology=topology, num_links=links)
    _check_rows(input_tensor.spec)
    count, shape = len(dim) if isinstance(dim, Sequence) else 1, input_tensor.spec.dims
    axes = [checks.axis(each, len(shape)) for each in _listed("dim", dim, count)]
    if count not in (1, 2) or len(set(axes)) < count or len(shape) - 1 in axes:
        raise OpError(f"dim must be one or two different dimensions before the last of rank {len(shape)}, got {dim}")
    if padding_mode not in ("zeros", "replicate"):
        raise OpError(f'padding_mode must be "zeros" or "replicate", got {padding_mode!r}')
    if min(logical_h, t_front_pad) < 0 or (t_front_pad and not axes[0]):
        raise OpError(
            f"logical_h and t_front_pad must not be negative, and t_front_pad needs a dimension before {axes[0]}; "
            f"got {logical_h} and {t_front_pad}"
        )
    lefts, rights = _listed("padding_left", padding_left, count), _listed("padding_right", padding_right, count)
    steps = list(zip(axes, lefts, rights, _listed("cluster_axis", cluster_axis, count), strict=True))
    for axis, left, right, _ in steps:
        if not (0 <= left <= shape[axis] > 0 and 0 <= right <= shape[axis]):
            raise OpError(f"dimension {axis} has {shape[axis]} rows to lend, and the padding is {left} and {right}")
    x, limit, front, secondary = input_tensor, logical_h, t_front_pad, (secondary_cluster_axis, secondary_mesh_shape)
    for axis, left, right, mesh_axis in steps:
        groups = linked_groups(x, mesh_axis)
        plan = halo_plan(x.spec, groups, axis, left, right, limit, front, padding_mode, secondary, memory_config)
        x = into_buffer(plan, x, persistent_output_buffer if axis == axes[-1] else None)
        limit = front = 0
    return x


alias_keywords(neighbor_pad_async, final_semaphore="neighbor_semaphore")


@cached_rule
def slice_reshard_plan(
    x: TensorSpec, groups: Groups, dim: int, offset: int, count: int, memory_config: MemoryConfig | None
) -> Plan:
    checks.check_count("output_dim_shape", count)
    _check_rows(x)
    if checks.axis(dim, len(x.dims)) or offset < 0:
        raise OpError(f"dim must be 0 and output_dim_offset not negative, got {dim} and {offset}")
    spec = result_spec(x, memory_config, shape=[groups.share(count, 0), *x.dims[1:]])

    def exchange(arrays: list[Array]) -> list[Array]:
        return np.split(resized(np.concatenate(arrays)[offset:], (count, *x.dims[1:])), len(arrays))

    return Plan(spec, groups.per_group(exchange, PlacementShard(0)), "collective")


@register_collective("ttnn.experimental.slice_reshard_async", writes=())
def slice_reshard_async(
    input_tensor: Tensor,
    dim: int,
    output_dim_offset: int,
    output_dim_shape: int,
    cluster_axis: int,
    final_semaphore: GlobalSemaphore,
    barrier_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = 1,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Linear,
) -> Tensor:
    """Of a group's tensors joined along `dim`, share out `output_dim_shape` rows from `output_dim_offset` on.

    Rows past the end are zeros. Semaphores, `num_links` and `topology` are speed hints.
    """
    x, groups = input_tensor, linked_groups(input_tensor, cluster_axis)
    return launch_plan(slice_reshard_plan(x.spec, groups, dim, output_dim_offset, output_dim_shape, memory_config), [x])
