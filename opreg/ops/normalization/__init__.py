"""Softmax and the norms."""

from opreg.ops.normalization import experimental as experimental
from opreg.ops.normalization.configs import *
from opreg.ops.normalization.distributed import *
from opreg.ops.normalization.fused import fused_rms_minimal
from opreg.ops.normalization.group import group_norm
from opreg.ops.normalization.images import batch_norm, normalize_global, normalize_hw
from opreg.ops.normalization.layer import layer_norm, rms_norm
from opreg.ops.normalization.preparation import *
from opreg.ops.normalization.softmax import *

__all__ = [
    "LayerNormDefaultProgramConfig", "LayerNormShardedMultiCoreProgramConfig", "SoftmaxDefaultProgramConfig",
    "SoftmaxProgramConfig", "SoftmaxShardedMultiCoreProgramConfig", "batch_norm", "create_group_norm_input_mask",
    "create_group_norm_input_negative_mask", "create_group_norm_reciprocals", "create_group_norm_weight_bias_rm",
    "create_layer_norm_reciprocals", "create_layernorm_program_config", "determine_expected_group_norm_dram_grid_size",
    "determine_expected_group_norm_sharded_config_and_grid_size", "dram_group_norm_params_from_torch",
    "fused_rms_minimal", "get_group_norm_cores_across_channel", "group_norm", "layer_norm",
    "layer_norm_post_all_gather", "layer_norm_pre_all_gather", "layernorm_default_compute_config", "normalize_global",
    "normalize_hw", "rms_norm", "rms_norm_post_all_gather", "rms_norm_pre_all_gather", "rmsnorm_default_compute_config",
    "scale_causal_mask_hw_dims_softmax_in_place", "scale_mask_softmax", "scale_mask_softmax_in_place", "softmax",
    "softmax_in_place",
]  # fmt: skip
