import numpy as np
import pytest

import opreg
from opreg import ttnn
from tests.graph.looking import free_ranges


@pytest.fixture
def mesh():
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 2))
    yield mesh
    ttnn.close_mesh_device(mesh)


def put(mesh, seed, dim=None, host=False):
    values = np.random.default_rng(seed).uniform(-1, 1, (1, 1, 32, 64))
    mapper = ttnn.ReplicateTensorToMesh(mesh) if dim is None else ttnn.ShardTensorToMesh(mesh, dim)
    device = None if host else mesh
    return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device, mesh_mapper=mapper)


def shards(*tensors):
    return [(x.tensor_topology(), [each.to_list() for each in ttnn.get_device_tensors(x)]) for x in tensors]


def function(x, total):
    y = ttnn.transpose(ttnn.transpose(ttnn.exp(x), 2, 3), 2, 3)
    gathered = ttnn.all_gather(y, 3)
    first = ttnn.get_device_tensors(total)[0]
    ttnn.add(first, 1.0, output_tensor=first)
    return y, gathered + total, -ttnn.get_device_tensors(y)[1]


@pytest.mark.parametrize("kind", ["traced", "compiled"])
def test_a_graph_runs_on_a_mesh_as_eager_code_does(mesh, kind):
    def outcome(run, seed):
        total = put(mesh, 9)
        return shards(*run(put(mesh, seed, 3), total), total)

    before = free_ranges(mesh)
    run = opreg.compile(function) if kind == "compiled" else opreg.trace(function, put(mesh, 0, 3), put(mesh, 0))
    assert [outcome(run, seed) for seed in (1, 2)] == [outcome(function, seed) for seed in (1, 2)]
    mesh.clear_program_cache()  # which holds the semaphores of all_gather
    assert free_ranges(mesh) == before


def test_a_write_that_changes_how_a_tensor_is_divided_does_so_only_when_the_graph_runs(mesh):
    def function(x, out):
        return -ttnn.add(out, x, output_tensor=out)

    x, ours, eager = put(mesh, 0, 3), *(ttnn.zeros((1, 1, 32, 32), layout=ttnn.TILE_LAYOUT, device=mesh) for _ in "ab")
    graph = opreg.trace(lambda x: function(x, ours), x)
    assert shards(ours) == shards(eager)
    for _ in range(2):
        assert shards(graph(x), ours) == shards(function(x, eager), eager)


def test_a_captured_trace_runs_on_a_mesh(mesh):
    x, total = put(mesh, 0, 3), put(mesh, 9)
    function(x, put(mesh, 9))
    trace = ttnn.begin_trace_capture(mesh)
    outputs = function(x, total)
    ttnn.end_trace_capture(mesh, trace)
    ttnn.copy_host_to_device_tensor(put(mesh, 1, 3, host=True), x)
    ttnn.execute_trace(mesh, trace)
    assert shards(*outputs) == shards(*function(put(mesh, 1, 3), put(mesh, 9)))
