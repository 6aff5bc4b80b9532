# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The ops under `ttnn.transformer`."""

from collections.abc import Sequence
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import MemoryConfig
from opreg.ttnn import SDPAProgramConfig
from opreg.ttnn import SoftmaxProgramConfig
from opreg.ttnn import Tensor

def attention_softmax(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    program_config: SoftmaxProgramConfig | None = None,
    causal_mask: bool = False,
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
    causal_mask: bool = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """`attention_softmax` in place of its input. `program_config` and `memory_config` are speed hints."""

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
    """`chunked_scaled_dot_product_attention` with values read from the keys. `program_config` is a speed hint."""

def chunked_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    chunk_start_idx: int | None = None,
    *,
    chunk_start_idx_tensor: Tensor | None = None,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Causal attention of the queries from position `chunk_start_idx` on, against paged caches that already hold them.

    `program_config` is a speed hint.
    """

def concatenate_heads(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Join [batch, heads, sequence, head size] into [batch, sequence, heads × head size]."""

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

    `program_config` is a speed hint.
    """

def flash_multi_latent_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor | None = None,
    head_dim_v: int = 0,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos: Sequence[int] = ...,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`scaled_dot_product_attention_decode` with values `head_dim_v` wide. `program_config` is a speed hint."""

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
    """Attention, not causal, of each of two sequences on both. `program_config` is a speed hint."""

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
    """`paged_scaled_dot_product_attention_decode` with values `head_dim_v` wide. `program_config` is a speed hint."""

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
) -> Tensor:
    """`scaled_dot_product_attention_decode` on caches of [blocks, key heads, block size, head size].

    Each row of `page_table_tensor` lists one user's blocks. `program_config` is a speed hint.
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
) -> Tensor:
    """`softmax(q @ kᵀ * scale + attn_mask) @ v` on [batch, heads, sequence, head size]. It is causal unless told.

    Neighbouring query heads may share a key and value head. A sliding window ends at the query if causal, and is
    centred on it if not. `attention_sink`, of [1, heads, 1, 1], is one more score for each head, scaled like the rest,
    that has no value. The products run at HiFi2 unless told. `program_config` is a speed hint.
    """

def scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos: Sequence[int] = ...,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    share_cache: bool | None = None,
) -> Tensor:
    """Attention of queries [1, users, heads, head size] on caches [users, key heads, tokens, head size].

    A user sees the tokens up to and including its position; at -1 it is skipped, and gives zeros. If not causal it sees
    them all, through `attn_mask` [users, 1, heads, tokens]. `attention_sink` has a head's sink in column 0 of its row.
    With `share_cache` all users read one cache. `program_config` is a speed hint.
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
    sharded input alternates instead: each key and value head follows its own query heads. `use_falcon7b_backend` is a
    speed hint.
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
    """Attention within each window between neighbouring bounds of `cu_window_seqlens`. A token in none gives zeros.

    `program_config` is a speed hint.
    """
