"""The names for pooling that TT-NN also keeps at this path."""

from opreg.ops.convolution import global_avg_pool2d as global_avg_pool2d
from opreg.ops.convolution import prepare_grid_sample_grid as prepare_grid_sample_grid
