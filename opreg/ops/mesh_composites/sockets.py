"""Sockets: one-way channels that carry tensors from one mesh of this process to another."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import attrs

from opreg.api import Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import MeshDevice, MeshKernel, SubDeviceId
from opreg.device.fabric import FabricNodeId
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.collectives.groups import Groups, check_covers, groups_of
from opreg.ops.devices.events import reserve, set_of_cores
from opreg.ops.devices.fabric import check_fabric
from opreg.ops.host.transfer import allocate_tensor_on_device
from opreg.ops.rules.checks import check_count
from opreg.tensor import (
    BufferType,
    CoreCoord,
    DataType,
    Enum,
    Layout,
    MeshCoordinate,
    PlacementShard,
    Shards,
    Tensor,
    TensorSpec,
    ceil_div,
)
from opreg.tensor.cores import as_core

_EMPTY = "the socket is empty; each send_async must come before its recv_async"


class SocketEndpoint(Enum):
    SENDER = 0
    RECEIVER = 1


@attrs.frozen
class MeshCoreCoord:
    """One core of one device of a mesh."""

    device_coord: MeshCoordinate
    core_coord: CoreCoord = attrs.field(converter=as_core)


@attrs.frozen
class SocketConnection:
    """One lane of a socket."""

    sender_core: MeshCoreCoord
    receiver_core: MeshCoreCoord


@attrs.frozen
class SocketMemoryConfig:
    """Where the receiver holds what has arrived. The sub-devices are speed hints."""

    socket_storage_type: BufferType
    fifo_size: int
    sender_sub_device: SubDeviceId | None = None
    receiver_sub_device: SubDeviceId | None = None


@attrs.frozen
class SocketConfig:
    """A socket's lanes and memory."""

    connections: Sequence[SocketConnection]
    memory_config: SocketMemoryConfig


class _Channel:
    """What the two ends of a socket share."""

    def __init__(self, sender: MeshDevice, receiver: MeshDevice, config: SocketConfig) -> None:
        self.devices = {SocketEndpoint.SENDER: sender, SocketEndpoint.RECEIVER: receiver}
        self.connections, self.fifo_size = list(config.connections), config.memory_config.fifo_size
        self.sources = {each.receiver_core.device_coord: each.sender_core.device_coord for each in self.connections}
        self.promised: deque[TensorSpec] = deque()  # of tensors that the program has sent and not received
        self.sent: deque[Shards] = deque()  # their values, which belong to the workers
        check_count("fifo_size", self.fifo_size)
        if not self.sources:
            raise OpError("a socket needs at least one connection, got none")
        for each in self.connections:
            sender.get_device_id(each.sender_core.device_coord)
            receiver.get_device_id(each.receiver_core.device_coord)
        memory, cores = config.memory_config, {each.receiver_core.core_coord for each in self.connections}
        for device, sub_device in (sender, memory.sender_sub_device), (receiver, memory.receiver_sub_device):
            device.sub_devices.check([] if sub_device is None else [sub_device])
        if memory.socket_storage_type is BufferType.DRAM:
            words = [len(cores), ceil_div(self.fifo_size, 4)]
            self._fifo = allocate_tensor_on_device(TensorSpec(words, DataType.UINT32, Layout.ROW_MAJOR), receiver)
        else:
            self._fifo = reserve(receiver, set_of_cores(cores), self.fifo_size, memory.socket_storage_type)


class MeshSocket:
    """One end of a socket. `create_socket_pair` makes both; an end in another process is not supported."""

    def __init__(self, channel: _Channel, endpoint: SocketEndpoint) -> None:
        if not isinstance(channel, _Channel):
            raise OpError("a lone MeshSocket needs a peer in another process; ttnn.create_socket_pair joins two meshes")
        self._channel, self._endpoint = channel, endpoint

    def get_socket_endpoint_type(self) -> SocketEndpoint:
        return self._endpoint

    def get_mesh_device(self) -> MeshDevice:
        return self._channel.devices[self._endpoint]

    def get_connection_config(self) -> list[SocketConnection]:
        return list(self._channel.connections)

    def get_active_cores(self) -> list[MeshCoreCoord]:
        sends = self._endpoint is SocketEndpoint.SENDER
        return list(
            dict.fromkeys(each.sender_core if sends else each.receiver_core for each in self._channel.connections)
        )

    def get_fabric_node_id(self, endpoint: SocketEndpoint, coord: Sequence[int]) -> FabricNodeId:
        return self._channel.devices[endpoint].get_fabric_node_id(coord)


