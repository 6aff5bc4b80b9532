# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The ops under `ttnn.experimental`."""

from collections.abc import Collection
from collections.abc import Sequence
from opreg.ops.attention.model_heads import Heads
from opreg.ops.attention.model_heads import Outputs
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.eltwise import activations
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.mesh.experimental import Semaphores
from opreg.ttnn import Conv3dConfig
from opreg.ttnn import CoreCoord
from opreg.ttnn import CoreRangeSet
from opreg.ttnn import DataType
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import MathFidelity
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshCoordinate
from opreg.ttnn import MeshDevice
from opreg.ttnn import MinimalMatmulConfig
from opreg.ttnn import ReduceType
from opreg.ttnn import SubDeviceId
from opreg.ttnn import Tensor
from opreg.ttnn import Topology
from typing import Any

def all_gather_async(
    input_tensor: Tensor,
    *args: Any,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    persistent_output_buffer: Tensor | None = None,
    persistent_output_tensor: Tensor | None = None,
    cluster_axis: int | None = None,
    mesh_device: MeshDevice | None = None,
    topology: Topology | None = None,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    use_optimal_ccl_for_llama: bool = False,
    use_broadcast: bool = False,
    barrier_semaphore: GlobalSemaphore | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`ttnn.all_gather`, into the persistent buffer if there is one. Semaphores are speed hints, like its own.

    By position: `(dim, semaphore)`, `(persistent_output_buffer, dim, semaphore)` or
    `(dim, cluster_axis, mesh_device, topology, semaphore)`.
    """

def all_reduce_async(
    input_tensor: Tensor,
    *args: Any,
    buffer_tensor: Tensor | None = None,
    num_devices: int | None = None,
    cluster_axis: int | None = None,
    mesh_device: MeshDevice | None = None,
    multi_device_global_semaphore: Semaphores = None,
    barrier_semaphores: Semaphores = None,
    rs_global_semaphores: Semaphores = None,
    ag_global_semaphores: Semaphores = None,
    math_op: ReduceType | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    use_noc1_only: bool = False,
    use_optimal_ccl_for_llama: bool = False,
) -> Tensor:
    """`ttnn.all_reduce`, in `dtype`. `buffer_tensor`, semaphores and the `use_` flags are speed hints, like its own.

    By position: `(buffer_tensor, cluster_axis, mesh_device, semaphore)`, or `(num_devices)` or
    `(cluster_axis, mesh_device)` followed by the barrier, scatter and gather semaphores and `math_op`.
    """

def all_to_all_async_generic(
    input_tensor: Tensor,
    in_dim: int,
    out_dim: int,
    *,
    persistent_output_buffer: Tensor | None = None,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = None,
    subdevice_id: SubDeviceId | None = None,
    cluster_axis: int | None = None,
) -> Tensor:
    """Turn a tensor that a group shares along `in_dim` into one that it shares along `out_dim`.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """

def attn_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    compute_with_storage_grid_size: CoreCoord,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`[1, heads, users, K]` times each user's `[K, N]` in `[users, 1, K, N]`, which gives `[1, heads, users, N]`."""

def attn_matmul_from_cache(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    num_tokens: int,
    transpose_hw: bool,
    compute_with_storage_grid_size: CoreCoord,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`attn_matmul` with the first `num_tokens` rows of a cache, rounded up to whole tiles and maybe transposed."""

def broadcast_to(
    input: Tensor,
    output_shape: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    output: Tensor | None = None,
) -> Tensor:
    """A copy of a tiled tensor, broadcast to `output_shape`."""

def complex_abs(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The distance from the origin, which `ttnn.abs` gives for a complex tensor."""

def complex_abs_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `abs`, which `ttnn.abs_bw` gives for a complex tensor. It is zero at the origin."""

def complex_add_bw(
    grad_tensor: ComplexTensor,
    input_tensor_a: ComplexTensor,
    input_tensor_b: ComplexTensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:
    """The gradients of `a + alpha * b`, which `ttnn.add_bw` gives for complex tensors."""

def complex_div_bw(
    grad_tensor: ComplexTensor,
    input_tensor_a: ComplexTensor,
    input_tensor_b: ComplexTensor,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:
    """The gradients of `a / b`, which `ttnn.div_bw` gives for complex tensors."""

def complex_mul_bw(
    grad_tensor: ComplexTensor,
    input_tensor_a: ComplexTensor,
    input_tensor_b: ComplexTensor,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:
    """The gradients of `a * b`, which `ttnn.mul_bw` gives for complex tensors."""

def complex_reciprocal(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """1 / z, which `ttnn.reciprocal` gives for a complex tensor."""

def complex_reciprocal_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient of `1 / z`, which `ttnn.reciprocal_bw` gives for a complex tensor."""

def complex_sub_bw(
    grad_tensor: ComplexTensor,
    input_tensor_a: ComplexTensor,
    input_tensor_b: ComplexTensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[ComplexTensor]:
    """The gradients of `a - alpha * b`, which `ttnn.sub_bw` gives for complex tensors."""

def concatenate_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Join BERT-large's [batch, 16, 384, 64] into [batch, 1, 384, 1024]. The grid size is a speed hint."""

def conv3d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice | None = None,
    bias_tensor: Tensor | None = None,
    config: Conv3dConfig | None = None,
    dtype: DataType,
    output_channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = ...,
    padding: Sequence[int] = ...,
    dilation: Sequence[int] = ...,
    padding_mode: str = "zeros",
    groups: int = 1,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """PyTorch's `conv3d` on row-major `[N, D, H, W, C]`, with its weight or one from `prepare_conv3d_weights`."""

def convert_to_chw(input: Tensor, *, dtype: DataType | None = None) -> Tensor:
    """Height-sharded tiles of `[1, 1, pixels, C]` as width-sharded rows of `[1, 1, C, pixels]`, on the same cores."""

def convert_to_hwc(
    input: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """Width-sharded rows of `[1, N, C, pixels]` as height-sharded rows of `[1, 1, N × pixels, C]`.

    Zeros fill the channels out to a multiple of 8.
    """

def create_qkv_heads(
    input: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Outputs = None,
) -> Heads:
    """Split a sharded [batch, 1, sequence, width] in which each key and value head follows its query heads."""

def create_qkv_heads_from_separate_tensors(
    input: Tensor,
    input_kv: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Outputs = None,
) -> Heads:
    """Split sharded queries, and alternating key and value heads whose sequence may have another length."""

def dropout(
    input_tensor: Tensor,
    probability: float,
    scale: float,
    seed: int,
    *,
    use_per_device_seed: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Zero each element with `probability`, and multiply the others by `scale`.

    The seed alone picks the elements, so the same call on a gradient is the backward pass. With `use_per_device_seed`,
    each device of a mesh adds its id to the seed.
    """

def fast_reduce_nc(
    input: Tensor,
    *,
    dims: Sequence[int] = ...,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The sum over `dims`, which are kept. `compute_kernel_config` is a speed hint."""

def gelu_bw(
    grad_output_tensor: Tensor,
    input_tensor: Tensor,
    *,
    approximate: str = "none",
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> Tensor:
    """As `ttnn.gelu_bw`, but the gradient is not in a list."""

def group_attn_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    compute_with_storage_grid_size: CoreCoord,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """`attn_matmul` with `[users, groups, K, N]`: a matrix for each run of heads. The result is in DRAM unless told."""

def hc_sum_reduce(
    input: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """The sum of each run of 32 along the last dimension. `math_fidelity` is a speed hint."""

def minimal_matmul(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    *,
    bias_tensor: Tensor | None = None,
    fused_activation: activations.ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    fuse_swiglu: bool = False,
) -> Tensor:
    """`fused_activation(input_tensor @ weight_tensor + bias_tensor)`, for one weight matrix and one row of bias.

    The defaults are HiFi2 with float32 accumulation, and the input's dtype and memory. `config` is a speed hint.
    """

def nlp_concat_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, 1, sequence, heads × head size]."""

def nlp_concat_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join the first `num_heads` of [1, users, heads, head size] into [1, 1, 32, width], a head to a core.

    Rows past the last user are zero. `sub_core_grids` gives the cores to choose from. As in TT-NN, `memory_config` has
    no effect.
    """

def nlp_create_qkv_heads(
    input: Tensor,
    input_kv: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Sequence[Tensor | None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`transformer.split_query_key_value_and_split_heads` for [batch, 1, sequence, width]."""

def nlp_create_qkv_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    output_tensors: Sequence[Tensor] | None = None,
    overlap_qk_coregrid: bool = True,
    batch_offset: Tensor | None = None,
    slice_size: int | None = None,
    memory_config: MemoryConfig | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [1, 1, users, width] into a query, key and value of [1, users, heads, head size], each a user to a core.

    `memory_config` gives only the cores to choose from. Without `overlap_qk_coregrid` the keys of a sharded input go on
    the cores after the queries'. `batch_offset` and `slice_size` together select some of the users.
    """

def nlp_create_qkv_heads_falcon7b(
    input: Tensor, *, memory_config: MemoryConfig | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [batch, 1, sequence, 4672] into 71 query heads, a key head and a value head."""

def nlp_create_qkv_heads_segformer(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split one projection, [batch, 1, sequence, width], into heads of 32. The other two results are zeros."""

def nlp_create_qkv_heads_vit(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split [batch, 1, sequence, 2304] into 12 query heads, 12 key heads and 12 value heads."""

def nlp_kv_cache_load_slice(
    input_tensor: Tensor,
    *,
    seq_len_start: int,
    seq_len_end: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """A run of a cache's tokens, in L1 with each head of each user on its own core. `memory_config` is a speed hint."""

def paged_fill_cache(
    cache_tensor: Tensor,
    input_tensor: Tensor,
    page_table: Tensor,
    *,
    batch_idx_tensor: Tensor | None = None,
    batch_idx: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Write [1, heads, tokens, head size] into the blocks in row `batch_idx` of `page_table`; a block of -1 is skipped.

    `batch_idx_tensor` replaces `batch_idx`. `mesh_coords` limits the write to some devices. `compute_kernel_config` is
    a speed hint.
    """

def paged_fused_update_cache(
    cache_tensor1: Tensor,
    input_tensor1: Tensor,
    cache_tensor2: Tensor,
    input_tensor2: Tensor,
    *,
    update_idxs: Sequence[int] = ...,
    update_idxs_tensor: Tensor | None = None,
    share_cache: bool | None = None,
    page_table: Tensor | None = None,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
) -> tuple[Tensor, Tensor]:
    """`paged_update_cache` on two caches, the keys' and the values', at the same positions."""

def paged_update_cache(
    cache_tensor: Tensor,
    input_tensor: Tensor,
    *,
    update_idxs: Sequence[int] = ...,
    update_idxs_tensor: Tensor | None = None,
    share_cache: bool | None = None,
    page_table: Tensor | None = None,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Write each user's token from [1, users, heads, head size] at that user's position; -1 skips the user.

    The cache is [users, heads, tokens, head size], or blocks that `page_table` deals out. `mesh_coords` limits the
    write to some devices. `compute_kernel_config` is a speed hint.
    """

def prefix_scan(
    a: Tensor,
    bx: Tensor,
    h_prev: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """Each `h[i] = a[i] * h[i - 1] + bx[i]` down the rows, from `h_prev`, which is left holding the last of them.

    `math_fidelity` is a speed hint.
    """

def prepare_conv3d_weights(
    *,
    weight_tensor: Tensor,
    groups: int = 1,
    C_in_block: int = 32,
    alignment: int = 32,
    device: MeshDevice | None = None,
) -> Tensor:
    """PyTorch's weight as a row-major matrix: for each block of channels, for each tap, a row for each channel."""

def reduce_scatter_minimal_async(
    input_tensor: Tensor,
    persistent_output_buffers: Sequence[Tensor] | None = None,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    *,
    barrier_semaphore: GlobalSemaphore | None = None,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
    cluster_axis: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`ttnn.reduce_scatter`. The persistent buffers are a scratch tensor, which is a speed hint, and the output."""

def repeat_and_interleave_eltwise_mul(
    a: Tensor,
    b: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    math_fidelity: MathFidelity | None = None,
) -> Tensor:
    """`a * b`, 5120 × 32 wide. If `a` is 32 wide it is repeated, and if `b` is 5120 wide each element is.

    `math_fidelity` is a speed hint.
    """

def rotary_embedding(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    token_index: int | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + rotate_half(x) * sin`, with a row of the tables for each token, or row `token_index` for all.

    As in TT-NN, the result's rows are rounded up to a multiple of 32; the new ones are zero. `compute_kernel_config` is
    a speed hint.
    """

def rotary_embedding_hf(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    is_decode_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + rotate_half(x) * sin` on [1, heads, tokens, size], or when decoding on [1, users, heads, size].

    The tables are [1, 1, positions, size], or [1, users, 1, size]. `compute_kernel_config` is a speed hint.
    """

def rotary_embedding_llama(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    trans_mat: Tensor,
    *,
    is_decode_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + (x @ trans_mat) * sin`, where the 32 × 32 `trans_mat` acts on each tile of a row.

    The input is [batch, heads, tokens, head size], with a row of the tables for each token. When decoding it is
    [1, users, heads, head size], with a row for each user. `compute_kernel_config` is a speed hint.
    """

def rotary_embedding_llama_fused_qk(
    q_input_tensor: Tensor,
    k_input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    trans_mat: Tensor,
    *,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """`rotary_embedding_llama` of decoded queries and keys. The tables hold the queries' users, and then the keys'.

    `compute_kernel_config` is a speed hint.
    """

def rotate_half(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The second half of each row negated, and then the first half."""

def slice_write(
    input_tensor: Tensor, output_tensor: Tensor, start: Sequence[int], end: Sequence[int], step: Sequence[int]
) -> Tensor:
    """`output_tensor[start:end:step, ...] = input_tensor`, with one of each per dimension. Returns `output_tensor`."""

def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    num_heads: int = 16,
    output_tensors: Sequence[Tensor | None] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split BERT-large's [batch, 1, sequence, 3 × width] into a query, a transposed key and a value.

    Each shard of a sharded input holds its own query, key and value heads in turn. The grid size is a speed hint.
    """

def typecast(
    input_tensor: Tensor,
    dtype: DataType,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """As `ttnn.typecast`, for tiles."""

def view(
    input_tensor: Tensor,
    N: Sequence[int] | int | None = None,
    C: int | None = None,
    H: int | None = None,
    W: int | None = None,
    *,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """The input's memory under another shape, given as one sequence or as four sizes. The last dimension may change."""
