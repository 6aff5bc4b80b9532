"""Turning a PyTorch model into what TT-NN code reads: `ttnn.model_preprocessing` and `ttnn.dot_access`."""
