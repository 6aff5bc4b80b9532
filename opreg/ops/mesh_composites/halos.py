"""Collectives for images and video that a line of devices shares: each takes rows from its neighbours."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from opreg.api import register_operation
from opreg.errors import OpError
from opreg.ops.collectives.groups import Groups, result_spec
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores, Topology, check_hints, check_semaphores
from opreg.ops.rules import checks
from opreg.ops.rules.overloads import alias_keywords
from opreg.tensor import (
    Array,
    Layout,
    MemoryConfig,
    PlacementShard,
    Tensor,
    integers,
)


def _listed(name: str, value: int | Sequence[int], count: int) -> tuple[int, ...]:
    values = integers(value if isinstance(value, Sequence) else [value], name)
    if len(values) != count:
        raise OpError(f"{name} must have one entry for each of the {count} dims, got {list(values)}")
    return values


def _check_rows(tensor: Tensor) -> None:
    checks.require_layout("input_tensor", tensor.spec, Layout.ROW_MAJOR)
    checks.require_interleaved("input_tensor", tensor.spec)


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
    return groups._replace(lines=[tuple(line[place] for place in row) for line in groups.lines for row in places])


def _with_halos(
    arrays: list[Array], axis: int, left: int, right: int, mode: str, limit: int, front: int
) -> list[Array]:
    """Each array with `left` and `right` rows of its neighbours'. The group's rows from `limit` on count as zeros."""
    whole, size = np.concatenate(arrays, axis), arrays[0].shape[axis]
    if limit:
        whole.swapaxes(0, axis)[limit:] = 0
    widths = [(left, right) if each == axis else (0, 0) for each in range(whole.ndim)]
    whole = np.pad(whole, widths, "edge" if mode == "replicate" else "constant")
    if front:
        whole = np.pad(whole, [(front * (each == axis - 1), 0) for each in range(whole.ndim)])
    return [whole.take(range(place * size, (place + 1) * size + left + right), axis) for place in range(len(arrays))]


@register_operation("ttnn.experimental.neighbor_pad_async")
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
    check_semaphores(neighbor_semaphore=neighbor_semaphore, barrier_semaphore=barrier_semaphore)
    for links in num_links if isinstance(num_links, Sequence) else [num_links]:
        check_hints(input_tensor, None, topology, num_links=links)
    _check_rows(input_tensor)
    count, shape = len(dim) if isinstance(dim, Sequence) else 1, list(input_tensor.shape)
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
    result, limit, front = input_tensor, logical_h, t_front_pad
    for axis, left, right, mesh_axis in steps:
        shape[axis] += left + right
        shape[axis - 1] += front
        groups = _regrouped(Groups.of(result, mesh_axis), secondary_cluster_axis, secondary_mesh_shape)
        exchange = functools.partial(
            _with_halos, axis=axis, left=left, right=right, mode=padding_mode, limit=limit, front=front
        )
        out = persistent_output_buffer if axis == axes[-1] else None
        result = groups.launch(exchange, result_spec(result.spec, memory_config, shape), PlacementShard(axis), out)
        limit = front = 0
    return result


alias_keywords(neighbor_pad_async, final_semaphore="neighbor_semaphore")


@register_operation("ttnn.experimental.slice_reshard_async", pure=True)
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
    check_hints(input_tensor, None, topology, num_links=num_links, output_dim_shape=output_dim_shape)
    check_semaphores(final_semaphore=final_semaphore, barrier_semaphore=barrier_semaphore)
    _check_rows(input_tensor)
    groups, shape = Groups.of(input_tensor, cluster_axis), list(input_tensor.shape)
    if checks.axis(dim, len(shape)) or output_dim_offset < 0:
        raise OpError(f"dim must be 0 and output_dim_offset not negative, got {dim} and {output_dim_offset}")
    shape[0] = groups.share(output_dim_shape, 0)

    def exchange(arrays: list[Array]) -> list[Array]:
        rows = np.concatenate(arrays)[output_dim_offset:][:output_dim_shape]
        return np.split(np.pad(rows, [(0, output_dim_shape - len(rows))] + [(0, 0)] * (rows.ndim - 1)), len(arrays))

    return groups.launch(exchange, result_spec(input_tensor.spec, memory_config, shape), PlacementShard(0))
