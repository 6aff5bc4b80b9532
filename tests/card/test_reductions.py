"""Where the card's reductions and softmax round, and overflow."""

import numpy as np
import pytest

from opreg import ttnn

NARROW = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False)


@pytest.fixture
def full(device):
    with ttnn.manage_config("card_arithmetic", True):
        yield lambda shape, value, dtype=ttnn.bfloat16: ttnn.full(shape, value, dtype, ttnn.TILE_LAYOUT, device)


def values(tensor):
    return np.unique(tensor.cpu().to_list()).tolist()


def test_a_sum_stalls_in_16_bit_registers(full):
    ones = full((32, 16384), 1.0)
    assert values(ttnn.sum(ones, -1)) == [16384]
    assert values(ttnn.sum(ones, -1, compute_kernel_config=NARROW)) == [8192]


def test_a_mean_multiplies_by_a_share_cut_to_bfloat16(full):
    assert values(ttnn.mean(full((32, 96), 1.0), -1)) == [0.99609375]


def test_a_maximum_keeps_10_bits_of_a_float32(full):
    assert values(ttnn.max(full((32, 32), 1 + 2**-10 + 2**-11, ttnn.float32), -1)) == [1 + 2**-10]


@pytest.mark.parametrize("score", [100.0, -100.0])
def test_only_a_stable_softmax_survives_scores_far_from_zero(full, score):
    scores = full((32, 32), score)
    assert values(ttnn.softmax(scores, numeric_stable=False)) == [0]
    assert values(ttnn.softmax(scores)) == [0.0302734375]


@pytest.mark.parametrize(
    ("length", "on_silicon"), [(42, 0.999), (1024, 0.983), (2048, 0.945), (4096, 0.898), (8192, 0.865), (16384, 0.943)]
)
def test_softmax_rows_sum_to_what_a_card_was_reported_to_give(full, device, length, on_silicon):
    """Sums from https://github.com/tenstorrent/tt-metal/issues/52045. That the scores were uniform is inferred."""
    scores = np.random.default_rng(0).uniform(-1, 1, (32, length)).astype(np.float32)
    weights = ttnn.softmax(ttnn.from_torch(scores, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device), -1)
    assert weights.to_numpy().sum(-1).mean() == pytest.approx(on_silicon, abs=0.006)


def test_each_batch_gets_its_own_mask(full):
    allowed = np.arange(64) < np.reshape([8, 40], (2, 1, 1, 1))
    scores = full((2, 3, 32, 64), 1.0)
    mask = ttnn.Tensor(np.where(allowed, 0, -1e9).ravel().tolist(), allowed.shape, ttnn.bfloat16, ttnn.TILE_LAYOUT)
    result = ttnn.scale_mask_softmax(scores, 0.5, mask.to(scores.device()))
    assert ((np.array(result.cpu().to_list()) > 0) == allowed).all()
