import pytest
import torch.nn.functional as F
import ttnn

from opreg.testing import assert_close
from tests.ops.convolution.layouts import ROWS, in_torch, nchw


@pytest.mark.parametrize(
    ("scale", "mode"),
    [(2, "nearest"), ((1, 3), "nearest"), ((1.5, 0.5), "nearest"), (2, "bilinear"), ((3, 1), "bilinear")],
)
def test_upsample_matches_pytorch(t, scale, mode):
    x = t(2, 5, 7, 32, **ROWS)
    expected = F.interpolate(nchw(x), scale_factor=scale, mode=mode)
    assert_close(ttnn.upsample(x, scale, mode=mode), expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize(("strategy", "shard"), [("HEIGHT", [128, 64]), ("BLOCK", [256, 32]), ("WIDTH", [512, 16])])
def test_upsample_grows_each_shard(t, strategy, shard):
    memory = ttnn.create_sharded_memory_config((128, 64), ttnn.CoreGrid(y=2, x=2), ttnn.ShardStrategy[strategy])
    assert ttnn.upsample(t(2, 8, 8, 64, memory_config=memory, **ROWS), 2).memory_config().shard_spec.shape == shard


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample_matches_pytorch(t, mode, align_corners):
    x, grid = t(2, 5, 7, 32, **ROWS), t(2, 6, 4, 2, low=-1.3, high=1.3, **ROWS)
    expected = F.grid_sample(nchw(x), in_torch(grid), mode=mode, align_corners=align_corners)
    assert_close(ttnn.grid_sample(x, grid, mode=mode, align_corners=align_corners), expected.permute(0, 2, 3, 1))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_precomputed_grid_reads_the_same_points(t, mode):
    x, grid = t(2, 5, 7, 32, **ROWS), t(2, 6, 4, 2, dtype=ttnn.float32, host=True, **ROWS)
    prepared = ttnn.to_device(ttnn.prepare_grid_sample_grid(grid, x.shape, mode=mode), t.device)
    expected = F.grid_sample(nchw(x), in_torch(grid), mode=mode, align_corners=False).permute(0, 2, 3, 1)
    assert_close(ttnn.grid_sample(x, prepared, mode=mode, use_precomputed_grid=True), expected, atol=0.01)


def test_a_precomputed_grid_has_the_bits_that_ttnn_gives(t):
    grid = t.of([[[[0.1, -0.95], [1, 0.5], [-3, 9]]]], ttnn.float32, host=True, **ROWS)
    words = ttnn.prepare_grid_sample_grid(grid, [1, 8, 4, 32]).to_numpy().view("int32") >> 16
    assert words[0, 0].tolist() == [[-1, 1, 0, 0, 15959, 16123], [5, 3, 16000, 0, 16000, 0], [39, -5, 0, 0, 0, 0]]
