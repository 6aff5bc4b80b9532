# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The helpers that TT-NN programs reach as `ttnn.operations.normalization`."""

from opreg.ops.devices.events import GlobalSemaphore
from opreg.ttnn import CoreGrid
from opreg.ttnn import DataType
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import Layout
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshDevice
from opreg.ttnn import SubDeviceId
from opreg.ttnn import Tensor
from opreg.ttnn import Topology
from opreg.ttnn.operations.normalization import LayerNormDefaultProgramConfig as LayerNormDefaultProgramConfig
from opreg.ttnn.operations.normalization import LayerNormProgramConfig as LayerNormProgramConfig
from opreg.ttnn.operations.normalization import (
    LayerNormShardedMultiCoreProgramConfig as LayerNormShardedMultiCoreProgramConfig,
)
from opreg.ttnn.operations.normalization import SoftmaxDefaultProgramConfig as SoftmaxDefaultProgramConfig
from opreg.ttnn.operations.normalization import SoftmaxProgramConfig as SoftmaxProgramConfig
from opreg.ttnn.operations.normalization import (
    SoftmaxShardedMultiCoreProgramConfig as SoftmaxShardedMultiCoreProgramConfig,
)
from opreg.ttnn.operations.normalization import create_group_norm_input_mask as create_group_norm_input_mask
from opreg.ttnn.operations.normalization import (
    create_group_norm_input_negative_mask as create_group_norm_input_negative_mask,
)
from opreg.ttnn.operations.normalization import create_group_norm_reciprocals as create_group_norm_reciprocals
from opreg.ttnn.operations.normalization import create_group_norm_weight_bias_rm as create_group_norm_weight_bias_rm
from opreg.ttnn.operations.normalization import create_layer_norm_reciprocals as create_layer_norm_reciprocals
from opreg.ttnn.operations.normalization import create_layernorm_program_config as create_layernorm_program_config
from opreg.ttnn.operations.normalization import (
    determine_expected_group_norm_dram_grid_size as determine_expected_group_norm_dram_grid_size,
)
from opreg.ttnn.operations.normalization import (
    determine_expected_group_norm_sharded_config_and_grid_size as determine_expected_group_norm_sharded_config_and_grid_size,  # noqa: E501
)
from opreg.ttnn.operations.normalization import dram_group_norm_params_from_torch as dram_group_norm_params_from_torch
from opreg.ttnn.operations.normalization import dram_group_norm_virtual_columns as dram_group_norm_virtual_columns
from opreg.ttnn.operations.normalization import find_closest_largest_divisor as find_closest_largest_divisor
from opreg.ttnn.operations.normalization import find_max_tile_span as find_max_tile_span
from opreg.ttnn.operations.normalization import (
    get_group_norm_cores_across_channel as get_group_norm_cores_across_channel,
)
from opreg.ttnn.operations.normalization import layernorm_default_compute_config as layernorm_default_compute_config
from opreg.ttnn.operations.normalization import rmsnorm_default_compute_config as rmsnorm_default_compute_config

