from opreg import ttnn
from tests.samples import call
from tests.samples.attention import sharded

RM = ttnn.ROW_MAJOR_LAYOUT
IN_PLACE = ttnn.LayerNormShardedMultiCoreProgramConfig(
    compute_with_storage_grid_size=(2, 1), subblock_w=1, block_h=1, block_w=1, inplace=True
)
BY_ROWS = ttnn.SoftmaxShardedMultiCoreProgramConfig(
    compute_with_storage_grid_size=(2, 1), subblock_w=1, block_h=3, block_w=2
)


def rows(t):
    return t(2, 3, 5, 64, memory_config=sharded(2, [96, 64]))


def columns(t):
    return t(1, 1, 32, 64, memory_config=sharded(2, [32, 32], "WIDTH"))


NORMS = [
    lambda t: call(columns(t), program_config=IN_PLACE),
    lambda t: call(t(3, 33)),
    lambda t: call(t(2, 3, 40), weight=t(40), bias=t(1, 40), residual_input_tensor=t(2, 3, 40), epsilon=0.1),
    lambda t: call(t(3, 64, dtype=ttnn.float32), weight=t(1, 1, 2, 32, layout=RM)),
    lambda t: call(t(3, 64, dtype=ttnn.bfloat8_b), bias=t(64)),
]
SUMMARIES = [
    lambda t: call(t(1, 2, 5, 40), residual_input_tensor=t(1, 2, 5, 40)),
    lambda t: call(columns(t), residual_input_tensor=columns(t), program_config=IN_PLACE),
]
FINISHES = [lambda t: call(t(1, 2, 5, 64), t(1, 2, 5, 128, low=5, high=9), weight=t(2, 32, layout=RM), epsilon=0.1)]

SAMPLES = {
    "ttnn.softmax": [
        lambda t: call(t(3, 33)),
        lambda t: call(t(3, 5, 33, dtype=ttnn.float32), 0),
        lambda t: call(t(3, 0)),
        lambda t: call(t(1, 1, 3, 33, layout=RM)),
    ],
    "ttnn.softmax_in_place": [lambda t: call(t(2, 1, 3, 33))],
    "ttnn.scale_mask_softmax": [
        lambda t: call(t(2, 3, 5, 40), 0.5, t(2, 1, 1, 40)),
        lambda t: call(t(2, 3, 64, 40), -2.0, t(2, 1, 32, 40)),
    ],
    "ttnn.scale_mask_softmax_in_place": [
        lambda t: call(rows(t), 0.5, t(2, 1, 2, 32, layout=RM), program_config=BY_ROWS),
        lambda t: call(t(2, 3, 5, 5), 0.5, t(2, 1, 5, 5), is_causal_mask=True),
    ],
    "ttnn.scale_causal_mask_hw_dims_softmax_in_place": [
        lambda t: call(t(1, 1, 64, 32, memory_config=sharded(2, [32, 32])), 0.5, t(1, 1, 32, 32))
    ],
    "ttnn.layer_norm_pre_all_gather": SUMMARIES,
    "ttnn.rms_norm_pre_all_gather": SUMMARIES,
    "ttnn.layer_norm_post_all_gather": FINISHES,
    "ttnn.rms_norm_post_all_gather": FINISHES,
    "ttnn.experimental.dit_layernorm_pre_allgather": [lambda t: call(t(1, 2, 5, 40), t(1, 40), check_atol=1e-3)],
    "ttnn.experimental.dit_layernorm_post_allgather": [
        lambda t: call(t(1, 2, 5, 40), t(1, 2, 5, 128, low=1), weight=t(2, 1, 40), bias=t(40))
    ],
    "ttnn.experimental.wan_fused_rmsnorm_pre_allgather": [lambda t: call(t(1, 1, 5, 40))],
    "ttnn.experimental.wan_fused_rmsnorm_post_allgather": [
        lambda t: call(t(1, 1, 5, 64), t(1, 1, 5, 64, low=1), num_heads_per_device=2, weight=t(1, 64))
    ],
    "ttnn.experimental.dit_rms_norm_unary_fused": [lambda t: call(t(3, 33), 0.1, t(33), activation="relu")],
    "ttnn.batch_norm": [
        lambda t: call(t(2, 3, 5, 7), training=True, weight=t(1, 3, 1, 1)),
        lambda t: call(t(2, 3, 5, 7), training=True, running_var=t(1, 3, 1, 1), output=t(2, 3, 5, 7)),
        lambda t: call(
            t(2, 3, 5, 7), running_mean=t(1, 3, 1, 1), running_var=t(1, 3, 1, 1, low=0.1), bias=t(1, 3, 1, 1)
        ),
    ],
    "ttnn.normalize_hw": [lambda t: call(t(2, 3, 5, 7))],
    "ttnn.normalize_global": [lambda t: call(t(2, 3, 5, 7, layout=RM))],
    "ttnn.group_norm": [
        lambda t: call(t(2, 1, 32, 64), num_groups=4, inplace=False, weight=t(1, 1, 2, 32, layout=RM)),
        lambda t: call(
            t(1, 1, 32, 80, layout=RM, memory_config=sharded(2, [32, 40], "BLOCK")),
            num_groups=4,
            bias=t(1, 1, 4, 32, layout=RM),
        ),
    ],
    "ttnn.layer_norm": NORMS,
    "ttnn.rms_norm": [*NORMS, lambda t: call(t(3, 33), eps=0.5), lambda t: call(t())],
}
