"""The names under `ttnn.device`."""

from opreg.device import Arch, SubDevice, SubDeviceId, SubDeviceManagerId
from opreg.device import MeshDevice as Device
from opreg.ops.capture import is_trace_capture_active
from opreg.ops.devices import *
from opreg.ops.devices.machine import get_device_core_grid, is_blackhole, is_wormhole_b0
from opreg.ops.devices.opening import (
    DEFAULT_L1_SMALL_SIZE,
    DEFAULT_TRACE_REGION_SIZE,
    DEFAULT_WORKER_L1_SIZE,
    ClearDefaultDevice,
    DeallocateBuffers,
)
from opreg.ops.devices.reports import DisableMemoryReports, EnableMemoryReports
from opreg.ops.devices.settings import get_default_dispatch_core_axis, get_default_dispatch_core_type
from opreg.ops.host.padding import pad_to_tile_shape
from opreg.ops.rules.compute_config import init_device_compute_kernel_config

__all__ = [
    "DEFAULT_L1_SMALL_SIZE",
    "DEFAULT_TRACE_REGION_SIZE",
    "DEFAULT_WORKER_L1_SIZE",
    "Arch",
    "ClearDefaultDevice",
    "CloseDevice",
    "CloseDevices",
    "CreateDevice",
    "CreateDevices",
    "DeallocateBuffers",
    "Device",
    "DisableMemoryReports",
    "DispatchCoreAxis",
    "DispatchCoreConfig",
    "DispatchCoreType",
    "EnableMemoryReports",
    "GetDefaultDevice",
    "GetNumAvailableDevices",
    "GetNumPCIeDevices",
    "GetPCIeDeviceID",
    "ReadDeviceProfiler",
    "SetDefaultDevice",
    "SubDevice",
    "SubDeviceId",
    "SubDeviceManagerId",
    "close_device",
    "dump_device_memory_state",
    "get_allocator_base_address",
    "get_default_dispatch_core_axis",
    "get_default_dispatch_core_type",
    "get_device_core_grid",
    "get_dram_alignment",
    "get_l1_alignment",
    "get_max_worker_l1_unreserved_size",
    "get_memory_view",
    "get_optimal_dram_bank_to_logical_worker_assignment",
    "init_device_compute_kernel_config",
    "is_blackhole",
    "is_trace_capture_active",
    "is_wormhole_b0",
    "manage_device",
    "open_device",
    "pad_to_tile_shape",
    "synchronize_device",
]
