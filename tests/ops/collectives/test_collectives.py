import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opreg import OpError, ttnn

pytestmark = pytest.mark.filterwarnings("ignore:.*of rank 2 or more")  # one number on each device is easiest to read

GROUPS = {None: [range(8)], 0: [[n, n + 4] for n in range(4)], 1: [range(4), range(4, 8)]}


def semaphore(mesh):
    return ttnn.create_global_semaphore(mesh.device, ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 1))]), 0)


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from([0, 8, 8, 16]), min_size=1, max_size=3),
    st.sampled_from(list(GROUPS)),
    st.sampled_from([ttnn.bfloat16, ttnn.float32, ttnn.int32]),
    st.data(),
)
def test_collectives_agree_with_numpy_in_every_group(mesh, shape, cluster_axis, dtype, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    values = np.random.default_rng(0).integers(-9, 9, (8, *shape))
    tensor, axis = mesh.each(values, dtype), {"cluster_axis": cluster_axis}
    results = [ttnn.all_gather(tensor, dim, **axis), ttnn.all_reduce(tensor, **axis)]
    results += [ttnn.reduce_scatter(tensor, dim, **axis), *ttnn.all_broadcast(tensor, **axis)]
    for group in GROUPS[cluster_axis]:
        members = values[list(group)]
        for place, number in enumerate(group):
            total = members.sum(0)
            wanted = [np.concatenate(members, dim), total, np.split(total, len(group), dim)[place], *members]
            for result, want in zip(results, wanted, strict=True):
                np.testing.assert_array_equal(
                    result.buffer_on(number).to_numpy(), want.astype(dtype.numpy), strict=True
                )


@pytest.mark.parametrize("topology", list(ttnn.Topology))
def test_sums_go_in_device_order_and_are_rounded_once(mesh, topology):
    ordered = mesh.each([[value] for value in (2.0**24, 1, 1, -(2.0**24), 1, 1, 1, 0)])
    assert mesh.items(ttnn.all_reduce(ordered, topology=topology)) == [3] * 8
    narrow = mesh.each([[256]] + [[1]] * 7, ttnn.bfloat16)
    assert mesh.items(ttnn.all_reduce(narrow, topology=topology)) == [264] * 8


def test_integer_sums_wrap(mesh):
    assert mesh.items(ttnn.all_reduce(mesh.each([[2**31 - 1]] * 8, ttnn.int32), cluster_axis=0)) == [-2] * 8


def test_a_replicated_tensor_counts_once_per_device(mesh):
    assert mesh.items(ttnn.all_reduce(mesh.same(3), cluster_axis=1)) == [12] * 8


def test_partition_undoes_gather(mesh):
    gathered = ttnn.all_gather(mesh.each(np.arange(8).reshape(8, 1, 1, 1)), 0, cluster_axis=1)
    assert mesh.items(ttnn.mesh_partition(gathered, 0, 1)) == list(range(8))


def test_a_result_says_how_it_is_divided(mesh):
    mapper = ttnn.ShardTensor2dMesh(mesh.device, (2, 4), (0, 1))
    tensor = ttnn.from_torch(np.ones((8, 8)), device=mesh.device, mesh_mapper=mapper)
    placements = ttnn.all_gather(tensor, 1, cluster_axis=1).tensor_topology().placements()
    assert placements == [ttnn.PlacementShard(0), ttnn.PlacementReplicate()]


def test_outputs_go_where_they_are_told(mesh):
    out = mesh.each(np.zeros((8, 2)))
    assert ttnn.all_gather(mesh.numbered(), 0, cluster_axis=0, output_tensor=out) is out
    assert mesh.parts(out) == [[0, 4], [1, 5], [2, 6], [3, 7]] * 2
    assert ttnn.all_reduce(out, memory_config=ttnn.L1_MEMORY_CONFIG).memory_config() == ttnn.L1_MEMORY_CONFIG
    with pytest.raises(OpError, match="the output tensor is"):
        ttnn.all_gather(mesh.numbered(), 0, output_tensor=out)


def test_broadcast_and_point_to_point_send_one_devices_tensor(mesh):
    tensor, at = mesh.numbered(), ttnn.MeshCoordinate
    assert mesh.items(ttnn.broadcast(tensor, at(0, 2), cluster_axis=1)) == [2] * 4 + [6] * 4
    sent = ttnn.point_to_point(tensor, at(1, 3), at(1, 0))
    assert mesh.items(sent) == [0, 0, 0, 0, 7, 0, 0, 0]
    assert mesh.items(ttnn.point_to_point(tensor, at(0, 2), at(0, 1), output_tensor=sent)) == [0, 2, 0, 0, 7, 0, 0, 0]


def test_all_gather_async_takes_each_of_its_forms(mesh):
    tensor, locks, gather = mesh.numbered(), [semaphore(mesh)] * 2, ttnn.experimental.all_gather_async
    out = mesh.each(np.zeros((8, 8)))
    for result in (
        gather(tensor, 0, locks, num_links=1),
        gather(tensor, out, 0, locks[0]),
        gather(tensor, None, dim=0, multi_device_global_semaphore=locks, barrier_semaphore=locks[0]),
        out,
    ):
        assert mesh.parts(result) == [list(range(8))] * 8
    assert mesh.parts(gather(tensor, 0, 0, mesh.device, ttnn.Topology.Linear, locks))[1] == [1, 5]
    with pytest.raises(TypeError, match=r"must come from ttnn\.create_global_semaphore"):
        gather(tensor, 0, "lock")


@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
def test_the_async_sums_take_each_of_their_forms(mesh):
    tensor, locks, total = mesh.numbered(), [semaphore(mesh)], ttnn.experimental.all_reduce_async
    assert mesh.items(total(tensor, 8, locks, locks, locks, ttnn.ReduceType.Sum)) == [28] * 8
    assert mesh.items(total(tensor, 0, mesh.device, locks, locks, locks, ttnn.ReduceType.Sum)) == [4, 6, 8, 10] * 2
    narrow = total(tensor, mesh.same(0), 1, mesh.device, locks[0], dtype=ttnn.bfloat16)
    assert (narrow.dtype, mesh.items(narrow)) == (ttnn.bfloat16, [6] * 4 + [22] * 4)
    out, wide = mesh.same(0), mesh.each([[number, 1] for number in range(8)])
    ttnn.experimental.reduce_scatter_minimal_async(wide, [mesh.same(0), out], 0, locks, cluster_axis=0)
    assert mesh.items(out) == [4, 6, 8, 10, 2, 2, 2, 2]


def test_all_to_all_moves_the_division_to_another_dimension(mesh):
    whole = np.arange(64).reshape(8, 8)
    result = ttnn.experimental.all_to_all_async_generic(mesh.each(whole[:, None]), in_dim=0, out_dim=1)
    assert mesh.parts(result) == whole.T[:, :, None].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster_axis": 2}, "cluster_axis is 2"),
        ({"dim": 1}, "dim is 1"),
        ({}, "size 1, which 8 devices cannot share"),
        ({"num_links": 0}, "num_links must be at least 1"),
        ({"topology": "ring"}, "topology must be Topology"),
        ({"subdevice_id": ttnn.SubDeviceId(1)}, "no sub-device 1"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(mesh, options, message):
    with pytest.raises(OpError, match=f"ttnn.reduce_scatter: .*{message}"):
        ttnn.reduce_scatter(mesh.numbered(), **{"dim": 0} | options)


def test_a_captured_collective_replays_on_new_shards():
    with ttnn.create_mesh_device((1, 2), trace_region_size=1 << 20) as mesh:
        options = {"layout": ttnn.TILE_LAYOUT, "mesh_mapper": ttnn.ShardTensorToMesh(mesh, 0)}
        source = ttnn.from_numpy(np.zeros(2, np.float32), device=mesh, **options)
        ttnn.all_reduce(source * 2)
        trace = ttnn.begin_trace_capture(mesh, cq_id=0)
        total = ttnn.all_reduce(source * 2)
        ttnn.end_trace_capture(mesh, trace, cq_id=0)
        ttnn.copy_host_to_device_tensor(ttnn.from_numpy(np.float32([3, 4]), **options), source)
        ttnn.execute_trace(mesh, trace, cq_id=0)
        assert total.to_numpy(ttnn.ConcatMeshToTensor(mesh, 0)).tolist() == [14, 14]


def test_a_reversed_gather_puts_the_last_device_first(mesh):
    result = ttnn.experimental.all_gather_async_reversed(mesh.numbered(), dim=0, cluster_axis=1)
    assert mesh.parts(result) == [[3, 2, 1, 0]] * 4 + [[7, 6, 5, 4]] * 4


@pytest.mark.parametrize(("dim", "memory"), [(0, ttnn.BufferType.DRAM), (1, ttnn.BufferType.L1)])
def test_a_gather_along_a_padded_dimension_goes_to_dram(mesh, dim, memory):
    tensor = mesh.each(np.ones((8, 3, 32)), memory_config=ttnn.L1_MEMORY_CONFIG)
    assert ttnn.all_gather(tensor, dim).memory_config().buffer_type is memory


@pytest.mark.parametrize(("axis", "dtype"), [(0, ttnn.bfloat8_b), (1, ttnn.bfloat16)])
@pytest.mark.filterwarnings("ignore:below rank 4")
def test_block_floats_scattered_within_a_tile_become_bfloat16(mesh, axis, dtype):
    assert ttnn.reduce_scatter(mesh.each(np.ones((8, 32, 64)), ttnn.bfloat8_b), 1, cluster_axis=axis).dtype is dtype


def test_a_result_that_fits_in_its_inputs_shards_keeps_them(mesh):
    config = ttnn.create_sharded_memory_config((32, 256), ttnn.CoreGrid(x=4, y=1), ttnn.ShardStrategy.WIDTH)
    result = ttnn.mesh_partition(mesh.each(np.ones((8, 32, 256)), memory_config=config), 1, 0)
    assert result.memory_config().shard_spec == config.shard_spec


def test_a_ring_needs_more_than_two_devices(mesh):
    usable = [ttnn.get_usable_topology(mesh.numbered(), ttnn.Topology.Ring, axis) for axis in (0, 1)]
    assert usable == [ttnn.Topology.Linear, ttnn.Topology.Ring]
    assert ttnn.get_num_links(mesh.device, 1) == 1


def test_a_result_in_a_given_tensor_is_only_on_the_devices_that_took_part(mesh):
    pair, out = ttnn.combine_device_tensors(ttnn.get_device_tensors(mesh.numbered())[:2]), mesh.each([[9, 9]] * 8)
    assert mesh.parts(ttnn.all_gather(pair, 0, output_tensor=out)) == [[0, 1]] * 2
    assert mesh.parts(out) == [[0, 1]] * 2 + [[9, 9]] * 6


def test_a_tiled_buffer_is_passed_over_when_rows_are_scattered(mesh):
    result = ttnn.reduce_scatter(mesh.rows(np.ones((8, 1, 8))), 1, output_tensor=mesh.each(np.ones((8, 1, 1))))
    assert (result.layout, mesh.items(result)) == (ttnn.ROW_MAJOR_LAYOUT, [8] * 8)


def test_tensors_of_one_spec_that_lie_on_different_devices_do_not_share_a_plan(mesh):
    everywhere = mesh.numbered()
    pair = ttnn.combine_device_tensors(ttnn.get_device_tensors(everywhere)[:2])
    for _ in range(2):
        assert mesh.items(ttnn.all_reduce(everywhere)) == [28] * 8
        assert mesh.items(ttnn.all_reduce(pair)) == [1, 1]
        assert mesh.items(ttnn.all_reduce(everywhere, cluster_axis=1)) == [6] * 4 + [22] * 4
