import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import ttnn

from opreg.testing import assert_close
from tests.ops.convolution.layouts import ROWS, in_torch, nchw


@pytest.mark.parametrize(
    ("scale", "mode"),
    [(2, "nearest"), ((1, 3), "nearest"), ((1.5, 0.5), "nearest"), (2, "bilinear"), ((3, 1), "bilinear")],
)
@pytest.mark.parametrize("size", [(5, 7, 32), (21, 19, 96)])
def test_upsample_matches_pytorch(t, scale, mode, size):
    x = t(2, *size, **ROWS)
    expected = F.interpolate(nchw(x), scale_factor=scale, mode=mode)
    assert_close(ttnn.upsample(x, scale, mode=mode), expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize(("strategy", "shard"), [("HEIGHT", [128, 64]), ("BLOCK", [256, 32]), ("WIDTH", [512, 16])])
def test_upsample_grows_each_shard(t, strategy, shard):
    memory = ttnn.create_sharded_memory_config((128, 64), ttnn.CoreGrid(y=2, x=2), ttnn.ShardStrategy[strategy])
    assert ttnn.upsample(t(2, 8, 8, 64, memory_config=memory, **ROWS), 2).memory_config().shard_spec.shape == shard


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.filterwarnings("ignore:.*for 'nearest' the card:opreg.CardLimitWarning")
def test_grid_sample_matches_pytorch(t, mode, align_corners):
    x, grid = t(2, 5, 7, 32, **ROWS), t(2, 6, 4, 2, low=-1.3, high=1.3, **ROWS)
    expected = F.grid_sample(nchw(x), in_torch(grid), mode=mode, align_corners=align_corners)
    assert_close(ttnn.grid_sample(x, grid, mode=mode, align_corners=align_corners), expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.filterwarnings("ignore:.*for 'nearest' the card:opreg.CardLimitWarning")
def test_a_precomputed_grid_reads_the_same_points(t, mode):
    x, grid = t(2, 5, 7, 32, **ROWS), t(2, 6, 4, 2, dtype=ttnn.float32, host=True, **ROWS)
    prepared = ttnn.to_device(ttnn.prepare_grid_sample_grid(grid, x.shape, mode=mode), t.device)
    expected = F.grid_sample(nchw(x), in_torch(grid), mode=mode, align_corners=False).permute(0, 2, 3, 1)
    assert_close(ttnn.grid_sample(x, prepared, mode=mode, use_precomputed_grid=True), expected, atol=0.01)


def test_a_precomputed_grid_has_the_bits_that_ttnn_gives(t):
    grid = t.of([[[[0.1, -0.95], [1, 0.5], [-3, 9]]]], ttnn.float32, host=True, **ROWS)
    words = ttnn.prepare_grid_sample_grid(grid, [1, 8, 4, 32]).to_numpy().view("int32") >> 16
    assert words[0, 0].tolist() == [[-1, 1, 0, 0, 15959, 16123], [5, 3, 16000, 0, 16000, 0], [39, -5, 0, 0, 0, 0]]


def test_upsample_works_out_sizes_in_float32(t):
    assert ttnn.upsample(t(1, 1, 90, 1, **ROWS), (1, 0.7)).shape == [1, 1, 63, 1]


def test_upsample_grows_nd_shards(t):
    cores = ttnn.num_cores_to_corerangeset(4, ttnn.CoreCoord(8, 8), True)
    memory = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([1, 3, 3, 16], cores))
    got = ttnn.upsample(t(2, 8, 8, 32, memory_config=memory, **ROWS), (1.5, 2))
    assert got.memory_config().nd_shard_spec.shard_shape == [1, 5, 6, 16]


def test_a_precomputed_nearest_grid_rounds_up_and_marks_points_outside(t):
    grid = t.of([[[[-0.5, 0.5], [0, 2]]]], ttnn.float32, host=True, **ROWS)
    words = ttnn.prepare_grid_sample_grid(grid, [1, 4, 4, 32], mode="nearest").to_numpy().view("int32") >> 16
    assert words[0, 0].tolist() == [[3, 1], [-1, -1]]


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("turns", [-1, 1, 2, 4])
def test_rotate_by_quarter_turns_is_exact(t, mode, turns):
    x = t(2, 5, 5, 3, **ROWS)
    assert_close(ttnn.rotate(x, 90 * turns, interpolation_mode=mode), in_torch(x).rot90(turns, (1, 2)), rtol=0, atol=0)


def test_rotate_blends_pixels_and_fill_as_pytorch_samples_them(t):
    x, cos, sin = t(1, 6, 6, 2, dtype=ttnn.float32, **ROWS), math.sqrt(3) / 2, 0.5
    grid = F.affine_grid(torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]]).double(), [1, 2, 6, 6], align_corners=False)
    expected = F.grid_sample(nchw(x) - 3, grid, align_corners=False).permute(0, 2, 3, 1) + 3
    assert_close(ttnn.rotate(x, 30, fill=3, interpolation_mode="bilinear"), expected, atol=1e-3)


def test_rotate_measures_its_center_from_the_corner_of_the_image(t):
    x = t.of(np.arange(6).reshape(1, 2, 3, 1), **ROWS)
    assert ttnn.rotate(x, 180, center=(1, 1), fill=9).to_numpy()[0, ..., 0].tolist() == [[4, 3, 9], [1, 0, 9]]
