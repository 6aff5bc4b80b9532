import numpy as np
import pytest
import torch
from torch.nn import functional

from opreg import ttnn
from opreg.errors import CardLimitWarning
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import sharded

ROWS = np.tile([1.0, 5.0], (1, 1, 32, 32))  # mean 3, mean square 13, variance 4
BLOCKS = ttnn.LayerNormShardedMultiCoreProgramConfig(
    compute_with_storage_grid_size=(8, 8), subblock_w=1, block_h=1, block_w=1, inplace=False
)
WELFORD = ttnn.LayerNormDefaultProgramConfig(use_welford=True)
TWO_CORES = sharded(2, [32, 32], "WIDTH")


def double(tensor):
    return ttnn.to_torch(tensor).double()


def reciprocals(device):
    return ttnn.create_layer_norm_reciprocals(device, TWO_CORES.shard_spec.grid, 64)


def figures(stats):
    return stats.to_numpy()[0, 0, 0, ::32].tolist()


def test_the_statistics_depend_on_the_program(device):
    x = Maker(device).of(ROWS)
    shards = ttnn.to_memory_config(x, TWO_CORES)
    assert figures(ttnn.layer_norm_pre_all_gather(x)) == [832, 192]
    assert figures(ttnn.rms_norm_pre_all_gather(x)) == [832]
    assert figures(ttnn.layer_norm_pre_all_gather(shards, program_config=BLOCKS)) == [3, 13]
    assert figures(ttnn.rms_norm_pre_all_gather(shards, program_config=BLOCKS)) == [13]
    welford = ttnn.layer_norm_pre_all_gather(x, program_config=WELFORD, recip_tensor=reciprocals(device))
    assert figures(welford) == [3, 4]


def test_only_a_sharded_input_is_overwritten_by_its_sum_with_the_residual(device):
    x = Maker(device).of(ROWS)
    shards = ttnn.to_memory_config(x, TWO_CORES)
    assert figures(ttnn.rms_norm_pre_all_gather(shards, residual_input_tensor=shards, program_config=BLOCKS)) == [52]
    ttnn.rms_norm_pre_all_gather(x, residual_input_tensor=x)
    assert (shards.to_numpy() == 2 * ROWS).all()
    assert (x.to_numpy() == ROWS).all()


@pytest.mark.parametrize("config", [BLOCKS, WELFORD], ids=["sharded", "welford"])
def test_parts_with_different_means_make_up_the_whole(device, config):
    t = Maker(device)
    parts = [t(1, 1, 32, 64, low=low, high=low + 2) for low in (-2, 1)]
    expected = functional.layer_norm(torch.cat([double(part) for part in parts], 3), [128])
    if config is BLOCKS:
        parts = [ttnn.to_memory_config(part, TWO_CORES) for part in parts]
    table = reciprocals(device)
    stats = [ttnn.layer_norm_pre_all_gather(part, program_config=config, recip_tensor=table) for part in parts]
    gathered = t.of(torch.cat([double(each) for each in stats], 3), memory_config=sharded(1, [32, 128], "WIDTH"))
    assert_close(
        ttnn.layer_norm_post_all_gather(parts[1], gathered, program_config=config), expected[..., 64:], atol=0.02
    )


def test_what_the_card_refuses_of_welford_is_reported_and_computed(device):
    x = Maker(device).of(ROWS)
    with pytest.warns(CardLimitWarning, match="recip_tensor"):
        assert ttnn.layer_norm(x, program_config=WELFORD).to_numpy()[0, 0, 0, :2].tolist() == [-1, 1]
    with pytest.warns(CardLimitWarning, match="not for RMS norm"):
        ttnn.rms_norm(x, program_config=WELFORD)


def test_a_diffusion_layer_norm_has_a_weight_for_each_of_the_batch(device):
    t = Maker(device)
    x, weight, bias = t(1, 2, 5, 64), t(2, 1, 64), t(2, 1, 64)
    stats = ttnn.experimental.dit_layernorm_pre_allgather(x, reciprocals(device), dtype=ttnn.float32)
    result = ttnn.experimental.dit_layernorm_post_allgather(x, stats, weight=weight, bias=bias)
    assert_close(result, functional.layer_norm(double(x), [64]) * double(weight) + double(bias), atol=1e-4)


def test_the_wan_norm_splits_heads_and_turns_pairs(device):
    t = Maker(device)
    x, weight, cos, sin = t(1, 1, 5, 128), t(1, 128), t(1, 1, 5, 64), t(1, 1, 5, 64)
    turn = t.of(np.kron(np.eye(16), [[0, 1], [-1, 0]])[None, None])
    stats = ttnn.experimental.wan_fused_rmsnorm_pre_allgather(x, dtype=ttnn.float32)
    result = ttnn.experimental.wan_fused_rmsnorm_post_allgather(
        x, stats, num_heads_per_device=2, weight=weight, transformation_mat=turn, rope_cos=cos, rope_sin=sin
    )
    heads = functional.rms_norm(double(x), [128], double(weight)[0], 1e-5).reshape(1, 5, 2, 64).transpose(1, 2)
    turned = torch.stack([-heads[..., 1::2], heads[..., ::2]], -1).flatten(-2)
    assert_close(result, heads * double(cos) + turned * double(sin), atol=1e-4)


def test_an_activation_follows_the_rms_norm_of_a_row_major_input(device):
    x = Maker(device)(5, 64, layout=ttnn.ROW_MAJOR_LAYOUT, dtype=ttnn.float32)
    result = ttnn.experimental.dit_rms_norm_unary_fused(x, 0.1, activation="silu")
    assert_close(result, functional.silu(functional.rms_norm(double(x), [64], eps=0.1)), atol=1e-5)
