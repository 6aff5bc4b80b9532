"""Mixture-of-experts layers: carrying tokens to the devices that hold their experts, and back.

An expert mapping is [1, 1, experts, devices], and is not zero where the device, counted in row order, has the expert.
Tokens are counted through the batch and then the sequence. The keywords about links and sub-devices are speed hints.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import card_limit, device_of, register_operation
from opreg.device import SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.groups import Groups, Member, result_spec, total
from opreg.ops.devices.fabric import Topology, check_hints
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import check_count
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    DataType,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    PlacementShard,
    Shards,
    Tensor,
    TensorSpec,
)


def _check_operand(name: str, tensor: Tensor, dtype: DataType | None) -> tuple[int, ...]:
    """The shape of a row-major operand of rank 4."""
    spec = tensor.spec
    if len(spec.dims) != 4 or not spec.volume:
        raise OpError(f"{name} must have rank 4 and some elements, got shape {list(spec.dims)}")
    checks.require_layout(name, spec, Layout.ROW_MAJOR)
    checks.require_dtype(name, spec, [dtype or spec.dtype])
    return spec.dims


class _Mapping(NamedTuple):
    """How to read an expert mapping."""

    experts: int
    numbers: dict[MeshCoordinate, int]

    @staticmethod
    def of(tensor: Tensor) -> _Mapping:
        *outer, experts, devices = _check_operand("expert_mapping_tensor", tensor, DataType.UINT16)
        coords = device_of([tensor]).coords
        if outer != [1, 1] or devices != len(coords):
            raise OpError(f"expert_mapping_tensor must be [1, 1, experts, {len(coords)}], got {list(tensor.shape)}")
        return _Mapping(experts, {coord: number for number, coord in enumerate(coords)})

    @property
    def per_device(self) -> int:
        if self.experts % len(self.numbers):
            raise OpError(f"{len(self.numbers)} devices cannot share {self.experts} experts equally")
        return self.experts // len(self.numbers)

    def holds(self, table: Array, coord: MeshCoordinate) -> Array:
        """For each expert, whether the device has it."""
        return np.asarray(table[0, 0, :, self.numbers[coord]] != 0)

    def matches(self, table: Array, coord: MeshCoordinate, chosen: Array) -> tuple[Array, Array]:
        """The device's experts, and for each token, each of those and each choice, whether the two are the same."""
        local = np.flatnonzero(self.holds(table, coord))
        if len(local) > self.per_device:
            raise OpError(f"device {tuple(coord)} is given {len(local)} experts, and its share is {self.per_device}")
        return local, _rows(chosen)[:, None, :] == local[:, None]


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _interleaved(like: TensorSpec, memory_config: MemoryConfig | None, shape: Sequence[int]) -> TensorSpec:
    spec = result_spec(like, memory_config, shape)
    checks.require_interleaved("the result", spec)
    return spec


def _token_dim(name: str, dim: int | None) -> int:
    if dim not in (None, 1, 2):
        raise OpError(f"{name} must be 1 for the batch or 2 for the sequence, got {dim}")
    return dim or 1


@register_operation("ttnn.all_to_all_dispatch")
def all_to_all_dispatch(
    input_tensor: Tensor,
    expert_indices_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    output_tensors: Sequence[Tensor] | None = None,
    num_links: int | None = None,
    topology: Topology | None = None,
    memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    output_concat_dim: int | None = 1,
) -> list[Tensor]:
    """Send each token of [batch, 1, sequence, hidden] to the devices of its group that hold an expert that it chose.

    A device gets a row for every token of the group, as [1, batch, sequence, hidden] grown along `output_concat_dim`,
    and all their expert indices likewise. The rows of other tokens are zeros, and on a card anything.
    """
    check_hints(input_tensor, subdevice_id, topology, num_links=num_links)
    batch, one, sequence, hidden = _check_operand("input_tensor", input_tensor, DataType.BFLOAT16)
    *outer, choices = _check_operand("expert_indices_tensor", expert_indices_tensor, DataType.UINT16)
    if one != 1 or outer != [batch, 1, sequence]:
        raise OpError(
            "input_tensor must be [batch, 1, sequence, hidden] and expert_indices_tensor "
            f"[batch, 1, sequence, choices], got {list(input_tensor.shape)} and {list(expert_indices_tensor.shape)}"
        )
    groups, mapping = Groups.of(input_tensor, cluster_axis), _Mapping.of(expert_mapping_tensor)
    tokens = [1, batch, sequence]
    tokens[_token_dim("output_concat_dim", output_concat_dim)] *= groups.size
    rows_spec = _interleaved(input_tensor.spec, memory_config, [*tokens, hidden])
    specs = [rows_spec, rows_spec.replace(shape=[*tokens, choices], dtype=expert_indices_tensor.dtype)]

    def receive(member: Member, rows: Shards, chosen: Shards, tables: Shards) -> list[Array]:
        indices = np.concatenate(member.peers(chosen))
        if indices.max() >= mapping.experts:
            raise OpError(f"expert_indices_tensor has {indices.max()}, and there are {mapping.experts} experts")
        sent = [mapping.holds(tables[peer], member.coord)[chosen[peer]].any(-1, keepdims=True) for peer in member.line]
        received = np.where(np.concatenate(sent), np.concatenate(member.peers(rows)), 0)
        return [received.reshape(*tokens, hidden), indices.reshape(*tokens, choices)]

    inputs = [input_tensor, expert_indices_tensor, expert_mapping_tensor]
    return groups.launch_each(receive, inputs, specs, PlacementShard(0), output_tensors)