def create_socket_pair(
    sender_mesh_device: MeshDevice, receiver_mesh_device: MeshDevice, socket_config: SocketConfig
) -> tuple[MeshSocket, MeshSocket]:
    """The sending and the receiving end of a new socket, whose FIFO takes its memory until both are dropped."""
    channel = _Channel(device_of([], sender_mesh_device), device_of([], receiver_mesh_device), socket_config)
    return MeshSocket(channel, SocketEndpoint.SENDER), MeshSocket(channel, SocketEndpoint.RECEIVER)


def _channel_for(tensor: Tensor, socket: MeshSocket, endpoint: SocketEndpoint) -> _Channel:
    if not isinstance(socket, MeshSocket) or socket.get_socket_endpoint_type() is not endpoint:
        got = f"the {socket.get_socket_endpoint_type().name}" if isinstance(socket, MeshSocket) else type_name(socket)
        raise ArgumentTypeError(f"mesh_socket must be the {endpoint.name} end of a socket, got {got}")
    device_of([tensor], socket.get_mesh_device())
    check_fabric(socket.get_mesh_device())
    check_covers([core.device_coord for core in socket.get_active_cores()], tensor)
    if (page := tensor.buffer_aligned_page_size()) > socket._channel.fifo_size:
        card_limit(f"a page of the tensor has {page} bytes, and the socket's fifo_size is {socket._channel.fifo_size}")
    return socket._channel


@cached_rule
def send_plan(x: TensorSpec) -> Plan[list[TensorSpec]]:
    def send(sent: deque[Shards], shards: Shards) -> list[Shards]:
        sent.append(shards)
        return []

    return Plan([], MeshKernel(send), "collective", packed=True)


@register_operation("ttnn.experimental.send_async", writes=())
def send_async(input_tensor: Tensor, mesh_socket: MeshSocket) -> list[Tensor]:
    """Send what each connected device holds. The result is an empty list."""
    channel = _channel_for(input_tensor, mesh_socket, SocketEndpoint.SENDER)
    channel.promised.append(input_tensor.spec)
    return launch_plan(send_plan(input_tensor.spec), [input_tensor], args=[channel.sent])


@cached_rule
def receive_plan(out: TensorSpec, oldest: TensorSpec, groups: Groups) -> Plan[list[TensorSpec]]:
    if (out.dims, out.dtype, out.layout) != (oldest.dims, oldest.dtype, oldest.layout):
        raise OpError(f"output_tensor is {out}, and the socket holds {oldest}")

    def receive(sent: deque[Shards], sources: dict[MeshCoordinate, MeshCoordinate], before: Shards) -> list[Shards]:
        if not sent:  # its send failed, or is in a trace that has not been executed
            raise OpError(_EMPTY)
        message = sent.popleft()
        return [Shards(before | {coord: message[source] for coord, source in sources.items()})]

    return Plan([out], MeshKernel(receive, groups.result_spread(PlacementShard(0))), "collective", packed=True)


@register_operation("ttnn.experimental.recv_async", writes="output_tensor")
def recv_async(output_tensor: Tensor, mesh_socket: MeshSocket) -> list[Tensor]:
    """Write the oldest tensor in the socket into `output_tensor`, on each connected device.

    Work runs in program order, so its `send_async` must have been called already. A card would wait for it.
    """
    channel = _channel_for(output_tensor, mesh_socket, SocketEndpoint.RECEIVER)
    if not channel.promised:
        raise OpError(_EMPTY)
    plan = receive_plan(output_tensor.spec, channel.promised[0], groups_of(output_tensor, None))
    channel.promised.popleft()
    sender = channel.devices[SocketEndpoint.SENDER]
    if sender.queue is not output_tensor.device().queue:
        sender.queue.wait(sender)
    return launch_plan(plan, [output_tensor], out=[output_tensor], args=[channel.sent, channel.sources])
