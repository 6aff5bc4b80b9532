import numpy as np
import pytest

from opreg import ttnn
from opreg.errors import CardLimitError, CardLimitWarning

X, FABRICS, AT = ttnn.experimental, ttnn.FabricConfig, ttnn.MeshCoordinate
CORES = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 0))])
ND = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec(ttnn.Shape([2, 1, 32, 32]), CORES))
WIDE = ttnn.create_sharded_memory_config([32, 64], ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.WIDTH)
TALL = ttnn.create_sharded_memory_config([64, 32], ttnn.CoreGrid(y=1, x=1), ttnn.ShardStrategy.WIDTH)
PLAIN = [
    lambda x, **axis: ttnn.all_gather(x, 3, **axis),
    lambda x, **axis: ttnn.reduce_scatter(x, 3, **axis),
    lambda x, **axis: ttnn.broadcast(x, AT(0, 0), **axis),
    ttnn.all_reduce,
    ttnn.all_broadcast,
]


@pytest.fixture(autouse=True)
def strict():
    with ttnn.manage_config("strict_card", True):
        yield


def ones(mesh, shape=(1, 1, 32, 256), dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, **options):
    return ttnn.from_torch(np.ones(shape, np.float32), dtype, layout=layout, device=mesh, **options)


def semaphores(mesh, count):
    return [ttnn.create_global_semaphore(mesh, CORES, 0) for _ in range(count)]


@pytest.mark.parametrize("op", [*PLAIN, lambda x: ttnn.point_to_point(x, AT(0, 0), AT(0, 1))])
@pytest.mark.parametrize("then", [FABRICS.DISABLED, FABRICS.FABRIC_1D])
def test_a_fabric_must_be_set_before_the_mesh_is_opened(op, then):
    ttnn.set_fabric_config(FABRICS.DISABLED)
    with ttnn.create_mesh_device((1, 2)) as mesh:
        ttnn.set_fabric_config(then)
        ttnn.mesh_partition(ones(mesh), 3)
        with pytest.raises(CardLimitError, match=r"fabric.*ttnn\.set_fabric_config"):
            op(ones(mesh))


def test_a_submesh_has_its_parents_fabric_until_that_is_disabled(mesh):
    x = ones(mesh.device.create_submesh((1, 2)))
    ttnn.all_reduce(x)
    ttnn.set_fabric_config(FABRICS.DISABLED)
    with pytest.raises(CardLimitError, match="fabric"):
        ttnn.all_reduce(x)


@pytest.mark.parametrize("op", PLAIN)
@pytest.mark.parametrize("mesh_device", [(1, 2)], indirect=True)
def test_a_group_needs_two_devices(mesh_device, op):
    op(x := ones(mesh_device), cluster_axis=1)
    ttnn.mesh_partition(x, 3, 0)
    with pytest.raises(CardLimitError, match="two or more devices in a group, and cluster_axis 0 has only one"):
        op(x, cluster_axis=0)


def test_a_refused_collective_still_gives_its_values(device):
    with ttnn.manage_config("strict_card", False), pytest.warns(CardLimitWarning, match="two or more devices"):
        assert (ttnn.all_reduce(ones(device)).to_numpy() == 1).all()


@pytest.mark.parametrize("device_params", [{"fabric_config": FABRICS.FABRIC_1D}], indirect=True)
@pytest.mark.parametrize("mesh_device", [(2, 4)], indirect=True)
def test_a_ring_needs_a_link_between_its_ends(mesh_device):
    ttnn.all_gather(x := ones(mesh_device), 3, cluster_axis=0, topology=ttnn.Topology.Ring)
    with pytest.raises(CardLimitError, match="topology is Ring"):
        ttnn.all_gather(x, 3, cluster_axis=1, topology=ttnn.Topology.Ring)
    mesh_device.reshape(ttnn.MeshShape(1, 8))
    ttnn.all_gather(ones(mesh_device), 3, topology=ttnn.Topology.Ring)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: ttnn.all_gather(ones(m, [64]), 0), "rank 2 or more"),
        (lambda m: ttnn.all_reduce(ones(m, [64])), "rank 2 or more"),
        (lambda m: ttnn.all_broadcast(ones(m, [2, 2, 64, 64], memory_config=ND)), "N-d shards"),
        (lambda m: ttnn.all_gather(ones(m, [32, 64], memory_config=WIDE), 1), "cannot hold"),
        (lambda m: ttnn.all_gather(ones(m, [32, 20], ttnn.bfloat4_b), 1), "padded along dim"),
        (lambda m: ttnn.all_gather(ones(m, [32, 20]), 1, sub_core_grids=CORES), "sub_core_grids"),
        (lambda m: ttnn.reduce_scatter(ones(m, [32, 64], ttnn.bfloat8_b), 1), "below rank 4"),
        (lambda m: ttnn.all_reduce(ones(m, [1, 1, 32, 32], ttnn.uint32)), "sums DataType.UINT32"),
        (lambda m: ttnn.all_reduce(ones(m, [32, 64]), cluster_axis=1, memory_config=WIDE), "interleaved memory_config"),
        (lambda m: ttnn.all_reduce(ones(m, [64, 32]), cluster_axis=0, memory_config=TALL), "first sums a slice"),
        (lambda m: X.all_gather_async(ones(m), 3, semaphores(m, 1)), "2 global semaphores, got 1"),
        (lambda m: X.reduce_scatter_minimal_async(ones(m), dim=3), "3 global semaphores, got 0"),
        (lambda m: ttnn.point_to_point(ones(m), AT(0, 0), AT(1, 1)), "row or column"),
        (lambda m: ttnn.point_to_point(ones(m, dtype=ttnn.bfloat8_b), AT(0, 0), AT(0, 1)), "block floats"),
    ],
)
def test_what_the_cards_collectives_refuse(mesh, call, message):
    with pytest.raises(CardLimitError, match=message):
        call(mesh.device)


def test_semaphores_stay_in_l1_with_their_program(mesh):
    def taken():
        return ttnn.get_memory_view(mesh.device, ttnn.BufferType.L1).total_bytes_allocated_per_bank

    for _ in range(2):
        ttnn.all_gather(ones(mesh.device), 3, cluster_axis=1)
    assert taken() == 3 * 32
    mesh.device.clear_program_cache()
    assert taken() == 0
