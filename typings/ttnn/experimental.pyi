# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The ops under `ttnn.experimental`."""

from collections.abc import Collection
from collections.abc import Sequence
from opreg.ops.attention.model_heads import Heads
from opreg.ops.attention.model_heads import Outputs
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Semaphores
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.normalization.configs import LayerNormProgramConfig
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules.activations import ActivationLike
from opreg.ttnn import Conv3dConfig
from opreg.ttnn import CoreCoord
from opreg.ttnn import CoreGrid
from opreg.ttnn import CoreRangeSet
from opreg.ttnn import DataType
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import MathFidelity
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshCoordinate
from opreg.ttnn import MeshDevice
from opreg.ttnn import MeshSocket
from opreg.ttnn import MinimalMatmulConfig
from opreg.ttnn import ReduceType
from opreg.ttnn import SubDeviceId
from opreg.ttnn import Tensor
from opreg.ttnn import Tile
from opreg.ttnn import Topology
from typing import Any

def all_gather_async(
    input_tensor: Tensor,
    *args: Any,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    persistent_output_buffer: Tensor | None = None,
    persistent_output_tensor: Tensor | None = None,
    mesh_device: MeshDevice | None = None,
    topology: Topology | None = None,
    use_optimal_ccl_for_llama: bool = False,
    use_broadcast: bool = False,
    barrier_semaphore: GlobalSemaphore | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    persistent_intermediate_buffer: Tensor | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """`ttnn.all_gather`, into the persistent buffer if there is one. The `_reversed` form joins the last first.

    By position: `(dim, semaphore)`, `(persistent_output_buffer, dim, semaphore)` or
    `(dim, cluster_axis, mesh_device, topology, semaphore)`. Semaphores, the `use_` flags and the intermediate
    buffer of older releases are speed hints, like `all_gather`'s own.
    """

def all_gather_async_reversed(
    input_tensor: Tensor,
    *args: Any,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    persistent_output_buffer: Tensor | None = None,
    persistent_output_tensor: Tensor | None = None,
    mesh_device: MeshDevice | None = None,
    topology: Topology | None = None,
    use_optimal_ccl_for_llama: bool = False,
    use_broadcast: bool = False,
    barrier_semaphore: GlobalSemaphore | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    persistent_intermediate_buffer: Tensor | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """`ttnn.all_gather`, into the persistent buffer if there is one. The `_reversed` form joins the last first.

    By position: `(dim, semaphore)`, `(persistent_output_buffer, dim, semaphore)` or
    `(dim, cluster_axis, mesh_device, topology, semaphore)`. Semaphores, the `use_` flags and the intermediate
    buffer of older releases are speed hints, like `all_gather`'s own.
    """

def all_gather_concat(
    input_tensor: Tensor,
    buffer_tensor: Tensor,
    dim: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    multi_device_global_semaphore: GlobalSemaphore,
    num_heads: int,
    memory_config: MemoryConfig,
    *,
    use_noc1_only: bool = False,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
) -> Tensor:
    """Gather a group's [1, users, heads, head size], and join each user's first `num_heads` into a row of tiles.

    The result is [1, 1, 32, width], and its rows past the last user are zero.
    """

def all_gather_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_output_buffer: Tensor | None = None,
    dim: int = 3,
    multi_device_global_semaphore: Semaphores = None,
    all_gather_core_grid_offset: CoreCoord | tuple[int, int] = ...,
    *,
    bias: Tensor | None = None,
    num_links: int | None = 1,
    memory_config_ag: MemoryConfig | None = None,
    topology: Topology | None = ...,
    barrier_semaphore: GlobalSemaphore | None = None,
    subdevice_id: SubDeviceId | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    memory_config_mm: MemoryConfig | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
) -> list[Tensor]:
    """The result of `all_gather_async` over the whole mesh, and `ttnn.linear` of that.

    The core offset is a speed hint, like those of the two ops.
    """

def all_gather_minimal_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    *,
    multi_device_global_semaphore: Semaphores,
    scalar: float | None = None,
    addcmul_input_tensor1: Tensor | None = None,
    addcmul_input_tensor2: Tensor | None = None,
    topology: Topology | None = ...,
    persistent_output_buffer: Tensor | None = None,
    num_links: int | None = 1,
    cluster_axis: int | None = None,
    barrier_semaphore: GlobalSemaphore | None = None,
    force_transpose: bool = True,
    num_workers_per_link: int = 1,
    num_buffers_per_channel: int = 1,
    chunks: int = 1,
    dim: int = -1,
    bias_tensor: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    fuse_swiglu: bool = False,
) -> list[Tensor]:
    """`minimal_matmul_split` of the input gathered along its last dimension.

    With the two `addcmul_` tensors each part becomes `tensor1 + scalar * part * tensor2`. The persistent buffer
    gets the gathered input. Semaphores, `force_transpose` and the keywords about links are speed hints.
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
    fp32_dest_acc: bool = False,
) -> Tensor:
    """`ttnn.all_reduce`, in `dtype`. `buffer_tensor`, semaphores and the flags are speed hints, like its own.

    By position: `(buffer_tensor, cluster_axis, mesh_device, semaphore)`, or `(num_devices)` or
    `(cluster_axis, mesh_device)` followed by the barrier, scatter and gather semaphores and `math_op`.
    """

def all_reduce_create_qkv_heads(
    input_tensor: Tensor,
    buffer_tensor: Tensor,
    batch_offset: Tensor,
    cluster_axis: int,
    mesh_device: MeshDevice,
    multi_device_global_semaphore: GlobalSemaphore,
    num_heads: int,
    *,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    num_kv_heads: int | None = None,
    slice_size: int | None = None,
    final_memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_noc1_only: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A group's sum of [1, 1, users, width], and the queries, keys and values of `slice_size` users of it.

    Each device's `batch_offset` is its first user. The heads go on the cores of `final_memory_config`.
    """

