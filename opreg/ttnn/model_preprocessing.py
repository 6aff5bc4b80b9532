"""Turning a PyTorch model into parameters for TT-NN code."""

from opreg.ops.preprocessing.dot_access import *
from opreg.ops.preprocessing.module_args import *
from opreg.ops.preprocessing.parameters import *
from opreg.ops.preprocessing.weights import *

__all__ = [
    "Conv2dArgs",
    "ConvTranspose2dArgs",
    "GroupNormArgs",
    "MaxPool2dArgs",
    "ModuleArgs",
    "ParameterDict",
    "ParameterList",
    "convert_torch_model_to_ttnn_model",
    "fold_batch_norm2d_into_conv2d",
    "infer_ttnn_module_args",
    "make_dot_access_dict",
    "make_parameter_dict",
    "move_to_device",
    "preprocess_embedding_weight",
    "preprocess_layernorm_parameter",
    "preprocess_linear_bias",
    "preprocess_linear_weight",
    "preprocess_model",
    "preprocess_model_parameters",
]
