"""A matmul's values under card arithmetic, from the programs that its steps ran."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import Run
from opreg.ops.products.programs import MatmulConfig
from opreg.ops.products.steps import Product
from opreg.ops.rules import card_elementwise
from opreg.ops.rules.engine import ONE_BLOCK, Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Left, Operand
from opreg.tensor import TILE_SIZE, Array, DataType, Held


def config_of(runs: Sequence[Run]) -> MatmulConfig:
    return next(run.config for run in runs if type(run.config) is MatmulConfig)


def matmul(runs: Sequence[Run], product: Product, engine: Engine, a: Operand, b: Operand, bias: Held | None) -> Array:
    """The product's program, and then those for a bias and an activation that it does not fuse."""
    config, problem, dtype = config_of(runs), product.problem, product.result.dtype
    if problem.transpose_a and problem.a.dtype.is_block_float:  # it is packed anew, in other blocks
        a = pack(np.asarray(a), problem.a.dtype)
    if problem.transpose_b and problem.b.dtype.is_block_float and not config.transpose_b:
        b = pack(np.asarray(b), problem.b.dtype)
    y = linear(config, engine, a, b, bias if config.has_bias else None, product.fused_activation, dtype)
    if bias is not None and problem.bias and not config.has_bias:
        y = card_elementwise.binary("add", y, dtype, bias, problem.bias.dtype)
    if product.activation and not product.core_grid:
        y = card_elementwise.unary(product.activation, y, dtype)
    return y


def linear(
    config: MatmulConfig,
    engine: Engine,
    a: Left,
    b: Operand,
    bias: Held | None,
    activation: Activation,
    dtype: DataType,
) -> Array:
    """What the matmul program writes. `bias` and `activation` are those that it fuses."""
    if config.division.scheme == "ring" and len(b.shape) > 1:
        sums = _in_ring(config, engine, np.asarray(a), np.asarray(b))
        sums = sums if bias is None else engine.add(sums, bias)
    else:
        sums = engine.linear(a, b, bias, config.blocks)
    return pack(engine.apply(activation.in_matmul, sums), dtype)


def _in_ring(config: MatmulConfig, engine: Engine, a: Array, b: Array) -> Array:
    """Each core makes some columns. It starts from its own block of `a`, and goes round the others'."""
    depth, width, parts = config.blocks.tiles * TILE_SIZE, config.division.per_core[1] * TILE_SIZE, []
    stays_in_registers = config.division.per_core == config.division.subblock
    padding = [(0, 0)] * max(a.ndim, b.ndim) + [(0, -a.shape[-1] % depth)]
    a, b = np.pad(a, padding[-a.ndim :]), np.pad(b.mT, padding[-b.ndim :]).mT
    for core, edge in enumerate(range(0, b.shape[-1], width)):
        start = min(core * depth, a.shape[-1])
        turned = np.roll(a, -start, -1), np.roll(b[..., edge : edge + width], -start, -2)
        parts.append(engine.product(*turned, ONE_BLOCK if stays_in_registers else config.blocks))
    return np.concatenate(parts, -1)
