# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The names under `ttnn.device`."""

from opreg.ttnn.device import Arch as Arch
from opreg.ttnn.device import ClearDefaultDevice as ClearDefaultDevice
from opreg.ttnn.device import CloseDevice as CloseDevice
from opreg.ttnn.device import CloseDevices as CloseDevices
from opreg.ttnn.device import CreateDevice as CreateDevice
from opreg.ttnn.device import CreateDevices as CreateDevices
from opreg.ttnn.device import DEFAULT_L1_SMALL_SIZE as DEFAULT_L1_SMALL_SIZE
from opreg.ttnn.device import DEFAULT_TRACE_REGION_SIZE as DEFAULT_TRACE_REGION_SIZE
from opreg.ttnn.device import DEFAULT_WORKER_L1_SIZE as DEFAULT_WORKER_L1_SIZE
from opreg.ttnn.device import DeallocateBuffers as DeallocateBuffers
from opreg.ttnn.device import Device as Device
from opreg.ttnn.device import DisableMemoryReports as DisableMemoryReports
from opreg.ttnn.device import DispatchCoreAxis as DispatchCoreAxis
from opreg.ttnn.device import DispatchCoreConfig as DispatchCoreConfig
from opreg.ttnn.device import DispatchCoreType as DispatchCoreType
from opreg.ttnn.device import EnableMemoryReports as EnableMemoryReports
from opreg.ttnn.device import GetDefaultDevice as GetDefaultDevice
from opreg.ttnn.device import GetNumAvailableDevices as GetNumAvailableDevices
from opreg.ttnn.device import GetNumPCIeDevices as GetNumPCIeDevices
from opreg.ttnn.device import GetPCIeDeviceID as GetPCIeDeviceID
from opreg.ttnn.device import ReadDeviceProfiler as ReadDeviceProfiler
from opreg.ttnn.device import SetDefaultDevice as SetDefaultDevice
from opreg.ttnn.device import SubDevice as SubDevice
from opreg.ttnn.device import SubDeviceId as SubDeviceId
from opreg.ttnn.device import SubDeviceManagerId as SubDeviceManagerId
from opreg.ttnn.device import close_device as close_device
from opreg.ttnn.device import dump_device_memory_state as dump_device_memory_state
from opreg.ttnn.device import get_allocator_base_address as get_allocator_base_address
from opreg.ttnn.device import get_default_dispatch_core_axis as get_default_dispatch_core_axis
from opreg.ttnn.device import get_default_dispatch_core_type as get_default_dispatch_core_type
from opreg.ttnn.device import get_device_core_grid as get_device_core_grid
from opreg.ttnn.device import get_dram_alignment as get_dram_alignment
from opreg.ttnn.device import get_l1_alignment as get_l1_alignment
from opreg.ttnn.device import get_max_worker_l1_unreserved_size as get_max_worker_l1_unreserved_size
from opreg.ttnn.device import get_memory_view as get_memory_view
from opreg.ttnn.device import (
    get_optimal_dram_bank_to_logical_worker_assignment as get_optimal_dram_bank_to_logical_worker_assignment,
)
from opreg.ttnn.device import init_device_compute_kernel_config as init_device_compute_kernel_config
from opreg.ttnn.device import is_blackhole as is_blackhole
from opreg.ttnn.device import is_trace_capture_active as is_trace_capture_active
from opreg.ttnn.device import is_wormhole_b0 as is_wormhole_b0
from opreg.ttnn.device import manage_device as manage_device
from opreg.ttnn.device import open_device as open_device
from opreg.ttnn.device import pad_to_tile_shape as pad_to_tile_shape
from opreg.ttnn.device import synchronize_device as synchronize_device
