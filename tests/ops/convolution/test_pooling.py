import numpy as np
import pytest
import torch
import torch.nn.functional as F
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opreg import CardLimitError, CardLimitWarning, OpError
from opreg.testing import assert_close, check_operation
from tests.ops.convolution.layouts import ROWS, flat, nchw


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@given(pairs(4), pairs(3), pairs(2), st.booleans(), st.booleans())
def test_max_pool2d_matches_pytorch_with_its_indices(t, kernel, stride, dilation, padded, ceil_mode):
    x = t.of(t.random.integers(-4, 0, (2, 9, 8, 3)), **ROWS)  # below any zero padding, and full of ties
    window = kernel, stride, [each // 2 * padded for each in kernel], dilation, ceil_mode
    got = ttnn.max_pool2d(x, *x.shape, *window, return_indices=True)
    assert_close(got, [flat(each) for each in F.max_pool2d(nchw(x), *window, return_indices=True)], rtol=0, atol=0)
    check_operation(ttnn.max_pool2d, x, *x.shape, *window, return_indices=True)


@given(pairs(4), pairs(3), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([None, 5]))
@pytest.mark.filterwarnings("ignore:.*WIDTH_SHARDED shards:opreg.CardLimitWarning")
def test_avg_pool2d_matches_pytorch(t, kernel, stride, padded, ceil_mode, count_include_pad, divisor):
    x = t(2, 9, 8, 3)
    window = kernel, stride, [each // 2 * padded for each in kernel], ceil_mode, count_include_pad, divisor
    assert_close(ttnn.avg_pool2d(x, *x.shape, *window), flat(F.avg_pool2d(nchw(x), *window)))
    check_operation(ttnn.avg_pool2d, x, *x.shape, *window)


@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d"])
def test_adaptive_pools_match_pytorch(t, name):
    x, ours, theirs = t(2, 16, 7, 3, **ROWS), getattr(ttnn, name), getattr(F, name)
    for size in (1, 1), (3, 2), (16, 7):
        assert_close(ours(x, *x.shape, size), flat(theirs(nchw(x), size)))
    with pytest.raises(CardLimitError, match="all but the ends"):
        ours(x, *x.shape, (6, 9))
    with ttnn.manage_config("lenient", True), pytest.warns(CardLimitWarning):
        assert_close(ours(x, *x.shape, (6, 9)), flat(theirs(nchw(x), (6, 9))))


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b], ids=lambda dtype: dtype.label)
@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
def test_large_pools_are_exact_and_keep_nans_and_infinities(t, dtype):
    values = t.random.integers(-9, 9, (2, 45, 47, 70)).astype(np.float32)
    if dtype is ttnn.bfloat16:
        values.flat[::997], values.flat[5::991], values.flat[9::983] = np.nan, np.inf, -np.inf
    x, window = t.of(values, dtype), [(3, 4), (2, 1), (1, 2)]
    pooled = ttnn.max_pool2d(x, *x.shape, *window, (1, 1)), ttnn.avg_pool2d(x, *x.shape, *window, False, False)
    wanted = F.max_pool2d(nchw(x), *window), F.avg_pool2d(nchw(x), *window, False, False)
    for got, expected in zip(pooled, wanted, strict=True):
        np.testing.assert_array_equal(got.to_numpy(), flat(expected).bfloat16().float())


def test_global_avg_pool2d_gives_no_weight_to_padding(t):
    assert ttnn.global_avg_pool2d(t.of(np.arange(8).reshape(2, 1, 2, 2))).to_list() == [[[[1, 2]]], [[[5, 6]]]]


def test_a_pool_too_large_for_l1_goes_through_dram(device):
    with ttnn.manage_config("compute", False):
        x = ttnn.allocate_tensor_on_device([1, 1024, 1024, 64], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device)
        got = ttnn.max_pool2d(x, *x.shape, (3, 3), (2, 2), (1, 1), (1, 1))
    assert (got.shape, got.memory_config()) == ([1, 512, 512, 64], ttnn.DRAM_MEMORY_CONFIG)


def test_a_window_with_no_pixel_is_refused(t):
    with pytest.raises(OpError, match="no pixel"):
        ttnn.max_pool2d(t(1, 4, 4, 1), 1, 4, 4, 1, (2, 2), (1, 1), (2, 0), (1, 1))


