"""The setting that would cure each kind of error."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from opreg.config import CONFIG
from opreg.observe.findings import Place, short
from opreg.ops.rules.arithmetic import ALL_BITS, Arithmetic
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.mapping import Activation
from opreg.tensor import DataType

NEGLIGIBLE = 2**-8  # one rounding to bfloat16 may err by so much
_WIDER = {DataType.BFLOAT4_B: DataType.BFLOAT8_B, DataType.BFLOAT8_B: DataType.BFLOAT16}


class Clues(NamedTuple):
    """What is known of the arithmetic of a launch."""

    skipped: Sequence[object]  # the `Arithmetic`s and `Activation`s that its kernel used
    work: Collection[str]  # that of the card's programs
    options: Mapping[str, Any]  # the call's switches and compute config
    softmax_approx_mode: bool | None  # `None` unless it has the card's softmax


def _wider(dtype: DataType) -> str:
    return f"dtype=ttnn.{_WIDER.get(dtype, DataType.FLOAT32).label}"


def for_input(name: str, dtype: DataType, made: Place) -> str:
    # Its callers too, since most programs convert all their weights in one helper.
    sites = ", from ".join(map(short, list(dict.fromkeys(made.sites))[:3]))
    return f"{_wider(dtype)} for {name}, which is {dtype.label} and comes from {sites}"


def for_output(dtype: DataType) -> str:
    return f"{_wider(dtype)} for the output, which is {dtype.label}"


def for_arithmetic(clues: Clues, is_fidelity: bool) -> str:
    """`is_fidelity` says that most of the error is in the bits that products drop from their operands."""
    skipped, work, options, softmax_approx_mode = clues
    config = next((each for each in options.values() if isinstance(each, DeviceComputeKernelConfig)), None)
    products = [each for each in skipped if isinstance(each, Arithmetic)]
    if products:
        fidelities = [each.fidelity for each in products if each.bits() != (ALL_BITS, ALL_BITS)]
        is_wide = all(each.fp32_dest_acc_en for each in products)
    else:  # only card arithmetic heeds such an op's config
        fidelities, is_wide = [config.math_fidelity] if config else [], bool(config and config.fp32_dest_acc_en)
    low = next((each for each in (MathFidelity.LoFi, MathFidelity.HiFi2) if each in fidelities), None)
    fidelity = f"math_fidelity=ttnn.MathFidelity.HiFi4 in the compute config, in place of {low.name}" if low else ""
    # A config that says nothing of the packer turns off what a call without one has on.
    packer = "" if not products or (config and config.packer_l1_acc) else "packer_l1_acc=True"
    if products and fidelity and is_fidelity:
        return fidelity if config else f"{fidelity}; a new config needs {packer} too"
    wide = f"fp32_dest_acc_en=True{packer and f' and {packer}'} in the compute config"
    if options.get("fast_and_approximate_mode"):
        return "fast_and_approximate_mode=False"
    may_widen = not is_wide and bool(products or {"product", "reduce"}.intersection(work))
    if CONFIG.card_arithmetic and any(step.mode for each in skipped if isinstance(each, Activation) for step in each):
        return "the accurate form of its approximate function" + f", and {wide}" * may_widen
    if softmax_approx_mode and low is not MathFidelity.LoFi:
        return "math_approx_mode=False" + (f" and {wide}" if may_widen and not products else " in the compute config")
    if softmax_approx_mode is not None and (products or low):  # attention's exp is rough whatever the registers are
        return fidelity or "matmul and softmax in its place, since attention always uses the fast exp"
    if may_widen:
        return wide
    return f"{packer} in the compute config" if packer and CONFIG.card_arithmetic else fidelity
