import numpy as np
import pytest
import torch

import opreg
from opreg import OpError, Tensor, launch_op, pending, register_operation_with_auto_launch_op, ttnn

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
SIX = torch.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.uint8, torch.uint16, torch.uint32])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 1, 33)])
def test_torch_tensors_come_back_as_they_went(device, dtype, shape):
    source = torch.randint(0, 200, shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    result = ttnn.to_torch(ttnn.from_torch(source, layout=TILE, device=device))
    assert (result.dtype, result.shape, result.tolist()) == (dtype, source.shape, source.tolist())


def test_neither_direction_shares_memory():
    source = SIX.clone().requires_grad_().T
    tensor = ttnn.from_torch(source)
    source.detach().zero_()
    tensor.to_torch().zero_()
    tensor.to_numpy().fill(0)
    assert tensor.to_list() == SIX.T.tolist()


def test_none_gives_none_and_other_things_are_refused():
    assert ttnn.from_torch(None, ttnn.bfloat16) is None
    with pytest.raises(TypeError, match="got list"):
        ttnn.from_torch([1.0])
    with pytest.raises(OpError, match="complex64"):
        ttnn.from_torch(torch.ones(1, dtype=torch.complex64))
    with pytest.raises(TypeError, match="mesh_mapper must be"):
        ttnn.from_torch(SIX, mesh_mapper="rows")


def test_a_spec_stands_in_for_its_parts():
    spec = ttnn.TensorSpec([2, 3], ttnn.bfloat8_b, TILE, ttnn.L1_MEMORY_CONFIG)
    assert ttnn.from_torch(SIX, spec=spec).spec is spec
    with pytest.raises(OpError, match="stands in for dtype"):
        ttnn.from_torch(SIX, ttnn.float32, spec=spec)


def test_pad_value_fills_the_padding_and_shares_block_exponents(device):
    assert ttnn.from_torch(SIX, layout=TILE, pad_value=9).to_torch_with_padded_shape()[1, :5].tolist() == [
        3,
        4,
        5,
        9,
        9,
    ]
    assert ttnn.from_torch(SIX + 0.3, ttnn.bfloat8_b, pad_value=900.0, device=device).to_list() == [
        [0, 0, 0],
        [0, 8, 8],
    ]


def test_col_tilize_transposes_and_torch_rank_squeezes():
    assert ttnn.from_torch(SIX, ttnn.bfloat8_b, col_tilize=True).to_list() == SIX.T.tolist()
    assert ttnn.to_torch(ttnn.from_torch(SIX[None, None]), torch.int64, torch_rank=3).tolist() == [
        [[0, 1, 2], [3, 4, 5]]
    ]
    with pytest.raises(OpError, match="cannot have rank 1"):
        ttnn.to_torch(ttnn.from_torch(SIX), torch_rank=1)


def test_each_constructor_form(device):
    flat, l1 = [0, 1, 2, 3, 4, 5], ttnn.L1_MEMORY_CONFIG
    tensors = [
        ttnn.Tensor(SIX, ttnn.bfloat16, device, TILE, l1),
        ttnn.Tensor(tensor=SIX.numpy(), data_type=ttnn.bfloat16).to(TILE).to(device, l1),
        ttnn.Tensor(flat, [2, 3], ttnn.bfloat16, TILE, device, l1),
        ttnn.Tensor(flat, torch.Size([2, 3]), ttnn.bfloat16, layout=TILE, device=device, memory_config=l1),
    ]
    for tensor in [*tensors, ttnn.Tensor(tensors[0])]:
        assert (str(tensor.spec), tensor.device(), tensor.to_list()) == (
            "[2, 3] bfloat16 TILE L1",
            device,
            SIX.tolist(),
        )
    assert ttnn.Tensor([2**32 - 1], [1], ttnn.uint32, ROWS).item() == 2**32 - 1
    with pytest.raises(OpError, match="needs a flat list of 6"):
        ttnn.Tensor(flat[1:], [2, 3], ttnn.bfloat16, ROWS)
    with pytest.raises(TypeError, match=r"ttnn\.Tensor takes"):
        ttnn.Tensor()


def test_pad_moves_elements_into_the_padding_and_unpad_finds_them():
    padded = ttnn.from_torch(SIX).pad([4, 5], [1, 1], 7.0)
    assert (padded.shape, padded.padded_shape, padded.to_list()) == ([2, 3], [4, 5], [[7, 7, 7], [7, 0, 1]])
    assert padded.unpad([1, 1], [3, 4]).to_list() == SIX.tolist()
    for bad in (lambda: padded.pad([4, 5], [0, 1], 0), lambda: padded.unpad([0, 0], [5, 5])):
        with pytest.raises(OpError, match=r"\[4, 5\]"):
            bad()


def test_padding_set_on_the_host_never_reaches_a_result(device):
    padded = ttnn.Tensor(SIX, ttnn.bfloat16).pad_to_tile(float("nan")).to(TILE)
    assert padded.to_torch_with_padded_shape().isnan().sum() == 32 * 32 - 6
    doubled = padded.to(device) * 2
    assert doubled.cpu().to(ROWS).pad_to_tile(0).unpad_from_tile([2, 3]).to_list() == (SIX * 2).tolist()
    with pytest.raises(OpError, match="needs a host tensor"):
        doubled.pad_to_tile(0)


@pytest.mark.parametrize(("strategy", "index"), [("HEIGHT", np.s_[32:64]), ("BLOCK", np.s_[:64, 64:])])
def test_extract_shard_gives_one_cores_part(device, strategy, index):
    whole = torch.arange(128.0 * 128).reshape(128, 128)
    config = ttnn.create_sharded_memory_config([128, 128], ttnn.CoreGrid(x=2, y=2), ttnn.ShardStrategy[strategy])
    tensor = ttnn.from_torch(whole, layout=TILE, device=device, memory_config=config)
    for core in (1, ttnn.CoreCoord(1, 0)):
        assert torch.equal(tensor.extract_shard(core).to_torch(), whole[index][None, None])


def test_copies_overwrite_in_program_order_and_need_matching_tensors(device):
    target, host = ttnn.from_torch(SIX, layout=TILE, device=device), ttnn.from_torch(-SIX, layout=TILE)
    earlier, address = target + 1, target.buffer_address()
    ttnn.copy_host_to_device_tensor(host, target, cq_id=1)
    ttnn.copy_device_to_host_tensor(earlier, host)
    assert (target.to_list(), host.to_list(), target.buffer_address()) == ((-SIX).tolist(), (SIX + 1).tolist(), address)
    with pytest.raises(OpError, match="must agree in shape, dtype, layout"):
        ttnn.copy_host_to_device_tensor(ttnn.from_torch(SIX), target)


def test_repr_shows_values_as_the_print_options_say():
    tensor = ttnn.from_torch(torch.arange(100.0) / 4)
    assert repr(tensor) == (
        "ttnn.Tensor([ 0.0000,  0.2500,  ..., 24.5000, 24.7500], "
        "shape=Shape([100]), dtype=DataType::FLOAT32, layout=Layout::ROW_MAJOR)"
    )
    try:
        ttnn.set_printoptions(profile="Full", sci_mode=True, precision=1)
        assert "1.2e+01" in repr(tensor)
        ttnn.set_printoptions(profile="empty")
        assert repr(tensor).startswith("ttnn.Tensor(..., shape")
    finally:
        ttnn.set_printoptions(profile="short")


def test_repr_of_a_traced_tensor_says_that_it_has_no_values(device):
    seen = []
    opreg.trace(lambda x: seen.append(repr(x + x)) or x, ttnn.from_torch(SIX, layout=TILE, device=device))
    assert "while tracing" in seen[0] and "shape=Shape([2, 3])" in seen[0]


def test_repr_never_raises_and_swallows_no_error():
    @register_operation_with_auto_launch_op("ttnn.my.broken")
    def broken(x: Tensor) -> Tensor:
        raise ValueError("boom")

    mesh = ttnn.open_mesh_device((1, 2))
    tensor = ttnn.from_torch(SIX, device=mesh, mesh_mapper=ttnn.ShardTensorToMesh(mesh, 0))
    freed = ttnn.from_torch(SIX, device=mesh)
    ttnn.deallocate(freed)
    assert "device_id: 1, MeshCoordinate([0, 1])\nttnn.Tensor([[ 3.0000,  4.0000,  5.0000]], " in repr(tensor)
    assert "<buffer is not allocated>" in repr(freed)
    assert "boom" in repr(broken(tensor))
    assert "ZeroDivisionError" in repr(launch_op(lambda a: 1 / 0, [tensor], tensor.spec))
    assert "pending()" in repr(pending())
    with pytest.raises(OpError, match="boom"):
        ttnn.close_mesh_device(mesh)
    assert "closed" in repr(tensor)


def test_a_pad_value_goes_to_the_device_and_back(device):
    tensor = ttnn.from_torch(torch.ones(1, 2), layout=ttnn.TILE_LAYOUT, pad_value=-3, device=device)
    assert torch.equal(
        tensor.to_torch_with_padded_shape(), torch.nn.functional.pad(torch.ones(1, 2), [0, 30, 0, 31], value=-3)
    )
    assert ttnn.full([1], 5, layout=ttnn.TILE_LAYOUT, device=device).to_torch_with_padded_shape().eq(5).all()


def test_a_transposed_tile_shares_exponents_down_its_columns():
    values = torch.tensor([[1024.0, 1.0], [1.0, 1.0]])
    tensor = ttnn.from_torch(values, ttnn.bfloat8_b, tile=ttnn.Tile([32, 32], transpose_tile=True))
    assert tensor.to_list() == [[1024, 1], [0, 1]]


def test_the_host_buffer_has_the_stored_bytes():
    buffer = ttnn.Tensor([1, 258], [2], ttnn.uint16, ROWS).host_buffer()
    assert torch.from_dlpack(buffer.get_shard(ttnn.MeshCoordinate(0, 0))).tolist() == [1, 0, 2, 1]
    assert buffer.get_shard(ttnn.MeshCoordinate(0, 1)) is None


def test_a_view_has_its_own_id_and_the_id_of_the_buffer_that_it_shares(device):
    tensor, other = ttnn.ones([2, 4], device=device), ttnn.ones([2, 4], device=device)
    alias = ttnn.reshape(tensor, [1, 2, 4])
    assert tensor.tensor_id == tensor.tensor_id != alias.tensor_id
    assert tensor.buffer_unique_id() == alias.buffer_unique_id() != other.buffer_unique_id()


def test_a_new_topology_is_kept_and_moves_no_values(device):
    tensor = ttnn.ones([2], device=device)
    topology = ttnn.TensorTopology(ttnn.MeshShape([1]), [ttnn.PlacementShard(0)], tensor.device_coords())
    tensor.update_tensor_topology(topology)
    assert tensor.tensor_topology() == topology and (tensor + tensor).to_list() == [2, 2]
