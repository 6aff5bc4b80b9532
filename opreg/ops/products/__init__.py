"""Matrix products, in the card's arithmetic."""

from opreg.ops.products.matmul import linear, matmul
from opreg.ops.products.minimal import MinimalMatmulConfig
from opreg.ops.products.outer import outer
from opreg.ops.products.program_configs import *
from opreg.ops.products.variants import addmm, matmul_batched_weights, sparse_matmul

__all__ = [
    "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    "MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig",
    "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig",
    "MatmulMultiCoreReuseMultiCastProgramConfig",
    "MatmulMultiCoreReuseProgramConfig",
    "MinimalMatmulConfig",
    "addmm",
    "linear",
    "matmul",
    "matmul_batched_weights",
    "outer",
    "sparse_matmul",
]
