"""The setting that would cure each kind of error."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from opreg.config import CONFIG
from opreg.observe.findings import Place, short
from opreg.ops.rules.arithmetic import ALL_BITS, Arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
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
    skipped: Sequence[object], is_fidelity: bool, work: Collection[str], options: Mapping[str, Any]
) -> str:
    """`is_fidelity` says that most of the error is in the bits that products drop from their operands."""
    config = next((each for each in options.values() if isinstance(each, DeviceComputeKernelConfig)), None)
    products = [each for each in skipped if isinstance(each, Arithmetic)]
    cut = [each.fidelity for each in products if each.bits() != (ALL_BITS, ALL_BITS)]
    low = [each for each in (MathFidelity.LoFi, MathFidelity.HiFi2) if each in cut]
    is_wide = all(each.fp32_dest_acc_en for each in products) if products else config and config.fp32_dest_acc_en
    is_fast = any(step.mode for each in skipped if isinstance(each, Activation) for step in each)
    if low and (is_fidelity or (is_wide and not is_fast)):
        return f"math_fidelity=ttnn.MathFidelity.HiFi4 in the compute config, in place of {low[0].name}"
    if options.get("fast_and_approximate_mode"):
        return "fast_and_approximate_mode=False"
    sums = products or "product" in work or "reduce" in work
    cures = {
        "the accurate form of its function, in place of the approximate one": is_fast and CONFIG.card_arithmetic,
        "fp32_dest_acc_en=True in the compute config": sums and not is_wide,
        "math_approx_mode=False in the compute config": sums and is_wide and config and config.math_approx_mode,
    }
    return ", and ".join(cure for cure, helps in cures.items() if helps)
