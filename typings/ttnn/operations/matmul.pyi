# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for matmul that TT-NN also keeps at this path."""

from opreg.ttnn.operations.matmul import (
    MatmulMultiCoreReuseMultiCast1DProgramConfig as MatmulMultiCoreReuseMultiCast1DProgramConfig,
)
from opreg.ttnn.operations.matmul import (
    MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig as MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig,  # noqa: E501
)
from opreg.ttnn.operations.matmul import (
    MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig as MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig,
)
from opreg.ttnn.operations.matmul import (
    MatmulMultiCoreReuseMultiCastProgramConfig as MatmulMultiCoreReuseMultiCastProgramConfig,
)
from opreg.ttnn.operations.matmul import MatmulMultiCoreReuseProgramConfig as MatmulMultiCoreReuseProgramConfig
from opreg.ttnn.operations.matmul import MatmulProgramConfig as MatmulProgramConfig
