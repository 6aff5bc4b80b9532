"""The collectives and mixture-of-experts ops under `ttnn.experimental`."""

from opreg.ops.mesh.asynchronous import (
    all_gather_async,
    all_gather_async_reversed,
    all_reduce_async,
    all_to_all_async,
    all_to_all_async_generic,
    reduce_scatter_minimal_async,
    ring_attention_all_gather_async,
)
from opreg.ops.mesh.decode import (
    all_gather_concat,
    all_reduce_create_qkv_heads,
    llama_reduce_scatter,
    llama_rs_create_heads,
)
from opreg.ops.mesh.experts import deepseek_moe_reduce_scatter
from opreg.ops.mesh.halos import neighbor_pad_async, slice_reshard_async
from opreg.ops.mesh.latency import deepseek_b1_reduce_to_one, deepseek_minimal_all_reduce, deepseek_minimal_broadcast
from opreg.ops.mesh.products import (
    all_gather_matmul_async,
    llama_all_gather_matmul_async,
    llama_rs_matmul,
    matmul_reduce_scatter_async,
)
from opreg.ops.mesh.sockets import recv_async, send_async
from opreg.ops.mesh.strided import (
    all_gather_minimal_matmul_async,
    minimal_matmul_strided_reduce_scatter_async,
    strided_all_gather_async,
    strided_all_gather_minimal_matmul_async,
    strided_reduce_scatter_async,
)

__all__ = [
    "all_gather_async",
    "all_gather_async_reversed",
    "all_gather_concat",
    "all_gather_matmul_async",
    "all_gather_minimal_matmul_async",
    "all_reduce_async",
    "all_reduce_create_qkv_heads",
    "all_to_all_async",
    "all_to_all_async_generic",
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
    "reduce_scatter_minimal_async",
    "ring_attention_all_gather_async",
    "send_async",
    "slice_reshard_async",
    "strided_all_gather_async",
    "strided_all_gather_minimal_matmul_async",
    "strided_reduce_scatter_async",
]
