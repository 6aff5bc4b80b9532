import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention as reference

from opreg import OpError, ttnn
from opreg.ops.attention.scores import Attention
from opreg.ops.products.arithmetic import Arithmetic
from opreg.tensor import quantize
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import ints, token

prefill, decode = ttnn.transformer.scaled_dot_product_attention, ttnn.transformer.scaled_dot_product_attention_decode


def at(fidelity):
    return {"compute_kernel_config": ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity[fidelity])}


def doubles(*tensors):
    return [ttnn.to_torch(each).double() for each in tensors]


@given(st.integers(1, 2), st.integers(1, 3), st.integers(1, 3), st.integers(1, 80), st.booleans())
def test_prefill_matches_pytorch(device, batch, groups, sharing, length, causal):
    t = Maker(device)
    operands = t(batch, groups * sharing, length, 32), t(batch, groups, length, 32), t(batch, groups, length, 32)
    expected = reference(*doubles(*operands), is_causal=causal, enable_gqa=True)
    assert_close(prefill(*operands, is_causal=causal, **at("HiFi4")), expected, atol=0.004)


def test_work_large_enough_to_be_shared_among_cores_matches_pytorch(device):
    t = Maker(device)
    q, k, v, mask = t(2, 3, 128, 64), t(2, 3, 128, 64), t(2, 3, 128, 64), t(2, 1, 128, 128)
    assert_close(
        prefill(q, k, v, attn_mask=mask, is_causal=False, **at("HiFi4")), reference(*doubles(q, k, v, mask)), atol=0.004
    )


@given(
    st.sampled_from(["LoFi", "HiFi2", "HiFi4"]),
    st.sampled_from([1, 2, 7, 20]),
    st.sampled_from([8, 32, 40]),
    st.integers(0, 2**16),
)
def test_the_tuned_loops_match_the_arithmetics_own_products(fidelity, queries, size, seed):
    random = np.random.default_rng(seed)
    shapes = (2, 4, queries, size), (7, 2, 16, size), (7, 2, 16, size), (1, 4, queries, 48)
    q, k, v, mask = (quantize(random.normal(size=shape), ttnn.bfloat16) for shape in shapes)
    spans, pages = np.sort(random.integers(0, 49, (2, queries, 2))), random.integers(0, 7, (2, 3))
    sinks = random.normal(size=(4, 1)).astype(np.float32)
    arithmetic = Arithmetic(ttnn.MathFidelity[fidelity], False, ttnn.bfloat16, ttnn.bfloat16)
    attention = Attention(arithmetic, 0.25, size, False, np.empty(0))
    expected = attention.by_products(q, k, v, pages, spans, mask, sinks[:, 0] / 4)
    # A weight on the edge between two bfloat16 values may go either way, so the typical error is the sharp test.
    error = abs(attention(q, k, v, spans, mask, sinks, pages) - expected)
    assert error.max() < 0.01
    assert np.median(error) < 1e-6


def test_error_falls_as_fidelity_rises(device):
    t = Maker(device)
    operands = [t(1, 2, 64, 64) for _ in range(3)]
    exact = reference(*doubles(*operands), is_causal=True)
    errors = [
        (ttnn.to_torch(prefill(*operands, **at(name))) - exact).abs().mean() for name in ("LoFi", "HiFi2", "HiFi3")
    ]
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("fidelity", ["HiFi2", "HiFi3"])
@pytest.mark.parametrize("length", [2, 40])
def test_a_query_that_is_wholly_masked_gives_zeros_and_nan_spreads_no_further_than_its_row(device, length, fidelity):
    t, mask, q = Maker(device), np.zeros((1, 1, length, length)), np.ones((1, 1, length, 32))
    mask[0, 0, 0], q[0, 0, 1, 5] = -math.inf, math.nan
    ones = t.of(np.ones(q.shape))
    result = prefill(t.of(q), ones, ones, attn_mask=t.of(mask), is_causal=False, **at(fidelity))
    assert_close(result.to_numpy()[0, 0, :, 0], np.array([0, math.nan, *[1] * (length - 2)]))


def test_a_sink_takes_weight_and_is_scaled_like_a_score(device):
    t = Maker(device)
    zeros, ones = t.of(np.zeros((1, 1, 1, 32))), t.of(np.ones((1, 1, 1, 32)))
    result = prefill(zeros, zeros, ones, scale=0.5, attention_sink=t.of([[[[4]]]]), **at("HiFi4"))
    assert_close(result, np.full((1, 1, 1, 32), 1 / (1 + math.exp(2))))


@pytest.mark.parametrize("heads", [2, 16])
def test_decoding_a_token_at_a_time_matches_prefill_and_never_reads_the_unfilled_cache(device, heads):
    t = Maker(device)
    q, k, v = t(1, heads, 40, 32), t(1, 2, 40, 32), t(1, 2, 40, 32)
    caches = [t.of(np.full((1, 2, 64, 32), math.nan)) for _ in range(2)]
    expected = reference(*doubles(q, k, v), is_causal=True, enable_gqa=True)
    for cache, each in zip(caches, (k, v), strict=True):
        ttnn.fill_cache(cache, each[:, :, :30], 0)
    for position in range(30, 40):
        for cache, each in zip(caches, (k, v), strict=True):
            ttnn.update_cache(cache, each[:, :, position : position + 1], position)
        result = decode(t.of(q.to_numpy()[None, :, :, position]), *caches, cur_pos=[position], **at("HiFi4"))
        assert_close(result, expected[None, :, :, position], atol=0.004)


def test_a_paged_cache_gives_what_a_plain_one_does(device):
    t = Maker(device)
    table, positions, q, new = ints(t, [[3, 0], [1, -7]]), ints(t, [40, 9]), t(1, 2, 4, 32), token(t)
    plain, paged = t(2, 2, 64, 32), t(4, 2, 32, 32)
    for user, length in enumerate([40, 9]):
        prompt = t(1, 2, length, 32)
        ttnn.fill_cache(plain, prompt, user)
        ttnn.experimental.paged_fill_cache(paged, prompt, table, batch_idx=user)
    ttnn.experimental.paged_update_cache(plain, new, update_idxs=[40, 9])
    ttnn.experimental.paged_update_cache(paged, new, update_idxs_tensor=positions, page_table=table)
    result = ttnn.transformer.paged_scaled_dot_product_attention_decode(
        q, paged, paged, table, cur_pos_tensor=positions
    )
    assert_close(result, decode(q, plain, plain, cur_pos=[40, 9]), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("pages", "position", "message"),
    [([0, 2], 40, "block 2"), ([0, -1], 40, "block -1"), ([0, 1], 64, "position is 64")],
)
def test_a_page_or_position_outside_the_cache_is_an_error(device, pages, position, message):
    t = Maker(device)
    cache, attend = t(2, 1, 32, 32), ttnn.transformer.paged_scaled_dot_product_attention_decode
    with pytest.raises(OpError, match=message):
        attend(t(1, 1, 1, 32), cache, cache, ints(t, [pages]), cur_pos_tensor=ints(t, [position])).to_numpy()


def test_no_keys_or_no_queries_give_zeros_or_nothing(device):
    t = Maker(device)
    some, none = t(1, 1, 8, 32), t(1, 1, 0, 32)
    assert_close(prefill(some, none, none, is_causal=False), torch.zeros(1, 1, 8, 32))
    assert prefill(none, some, some, is_causal=False).to_numpy().shape == (1, 1, 0, 32)
