"""Convolutions, pools and resampling, on NHWC images."""

from opreg.ops.convolution.configs import *
from opreg.ops.convolution.conv import conv2d
from opreg.ops.convolution.pooling import *
from opreg.ops.convolution.sampling import grid_sample, prepare_grid_sample_grid, rotate
from opreg.ops.convolution.upsampling import upsample
from opreg.ops.convolution.variants import conv1d, conv_transpose2d
from opreg.ops.convolution.weights import *
from opreg.ops.rules.windows import get_conv_output_dim

__all__ = [
    "Conv1dConfig",
    "Conv2dConfig",
    "Conv2dDRAMSliceHeight",
    "Conv2dDRAMSliceWidth",
    "Conv2dL1Full",
    "Conv2dL1FullSliceConfig",
    "Conv2dSliceConfig",
    "Conv3dConfig",
    "Op2DDRAMSliceHeight",
    "Op2DDRAMSliceWidth",
    "Op2DL1Full",
    "Op2DL1FullSliceConfig",
    "Op2DSliceConfig",
    "PaddingMode",
    "SlidingWindowParallelConfig",
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "avg_pool2d",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "get_conv_output_dim",
    "global_avg_pool2d",
    "grid_sample",
    "max_pool2d",
    "prepare_conv_bias",
    "prepare_conv_transpose2d_bias",
    "prepare_conv_transpose2d_weights",
    "prepare_conv_weights",
    "prepare_grid_sample_grid",
    "rotate",
    "upsample",
]
