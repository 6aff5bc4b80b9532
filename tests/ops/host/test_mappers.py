import json
import math
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from opreg import OpError, ttnn
from opreg.launch import read


def counting(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def test_mappers_composers_and_partitions_match_ttnn_on_a_t3000(mesh):
    def outcome(call):
        try:
            got = eval(call, {"ttnn": ttnn, "mesh": mesh.device, "counting": counting})
        except OpError:
            return "refused"
        if isinstance(got, torch.Tensor):
            return [list(got.shape), got.flatten()[:: max(1, got.numel() // 6)].int().tolist()]
        return [list(got.shape), list(got.padded_shape), len(ttnn.get_device_tensors(got))]

    cases = map(json.loads, (Path(__file__).parent / "t3000.jsonl").read_text().splitlines())
    assert [case for case in cases if outcome(case["call"]) != case["result"]] == []


def test_a_2d_mapper_gives_each_device_its_block_and_the_composer_undoes_it(mesh):
    mapper = ttnn.ShardTensor2dMesh(mesh.device, mesh_shape=(2, 4), dims=(1, 0))
    tensor = ttnn.from_torch(counting([4, 2]), device=mesh.device, mesh_mapper=mapper)
    assert mesh.items(tensor) == [0, 2, 4, 6, 1, 3, 5, 7]
    composer = ttnn.ConcatMesh2dToTensor(mesh.device, mesh_shape=mesh.device.shape, dims=(1, 0))
    assert ttnn.to_torch(tensor, mesh_composer=composer).tolist() == counting([4, 2]).tolist()


def test_too_few_shards_leave_the_last_devices_empty_and_unequal_ones_are_refused(mesh):
    mapper = ttnn.ShardTensorToMesh(mesh.device, dim=0)
    tensor = ttnn.from_torch(counting([12]), layout=ttnn.TILE_LAYOUT, device=mesh.device, mesh_mapper=mapper)
    assert mesh.parts(tensor + mesh.same(1)) == [[1, 2], [3, 4], [5, 6], [7, 8], [9, 10], [11, 12]]
    with pytest.raises(OpError, match="shards of 2 and a last one of 1"):
        ttnn.from_torch(counting([15]), mesh_mapper=mapper)


def test_block_floats_are_rounded_after_they_are_divided(mesh):
    values = np.repeat(np.float32([1024, 0.25] * 4), 2)
    tensor = ttnn.from_torch(values, ttnn.bfloat4_b, mesh_mapper=ttnn.ShardTensorToMesh(mesh.device, 0))
    assert tensor.to_numpy(ttnn.ConcatMeshToTensor(mesh.device, 0)).tolist() == values.tolist()


def test_a_replicated_tensor_is_held_once_until_its_copies_differ(mesh):
    def arrays(tensor):
        values = read(tensor)
        return len({id(array) for array in values.values()}) if isinstance(values, dict) else 1

    options = {"layout": ttnn.TILE_LAYOUT, "device": mesh.device}
    whole = ttnn.from_torch(counting([2]), mesh_mapper=ttnn.ReplicateTensorToMesh(mesh.device), **options)
    by_row = ttnn.from_torch(
        counting([2]), mesh_mapper=ttnn.ShardTensor2dMesh(mesh.device, (2, 4), (0, None)), **options
    )
    assert [arrays(each) for each in (whole, whole + whole, whole.cpu(), by_row, by_row + whole)] == [1, 1, 1, 2, 2]
    assert arrays(ttnn.all_gather(mesh.numbered(), 0)) == 1
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(-counting([2]), layout=ttnn.TILE_LAYOUT), whole.buffer_on(5))
    assert (arrays(whole), [part[1] for part in mesh.parts(whole)]) == (2, [1, 1, 1, 1, 1, -1, 1, 1])


def test_configs_take_lists_or_dims_by_position_or_keyword(mesh):
    rows, shape = [ttnn.PlacementShard(0), ttnn.PlacementReplicate()], ttnn.MeshShape(2, 2)
    for config in (
        ttnn.MeshMapperConfig(rows, shape),
        ttnn.MeshMapperConfig(placements=rows, mesh_shape_override=shape),
        ttnn.MeshMapperConfig(0, None, shape),
        ttnn.MeshMapperConfig(row_dim=0, mesh_shape_override=shape),
    ):
        mapper = ttnn.create_mesh_mapper(mesh.device, config)
        tensor = ttnn.distribute_tensor(ttnn.from_torch(counting([2, 1])), mapper, mesh.device)
        assert mesh.items(tensor) == [0, 0, 1, 1]
    composer = ttnn.create_mesh_composer(mesh.device, ttnn.MeshComposerConfig([0, 1], ttnn.MeshShape(2, 1)))
    assert ttnn.aggregate_tensor(tensor, composer).to_list() == [[0], [1]]


def test_distribute_sets_defaults_for_this_thread_until_the_block_ends(mesh):
    shapes = []
    with ttnn.distribute(ttnn.ShardTensorToMesh(mesh.device, 0)):
        tensor = ttnn.from_torch(counting([8]))
        other = threading.Thread(target=lambda: shapes.append(ttnn.from_torch(counting([8])).shape))
        other.start()
        other.join()
    assert [tensor.shape, *shapes, ttnn.from_torch(counting([8])).shape] == [[1], [8], [8]]
    with ttnn.distribute(ttnn.ConcatMeshToTensor(mesh.device, 0)):
        assert ttnn.to_torch(tensor).tolist() == list(range(8))


def test_no_compute_mode_divides_meta_tensors(mesh):
    with ttnn.manage_config("compute", False):
        mapper = ttnn.ShardTensorToMesh(mesh.device, -1)
        huge = torch.empty(1 << 15, 1 << 18, device="meta")
        tensor = ttnn.from_torch(huge, ttnn.bfloat8_b, device=mesh.device, mesh_mapper=mapper, pad_value=1.0)
        assert (tensor.shape, ttnn.all_gather(tensor, 1, cluster_axis=0).shape) == ([1 << 15] * 2, [1 << 15, 1 << 16])
    with pytest.raises(OpError, match="meta device"):
        ttnn.from_torch(torch.empty(2, device="meta"))


def test_device_tensors_share_memory_and_combine_again(mesh):
    tensor = mesh.numbered()
    parts = ttnn.get_device_tensors(tensor)
    assert mesh.items(ttnn.combine_device_tensors(tensors=[parts[6], parts[1]])) == [1, 6]
    assert {part.buffer_address() for part in parts} == {tensor.buffer_address()}
    with pytest.raises(OpError, match="parts of different tensors"):
        ttnn.combine_device_tensors([parts[0], mesh.numbered().buffer_on(1)])
    ttnn.deallocate(tensor)
    assert not parts[3].is_allocated()


def test_one_host_shard_goes_to_every_device(mesh):
    assert mesh.items(ttnn.to_device(mesh.numbered().cpu().buffer_on((1, 1)), mesh.device)) == [5] * 8


def test_copies_between_host_and_mesh_keep_each_shard(mesh):
    target = ttnn.allocate_tensor_on_device(mesh.same(0).spec, mesh.device)
    ttnn.copy_host_to_device_tensor(mesh.numbered().cpu(), target)
    host = ttnn.allocate_tensor_on_host(target.spec, mesh.device)
    assert mesh.items(host) == [0] * 8
    ttnn.copy_device_to_host_tensor(target + 1, host)
    assert mesh.items(host) == list(range(1, 9))


def test_host_ops_keep_each_shard(mesh):
    host = ttnn.from_torch(counting([8, 2]), mesh_mapper=ttnn.ShardTensorToMesh(mesh.device, 0))
    changed = ttnn.to_dtype(ttnn.to_layout(ttnn.reshape(host, [2, 1]), ttnn.TILE_LAYOUT), ttnn.bfloat16)
    assert mesh.parts(ttnn.to_device(changed, mesh.device)) == counting([8, 2, 1]).tolist()


def test_an_offset_moves_a_distribution_within_the_mesh(mesh):
    where = {"mesh_shape_override": (1, 2), "mesh_offset_override": (1, 2)}
    mapper = ttnn.create_mesh_mapper(mesh.device.shape, ttnn.MeshMapperConfig(None, 0, **where))
    tensor = ttnn.from_torch(np.array([[5.0], [6.0]]), ttnn.float32, device=mesh.device, mesh_mapper=mapper)
    assert tensor.buffer_on((1, 3)).item() == 6
    composer = ttnn.create_mesh_composer(mesh.device, ttnn.MeshComposerConfig(0, 1, **where))
    assert tensor.to_numpy(composer).tolist() == [[5, 6]]


def test_a_table_shows_the_slice_that_each_device_holds(mesh, capsys):
    mapper = ttnn.ShardTensor2dMesh(mesh.device, (2, 4), (None, -1))
    ttnn.visualize_tensor(ttnn.from_torch(np.ones((2, 12)), ttnn.float32, mesh_mapper=mapper))
    ttnn.visualize_mesh_device(mesh.device)
    printed = capsys.readouterr().out
    assert "(1, 2) [:, 6:9]" in printed
    assert "(1, 2) device 6" in printed


def test_a_configs_text_names_its_placements_as_programs_parse_them():
    assert "PlacementShard(-1)" in repr(ttnn.MeshMapperConfig(None, -1))
