import math

import attrs
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention as reference

from opreg import OpError, ttnn
from opreg.errors import CardLimitWarning
from opreg.launch import kernels
from opreg.ops.attention.scores import Attention
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.tensor import quantize
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import CHUNKS, RM, ints, listed, sharded, token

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
    attention = Attention(arithmetic, 0.25, size, ttnn.float32)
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


def test_each_op_of_a_decoding_step_keeps_its_plan_as_the_position_moves(device, monkeypatch):
    t, plans = Maker(device), []
    cache, new, table, heads = t(1, 1, 64, 32), t(1, 1, 1, 32), t(1, 1, 64, 32), token(t, 1, 1)
    ttnn.synchronize_device(device)
    monkeypatch.setattr(kernels, "watchers", [lambda plan, call: plans.append(plan)])
    for position in (3, 40):
        ttnn.experimental.rotary_embedding(new, table, table, position)
        ttnn.update_cache(cache, new, position)
        ttnn.experimental.paged_update_cache(cache, heads, update_idxs=[position])
        decode(new, cache, cache, cur_pos=[position])
    assert len(set(plans)) == 4
    assert plans[:4] == plans[4:]


def test_a_missing_operand_is_named(device):
    x = Maker(device)(1, 1, 128, 32)
    with pytest.raises(TypeError, match="input_tensor_k must be"):
        ttnn.transformer.ring_distributed_scaled_dot_product_attention(x, None, x, 2, 0)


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


@pytest.mark.parametrize(("form", "added"), [("prefill", 4), ("latent", 1), ("decode", 1)])
def test_a_mask_is_scaled_with_the_scores_except_in_plain_prefill(device, form, added):
    t, favours_first = Maker(device), np.eye(1, 32)[None, None]
    q, k, v = t.of(np.zeros((1, 1, 1, 32))), t.of(np.zeros((1, 1, 32, 32))), t.of(favours_first.mT.repeat(32, 3))
    attend = {"prefill": prefill, "latent": ttnn.transformer.flash_mla_prefill, "decode": decode}[form]
    result = attend(q, k, v, is_causal=False, attn_mask=t.of(4 * favours_first), scale=0.25, **at("HiFi4"))
    assert_close(result, np.full((1, 1, 1, 32), math.exp(added) / (math.exp(added) + 31)))


def test_a_centred_window_reaches_half_its_size_to_each_side(device):
    t = Maker(device)
    zeros, picks = t.of(np.zeros((1, 1, 32, 32))), t.of(np.eye(32)[None, None])
    weights = prefill(zeros, zeros, picks, is_causal=False, sliding_window_size=4).to_numpy()
    assert weights[0, 0, 10].nonzero()[0].tolist() == [8, 9, 10, 11, 12]


def test_packed_sequences_are_each_causal_and_their_heads_can_come_joined(device):
    t = Maker(device)
    operands = [t(1, 2, 40, 32) for _ in range(3)]
    result = prefill(*operands, cu_window_seqlens=ints(t, [0, 9, 40]), output_concat_heads=True, **at("HiFi4"))
    parts = zip(*(each.split([9, 31], 2) for each in doubles(*operands)), strict=True)
    expected = torch.cat([reference(*part, is_causal=True) for part in parts], 2)
    assert_close(result, expected.transpose(1, 2).reshape(1, 1, 40, 64), atol=0.004)


def test_a_program_config_can_set_the_fidelity(device):
    operands = [Maker(device, seed)(1, 1, 32, 32) for seed in range(3)]
    config = attrs.evolve(CHUNKS, matmul_math_fidelity=ttnn.MathFidelity.LoFi)
    assert_close(
        prefill(*operands, program_config=config, **at("HiFi4")), prefill(*operands, **at("LoFi")), rtol=0, atol=0
    )


def test_a_circular_cache_that_is_seen_in_another_shape_gives_the_latest_window(device):
    t, circle = Maker(device), {"cache_position_modulo": 64, "block_size": 32}
    cache, table, prompt, new, q = t(2, 1, 64, 32), ints(t, [[1, 0]]), t(1, 1, 96, 64), t(1, 1, 1, 64), t(1, 1, 2, 64)
    ttnn.experimental.paged_fill_cache(cache, prompt, table, **circle)
    ttnn.experimental.paged_update_cache(
        cache,
        ttnn.to_memory_config(new, sharded(1, [32, 64])),
        update_idxs_tensor=ints(t, [96]),
        page_table=table,
        **circle,
    )
    result = ttnn.transformer.paged_scaled_dot_product_attention_decode(
        q, cache, cache, table, cur_pos_tensor=ints(t, [96]), sliding_window_size=50, **circle, **at("HiFi4")
    )
    latest = torch.cat(doubles(prompt, new), 2)[:, :, -50:]
    assert_close(result, reference(*doubles(q), latest, latest), atol=0.004)


def test_a_chunk_size_that_a_card_refuses_warns_at_every_call_and_still_computes(device):
    t, config = Maker(device), attrs.evolve(CHUNKS, k_chunk_size=96)
    q, cache = t(1, 1, 2, 32), t(1, 1, 96, 32)
    for _ in range(2):
        with pytest.warns(CardLimitWarning, match="power of two"):
            result = decode(q, cache, cache, cur_pos=[50], program_config=config)
    assert_close(result, decode(q, cache, cache, cur_pos=[50]), rtol=0, atol=0)


def test_sparse_attention_sees_only_the_listed_tokens(device):
    t = Maker(device)
    q, kv = t(1, 32, 2, 64, layout=RM), t(1, 1, 50, 64, layout=RM)
    result = ttnn.transformer.sparse_sdpa(q, kv, listed(t, [[7, 3, 49], [0]]), 32, k_chunk_size=32, **at("HiFi4"))
    (queries, keys), seen = doubles(q, kv), torch.zeros(2, 50, dtype=torch.bool)
    seen[[0, 0, 0, 1], [7, 3, 49, 0]] = True
    assert_close(result, reference(queries, keys, keys[..., :32], seen, enable_gqa=True), atol=0.004)


@pytest.mark.parametrize("name", ["chunk_gated_delta_rule", "fused_recurrent_gated_delta_rule"])
def test_the_delta_rule_decays_what_a_key_holds_and_moves_it_towards_the_new_value(device, name):
    t = Maker(device)
    key, values = t.of(np.broadcast_to(np.eye(1, 32), (1, 2, 1, 32))), t.of(np.array([8, 20]).reshape(1, 2, 1, 1))
    halves = t.of(np.full((1, 2, 1), math.log(0.5)), ttnn.float32), t.of(np.full((1, 2, 1), 0.5))
    outputs, state = getattr(ttnn.transformer, name)(key, key, values, *halves, scale=1, output_final_state=True)
    assert_close(outputs.to_numpy().ravel(), np.array([4, 2 + (20 - 2) / 2]))
    assert_close(state.to_numpy().ravel(), 11 * np.eye(1, 32)[0])


def test_the_golden_of_attention_softmax_adds_every_row_of_a_tall_mask():
    scores, mask = torch.rand(1, 2, 40, 40), torch.full((1, 1, 40, 40), -100.0).triu(1)
    result = ttnn.get_golden_function(ttnn.transformer.attention_softmax_)(scores, head_size=4, attention_mask=mask)
    assert_close(result, (scores / 2 + mask).softmax(-1))