def all_to_all_async(
    input_tensor: Tensor,
    persistent_intermediate_buffer: Tensor,
    persistent_output_buffer: Tensor,
    in_dim: int,
    out_dim: int,
    multi_device_global_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = 1,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
) -> Tensor:
    """`all_to_all_async_generic` over the whole mesh. The intermediate buffer and the semaphore are speed hints."""

def all_to_all_async_generic(
    input_tensor: Tensor,
    in_dim: int,
    out_dim: int,
    *,
    persistent_output_buffer: Tensor | None = None,
    topology: Topology | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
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
    """The gradient, in a list, of `abs` (zero at the origin), which `ttnn.abs_bw` gives for complex tensors."""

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
    """The gradient, in a list, of `1 / z`, which `ttnn.reciprocal_bw` gives for complex tensors."""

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
    output_tensors: Sequence[Tensor | None] | None = None,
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
    output_tensors: Sequence[Tensor | None] | None = None,
) -> Heads:
    """Split sharded queries, and alternating key and value heads whose sequence may have another length."""

def deepseek_b1_reduce_to_one(
    input_tensor: Tensor,
    root_coord: Sequence[int],
    exit_coord: Sequence[int],
    topology: Topology,
    *,
    output_tensor: Tensor | None = None,
    intermediate_tensors: Sequence[Tensor] | None = None,
) -> Tensor:
    """Give the root the sum of every device's tensor, by default on its last core.

    Other devices keep what `output_tensor` has, or hold zeros. The other arguments are speed hints.
    """

