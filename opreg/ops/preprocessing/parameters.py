"""A whole model's parameters, as a tree that mirrors its modules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Required, TypedDict, Unpack

from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.host.conversion import from_torch
from opreg.ops.host.transfer import to_device
from opreg.ops.preprocessing import weights
from opreg.ops.preprocessing.dot_access import ParameterDict, ParameterList, make_parameter_dict
from opreg.ops.preprocessing.module_args import infer_ttnn_module_args
from opreg.ops.rules.members import spelled_out_first
from opreg.tensor import DataType, Tensor

Preprocessor = Callable[..., Mapping[Any, Any] | None]
Choice = Callable[[Any, str], bool]


class ModelKeywords(TypedDict, total=False):
    initialize_model: Required[Callable[[], Any]]
    model_name: str | None
    version: str | None
    convert_to_ttnn: Choice | None
    custom_preprocessor: Preprocessor | None
    device: MeshDevice | None
    prefix: str | None


@spelled_out_first
def preprocess_model_parameters(**keywords: Unpack[ModelKeywords]) -> Any:
    """The parameters of the PyTorch model that `initialize_model()` makes, as bfloat16 tensors.

    Args:
        model_name: With `version`, names TT-NN's cache of the result. It is a speed hint: nothing is cached here.
        convert_to_ttnn: `(module, name) -> bool`; where it is false, parameters stay PyTorch's.
        custom_preprocessor: `(module, name) -> dict`; a result that is not empty stands for the module. It may also
            take `ttnn_module_args` and `convert_to_ttnn`.
        device: Where to put the tensors, if not on the host.
        prefix: The name of the root module.
    """
    return preprocess_model(**keywords)


@spelled_out_first
def preprocess_model(
    *,
    run_model: Callable[[Any], object] | None = None,
    reader_patterns_cache: Mapping[Any, Any] | None = None,
    **keywords: Unpack[ModelKeywords],
) -> Any:
    """`preprocess_model_parameters`, after `run_model(model)` has shown each layer's `ttnn_module_args`.

    `reader_patterns_cache` is a speed hint.
    """
    model, device = keywords["initialize_model"]().eval(), keywords["device"]
    module_args = run_model and infer_ttnn_module_args(model=model, run_model=run_model, device=device)
    parameters = convert_torch_model_to_ttnn_model(
        model,
        convert_to_ttnn=keywords["convert_to_ttnn"],
        custom_preprocessor=keywords["custom_preprocessor"],
        name=keywords["prefix"] or "",
        ttnn_module_args=module_args,
    )
    return parameters if device is None else move_to_device(parameters, device)


def convert_torch_model_to_ttnn_model(
    model: Any,
    *,
    convert_to_ttnn: Choice | None,
    custom_preprocessor: Preprocessor | None,
    name: str,
    ttnn_module_args: Mapping[Any, Any] | None,
) -> Any:
    """One module's part of what `preprocess_model_parameters` gives, on the host."""
    from torch import nn

    def convert(key: str, child: Any) -> Any:
        return convert_torch_model_to_ttnn_model(
            child,
            convert_to_ttnn=convert_to_ttnn,
            custom_preprocessor=custom_preprocessor,
            name=f"{name}.{key}" if name else key,
            ttnn_module_args=ttnn_module_args and ttnn_module_args.get(key),
        )

    if isinstance(model, nn.ModuleList):
        return ParameterList(convert(str(place), child) for place, child in enumerate(model))
    wanted = convert_to_ttnn or (lambda module, name: True)
    if custom_preprocessor is not None:
        offered = {"ttnn_module_args": ttnn_module_args, "convert_to_ttnn": wanted}
        if custom := custom_preprocessor(model, name, **_asked_for(custom_preprocessor, offered)):
            return make_parameter_dict(custom)
    parameters = _own_parameters(model, wanted(model, name))
    for key, child in model.named_children():
        if converted := convert(key, child):
            parameters[int(key) if key.isdigit() else key] = converted
    return parameters


def _asked_for(preprocessor: Preprocessor, offered: dict[str, Any]) -> dict[str, Any]:
    names = list(inspect.signature(preprocessor).parameters)
    if len(names) < 2 or not offered.keys() >= set(names[2:]):
        raise OpError(
            f"custom_preprocessor takes ({', '.join(names)}); it must take a module and its name, "
            f"and may take {' and '.join(offered)}"
        )
    return {name: offered[name] for name in names[2:]}


def _own_parameters(module: Any, to_ttnn: bool) -> ParameterDict:
    from torch import nn

    result = ParameterDict()
    for key, value in module.named_parameters(recurse=False):
        is_matrix = isinstance(module, nn.Linear) and key == "weight"
        if not to_ttnn:
            result[key] = value.detach().T.contiguous() if is_matrix else value.detach().clone()
        elif is_matrix:
            result[key] = weights.preprocess_linear_weight(value, dtype=DataType.BFLOAT16)
        elif isinstance(module, nn.Linear | nn.LayerNorm):
            result[key] = weights.preprocess_layernorm_parameter(value, dtype=DataType.BFLOAT16)
        else:
            result[key] = from_torch(value, DataType.BFLOAT16 if value.is_floating_point() else None)
    return result


def move_to_device(object: Any, device: MeshDevice) -> Any:
    """Put a tree's tensors on `device`, and return it. As in TT-NN, those in a plain list or tuple stay behind."""
    if isinstance(object, ParameterDict | ParameterList):
        for key, value in list(object.items() if isinstance(object, dict) else enumerate(object)):
            object[key] = move_to_device(value, device)
    return to_device(object, device) if isinstance(object, Tensor) else object
