import numpy as np

from opreg import ttnn
from tests.samples import call


def composer(t):
    return ttnn.ConcatMeshToTensor(t.device, 0)


SAMPLES = {
    "ttnn.from_torch": [lambda t: call(np.arange(6.0).reshape(2, 3), ttnn.bfloat8_b, device=t.device)],
    "ttnn.to_torch": [lambda t: call(t(3, 33), mesh_composer=composer(t))],
    "ttnn.to_numpy": [lambda t: call(t(3, 33), mesh_composer=composer(t))],
    "ttnn.to_device": [lambda t: call(t(3, 33, host=True), t.device, ttnn.L1_MEMORY_CONFIG)],
    "ttnn.from_device": [lambda t: call(t(3, 33))],
    "ttnn.allocate_tensor_on_device": [lambda t: call(t(3, 33).spec, t.device)],
    "ttnn.allocate_tensor_on_host": [lambda t: call([3, 33], ttnn.int32, ttnn.TILE_LAYOUT, t.device)],
    "ttnn.copy_host_to_device_tensor": [lambda t: call(t(3, 33, host=True), t(3, 33))],
    "ttnn.copy_device_to_host_tensor": [lambda t: call(t(3, 33), t(3, 33, host=True))],
    "ttnn.deallocate": [lambda t: call(t(3, 33))],
}