def deepseek_grouped_gate(
    scores: Tensor,
    bias: Tensor,
    *,
    n_groups: int = 8,
    summed_experts_per_group: int = 2,
    topk_groups: int = 4,
    n_activated_experts: int = 8,
    route_scale: float = 1.0,
    epsilon: float = 1e-20,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The weights and the uint16 indices of each token's best experts, by `sigmoid(scores) + bias`.

    Only the `topk_groups` groups count whose best `summed_experts_per_group` experts add up to most. The weights are
    the sigmoids of the chosen, scaled to add up to `route_scale`.
    """

def deepseek_minimal_all_reduce(
    input_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    intermediate_tensor: Tensor | None = None,
    residual_tensor: Tensor | None = None,
    persistent_output_tensor: Tensor | None = None,
    num_links: int | None = 2,
    topology: Topology | None = ...,
) -> Tensor:
    """`ttnn.all_reduce`, plus each device's own `residual_tensor`. The scratch tensor and links are speed hints."""

def deepseek_minimal_broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    secondary_cluster_axis: int | None = None,
    persistent_output_buffer: Tensor | None = None,
) -> Tensor:
    """`ttnn.broadcast`, with its speed hints. With a `secondary_cluster_axis` the sender reaches the whole mesh."""

def deepseek_moe_fast_reduce_nc(
    input_tensor: Tensor,
    dim: int,
    *,
    split_size: int,
    output_memory_config: MemoryConfig | None = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor]:
    """The sum over `dim`, which is kept, in parts of `split_size` columns."""

def deepseek_moe_post_combine_tilize(input_tensor: Tensor, *, output_memory_config: MemoryConfig) -> Tensor:
    """`tilize` of interleaved bfloat16 rows, straight into shards."""

def deepseek_moe_reduce_scatter(
    input_tensors: Sequence[Tensor],
    output_memory_config: MemoryConfig,
    dim: int,
    *,
    num_links: int | None = 4,
    topology: Topology | None = ...,
    cluster_axis: int | None = None,
) -> Tensor:
    """`ttnn.reduce_scatter` of a tensor that comes already cut along its width, one part for each device of a group.

    `num_links` and `topology` are speed hints.
    """

def dit_layernorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `dit_layernorm_pre_allgather` side by side in `stats`.

    For an input of `[1, batch, rows, width]`, the weight and bias may be `[batch, 1, width]`.
    """

def dit_layernorm_pre_allgather(
    input_tensor: Tensor,
    recip_tensor: Tensor | None = None,
    *,
    dtype: DataType = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's mean in column 0, and its variance in column 32, of 64.

    `recip_tensor`, which older releases do not ask for, is a speed hint.
    """

