import numpy as np
import pytest

from opreg import OpError, ttnn

send, receive = ttnn.experimental.send_async, ttnn.experimental.recv_async


def filled(device, values):
    mapper = ttnn.ShardTensorToMesh(device, 0)
    return ttnn.from_torch(
        np.array(values)[:, None], ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device, mesh_mapper=mapper
    )


def crossed(sender, receiver):
    """A socket from the first two devices of one mesh to those of another, each to the other's place."""
    first, second = (ttnn.MeshCoreCoord(ttnn.MeshCoordinate(0, n), ttnn.CoreCoord(0, 0)) for n in (0, 1))
    lanes = [ttnn.SocketConnection(first, second), ttnn.SocketConnection(second, first)]
    memory = ttnn.SocketMemoryConfig(ttnn.BufferType.L1, 4096)
    return ttnn.create_socket_pair(sender, receiver, ttnn.SocketConfig(lanes, memory))


def test_tensors_arrive_in_order_on_the_connected_devices(mesh):
    top, bottom = mesh.device.create_submeshes((1, 4))
    sender, receiver = crossed(top, bottom)
    for values in [1, 2, 3, 4], [5, 6, 7, 8]:
        send(filled(top, values), sender)
    out = filled(bottom, [9] * 4)
    assert [mesh.items(receive(out, receiver)[0]) for _ in range(2)] == [[2, 1, 9, 9], [6, 5, 9, 9]]
    assert ttnn.get_memory_view(bottom, ttnn.BufferType.L1).total_bytes_allocated_per_bank == 4096
    with pytest.raises(OpError, match="socket is empty"):
        receive(out, receiver)
    with pytest.raises(TypeError, match="SENDER end"):
        send(out, receiver)


def test_a_socket_joins_meshes_that_have_their_own_workers(mesh):
    with ttnn.create_mesh_device((1, 2)) as other:
        sender, receiver = crossed(other, mesh.device)
        send(filled(other, [1, 2]) * 2, sender)
        assert mesh.items(receive(filled(mesh.device, [0] * 8), receiver)[0]) == [4, 2, 0, 0, 0, 0, 0, 0]


@pytest.mark.filterwarnings("ignore:.*is not compiled for these specs")
def test_traces_send_and_receive_each_time_that_they_run(mesh):
    top, bottom = mesh.device.create_submeshes((1, 4))
    (sender, receiver), source, out = crossed(top, bottom), filled(top, [1, 2, 3, 4]), filled(bottom, [0] * 4)
    traces = {}
    for device, step in (top, lambda: send(ttnn.add_(source, 10), sender)), (bottom, lambda: receive(out, receiver)):
        traces[device] = ttnn.begin_trace_capture(device)
        step()
        ttnn.end_trace_capture(device, traces[device])
    for device in (top, bottom, top, bottom):
        ttnn.execute_trace(device, traces[device])
    assert mesh.items(out) == [22, 21, 0, 0]
