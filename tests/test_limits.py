"""However a host tensor is made or read, a shape that the host cannot hold is refused before any memory is taken."""

import numpy as np
import pytest
import torch

from opreg import OpError, ttnn

HUGE = (2**20, 2**20)


def one():
    return ttnn.zeros((1, 1))


def unwritten(device, shape=HUGE):
    return ttnn.allocate_tensor_on_host(shape, ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device)


CALLS = {
    "full": lambda device: ttnn.full(HUGE, 2.0),
    "arange": lambda device: ttnn.arange(0, 2**40, 1),
    "pad": lambda device: ttnn.pad(one(), [(0, 2**20), (0, 2**20)], value=0),
    "Tensor.pad": lambda device: one().pad(HUGE, [0, 0], 0),
    "from_numpy": lambda device: ttnn.from_torch(np.broadcast_to(np.float32(1), HUGE)),
    "from_torch": lambda device: ttnn.from_torch(torch.ones(1).expand(HUGE)),
    "from_torch_on_a_queue": lambda device: ttnn.from_torch(torch.ones(1).expand(HUGE), cq_id=0),
    "from_a_range": lambda device: ttnn.Tensor(range(2**40), HUGE, ttnn.float32, ttnn.ROW_MAJOR_LAYOUT),
    "to_numpy": lambda device: unwritten(device).to_numpy(),
    "to_torch": lambda device: ttnn.to_torch(unwritten(device)),
    "to_list": lambda device: unwritten(device, (2**40, 0)).to_list(),
    "to_dtype": lambda device: ttnn.to_dtype(unwritten(device), ttnn.float32),
    "to_device": lambda device: ttnn.to_device(unwritten(device), device),
    "host_buffer": lambda device: unwritten(device).host_buffer(),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_absurd_shape_is_refused(device, name):
    with pytest.raises(OpError, match="GiB of host memory"):
        CALLS[name](device)


def test_a_tensor_too_large_to_read_still_prints(device):
    assert "GiB of host memory" in repr(unwritten(device))


def test_an_op_that_runs_out_of_host_memory_names_itself():
    def preprocess(array):
        raise MemoryError("no room")

    with pytest.raises(OpError, match=r"ttnn\.as_tensor: the host is out of memory: no room"):
        ttnn.as_tensor(np.ones(1), preprocess=preprocess)
