"""How the card multiplies matrices. Matmul, convolution and attention all come here.

The matrix unit multiplies parts of the operands' mantissas in up to four phases. The phases of one fidelity add up to
one ordinary product of operands with their low bits cleared, or two for HiFi3:

    arithmetic = card_arithmetic(compute_kernel_config, a.dtype, b.dtype)  # in the op's rule
    return Plan(spec, arithmetic.multiply, "product")
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opreg.calls import thread
from opreg.config import CONFIG
from opreg.ops.rules.checks import hint, require_tiled
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import ONE_BLOCK, Blocks, Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Left, Masks, Operand, product
from opreg.ops.rules.unfolding import Unfolded
from opreg.tensor import FLOATS, Array, DataType, Held, TensorSpec
from opreg.tensor.formats import round_in_place
from opreg.tensor.packed import widened

ALL_BITS = 23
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
    blocks: Blocks = ONE_BLOCK  # which only card arithmetic heeds

    def bits(self) -> tuple[int, int]:
        """How many mantissa bits of each operand count. `ALL_BITS` where its dtype has no more than that anyway."""
        if thread.is_ideal:
            thread.skipped.append(self)
        if self.fidelity is None or thread.is_ideal:
            return ALL_BITS, ALL_BITS
        unpacked = 10 if self.fp32_dest_acc_en else 7
        left, right = (min(kept, unpacked) for kept in _KEPT[self.fidelity])
        return _effective(left, self.left), _effective(right, self.right)

    def masks(self) -> Masks:
        left, right = self.bits()
        return mask_of(left), mask_of(right)

    @property
    def has_two_parts(self) -> bool:
        is_cut = self.fidelity is MathFidelity.HiFi3 and _effective(_FIRST_LEFT, self.left) != ALL_BITS
        return is_cut and not thread.is_ideal

    @property
    def engine(self) -> Engine:
        """The same, for a `card_kernel`."""
        return Engine(self.fidelity or MathFidelity.HiFi4, self.fp32_dest_acc_en)

    def multiply(self, a: Left, b: Operand) -> Array:
        """`a @ b` as a new float32 array, not yet rounded. Pass a transposed operand as a view, which is read so."""
        if CONFIG.card_arithmetic:
            return self.engine.product(a, b, self.blocks)
        if self.has_two_parts and type(a) is Unfolded:  # windows overlap, so it is the images that are cut in two
            return self.phases(lambda part, b, bits: masked_product(a._replace(values=part), b, bits), a.values, b)
        if self.has_two_parts:
            return self.phases(masked_product, a, b)
        return np.asarray(product(a, b, self.masks()))

    def linear(self, a: Left, b: Operand, bias: Held | None, activation: Activation, dtype: DataType) -> Held:
        """`activation(a @ b + bias)`, for a plan that says `rounded=True`."""
        if CONFIG.card_arithmetic:
            return pack(self.engine.apply(activation, self.engine.linear(a, b, bias, self.blocks)), dtype)
        if self.has_two_parts or not (bias is None or (bias.size,) == bias.shape[-1:] == b.shape[1:][-1:]):
            return finished(self.multiply(a, b), widened(bias), activation, dtype)
        read_as = _BFLOAT16 if activation and dtype.is_block_float else dtype
        return activation.packed(product(a, b, self.masks(), bias, read_as), dtype)

    def written(self, values: Array, dtype: DataType) -> Array:
        """A product's last step in a plan that says `packed=True`, where nothing else would take the packer's part."""
        return pack(values, dtype) if CONFIG.card_arithmetic else values

    def scale(self, values: Array, factors: Array) -> Array:
        """`values * factors`, element by element. The unit reads `values` as it does a matmul's right operand."""
        if CONFIG.card_arithmetic:
            return self.engine.multiply(values, factors)
        return self.phases(lambda a, b, bits: a * truncated(np.asarray(b, np.float32), bits), factors, values)

    def phases(self, product: Callable[[Array, Any, int], Array], a: Left, b: Operand) -> Array:
        """Any product in this arithmetic. `product(a, b, bits)` gets `a` masked, and must keep `bits` of `b`."""
        b = b.astype(np.float32, copy=False) if isinstance(b, np.ndarray) else b
        left, right = self.bits()
        a = truncated(np.asarray(a, np.float32), left)
        if not self.has_two_parts:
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
    return np.asarray(values.view(np.int32) & np.int32(mask_of(bits))).view(np.float32)


def mask_of(bits: int) -> int:
    return -1 << ALL_BITS - bits


def _effective(bits: int, dtype: DataType) -> int:
    return bits if bits < _MANTISSA_BITS.get(dtype, ALL_BITS) else ALL_BITS


def masked_product(a: Left, b: Operand, bits: int) -> Array:
    """`a @ truncated(b, bits)`."""
    return np.asarray(product(a, b, (-1, mask_of(bits))))
