"""The names for embeddings that TT-NN also keeps at this path."""

from opreg.ops.attention import EmbeddingsType as EmbeddingsType
