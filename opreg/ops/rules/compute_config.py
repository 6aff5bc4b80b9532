"""How the card's compute engine is asked to work."""

from __future__ import annotations

import attrs

from opreg.device import Arch
from opreg.errors import ArgumentTypeError
from opreg.ops.rules.checks import hint
from opreg.tensor import Enum

__all__ = [
    "BlackholeComputeKernelConfig",
    "DeviceComputeKernelConfig",
    "MathFidelity",
    "ThrottleLevel",
    "WormholeComputeKernelConfig",
    "init_device_compute_kernel_config",
]


class MathFidelity(Enum):
    """How many of the matrix unit's four phases a product runs."""

    LoFi = 0
    HiFi2 = 2
    HiFi3 = 3
    HiFi4 = 4
    Invalid = 255  # not chosen


class ThrottleLevel(Enum):
    NO_THROTTLE = 0
    LEVEL_1 = 1
    LEVEL_2 = 2
    LEVEL_3 = 3
    LEVEL_4 = 4
    LEVEL_5 = 5


@attrs.define(kw_only=True)
class DeviceComputeKernelConfig:
    """`math_fidelity` and `fp32_dest_acc_en` decide a product's values.

    Card arithmetic also heeds `math_approx_mode` and `packer_l1_acc`. The other fields are speed hints here.
    """

    math_fidelity: MathFidelity = attrs.field(default=MathFidelity.Invalid)
    math_approx_mode: bool = True
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False
    dst_full_sync_en: bool = False
    throttle_level: ThrottleLevel = ThrottleLevel.NO_THROTTLE

    @math_fidelity.validator
    def _check(self, field: object, value: object) -> None:
        if not isinstance(value, MathFidelity):
            raise ArgumentTypeError(f"math_fidelity must be a ttnn.MathFidelity, got {value!r}")


WormholeComputeKernelConfig = DeviceComputeKernelConfig
BlackholeComputeKernelConfig = DeviceComputeKernelConfig


def init_device_compute_kernel_config(
    arch: Arch,
    device_kernel_config: DeviceComputeKernelConfig | None = None,
    math_fidelity: MathFidelity = MathFidelity.LoFi,
    math_approx_mode: bool = True,
    fp32_dest_acc_en: bool = False,
    packer_l1_acc: bool = False,
    dst_full_sync_en: bool = False,
    throttle_level: ThrottleLevel = ThrottleLevel.NO_THROTTLE,
) -> DeviceComputeKernelConfig:
    """`device_kernel_config` if there is one, and otherwise a config with these fields."""
    hint("arch", arch, Arch)
    hint("device_kernel_config", device_kernel_config, DeviceComputeKernelConfig)
    return device_kernel_config or DeviceComputeKernelConfig(
        math_fidelity=math_fidelity,
        math_approx_mode=math_approx_mode,
        fp32_dest_acc_en=fp32_dest_acc_en,
        packer_l1_acc=packer_l1_acc,
        dst_full_sync_en=dst_full_sync_en,
        throttle_level=throttle_level,
    )