def dit_minimal_matmul_addcmul_fused(
    matmul_input_tensor: Tensor,
    matmul_weight_tensor: Tensor,
    scalar: float,
    addcmul_input_tensor1: Tensor,
    addcmul_input_tensor2: Tensor,
    bias_tensor: Tensor | None = None,
    *,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`addcmul_input_tensor1 + scalar * minimal_matmul(...) * addcmul_input_tensor2`. The last may be one row."""

def dit_rms_norm_unary_fused(
    input_tensor: Tensor,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """`activation` of `ttnn.rms_norm`, with the same speed hints. The input may be row-major."""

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
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The sum over `dims`, which are kept. As on a card, a new result has the input's tile padding in its shape.

    `compute_kernel_config` counts in card arithmetic, and `sub_core_grids` is a speed hint.
    """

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

def intimg(input_tensor: Tensor) -> Tensor:
    """The integral image of `[1, W, H, C]`: each pixel is the sum of the rectangle from the first pixel to itself."""

def isin(
    elements: Tensor,
    test_elements: Tensor,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """A uint32 with every bit set for each of `elements` that is among `test_elements`, and 0 for the others.

    `invert` swaps the two. `assume_unique` is a speed hint.
    """

def llama_all_gather_matmul_async(
    input_tensor0: Tensor,
    input_tensor1: Tensor,
    intermediate_tensor: Tensor,
    dim: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    multi_device_global_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = None,
    ag_memory_config: MemoryConfig | None = None,
    mm_memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    program_config: ProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
    global_cb: GlobalCircularBuffer | None = None,
) -> Tensor:
    """`ttnn.matmul` of the gathered `input_tensor0` and `input_tensor1`. With a config the default is LoFi.

    The semaphore, `intermediate_tensor`, `ag_memory_config`, `global_cb` and the config's blocks are speed hints.
    """

def llama_reduce_scatter(
    input_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    subdevice_id: SubDeviceId | None,
    cluster_axis: int,
    mesh_device: MeshDevice,
    *,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    use_noc1_only: bool = False,
) -> Tensor:
    """`ttnn.reduce_scatter` of a sharded tensor along its width. By default each tile of the result has its own core.

    A width that ends within a shard is first padded with zeros, until every core has as many tiles.
    """

def llama_rs_create_heads(
    input_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    subdevice_id: SubDeviceId | None,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    *,
    num_heads: int,
    num_kv_heads: int,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    qkv_memory_config: MemoryConfig | None = None,
    use_noc1_only: bool = False,
    use_optimal_ccl_for_llama: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum a group's [1, 1, users, width], and give each device its users' queries, keys and values.

    As in TT-NN all three are [1, users, num_heads, head size]: the rows past `num_kv_heads` are zeros here. They go on
    the cores of `qkv_memory_config`, and `memory_config` is a speed hint.
    """

def llama_rs_matmul(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    cluster_axis: int,
    mesh_device: MeshDevice,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    *,
    second_weight_tensor: Tensor | None = None,
    rs_tensor: Tensor | None = None,
    topology: Topology | None = ...,
    memory_config_rs: MemoryConfig | None = None,
    global_cb: GlobalCircularBuffer | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    use_noc1_only: bool = False,
    memory_config_mm: MemoryConfig | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
) -> list[Tensor]:
    """The input's product with each weight, and then `llama_reduce_scatter` of `rs_tensor` or of the first product.

    It takes either `rs_tensor` or `second_weight_tensor`. The speed hints are those of the two ops.
    """

def matmul_reduce_scatter_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_intermediate_buffer: Tensor,
    persistent_output_buffer: Tensor,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    reduce_scatter_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    barrier_semaphore: GlobalSemaphore | None = None,
    bias: Tensor | None = None,
    num_links: int | None = None,
    memory_config_rs: MemoryConfig | None = None,
    intermediate_memory_config_rs: MemoryConfig | None = None,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
    memory_config_mm: MemoryConfig | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
) -> list[Tensor]:
    """The result of `ttnn.linear`, and `ttnn.reduce_scatter` of that over the whole mesh, in the output buffer.

    Semaphores, the intermediate buffer and the core offset are speed hints, like those of the two ops.
    """

def minimal_matmul(
    input_tensor: Tensor | Sequence[Tensor],
    weight_tensor: Tensor,
    *,
    bias_tensor: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    fuse_swiglu: bool = False,
) -> Tensor:
    """`fused_activation(input_tensor @ weight_tensor + bias_tensor)`, for one weight matrix and one row of bias.

    Two inputs are joined along their last dimension, the first padded to whole tiles. With `fuse_swiglu`, the product's
    tiles of columns are by turns gate and up, and the result is `silu(gate) * up`, half as wide. The defaults are HiFi2
    with float32 accumulation, and the input's dtype and memory. `config` does not change values.
    """

def minimal_matmul_split(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    *,
    chunks: int = 3,
    dim: int = -1,
    bias_tensor: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    fuse_swiglu: bool = False,
) -> list[Tensor]:
    """`minimal_matmul`, cut into `chunks` equal parts along its last dimension, which `dim` must name as -1."""

def minimal_matmul_strided_reduce_scatter_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    reduce_scatter_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    compute_kernel_config: DeviceComputeKernelConfig | None,
    memory_config_mm: MemoryConfig | None = None,
    rs_output_mem_config: MemoryConfig | None = None,
    rs_intermediate_mem_config: MemoryConfig | None = None,
    bias: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    barrier_semaphore: GlobalSemaphore | None = None,
    using_persistent_buffers: bool = False,
    sub_device_id: SubDeviceId | None = None,
    chunk_width_in_mm_blocks: int | None = None,
    optional_rs_output_tensor: Tensor | None = None,
    fused_ternary_scalar: float | None = None,
    addcmul_input_tensor1: Tensor | None = None,
    addcmul_input_tensor2: Tensor | None = None,
    dtype: DataType | None = None,
    cluster_axis: int | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> list[Tensor]:
    """The result of `minimal_matmul`, and `ttnn.reduce_scatter` of that.

    With the two `addcmul_` tensors the second becomes `tensor1 + fused_ternary_scalar * slice * tensor2`. Semaphores,
    the core offset, `using_persistent_buffers` and the keywords about links, chunks and scratch are speed hints.
    """

def neighbor_pad_async(
    input_tensor: Tensor,
    dim: int | Sequence[int],
    padding_left: int | Sequence[int],
    padding_right: int | Sequence[int],
    padding_mode: str,
    cluster_axis: int | Sequence[int],
    neighbor_semaphore: Semaphores,
    barrier_semaphore: Semaphores,
    *,
    num_links: int | Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    persistent_output_buffer: Tensor | None = None,
    logical_h: int = 0,
    t_front_pad: int = 0,
    secondary_cluster_axis: int | None = None,
    secondary_mesh_shape: Sequence[int] | None = None,
) -> Tensor:
    """Pad one or two dims with the rows of the neighbours along each `cluster_axis`, corners included.

    At the ends of a line `padding_mode` gives "zeros", or "replicate" repeats the edge. Along the first dim, a group's
    rows from `logical_h` on count as zeros; the dim before it gets `t_front_pad` zeros in front. The `secondary_`
    keywords fold each line into a mesh, and pad along one axis of that. Semaphores and links are speed hints.
    """

def nlp_concat_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, 1, sequence, heads × head size]."""

def nlp_concat_heads_boltz(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Join [heads, rows, columns, head size] into [1, rows, columns, heads × head size]."""

def nlp_concat_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join the first `num_heads` of [1, users, heads, head size] into [1, 1, 32, width], a head to a core.

    Rows past the last user are zero. `sub_core_grids` gives the cores to choose from, from the input's first on. As in
    TT-NN, `memory_config` has no effect.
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

def nlp_create_qkv_heads_boltz(
    input: Tensor,
    input_kv: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: MemoryConfig | None = None,
    output_tensors: Sequence[Tensor | None] | None = None,
) -> Heads:
    """Split pairs of tokens, [1, rows, columns, width], into heads of [heads, rows, columns, head size].

    A transposed key is [heads, head size, rows, columns].
    """

def nlp_create_qkv_heads_decode(
    input_tensor: Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    output_tensors: Sequence[Tensor] | None = None,
    overlap_qk_coregrid: bool | None = True,
    batch_offset: Tensor | None = None,
    slice_size: int | None = None,
    memory_config: MemoryConfig | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [1, 1, users, width] into a query, key and value of [1, users, heads, head size], each a user to a core.

    `memory_config` gives only the cores to choose from. Without `overlap_qk_coregrid` the keys of a sharded input go on
    the cores after the queries'. `batch_offset` and `slice_size` together select some of the users.
    """

def nlp_create_qkv_heads_falcon7b(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Heads:
    """Split [batch, 1, sequence, 4672] into 71 query heads, a key head and a value head, of whole tiles."""

def nlp_create_qkv_heads_segformer(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split the tiles of [batch, 1, sequence, width] into heads of 32. The other two results are zeros."""

def nlp_create_qkv_heads_vit(
    input: Tensor, *, memory_config: MemoryConfig | None = None, output_tensors: Outputs = None
) -> Heads:
    """Split [batch, 1, sequence, 2304] into 12 query heads, 12 key heads and 12 value heads, of whole tiles."""

def nlp_kv_cache_load_slice(
    input_tensor: Tensor,
    *,
    seq_len_start: int,
    seq_len_end: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """A run of a cache's tokens, in L1 with each head of each user on its own core. `memory_config` is a speed hint."""

def padded_slice(
    input_tensor: Tensor,
    padded_slice_start: Sequence[int],
    padded_slice_end: Sequence[int],
    padded_slice_step: Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig,
    output_tensor: Tensor | None = None,
    pad_value: float | None = None,
) -> Tensor:
    """A slice of an interleaved NHWC image, as sharded rows of `[1, 1, pixels, C]`.

    Zeros fill the channels out to the width of a height shard, and the pixels to the height of a width shard. All of
    a row-major image that needs none keeps its shape. `pad_value` has no effect, as in TT-NN.
    """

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
    cache_position_modulo: int | None = None,
    valid_seq_len_tensor: Tensor | None = None,
) -> Tensor:
    """Write [1, heads, tokens, head size] into the blocks in row `batch_idx` of `page_table`; a block of -1 is skipped.

    `batch_idx_tensor` replaces `batch_idx`. A block's tiles are seen as the input's heads, of `block_size` tokens.
    `cache_position_modulo` makes the cache circular, and `valid_seq_len_tensor` then says where the input ends.
    `mesh_coords` limits the write to some devices. `compute_kernel_config` is a speed hint.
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
    """`paged_update_cache` on two caches, the keys' and the values', at the same positions.

    The inputs may also both be row-major, with 8 heads of 128.
    """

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
    num_kv_heads: int | None = None,
    cache_position_modulo: int | None = None,
) -> Tensor:
    """Write each user's token from [1, users, heads, head size] at that user's position; -1 skips the user.

    The cache is [users, heads, tokens, head size], or blocks that `page_table` deals out. `block_size` and
    `num_kv_heads` see a block's tiles in another shape, and `cache_position_modulo` makes the cache circular.
    `mesh_coords` limits the write to some devices. `compute_kernel_config` matters only under card arithmetic.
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

def recv_async(output_tensor: Tensor, mesh_socket: MeshSocket) -> list[Tensor]:
    """Write the oldest tensor in the socket into `output_tensor`, on each connected device.

    Work runs in program order, so its `send_async` must have been called already. A card would wait for it.
    """

def reduce_scatter_minimal_async(
    input_tensor: Tensor,
    persistent_output_buffers: Sequence[Tensor] | None = None,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    *,
    barrier_semaphore: GlobalSemaphore | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    persistent_intermediate_buffer: Tensor | None = None,
    persistent_output_buffer: Tensor | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """`ttnn.reduce_scatter`. The persistent buffers are a scratch tensor, which is a speed hint, and the output.

    Older releases take the two as keywords of their own.
    """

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

def ring_attention_all_gather_async(
    input_tensor: Sequence[Tensor],
    persistent_output_buffer: Sequence[Tensor],
    dim: int,
    *,
    multi_device_global_semaphore: Semaphores,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
) -> list[Tensor]:
    """`ttnn.all_gather` of each tensor, such as keys and values, into its own buffer. Semaphores are speed hints.

    A card leaves each device's own part of its buffers unwritten, since ring attention reads that from the input.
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

    As in TT-NN, the result's rows are rounded up to a multiple of 32; the new ones are zero. `compute_kernel_config`
    is a speed hint.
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

    The tables are [1, 1, positions, size], or [1, users, 1, size]. `compute_kernel_config` matters only under card
    arithmetic.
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
    [1, users, heads, head size], with a row for each user. `compute_kernel_config` matters only under card arithmetic.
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

    `compute_kernel_config` matters only under card arithmetic.
    """

def rotate_half(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The second half of each row negated, and then the first half."""

def send_async(input_tensor: Tensor, mesh_socket: MeshSocket) -> list[Tensor]:
    """Send what each connected device holds. The result is an empty list."""

def slice_reshard_async(
    input_tensor: Tensor,
    dim: int,
    output_dim_offset: int,
    output_dim_shape: int,
    cluster_axis: int,
    final_semaphore: GlobalSemaphore,
    barrier_semaphore: GlobalSemaphore,
    *,
    num_links: int | None = 1,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = ...,
) -> Tensor:
    """Of a group's tensors joined along `dim`, share out `output_dim_shape` rows from `output_dim_offset` on.

    Rows past the end are zeros. Semaphores, `num_links` and `topology` are speed hints.
    """

def slice_write(
    input_tensor: Tensor, output_tensor: Tensor, start: Sequence[int], end: Sequence[int], step: Sequence[int]
) -> Tensor:
    """`output_tensor[start:end:step, ...] = input_tensor`, with one of each per dimension. Returns `output_tensor`.

    A sharded input of `[1, 1, pixels, C]` may have more pixels and channels than the slice. Those are left out, as is
    whatever falls in the padding of `output_tensor`.
    """

def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    compute_with_storage_grid_size: CoreCoord,
    *,
    memory_config: MemoryConfig | None = None,
    num_heads: int = 16,
    output_tensors: Outputs = None,
) -> Heads:
    """Split BERT-large's [batch, 1, sequence, 3 × width] into a query, a transposed key and a value.

    Each shard of a sharded input holds its own query, key and value heads in turn. The grid size is a speed hint.
    """

def strided_all_gather_async(
    input_tensor: Tensor,
    persistent_output_buffer: Tensor | None,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    *,
    memory_config: MemoryConfig | None = None,
    mm_cores_y: int | None = None,
    mm_block_ht: int | None = None,
    mm_block_wt: int | None = None,
    cluster_axis: int | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """`all_gather_async`. The `mm_` keywords are speed hints, like its own."""

def strided_all_gather_minimal_matmul_async(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    persistent_output_buffer: Tensor | None,
    dim: int,
    multi_device_global_semaphore: Semaphores,
    strided_all_gather_core_grid_offset: CoreCoord | tuple[int, int],
    *,
    memory_config_ag: MemoryConfig | None = None,
    bias: Tensor | None = None,
    fused_activation: ActivationLike = None,
    config: MinimalMatmulConfig | None = None,
    memory_config_mm: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    read_local_slice_from_input: bool | None = None,
    cluster_axis: int | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> list[Tensor]:
    """The result of `strided_all_gather_async`, and `minimal_matmul` of that.

    The core offset and `read_local_slice_from_input` are speed hints, like those of the two ops.
    """

def strided_reduce_scatter_async(
    input_tensor: Tensor,
    persistent_output_buffers: Sequence[Tensor] | None = None,
    dim: int | None = None,
    multi_device_global_semaphore: Semaphores = None,
    *,
    mm_block_ht: int,
    mm_block_wt: int,
    barrier_semaphore: GlobalSemaphore | None = None,
    memory_config: MemoryConfig | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    subdevice_id: SubDeviceId | None = None,
    mm_cores_y: int | None = None,
    mm_N_full_block_wt: int | None = None,
    chunk_width_in_mm_blocks: int | None = None,
    cluster_axis: int | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """`reduce_scatter_minimal_async`. The keywords about a matmul's blocks and cores are speed hints, like its own."""

def topk_router_gpt(
    input_tensor: Tensor, *, weight_tensor: Tensor, bias_tensor: Tensor, k: int = 4, num_experts: int = 128
) -> tuple[Tensor, Tensor]:
    """The uint16 indices of each token's `k` best experts by `input @ weight + bias`, and the softmax of their scores.

    Both are rows in L1, which zeros fill out to a multiple of 8.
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

def wan_fused_rmsnorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-05,
    num_heads_per_device: int = 1,
    weight: Tensor | None = None,
    transformation_mat: Tensor | None = None,
    rope_cos: Tensor | None = None,
    rope_sin: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of an RMS norm of `[1, 1, rows, width]`, split into `[1, heads, rows, width / heads]`.

    `stats` holds every device's `wan_fused_rmsnorm_pre_allgather`. With `transformation_mat`, the heads are then turned
    as in `rotary_embedding_llama`.
    """

def wan_fused_rmsnorm_pre_allgather(
    input_tensor: Tensor,
    *,
    dtype: DataType = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's sum of squares in column 0 of 32.

    As in TT-NN, it lies where the input does, whatever `memory_config` says.
    """

def where(
    condition: Tensor,
    true_value: Tensor | float,
    false_value: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """As `ttnn.where`, with a result that takes after `condition`. It is from earlier releases of TT-NN."""
