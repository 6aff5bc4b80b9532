import atexit
import functools
import tempfile
from pathlib import Path

import numpy as np

from opreg import ttnn
from tests.samples import call

FILES = Path(__file__).parents[1] / "ops" / "host" / "files"


@functools.cache
def scratch():
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return folder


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
    "ttnn.as_tensor": [
        lambda t: call(np.ones((2, 3)), ttnn.bfloat16, device=t.device, memory_config=ttnn.L1_MEMORY_CONFIG)
    ],
    "ttnn.dump_tensor": [lambda t: call(Path(scratch().name, "sample.tensorbin"), t(3, 33))],
    "ttnn.load_tensor": [lambda t: call(FILES / "bfloat8_b_tile.tensorbin", device=t.device)],
}
