"""A core's compute engine, for a plan's `card_kernel`: each method is one step that the card's own kernels take.

Operands are arrays that hold values of their dtypes. A step leaves its result in the engine's registers, which are
bfloat16, or float32 with `fp32_dest_acc_en`. `pack` writes registers out in a dtype:

    engine = engine_of(compute_kernel_config, MathFidelity.HiFi4)
    squares = pack(engine.multiply(x, x), x_dtype)
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opreg import tuned
from opreg.config import CONFIG
from opreg.ops.rules import card_functions
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Left, Operand, layout_of
from opreg.ops.rules.unfolding import Unfolded
from opreg.tensor import Array, DataType, Held, Packed, ceil_div
from opreg.tensor.packed import dense, rows_alike, rows_of
from opreg.tensor.packer import pack

__all__ = ["Blocks", "Engine", "engine_of", "pack"]


class Blocks(NamedTuple):
    """How a product's sums wait in L1 between blocks of its inner dimension."""

    tiles: int = 1 << 24  # in a block
    dtype: DataType = DataType.FLOAT32
    packer_l1_acc: bool = False  # each block starts from zero, and the packer adds it; or else from the sums so far
    is_left_in_l1: bool = False  # so too the last; or else that one starts from the sums, and stays in the registers


ONE_BLOCK = Blocks()


class Engine(NamedTuple):
    """What a compute config asks of a core."""

    fidelity: MathFidelity = MathFidelity.HiFi4
    fp32_dest_acc_en: bool = False
    math_approx_mode: bool = False

    @property
    def dtype(self) -> DataType:
        """That of the registers."""
        return DataType.FLOAT32 if self.fp32_dest_acc_en else DataType.BFLOAT16

    def unpack(self, x: ArrayLike | Packed) -> Array:
        """`x` copied to the registers by way of the matrix unit, which keeps 10 bits of mantissa, or else 7."""
        words = np.asarray(x, np.float32).view(np.int32)
        return np.asarray(words & np.int32(-0x2000 if self.fp32_dest_acc_en else -0x10000)).view(np.float32)

    def add(self, a: ArrayLike | Packed, b: ArrayLike | Packed, onto: ArrayLike = 0) -> Array:
        """`onto + (a + b)` on the matrix unit, with broadcasting. `onto` is what the registers hold."""
        return self._combined(tuned.matrix_unit.ADD, a, b, onto)

    def subtract(self, a: ArrayLike | Packed, b: ArrayLike | Packed, onto: ArrayLike = 0) -> Array:
        return self.add(a, np.negative(b, dtype=np.float32), onto)

    def multiply(self, a: ArrayLike | Packed, b: ArrayLike | Packed, onto: ArrayLike = 0) -> Array:
        """`onto + a * b`. A low fidelity reads less of `a` than of `b`."""
        return self._combined(tuned.matrix_unit.MULTIPLY, a, b, onto)

    def product(self, a: Left, b: Operand, blocks: Blocks = ONE_BLOCK, onto: ArrayLike = 0, run: int = 32) -> Array:
        """`onto + a @ b`. Each phase takes `run` terms: a tile's 32 in a matmul, and a face's 16 in a reduction."""
        if type(a) is Unfolded and a.groups > 1:
            columns = np.asarray(b).reshape(b.shape[0], a.groups, -1).swapaxes(0, 1)
            return self.product(np.asarray(a), columns, blocks, onto, run).swapaxes(0, 1).reshape(a.shape[0], -1)
        dims, rows, firsts = layout_of(a.shape, b.shape)
        out, loops = np.full(dims, onto, np.float32), tuned.card_products
        if out.size and a.shape[-1]:
            left, right = dense(a), dense(b) if len(b.shape) > 1 else dense(np.asarray(b)[:, None])
            width, waiting = right.shape[-1], loops.Blocks(blocks.tiles, blocks.dtype.bits, *map(int, blocks[2:]))
            items = len(firsts) * ceil_div(rows, loops.HEIGHT) * ceil_div(width, loops.WIDTH)
            operands, team = (rows_of(left), rows_of(right), rows_of(out, width)), out.size * a.shape[-1]
            loops.multiply(
                *operands, firsts, rows, run // 16, waiting, self._unit(), 0, items, tuned.threads.team_for(team)
            )
        return out

    def linear(self, a: Left, b: Operand, bias: Held | None, blocks: Blocks = ONE_BLOCK) -> Array:
        """`a @ b + bias`. With a bias the finished sums pass through L1."""
        if bias is not None:
            return self.add(self.product(a, b, blocks._replace(is_left_in_l1=True)), bias)
        sums = self.product(a, b, blocks)
        return self.unpack(sums) if blocks.is_left_in_l1 else sums

    def apply(self, activation: Activation, x: Held) -> Array:
        """Functions of the registers, on the vector unit, which stores its result after each."""
        registers = np.asarray(x)
        for step in activation:
            registers = card_functions.apply(self, step, registers)
        return registers

    def _combined(self, operation: int, a: Any, b: Any, onto: Any) -> Array:
        dims = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in (a, b, onto)))
        out = np.full(dims or 1, onto, np.float32)
        if out.size:
            operands = [_spread(each, out.shape) for each in (a, b)]
            (x, y, held), count = rows_alike(*operands, out)
            tuned.matrix_unit.combine(
                operation, x, y, held, self._unit(), 0, count, tuned.threads.team_for(4 * out.size)
            )
        return out.reshape(dims)

    def _unit(self) -> Any:
        return tuned.matrix_unit.Unit(self.fidelity.value or 1, +self.fp32_dest_acc_en, +(CONFIG.arch == "wormhole"))


def engine_of(
    config: DeviceComputeKernelConfig | None,
    fidelity: MathFidelity = MathFidelity.HiFi4,
    fp32_dest_acc_en: bool = False,
    math_approx_mode: bool = False,
) -> Engine:
    """The engine that a call asks for. The other arguments are the op's defaults."""
    if config is None:
        return Engine(fidelity, fp32_dest_acc_en, math_approx_mode)
    fidelity = fidelity if config.math_fidelity is MathFidelity.Invalid else config.math_fidelity
    return Engine(fidelity, bool(config.fp32_dest_acc_en), bool(config.math_approx_mode))


def _spread(values: Any, dims: tuple[int, ...]) -> Held:
    return dense(values if getattr(values, "shape", None) == dims else np.broadcast_to(values, dims))
