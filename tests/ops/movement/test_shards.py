"""The shards of results, as TT-NN 0.71.2 gives them, and ops that only sharded tensors take."""

import pytest
import torch

from opreg import CardLimitWarning, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, ramp
from tests.samples.movement import lines

CORES = lines(1, 1).shard_spec.grid


def columns(height, width):
    return ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG.with_shard_spec(lines(height, width).shard_spec)


def placement(tensor):
    config = tensor.memory_config()
    shards = config.shard_spec
    return config.memory_layout.name[0], shards and shards.shape, shards and shards.num_cores()


@pytest.mark.parametrize(
    ("shape", "layout", "config", "wanted"),
    [
        ((64, 96), TILES, lines(32, 96), ("W", [96, 32], 2)),
        ((2, 64, 96), TILES, lines(64, 96), ("H", [96, 64], 2)),
        ((3, 64, 32), TILES, lines(96, 32), ("I", None, None)),
        ((49, 16), ROWS, lines(32, 16), ("H", [32, 49], 64)),
    ],
    ids=["flipped", "stretched", "interleaved", "over every core"],
)
def test_a_transpose_works_out_its_shards(device, shape, layout, config, wanted):
    values, x = ramp(device, *shape, layout=layout, memory_config=config)
    check(result := ttnn.transpose(x, -1, -2), values.mT)
    assert placement(result) == wanted


def test_a_view_keeps_each_cores_elements(device):
    _, x = ramp(device, 10, 16, layout=ROWS, memory_config=lines(8, 16))
    assert placement(ttnn.experimental.view(x, [20, 8])) == ("H", [16, 8], 2)


def test_width_shards_grow_and_shrink_with_their_tile_padding(device):
    values, x = ramp(device, 20, 64, layout=ROWS, memory_config=columns(20, 32))
    tiled = ttnn.tilize_with_val_padding(x, [64, 64], 0.0, memory_config=x.memory_config())
    check(rows := ttnn.untilize_with_unpadding(tiled, [19, 63], memory_config=tiled.memory_config()), values)
    assert (placement(tiled), placement(rows)) == (("W", [64, 32], 2), ("W", [20, 32], 2))


def test_a_tensor_that_moves_keeps_its_shards(device):
    _, x = ramp(device, 64, 32, memory_config=lines(32, 32))
    with pytest.warns(CardLimitWarning, match="keeps its shards"):
        assert placement(ttnn.move(x, memory_config=lines(64, 32))) == ("H", [32, 32], 2)


def test_a_reduction_fits_its_shards_to_its_result(device):
    values, x = ramp(device, 128, 64, memory_config=lines(64, 64))
    check(wide := ttnn.max(x, 0, True), values.amax(0, True))
    check(tall := ttnn.max(x, 1, True, memory_config=lines(32, 96)), values.amax(1, True))
    assert (placement(wide), placement(tall)) == (("W", [32, 64], 2), ("H", [64, 32], 2))


def test_nd_shards_shrink_along_the_dimension_that_is_reduced(device):
    config = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([1, 1, 64, 32], CORES))
    values, x = ramp(device, 2, 2, 64, 32, memory_config=config)
    check(result := ttnn.max(x, 2, True), values.amax(2, True))
    assert result.memory_config().nd_shard_spec.shard_shape == [1, 1, 32, 32]


def test_a_slice_of_sharded_rows_into_dram_warns(device):
    values, x = ramp(device, 8, 16, layout=ROWS, memory_config=lines(4, 16))
    with pytest.warns(CardLimitWarning, match="into shards"):
        check(ttnn.slice(x, [0, 0], [3, 16], memory_config=ttnn.DRAM_MEMORY_CONFIG), values[:3])


def test_a_band_of_an_image_goes_to_shards_and_back(device):
    values, image = ramp(device, 2, 4, 3, 5, layout=ROWS)
    bounds = [0, 1, 0, 0], [2, 3, 3, 5], [1, 1, 1, 1]
    band = ttnn.experimental.padded_slice(image, *bounds, memory_config=lines(8, 8))
    check(band, torch.nn.functional.pad(values[:, 1:3].reshape(1, 1, 12, 5), (0, 3)))
    values[:, [0, 3]] = 0
    check(ttnn.experimental.slice_write(band, ttnn.zeros_like(image), *bounds), values)


def test_each_line_of_a_tiled_band_is_padded_to_whole_tiles(device):
    values, band = ramp(device, 1, 1, 64, 32, memory_config=lines(32, 32))
    _, image = ramp(device, 1, 2, 20, 32)
    ttnn.experimental.slice_write(band, image, [0, 0, 0, 0], [1, 2, 20, 32], [1, 1, 1, 1])
    check(image, values.reshape(1, 2, 32, 32)[:, :, :20])


def folded(image):
    """Blocks of 2×2 pixels of an NCHW image, as NHWC."""
    return torch.cat([image[..., row::2, column::2] for row in (0, 1) for column in (0, 1)], 1).permute(0, 2, 3, 1)


def test_a_transposed_fold_pads_shards_on_both_sides(device):
    values, x = ramp(device, 2, 3, 4, 8, layout=ROWS, memory_config=lines(12, 8))
    check(ttnn.fold(x, 2, 2, True, padding=(1, 2)), folded(torch.nn.functional.pad(values, (2, 2, 1, 1))))


def test_a_transposed_fold_pads_an_interleaved_image_at_the_end_to_whole_tiles(device):
    values, x = ramp(device, 1, 3, 6, 31, layout=ROWS)
    with pytest.warns(CardLimitWarning, match="the card puts"):
        check(ttnn.fold(x, 2, 2, True, padding=(2, 2)), folded(torch.nn.functional.pad(values, (0, 33, 0, 26))))
