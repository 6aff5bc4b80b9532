"""How the card multiplies matrices. Matmul, convolution and attention all come here.

The matrix unit multiplies parts of the operands' mantissas in up to four phases. The phases of one fidelity add up to
one ordinary product of operands with their low bits cleared, or two for HiFi3, so BLAS can do the work:

    arithmetic = card_arithmetic(compute_kernel_config, a.dtype, b.dtype)  # in the op's rule
    return Plan(spec, arithmetic.multiply, "product")
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opreg import tuned
from opreg.config import CONFIG
from opreg.ops.rules.checks import hint, require_tiled
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.weights import derived, is_stored
from opreg.tensor import FLOATS, Array, DataType, TensorSpec
from opreg.tensor.formats import round_in_place

ALL_BITS = 23
# A product of a few rows waits on memory, so a 16-bit copy of a large weight beats BLAS. The very largest, such as a
# vocabulary's, go without one to keep host memory down.
FEW_ROWS, LARGE_WEIGHT, HUGE_WEIGHT = 8, 1 << 18, 1 << 24
_BFLOAT16 = DataType.BFLOAT16
_MANTISSA_BITS = {DataType.BFLOAT16: 7, DataType.BFLOAT8_B: 6, DataType.BFLOAT4_B: 2}

# The mantissa bits of the left and right operand that the first phase reads, and that all four do.
_FIRST_LEFT, _FIRST_RIGHT = 6, 4
_KEPT = {
    MathFidelity.LoFi: (_FIRST_LEFT, _FIRST_RIGHT),
    MathFidelity.HiFi2: (_FIRST_LEFT, 9),
    MathFidelity.HiFi3: (10, 9),
    MathFidelity.HiFi4: (10, 9),
}


class Arithmetic(NamedTuple):
    """Everything that decides a product's values. `left` and `right` are the dtypes whose values the operands hold."""

    fidelity: MathFidelity | None  # None: exact
    fp32_dest_acc_en: bool
    left: DataType
    right: DataType

    def bits(self) -> tuple[int, int]:
        """How many mantissa bits of each operand count. `ALL_BITS` where its dtype has no more than that anyway."""
        if self.fidelity is None:
            return ALL_BITS, ALL_BITS
        unpacked = 10 if self.fp32_dest_acc_en else 7
        left, right = (min(kept, unpacked) for kept in _KEPT[self.fidelity])
        return _effective(left, self.left), _effective(right, self.right)

    def multiply(self, a: Array, b: Array) -> Array:
        """`a @ b` as a new float32 array, not yet rounded. Pass a transposed operand as a view: BLAS reads it so."""
        return self.phases(lambda a, b, bits: masked_product(a, b, bits, self.right), a, b)

    def scale(self, values: Array, factors: Array) -> Array:
        """`values * factors`, element by element. The unit reads `values` as it does a matmul's right operand."""
        return self.phases(lambda a, b, bits: a * truncated(b, bits), factors, values)

    def phases(self, product: Callable[[Array, Array, int], Array], a: Array, b: Array) -> Array:
        """Any product in this arithmetic. `product(a, b, bits)` gets `a` masked, and must keep `bits` of `b`."""
        a, b = a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)
        left, right = self.bits()
        a = truncated(a, left)
        if self.fidelity is not MathFidelity.HiFi3 or _effective(_FIRST_LEFT, self.left) == ALL_BITS:
            return product(a, b, right)
        high = truncated(a, _FIRST_LEFT)
        result = product(high, b, right)
        # An infinity is all in the first product; in the second it would meet a zero and make NaN.
        with np.errstate(invalid="ignore"):
            rest = product(a - high, b, _effective(_FIRST_RIGHT, self.right))
        return np.asarray(np.add(result, rest, out=result, where=np.isfinite(result)))


def require_tiled_floats(**operands: TensorSpec | None) -> None:
    """The matrix unit reads only tiles of floats."""
    for name, spec in operands.items():
        if spec is not None:
            require_tiled(name, spec, FLOATS)


def card_arithmetic(
    config: DeviceComputeKernelConfig | None,
    left: DataType,
    right: DataType,
    fidelity: MathFidelity = MathFidelity.HiFi2,
    fp32_dest_acc_en: bool = False,
) -> Arithmetic:
    """The arithmetic that a call asks for. The last two arguments are the op's defaults."""
    if config is not None:
        hint("compute_kernel_config", config, DeviceComputeKernelConfig)
        fp32_dest_acc_en = bool(config.fp32_dest_acc_en)
        if config.math_fidelity is not MathFidelity.Invalid:
            fidelity = config.math_fidelity
    return Arithmetic(None if CONFIG.exact else fidelity, fp32_dest_acc_en, left, right)


def finished(product: Array, bias: Array | None, activation: Activation, dtype: DataType) -> Array:
    """`activation(product + bias)`, reusing the memory of `product`. Its plan may say `rounded=True`."""
    if bias is not None and dtype is _BFLOAT16 and product.ndim and bias.size == product.shape[-1] > 0:
        bias = bias.astype(np.float32, copy=False)
        if bias.shape[-1:] == product.shape[-1:] and product.flags.c_contiguous:
            rows, row = product.reshape(-1, bias.size), bias.reshape(-1)
            tuned.threads.split(lambda i, j: tuned.products.add_bias_bfloat16(rows[i:j], row), len(rows), rows.size)
            return activation(product, dtype)
    if bias is not None:
        product = np.add(product, bias, dtype=np.float32)
    product = np.asarray(activation(product, dtype), order="C")
    if dtype is _BFLOAT16 and not activation:
        round_in_place(product, dtype)
    return product


def truncated(values: Array, bits: int) -> Array:
    """Float32 `values` with only the highest `bits` of each mantissa."""
    if bits == ALL_BITS:
        return values
    return np.asarray(values.view(np.uint32) & _mask(bits)).view(np.float32)


def _mask(bits: int) -> np.uint32:
    return np.uint32(0xFFFFFFFF << ALL_BITS - bits & 0xFFFFFFFF)


def _effective(bits: int, dtype: DataType) -> int:
    return bits if bits < _MANTISSA_BITS.get(dtype, ALL_BITS) else ALL_BITS


def masked_product(a: Array, b: Array, bits: int, dtype: DataType) -> Array:
    """`a @ truncated(b, bits)`, where `b` holds values of `dtype`."""
    if b.ndim < 2 or a.ndim < 2 or math.prod(b.shape[:-2]) != 1:
        return np.asarray(np.matmul(a, truncated(b, bits)))
    # One matrix on the right, most likely a weight: the whole batch is one BLAS call.
    shape = (*(1,) * (b.ndim - a.ndim), *a.shape[:-1], b.shape[-1])
    rows, matrix = a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b.reshape(b.shape[-2:])
    is_narrow = bits <= 7 or dtype in _MANTISSA_BITS
    if len(rows) <= FEW_ROWS and LARGE_WEIGHT <= matrix.size <= HUGE_WEIGHT and is_narrow and is_stored(matrix):
        pairs = derived(matrix, tuned.products.as_pairs, _mask(bits))
        return tuned.products.multiply_by_pairs(rows, pairs, shape[-1]).reshape(shape)
    if bits != ALL_BITS:
        matrix = derived(matrix, truncated, bits)
    return np.asarray(rows @ matrix).reshape(shape)
