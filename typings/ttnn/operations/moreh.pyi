# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The moreh ops, without their prefix."""

from collections.abc import Sequence
from opreg.ops.backward.moreh.softmax import Strategy
from opreg.ops.rules.statistics import Dim
from opreg.ttnn import DataType
from opreg.ttnn import DeviceComputeKernelConfig
from opreg.ttnn import MemoryConfig
from opreg.ttnn import MeshDevice
from opreg.ttnn import Tensor
from opreg.ttnn.operations.moreh import SoftmaxBackwardOp as SoftmaxBackwardOp
from opreg.ttnn.operations.moreh import (
    SoftmaxBackwardOpParallelizationStrategy as SoftmaxBackwardOpParallelizationStrategy,
)
from opreg.ttnn.operations.moreh import SoftmaxOp as SoftmaxOp
from opreg.ttnn.operations.moreh import SoftmaxOpParallelizationStrategy as SoftmaxOpParallelizationStrategy

def abs(
    input: Tensor,
    p: float,
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`abs(input) ** p`."""

def adam(
    param_in: Tensor,
    grad: Tensor,
    exp_avg_in: Tensor,
    exp_avg_sq_in: Tensor,
    *,
    lr: float = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-08,
    weight_decay: float = 0.0,
    step: int = 0,
    amsgrad: bool = False,
    max_exp_avg_sq_in: Tensor | None = None,
    param_out: Tensor | None = None,
    exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None,
    max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's Adam: `[param, exp_avg, exp_avg_sq, max_exp_avg_sq]`, the last only with `amsgrad`.

    The first `step` is 1. At TT-NN's default of 0 the bias correction divides by zero.
    """

def adamw(
    param_in: Tensor,
    grad: Tensor,
    exp_avg_in: Tensor,
    exp_avg_sq_in: Tensor,
    lr: float = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-08,
    weight_decay: float = 0.01,
    step: int = 0,
    amsgrad: bool = False,
    *,
    max_exp_avg_sq_in: Tensor | None = None,
    param_out: Tensor | None = None,
    exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None,
    max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's AdamW, which is `moreh_adam` with the decay applied to the parameter itself."""

def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    device: MeshDevice | None = None,
    *,
    output: Tensor | None = None,
    untilize_out: bool = False,
    dtype: DataType = ...,
    memory_config: MemoryConfig = ...,
) -> Tensor:
    """A range on `device`, with any real step: one tiled row, or with `untilize_out` a row-major vector."""

def bmm(
    input: Tensor,
    mat2: Tensor,
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ mat2`, for each matrix of a batch."""

def bmm_backward(
    output_grad: Tensor,
    input: Tensor,
    mat2: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    input_grad: Tensor | None = None,
    mat2_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    mat2_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input @ mat2`, in the tensors given for them."""

def clip_grad_norm(
    inputs: Sequence[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    *,
    total_norm: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Scale `inputs` in place so that their joint norm is at most `max_norm`, and return the norm that they had.

    The error that `error_if_nonfinite` asks for is the worker's, so it is raised where a result is read.
    """

def cumsum(
    input: Tensor, dim: int, *, output: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The running sum along `dim`."""

def cumsum_backward(
    output_grad: Tensor, dim: int, *, input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The gradient of a running sum, which is the running sum from the far end."""

def dot(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    output: Tensor | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The dot product of two tensors of shape `[1, 1, 1, n]`, with shape `[1, 1, 1, 1]`."""

def dot_backward(
    output_grad: Tensor,
    input: Tensor,
    other: Tensor,
    *,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of a dot product that tensors are given for, and `None` for the others."""

def fold(
    input: Tensor,
    output: Tensor | None = None,
    output_size: Sequence[int] | None = None,
    kernel_size: Sequence[int] | None = None,
    dilation: Sequence[int] = ...,
    padding: Sequence[int] = ...,
    stride: Sequence[int] = ...,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Add sliding patches into an image, as PyTorch's `fold` does. `output_size` and `kernel_size` are required."""

def getitem(
    input: Tensor,
    index_tensors: Sequence[Tensor],
    index_dims: Sequence[int],
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Index consecutive dimensions by vectors of one length, as NumPy does.

    They become one dimension of that length. In tile layout the rank is kept, with 1 for all but the last of them.
    """

def group_norm(
    input: Tensor,
    num_groups: int,
    eps: float = 1e-05,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    are_required_outputs: Sequence[bool] = ...,
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    mean_memory_config: MemoryConfig | None = None,
    rstd_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """Normalise each group of channels of an NCHW tensor: `[output, mean, rstd]`.

    The output is always there. A statistic is `None` unless it is required or a tensor is given for it.
    """

def group_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    num_groups: int,
    *,
    are_required_outputs: Sequence[bool] = ...,
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    gamma_grad_memory_config: MemoryConfig | None = None,
    beta_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of the input, gamma and beta, with `None` for one that is not required."""

def layer_norm(
    input: Tensor,
    normalized_dims: int,
    eps: float = 1e-05,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """Normalise over the last `normalized_dims` dimensions: `[output, mean, rstd]`.

    The mean and the reciprocal standard deviation are `None` unless tensors are given for them.
    """

def layer_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    normalized_dims: int,
    *,
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of the input, gamma and beta that tensors are given for, and `None` for the others."""

def linear(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ weight.T + bias`. The weight has a row for each output feature, as in PyTorch."""

def linear_backward(
    output_grad: Tensor,
    input: Tensor,
    weight: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    bias: Tensor | None = None,
    input_grad: Tensor | None = None,
    weight_grad: Tensor | None = None,
    bias_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    weight_grad_memory_config: MemoryConfig | None = None,
    bias_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of `input @ weight.T + bias` for those three, with `None` for one that is not required.

    The card needs each required gradient to be preallocated. In lenient mode a missing one is allocated.
    """

def logsoftmax(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def logsoftmax_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def matmul(
    input: Tensor,
    other: Tensor,
    *,
    transpose_input: bool = False,
    transpose_other: bool = False,
    output: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ other + bias`, with broadcast batches. Two operands of shape `[1, 1, 1, n]` give their dot product."""

def matmul_backward(
    output_grad: Tensor,
    input_a: Tensor,
    input_b: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_a @ input_b`, summed over broadcast batches, in the tensors given for them."""

def mean(
    input: Tensor,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    divisor: int | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The mean over `dim`. The last two dimensions are kept even without `keepdim`."""

def mean_backward(
    output_grad: Tensor,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad_shape: Sequence[int] | None = None,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a mean, in `input_grad_shape` or `input_grad`. `output_grad` may be of either `keepdim`."""

def nll_loss(
    input_tensor: Tensor,
    target_tensor: Tensor,
    reduction: str,
    *,
    weight_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    output_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The loss of log-probabilities, with a `reduction` of `"none"`, `"sum"` or `"mean"`.

    A mean writes its total weight into `divisor_tensor`, for the backward. `compute_kernel_config` is a speed hint.
    """

def nll_loss_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    reduction_mean: bool,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a summed or mean loss, written into `input_grad_tensor`. The two configs are speed hints."""

def nll_loss_unreduced_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a loss for each sample, written into `input_grad_tensor`. The two configs are speed hints."""

def norm(
    input: Tensor,
    p: float,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The vector `p`-norm over `dim`. The last two dimensions are kept even without `keepdim`."""

def norm_backward(
    input: Tensor,
    output: Tensor,
    output_grad: Tensor,
    p: float,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a `p`-norm, from its input and output. The output and its gradient may be of either `keepdim`."""

def sgd(
    param_in: Tensor,
    grad: Tensor,
    momentum_buffer_in: Tensor | None = None,
    param_out: Tensor | None = None,
    momentum_buffer_out: Tensor | None = None,
    lr: float = 0.001,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    *,
    momentum_initialized: bool,
    param_out_memory_config: MemoryConfig | None = None,
    momentum_buffer_out_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's SGD: `[param, momentum_buffer]`. With no `momentum` the buffer is `None`."""

def softmax(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def softmax_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def softmin(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def softmin_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def sum(
    input: Tensor,
    dim: Dim = None,
    *,
    keepdim: bool = False,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The sum over `dim`. The last two dimensions are kept even without `keepdim`."""

def sum_backward(
    output_grad: Tensor,
    *,
    input: Tensor | None = None,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a sum, in the shape of `input` or `input_grad`. `output_grad` may be of either `keepdim`."""