@register_operation("ttnn.all_to_all_combine")
def all_to_all_combine(
    input_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    local_reduce: bool = False,
    output_shard_dim: int | None = 1,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = None,
) -> Tensor:
    """Return each expert's rows, of [local experts, batch, sequence, hidden], to the devices that the tokens came from.

    A device gets [choices, batch, sequence, hidden] for its own share along `output_shard_dim`. With `local_reduce` a
    device has one row for each token, which goes in the place of the first of its experts that the token chose.
    Rows that nothing is sent to keep what `output_tensor` has, or are zeros.
    """
    check_hints(input_tensor, subdevice_id, topology, num_links=num_links)
    if cluster_axis is None:
        card_limit("cluster_axis is None, and the card needs one")
    groups, mapping = Groups.of(input_tensor, cluster_axis), _Mapping.of(expert_mapping_tensor)
    local, *outer, hidden = _check_operand("input_tensor", input_tensor, DataType.BFLOAT16)
    one, batch, sequence, choices = _check_operand("expert_metadata_tensor", expert_metadata_tensor, DataType.UINT16)
    expected = 1 if local_reduce else mapping.per_device
    if (one, local, math.prod(outer)) != (1, expected, batch * sequence):
        raise OpError(
            f"input_tensor must be [{expected}, batch, sequence, hidden] and expert_metadata_tensor "
            f"[1, batch, sequence, choices], got {list(input_tensor.shape)} and {list(expert_metadata_tensor.shape)}"
        )
    shape, axis = [choices, batch, sequence, hidden], _token_dim("output_shard_dim", output_shard_dim)
    shape[axis] = groups.share(shape[axis], axis)
    count = shape[1] * shape[2]

    def receive(member: Member, rows: Shards, chosen: Shards, tables: Shards, *before: Shards) -> list[Array]:
        result = before[0][member.coord].copy() if before else np.zeros(shape, rows[member.coord].dtype)
        own = slice(member.place * count, (member.place + 1) * count)
        for peer in member.line:
            _, same = mapping.matches(tables[peer], peer, _rows(chosen[peer])[own])
            wanted = same.any(-1)
            token, expert = np.nonzero(wanted & (wanted.cumsum(-1) == 1) if local_reduce else wanted)
            sent = rows[peer].reshape(local, -1, hidden)[:, own][0 if local_reduce else expert, token]
            result.reshape(choices, count, hidden)[same[token, expert].argmax(-1), token] = sent
        return [result]

    inputs = checks.present(input_tensor, expert_metadata_tensor, expert_mapping_tensor, output_tensor)
    spec = _interleaved(input_tensor.spec, memory_config, shape)
    return groups.launch_each(receive, inputs, [spec], PlacementShard(axis), [output_tensor])[0]


