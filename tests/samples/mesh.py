from opreg import ttnn
from tests.samples import call


def count(t):
    return t.device.get_num_devices()


SAMPLES = {
    "ttnn.get_device_tensors": [lambda t: call(t(3, 33))],
    "ttnn.combine_device_tensors": [lambda t: call([t(3, 33)])],
    "ttnn.from_host_shards": [lambda t: call([t(3, 33, host=True), t(3, 33, host=True)], ttnn.MeshShape(1, 2))],
    "ttnn.distribute_tensor": [
        lambda t: call(t(count(t), 33, host=True), ttnn.ShardTensorToMesh(t.device, 0), t.device)
    ],
    "ttnn.aggregate_tensor": [lambda t: call(t(3, 33), ttnn.ConcatMeshToTensor(t.device, 0))],
    "ttnn.all_gather": [lambda t: call(t(3, 33), -1), lambda t: call(t(3, 33), 0, cluster_axis=1)],
    "ttnn.reduce_scatter": [lambda t: call(t(count(t), 33), 0)],
    "ttnn.all_reduce": [lambda t: call(t(3, 33)), lambda t: call(t(3, dtype=ttnn.int32), cluster_axis=0)],
    "ttnn.mesh_partition": [lambda t: call(t(count(t), 3, 33), 0)],
    "ttnn.all_broadcast": [lambda t: call(t(3, 33))],
    "ttnn.broadcast": [lambda t: call(t(3, 33), ttnn.MeshCoordinate(0, 0))],
    "ttnn.point_to_point": [lambda t: call(t(3, 33), t.device.coords[0], t.device.coords[-1])],
    "ttnn.experimental.all_gather_async": [lambda t: call(t(3, 33), dim=1)],
    "ttnn.experimental.reduce_scatter_minimal_async": [lambda t: call(t(count(t), 33), dim=0)],
    "ttnn.experimental.all_reduce_async": [lambda t: call(t(3, 33), cluster_axis=1, mesh_device=t.device)],
    "ttnn.experimental.all_to_all_async_generic": [lambda t: call(t(count(t), 33), 1, 0)],
}
