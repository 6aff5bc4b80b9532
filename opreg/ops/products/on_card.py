"""A matmul's values under card arithmetic, from the programs that its steps ran."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.api import Run
from opreg.ops.products.programs import MatmulConfig
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Left, Operand
from opreg.tensor import Array, DataType, Held


def config_of(runs: Sequence[Run]) -> MatmulConfig:
    return next(run.config for run in runs if type(run.config) is MatmulConfig)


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
    return pack(engine.apply(activation, engine.linear(a, b, bias, config.blocks)), dtype)
