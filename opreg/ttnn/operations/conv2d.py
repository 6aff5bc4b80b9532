"""The names for convolution that TT-NN also keeps at this path."""

from opreg.ops.convolution import Conv2dConfig as Conv2dConfig
from opreg.ops.convolution import Conv2dDRAMSliceHeight as Conv2dDRAMSliceHeight
from opreg.ops.convolution import Conv2dDRAMSliceWidth as Conv2dDRAMSliceWidth
from opreg.ops.convolution import Conv2dL1Full as Conv2dL1Full
from opreg.ops.convolution import Conv2dL1FullSliceConfig as Conv2dL1FullSliceConfig
from opreg.ops.convolution import Conv2dSliceConfig as Conv2dSliceConfig
from opreg.ops.convolution import Op2DDRAMSliceHeight as Op2DDRAMSliceHeight
from opreg.ops.convolution import Op2DDRAMSliceWidth as Op2DDRAMSliceWidth
from opreg.ops.convolution import Op2DL1Full as Op2DL1Full
from opreg.ops.convolution import Op2DL1FullSliceConfig as Op2DL1FullSliceConfig
from opreg.ops.convolution import Op2DSliceConfig as Op2DSliceConfig
from opreg.ops.convolution import PaddingMode as PaddingMode
from opreg.ops.convolution import SlidingWindowParallelConfig as SlidingWindowParallelConfig
from opreg.ops.convolution import get_conv_output_dim as get_conv_output_dim
from opreg.ops.convolution import prepare_conv_bias as prepare_conv_bias
from opreg.ops.convolution import prepare_conv_transpose2d_bias as prepare_conv_transpose2d_bias
from opreg.ops.convolution import prepare_conv_transpose2d_weights as prepare_conv_transpose2d_weights
from opreg.ops.convolution import prepare_conv_weights as prepare_conv_weights
