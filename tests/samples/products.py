import numpy as np

from opreg import ttnn
from tests.samples import call

HIFI4 = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)
FULL = {"compute_kernel_config": HIFI4, "check_atol": 1e-3}  # every bit of a bfloat16 counts, as in the golden
SIZES = {"in0_block_w": 1, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 1, "per_core_N": 1}
COLUMNS = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
    compute_with_storage_grid_size=(4, 1), fuse_batch=False, mcast_in0=True, **SIZES
)
BLOCKS = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(2, 2), transpose_mcast=False, fused_activation=ttnn.UnaryOpType.RELU, **SIZES
)


def sparse(t, left, marks, **options):
    sparsity = t.of(np.arange(np.prod(marks)).reshape(marks) % 3, layout=ttnn.ROW_MAJOR_LAYOUT)
    return call(t(*left), t(1, 4, 33, 7), sparsity=sparsity, program_config=COLUMNS, **options, **FULL)


def experts(t, *chosen):
    return t.of([chosen], dtype=ttnn.uint16, layout=ttnn.ROW_MAJOR_LAYOUT)


def prefetched(t):
    x, receiver = t(5, 33), ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(1, 0), ttnn.CoreCoord(1, 0))])
    ring = ttnn.create_global_circular_buffer(x.device(), [(ttnn.CoreCoord(0, 0), receiver)], 2048)
    hints = {"global_cb": ring, "sub_device_id": ttnn.SubDeviceId(0)}
    return call(x, [t(33, 7), t(33, 7)], memory_config=ttnn.L1_MEMORY_CONFIG, program_config=COLUMNS, **hints, **FULL)


SAMPLES = {
    "ttnn.matmul": [
        lambda t: call(t(2, 5, 33), t(33, 7), check_atol=0.2),
        lambda t: call(t(2, 33, 5), t(2, 7, 33), transpose_a=True, transpose_b=True, **FULL),
        lambda t: call(t(33), t(33), **FULL),
        lambda t: call(t(2, 5, 33), t(33), dtype=ttnn.float32, **FULL),
        lambda t: call(t(5, 0), t(0, 7)),
        lambda t: call(t(5, 33), t(33, 7), optional_output_tensor=t(5, 7, dtype=ttnn.bfloat8_b), **FULL),
        lambda t: call(
            t(64, 32), t(32, 64), program_config=BLOCKS, memory_config=ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG, **FULL
        ),
    ],
    "ttnn.linear": [
        lambda t: call(t(2, 5, 33), t(33, 7), bias=t(1, 7), **FULL),
        lambda t: call(t(5, 33), t(7, 33), bias=t(1, 1, 1, 7), transpose_b=True, activation="relu", **FULL),
        lambda t: call(t(2, 7, 33), t(2, 33, 7), bias=t(7, 1), **FULL),
        lambda t: call(t(5, 0), t(0, 7), bias=t(7)),
    ],
    "ttnn.addmm": [
        lambda t: call(t(5, 7), t(5, 33), t(33, 7), alpha=0.5, beta=-2, **FULL),
        lambda t: call(t.of(np.full((5, 7), np.nan)), t(5, 33), t(33, 7), beta=0, **FULL),
    ],
    "ttnn.sparse_matmul": [
        lambda t: sparse(t, (2, 3, 5, 33), (2, 3, 1, 4)),
        lambda t: sparse(t, (1, 4, 5, 33), (1, 1, 1, 4), is_input_a_sparse=True),
        lambda t: sparse(t, (2, 4, 5, 33), (1, 1, 2, 4), is_input_a_sparse=True, is_input_b_sparse=False),
        lambda t: sparse(t, (2, 3, 5, 33), (4,), indices=experts(t, 3, 1), bias=t(4, 1, 7)),
    ],
    "ttnn.experimental.minimal_matmul": [
        lambda t: call(
            t(2, 5, 33), t(1, 1, 33, 7), bias_tensor=t(1, 7), fused_activation=ttnn.UnaryOpType.RELU, **FULL
        ),
        lambda t: call([t(5, 20), t(5, 9)], t(64, 128), fuse_swiglu=True, **FULL),
    ],
    "ttnn.experimental.minimal_matmul_split": [lambda t: call(t(5, 33), t(33, 96), bias_tensor=t(96), **FULL)],
    "ttnn.experimental.dit_minimal_matmul_addcmul_fused": [
        lambda t: call(t(2, 5, 33), t(33, 7), 0.5, t(2, 5, 7), t(1, 7), t(7), **FULL)
    ],
    "ttnn.matmul_batched_weights": [prefetched],
}
