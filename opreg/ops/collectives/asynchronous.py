"""The collectives under `ttnn.experimental`, for which a program supplies the semaphores and buffers.

Semaphores are checked and have nothing to guard here. Each op has several positional forms in TT-NN.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

from opreg.api import Plan, cached_rule, device_of, launch_plan, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.collectives.basic import (
    CollectiveKeywords,
    WorkerKeywords,
    all_reduce_plan,
    gathered,
    into_buffer,
    scattered,
)
from opreg.ops.collectives.groups import Groups, linked_groups, result_spec
from opreg.ops.collectives.routes import route_of
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores, Topology, check_hints, register_collective
from opreg.ops.rules import checks, moves
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import CoreRangeSet, DataType, Enum, Held, MemoryConfig, PlacementShard, Tensor, TensorSpec

__all__ = [
    "all_gather_async",
    "all_gather_async_reversed",
    "all_reduce_async",
    "all_to_all_async",
    "all_to_all_async_generic",
    "reduce_scatter_minimal_async",
    "ring_attention_all_gather_async",
]


class ReduceType(Enum):
    """How `all_reduce_async` combines. Only `Sum` runs on a card."""

    Sum = 0
    Mean = 1
    Max = 2
    Min = 3
    Std = 4
    Var = 5
    Prod = 6


def _bound(args: Sequence[Any], form: str, **keywords: Any) -> dict[str, Any]:
    """`keywords`, with `args` given to the names in `form`."""
    names = form.split()
    if len(args) > len(names):
        raise ArgumentTypeError(f"after input_tensor come {', '.join(names)}; got {len(args)} more arguments")
    for name, value in zip(names, args, strict=False):
        if keywords[name] is not None:
            raise ArgumentTypeError(f"{name} was given by position and by keyword")
        keywords[name] = value
    return keywords


def _count(semaphores: Semaphores) -> int:
    return len(semaphores) if isinstance(semaphores, Sequence) else int(semaphores is not None)


class _Gather(NamedTuple):
    """The body that `all_gather_async` and its reverse share."""

    step: int

    def call(
        self,
        input_tensor: Tensor,
        *args: Any,
        dim: int | None = None,
        multi_device_global_semaphore: Semaphores = None,
        persistent_output_buffer: Tensor | None = None,
        persistent_output_tensor: Tensor | None = None,
        mesh_device: MeshDevice | None = None,
        topology: Topology | None = None,
        use_optimal_ccl_for_llama: bool = False,
        use_broadcast: bool = False,
        barrier_semaphore: GlobalSemaphore | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        persistent_intermediate_buffer: Tensor | None = None,
        **keywords: Unpack[WorkerKeywords],
    ) -> Tensor:
        """`ttnn.all_gather`, into the persistent buffer if there is one. The `_reversed` form joins the last first.

        By position: `(dim, semaphore)`, `(persistent_output_buffer, dim, semaphore)` or
        `(dim, cluster_axis, mesh_device, topology, semaphore)`. Semaphores, the `use_` flags and the intermediate
        buffer of older releases are speed hints, like `all_gather`'s own.
        """
        form = "dim semaphore"
        if args and (args[0] is None or isinstance(args[0], Tensor)):
            form = "out dim semaphore"
        elif len(args) > 1 and isinstance(args[1], int):
            form = "dim cluster_axis mesh_device topology semaphore"
        out = persistent_output_tensor if persistent_output_buffer is None else persistent_output_buffer
        given = _bound(
            args, form, out=out, dim=dim, cluster_axis=keywords["cluster_axis"], mesh_device=mesh_device,
            topology=topology, semaphore=multi_device_global_semaphore,
        )  # fmt: skip
        if given["dim"] is None:
            raise ArgumentTypeError("dim must be given")
        route = {name: given[name] for name in ("mesh_device", "topology")}
        check_hints(input_tensor, multi_device_global_semaphore=given["semaphore"], **route)
        groups, semaphores = linked_groups(input_tensor, given["cluster_axis"]), _count(given["semaphore"])
        path = given["topology"] or Topology.Ring
        way = route_of(groups, path, keywords["num_links"], semaphores, False, sub_core_grids is not None)
        config = keywords["memory_config"]
        return gathered(input_tensor, given["dim"], groups if use_broadcast else way, config, given["out"], self.step)


_BUFFERS = "args", "persistent_output_buffer", "persistent_output_tensor"
all_gather_async = register_collective("ttnn.experimental.all_gather_async", _BUFFERS)(_Gather(1).call)
all_gather_async_reversed = register_collective("ttnn.experimental.all_gather_async_reversed", _BUFFERS)(
    _Gather(-1).call
)


def scatter_arguments(dim: int | None, buffers: Sequence[Tensor] | None) -> tuple[int, Tensor | None, Tensor | None]:
    """A reduce-scatter's `dim`, its scratch tensor and its output."""
    checks.hint("persistent_output_buffers", buffers, Sequence)
    if dim is None or len(buffers or ()) > 2:
        raise ArgumentTypeError(f"it takes a dim and at most 2 persistent buffers, got {dim} and {len(buffers or ())}")
    scratch, out, *_ = *(buffers or ()), None, None
    return dim, scratch, out


