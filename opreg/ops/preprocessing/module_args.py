"""The sizes that each convolution and pool of a model sees, which TT-NN's ops must be told."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from opreg.device import MeshDevice
from opreg.ops.compute_config import MathFidelity
from opreg.ops.preprocessing.trees import DotAccessDict
from opreg.tensor import DataType


class ModuleArgs(DotAccessDict):
    """One layer's settings and input size."""


class Conv2dArgs(ModuleArgs):
    """Those of a `torch.nn.Conv2d`."""


class ConvTranspose2dArgs(ModuleArgs):
    """Those of a `torch.nn.ConvTranspose2d`."""


class MaxPool2dArgs(ModuleArgs):
    """Those of a `torch.nn.MaxPool2d`."""


class GroupNormArgs(ModuleArgs):
    """Those of a `torch.nn.GroupNorm`."""


_WINDOW = ("kernel_size", "stride", "padding", "dilation")
_CONVOLUTION = ("in_channels", "out_channels", *_WINDOW, "groups", "padding_mode")
_LAYERS = {
    "Conv2d": (Conv2dArgs, _CONVOLUTION),
    "ConvTranspose2d": (ConvTranspose2dArgs, (*_CONVOLUTION, "output_padding")),
    "MaxPool2d": (MaxPool2dArgs, _WINDOW),
    "GroupNorm": (GroupNormArgs, ("num_groups", "num_channels", "eps", "affine")),
}


def infer_ttnn_module_args(*, model: Any, run_model: Callable[[Any], object] | None, device: MeshDevice | None) -> Any:
    """Call `run_model(model)`, and give a tree of the modules that ran, with their `ModuleArgs`."""
    if run_model is None:
        return None
    import torch

    shapes: dict[Any, tuple[int, ...]] = {}

    def note(module: Any, inputs: tuple[Any, ...]) -> None:
        shapes[module] = tuple(getattr(inputs[0], "shape", ())) if inputs else ()

    handles = [module.register_forward_pre_hook(note) for module in model.modules()]
    try:
        with torch.no_grad():
            run_model(model)
    finally:
        for handle in handles:
            handle.remove()
    return _tree(model, shapes, device)


def _tree(module: Any, shapes: dict[Any, tuple[int, ...]], device: MeshDevice | None) -> DotAccessDict:
    from torch import nn

    for layer, (kind, fields) in _LAYERS.items():
        if isinstance(module, getattr(nn, layer)) and len(shapes.get(module, ())) == 4:
            return _described(kind({field: getattr(module, field) for field in fields}), shapes[module], device)
    tree, below = DotAccessDict(), functools.partial(_tree, shapes=shapes, device=device)
    for name, child in module.named_children():
        if any(each in shapes for each in child.modules()):
            tree.update({key: below(child) for key in ([name, int(name)] if name.isdigit() else [name])})
    return tree


def _described(args: ModuleArgs, shape: tuple[int, ...], device: MeshDevice | None) -> ModuleArgs:
    args.update(batch_size=shape[0], input_height=shape[2], input_width=shape[3], dtype=DataType.BFLOAT16)
    if isinstance(args, MaxPool2dArgs):
        args.update(input_channels=shape[1])
    elif not isinstance(args, GroupNormArgs):
        args.update(math_fidelity=MathFidelity.HiFi4, weights_dtype=DataType.BFLOAT16, device=device)
        args.update(use_1d_systolic_array=True, enable_auto_formatting=False)
        args.update(conv_blocking_and_parallelization_config_override={})
    return args
