import itertools
import sys
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import ttnn
from opreg.device.allocator import Allocator
from opreg.observe.recording import record


@pytest.mark.parametrize("many_edges", [128, 0], ids=["in_turn", "by_tree"])
@pytest.mark.parametrize("from_top", [False, True])
@given(st.lists(st.one_of(st.integers(1, 30), st.integers(1, 4), st.integers(-10, -1)), min_size=30, max_size=90))
def test_first_fit_matches_a_map_of_every_byte(from_top, many_edges, steps):
    with mock.patch("opreg.device.allocator.MANY_EDGES", many_edges):
        check_first_fit(from_top, steps)


def check_first_fit(from_top, steps):
    allocator = Allocator(0, 100, banks=1, page_alignment=1, from_top=from_top)
    memory, held = bytearray(100), []
    for step in steps:
        if step > 0:
            expected = (memory.rfind if from_top else memory.find)(bytes(step))
            assert allocator.take(step) == (None if expected < 0 else expected)
            if expected >= 0:
                memory[expected : expected + step] = b"x" * step
                held.append((expected, step))
        elif held:
            address, size = held.pop(step % len(held))
            allocator.give_back(address, size)
            memory[address : address + size] = bytes(size)
        assert allocator.free == memory.count(0)
        assert allocator.largest_free == max(map(len, memory.split(b"x")))


@pytest.mark.parametrize(
    ("arch", "dram", "l1"), [("wormhole", [32, 64], [1499104, 1499072]), ("blackhole", [64, 128], [1572800, 1572736])]
)
def test_each_chip_gives_the_real_librarys_addresses(arch, dram, l1):
    with ttnn.manage_config("arch", arch):
        device = ttnn.open_device(device_id=0)
    for place, addresses in ((ttnn.BufferType.DRAM, dram), (ttnn.BufferType.L1, l1)):
        spec = ttnn.TensorSpec([1, 2], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, place)
        tensors = [ttnn.allocate_tensor_on_device(spec, device) for _ in range(2)]
        assert [tensor.buffer_address() for tensor in tensors] == addresses
    ttnn.close_device(device)


@pytest.mark.parametrize("device_params", [{"l1_small_size": 32768}], indirect=True)
def test_small_l1_is_taken_from_the_top_of_l1(device):
    spec = ttnn.TensorSpec([32, 32], ttnn.float32, ttnn.TILE_LAYOUT, ttnn.BufferType.L1)
    assert ttnn.allocate_tensor_on_device(spec, device).buffer_address() == 1462272


def lines_run(function):
    counter = itertools.count()

    def trace(frame, event, argument):
        next(counter)
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(outer)
    return next(counter)


@pytest.mark.parametrize("place", [ttnn.BufferType.DRAM, ttnn.BufferType.L1])
def test_allocating_and_recording_cost_no_more_among_more_holes(device, place):
    small, large = (ttnn.TensorSpec([1, size], ttnn.uint8, ttnn.ROW_MAJOR_LAYOUT, place) for size in (32, 256))

    def cost(holes):
        held = [ttnn.allocate_tensor_on_device(small, device) for _ in range(2 * holes)]
        del held[::2]
        with record():
            held.append(ttnn.allocate_tensor_on_device(large, device))
            return lines_run(lambda: held.extend(ttnn.allocate_tensor_on_device(large, device) for _ in range(20)))

    assert cost(1600) < 1.2 * cost(100)
