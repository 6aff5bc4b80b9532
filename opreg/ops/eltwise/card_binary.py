"""What the card's ops of two operands share: their limits, their scalars and their in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from opreg.api import card_limit, card_warning
from opreg.calls import thread
from opreg.device import SubDeviceId
from opreg.ops.eltwise.builders import FAST, EltwiseBinary
from opreg.ops.eltwise.interface import Eltwise
from opreg.ops.eltwise.operands import nearest_bfloat16, require_low_rank_broadcast, scalar
from opreg.ops.host.conversion import is_torch
from opreg.ops.rules import checks, placement
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.checks import number
from opreg.ops.rules.mapping import NARROW
from opreg.ops.rules.members import typed_as
from opreg.tensor import TILE_SIZE, Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

_IN_BFLOAT16: dict[f.Formula, f.Formula] = {
    np.multiply: f.card_product,
    np.divide: f.card_quotient,
    f.floor_quotient: lambda a, b: np.floor(f.card_quotient(a, b)),
    f.truncated_quotient: lambda a, b: np.trunc(f.card_quotient(a, b)),
}


@functools.lru_cache(maxsize=1024, typed=True)  # not `cached_rule`, where each new scalar would cost far more
def _packed(value: float, dtype: DataType, function: f.Formula) -> tuple[Any, str | None]:
    """A scalar cut towards zero to the bits that `dtype` has room for, and what to warn of if that will surprise."""
    exact = scalar(value, dtype)
    if dtype in NARROW:
        cut = np.uint32(exact.view(np.uint32) & 0xFFFF0000).view(np.float32)
        if function in (np.equal, np.not_equal) and abs(cut) < abs(nearest_bfloat16(float(exact))):
            return cut, f"the scalar is {value}; the card cuts it to {cut:.7g}, which is not its nearest bfloat16"
        return cut, None
    if not dtype.is_float and abs(exact) < 2**63 and exact != int(exact):
        whole = np.int64(exact)
        return whole, f"the scalar is {value}; beside a tensor of {dtype.label} the card cuts it to {whole}"
    return exact, None


class CardBinary(EltwiseBinary):
    """A binary op as the card has it."""

    fuses = True
    packs_scalar = True  # the card writes a scalar operand into a tile, and so cuts it to the tensor's format

    def scalar_beside(self, dtype: DataType, value: object) -> Any:
        value = number(value, "an operand that is no ttnn.Tensor")
        if not (self.packs_scalar and value) or (thread.is_ideal and dtype.is_float):  # `lru_cache` takes -0.0 for 0.0
            return scalar(value, dtype)
        cut, warning = _packed(value, dtype, self.function)
        if warning:
            card_warning(warning)
        return cut

    def received(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        first = next((each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)), None)
        if first is None or not self.packs_scalar:
            return args, kwargs

        def cut(value: Any) -> Any:
            if isinstance(value, Real) or (is_torch(value) and value.numel() == 1):
                value = number(value, "a scalar")
                return _packed(value, first.dtype, self.function)[0].item() if value else value
            return value

        operands = ("input_tensor_a", "input_tensor_b")
        return tuple(map(cut, args)), {key: cut(each) if key in operands else each for key, each in kwargs.items()}

    def formula_for(self, function: f.Formula, a: DataType, b: DataType, result: DataType) -> f.Formula:
        if a.is_float and not result.is_float:
            return lambda x, y: f.convert(np.asarray(function(x, y)), result)
        return _IN_BFLOAT16.get(function, function) if NARROW.issuperset((a, b, result)) else function

    def verify(self, operands: Sequence[TensorSpec], output: TensorSpec | None = None) -> None:
        super().verify(operands, output)
        require_low_rank_broadcast(*operands)
        if output is not None and placement.joint_layout(operands) is Layout.ROW_MAJOR:
            card_limit("the operands are in ROW_MAJOR layout; the card writes into an existing tensor only from TILE")
        for operand, shard in placement.sharded_among(operands):
            if operand.layout is Layout.ROW_MAJOR and (shard.height % TILE_SIZE or shard.width % TILE_SIZE):
                card_limit(f"a ROW_MAJOR operand has shards of {shard.shape}; the card takes shards of whole tiles")


class Approximable(CardBinary):
    """An op that the card also has a rougher form of. `input_tensor_a_activation` is from another release of TT-NN."""

    _has_plain_call = True

    def call(
        self,
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        fast_and_approximate_mode: bool = False,  # first, to take a value that a golden is given by position
        dtype: DataType | None = None,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        activations: ActivationLike = None,
        input_tensor_a_activations: ActivationLike = None,
        input_tensor_b_activations: ActivationLike = None,
        use_legacy: bool | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        sub_device_id: SubDeviceId | None = None,
        input_tensor_a_activation: ActivationLike = None,
    ) -> Tensor:
        """`fast_and_approximate_mode` counts only under card arithmetic.

        `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
        """
        if fast_and_approximate_mode is not False:
            checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        return self.combine(
            input_tensor_a, input_tensor_b, dtype, memory_config, output_tensor,
            (input_tensor_a_activations or input_tensor_a_activation, input_tensor_b_activations, activations),
            (use_legacy, sub_core_grids, sub_device_id) + (FAST if fast_and_approximate_mode else ()),
        )  # fmt: skip

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...


class InPlace(Eltwise):
    """A binary op that writes its result into its first operand."""

    def __init__(self, name: str, op: EltwiseBinary) -> None:
        def golden(a: Array, b: Array, **given: Any) -> Any:
            result = np.asarray(cast(f.Formula, op.golden)(a, b, **given))
            return result.astype(a.dtype) if result.dtype == bool else result

        self.op = op
        super().__init__(name, self.call, golden=golden, writes="input_tensor_a", doc=f"`{op.name}`, in place.")
        self.add_aliases(input_a="input_tensor_a", input_b="input_tensor_b")

    def verify(self, operands: Sequence[TensorSpec], output: TensorSpec | None = None) -> None:
        self.op.verify(operands, output or operands[0])

    def received(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.op.received(args, kwargs)

    def call(
        self,
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        activations: ActivationLike = None,
        input_tensor_a_activations: ActivationLike = None,
        input_tensor_b_activations: ActivationLike = None,
        fast_and_approximate_mode: bool = False,
        use_legacy: bool | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        sub_device_id: SubDeviceId | None = None,
    ) -> Tensor:
        """`fast_and_approximate_mode` counts only under card arithmetic.

        `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
        """
        checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        return self.op.combine(
            input_tensor_a, input_tensor_b, None, None, input_tensor_a,
            (input_tensor_a_activations, input_tensor_b_activations, activations),
            (use_legacy, sub_core_grids, sub_device_id) + (FAST if fast_and_approximate_mode else ()),
        )  # fmt: skip

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...
