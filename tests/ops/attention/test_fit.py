"""Whether attention fits in L1, and the other rules of the card that only warn."""

import re

import pytest

from opreg import ttnn
from opreg.errors import CardLimitWarning
from tests.footprints.measure import Scope

pytestmark = pytest.mark.filterwarnings("error")
transformer, experimental = ttnn.transformer, ttnn.experimental


@pytest.fixture
def s(device):
    with ttnn.manage_config("compute", False):
        yield Scope(device)


def chunks(q_chunk_size=0, k_chunk_size=0, grid=(8, 8), **fields):
    sizes = {"q_chunk_size": q_chunk_size, "k_chunk_size": k_chunk_size}
    return ttnn.SDPAProgramConfig(compute_with_storage_grid_size=grid, **sizes, **fields)


def prefill(s, config, size=128):
    return transformer.scaled_dot_product_attention(*[s.T([1, 8, 2048, size])] * 3, program_config=config)


def chunked(s, config, blocks=128, start=1536, **keywords):
    cache, table = s.T([blocks, 1, 32, 256]), s.T([1, blocks], "int32", "rm")
    return transformer.chunked_scaled_dot_product_attention(
        s.T([1, 8, 32, 256]), cache, cache, table, start, program_config=config, **keywords
    )


def joint(s, config):
    operands = [s.T([1, 8, 2048, 128])] * 3 + [s.T([1, 8, 333, 128])] * 3
    return transformer.joint_scaled_dot_product_attention(*operands, joint_strategy="rear", program_config=config)


def windowed(s, config):
    operands = *[s.T([1, 8, 2048, 128])] * 3, s.T([3], "uint32", "rm")
    return transformer.windowed_scaled_dot_product_attention(*operands, program_config=config)


def decode(s, config, heads=8, size=512):
    q, cache = s.T([1, 1, heads, size]), s.T([1, 1, 1024, size])
    return transformer.scaled_dot_product_attention_decode(q, cache, cache, cur_pos=[5], program_config=config)


@pytest.mark.parametrize(
    ("op", "config"),
    [
        (prefill, chunks(512, 1024)),
        (chunked, chunks(768, 384)),
        (joint, chunks(512, 512)),
        (windowed, chunks(512, 512)),
        (decode, None),
        (decode, chunks(0, 512, max_cores_per_head_batch=64)),
        (lambda s, config: decode(s, config, heads=128), chunks(0, 128)),
    ],
)
@pytest.mark.parametrize("taken", [1, 200])
def test_the_chunks_that_an_overflow_names_fit(s, op, config, taken):
    s.crowd(taken, None)
    with pytest.warns(CardLimitWarning, match="It fits with .*k_chunk_size=") as caught:
        op(s, config)
    advice = str(caught[0].message).partition("It fits with")[2]
    op(s, chunks(**{name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", advice)}))


def test_an_overflow_says_if_no_chunk_fits(s):
    with pytest.warns(CardLimitWarning, match="No chunk size fits"):
        prefill(s, None, size=4096)


def paged(s, config, **keywords):
    operands = s.T([1, 1, 8, 64]), *[s.T([4, 1, 32, 64])] * 2, s.T([1, 4], "int32", "rm")
    return transformer.paged_scaled_dot_product_attention_decode(*operands, program_config=config, **keywords)


def update(s, cores, order):
    token = s.T([1, 2, 1, 64], place=s.S("HEIGHT", s.cores(cores), [32, 64], order))
    return experimental.paged_update_cache(s.T([2, 1, 128, 64]), token, update_idxs=[1, 1])


def llama(s, rows):
    table = s.T([1, 1, 128, 64], place=s.S("HEIGHT", s.cores(128 // rows), [rows, 64]))
    return experimental.rotary_embedding_llama(s.T([1, 2, 128, 64]), table, table, s.T([1, 1, 32, 32]))


RULES = {
    "chunk size of 0": lambda s: prefill(s, chunks(0, 32)),
    "asks for 10×2 cores": lambda s: prefill(s, chunks(32, 32, (10, 2))),
    "powers of two below 256": lambda s: windowed(s, chunks(96, 32)),
    "a multiple of 8": lambda s: chunked(s, None, 12, None, chunk_start_idx_tensor=s.T([1], "int32", "rm")),
    "a product that is a power of two": lambda s: decode(s, chunks(0, 32), heads=71, size=64),
    "or the output sharded": lambda s: decode(s, chunks(0, 32, (8, 4), sub_core_grids=s.cores(32))),
    "attn_mask's 96 tokens": lambda s: paged(s, chunks(0, 64), is_causal=False, attn_mask=s.T([1, 1, 8, 96])),
    "int32 row of 1": lambda s: paged(s, None, cur_pos_tensor=s.T([2], "int32", "rm")),
    "COL_MAJOR shards": lambda s: update(s, 2, "COL"),
    "on 4 cores": lambda s: update(s, 4, "ROW"),
    "cos_cache has 64 rows": lambda s: llama(s, 64),
    "halves that are whole tiles": lambda s: experimental.rotary_embedding_hf(*[s.T([1, 1, 32, 32])] * 3),
    "N-d sharded": lambda s: ttnn.kv_cache.zero_cache_range(s.T([1, 1, 64, 32]), 0, 32),
    "use_falcon7b_backend": lambda s: transformer.split_query_key_value_and_split_heads(
        s.T([1, 32, 192]), num_heads=2, use_falcon7b_backend=True
    ),
    "leaves unwritten": lambda s: experimental.nlp_concat_heads(
        s.T([1, 2, 32, 32], place=s.S("HEIGHT", s.cores(2), [32, 32])), memory_config=ttnn.DRAM_MEMORY_CONFIG
    ),
    "only in L1": lambda s: ttnn.embedding(
        s.T([1, 32], "uint32", "rm"),
        s.T([9, 64], layout="rm"),
        memory_config=s.S("HEIGHT", s.cores(2), [16, 64], memory="DRAM"),
    ),
}


@pytest.mark.parametrize("message", RULES)
def test_a_call_that_the_card_refuses_or_misreads_warns(s, message):
    with pytest.warns(CardLimitWarning, match=message):
        RULES[message](s)
