"""Attention and what surrounds it, at sizes that are stored packed and shared among threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import ttnn

from opreg import tuned
from tests.tensor.test_packed import peak_of

FORMATS = pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b], ids=lambda dtype: dtype.label)
EXACT = {"compute_kernel_config": ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)}
reference = torch.nn.functional.scaled_dot_product_attention
decode = ttnn.transformer.scaled_dot_product_attention_decode


@pytest.fixture
def put(device):
    random = np.random.default_rng(0)

    def put(*shape, dtype=ttnn.bfloat16, values=None, layout=ttnn.TILE_LAYOUT, **keywords):
        values = random.standard_normal(shape, np.float32) if values is None else values
        return ttnn.from_torch(values, dtype, layout=layout, device=device, **keywords)

    return put


def doubles(*tensors):
    return [ttnn.to_torch(each).double() for each in tensors]


@FORMATS
@pytest.mark.parametrize(("heads", "size"), [(2, 64), (10, 96)])
def test_decoding_matches_pytorch_and_reads_nothing_outside_the_window(put, dtype, heads, size):
    places, window = [0, 62, 199, 287], 101
    caches = np.random.default_rng(1).standard_normal((2, 4, 2, 288, size), np.float32)
    for user, place in enumerate(places):
        caches[:, user, :, place + 1 :] = caches[:, user, :, : max(place + 1 - window, 0)] = np.nan
    operands = put(1, 4, heads, size), *(put(dtype=dtype, values=each) for each in caches)
    result, q, k, v = doubles(decode(*operands, cur_pos=places, sliding_window_size=window, **EXACT), *operands)
    for user, place in enumerate(places):
        seen = slice(max(place + 1 - window, 0), place + 1)
        expected = reference(q[0, user, :, None], k[user, :, seen], v[user, :, seen], enable_gqa=True)
        torch.testing.assert_close(result[0, user], expected[:, 0], atol=0.004, rtol=0.004)


@FORMATS
@pytest.mark.parametrize("causal", [True, False])
def test_prefill_matches_pytorch_on_any_number_of_threads(put, monkeypatch, dtype, causal):
    q, (k, v) = put(2, 6, 203, 96), (put(2, 2, 203, 96, dtype=dtype) for _ in "kv")
    mask = None if causal else put(2, 1, 203, 203, dtype=dtype)

    def attended():
        return doubles(
            ttnn.transformer.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=causal, **EXACT)
        )[0]

    expected = reference(*doubles(q, k, v, *[mask] * (not causal)), is_causal=causal, enable_gqa=True)
    torch.testing.assert_close(result := attended(), expected, atol=0.005, rtol=0.004)
    monkeypatch.setattr(tuned.threads, "team_for", lambda elements: 0)
    assert torch.equal(attended(), result)


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="this is the run that it starts")
def test_attention_is_right_with_the_fewest_instructions_that_a_processor_has():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "matches_pytorch"]
    run = subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@FORMATS
def test_a_cache_is_neither_widened_nor_copied(device, put, dtype):
    cache, blocks = put(1, 8, 4096, 64, dtype=dtype), put(128, 8, 32, 64, dtype=dtype)
    q, prompt, token = put(1, 1, 32, 64), put(1, 8, 64, 64, dtype=dtype), put(1, 8, 1, 64)
    shards = ttnn.create_sharded_memory_config(
        (32, 64), ttnn.CoreGrid(y=1, x=1), ttnn.ShardStrategy.HEIGHT, use_height_and_width_as_shard_shape=True
    )
    sharded = put(1, 1, 8, 64, memory_config=shards)
    table, place = (
        put(values=each, dtype=ttnn.int32, layout=ttnn.ROW_MAJOR_LAYOUT)
        for each in (np.arange(128)[None], np.array([4000]))
    )

    def step():
        ttnn.fill_cache(cache, prompt, 0)
        ttnn.update_cache(cache, token, 4000)
        decode(q, cache, cache, cur_pos=[4000])
        ttnn.experimental.paged_fill_cache(blocks, prompt, table)
        ttnn.experimental.paged_update_cache(blocks, sharded, update_idxs_tensor=place, page_table=table)
        ttnn.transformer.paged_scaled_dot_product_attention_decode(q, blocks, blocks, table, cur_pos_tensor=place)
        ttnn.transformer.chunked_scaled_dot_product_attention(prompt, blocks, blocks, table, 64)
        ttnn.synchronize_device(device)

    assert peak_of(step) < cache.volume() / 2


@FORMATS
def test_large_rotations_are_those_of_float32(put, dtype):
    x, cos, sin = put(2, 5, 70, 128, dtype=dtype), put(1, 1, 600, 128), put(1, 1, 600, 128)
    values, cosine, sine = (ttnn.to_torch(each).float()[:, :, :70] for each in (x, cos, sin))
    expected = values * cosine + torch.cat([-values[..., 64:], values[..., :64]], -1) * sine
    result = ttnn.to_torch(ttnn.experimental.rotary_embedding(x, cos, sin))
    assert torch.equal(result[:, :, :70], ttnn.to_torch(put(dtype=dtype, values=expected)))
    assert not result[:, :, 70:].any()
