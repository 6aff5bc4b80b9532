"""What the card makes of a move: where its result lies, whether it fits, and the forms that it refuses."""

import numpy as np
import pytest

from opreg import ttnn
from opreg.errors import CardLimitWarning

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT


def zeros(device, shape, layout=TILE, memory_config=None, dtype=ttnn.bfloat16):
    return ttnn.zeros(shape, dtype, layout, device, memory_config)


def heights(cores, shard):
    grid = ttnn.num_cores_to_corerangeset(cores, ttnn.CoreCoord(8, 8), True)
    spec = ttnn.ShardSpec(grid, shard, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, spec)


@pytest.mark.parametrize("first", [0, 1, 2])
@pytest.mark.parametrize("forced", [False, True])
def test_padding_within_a_tile_keeps_the_inputs_buffer_until_all_are_gone(device, first, forced):
    tensors = [zeros(device, [3, 5])]
    for value in (1.0, 2.0):
        tensors.append(ttnn.pad(tensors[-1], [(0, 1), (0, 0)], value))
    (address,) = {each.buffer_address() for each in tensors}
    assert np.array(tensors[2].to_list())[:, 0].tolist() == [0, 0, 0, 1, 2]
    for place in (first, 1, 0):
        assert zeros(device, [3, 5]).buffer_address() != address
        if forced:
            tensors[place].deallocate()
        del tensors[place]
    assert zeros(device, [3, 5]).buffer_address() == address


def test_a_tiled_reshape_keeps_its_map_until_the_program_cache_is_cleared(device):
    x = zeros(device, [4, 50, 64])
    free = zeros(device, [4, 50, 64]).buffer_address()
    ttnn.reshape(x, [200, 64])
    assert zeros(device, [40, 50, 64]).buffer_address() > free
    device.clear_program_cache()
    assert zeros(device, [40, 50, 64]).buffer_address() == free


def test_flattening_many_rows_overflows_l1_and_tiles_do_not(device):
    with pytest.warns(CardLimitWarning, match="ReshapeViewDeviceOperation.*overflows L1(.|\n)*in TILE layout"):
        ttnn.reshape(zeros(device, [1024, 512], ROWS), [1, -1])
    ttnn.reshape(zeros(device, [1024, 512]), [1, -1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: ttnn.split(zeros(d, [1, 1, 64, 120]), 60, 3), "second half starts at 64 and not at 60"),
        (
            lambda d: ttnn.split(zeros(d, [1, 1, 64, 256], TILE), 128, 3, memory_config=heights(2, [32, 128])),
            "only between interl",
        ),
        (lambda d: ttnn.reshape(zeros(d, [8, 20], ROWS, heights(2, [4, 20])), [4, 40]), "40 bytes in input_tensor"),
        (lambda d: ttnn.repeat(zeros(d, [8, 4], ROWS), [2, 1], memory_config=heights(2, [8, 4])), "8 bytes in result"),
        (
            lambda d: ttnn.pad(zeros(d, [8, 8], ROWS), [(0, 1)], 0.0, memory_config=heights(2, [4, 9])),
            "18 bytes in result",
        ),
        (
            lambda d: ttnn.slice(zeros(d, [96, 32]), [1, 0], [33, 32], memory_config=heights(1, [32, 32])),
            "all of the input",
        ),
        (lambda d: ttnn.fold(zeros(d, [1, 4, 4, 8]), 2, 2, padding=[1, 1]), "only at the end"),
        (lambda d: ttnn.index_fill(zeros(d, [4, 4], ROWS), 0, zeros(d, [1], ROWS, dtype=ttnn.uint32), 1), "a float"),
    ],
)
def test_a_form_that_the_card_refuses_or_misreads_warns(device, call, message):
    with pytest.warns(CardLimitWarning, match=message):
        call(device)
