"""The setting that would cure each kind of error."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from opreg.observe.findings import Place, short
from opreg.ops.rules.arithmetic import ALL_BITS, Arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import DataType

NEGLIGIBLE = 2**-8  # one rounding to bfloat16 may err by so much
_WIDER = {DataType.BFLOAT4_B: DataType.BFLOAT8_B, DataType.BFLOAT8_B: DataType.BFLOAT16}


def _wider(dtype: DataType) -> str:
    return f"dtype=ttnn.{_WIDER.get(dtype, DataType.FLOAT32).label}"


def for_input(name: str, dtype: DataType, made: Place) -> str:
    return f"{_wider(dtype)} for {name}, which is {dtype.label} and comes from {short(made.sites[0])}"


def for_output(dtype: DataType) -> str:
    return f"{_wider(dtype)} for the output, which is {dtype.label}"


def for_arithmetic(
    products: Sequence[Arithmetic], is_fidelity: bool, work: Collection[str], options: Mapping[str, Any]
) -> str:
    """`is_fidelity` says that most of the error is in the bits that `products` drop from their operands."""
    config = next((each for each in options.values() if isinstance(each, DeviceComputeKernelConfig)), None)
    cut = [each for each in products if each.fidelity and each.bits() != (ALL_BITS, ALL_BITS)]
    low = [each.fidelity for each in cut if each.fidelity in (MathFidelity.LoFi, MathFidelity.HiFi2)]
    is_wide = all(each.fp32_dest_acc_en for each in products) if products else config and config.fp32_dest_acc_en
    if low and (is_fidelity or is_wide):
        return f"math_fidelity=ttnn.MathFidelity.HiFi4 in the compute config, in place of {low[0].name}"
    if options.get("fast_and_approximate_mode"):
        return "fast_and_approximate_mode=False"
    if not is_wide and (products or "product" in work or "reduce" in work):
        return "fp32_dest_acc_en=True in the compute config"
    if config and config.math_approx_mode and "reduce" in work:
        return "math_approx_mode=False in the compute config"
    return "the accurate form of its approximate function" if "approximate" in work else ""