@register_collective(
    "ttnn.experimental.reduce_scatter_minimal_async", writes=("persistent_output_buffers", "persistent_output_buffer")
)
def reduce_scatter_minimal_async(
    input_tensor: Tensor,
    persistent_output_buffers: Sequence[Tensor] | None = None,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    *,
    barrier_semaphore: GlobalSemaphore | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Ring,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    persistent_intermediate_buffer: Tensor | None = None,
    persistent_output_buffer: Tensor | None = None,
    **keywords: Unpack[WorkerKeywords],
) -> Tensor:
    """`ttnn.reduce_scatter`. The persistent buffers are a scratch tensor, which is a speed hint, and the output.

    Older releases take the two as keywords of their own.
    """
    dim, scratch, out = scatter_arguments(dim, persistent_output_buffers)
    out = persistent_output_buffer if out is None else out
    groups = linked_groups(input_tensor, keywords["cluster_axis"])
    route = route_of(groups, topology, keywords["num_links"], _count(multi_device_global_semaphore))
    has_scratch = scratch is not None or persistent_intermediate_buffer is not None
    options = intermediate_memory_config, compute_kernel_config, has_scratch
    return scattered(input_tensor, dim, route, keywords["memory_config"], out, *options)


@register_operation("ttnn.experimental.all_reduce_async", pure=True, writes=())
def all_reduce_async(
    input_tensor: Tensor,
    *args: Any,
    buffer_tensor: Tensor | None = None,
    num_devices: int | None = None,
    cluster_axis: int | None = None,
    mesh_device: MeshDevice | None = None,
    multi_device_global_semaphore: Semaphores = None,
    barrier_semaphores: Semaphores = None,
    rs_global_semaphores: Semaphores = None,
    ag_global_semaphores: Semaphores = None,
    math_op: ReduceType | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Linear,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    use_noc1_only: bool = False,
    use_optimal_ccl_for_llama: bool = False,
    fp32_dest_acc: bool = False,
) -> Tensor:
    """`ttnn.all_reduce`, in `dtype`. `buffer_tensor`, semaphores and the flags are speed hints, like its own.

    By position: `(buffer_tensor, cluster_axis, mesh_device, semaphore)`, or `(num_devices)` or
    `(cluster_axis, mesh_device)` followed by the barrier, scatter and gather semaphores and `math_op`.
    """
    form = "num_devices barrier scatter gather math_op"
    if args and isinstance(args[0], Tensor):
        form = "buffer_tensor cluster_axis mesh_device semaphore"
    elif mesh_device is not None or (len(args) > 1 and isinstance(args[1], MeshDevice)):
        form = "cluster_axis mesh_device barrier scatter gather math_op"
    given = _bound(
        args, form, buffer_tensor=buffer_tensor, num_devices=num_devices, cluster_axis=cluster_axis,
        mesh_device=mesh_device, semaphore=multi_device_global_semaphore, barrier=barrier_semaphores,
        scatter=rs_global_semaphores, gather=ag_global_semaphores, math_op=math_op,
    )  # fmt: skip
    check_hints(
        input_tensor, subdevice_id=subdevice_id, topology=topology, num_links=num_links,
        mesh_device=given["mesh_device"], barrier_semaphores=given["barrier"], rs_global_semaphores=given["scatter"],
        ag_global_semaphores=given["gather"], multi_device_global_semaphore=given["semaphore"],
    )  # fmt: skip
    checks.hint("buffer_tensor", given["buffer_tensor"], Tensor)
    if given["math_op"] not in (None, ReduceType.Sum):
        raise OpError(f"math_op must be ReduceType.Sum, got {given['math_op']!r}")
    groups = linked_groups(input_tensor, given["cluster_axis"])
    if given["num_devices"] not in (None, groups.size):
        raise OpError(f"num_devices is {given['num_devices']}, and the sum is over {groups.size}")
    if given["buffer_tensor"] is not None:
        counts: list[int | None] = [1]
    else:  # without a barrier and its own semaphores, each half is the plain op
        counts = [_count(given[half]) if given[half] and given["barrier"] else None for half in ("scatter", "gather")]
    routes = [route_of(groups, topology, num_links, count) for count in counts]
    return launch_plan(all_reduce_plan(input_tensor.spec, groups, memory_config, dtype, *routes), [input_tensor])


