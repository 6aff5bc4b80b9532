import functools

from opreg import ttnn
from tests.samples import call

RM = ttnn.ROW_MAJOR_LAYOUT
# At the default fidelity a product drops the last bit of its left operand.
rough = functools.partial(call, check_atol=0.04)


def ints(t, values, dtype=ttnn.int32):
    return t.of(values, dtype, RM)


def cores(count, first=0):
    return ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(first, 0), ttnn.CoreCoord(first + count - 1, 0))})


def sharded(count, shape, kind="HEIGHT", first=0):
    shard = ttnn.ShardSpec(cores(count, first), shape, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[f"{kind}_SHARDED"], ttnn.BufferType.L1, shard)


def token(t, users=2, heads=2, first=0):
    """One token for each user, a user to a core."""
    return t(1, users, heads, 32, memory_config=sharded(users, [32, 32], first=first))


def qkv(t, queries=37, keys=37):
    return t(2, 4, queries, 32), t(2, 2, keys, 32), t(2, 2, keys, 32)


def cached(t):
    return t(1, 2, 4, 32), t(2, 2, 64, 32), t(2, 2, 64, 32, dtype=ttnn.bfloat8_b)


def blocks(t):
    return t(4, 2, 32, 32), t(4, 2, 32, 32), ints(t, [[3, 0], [1, 2]])


CHUNKS = ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(8, 8), q_chunk_size=32, k_chunk_size=32)
FILLS = [lambda t: call(t(2, 3, 64, 32), t(1, 3, 5, 32), 1), lambda t: call(t(1, 1, 50, 32), t(1, 1, 64, 32), 0)]
UPDATES = [
    lambda t: call(t(2, 3, 64, 32, dtype=ttnn.bfloat8_b), t(1, 3, 2, 32), 33),
    lambda t: call(t(2, 3, 64, 32), t(1, 3, 32, 32), 0, batch_offset=7),
]

