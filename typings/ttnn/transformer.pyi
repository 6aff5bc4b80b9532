# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The ops under `ttnn.transformer`."""

from collections.abc import Sequence
from opreg.ops.attention.delta_rule import ChunkConfig
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ttnn import ChunkGdnWyInverse
from opreg.ttnn import CoreCoord
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshDevice
from opreg.ttnn import PagedCacheGeometryOverride
from opreg.ttnn import SDPAProgramConfig
from opreg.ttnn import SoftmaxProgramConfig
from opreg.ttnn import SubDeviceId
from opreg.ttnn import Tensor
from opreg.ttnn import Topology
from opreg.ttnn.transformer import SparseKVFormat as SparseKVFormat

def attention_softmax(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    program_config: SoftmaxProgramConfig | None = None,
    causal_mask: bool | None = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """`softmax(tensor / sqrt(head_size) + attention_mask)`, with a mask as `ttnn.scale_mask_softmax` takes it.

    `program_config` is a speed hint.
    """

def attention_softmax_(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    program_config: SoftmaxProgramConfig | None = None,
    causal_mask: bool | None = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """`attention_softmax` in place of its input. `program_config` and `memory_config` are speed hints."""

def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    chunk_size: int = 64,
    use_qk_l2norm: bool = False,
    output_head_major: bool = False,
    program_config: ChunkConfig | None = None,
    wy_inverse: ChunkGdnWyInverse = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    eye: Tensor | None = None,
    tril: Tensor | None = None,
    ones: Tensor | None = None,
    masks: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule on [batch, tokens, heads, size] as bfloat16: the outputs and, if asked, the last state.

    Queries and keys of rank 3 have their heads side by side, and are scaled to length 1 here. The outputs are
    row-major, or with `output_head_major` tiles of [batch × heads, tokens, size]. `chunk_size`, `wy_inverse` and the
    four constant tiles are speed hints.
    """

def chunked_flash_mla_prefill(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    head_dim_v: int,
    page_table_tensor: Tensor,
    chunk_start_idx: int,
    *,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`chunked_scaled_dot_product_attention` with values read from the keys."""

def chunked_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    chunk_start_idx: int | None = None,
    *,
    chunk_start_idx_tensor: Tensor | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    sliding_window_size: int | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Causal attention of the queries from position `chunk_start_idx` on, against paged caches that already hold them.

    `paged_cache_geometry` sees a block's tiles in another shape.
    """

def concatenate_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, sequence, heads × head size]."""

def exp_ring_joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor | None = None,
    joint_tensor_k: Tensor | None = None,
    joint_tensor_v: Tensor | None = None,
    *,
    persistent_output_buffer_k: Tensor,
    persistent_output_buffer_v: Tensor,
    joint_strategy: str,
    logical_n: int | Tensor,
    cluster_axis: int,
    num_workers_per_link: int = 1,
    num_buffers_per_channel: int = 8,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`ring_joint_scaled_dot_product_attention`, never causal, which a card runs in another way."""

def flash_mla_prefill(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    head_dim_v: int | Tensor | None = None,
    *,
    input_tensor_v: Tensor | None = None,
    attn_mask: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`scaled_dot_product_attention` with narrower values: the third argument is their head size, or the values.

    Here `attn_mask` is scaled with the scores.
    """

def flash_multi_latent_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor | None = None,
    head_dim_v: int = 0,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cur_pos: Sequence[int] = ...,
) -> Tensor:
    """`scaled_dot_product_attention_decode` with values `head_dim_v` wide."""

def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    initial_state_block_idx: Tensor | None = None,
    output_final_state: bool = False,
    output_per_token_state: bool = False,
    use_qk_l2norm: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule on a few tokens: the outputs and, if asked, the last state or the one after each token.

    With `initial_state_block_idx`, `initial_state` is [tokens × batch × heads, key size, value size]. Each head starts
    from the block that is listed for it, and the states after each token are written back there.
    """

def gated_delta_attn_seq(
    L_unit: Tensor,
    v_beta_sc: Tensor,
    k_bd_sc: Tensor,
    intra_attn: Tensor,
    q_decay: Tensor,
    k_decay_t: Tensor,
    dl_exp: Tensor,
    L_inv: Tensor,
    *,
    initial_state: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """The gated delta rule from chunk to chunk, on prepared [heads, chunks, ...]: the outputs and the last state.

    `L_inv`, the inverses of the tiles on the diagonal of the triangular `L_unit`, is a speed hint.
    """

def joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor,
    joint_tensor_k: Tensor,
    joint_tensor_v: Tensor,
    *,
    joint_strategy: str,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention, not causal, of each of two sequences on both."""

def paged_flash_multi_latent_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor | None = None,
    head_dim_v: int = 0,
    page_table_tensor: Tensor | None = None,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`paged_scaled_dot_product_attention_decode` with values `head_dim_v` wide."""

def paged_scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    block_size: int | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    cache_position_modulo: int | None = None,
    spec_multi_pos_tiles: int = 0,
) -> Tensor:
    """`scaled_dot_product_attention_decode` on caches of [blocks, key heads, block size, head size].

    Each row of `page_table_tensor` lists one user's blocks. `block_size` or `paged_cache_geometry` sees a block's tiles
    in another shape, and `cache_position_modulo` makes the cache circular. With `spec_multi_pos_tiles`, a user has that
    many tiles of heads, each with its own entry in `cur_pos_tensor`.
    """

def ring_distributed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    ring_size: int,
    ring_id: int | None = None,
    *,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    page_table: Tensor | None = None,
    chunk_start_idx: int | None = None,
) -> Tensor:
    """One device's share of causal attention: of `2 * ring_size` equal parts, the `ring_id`th from each end.

    With no `ring_id`, a device takes its place along the mesh's first axis that is `ring_size` long. With a
    `page_table`, the queries begin at `chunk_start_idx`.
    """

def ring_joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor | None = None,
    joint_tensor_k: Tensor | None = None,
    joint_tensor_v: Tensor | None = None,
    *,
    persistent_output_buffer_k: Tensor,
    persistent_output_buffer_v: Tensor,
    joint_strategy: str,
    logical_n: int | Tensor,
    logical_l: int | Tensor = 0,
    cluster_axis: int,
    is_causal: bool = False,
    is_cross: bool = False,
    attention_sink: Tensor | None = None,
    sliding_window_size: int | None = None,
    circular_kv_cache: bool = False,
    persistent_output_buffer_joint_k: Tensor | None = None,
    persistent_output_buffer_joint_v: Tensor | None = None,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
    ccl_core_grid_offset: CoreCoord,
    use_column_major_ccl: bool = False,
    is_balanced: bool = False,
    kv_cache_batch_idx: int | None = None,
    kv_actual_isl: int | None = None,
    slot_id: Tensor | None = None,
    kv_actual_isl_tensor: Tensor | None = None,
    kv_cache_num_layers: int | None = None,
    kv_cache_layer_idx: int | None = None,
    kv_valid_end_tensor: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Joint attention whose first sequence, of `logical_n` tokens, is divided along `cluster_axis`.

    The joint sequence is whole on each device, unless `logical_l` is longer than it. With `is_balanced`, a device has
    the parts that are equally far from each end. Causal queries that are fewer than the keys are the latest chunk of a
    cache, to which each chunk gave every device an equal run; `kv_actual_isl` says where they begin, and
    `kv_cache_batch_idx` whose cache it is. The results are those of the two sequences, and scratch space.
    """

def ring_mla(
    input_tensor_q: Tensor,
    input_tensor_kv: Tensor,
    *,
    persistent_output_buffer_kv: Tensor,
    head_dim_v: int,
    logical_n: int,
    cluster_axis: int | None,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dim: int,
    multi_device_global_semaphore: Sequence[GlobalSemaphore],
    num_links: int,
    mesh_device: MeshDevice,
    topology: Topology,
    subdevice_id: SubDeviceId | None = None,
    ccl_core_grid_offset: CoreCoord,
    use_column_major_ccl: bool = False,
    is_balanced: bool = False,
    kv_cache_batch_idx: int | None = None,
    kv_actual_isl: int | None = None,
    slot_id: Tensor | None = None,
    kv_actual_isl_tensor: Tensor | None = None,
    kv_cache_num_layers: int | None = None,
    kv_cache_layer_idx: int | None = None,
    kv_valid_end_tensor: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Causal `ring_joint_scaled_dot_product_attention` in which a value is the first `head_dim_v` columns of its key.

    With no `cluster_axis` the ring is the whole mesh, and the queries may be divided among its rows alone.
    """

def scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    attn_mask: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    attention_sink: Tensor | None = None,
    cu_window_seqlens: Tensor | None = None,
    windowed_q_token_offset: int = 0,
    windowed_q_token_offset_tensor: Tensor | None = None,
    output_concat_heads: bool = False,
    attn_mask_block_map: Tensor | None = None,
) -> Tensor:
    """`softmax(q @ kᵀ * scale + attn_mask) @ v` on [batch, heads, sequence, head size]. It is causal unless told.

    Neighbouring query heads may share a key and value head. A sliding window ends at the query if causal, and if not it
    reaches half its size to each side. `attention_sink`, of [1, heads, 1, 1], is one more score for each head, scaled
    like the rest, that has no value. `cu_window_seqlens` keeps each query between two neighbouring bounds; the queries
    may then be those from `windowed_q_token_offset` on. `output_concat_heads` gives [batch, 1, sequence, width].

    The products run at HiFi2 unless told. `attn_mask_block_map`, which names the chunks that `attn_mask` does not
    wholly hide, is a speed hint.
    """

def scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cur_pos: Sequence[int] = ...,
    share_cache: bool | None = None,
) -> Tensor:
    """Attention of queries [1, users, heads, head size] on caches [users, key heads, tokens, head size].

    A user sees the tokens up to and including its position; at -1 it is skipped, and gives zeros. If not causal it sees
    them all, through `attn_mask` [users, 1, heads, tokens], which is scaled with the scores:
    `softmax((q @ kᵀ + attn_mask) * scale)`. `attention_sink` has a head's sink in column 0 of its row. With
    `share_cache` all users read one cache.
    """

def sparse_sdpa(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    v_dim: int,
    *,
    kv_format: SparseKVFormat = ...,
    scale: float | None = None,
    k_chunk_size: int = 128,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cache_batch_idx: int | None = None,
    block_cyclic_sp_axis: int | None = None,
    block_cyclic_chunk_local: int | None = None,
    block_cyclic_cache_tp_sharded: bool = False,
    attention_sink: Tensor | None = None,
) -> Tensor:
    """Latent attention of row-major [1, heads, sequence, size] on the tokens that `indices` lists for each query.

    A value is the first `v_dim` columns of its key, and an index of -1 names none. The `block_cyclic` keywords describe
    a cache that was gathered from devices that held runs of tokens in turn.
    `k_chunk_size` matters only under card arithmetic.
    """

def sparse_sdpa_msa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    indices: Tensor,
    *,
    scale: float | None = None,
    block_size: int = 128,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cache_batch_idx: int | None = None,
    chunk_start_idx: int | None = None,
    cluster_axis: int | None = None,
    block_cyclic_sp_axis: int | None = None,
    block_cyclic_chunk_local: int | None = None,
    enable_kv_block_cache: bool = False,
) -> Tensor:
    """Attention of row-major [1, heads, sequence, size] on the blocks that `indices` lists for each key head and query.

    With `chunk_start_idx`, the position of the first query, it is also causal; the devices along `cluster_axis` then
    hold the queries in turn. The rest is as in `sparse_sdpa`. `enable_kv_block_cache` is a speed hint.
    """

def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    kv_input_tensor: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    memory_config: MemoryConfig | None = None,
    use_falcon7b_backend: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Split [batch, sequence, width] into a query, key and value of [batch, heads, sequence, head size].

    The width holds all query heads, then the key's, then the value's; `kv_input_tensor` may hold the last two. A
    sharded input alternates instead: each key and value head follows its own query heads, and the results stay on
    its cores. `use_falcon7b_backend` is a speed hint.
    """

def windowed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    cu_window_seqlens: Tensor,
    *,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Attention within each window between neighbouring bounds of `cu_window_seqlens`. A token in none gives zeros."""
