"""Turning a PyTorch model into parameters for TT-NN code."""

from opreg.ops.preprocessing.dot_access import (
    ModuleArgs,
    ParameterDict,
    ParameterList,
    make_dot_access_dict,
    make_parameter_dict,
)
from opreg.ops.preprocessing.module_args import (
    Conv2dArgs,
    ConvTranspose2dArgs,
    GroupNormArgs,
    MaxPool2dArgs,
    infer_ttnn_module_args,
)
from opreg.ops.preprocessing.parameters import (
    convert_torch_model_to_ttnn_model,
    move_to_device,
    preprocess_model,
    preprocess_model_parameters,
)
from opreg.ops.preprocessing.weights import (
    fold_batch_norm2d_into_conv2d,
    preprocess_embedding_weight,
    preprocess_layernorm_parameter,
    preprocess_linear_bias,
    preprocess_linear_weight,
)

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
