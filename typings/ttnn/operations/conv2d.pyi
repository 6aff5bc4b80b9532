# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for convolution that TT-NN also keeps at this path."""

from collections.abc import Sequence
from opreg.ttnn import DataType
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import Layout
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshDevice
from opreg.ttnn import Tensor
from opreg.ttnn.operations.conv2d import Conv2dConfig as Conv2dConfig
from opreg.ttnn.operations.conv2d import Conv2dDRAMSliceHeight as Conv2dDRAMSliceHeight
from opreg.ttnn.operations.conv2d import Conv2dDRAMSliceWidth as Conv2dDRAMSliceWidth
from opreg.ttnn.operations.conv2d import Conv2dL1Full as Conv2dL1Full
from opreg.ttnn.operations.conv2d import Conv2dL1FullSliceConfig as Conv2dL1FullSliceConfig
from opreg.ttnn.operations.conv2d import Conv2dSliceConfig as Conv2dSliceConfig
from opreg.ttnn.operations.conv2d import Op2DDRAMSliceHeight as Op2DDRAMSliceHeight
from opreg.ttnn.operations.conv2d import Op2DDRAMSliceWidth as Op2DDRAMSliceWidth
from opreg.ttnn.operations.conv2d import Op2DL1Full as Op2DL1Full
from opreg.ttnn.operations.conv2d import Op2DL1FullSliceConfig as Op2DL1FullSliceConfig
from opreg.ttnn.operations.conv2d import Op2DSliceConfig as Op2DSliceConfig
from opreg.ttnn.operations.conv2d import PaddingMode as PaddingMode
from opreg.ttnn.operations.conv2d import SlidingWindowParallelConfig as SlidingWindowParallelConfig
from opreg.ttnn.operations.conv2d import get_conv_output_dim as get_conv_output_dim

def prepare_conv_bias(
    *,
    bias_tensor: Tensor,
    slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv2d` reads it. What describes the input decides only its padding."""

def prepare_conv_transpose2d_bias(
    *,
    bias_tensor: Tensor,
    dram_slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv_transpose2d` reads it. See `prepare_conv_bias`."""

def prepare_conv_transpose2d_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    output_padding: Sequence[int] = ...,
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """An IOHW weight on the device, as `conv_transpose2d` reads it. See `prepare_conv_weights`."""

def prepare_conv_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """An OIHW weight on the device, as `conv2d` reads it. What describes the input decides only its padding."""
