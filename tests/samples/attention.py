import functools

import numpy as np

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


BY_TILE = ttnn.MemoryConfig(ttnn.BufferType.DRAM, ttnn.NdShardSpec(ttnn.Shape([1, 1, 32, 32]), cores(8)))


def token(t, users=2, heads=2, first=0):
    """One token for each user, a user to a core."""
    return t(1, users, heads, 32, memory_config=sharded(users, [32, 32], first=first))


def qkv(t, queries=37, keys=37):
    return t(2, 4, queries, 32), t(2, 2, keys, 32), t(2, 2, keys, 32)


def cached(t):
    return t(1, 2, 4, 32), t(2, 2, 64, 32), t(2, 2, 64, 32, dtype=ttnn.bfloat8_b)


def blocks(t):
    return t(4, 2, 32, 32), t(4, 2, 32, 32), ints(t, [[3, 0], [1, 2]])


def ring(t, axis=1, **buffers):
    """The keywords that every form of ring attention needs. `buffers` gives the shape of each persistent buffer."""
    return {
        "program_config": CHUNKS,
        "dim": 2,
        "multi_device_global_semaphore": [],
        "num_links": 1,
        "cluster_axis": axis,
        "mesh_device": t.device,
        "topology": ttnn.Topology.Linear,
        **{f"persistent_output_buffer_{name}": t(*shape) for name, shape in buffers.items()},
    }


def ring_joint(t, **keywords):
    buffers = ring(t, k=(1, 2, 32, 32), v=(1, 2, 32, 32))
    operands = [t(1, 2, n, 32) for n in (32, 32, 32, 5, 5, 5)]
    return call(*operands, joint_strategy="rear", logical_n=30, **buffers, **keywords)


def gated(t, tokens, flat=False):
    """The query, key, value, decay and gate of the delta rule, with two value heads for each key head."""
    q, k = (t(2, tokens, *([64] if flat else [2, 32]), low=-0.25, high=0.25) for _ in range(2))
    return q, k, t(2, tokens, *([128] if flat else [4, 32])), t(2, tokens, 4, high=0), t(2, tokens, 4, low=0, high=1)


def scanned(t):
    shapes = (32, 64), (32, 32), (32, 32), (32, 32), (32, 32), (1, 1), (32, 32)
    lower = t.of(np.eye(32) + np.tril(t.random.uniform(-0.1, 0.1, (2, 3, 32, 32)), -1), ttnn.float32)
    return lower, *(t(2, 3, *shape, dtype=ttnn.float32, low=-0.2, high=0.2) for shape in shapes)


def listed(t, *rows):
    """Two queries' lists for each key head, filled up with -1."""
    entries = [[[*each, *[2**32 - 1] * (32 - len(each))] for each in pair] for pair in rows]
    return ints(t, np.array([entries], np.uint32), ttnn.uint32)


