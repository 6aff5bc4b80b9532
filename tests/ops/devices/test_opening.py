import csv

import numpy as np
import pytest

from opreg import OpError, launch_op, ttnn

L1 = ttnn.BufferType.L1


def ones(device, size=32, **options):
    return ttnn.from_numpy(np.ones((32, size)), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device, **options)


def cores(start, end):
    return ttnn.CoreRangeSet([ttnn.CoreRange(start, end)])


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (8, 4), (2, 2, 2)])
@pytest.mark.filterwarnings("ignore:the card needs two or more devices")
def test_any_mesh_of_up_to_32_opens(shape):
    with ttnn.create_mesh_device(ttnn.MeshShape(*shape)) as mesh:
        total = ttnn.all_reduce(ones(mesh)).buffer_on(mesh.get_device_ids()[-1])
        assert total.to_numpy()[0, 0] == mesh.get_num_devices() == np.prod(shape)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh_shape": (3, 11)}, "1 to 32 devices"),
        ({"mesh_shape": (0, 2)}, "1 to 32 devices"),
        ({"physical_device_ids": [32]}, "from 0 to 31"),
        ({"mesh_shape": (1, 2), "physical_device_ids": [1, 1]}, "2 distinct ids"),
        ({"mesh_shape": (1, 2), "offset": (0, 40)}, "does not fit"),
        ({"num_command_queues": 3}, "1 or 2"),
        ({"dispatch_core_config": "eth"}, "must be DispatchCoreConfig"),
        ({"l1_small_size": -1}, "l1_small_size"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OpError, match=message):
        ttnn.open_mesh_device(**options)


def test_the_machine_reports_the_configured_mesh():
    with ttnn.manage_config("mesh_shape", (2, 4)):
        assert (ttnn.get_num_devices(), ttnn.GetNumPCIeDevices(), ttnn.get_device_ids()[-1]) == (8, 4, 7)
        assert ttnn.cluster.get_cluster_type() is ttnn.cluster.ClusterType.T3K
        with ttnn.create_mesh_device() as whole, ttnn.create_mesh_device((1, 2), offset=(1, 1)) as part:
            assert (whole.shape, part.get_device_ids()) == ([2, 4], [5, 6])
    with ttnn.manage_config("arch", "blackhole"):
        assert (ttnn.get_arch_name(), ttnn.device.is_blackhole(), ttnn.get_dram_alignment()) == ("blackhole", True, 64)


def test_opening_an_open_device_gives_another_with_its_own_memory(device):
    first = ones(device)
    with ttnn.manage_device(device_id=0) as again:
        assert ones(again).buffer_address() == first.buffer_address()
    ttnn.close_device(again)
    assert first.to_numpy().all()


def test_devices_open_and_close_together_and_the_default_goes_with_them():
    devices = ttnn.CreateDevices([3, 31])
    ttnn.SetDefaultDevice(devices[31])
    assert ttnn.GetDefaultDevice().id() == 31
    ttnn.CloseDevices(devices)
    assert ttnn.GetDefaultDevice() is None


def test_submeshes_have_their_own_memory_and_close_with_their_parent():
    with ttnn.create_mesh_device((2, 4), l1_small_size=1024) as mesh:
        left, right = mesh.create_submeshes(ttnn.MeshShape(2, 2))
        corner = right.create_submesh(ttnn.MeshShape(1, 1), ttnn.MeshCoordinate(1, 1))
        assert [each.get_device_ids() for each in (left, right, corner)] == [[0, 1, 4, 5], [2, 3, 6, 7], [7]]
        assert ttnn.get_memory_view(corner, ttnn.BufferType.L1_SMALL).total_bytes_per_bank == 1024
        kept, lost = ttnn.all_reduce(ones(left)), ones(corner)
        ttnn.close_mesh_device(right)
        assert (kept.buffer_on(5).to_numpy()[0, 0], lost.is_allocated(), mesh.get_submeshes()) == (4, False, [left])
        for bad in (lambda: mesh.create_submesh((1, 8)), lambda: mesh.create_submeshes((1, 3))):
            with pytest.raises(OpError, match=r"\[2, 4\]"):
                bad()
    assert not kept.is_allocated()