def batch_norm(
    input: Tensor,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
    eps: float = 1e-05,
    momentum: float = 0.1,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for each channel. The parameters are [1, C, 1, 1].

    In training the batch's own mean and uncorrected variance are used, and the running ones move towards them by
    `momentum`, in place. A `compute_kernel_config` without `fp32_dest_acc_en` leaves every result the precision of
    bfloat16.
    """

def fused_rms_minimal(
    input_tensor: Tensor,
    program_config: LayerNormProgramConfig,
    cluster_axis: int,
    mesh_device: MeshDevice,
    global_semaphore: GlobalSemaphore,
    *,
    persistent_output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    residual_input_tensor: Tensor | None = None,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    stats: Tensor | None = None,
    use_noc1_only: bool = False,
) -> Tensor:
    """The RMS norm of rows that a group shares along their width, times each device's own part of `weight`.

    The input is first added into `residual_input_tensor`, which keeps the sum. With the config's `inplace` the result
    overwrites the input. The rest of the config and `stats` are speed hints, and so is `compute_kernel_config`, except
    under card arithmetic.
    """

def group_norm(
    input_tensor: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    input_mask: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    reciprocals: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    core_grid: CoreGrid | None = None,
    inplace: bool | None = True,
    output_layout: Layout | None = None,
    num_out_blocks: int | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    negative_mask: Tensor | None = None,
    use_welford: bool = False,
) -> Tensor:
    """Normalize each image's groups of neighbouring channels, over the input unless `inplace` is False.

    `create_group_norm_weight_bias_rm` lays out the weight and bias. The multiplications are at the math fidelity of
    `compute_kernel_config`, or else HiFi4. The masks, `reciprocals`, `core_grid`, `num_out_blocks` and `use_welford`
    are speed hints, but card arithmetic follows the last three. As in TT-NN, `dtype` has no effect.
    """

def layer_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    recip_tensor: Tensor | None = None,
    core_grid: CoreGrid | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `recip_tensor` and `core_grid` are speed hints. So are `program_config` (but for its `inplace`) and
    `compute_kernel_config`, except under card arithmetic.
    """

def layer_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `layer_norm_pre_all_gather` side by side in `stats`.

    Both halves must agree on `use_welford` and on whether the input is sharded. The blocks of `program_config` are
    speed hints.
    """

def layer_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = ...,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    fast_and_approximate_mode: bool = False,
    recip_tensor: Tensor | None = None,
) -> Tensor:
    """Two figures for each row of the input plus residual, in columns 0 and 32 of 64.

    They are the sum of squares and the sum; with `use_welford`, the mean and the variance; and for a sharded input,
    the mean and the mean square. As on the card, a sharded input is overwritten by its sum with the residual, and its
    statistics are bfloat16, while those of an interleaved input lie where it does. `recip_tensor` and
    `fast_and_approximate_mode` are speed hints.
    """

def normalize_global(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The whole tensor less its mean, over its uncorrected standard deviation."""

def normalize_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each image less its mean, over its uncorrected standard deviation."""

def rms_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x²) + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `eps` is an older name for `epsilon`. `program_config` (but for its `inplace`) and `compute_kernel_config` are speed
    hints, except under card arithmetic.
    """

def rms_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """This device's part of an RMS norm, given every device's `rms_norm_pre_all_gather` side by side in `stats`.

    The blocks of `program_config` and `use_2d_core_grid` are speed hints.
    """

def rms_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = ...,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    fast_and_approximate_mode: bool = False,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """Each row's sum of squares, or its mean square if the input is sharded, in column 0 of 32.

    The residual and the result are treated as in `layer_norm_pre_all_gather`. `use_2d_core_grid` and
    `fast_and_approximate_mode` are speed hints.
    """

def scale_causal_mask_hw_dims_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax_in_place` with one mask of [1, 1, H, W], repeated down the rows of a sharded input.

    `program_config` is a speed hint.
    """

def scale_mask_softmax(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`softmax(input_tensor * scale + mask)` along the last dimension.

    Only the first row of the mask counts, unless `is_causal_mask`. `numeric_stable` is as in `ttnn.softmax`, and
    `compute_kernel_config` counts in card arithmetic.
    """

def scale_mask_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax` over the input. The mask may also be full height, or a row-major row cut into rows of 32.

    Unless told, it is not `numeric_stable`. `program_config` is a speed hint.
    """

def softmax(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`.

    Without `numeric_stable`, the card does not subtract the maximum along the last of up to four dimensions, so a row
    with an element above 88.7 overflows, and gives zeros. `compute_kernel_config` counts in card arithmetic.
    """

def softmax_in_place(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """Overwrite a rank-4 tensor with its softmax along the last dimension. `program_config` is a speed hint."""