fine = functools.partial(call, check_atol=1e-4)
HALVED = ttnn.PagedCacheGeometryOverride(block_size=32, num_kv_heads=1)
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
        lambda t: call(t(2, 5, dtype=ttnn.uint32, layout=RM), t(100, 33), output_tensor=t(2, 5, 33)),
    ],
    "ttnn.experimental.nlp_create_qkv_heads": [
        lambda t: call(t(2, 1, 5, 128), num_heads=4, num_kv_heads=2),
        lambda t: call(t(2, 1, 5, 96), num_heads=1, output_tensors=[t(2, 1, 5, 32), t(2, 1, 32, 5), None]),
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
    "ttnn.experimental.concatenate_heads": [
        lambda t: call(t(7, 16, 384, 64), ttnn.CoreCoord(8, 8), check_skip=["timing", "graph", "mesh"])  # it is large
    ],
    "ttnn.experimental.nlp_concat_heads": [lambda t: call(t(2, 3, 5, 32))],
    "ttnn.experimental.nlp_concat_heads_decode": [lambda t: call(token(t, heads=32), num_heads=3)],
    "ttnn.experimental.nlp_concat_heads_boltz": [
        lambda t: call(t(3, 5, 5, 32)),
        lambda t: call(t(3, 5, 5, 32), output_tensor=t(1, 5, 5, 96)),
    ],
    "ttnn.experimental.nlp_create_qkv_heads_boltz": [
        lambda t: call(t(1, 5, 5, 192), num_heads=2),
        lambda t: call(t(1, 5, 5, 64), t(1, 5, 5, 64), num_heads=2, num_kv_heads=1, transpose_k_heads=False),
    ],
    "ttnn.transformer.ring_distributed_scaled_dot_product_attention": [
        lambda t: rough(*qkv(t, 128, 128), 2, 1),
        lambda t: rough(
            t(1, 2, 128, 32),
            t(5, 1, 32, 32),
            t(5, 1, 32, 32),
            2,
            0,
            page_table=ints(t, [[4, 1, 0, 2, 3]]),
            chunk_start_idx=32,
        ),
    ],
    "ttnn.transformer.ring_joint_scaled_dot_product_attention": [lambda t: ring_joint(t, ccl_core_grid_offset=(0, 7))],
    "ttnn.transformer.exp_ring_joint_scaled_dot_product_attention": [ring_joint],
    "ttnn.transformer.ring_mla": [
        lambda t: call(
            t(1, 2, 32, 64),
            t(1, 1, 32, 64),
            head_dim_v=32,
            logical_n=32,
            ccl_core_grid_offset=(0, 7),
            **ring(t, kv=(1, 1, 32, 64)),
        )
    ],
    "ttnn.transformer.sparse_sdpa": [
        lambda t: rough(
            t(1, 32, 2, 64, layout=RM),
            t(2, 1, 50, 64, layout=RM),
            listed(t, [[7, 3, 49], [0]]),
            32,
            k_chunk_size=32,
            cache_batch_idx=1,
            attention_sink=t(1, 1, 1, 32, layout=RM),
        )
    ],
    "ttnn.transformer.sparse_sdpa_msa": [
        lambda t: rough(
            t(1, 32, 2, 32, layout=RM),
            t(1, 2, 96, 32),
            t(1, 2, 96, 64),
            listed(t, [[1, 0], [1]], [[0], [2, 1]]),
            block_size=32,
            chunk_start_idx=40,
        )
    ],
    "ttnn.transformer.chunk_gated_delta_rule": [
        lambda t: fine(*gated(t, 5), initial_state=t(2, 4, 32, 32, dtype=ttnn.float32), output_final_state=True),
        lambda t: fine(*gated(t, 32, flat=True), chunk_size=32, output_head_major=True, scale=0.5),
    ],
    "ttnn.transformer.fused_recurrent_gated_delta_rule": [
        lambda t: fine(*gated(t, 1), initial_state=t(2, 4, 32, 32, dtype=ttnn.float32), output_final_state=True),
        lambda t: fine(*gated(t, 3), output_per_token_state=True),
        lambda t: fine(
            *gated(t, 2),
            initial_state=t(16, 32, 32, dtype=ttnn.float32),
            initial_state_block_idx=ints(t, [8, 1, 2, 11, 4, 5, 6, 15]),
            output_per_token_state=True,
        ),
    ],
    "ttnn.transformer.gated_delta_attn_seq": [lambda t: fine(*scanned(t))],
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
        lambda t: rough(t(1, 4, 32, 32), *blocks(t)[:2], ints(t, [[3, 0] * 4]), chunk_start_idx_tensor=ints(t, [0])),
        lambda t: rough(t(2, 4, 32, 32), *blocks(t), 32, sliding_window_size=9, attention_sink=t(1, 4, 1, 1)),
        lambda t: rough(t(2, 4, 32, 64), *blocks(t), 32, paged_cache_geometry=HALVED),
    ],
    "ttnn.transformer.joint_scaled_dot_product_attention": [
        lambda t: rough(*[t(2, 2, n, 32) for n in (37, 37, 37, 5, 5, 5)], joint_strategy="rear", program_config=CHUNKS)
    ],
    "ttnn.transformer.windowed_scaled_dot_product_attention": [
        lambda t: rough(*qkv(t), ints(t, [0, 3, 35], ttnn.uint32))
    ],
    "ttnn.transformer.flash_mla_prefill": [
        lambda t: rough(t(1, 4, 9, 64), t(1, 1, 9, 64), 32),
        lambda t: rough(t(1, 4, 9, 64), t(1, 1, 9, 64), t(1, 1, 9, 32)),
        lambda t: rough(t(1, 4, 9, 64), t(1, 1, 9, 64), t(1, 2, 9, 32), is_causal=False, attn_mask=t(1, 1, 9, 9)),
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
    "ttnn.kv_cache.zero_cache_range": [lambda t: call(t(1, 2, 128, 32, memory_config=BY_TILE), 40, 70)],
    "ttnn.experimental.paged_update_cache": [
        lambda t: call(t(2, 2, 64, 32), token(t, heads=32), update_idxs=[63, -1]),
        lambda t: call(t(1, 2, 64, 32), token(t), update_idxs=[3, 4], share_cache=True),
        lambda t: call(t(4, 2, 32, 32), token(t), update_idxs_tensor=ints(t, [33, 2]), page_table=blocks(t)[2]),
        lambda t: call(
            t(4, 1, 32, 64),
            token(t),
            update_idxs_tensor=ints(t, [97, 2]),
            page_table=blocks(t)[2],
            num_kv_heads=2,
            cache_position_modulo=64,
        ),
    ],
    "ttnn.experimental.paged_fused_update_cache": [
        lambda t: call(t(2, 2, 64, 32), token(t), t(2, 2, 64, 32), token(t, first=2), update_idxs=[5, 40])
    ],
    "ttnn.experimental.paged_fill_cache": [
        lambda t: call(t(4, 2, 32, 32), t(1, 2, 40, 32), ints(t, [[3, 0], [2, 1]]), batch_idx=1),
        lambda t: call(t(4, 2, 32, 32), t(1, 2, 64, 32), ints(t, [[3, 0], [-1, 1]]), batch_idx_tensor=ints(t, [1])),
        lambda t: call(t(4, 1, 32, 64), t(1, 1, 70, 32), blocks(t)[2], block_size=64),
        lambda t: call(
            t(4, 2, 32, 32),
            t(1, 2, 128, 32),
            blocks(t)[2],
            cache_position_modulo=64,
            valid_seq_len_tensor=ints(t, [96]),
        ),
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
        lambda t: rough(*qkv(t), cu_window_seqlens=ints(t, [0, 3, 35]), output_concat_heads=True),
        lambda t: rough(
            *qkv(t, 5), cu_window_seqlens=ints(t, [0, 34, 37]), windowed_q_token_offset=32, is_causal=False
        ),
        lambda t: rough(*qkv(t, 5), cu_window_seqlens=ints(t, [0, 37]), windowed_q_token_offset_tensor=ints(t, [32])),
    ],
    "ttnn.transformer.scaled_dot_product_attention_decode": [
        lambda t: rough(*cached(t), cur_pos=[0, 40]),
        lambda t: rough(*cached(t), cur_pos_tensor=ints(t, [-1, 63]), sliding_window_size=5, attention_sink=t(4, 32)),
        lambda t: rough(*cached(t), is_causal=False, attn_mask=t(2, 1, 4, 64)),
    ],
    "ttnn.transformer.paged_scaled_dot_product_attention_decode": [
        lambda t: rough(t(1, 2, 4, 32), *blocks(t), cur_pos_tensor=ints(t, [7, 50])),
        lambda t: rough(t(1, 2, 4, 32), *blocks(t), cur_pos_tensor=ints(t, [63, 35]), sliding_window_size=9),
        lambda t: rough(t(1, 2, 4, 64), *blocks(t), cur_pos_tensor=ints(t, [7, 50]), paged_cache_geometry=HALVED),
        lambda t: rough(
            t(1, 2, 4, 32),
            *blocks(t),
            cur_pos_tensor=ints(t, [7, 200]),
            cache_position_modulo=64,
            sliding_window_size=40,
        ),
        lambda t: rough(t(1, 2, 64, 32), *blocks(t), cur_pos_tensor=ints(t, [7, 8, 31, 32]), spec_multi_pos_tiles=2),
    ],
}
