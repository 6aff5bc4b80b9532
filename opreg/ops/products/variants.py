"""The variants of `matmul`: with a scaled term added, with several weights, and with experts of which few are used."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Unpack, cast

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.device import Chip, Kernel, SubDeviceId
from opreg.errors import OpError
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.products.matmul import (
    MatmulKeywords,
    Options,
    ProductKeywords,
    check_hints,
    matmul_arithmetic,
    matmul_golden,
    matmul_options,
    matmul_plan,
    options_of,
    product_shape,
)
from opreg.ops.products.misfits import sparse_misfits
from opreg.ops.products.problem import Division, division_of, problem_of
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.products.programs import OUTPUT, SUMS, blocks_of, matmul_buffers, matmul_program
from opreg.ops.products.steps import Product
from opreg.ops.programs import elementwise
from opreg.ops.rules.arithmetic import require_tiled_floats
from opreg.ops.rules.card_elementwise import binary
from opreg.ops.rules.checks import MATH_FLOATS, hint, number, require_dtype, require_layout, spec_of
from opreg.ops.rules.members import spelled_out
from opreg.ops.rules.placement import output_spec
from opreg.tensor import (
    Array,
    BufferType,
    CoreGrid,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    Tile,
    round_up,
)
from opreg.tensor.packed import widened


@cached_rule
def addmm_plan(
    a: TensorSpec, b: TensorSpec, term: TensorSpec | None, scales: tuple[bool, bool], options: Options, chip: Chip
) -> Plan:
    """`scales` says whether `alpha` and `beta` are other than 1."""
    product = matmul_plan(a, b, None, options, chip)
    shape, arithmetic = product.specs.dims, matmul_arithmetic(a, b, product.specs.dtype, options, chip)
    require_dtype("mat1_tensor", a, MATH_FLOATS)
    require_dtype("mat2_tensor", b, MATH_FLOATS)
    if term is not None:
        require_dtype("input_tensor", term, MATH_FLOATS)
        sizes, given = zip(term.dims[::-1], shape[::-1], strict=False), f"input_tensor has shape {list(term.dims)}"
        if len(term.dims) > len(shape) or any(size not in (1, full) for size, full in sizes):
            raise OpError(f"{given}, and the product has shape {list(shape)}")
        if term.dims != shape or len(shape) != 2:
            card_limit(f"{given}; the card takes a matrix of the product's shape, {list(shape)}")

    def kernel(alpha: float, beta: float, a: Held, b: Held, term: Held | None) -> Array:
        scaled = arithmetic.multiply(a, b).reshape(shape) * np.float32(alpha)
        return scaled if term is None else scaled + np.float32(beta) * widened(term)

    def card_kernel(runs: Sequence[Run], alpha: float, beta: float, a: Held, b: Held, added: Held | None) -> Array:
        y, dtype = cast(Kernel, product.card_kernel)(runs, a, b), product.specs.dtype
        y = binary("multiply", y, dtype, alpha) if scales[0] else y
        if term is None:
            return np.asarray(y)
        return binary("add", y, dtype, binary("multiply", added, term.dtype, beta) if scales[1] else added, term.dtype)

    def steps(card: Card, a: CardTensor, b: CardTensor, term: CardTensor | None) -> CardTensor:
        y = cast(Product, product.steps)(card, a, b)
        if scales[0]:
            elementwise.binary(card, y, None, y, config="multiply")
        if term and scales[1]:
            term = elementwise.binary(card, term, None, config="multiply")
        return elementwise.binary(card, y, term, y, config="add") if term else y

    return Plan(product.specs, kernel, steps, packed=True, card_kernel=card_kernel)


def _addmm_golden(term: Array, a: Array, b: Array, *, alpha: float, beta: float) -> Array:
    return np.asarray(alpha * (a.astype(np.float64) @ b) + (beta * term if beta else 0))


@register_operation("ttnn.addmm", golden=_addmm_golden, pure=True, writes="optional_output_tensor")
@spelled_out
def addmm(
    input_tensor: Tensor,
    mat1_tensor: Tensor,
    mat2_tensor: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    program_config: ProgramConfig | None = None,
    **keywords: Unpack[ProductKeywords],
) -> Tensor:
    """`beta * input_tensor + alpha * (mat1_tensor @ mat2_tensor)`. If `beta` is 0, `input_tensor` is not read."""
    alpha, beta, options = number(alpha, "alpha"), number(beta, "beta"), options_of(keywords, program_config)
    a, b, term = mat1_tensor, mat2_tensor, input_tensor if beta else None
    plan = addmm_plan(a.spec, b.spec, spec_of(term), (alpha != 1, beta != 1), options, device_of([a]).chip)
    if not alpha:
        card_limit("alpha is 0, and the card takes any other number")
    return launch_plan(plan, [a, b, term], out=keywords["optional_output_tensor"], args=[alpha, beta])


@cached_rule
def batched_weights_plan(
    a: TensorSpec, b: TensorSpec, count: int, options: Options, chip: Chip
) -> Plan[list[TensorSpec]]:
    one = matmul_plan(a, b, None, options, chip)
    multiply, product = cast(Kernel, one.kernel), cast(Product, one.steps)

    def steps(card: Card, a: CardTensor, *weights: CardTensor) -> list[CardTensor]:
        if product.given is None or product.given.scheme != "ring":  # only a ring takes several weights at once
            return [product(card, a, b) for b in weights]
        results = [card.allocate(one.specs) for _ in weights]
        card.run(matmul_program(product.problem, product.given, True), [a, *weights], *results)
        return results

    def kernel(a: Held, *weights: Held) -> list[Held]:
        return [multiply(a, b) for b in weights]

    def card_kernel(runs: Sequence[Run], a: Held, *weights: Held) -> list[Held]:
        return [cast(Kernel, one.card_kernel)(runs, a, b) for b in weights]

    return Plan([one.specs] * count, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel)


def _batched_golden(a: Array, weights: Sequence[Array], *, program_config: ProgramConfig | None) -> list[Array]:
    return [matmul_golden(a, b, program_config=program_config) for b in weights]


@register_operation("ttnn.matmul_batched_weights", golden=_batched_golden, pure=True, writes=())
@spelled_out
def matmul_batched_weights(
    input_tensor_a: Tensor, input_tensors_b: Sequence[Tensor], **keywords: Unpack[MatmulKeywords]
) -> list[Tensor]:
    """`ttnn.matmul` of one input with each of several weights of one spec, which the card prefetches.

    The card needs `memory_config`, `program_config` and the speed hints `global_cb` and `sub_device_id`. Of the other
    keywords it takes only `dtype` and `compute_kernel_config`.
    """
    a, weights, options = input_tensor_a, list(input_tensors_b), matmul_options(keywords)
    chip = device_of([a, *weights]).chip
    if len({b.spec for b in weights}) != 1:
        raise OpError(f"input_tensors_b must be tensors of one spec, got {[str(b.spec) for b in weights]}")
    if options.out is not None:
        raise OpError("optional_output_tensor must be None, since there is a result for each weight")
    if options.transpose_a or options.transpose_b or options.activation or options.core_grid or options.output_tile:
        card_limit("the card takes none of transpose_a, transpose_b, activation, core_grid and output_tile here")
    if None in (options.memory_config, options.program_config, keywords["global_cb"], keywords["sub_device_id"]):
        card_limit("the card needs all of memory_config, program_config, global_cb and sub_device_id")
    return launch_plan(batched_weights_plan(a.spec, weights[0].spec, len(weights), options, chip), [a, *weights])


@cached_rule
def sparse_matmul_plan(
    operands: tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec | None, TensorSpec | None],
    nnz: int | None,
    is_a_sparse: bool,
    is_b_sparse: bool,
    options: Options,
    chip: Chip,
) -> Plan:
    a, b, sparsity, indices, bias = operands
    hint("nnz", nnz, int | np.integer)
    hint("core_grid", options.core_grid, CoreGrid)
    require_tiled_floats(input_tensor_a=a, input_tensor_b=b)
    require_layout("sparsity", sparsity, Layout.ROW_MAJOR)
    division = division_of(options.program_config)
    if division.scheme != "columns":
        card_limit("program_config must be a MatmulMultiCoreReuseMultiCast1DProgramConfig with mcast_in0")
    if not (is_a_sparse or is_b_sparse):
        raise OpError("is_input_a_sparse and is_input_b_sparse are both false, and at least one must be true")
    if min(len(a.dims), len(b.dims)) < 2 or set(b.dims[:-3]) - {1}:
        raise OpError(f"the operands must be [A, B, M, K] and [1, E, K, N], got {list(a.dims)} and {list(b.dims)}")
    left, right = a.dims if is_a_sparse else (*a.dims[:-2], *[1] * len(b.dims[2:]), *a.dims[-2:]), b.dims
    if indices is not None:
        _check_indexed(b, indices, bias)
        if nnz is not None or not is_b_sparse:
            raise OpError("indices needs is_input_b_sparse, and no nnz")
        right = (*b.dims[:-3], indices.volume, *b.dims[-2:])
    elif bias is not None:
        raise OpError("bias needs indices")
    shape = product_shape(left, right)
    if is_a_sparse:  # the result has the rank of the operand whose batch `sparsity` describes
        rank = len(right if is_b_sparse else left)
        shape = shape[-rank:] if set(shape[:-rank]) <= {1} else shape
    count, slots = math.prod(shape[:-2]), (1, *shape)[-3]
    if indices is None and (sparsity.volume != count or not 0 <= (nnz or 0) <= count):
        raise OpError(
            f"there are {count} products, so sparsity needs that many elements and nnz may be no more; "
            f"got shape {list(sparsity.dims)} and nnz={nnz}"
        )
    spec = output_spec(a, options.memory_config or MemoryConfig(), shape=shape, dtype=options.dtype)
    spec = options.out or spec.replace(tile=options.output_tile or Tile((a.tile.height, b.tile.width)))
    compact = spec.dims != shape  # the output tensor has room for only the marked products
    if compact and spec.dims != (1, nnz, *shape[-2:]):
        raise OpError(f"optional_output_tensor has shape {list(spec.dims)}, and the result has {list(shape)}")
    arithmetic = matmul_arithmetic(a, b, spec.dtype, options, chip)

    problem = problem_of(a, b, None, spec, MemoryConfig(), options.compute_kernel_config, chip)
    if min(division.in0_block_w, *division.per_core) < 1:
        card_warning("every size in program_config must be at least 1")
        division = Division("columns", None, (1, 1))
    elif misfit := next(sparse_misfits(problem, division), None):
        card_warning(misfit)
    arithmetic = arithmetic._replace(blocks=blocks_of(problem, division))

    def kernel(values: Held, experts: Held, *others: Held | None) -> Array:
        rows, marks, ids, added = map(widened, (values, *others))
        experts = experts.reshape(-1, *experts.shape[-2:])
        chosen = np.arange(slots) % len(experts) if ids is None else ids.ravel()
        if chosen.max(initial=0) >= len(experts):
            raise OpError(f"indices holds {chosen.max()}, and there are {len(experts)} experts")
        used = (np.ones(count, bool) if ids is not None else marks != 0).reshape(-1, slots)
        rows = np.broadcast_to(rows.reshape(left[-len(shape) :]), (*shape[:-1], left[-1]))
        rows = rows.reshape(*used.shape, *left[-2:])
        result = np.zeros((*used.shape, *shape[-2:]), np.float32)
        for slot in np.flatnonzero(used.any(0)):
            result[used[:, slot], slot] = arithmetic.multiply(rows[used[:, slot], slot], experts[chosen[slot]])
        if added is not None:
            result += added.reshape(len(experts), -1, shape[-1])[chosen, :1]
        if compact and used.sum() != nnz:
            raise OpError(f"nnz is {nnz}, and sparsity has {used.sum()} elements that are not zero")
        return arithmetic.written((result[used] if compact else result).reshape(spec.dims), spec.dtype)

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        y = card.allocate(spec)
        if spec.dtype is DataType.BFLOAT4_B:  # its zeros come from the host
            card.allocate(spec)
        else:
            elementwise.unary(card, y, y, config="fill")
        buffers = matmul_buffers(problem, division._replace(scheme="columns", fuse_batch=False))
        buffers[SUMS] = buffers[SUMS] and buffers[OUTPUT]  # TT-NN sizes them by the output's dtype
        is_dram = sparsity.memory_config.buffer_type is BufferType.DRAM
        row = round_up(sparsity.page_bytes, chip.dram_alignment if is_dram else 16)
        buffers |= {"sparsity": row, "sparsity, for the weights": row}
        advice = "in0_block_w, out_block_h and out_block_w of program_config govern their size."
        return card.run(
            Run("product", "SparseMatmulDeviceOperation", buffers, advice=advice, config=division), inputs, y
        )

    return Plan(spec, kernel, steps, packed=True)


def _check_indexed(b: TensorSpec, indices: TensorSpec, bias: TensorSpec | None) -> None:
    experts, width = (1, *b.dims)[-3], b.dims[-1]
    require_layout("indices", indices, Layout.ROW_MAJOR)
    require_dtype("indices", indices, [DataType.UINT16])
    if not indices.dims or not 0 < indices.dims[-1] == indices.volume <= experts:
        raise OpError(f"indices has shape {list(indices.dims)}, and must be one row of 1 to {experts} experts")
    if bias is not None and (bias.dims[-1:], math.prod(bias.dims[:-2])) != ((width,), experts):
        raise OpError(f"bias has shape {list(bias.dims)}, and must be [{experts}, 1, {width}]")


def _sparse_golden(
    a: Array, b: Array, *, sparsity: Array, is_input_a_sparse: bool, indices: Array | None, bias: Array | None
) -> Array:
    left = a if is_input_a_sparse else np.expand_dims(a, tuple(range(-b.ndim, -2)))
    if indices is None:
        dense = left.astype(np.float64) @ b
        return np.where(sparsity.reshape(*dense.shape[:-2], 1, 1) != 0, dense, 0)
    chosen = indices.ravel().astype(np.intp)
    added = 0 if bias is None else bias.reshape(b.shape[-3], -1, b.shape[-1])[chosen, :1]
    return np.asarray(left.astype(np.float64) @ b[..., chosen, :, :] + added)


@register_operation("ttnn.sparse_matmul", golden=_sparse_golden, pure=True, writes="optional_output_tensor")
@spelled_out
def sparse_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    sparsity: Tensor,
    program_config: ProgramConfig,
    nnz: int | None = None,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    indices: Tensor | None = None,
    bias: Tensor | None = None,
    **keywords: Unpack[ProductKeywords],
) -> Tensor:
    """The products with E experts, `[1, E, K, N]`, that `sparsity` marks with a nonzero. The others are zero.

    A dense `[A, B, M, K]` meets every expert and gives `[A, B, 1, E, M, N]`. With `is_input_a_sparse`, `[A, E, M, K]`
    has a matrix for each expert and gives `[A, E, M, N]`. An output tensor of `[1, nnz, M, N]` gets only the marked
    products. With `indices`, the experts that it lists stand in place of all E, each plus its row of `bias`, and
    `sparsity` is not read. `core_grid`, `global_cb` and `sub_device_id` are speed hints.
    """
    check_hints(global_cb, sub_device_id)
    a, b, options = input_tensor_a, input_tensor_b, options_of(keywords, program_config)
    operands = a.spec, b.spec, sparsity.spec, spec_of(indices), spec_of(bias)
    plan = sparse_matmul_plan(operands, nnz, is_input_a_sparse, is_input_b_sparse, options, device_of([a]).chip)
    return launch_plan(plan, [a, b, sparsity, indices, bias], out=keywords["optional_output_tensor"])
