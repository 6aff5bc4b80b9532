"""The names for attention that TT-NN also keeps at this path."""

from opreg.ops.attention import ChunkGdnFusedProgramConfig as ChunkGdnFusedProgramConfig
from opreg.ops.attention import ChunkGdnMonoProgramConfig as ChunkGdnMonoProgramConfig
from opreg.ops.attention import ChunkGdnPhasedProgramConfig as ChunkGdnPhasedProgramConfig
from opreg.ops.attention import ChunkGdnWyInverse as ChunkGdnWyInverse
from opreg.ops.attention import PagedCacheGeometryOverride as PagedCacheGeometryOverride
from opreg.ops.attention import SDPAProgramConfig as SDPAProgramConfig
from opreg.ops.attention import SparseKVFormat as SparseKVFormat
