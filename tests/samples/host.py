import numpy as np

from opreg import ttnn
from tests.samples import call

SAMPLES = {
    "ttnn.from_torch": [lambda t: call(np.arange(6.0).reshape(2, 3), ttnn.bfloat8_b, device=t.device)],
    "ttnn.to_torch": [lambda t: call(t(3, 33))],
    "ttnn.to_numpy": [lambda t: call(t(3, 33))],
    "ttnn.to_device": [lambda t: call(t(3, 33, host=True), t.device, ttnn.L1_MEMORY_CONFIG)],
    "ttnn.from_device": [lambda t: call(t(3, 33))],
    "ttnn.allocate_tensor_on_device": [lambda t: call(t(3, 33).spec, t.device)],
    "ttnn.deallocate": [lambda t: call(t(3, 33))],
}
