"""The helpers that TT-NN programs reach as `ttnn.operations.normalization`."""

from opreg.ops.normalization import *
from opreg.ops.normalization.configs import LayerNormProgramConfig as LayerNormProgramConfig
from opreg.ops.normalization.preparation import dram_group_norm_virtual_columns as dram_group_norm_virtual_columns
from opreg.ops.normalization.preparation import find_closest_largest_divisor as find_closest_largest_divisor
from opreg.ops.normalization.preparation import find_max_tile_span as find_max_tile_span
