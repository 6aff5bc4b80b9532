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
}
