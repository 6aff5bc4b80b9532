"""The names for normalisation that TT-NN also keeps at this path."""

from opreg.ops.normalization import (
    LayerNormDefaultProgramConfig,
    LayerNormShardedMultiCoreProgramConfig,
    create_layernorm_program_config,
)

__all__ = ["LayerNormDefaultProgramConfig", "LayerNormShardedMultiCoreProgramConfig", "create_layernorm_program_config"]
