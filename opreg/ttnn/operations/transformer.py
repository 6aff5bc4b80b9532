"""The names for attention that TT-NN also keeps at this path."""

from opreg.ops.attention import SDPAProgramConfig as SDPAProgramConfig
