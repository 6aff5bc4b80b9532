# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for attention that TT-NN also keeps at this path."""

from opreg.ttnn.operations.transformer import ChunkGdnFusedProgramConfig as ChunkGdnFusedProgramConfig
from opreg.ttnn.operations.transformer import ChunkGdnMonoProgramConfig as ChunkGdnMonoProgramConfig
from opreg.ttnn.operations.transformer import ChunkGdnPhasedProgramConfig as ChunkGdnPhasedProgramConfig
from opreg.ttnn.operations.transformer import ChunkGdnWyInverse as ChunkGdnWyInverse
from opreg.ttnn.operations.transformer import PagedCacheGeometryOverride as PagedCacheGeometryOverride
from opreg.ttnn.operations.transformer import SDPAProgramConfig as SDPAProgramConfig
from opreg.ttnn.operations.transformer import SparseKVFormat as SparseKVFormat
