"""Worked examples of optional outputs, from the simplest to the fullest.

Each op's whole body runs on the worker, and a call returns before it has. The caller must still learn at once which
outputs exist, and that is the job of the hook. It takes exactly the op's arguments, on the caller's thread, and

- refuses a bad call, so that the error is raised at the line that made it;
- returns `None` in the slot of each absent output;
- returns `pending(spec)` for each new output, whose shape can then be read without waiting;
- returns the caller's own tensor for each output that is preallocated.

The body's result is checked against the hook's, slot by slot.
"""

from __future__ import annotations

from collections.abc import Sequence

from opreg.api import card_limit, device_of, launch_op, pending, register_operation_with_auto_launch_op
from opreg.ops.backward.derivative import Derivative, require_some
from opreg.ops.backward.moreh.products import launch_gradients, linear_backward_golden, linear_gradient_specs
from opreg.ops.rules import checks
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DRAM_MEMORY_CONFIG, MemoryConfig, Tensor, TensorSpec

# 1. One output, always there. The annotation says as much, so there is no hook.


def _in_dram(tensor: Tensor) -> TensorSpec:
    return tensor.spec.replace(memory_config=DRAM_MEMORY_CONFIG)


@register_operation_with_auto_launch_op("ttnn.composite_example", golden=lambda x: x, pure=True)
def composite_example(input_tensor: Tensor) -> Tensor:
    """A copy of the input, in DRAM."""
    return launch_op(lambda x: x, [input_tensor], _in_dram(input_tensor), rounded=True)


# 2. Flags decide which outputs exist.


def _requested_copies(
    input_tensor: Tensor, return_output1: bool = True, return_output2: bool = True
) -> list[Tensor | None]:
    if not (return_output1 or return_output2):
        card_limit("return_output1 and return_output2 are both False; the card needs at least one output")
    return [pending(_in_dram(input_tensor)) if wanted else None for wanted in (return_output1, return_output2)]


@register_operation_with_auto_launch_op(
    "ttnn.composite_example_multiple_return",
    create_async_output_tensors=_requested_copies,
    golden=lambda x, first, second: [x if first else None, x if second else None],
    pure=True,
)
def composite_example_multiple_return(
    input_tensor: Tensor, return_output1: bool = True, return_output2: bool = True
) -> list[Tensor | None]:
    """Two copies of the input, with `None` for one that is not asked for."""
    # This is the worker already, so the op that it calls runs in place.
    return [composite_example(input_tensor) if wanted else None for wanted in (return_output1, return_output2)]


# 3. The number of slots depends on an argument too, and the caller may supply the memory.

_PRODUCT = Derivative(lambda g, a, b: g * b, lambda g, a, b: g * a, tiled=True)


def _promised(specs: Sequence[TensorSpec | None], preallocated: Sequence[Tensor | None]) -> list[Tensor | None]:
    """What a hook returns once it has each output's spec, which is `None` for an absent one."""
    return [
        None if spec is None else pending(spec) if tensor is None else tensor
        for spec, tensor in zip(specs, preallocated, strict=False)
    ]


def _mul_bw_outputs(
    grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    required, out = require_some(are_required_outputs), {"input_grad": input_grad, "other_grad": other_grad}
    specs = _PRODUCT.specs(grad_tensor, [input_tensor, other_tensor], memory_config, required, out)
    _require_one_device(grad_tensor, input_tensor, other_tensor, input_grad, other_grad)
    return _promised(specs, [input_grad, other_grad])


@register_operation_with_auto_launch_op(
    "ttnn.mul_bw", create_async_output_tensors=_mul_bw_outputs, golden=_PRODUCT.golden, pure=True
)
def mul_bw(
    grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of `input_tensor * other_tensor`, with `None` for one that is not required.

    A number has no gradient, and no slot. The gradients are written into `input_grad` and `other_grad`, if given.
    """
    out = {"input_grad": input_grad, "other_grad": other_grad}
    return _PRODUCT.launch(grad_tensor, [input_tensor, other_tensor], memory_config, are_required_outputs, out)


# 4. Outputs of different shapes, and an optional input.


def _linear_backward_outputs(
    output_grad: Tensor, input: Tensor, weight: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True, True), bias: Tensor | None = None,
    input_grad: Tensor | None = None, weight_grad: Tensor | None = None, bias_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None, weight_grad_memory_config: MemoryConfig | None = None,
    bias_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    out = [input_grad, weight_grad, bias_grad]
    configs = [input_grad_memory_config, weight_grad_memory_config, bias_grad_memory_config]
    specs = linear_gradient_specs(output_grad, input, weight, bias, are_required_outputs, out, configs)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    _require_one_device(output_grad, input, weight, bias, *out)
    return _promised(specs, out)


@register_operation_with_auto_launch_op(
    "ttnn.moreh_linear_backward",
    create_async_output_tensors=_linear_backward_outputs,
    golden=linear_backward_golden,
    pure=True,
)
def moreh_linear_backward(
    output_grad: Tensor, input: Tensor, weight: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True, True), bias: Tensor | None = None,
    input_grad: Tensor | None = None, weight_grad: Tensor | None = None, bias_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None, weight_grad_memory_config: MemoryConfig | None = None,
    bias_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of `input @ weight.T + bias` for those three, with `None` for one that is not required.

    The card needs each required gradient to be preallocated. In lenient mode a missing one is allocated.
    """
    out = [input_grad, weight_grad, bias_grad]
    configs = [input_grad_memory_config, weight_grad_memory_config, bias_grad_memory_config]
    specs = linear_gradient_specs(output_grad, input, weight, bias, are_required_outputs, out, configs)
    return launch_gradients(output_grad, input, weight, specs, out, compute_kernel_config, transposed=True)


def _require_one_device(*arguments: object) -> None:
    """A host tensor would otherwise be found only by the body, on the worker."""
    device_of([each for each in arguments if isinstance(each, Tensor)])
