import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from opreg import CardLimitError, ttnn
from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import sharded

RM = ttnn.ROW_MAJOR_LAYOUT


def double(tensor):
    return ttnn.to_torch(tensor).double()


@given(st.integers(1, 5), st.integers(1, 200), st.sampled_from([ttnn.bfloat16, ttnn.float32]))
def test_layer_and_rms_norm_match_pytorch(device, rows, width, dtype):
    t = Maker(device)
    x, residual, weight, bias = t(rows, width, dtype=dtype), t(rows, width), t(width), t(width)
    options, total = (
        {"weight": weight, "residual_input_tensor": residual, "epsilon": 1e-3},
        double(x) + double(residual),
    )
    expected = functional.layer_norm(total, [width], double(weight), double(bias), 1e-3)
    assert_close(ttnn.layer_norm(x, bias=bias, **options), expected, atol=1e-5)
    assert_close(ttnn.rms_norm(x, **options), functional.rms_norm(total, [width], double(weight), 1e-3))


def test_a_large_mean_does_not_swamp_layer_norm(device):
    x = Maker(device)(64, 3072, dtype=ttnn.float32, low=1e6, high=1e6 + 4)
    assert_close(ttnn.layer_norm(x), functional.layer_norm(double(x), [3072], eps=1e-12), atol=1e-5)


def test_nan_spoils_only_its_row_and_a_constant_row_gives_zeros(device):
    assert_close(
        ttnn.layer_norm(Maker(device).of([[1, math.nan, 2], [0.3, 0.3, 0.3]])), np.array([[math.nan] * 3, [0] * 3])
    )


def test_a_sharded_config_can_ask_for_the_result_in_place_and_must_fit_the_shards(device):
    x = Maker(device)(32, 128, memory_config=sharded(2, [32, 64], "WIDTH"))
    config, expected = ttnn.create_layernorm_program_config(x.memory_config().shard_spec), ttnn.layer_norm(x)
    config.inplace = True
    ttnn.layer_norm(x, program_config=config)
    assert_close(x, expected, rtol=0, atol=0)
    config.block_w = 4
    with pytest.raises(CardLimitError, match="blocks of 1 × 4"):
        ttnn.layer_norm(x, program_config=config)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_parts_of_a_distributed_norm_make_up_the_whole(device, name):
    t = Maker(device)
    parts = [t(1, 1, 5, 64, low=low) for low in (-2, 0, 1)]
    stats = ttnn.concat([getattr(ttnn, f"{name}_pre_all_gather")(part) for part in parts], 3)
    results = [getattr(ttnn, f"{name}_post_all_gather")(part, stats, epsilon=1e-5) for part in parts]
    assert_close(
        ttnn.concat(results, 3), getattr(functional, name)(double(ttnn.concat(parts, 3)), [192], eps=1e-5), atol=0.01
    )


def test_batch_norm_in_training_moves_the_running_statistics(device):
    t = Maker(device)
    mean, var = t.of([[[[2]]]]), t.of([[[[8]]]])
    result = ttnn.batch_norm(t.of([[[[2, 6]]]]), running_mean=mean, running_var=var, training=True, momentum=0.25)
    assert (result.to_list(), mean.item(), var.item()) == ([[[[-1, 1]]]], 2.5, 7)


def test_group_norm_reads_a_weight_padded_for_each_core(device):
    t, weight = Maker(device), torch.linspace(-1, 1, 320).bfloat16()
    config, grid = ttnn.determine_expected_group_norm_sharded_config_and_grid_size(
        device=device, num_channels=320, num_groups=32, input_nhw=64, is_height_sharded=False, is_row_major=True
    )
    assert (grid.x, grid.y, config.shard_spec.shape) == (8, 2, [32, 40])
    x, padded = (
        t(2, 1, 32, 320, layout=RM, memory_config=config),
        ttnn.create_group_norm_weight_bias_rm(weight, 320, grid.x),
    )
    expected = functional.group_norm(double(x).transpose(1, 3), 32, weight.double(), eps=1e-12).transpose(1, 3)
    mask = ttnn.create_group_norm_input_mask(320, 32, grid.x).to(device)
    ttnn.group_norm(x, num_groups=32, input_mask=mask, weight=t.of(padded.float(), layout=RM))
    assert_close(x, expected)


