"""Dispatch and fabric settings. They tune a card's firmware, so here they are checked and change no result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opreg.config import CONFIG
from opreg.device.fabric import Fabric
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.devices.machine import PAIRED, get_cluster_type
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_count
from opreg.tensor import Enum


class DispatchCoreType(Enum):
    """The kind of core that feeds commands to the others."""

    WORKER = 0
    ETH = 1


class DispatchCoreAxis(Enum):
    """Whether dispatch takes a row or a column of cores."""

    ROW = 0
    COL = 1


class FabricConfig(Enum):
    """How the links between chips are routed."""

    DISABLED = 0
    FABRIC_1D_NEIGHBOR_EXCHANGE = 1
    FABRIC_1D = 2
    FABRIC_1D_RING = 3
    FABRIC_2D = 4
    FABRIC_2D_TORUS_X = 5
    FABRIC_2D_TORUS_Y = 6
    FABRIC_2D_TORUS_XY = 7
    CUSTOM = 8
    FABRIC_2D_DYNAMIC = 4  # an older name


class FabricReliabilityMode(Enum):
    """What the fabric does about a link that is down."""

    STRICT_INIT = 0
    RELAXED_INIT = 1
    DYNAMIC_RECONFIG = 2


class FabricTensixConfig(Enum):
    """Whether compute cores help to route."""

    DISABLED = 0
    MUX = 1


class FabricUDMMode(Enum):
    """Whether the fabric offers unified data movement."""

    DISABLED = 0
    ENABLED = 1


class FabricManagerMode(Enum):
    """Whether this process starts and stops the fabric."""

    ENABLED = 0
    INIT_FABRIC = 1
    TERMINATE_FABRIC = 2
    DEFAULT = 3


class FabricRouterConfig:
    """Limits of the fabric's routers."""

    max_packet_payload_size_bytes: int | None = None


class _ClashError(OpError, ValueError):
    """TT-NN raises `ValueError` for dispatch settings that clash."""


def get_default_dispatch_core_type() -> DispatchCoreType:
    linked = get_cluster_type() in PAIRED
    return DispatchCoreType.ETH if linked else DispatchCoreType.WORKER


def get_default_dispatch_core_axis(fabric_tensix_config: FabricTensixConfig | None = None) -> DispatchCoreAxis:
    by_column = CONFIG.arch == "blackhole" and fabric_tensix_config is not FabricTensixConfig.MUX
    return DispatchCoreAxis.COL if by_column else DispatchCoreAxis.ROW


class DispatchCoreConfig:
    """Which cores dispatch commands. The compute grid here is the same for every choice."""

    def __init__(
        self,
        type: DispatchCoreType | None = None,
        axis: DispatchCoreAxis | None = None,
        fabric_tensix_config: FabricTensixConfig | None = None,
    ) -> None:
        checks.hint("type", type, DispatchCoreType)
        checks.hint("axis", axis, DispatchCoreAxis)
        checks.hint("fabric_tensix_config", fabric_tensix_config, FabricTensixConfig)
        if type is DispatchCoreType.ETH and axis is DispatchCoreAxis.COL:
            raise _ClashError("ttnn.DispatchCoreConfig: axis COL needs type WORKER, got ETH")
        self.type = type or (
            DispatchCoreType.WORKER if axis is DispatchCoreAxis.COL else get_default_dispatch_core_type()
        )
        self.axis = axis or get_default_dispatch_core_axis(fabric_tensix_config)

    def __repr__(self) -> str:
        return f"DispatchCoreConfig({self.type!r}, {self.axis!r})"


_fabric, _payload = FabricConfig.DISABLED, Fabric().payload


def set_fabric_config(
    config: FabricConfig,
    reliability_mode: FabricReliabilityMode | None = FabricReliabilityMode.STRICT_INIT,
    num_planes: int | None = None,
    fabric_tensix_config: FabricTensixConfig | None = FabricTensixConfig.DISABLED,
    fabric_udm_mode: FabricUDMMode | None = FabricUDMMode.DISABLED,
    fabric_manager_mode: FabricManagerMode | None = FabricManagerMode.DEFAULT,
    router_config: FabricRouterConfig | None = None,
) -> None:
    """Choose the fabric for meshes opened from now on. Collectives need one, and give the same values with any."""
    global _fabric, _payload
    if not isinstance(config, FabricConfig):
        raise ArgumentTypeError(f"ttnn.set_fabric_config: config must be a ttnn.FabricConfig, got {config!r}")
    checks.hint("reliability_mode", reliability_mode, FabricReliabilityMode)
    checks.hint("fabric_tensix_config", fabric_tensix_config, FabricTensixConfig)
    checks.hint("fabric_udm_mode", fabric_udm_mode, FabricUDMMode)
    checks.hint("fabric_manager_mode", fabric_manager_mode, FabricManagerMode)
    checks.hint("router_config", router_config, FabricRouterConfig)
    check_count("num_planes", num_planes)
    _fabric, _payload = config, (router_config and router_config.max_packet_payload_size_bytes) or Fabric().payload


def get_fabric_config() -> FabricConfig:
    return _fabric


def chosen_fabric() -> Fabric | None:
    """The fabric of a mesh that is opened now."""
    if _fabric is FabricConfig.DISABLED:
        return None
    return Fabric("RING" in _fabric.name or "TORUS" in _fabric.name, "2D" in _fabric.name, _payload)


class QueueId(int):
    """One of a card's two command queues. Both are the one worker here, so their work keeps program order."""


def check_queue(cq_id: int | None) -> None:
    if cq_id not in (None, 0, 1):
        raise OpError(f"cq_id must be 0 or 1, got {cq_id!r}")


_queue_id: ContextVar[int] = ContextVar("queue_id", default=0)


@contextmanager
def command_queue(cq_id: int) -> Iterator[None]:
    """Make `cq_id` this thread's queue until the block ends."""
    check_queue(cq_id)
    token = _queue_id.set(cq_id)
    try:
        yield
    finally:
        _queue_id.reset(token)


def get_current_command_queue_id_for_thread() -> QueueId:
    return QueueId(_queue_id.get())
