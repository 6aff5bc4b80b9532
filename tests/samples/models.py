"""The experimental ops that particular models call."""

from opreg import ttnn
from tests.samples import call
from tests.samples.products import FULL

RM, GRID = ttnn.ROW_MAJOR_LAYOUT, {"compute_with_storage_grid_size": ttnn.CoreCoord(8, 8)}
BY_HEIGHT = {"memory_config": ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG}


def shards(kind, shape, x=2, y=1):
    grid = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (x - 1, y - 1))])
    spec = ttnn.ShardSpec(grid, shape, ttnn.ShardOrientation.ROW_MAJOR)
    return {"memory_config": ttnn.MemoryConfig(ttnn.TensorMemoryLayout[f"{kind}_SHARDED"], ttnn.BufferType.L1, spec)}


def conv3d(t, weight, **options):
    sizes = {"dtype": ttnn.bfloat16, "output_channels": 6, "kernel_size": (1, 2, 3)}
    return call(input_tensor=t(2, 3, 4, 5, 64, layout=RM), weight_tensor=weight, **sizes, **options, **FULL)


EXPERIMENTAL = {
    "attn_matmul": [lambda t: call(t(1, 3, 32, 33), t(32, 1, 33, 5), **GRID, **FULL)],
    "attn_matmul_from_cache": [
        lambda t: call(t(1, 3, 32, 8), t(32, 1, 96, 8), num_tokens=33, transpose_hw=True, **GRID, **FULL),
        lambda t: call(t(1, 3, 32, 32), t(32, 1, 64, 8), num_tokens=5, transpose_hw=False, **GRID, **FULL),
    ],
    "group_attn_matmul": [lambda t: call(t(1, 6, 32, 8), t(32, 2, 8, 33), **BY_HEIGHT, **GRID, **FULL)],
    "prepare_conv3d_weights": [lambda t: call(weight_tensor=t(6, 20, 1, 2, 3, layout=RM), groups=2)],
    "conv3d": [
        lambda t: conv3d(t, t(384, 6), bias_tensor=t(1, 6), stride=(2, 1, 2), padding=(0, 1, 1)),
        lambda t: conv3d(t, t(6, 32, 1, 2, 3, layout=RM), groups=2, padding=(1, 1, 0), padding_mode="replicate"),
        lambda t: conv3d(t, t(384, 6), config=ttnn.Conv3dConfig(), dilation=(1, 2, 2)),
    ],
    "convert_to_chw": [lambda t: call(t(1, 1, 64, 3, **shards("HEIGHT", (32, 32))))],
    "convert_to_hwc": [lambda t: call(t(1, 2, 3, 64, layout=RM, **shards("WIDTH", (6, 32))))],
    "hc_sum_reduce": [lambda t: call(t(1, 1, 32, 64), check_atol=1e-3)],
    "repeat_and_interleave_eltwise_mul": [lambda t: call(t(1, 1, 1, 32), t(1, 1, 1, 5120))],
    "prefix_scan": [
        lambda t: call(
            t(1, 1, 32, 64, low=0, high=1),
            t(1, 1, 32, 64),
            t(1, 1, 1, 64, layout=RM),
            check_inputs=False,
            check_atol=1e-3,
        )
    ],
    "nlp_create_qkv_heads_vit": [lambda t: call(t(1, 1, 32, 2304))],
    "nlp_create_qkv_heads_segformer": [lambda t: call(t(2, 1, 32, 96))],
    "create_qkv_heads": [
        lambda t: call(t(1, 1, 32, 256, **shards("BLOCK", (32, 128))), num_heads=4, num_kv_heads=2, **BY_HEIGHT)
    ],
    "create_qkv_heads_from_separate_tensors": [
        lambda t: call(
            t(1, 1, 32, 64, **shards("BLOCK", (32, 32))),
            t(1, 1, 64, 128, **shards("BLOCK", (64, 64))),
            num_heads=2,
            **BY_HEIGHT,
        )
    ],
    "nlp_kv_cache_load_slice": [lambda t: call(t(3, 2, 96, 32), seq_len_start=32, seq_len_end=96)],
    "rotary_embedding_hf": [
        lambda t: call(t(1, 2, 5, 64), t(1, 1, 32, 64), t(1, 1, 32, 64), check_atol=1e-3),
        lambda t: call(
            t(1, 2, 3, 64, **shards("HEIGHT", (32, 64))),
            t(1, 2, 1, 64, **shards("HEIGHT", (32, 64))),
            t(1, 2, 1, 64, **shards("HEIGHT", (32, 64))),
            is_decode_mode=True,
            check_atol=1e-3,
        ),
    ],
}
SAMPLES = {f"ttnn.experimental.{name}": samples for name, samples in EXPERIMENTAL.items()}
