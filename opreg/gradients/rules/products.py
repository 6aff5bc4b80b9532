"""Matrix products. A gradient's product has the `compute_kernel_config` of the forward one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.gradients.declaring import derivatives, equivalent
from opreg.gradients.rules.fused import activated
from opreg.gradients.tensors import part, plain, scaled, shaped, stretched, ttnn, working_dtype
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import TILE_SIZE, DataType, Tensor

Config = DeviceComputeKernelConfig | None
PRECISE = DeviceComputeKernelConfig(math_fidelity=MathFidelity.HiFi4)
_HINTS = ["global_cb", "output_tile", "prefetcher_pipes"]


def product(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    config: Config = None,
    dtype: DataType | None = None,
) -> Tensor:
    """`a @ b` for matrices in any batches that broadcast, which a card's do not."""
    a, b, batch = plain(a), plain(b), np.broadcast_shapes(a.spec.dims[:-2], b.spec.dims[:-2])
    a = stretched(a, (*batch, *a.spec.dims[-2:]))
    b = b if math.prod(b.spec.dims[:-2]) == 1 else stretched(b, (*batch, *b.spec.dims[-2:]))
    dtype = dtype or working_dtype(a.dtype)
    return ttnn.matmul(
        a, b, transpose_a=transpose_a, transpose_b=transpose_b, compute_kernel_config=config, dtype=dtype
    )


def _as_matrices(g: Tensor, a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> tuple[Tensor, ...]:
    """A vector is a row on the left, and a column on the right."""
    a = shaped(plain(a), (1, *a.shape) if len(a.shape) == 1 else a.spec.dims)
    b = shaped(plain(b), (*b.shape, 1) if len(b.shape) == 1 else b.spec.dims)
    batch = np.broadcast_shapes(a.spec.dims[:-2], b.spec.dims[:-2])
    return shaped(g, (*batch, a.shape[-1 if transpose_a else -2], b.shape[-2 if transpose_b else -1])), a, b


def _rows(x: Tensor) -> Tensor:
    return shaped(x, (math.prod(x.spec.dims[:-1]), x.shape[-1]))


def _by_left(
    g: Tensor, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool, compute_kernel_config: Config
) -> Tensor:
    g, a, b = _as_matrices(g, a, b, transpose_a, transpose_b)
    if transpose_a:
        return product(b, g, transpose_b, True, compute_kernel_config, working_dtype(a.dtype))
    return product(g, b, False, not transpose_b, compute_kernel_config, working_dtype(a.dtype))


def _by_right(
    g: Tensor, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool, compute_kernel_config: Config
) -> Tensor:
    g, a, b = _as_matrices(g, a, b, transpose_a, transpose_b)
    if math.prod(b.spec.dims[:-2]) == 1 and not transpose_a:  # a weight: one product sums over the batch too
        g, a = _rows(g), _rows(a)
    if transpose_b:
        return product(g, a, True, transpose_a, compute_kernel_config, working_dtype(b.dtype))
    return product(a, g, not transpose_a, False, compute_kernel_config, working_dtype(b.dtype))


def _unfused(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool,
    transpose_b: bool,
    activation: ActivationLike,
    program_config: Any,
    compute_kernel_config: Config,
    result: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    bare = ttnn.matmul(
        plain(a),
        plain(b),
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        compute_kernel_config=compute_kernel_config,
        dtype=working_dtype(result.dtype),
    )
    if bias is not None:
        is_padded_row = bias.spec.dims[-2:-1] == (TILE_SIZE,) and bare.spec.dims[-2:-1] not in ((1,), (TILE_SIZE,))
        bare = bare + (part(plain(bias), -2, 0, 1) if is_padded_row else plain(bias))
    return activated(bare, [getattr(program_config, "fused_activation", None), activation])


derivatives(ttnn.matmul, _by_left, _by_right, ignores=_HINTS, as_given=True)
equivalent(ttnn.linear, ignores=_HINTS, as_given=True)(_unfused)


@equivalent(ttnn.matmul)
def _if_activated(a: Tensor, b: Tensor, *, compute_kernel_config: Config, result: Tensor, **rest: Any) -> Tensor | None:
    if fused_activation([getattr(rest["program_config"], "fused_activation", None), rest["activation"]]):
        return _unfused(a, b, compute_kernel_config=compute_kernel_config, result=result, **rest)
    return None


@equivalent(ttnn.addmm, ignores=_HINTS)
def _addmm(
    term: Tensor, a: Tensor, b: Tensor, *, alpha: float, beta: float, program_config: Any, compute_kernel_config: Config
) -> Tensor:
    if fused_activation(getattr(program_config, "fused_activation", None)):
        raise OpError("there is no gradient with a fused_activation in program_config; leave that out")
    return scaled(product(a, b, config=compute_kernel_config), alpha) + scaled(term, beta)


@equivalent(ttnn.experimental.minimal_matmul, ignores=["config"])
def _minimal_matmul(
    x: Tensor, weight: Tensor, *, bias_tensor: Tensor | None, fused_activation: Any, compute_kernel_config: Config
) -> Tensor:
    if not isinstance(x, Tensor):
        raise OpError("there is no gradient if input_tensor is a list; join it with ttnn.concat")
    weight = shaped(weight, weight.spec.dims[-2:])
    return ttnn.linear(
        x, weight, bias=bias_tensor, activation=fused_activation, compute_kernel_config=compute_kernel_config
    )


@equivalent(ttnn.moreh_matmul, ttnn.moreh_bmm, ttnn.moreh_dot)
def _moreh_matmul(
    a: Tensor,
    b: Tensor,
    *,
    compute_kernel_config: Config,
    transpose_input: bool = False,
    transpose_other: bool = False,
    bias: Tensor | None = None,
) -> Tensor:
    is_dot = not transpose_input and a.spec.dims[:-1] == b.spec.dims[:-1] == (1, 1, 1)
    a, b = (shaped(each, each.shape.to_rank(max(len(each.shape), 2))) for each in (a, b))
    bare = product(a, b, transpose_input, transpose_other or is_dot, compute_kernel_config)
    return bare if bias is None else bare + (part(bias, -2, 0, 1) if len(bias.shape) > 1 else bias)


@equivalent(ttnn.moreh_linear)
def _moreh_linear(x: Tensor, weight: Tensor, *, bias: Tensor | None, compute_kernel_config: Config) -> Tensor:
    return _moreh_matmul(x, weight, compute_kernel_config=compute_kernel_config, transpose_other=True, bias=bias)


equivalent(ttnn.outer)(lambda a, b: shaped(a, (a.spec.volume, 1)) * shaped(b, (1, b.spec.volume)))
