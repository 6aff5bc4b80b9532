"""Convolution, pooling and resampling, on NHWC tensors."""

__all__: list[str] = []