@cached_rule
def all_to_all_plan(x: TensorSpec, groups: Groups, in_dim: int, out_dim: int, config: MemoryConfig | None) -> Plan:
    shape = list(x.dims)
    joined, divided = checks.axis(in_dim, len(shape), "in_dim"), checks.axis(out_dim, len(shape), "out_dim")
    shape[joined] *= groups.size
    shape[divided] = groups.share(shape[divided], divided)

    spec = result_spec(x, config, shape=shape)

    def exchange(wholes: list[Held]) -> list[Held]:
        if joined == divided:
            return wholes
        received = ([moves.share(each, divided, place, len(wholes)) for each in wholes] for place in range(len(wholes)))
        return [moves.joined(parts, joined, spec.dims, spec.dtype) for parts in received]

    return Plan(spec, groups.per_group(exchange, PlacementShard(divided)), "collective", packed=True)


@register_collective("ttnn.experimental.all_to_all_async_generic", writes="persistent_output_buffer")
def all_to_all_async_generic(
    input_tensor: Tensor,
    in_dim: int,
    out_dim: int,
    *,
    persistent_output_buffer: Tensor | None = None,
    topology: Topology | None = None,
    **keywords: Unpack[CollectiveKeywords],
) -> Tensor:
    """Turn a tensor that a group shares along `in_dim` into one that it shares along `out_dim`.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    groups = linked_groups(input_tensor, keywords["cluster_axis"])
    plan = all_to_all_plan(input_tensor.spec, groups, in_dim, out_dim, keywords["memory_config"])
    return into_buffer(plan, input_tensor, persistent_output_buffer)


@register_collective("ttnn.experimental.all_to_all_async", writes="persistent_output_buffer")
def all_to_all_async(
    input_tensor: Tensor,
    persistent_intermediate_buffer: Tensor,
    persistent_output_buffer: Tensor,
    in_dim: int,
    out_dim: int,
    multi_device_global_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = 1,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Ring,
    subdevice_id: SubDeviceId | None = None,
) -> Tensor:
    """`all_to_all_async_generic` over the whole mesh. The intermediate buffer and the semaphore are speed hints."""
    plan = all_to_all_plan(input_tensor.spec, linked_groups(input_tensor, None), in_dim, out_dim, memory_config)
    return into_buffer(plan, input_tensor, persistent_output_buffer)


@register_operation("ttnn.experimental.ring_attention_all_gather_async", pure=True, writes="persistent_output_buffer")
def ring_attention_all_gather_async(
    input_tensor: Sequence[Tensor],
    persistent_output_buffer: Sequence[Tensor],
    dim: int,
    *,
    multi_device_global_semaphore: Semaphores,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
) -> list[Tensor]:
    """`ttnn.all_gather` of each tensor, such as keys and values, into its own buffer. Semaphores are speed hints.

    A card leaves each device's own part of its buffers unwritten, since ring attention reads that from the input.
    """
    device_of(input_tensor, mesh_device)
    outs: list[Tensor | None] = list(persistent_output_buffer) or [None] * len(input_tensor)
    if not input_tensor or len(outs) != len(input_tensor):
        raise OpError(f"it takes some tensors and a buffer for each, got {len(input_tensor)} and {len(outs)}")
    check_hints(input_tensor[0], subdevice_id=subdevice_id, topology=topology, num_links=num_links)
    check_hints(input_tensor[0], multi_device_global_semaphore=multi_device_global_semaphore)
    return [
        gathered(each, dim, linked_groups(each, cluster_axis, alone=True), memory_config, out)
        for each, out in zip(input_tensor, outs, strict=True)
    ]
