"""The sizes that each convolution and pool of a model sees, which TT-NN's ops must be told."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from opreg.device import MeshDevice
from opreg.ops.preprocessing.dot_access import DotAccessDict, ModuleArgs
from opreg.ops.rules.compute_config import MathFidelity
from opreg.tensor import DataType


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
    """Call `run_model(model)`, and give a tree of the modules that ran, with their `ModuleArgs`.

    As in TT-NN, a module is found under the one that called it, so the layers of a `ModuleList` are `args[0]` and so
    on. It is also found at its path in the model: `args.layers[0]`.
    """
    if run_model is None:
        return None
    import torch

    names = {module: path.rpartition(".")[2] for path, module in model.named_modules()}
    nodes: dict[Any, DotAccessDict] = {}
    callers = [DotAccessDict()]

    def enter(module: Any, inputs: tuple[Any, ...]) -> None:
        nodes[module] = node = _node(module, tuple(getattr(inputs[0], "shape", ())) if inputs else (), device)
        callers[-1].update(dict.fromkeys(_keys(names[module]), node))
        callers.append(DotAccessDict() if isinstance(node, ModuleArgs) else node)

    def leave(*_: object) -> None:
        callers.pop()

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        run_model(model)
    return _with_paths(model, nodes)


def _keys(name: str) -> list[str | int]:
    return [name, int(name)] if name.isdigit() else [name]


def _node(module: Any, shape: tuple[int, ...], device: MeshDevice | None) -> DotAccessDict:
    from torch import nn

    for layer, (kind, fields) in _LAYERS.items():
        if isinstance(module, getattr(nn, layer)) and len(shape) >= 2:
            return _described(kind({field: getattr(module, field) for field in fields}), shape, device)
    return DotAccessDict()


def _with_paths(module: Any, nodes: dict[Any, DotAccessDict]) -> DotAccessDict:
    node = nodes.get(module, DotAccessDict())
    for name, child in () if isinstance(node, ModuleArgs) else module.named_children():
        if any(each in nodes for each in child.modules()):
            below = _with_paths(child, nodes)
            node.update({key: below for key in _keys(name) if key not in node})
    return node


def _described(args: ModuleArgs, shape: tuple[int, ...], device: MeshDevice | None) -> ModuleArgs:
    args.update(batch_size=shape[0], input_height=shape[-2], input_width=shape[-1], dtype=DataType.BFLOAT16)
    if isinstance(args, MaxPool2dArgs):
        args.update(input_channels=shape[1])
    elif not isinstance(args, GroupNormArgs):
        args.update(math_fidelity=MathFidelity.HiFi4, weights_dtype=DataType.BFLOAT16, device=device)
        args.update(use_1d_systolic_array=True, enable_auto_formatting=False)
        args.update(conv_blocking_and_parallelization_config_override={})
    return args
