import pytest

from opreg import CardLimitError, OpError, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, is_view, ramp

DRAM, L1 = ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG


def test_a_clone_does_not_see_later_writes(device):
    (values, x), (new, y) = ramp(device, 3, 33), ramp(device, 3, 33, start=500)
    twin = ttnn.clone(x)
    ttnn.experimental.slice_write(y, x, [0, 0], [3, 33], [1, 1])
    check(twin, values)
    check(x, new)


def test_a_copy_rounds_to_the_dtype_of_its_target(t):
    assert ttnn.copy(t.of([[0.1]], ttnn.float32), t(1, 1)).to_list() == [[0.10009765625]]


def test_a_copy_refuses_a_target_of_another_shape(t):
    with pytest.raises(OpError, match="output tensor"):
        ttnn.copy(t(3, 33), t(3, 32))


def test_a_tensor_that_is_already_in_place_gives_a_view(t):
    x, y = t(3, 33), t(3, 33)
    assert is_view(ttnn.to_memory_config(x, DRAM), x)
    assert is_view(ttnn.to_layout(y, TILES), y)


@pytest.mark.parametrize("config", [DRAM, L1])
@pytest.mark.parametrize("has_gap", [False, True])
def test_reallocate_closes_a_gap_and_opens_none(device, config, has_gap):
    (_, first), (values, x) = (ramp(device, 64, 64, memory_config=config) for _ in range(2))
    address = (first if has_gap else x).buffer_address()
    if has_gap:
        ttnn.deallocate(first)
    moved = ttnn.reallocate(x)
    assert (moved.buffer_address(), x.is_allocated()) == (address, False)
    check(moved, values)


def test_move_needs_no_room_for_a_second_copy_in_l1(device):
    x = ttnn.allocate_tensor_on_device([8192, 4096], ttnn.bfloat16, TILES, device, L1)
    with ttnn.manage_config("compute", False):
        assert ttnn.move(x).memory_config() == L1


def test_move_leaves_a_tensor_that_has_a_view(t):
    x = t(32, 32)
    other = ttnn.unsqueeze(x, 0)
    assert ttnn.move(x).buffer_address() == other.buffer_address()


@pytest.mark.parametrize("on_host", [False, True])
def test_a_change_of_layout_keeps_the_values(device, on_host):
    values, x = ramp(None if on_host else device, 2, 3, 33, layout=ROWS)
    tiled = ttnn.to_layout(x, TILES)
    assert tiled.padded_shape == (2, 32, 64)
    check(ttnn.to_layout(tiled, ROWS), values)


def test_tilizing_into_block_floats_rounds(t):
    x = t.of([[1024.0, 1.0]], layout=ROWS)
    assert ttnn.to_layout(x, TILES, ttnn.bfloat8_b).to_list() == [[1024.0, 0.0]]


def test_extra_padding_takes_memory_and_holds_no_values(device):
    values, x = ramp(device, 3, 33, layout=ROWS)
    tiled = ttnn.tilize_with_val_padding(x, [64, 96], 9.0)
    assert (tiled.padded_shape, tiled.buffer_num_pages()) == ((64, 96), 6)
    check(ttnn.untilize_with_unpadding(tiled, [1, 32]), values[:2])


def test_to_dtype_is_for_host_tensors(t):
    assert ttnn.to_dtype(t.of([[-1.75]], host=True), ttnn.int32).to_list() == [[-1]]
    with pytest.raises(CardLimitError, match="typecast"):
        ttnn.to_dtype(t(1, 1), ttnn.int32)


def test_tilize_takes_a_smaller_tile(device):
    values, x = ramp(device, 16, 32, layout=ROWS)
    check(result := ttnn.tilize(x, tile=ttnn.Tile([16, 32])), values)
    assert result.padded_shape == [16, 32]


def test_a_host_tensor_keeps_its_tile_through_rows():
    _, x = ramp(None, 16, 32, tile=ttnn.Tile([16, 32]))
    assert ttnn.to_layout(ttnn.to_layout(x, ROWS), TILES).tile == x.tile