SAMPLES = {
    "ttnn.embedding": [
        lambda t: call(t(2, 5, dtype=ttnn.uint32, layout=RM), t(100, 33)),
        lambda t: call(t(2, 1, 1, 5, dtype=ttnn.uint32), t(1, 1, 100, 32), dtype=ttnn.bfloat8_b),
        lambda t: call(t.of([3, 0, 3]), t(4, 32, layout=RM), padding_idx=0),
    ],
    "ttnn.experimental.nlp_create_qkv_heads": [
        lambda t: call(t(2, 1, 5, 128), num_heads=4, num_kv_heads=2),
        lambda t: call(
            t(1, 1, 32, 256, memory_config=sharded(2, [32, 128], "WIDTH")),
            num_heads=4,
            num_kv_heads=2,
            transpose_k_heads=False,
            memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG,
        ),
    ],
    "ttnn.experimental.nlp_create_qkv_heads_falcon7b": [lambda t: call(t(1, 1, 2, 4672))],
    "ttnn.experimental.nlp_create_qkv_heads_decode": [
        lambda t: call(t(1, 1, 3, 256), num_heads=4, num_kv_heads=2),
        lambda t: call(t(1, 1, 8, 96), num_heads=1, batch_offset=ints(t, [4]), slice_size=2),
    ],
    "ttnn.experimental.split_query_key_value_and_split_heads": [
        lambda t: call(
            t(1, 1, 32, 384, memory_config=sharded(2, [32, 192], "BLOCK")),
            ttnn.CoreCoord(2, 1),
            num_heads=4,
            memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG,
        )
    ],
    "ttnn.experimental.concatenate_heads": [lambda t: call(t(7, 16, 384, 64), ttnn.CoreCoord(8, 8))],
    "ttnn.experimental.nlp_concat_heads": [lambda t: call(t(2, 3, 5, 32))],
    "ttnn.experimental.nlp_concat_heads_decode": [lambda t: call(token(t, heads=32), num_heads=3)],
    "ttnn.experimental.rotate_half": [lambda t: call(t(1, 2, 5, 64))],
    "ttnn.experimental.rotary_embedding": [
        lambda t: call(t(2, 2, 5, 64), t(1, 1, 9, 64), t(1, 1, 9, 64)),
        lambda t: call(t(1, 2, 5, 64), t(1, 1, 9, 64), t(1, 1, 9, 64), 8),
    ],
    "ttnn.experimental.rotary_embedding_llama": [
        lambda t: call(t(2, 2, 5, 64), t(1, 1, 9, 64), t(1, 1, 9, 64), t(1, 1, 32, 32)),
        lambda t: call(t(1, 2, 9, 32), t(1, 2, 5, 32), t(1, 2, 5, 32), t(1, 1, 32, 32)),
        lambda t: call(token(t), token(t, 2, 1), token(t, 2, 1), token(t, 2, 32), is_decode_mode=True),
    ],
    "ttnn.experimental.rotary_embedding_llama_fused_qk": [
        lambda t: call(token(t), token(t, first=2), token(t, 4, 1), token(t, 4, 1), token(t, 4, 32))
    ],
    "ttnn.transformer.attention_softmax": [lambda t: call(t(2, 3, 5, 40), head_size=9)],
    "ttnn.transformer.attention_softmax_": [lambda t: call(t(2, 3, 5, 40), head_size=9, attention_mask=t(2, 1, 1, 40))],
    "ttnn.transformer.chunked_scaled_dot_product_attention": [
        lambda t: rough(t(2, 4, 32, 32), *blocks(t), 32),
        lambda t: rough(t(2, 4, 32, 32), *blocks(t), chunk_start_idx_tensor=ints(t, [0])),
    ],
    "ttnn.transformer.joint_scaled_dot_product_attention": [
        lambda t: rough(*qkv(t), *qkv(t, 5, 5), joint_strategy="rear", program_config=CHUNKS)
    ],
    "ttnn.transformer.windowed_scaled_dot_product_attention": [
        lambda t: rough(*qkv(t), ints(t, [0, 3, 35], ttnn.uint32))
    ],
    "ttnn.transformer.flash_mla_prefill": [
        lambda t: rough(t(1, 4, 9, 64), t(1, 1, 9, 64), 32),
        lambda t: rough(t(1, 4, 9, 64), t(1, 1, 9, 64), t(1, 1, 9, 32)),
    ],
    "ttnn.transformer.chunked_flash_mla_prefill": [
        lambda t: rough(t(1, 4, 32, 64), t(2, 1, 32, 64), 32, ints(t, [[1, 0]]), 32)
    ],
    "ttnn.transformer.flash_multi_latent_attention_decode": [
        lambda t: rough(t(1, 2, 8, 64), t(2, 1, 64, 64), head_dim_v=32, cur_pos=[3, 60])
    ],
    "ttnn.transformer.paged_flash_multi_latent_attention_decode": [
        lambda t: rough(t(1, 1, 4, 64), t(2, 1, 32, 64), None, 32, ints(t, [[1, 0]]), cur_pos_tensor=ints(t, [40]))
    ],
    "ttnn.fill_cache": [*FILLS, lambda t: call(t(2, 3, 64, 32), t(1, 3, 32, 32), 0, update_idx=32)],
    "ttnn.kv_cache.fill_cache_for_user_": FILLS,
    "ttnn.update_cache": UPDATES,
    "ttnn.kv_cache.update_cache_for_token_": UPDATES,
    "ttnn.kv_cache.zero_cache_range": [lambda t: call(t(1, 2, 128, 32), 40, 70)],
    "ttnn.experimental.paged_update_cache": [
        lambda t: call(t(2, 2, 64, 32), token(t, heads=32), update_idxs=[63, -1]),
        lambda t: call(t(1, 2, 64, 32), token(t), update_idxs=[3, 4], share_cache=True),
        lambda t: call(t(4, 2, 32, 32), token(t), update_idxs_tensor=ints(t, [33, 2]), page_table=blocks(t)[2]),
    ],
    "ttnn.experimental.paged_fused_update_cache": [
        lambda t: call(t(2, 2, 64, 32), token(t), t(2, 2, 64, 32), token(t, first=2), update_idxs=[5, 40])
    ],
    "ttnn.experimental.paged_fill_cache": [
        lambda t: call(t(4, 2, 32, 32), t(1, 2, 40, 32), ints(t, [[3, 0], [2, 1]]), batch_idx=1),
        lambda t: call(t(4, 2, 32, 32), t(1, 2, 64, 32), ints(t, [[3, 0], [-1, 1]]), batch_idx_tensor=ints(t, [1])),
    ],
    "ttnn.transformer.split_query_key_value_and_split_heads": [
        lambda t: call(t(2, 5, 192), num_heads=2),
        lambda t: call(t(2, 5, 128), t(2, 5, 128), num_heads=4, num_kv_heads=2, transpose_key=False),
    ],
    "ttnn.transformer.concatenate_heads": [lambda t: call(t(2, 3, 5, 32)), lambda t: call(t(1, 3, 1, 32))],
    "ttnn.transformer.scaled_dot_product_attention": [
        lambda t: rough(*qkv(t)),
        lambda t: rough(*qkv(t, 5), is_causal=False, attn_mask=t(2, 1, 5, 37), scale=0.1),
        lambda t: rough(*qkv(t), sliding_window_size=4, attention_sink=t(1, 4, 1, 1, high=20)),
        lambda t: rough(*qkv(t), sliding_window_size=4, is_causal=False),
    ],
    "ttnn.transformer.scaled_dot_product_attention_decode": [
        lambda t: rough(*cached(t), cur_pos=[0, 40]),
        lambda t: rough(*cached(t), cur_pos_tensor=ints(t, [-1, 63]), sliding_window_size=5, attention_sink=t(4, 32)),
        lambda t: rough(*cached(t), is_causal=False, attn_mask=t(2, 1, 4, 64)),
    ],
    "ttnn.transformer.paged_scaled_dot_product_attention_decode": [
        lambda t: rough(t(1, 2, 4, 32), *blocks(t), cur_pos_tensor=ints(t, [7, 50])),
        lambda t: rough(t(1, 2, 4, 32), *blocks(t), cur_pos_tensor=ints(t, [63, 35]), sliding_window_size=9),
    ],
}