@register_operation("ttnn.moe_expert_token_remap")
def moe_expert_token_remap(
    topk_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_mapping_tensor: Tensor | None = None,
    optional_output_reduced_tensor: Tensor | None = None,
    reduction_size: int = 16,
) -> list[Tensor]:
    """Each token's scores for this device's experts, zero where it did not choose one; and a sparsity for matmuls.

    The second is [1, 1, blocks, local experts], and is 1 where a token of the block chose the expert. A block has
    `reduction_size` tokens, and as in TT-NN a last one with fewer is left out. Both go to DRAM unless told.
    """
    check_count("reduction_size", reduction_size)
    mapping = _Mapping.of(expert_mapping_tensor)
    one, batch, sequence, _ = _check_operand("expert_metadata_tensor", expert_metadata_tensor, DataType.UINT16)
    if _check_operand("topk_tensor", topk_tensor, None) != (one, batch, sequence, mapping.experts) or one != 1:
        raise OpError(
            f"topk_tensor must be [1, batch, sequence, {mapping.experts}] and expert_metadata_tensor "
            f"[1, batch, sequence, choices], got {list(topk_tensor.shape)} and {list(expert_metadata_tensor.shape)}"
        )
    width, blocks = mapping.per_device, batch * sequence // reduction_size
    spec = placement.output_spec(
        topk_tensor.spec, memory_config or DRAM_MEMORY_CONFIG, shape=[1, batch, sequence, width]
    )

    def remap(member: Member, scores: Shards, tables: Shards, chosen: Shards) -> list[Array]:
        local, same = mapping.matches(tables[member.coord], member.coord, chosen[member.coord])
        spare = (0, 0), (0, width - len(local))
        wanted, kept = np.pad(same.any(-1), spare), np.pad(_rows(scores[member.coord])[:, local], spare)
        in_blocks = wanted[: blocks * reduction_size].reshape(1, 1, blocks, reduction_size, width)
        return [np.where(wanted, kept, 0).reshape(spec.dims), np.asarray(in_blocks.any(3), np.uint16)]

    inputs = [topk_tensor, expert_mapping_tensor, expert_metadata_tensor]
    specs = [spec, spec.replace(shape=[1, 1, blocks, width], dtype=DataType.UINT16)]
    outs = [optional_output_mapping_tensor, optional_output_reduced_tensor]
    return Groups.of(topk_tensor, None).launch_each(remap, inputs, specs, PlacementShard(0), outs)


@register_operation("ttnn.moe_routing_remap")
def moe_routing_remap(
    routing_weights_tensor: Tensor,
    non_zero_weight_size: int,
    expert_parallel_size: int,
    cluster_axis: int,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """Share out the weights of [1, experts] that are not zero, in order, and make the rest zero on each device.

    Each place along `cluster_axis` keeps `non_zero_weight_size // expert_parallel_size` of them.
    """
    check_count("expert_parallel_size", expert_parallel_size)
    groups, spec = Groups.of(routing_weights_tensor, cluster_axis), routing_weights_tensor.spec
    checks.require_layout("routing_weights_tensor", spec, Layout.ROW_MAJOR)
    if spec.dims[:-1] != (1,) or not 0 <= non_zero_weight_size <= spec.dims[1] or spec.dims[1] % expert_parallel_size:
        raise OpError(
            f"routing_weights_tensor must be [1, experts], with {non_zero_weight_size} experts or more that "
            f"{expert_parallel_size} devices can share equally; got shape {list(spec.dims)}"
        )
    share = non_zero_weight_size // expert_parallel_size

    def keep(arrays: list[Array]) -> list[Array]:
        ranks = [(weights != 0).cumsum() - 1 - place * share for place, weights in enumerate(arrays)]
        return [np.where((rank >= 0) & (rank < share), each, 0) for rank, each in zip(ranks, arrays, strict=True)]

    return groups.launch(keep, placement.output_spec(spec, memory_config), PlacementShard(0), optional_output_tensor)


@register_operation("ttnn.experimental.deepseek_moe_reduce_scatter", pure=True)
def deepseek_moe_reduce_scatter(
    input_tensors: Sequence[Tensor],
    output_memory_config: MemoryConfig,
    dim: int,
    *,
    num_links: int | None = 4,
    topology: Topology | None = Topology.Ring,
    cluster_axis: int | None = None,
) -> Tensor:
    """`ttnn.reduce_scatter` of a tensor that comes already cut along its width, one part for each device of a group.

    `num_links` and `topology` are speed hints.
    """
    device_of(input_tensors)
    first = input_tensors[0]
    check_hints(first, None, topology, num_links=num_links)
    groups, axis = Groups.of(first, cluster_axis), checks.axis(dim, len(first.shape))
    if len(input_tensors) != groups.size or any(each.spec is not first.spec for each in input_tensors):
        specs = ", ".join(str(each.spec) for each in input_tensors)
        raise OpError(f"input_tensors must be {groups.size} tensors with one spec, got {specs}")
    if axis != len(first.shape) - 1:
        raise OpError(f"dim must be the last dimension, got {dim}")

    def add(member: Member, *parts: Shards) -> list[Array]:
        return [total(member.peers(parts[member.place]))]

    spec = placement.output_spec(first.spec, output_memory_config)
    return groups.launch_each(add, input_tensors, [spec], PlacementShard(axis))[0]
