"""Each message is checked twice: here, and by running this file under `python -O`, which drops every `assert`."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from opreg import OpError, ttnn

ON = "it is on devices (0, 0), (0, 1), (0, 2)"
CASES = {
    "three.buffer_on((1, 1))": f"the tensor has no buffer for device (1, 1); {ON}",
    "three.spec_on((1, 1))": f"the tensor has no spec for device (1, 1); {ON}",
    "three.cpu().buffer_on((0, 3))": f"the tensor has no buffer for device (0, 3); {ON}",
    "three.cpu().spec_on((0, 3))": f"the tensor has no spec for device (0, 3); {ON}",
    "three.buffer_on(5)": "the tensor has no buffer for device 5; it is on devices [0, 1, 2]",
    "three.spec_on(40)": "the tensor has no spec for device 40; it is on devices [0, 1, 2]",
    "three.to_numpy(ttnn.ConcatMesh2dToTensor(mesh, (2, 4), (0, 1)))": f"no buffer for device (0, 3); {ON}",
    "ttnn.copy_host_to_device_tensor(eight.cpu(), three)": f"no buffer for device (0, 3); {ON}",
    "ttnn.all_reduce(eight.buffer_on(1), cluster_axis=1)": "no buffer for device (0, 0); it is on devices (0, 1)",
    "eight.buffer_on(5) + three": f"one is on (1, 1), and of another, the tensor has no buffer for device (1, 1); {ON}",
    "ttnn.to_device(lone, mesh)": "has its buffer on device 9, and the call runs on the 2×4 mesh",
    "eight + lone": "has its buffer on device 9, and the call runs on the 2×4 mesh of devices [0, 1, 2, 3, 4, 5, 6, 7]",
    "eight + on(mesh.create_submesh((1, 2)))": "the tensors of one call must be on the same device or mesh",
    "ttnn.to_device(eight.cpu(), lone.device())": "distributed over a mesh of shape [2, 4], not over device 9",
    "eight + eight.cpu()": "is a host tensor, and a device tensor is needed",
    "ttnn.all_gather(eight.cpu(), 0)": "is a host tensor, and a device tensor is needed",
    "ttnn.close_mesh_device(mesh) or eight + eight": "the 2×4 mesh of devices [0, 1, 2, 3, 4, 5, 6, 7] is closed",
    "ttnn.close_mesh_device(mesh) or eight.cpu()": "is closed",
    "ttnn.close_mesh_device(mesh) or on(mesh)": "is closed",
    "three.to_numpy()": "has a shard on each of 3 devices, (0, 0), (0, 1), (0, 2), and no mesh_composer",
    "three.cpu().to_numpy()": "has a shard on each of 3 devices",
    "on(mesh).to_list()": "has a shard on each of 8 devices",
}


def on(device, rows=1, **options):
    return ttnn.from_numpy(np.ones((rows, 2), np.float32), layout=ttnn.TILE_LAYOUT, device=device, **options)


def check(call):
    with ttnn.create_mesh_device((2, 4)) as mesh, ttnn.manage_device(9) as device:
        three, eight = (on(mesh, rows, mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0)) for rows in (3, 8))
        with pytest.raises(OpError, match=re.escape(CASES[call])):
            eval(call, globals(), {"mesh": mesh, "three": three, "eight": eight, "lone": on(device)})


@pytest.mark.parametrize("call", CASES)
def test_the_error_says_what_is_missing_and_where(call):
    check(call)


def test_every_error_is_raised_under_python_dash_o():
    command = [sys.executable, "-O", "-m", "tests.ops.devices.test_storage_errors"]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == ([str(len(CASES)), "False"], "")


def test_lookups_from_many_threads_see_whole_writes(mesh):
    tensor = mesh.numbered()

    def work(number):
        for _ in range(20):
            part = tensor.buffer_on(number)
            ttnn.add(part, 8, output_tensor=part)
        return tensor.spec_on(number), tensor.buffer_on(number).item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [(tensor.spec, number + 160) for number in range(8)]


if __name__ == "__main__":
    print(len([check(call) for call in CASES]), __debug__)
