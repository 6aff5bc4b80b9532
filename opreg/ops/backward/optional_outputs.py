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

from opreg.api import (
    Plan,
    cached_rule,
    card_limit,
    device_of,
    launch_plan,
    pending,
    register_operation_with_auto_launch_op,
)
from opreg.ops.backward.derivative import Derivative, golden_of, gradients_plan, specs_and_numbers
from opreg.ops.backward.moreh.operands import Output
from opreg.ops.backward.moreh.products import linear_backward_golden, linear_backward_plan
from opreg.ops.eltwise.chains import Chain
from opreg.ops.rules.checks import specs_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DRAM_MEMORY_CONFIG, MemoryConfig, Tensor, TensorSpec

# 1. One output, always there. The annotation says as much, so there is no hook.


@cached_rule
def copy_plan(x: TensorSpec) -> Plan:
    spec = x.replace(memory_config=DRAM_MEMORY_CONFIG)
    return Plan(
        spec, lambda values: values, Chain("Example(Example(x))", "x", [spec], spec.memory_config), rounded=True
    )


@register_operation_with_auto_launch_op("ttnn.composite_example", golden=lambda x: x, pure=True, writes=())
def composite_example(input_tensor: Tensor) -> Tensor:
    """A copy of the input, in DRAM."""
    return launch_plan(copy_plan(input_tensor.spec), [input_tensor])


# 2. Flags decide which outputs exist.


def _requested_copies(
    input_tensor: Tensor, return_output1: bool = True, return_output2: bool = True
) -> list[Tensor | None]:
    if not (return_output1 or return_output2):
        card_limit("return_output1 and return_output2 are both False; the card needs at least one output")
    spec = copy_plan(input_tensor.spec).specs
    return [pending(spec) if wanted else None for wanted in (return_output1, return_output2)]


@register_operation_with_auto_launch_op(
    "ttnn.composite_example_multiple_return",
    create_async_output_tensors=_requested_copies,
    golden=lambda x, first, second: [x if first else None, x if second else None],
    pure=True,
    writes=(),
)
def composite_example_multiple_return(
    input_tensor: Tensor, return_output1: bool = True, return_output2: bool = True
) -> list[Tensor | None]:
    """Two copies of the input, with `None` for one that is not asked for."""
    # This is the worker already, so the op that it calls runs in place.
    return [composite_example(input_tensor) if wanted else None for wanted in (return_output1, return_output2)]


# 3. The number of slots depends on an argument too, and the caller may supply the memory.

_PRODUCT = Derivative(
    "mul",
    (lambda g, a, b: g * b, lambda g, a, b: g * a),
    ("input_grad", "other_grad"),
    tiled=True,
    allocates_first=True,
)


def _promised(
    plan: Plan[list[TensorSpec | None]], inputs: Sequence[object], out: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """What a hook returns once it has the plan that the body will launch."""
    tensors = [each for each in (*inputs, *out) if isinstance(each, Tensor)]
    device_of(tensors)  # a host tensor would otherwise be found only by the body, on the worker
    return [
        None if spec is None else pending(spec) if tensor is None else tensor
        for spec, tensor in zip(plan.specs, out, strict=False)
    ]


def _mul_bw_outputs(
    grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    (operands, _), out = specs_and_numbers([input_tensor, other_tensor]), [input_grad, other_grad]
    plan = gradients_plan(_PRODUCT, grad_tensor.spec, operands, memory_config, specs_of(out), are_required_outputs)
    return _promised(plan, [grad_tensor, input_tensor, other_tensor], out)


@register_operation_with_auto_launch_op(
    "ttnn.mul_bw",
    create_async_output_tensors=_mul_bw_outputs,
    golden=golden_of(_PRODUCT),
    pure=True,
    writes=_PRODUCT.writes,
)
def mul_bw(
    grad_tensor: Tensor, input_tensor: Tensor, other_tensor: Tensor | float,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None, other_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The gradients of `input_tensor * other_tensor`, with `None` for one that is not required.

    A number has no gradient, and no slot. The gradients are written into `input_grad` and `other_grad`, if given.
    """
    operands, out = [input_tensor, other_tensor], [input_grad, other_grad]
    return _PRODUCT.launch(grad_tensor, operands, memory_config, out, are_required_outputs)


# 4. Outputs of different shapes, and an optional input.

_GRADIENTS = "input_grad", "weight_grad", "bias_grad"


def _linear_backward_outputs(
    output_grad: Tensor, input: Tensor, weight: Tensor,
    *, are_required_outputs: Sequence[bool] = (True, True, True), bias: Tensor | None = None,
    input_grad: Tensor | None = None, weight_grad: Tensor | None = None, bias_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None, weight_grad_memory_config: MemoryConfig | None = None,
    bias_grad_memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:  # fmt: skip
    inputs, out = [output_grad, input, weight, bias], [input_grad, weight_grad, bias_grad]
    configs = [input_grad_memory_config, weight_grad_memory_config, bias_grad_memory_config]
    outputs = tuple(map(Output.of, _GRADIENTS, out, configs))
    plan = linear_backward_plan(specs_of(inputs), are_required_outputs, outputs, compute_kernel_config)
    return _promised(plan, inputs, out)


@register_operation_with_auto_launch_op(
    "ttnn.moreh_linear_backward",
    create_async_output_tensors=_linear_backward_outputs,
    golden=linear_backward_golden,
    pure=True,
    writes=_GRADIENTS,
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
    inputs, out = [output_grad, input, weight, bias], [input_grad, weight_grad, bias_grad]
    configs = [input_grad_memory_config, weight_grad_memory_config, bias_grad_memory_config]
    outputs = tuple(map(Output.of, _GRADIENTS, out, configs))
    plan = linear_backward_plan(specs_of(inputs), are_required_outputs, outputs, compute_kernel_config)
    return launch_plan(plan, inputs[:3], out=out)
