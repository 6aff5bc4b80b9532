"""Softmax and the norms."""

from opreg.ops.normalization.configs import (
    LayerNormDefaultProgramConfig,
    LayerNormShardedMultiCoreProgramConfig,
    create_layernorm_program_config,
)
from opreg.ops.normalization.layer import layer_norm, rms_norm
from opreg.ops.normalization.softmax import softmax

__all__ = [
    "LayerNormDefaultProgramConfig",
    "LayerNormShardedMultiCoreProgramConfig",
    "create_layernorm_program_config",
    "layer_norm",
    "rms_norm",
    "softmax",
]
