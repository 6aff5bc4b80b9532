"""What this package adds to `ttnn.experimental`."""

from opreg.ops.mesh_composites.decode import *
from opreg.ops.mesh_composites.experts import deepseek_moe_reduce_scatter
from opreg.ops.mesh_composites.halos import neighbor_pad_async, slice_reshard_async
from opreg.ops.mesh_composites.latency import *
from opreg.ops.mesh_composites.products import *
from opreg.ops.mesh_composites.sockets import recv_async, send_async
from opreg.ops.mesh_composites.strided import *

__all__ = [
    "all_gather_concat",
    "all_gather_matmul_async",
    "all_gather_minimal_matmul_async",
    "all_reduce_create_qkv_heads",
    "deepseek_b1_reduce_to_one",
    "deepseek_minimal_all_reduce",
    "deepseek_minimal_broadcast",
    "deepseek_moe_reduce_scatter",
    "llama_all_gather_matmul_async",
    "llama_reduce_scatter",
    "llama_rs_create_heads",
    "llama_rs_matmul",
    "matmul_reduce_scatter_async",
    "minimal_matmul_strided_reduce_scatter_async",
    "neighbor_pad_async",
    "recv_async",
    "send_async",
    "slice_reshard_async",
    "strided_all_gather_async",
    "strided_all_gather_minimal_matmul_async",
    "strided_reduce_scatter_async",
]