@pytest.mark.parametrize("mesh_device", [(2, 4)], indirect=True)
def test_a_mesh_takes_another_shape(mesh_device):
    mesh_device.reshape(ttnn.MeshShape(1, 8))
    assert ttnn.all_gather(ones(mesh_device), 1, cluster_axis=1).shape == [32, 256]
    with pytest.raises(OpError, match="cannot take shape"):
        mesh_device.reshape(ttnn.MeshShape(1, 4))


@pytest.mark.parametrize("mesh_device", [4], indirect=True)
@pytest.mark.parametrize(
    "device_params",
    [{"fabric_config": ttnn.FabricConfig.FABRIC_1D, "dispatch_core_axis": ttnn.DispatchCoreAxis.COL}],
    indirect=True,
)
def test_the_fixture_takes_a_count_and_fabric_settings(mesh_device):
    assert (mesh_device.shape, ttnn.get_fabric_config()) == ([1, 4], ttnn.FabricConfig.FABRIC_1D)


def test_settings_are_validated():
    with pytest.raises(ValueError, match="axis COL needs type WORKER"):
        ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.ETH, ttnn.DispatchCoreAxis.COL)
    with pytest.raises(TypeError, match="FabricConfig"):
        ttnn.set_fabric_config("1d")
    with ttnn.command_queue(1):
        assert ttnn.get_current_command_queue_id_for_thread() == 1
    assert ttnn.get_current_command_queue_id_for_thread() == 0


def test_an_event_waits_for_earlier_work_and_raises_its_error(device):
    tensor = ones(device)
    launch_op(lambda a: 1 / 0, [tensor], tensor.spec)
    event = ttnn.record_event(device, 0)
    ttnn.wait_for_event(1, event)
    with pytest.raises(OpError, match="ZeroDivisionError"):
        ttnn.event_synchronize(event)
    with pytest.raises(OpError, match="cq_id must be 0 or 1"):
        ttnn.record_event(device, 2)
    with pytest.raises(OpError, match="outside device 0"):
        ttnn.record_event(device, device_range=ttnn.MeshCoordinateRange(ttnn.MeshShape(1, 2)))


def test_a_semaphore_takes_l1_as_on_a_card(device):
    semaphore = ttnn.create_global_semaphore(device, cores((0, 0), (0, 3)), 0)
    assert ttnn.get_global_semaphore_address(semaphore) == 1499104
    with pytest.raises(OpError, match="got -1"):
        ttnn.reset_global_semaphore_value(semaphore, -1)


def test_sub_device_ids_must_be_in_the_loaded_manager(device):
    halves = [ttnn.SubDevice([cores((0, 0), (3, 7))]), ttnn.SubDevice([cores((4, 0), (7, 7))])]
    manager, second = device.create_sub_device_manager(halves, 0), [ttnn.SubDeviceId(1)]
    device.load_sub_device_manager(manager)
    ttnn.synchronize_device(device, sub_device_ids=second)
    with pytest.raises(OpError, match="is loaded"):
        device.remove_sub_device_manager(manager)
    device.clear_loaded_sub_device_manager()
    with pytest.raises(OpError, match="no sub-device 1"):
        device.set_sub_device_stall_group(second)
    with pytest.raises(OpError, match="share a core"):
        device.create_sub_device_manager(halves[:1] * 2, 0)


def test_the_program_cache_counts_each_op_and_set_of_specs_once(device):
    for size in (32, 32, 64):
        ttnn.relu(ones(device, size))
    assert device.num_program_cache_entries() == 2
    device.disable_and_clear_program_cache()
    ttnn.relu(ones(device))
    assert device.num_program_cache_entries() == 0


def test_the_memory_view_and_report_follow_the_program(device, tmp_path, monkeypatch):
    tensor = ones(device, memory_config=ttnn.L1_MEMORY_CONFIG)
    view = ttnn.get_memory_view(device, L1)
    assert view[:5] == (64, 1395392, 2048, 1393344, 1393344)
    assert ttnn.get_allocator_base_address(device, L1) == 103744
    monkeypatch.chdir(tmp_path)
    ttnn.dump_device_memory_state(device, prefix="a_")
    rows = csv.DictReader((tmp_path / "generated/reports/a_detailed_memory_usage.csv").read_text().splitlines())
    assert [row["address"] for row in rows if row["allocated"] == "yes"] == [str(tensor.buffer_address())]
    del tensor
    assert ttnn.get_memory_view(device, L1).total_bytes_allocated_per_bank == 0