def test_group_masks_start_where_each_group_lies_in_its_tile():
    mask = ttnn.create_group_norm_input_mask(960, 32, 8).to_numpy()
    assert mask.shape == (1, 32, 32, 64)
    assert (mask[0, :5, 0].argmax(1).tolist(), mask[0, :5, 0].sum(1).tolist()) == ([0, 30, 28, 26, 0], [30] * 5)
    assert_close(ttnn.create_group_norm_input_negative_mask(960, 32, 8), 1 - mask)


@pytest.mark.parametrize(("channels", "pixels", "x", "y"), [(320, 4096, 8, 8), (1920, 256, 8, 4), (320, 320, 4, 5)])
def test_interleaved_group_norm_gets_the_grid_and_parameters_that_ttnn_gives(device, channels, pixels, x, y):
    grid = ttnn.determine_expected_group_norm_dram_grid_size(
        device=device, num_channels=channels, num_groups=32, input_nhw=pixels
    )
    assert (grid.x, grid.y) == (x, y)
    [weight], mask = ttnn.dram_group_norm_params_from_torch(
        [torch.ones(channels)], channels, 32, device, core_grid=grid
    )
    assert (weight.shape, mask.shape[:3]) == ((1, 1, channels // 32, 32), (1, 32, 32))


def test_reciprocal_tables_have_a_row_for_each_core(device):
    assert ttnn.create_group_norm_reciprocals(2, 128, 16, 16, 32, ttnn.CoreGrid(y=4, x=8)).shape == (32, 8)
    table = ttnn.create_layer_norm_reciprocals(device, sharded(2, [1, 8]).shard_spec.grid, 8)
    assert_close(table, 1 / np.array([range(1, 9)] * 2))


@pytest.mark.parametrize("op", [ttnn.normalize_hw, ttnn.normalize_global])
def test_images_are_divided_by_the_uncorrected_deviation(device, op):
    signs = np.tile([1.0, -1.0], (1, 1, 2, 2))
    assert_close(op(Maker(device).of(signs, dtype=ttnn.float32)), signs)


def test_batch_norm_keeps_float32_only_in_float32_registers(device):
    t = Maker(device)
    x, zero, one = (t.of([[[[value]]]], dtype=ttnn.float32) for value in (1 + 2**-10, 0, 1))
    for fp32, expected in (True, 1 + 2**-10), (False, 1):
        config = ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=fp32)
        result = ttnn.batch_norm(x, running_mean=zero, running_var=one, eps=0, compute_kernel_config=config)
        assert result.item() == expected


def test_group_norm_multiplies_at_the_fidelity_asked_for(device):
    t = Maker(device)
    x = t.of(np.tile([1.0, -1.0], (1, 1, 32, 16)))
    weight = t.of(np.full((1, 1, 1, 32), 1 + 2**-7), layout=RM)
    low = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)
    for config, expected in (None, 1 + 2**-7), (low, 1):
        result = ttnn.group_norm(x, num_groups=1, weight=weight, inplace=False, compute_kernel_config=config)
        assert result.to_numpy().max() == expected


def test_a_grid_that_does_not_suit_the_input_is_reported(device):
    t = Maker(device)
    with pytest.warns(CardLimitWarning, match="into 32 parts"):
        ttnn.group_norm(t(1, 1, 64, 64), num_groups=2, inplace=False, core_grid=ttnn.CoreGrid(x=8, y=8))
    ragged = ttnn.ShardSpec(ttnn.num_cores_to_corerangeset(3, (2, 2), True), [32, 32], ttnn.ShardOrientation.ROW_MAJOR)
    with pytest.warns(CardLimitWarning, match="full rectangle"):
        ttnn.rms_norm(t(32, 96, memory_config=ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG.with_shard_spec(ragged)))