def test_an_adaptive_pool_spaces_its_windows_evenly_as_the_card_does(t):
    x = t.of(np.arange(10).reshape(1, 1, 10, 1), **ROWS)
    with pytest.warns(CardLimitWarning, match="differs from PyTorch"):  # which gives 2, 4, 7 and 9
        assert ttnn.adaptive_max_pool2d(x, *x.shape, (1, 4)).to_numpy().ravel().tolist() == [2, 4, 6, 8]


def test_the_golden_gives_exact_indices():
    x = torch.zeros(1, 1, 301, 1, dtype=torch.bfloat16).index_fill(2, torch.tensor(299), 1)
    golden = ttnn.get_golden_function(ttnn.max_pool2d)
    assert golden(x, 1, 1, 301, 1, (1, 301), (1, 1), (0, 0), (1, 1), return_indices=True)[1].item() == 299


def test_a_matrix_is_one_image_of_one_channel(t):
    x = t.of(np.arange(8).reshape(2, 4), **ROWS)
    assert ttnn.max_pool2d(x, 1, 2, 4, 1, (2, 2), (2, 2), (0, 0), (1, 1)).to_list() == [[[[5], [7]]]]


@pytest.mark.parametrize(("sharded", "kernel", "kept"), [(True, 2, False), (False, 2, True), (True, 8, True)])
def test_deallocate_input_frees_only_shards_that_windows_are_gathered_from(t, sharded, kernel, kept):
    memory = ttnn.create_sharded_memory_config((64, 32), ttnn.CoreGrid(x=2, y=1), ttnn.ShardStrategy.HEIGHT)
    x = t.of(np.full((1, 1, 64, 32), 3), memory_config=memory if sharded else None, **ROWS)
    got = ttnn.avg_pool2d(x, 1, 8, 8, 32, (kernel, kernel), (2, 2), (0, 0), deallocate_input=True)
    assert (x.is_allocated(), np.unique(got.to_numpy()).tolist()) == (kept, [3])


@pytest.mark.parametrize(
    ("pool", "window"),
    [
        (ttnn.max_pool2d, [(2, 2), (2, 2), (0, 0), (1, 1)]),
        (ttnn.avg_pool2d, [(2, 2), (2, 2), (0, 0)]),
        (ttnn.adaptive_max_pool2d, [(4, 4)]),
        (ttnn.adaptive_avg_pool2d, [(4, 4)]),
    ],
)
def test_a_pool_in_slices_raises_no_alarm_in_comparison_mode(t, pool, window):
    x = t(2, 8, 8, 32, **ROWS)
    slices = ttnn.Op2DSliceConfig(slice_type=ttnn.Op2DDRAMSliceHeight, num_slices=2)
    with (
        ttnn.manage_config("enable_comparison_mode", True),
        ttnn.manage_config("comparison_mode_should_raise_exception", True),
    ):
        assert pool(x, *x.shape, *window, dram_slice_config=slices).shape == [2, 4, 4, 32]


@pytest.mark.parametrize(
    ("count", "layout", "message"),
    [(3, ttnn.TILE_LAYOUT, "at most 2"), (20, ttnn.ROW_MAJOR_LAYOUT, "a slice of 7 pixels")],
)
def test_slices_that_a_card_cannot_cut_warn(t, count, layout, message):
    x, slices = t(1, 9, 64, 8, **ROWS), ttnn.Op2DSliceConfig(slice_type=ttnn.Op2DDRAMSliceWidth, num_slices=count)
    with pytest.warns(CardLimitWarning, match=message):
        ttnn.max_pool2d(x, *x.shape, [9, 9], [1, 1], [4, 4], [1, 1], dram_slice_config=slices, output_layout=layout)


def test_a_global_pool_of_block_floats_in_shared_tiles_is_sharded_bfloat16(t):
    y = ttnn.global_avg_pool2d(t(1, 1, 49, 2048, dtype=ttnn.bfloat8_b))
    assert (y.dtype, y.memory_config().shard_spec.shape) == (ttnn.bfloat16, [32, 32])
