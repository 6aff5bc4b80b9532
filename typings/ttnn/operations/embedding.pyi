# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names for embeddings that TT-NN also keeps at this path."""

from opreg.ttnn.operations.embedding import EmbeddingsType as EmbeddingsType
