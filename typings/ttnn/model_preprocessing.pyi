# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Turning a PyTorch model into parameters for TT-NN code."""

from opreg.ttnn.model_preprocessing import Conv2dArgs as Conv2dArgs
from opreg.ttnn.model_preprocessing import ConvTranspose2dArgs as ConvTranspose2dArgs
from opreg.ttnn.model_preprocessing import GroupNormArgs as GroupNormArgs
from opreg.ttnn.model_preprocessing import MaxPool2dArgs as MaxPool2dArgs
from opreg.ttnn.model_preprocessing import ModuleArgs as ModuleArgs
from opreg.ttnn.model_preprocessing import ParameterDict as ParameterDict
from opreg.ttnn.model_preprocessing import ParameterList as ParameterList
from opreg.ttnn.model_preprocessing import convert_torch_model_to_ttnn_model as convert_torch_model_to_ttnn_model
from opreg.ttnn.model_preprocessing import fold_batch_norm2d_into_conv2d as fold_batch_norm2d_into_conv2d
from opreg.ttnn.model_preprocessing import infer_ttnn_module_args as infer_ttnn_module_args
from opreg.ttnn.model_preprocessing import make_dot_access_dict as make_dot_access_dict
from opreg.ttnn.model_preprocessing import make_parameter_dict as make_parameter_dict
from opreg.ttnn.model_preprocessing import move_to_device as move_to_device
from opreg.ttnn.model_preprocessing import preprocess_embedding_weight as preprocess_embedding_weight
from opreg.ttnn.model_preprocessing import preprocess_layernorm_parameter as preprocess_layernorm_parameter
from opreg.ttnn.model_preprocessing import preprocess_linear_bias as preprocess_linear_bias
from opreg.ttnn.model_preprocessing import preprocess_linear_weight as preprocess_linear_weight
from opreg.ttnn.model_preprocessing import preprocess_model as preprocess_model
from opreg.ttnn.model_preprocessing import preprocess_model_parameters as preprocess_model_parameters
