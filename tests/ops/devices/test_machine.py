import pathlib

import numpy as np
import pytest

from opreg import OpError, ttnn


def ones(device, size=32):
    return ttnn.from_numpy(np.ones((32, size)), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def test_the_machine_describes_itself_before_a_device_is_open():
    with ttnn.manage_config("mesh_shape", (2, 4)):
        machine = ttnn.distributed.SystemMeshDescriptor()
        path = pathlib.Path(ttnn.cluster.serialize_cluster_descriptor())
    assert (machine.shape(), machine.get_device_id((1, 2)), machine.all_local()) == ((2, 4), 6, True)
    assert path.read_text().count("wormhole_b0") == 8
    path.unlink()


def test_the_one_process_is_rank_0_of_1():
    assert (ttnn.distributed_context_get_rank(), ttnn.distributed_context_get_size()) == (0, 1)
    assert ttnn.distributed_context_allgather_int(7) == [7]
    with pytest.raises(OpError, match="local_rank is 1"):
        ttnn.distributed_context_local_to_world_rank(0, 1)


def test_programs_are_counted_from_the_moment_that_a_device_opens():
    with ttnn.manage_device(0) as device:
        for size in (32, 64, 32):
            ttnn.exp(ones(device, size))
        assert device.num_program_cache_entries() == 2
        device.disable_and_clear_program_cache()
        ttnn.exp(ones(device))
        assert device.num_program_cache_entries() == 0


def test_forbidding_cache_misses_refuses_only_new_programs(device):
    ttnn.exp(ones(device))
    device.set_program_cache_misses_allowed(False)
    ttnn.exp(ones(device))
    with pytest.raises(OpError, match="no entry for this op"):
        ttnn.exp(ones(device, 64))


@pytest.mark.parametrize(("arch", "expected"), [("wormhole", (25, 25)), ("blackhole", (10, 9))])
def test_a_core_has_an_address_on_the_network_and_each_bank_a_nearest_core(arch, expected):
    with ttnn.manage_config("arch", arch), ttnn.manage_device(0) as device:
        virtual = device.worker_core_from_logical_core(ttnn.CoreCoord(7, 7))
        assert (virtual.x, virtual.y) == expected
        assert device.logical_core_from_worker_core(virtual) == ttnn.CoreCoord(7, 7)
        readers = ttnn.get_optimal_dram_bank_to_logical_worker_assignment(device, ttnn.NOC.NOC_0)
        assert len(set(readers)) == device.dram_grid_size().x


def test_deallocating_all_buffers_empties_the_device(device):
    tensor = ones(device)
    ttnn.device.DeallocateBuffers(device)
    assert not tensor.is_allocated()
    assert ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank == 0


def test_a_global_circular_buffer_holds_its_l1_until_dropped(device):
    def used():
        return ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_allocated_per_bank

    receivers = ttnn.CoreRangeSet([ttnn.CoreRange((1, 0), (2, 0))])
    ring = ttnn.create_global_circular_buffer(device, [(ttnn.CoreCoord(0, 0), receivers)], 3200)
    assert used() == ring.size() == 3200
    del ring
    assert used() == 0
    with pytest.raises(OpError, match="each once"):
        ttnn.create_global_circular_buffer(device, [(ttnn.CoreCoord(1, 0), receivers)], 3200)


def test_a_capture_is_active_from_its_beginning_to_its_end(device):
    trace = ttnn.begin_trace_capture(device)
    during = ttnn.is_trace_capture_active(device)
    ttnn.end_trace_capture(device, trace)
    assert (during, ttnn.is_trace_capture_active(device)) == (True, False)
