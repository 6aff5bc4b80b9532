# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""TT-NN's Python API, on opreg's software device."""

import os
import torch  # type: ignore[import-not-found, unused-ignore]
from . import cluster as cluster
from . import core as core
from . import database as database
from . import decorators as decorators
from . import device as device
from . import distributed as distributed
from . import dot_access as dot_access
from . import experimental as experimental
from . import graph as graph
from . import graph_report as graph_report
from . import graph_tracer_utils as graph_tracer_utils
from . import kv_cache as kv_cache
from . import model_preprocessing as model_preprocessing
from . import operations as operations
from . import profiler as profiler
from . import torch_tracer as torch_tracer
from . import tracer as tracer
from . import transformer as transformer
from . import types as types
from collections.abc import Callable
from collections.abc import Sequence
from numpy.typing import ArrayLike
from opreg.ops.backward.moreh.softmax import SoftmaxOp
from opreg.ops.backward.moreh.softmax import Strategy
from opreg.ops.convolution.conv import Parameters
from opreg.ops.convolution.conv import Size as _Size
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.prefetcher import GlobalCircularBuffer
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.host.conversion import TensorIfGiven
from opreg.ops.normalization.configs import LayerNormProgramConfig
from opreg.ops.products.program_configs import ProgramConfig
from opreg.ops.rules.activations import ActivationLike
from opreg.ops.rules.statistics import Dim
from opreg.tensor import Array
from opreg.ttnn import Arch as Arch
from opreg.ttnn import BcastOpDim as BcastOpDim
from opreg.ttnn import BcastOpMath as BcastOpMath
from opreg.ttnn import BinaryOpType as BinaryOpType
from opreg.ttnn import BlackholeComputeKernelConfig as BlackholeComputeKernelConfig
from opreg.ttnn import BufferType as BufferType
from opreg.ttnn import CONFIG as CONFIG
from opreg.ttnn import CONFIG_OVERRIDES as CONFIG_OVERRIDES
from opreg.ttnn import CONFIG_PATH as CONFIG_PATH
from opreg.ttnn import ChunkGdnFusedProgramConfig as ChunkGdnFusedProgramConfig
from opreg.ttnn import ChunkGdnMonoProgramConfig as ChunkGdnMonoProgramConfig
from opreg.ttnn import ChunkGdnPhasedProgramConfig as ChunkGdnPhasedProgramConfig
from opreg.ttnn import ChunkGdnWyInverse as ChunkGdnWyInverse
from opreg.ttnn import CloseDevice as CloseDevice
from opreg.ttnn import CloseDevices as CloseDevices
from opreg.ttnn import ConcatMesh2dToTensor as ConcatMesh2dToTensor
from opreg.ttnn import ConcatMeshToTensor as ConcatMeshToTensor
from opreg.ttnn import Config as Config
from opreg.ttnn import Conv1dConfig as Conv1dConfig
from opreg.ttnn import Conv2dConfig as Conv2dConfig
from opreg.ttnn import Conv2dDRAMSliceHeight as Conv2dDRAMSliceHeight
from opreg.ttnn import Conv2dDRAMSliceWidth as Conv2dDRAMSliceWidth
from opreg.ttnn import Conv2dL1Full as Conv2dL1Full
from opreg.ttnn import Conv2dL1FullSliceConfig as Conv2dL1FullSliceConfig
from opreg.ttnn import Conv2dSliceConfig as Conv2dSliceConfig
from opreg.ttnn import Conv3dConfig as Conv3dConfig
from opreg.ttnn import CoreCoord as CoreCoord
from opreg.ttnn import CoreGrid as CoreGrid
from opreg.ttnn import CoreRange as CoreRange
from opreg.ttnn import CoreRangeSet as CoreRangeSet
from opreg.ttnn import CppMeshToTensor as CppMeshToTensor
from opreg.ttnn import CppTensorToMesh as CppTensorToMesh
from opreg.ttnn import CreateDevice as CreateDevice
from opreg.ttnn import CreateDevices as CreateDevices
from opreg.ttnn import DEVICE_STORAGE_TYPE as DEVICE_STORAGE_TYPE
from opreg.ttnn import DRAM_MEMORY_CONFIG as DRAM_MEMORY_CONFIG
from opreg.ttnn import DataType as DataType
from opreg.ttnn import Device as Device
from opreg.ttnn import DeviceComputeKernelConfig as DeviceComputeKernelConfig
from opreg.ttnn import DispatchCoreAxis as DispatchCoreAxis
from opreg.ttnn import DispatchCoreConfig as DispatchCoreConfig
from opreg.ttnn import DispatchCoreType as DispatchCoreType
from opreg.ttnn import DumpTensorMode as DumpTensorMode
from opreg.ttnn import EmbeddingsType as EmbeddingsType
from opreg.ttnn import FabricConfig as FabricConfig
from opreg.ttnn import FabricManagerMode as FabricManagerMode
from opreg.ttnn import FabricNodeId as FabricNodeId
from opreg.ttnn import FabricReliabilityMode as FabricReliabilityMode
from opreg.ttnn import FabricRouterConfig as FabricRouterConfig
from opreg.ttnn import FabricTensixConfig as FabricTensixConfig
from opreg.ttnn import FabricUDMMode as FabricUDMMode
from opreg.ttnn import GeluVariant as GeluVariant
from opreg.ttnn import GetDefaultDevice as GetDefaultDevice
from opreg.ttnn import GetNumAvailableDevices as GetNumAvailableDevices
from opreg.ttnn import GetNumPCIeDevices as GetNumPCIeDevices
from opreg.ttnn import GetPCIeDeviceID as GetPCIeDeviceID
from opreg.ttnn import L1_BLOCK_SHARDED_MEMORY_CONFIG as L1_BLOCK_SHARDED_MEMORY_CONFIG
from opreg.ttnn import L1_HEIGHT_SHARDED_MEMORY_CONFIG as L1_HEIGHT_SHARDED_MEMORY_CONFIG
from opreg.ttnn import L1_MEMORY_CONFIG as L1_MEMORY_CONFIG
from opreg.ttnn import L1_WIDTH_SHARDED_MEMORY_CONFIG as L1_WIDTH_SHARDED_MEMORY_CONFIG
from opreg.ttnn import LayerNormDefaultProgramConfig as LayerNormDefaultProgramConfig
from opreg.ttnn import LayerNormShardedMultiCoreProgramConfig as LayerNormShardedMultiCoreProgramConfig
from opreg.ttnn import Layout as Layout
from opreg.ttnn import LossReductionMode as LossReductionMode
from opreg.ttnn import MathFidelity as MathFidelity
from opreg.ttnn import MatmulMultiCoreReuseMultiCast1DProgramConfig as MatmulMultiCoreReuseMultiCast1DProgramConfig
from opreg.ttnn import (
    MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig as MatmulMultiCoreReuseMultiCastBatchedDRAMShardedProgramConfig,  # noqa: E501
)
from opreg.ttnn import (
    MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig as MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig,
)
from opreg.ttnn import MatmulMultiCoreReuseMultiCastProgramConfig as MatmulMultiCoreReuseMultiCastProgramConfig
from opreg.ttnn import MatmulMultiCoreReuseProgramConfig as MatmulMultiCoreReuseProgramConfig
from opreg.ttnn import MemoryConfig as MemoryConfig
from opreg.ttnn import MeshComposerConfig as MeshComposerConfig
from opreg.ttnn import MeshCoordinate as MeshCoordinate
from opreg.ttnn import MeshCoordinateRange as MeshCoordinateRange
from opreg.ttnn import MeshCoordinateRangeSet as MeshCoordinateRangeSet
from opreg.ttnn import MeshCoreCoord as MeshCoreCoord
from opreg.ttnn import MeshDevice as MeshDevice
from opreg.ttnn import MeshEvent as MeshEvent
from opreg.ttnn import MeshId as MeshId
from opreg.ttnn import MeshMapperConfig as MeshMapperConfig
from opreg.ttnn import MeshShape as MeshShape
from opreg.ttnn import MeshSocket as MeshSocket
from opreg.ttnn import MeshToTensor as MeshToTensor
from opreg.ttnn import MeshTraceId as MeshTraceId
from opreg.ttnn import MinimalMatmulConfig as MinimalMatmulConfig
from opreg.ttnn import NOC as NOC
from opreg.ttnn import NdShardSpec as NdShardSpec
from opreg.ttnn import Op2DDRAMSliceHeight as Op2DDRAMSliceHeight
from opreg.ttnn import Op2DDRAMSliceWidth as Op2DDRAMSliceWidth
from opreg.ttnn import Op2DL1Full as Op2DL1Full
from opreg.ttnn import Op2DL1FullSliceConfig as Op2DL1FullSliceConfig
from opreg.ttnn import Op2DSliceConfig as Op2DSliceConfig
from opreg.ttnn import PaddingMode as PaddingMode
from opreg.ttnn import PagedCacheGeometryOverride as PagedCacheGeometryOverride
from opreg.ttnn import PlacementReplicate as PlacementReplicate
from opreg.ttnn import PlacementShard as PlacementShard
from opreg.ttnn import QueueId as QueueId
from opreg.ttnn import ROW_MAJOR_LAYOUT as ROW_MAJOR_LAYOUT
from opreg.ttnn import Rank as Rank
from opreg.ttnn import ReadDeviceProfiler as ReadDeviceProfiler
from opreg.ttnn import ReduceType as ReduceType
from opreg.ttnn import ReplicateTensorToMesh as ReplicateTensorToMesh
from opreg.ttnn import ReplicateTensorToMeshWrapper as ReplicateTensorToMeshWrapper
from opreg.ttnn import SDPAProgramConfig as SDPAProgramConfig
from opreg.ttnn import SetDefaultDevice as SetDefaultDevice
from opreg.ttnn import Shape as Shape
from opreg.ttnn import ShardDistributionStrategy as ShardDistributionStrategy
from opreg.ttnn import ShardOrientation as ShardOrientation
from opreg.ttnn import ShardShapeAlignment as ShardShapeAlignment
from opreg.ttnn import ShardSpec as ShardSpec
from opreg.ttnn import ShardStrategy as ShardStrategy
from opreg.ttnn import ShardTensor2dMesh as ShardTensor2dMesh
from opreg.ttnn import ShardTensorToMesh as ShardTensorToMesh
from opreg.ttnn import SigmoidMode as SigmoidMode
from opreg.ttnn import Size as Size
from opreg.ttnn import SlidingWindowParallelConfig as SlidingWindowParallelConfig
from opreg.ttnn import SocketConfig as SocketConfig
from opreg.ttnn import SocketConnection as SocketConnection
from opreg.ttnn import SocketEndpoint as SocketEndpoint
from opreg.ttnn import SocketMemoryConfig as SocketMemoryConfig
from opreg.ttnn import SoftmaxDefaultProgramConfig as SoftmaxDefaultProgramConfig
from opreg.ttnn import SoftmaxProgramConfig as SoftmaxProgramConfig
from opreg.ttnn import SoftmaxShardedMultiCoreProgramConfig as SoftmaxShardedMultiCoreProgramConfig
from opreg.ttnn import SparseKVFormat as SparseKVFormat
from opreg.ttnn import StorageType as StorageType
from opreg.ttnn import SubDevice as SubDevice
from opreg.ttnn import SubDeviceId as SubDeviceId
from opreg.ttnn import SubDeviceManagerId as SubDeviceManagerId
from opreg.ttnn import SubcontextId as SubcontextId
from opreg.ttnn import TILE_LAYOUT as TILE_LAYOUT
from opreg.ttnn import TILE_SIZE as TILE_SIZE
from opreg.ttnn import Tensor as Tensor
from opreg.ttnn import TensorMemoryLayout as TensorMemoryLayout
from opreg.ttnn import TensorSpec as TensorSpec
from opreg.ttnn import TensorToMesh as TensorToMesh
from opreg.ttnn import TensorTopology as TensorTopology
from opreg.ttnn import ThrottleLevel as ThrottleLevel
from opreg.ttnn import Tile as Tile
from opreg.ttnn import TileReshapeMapMode as TileReshapeMapMode
from opreg.ttnn import Topology as Topology
from opreg.ttnn import UnaryOpType as UnaryOpType
from opreg.ttnn import UnaryWithParam as UnaryWithParam
from opreg.ttnn import WormholeComputeKernelConfig as WormholeComputeKernelConfig
from opreg.ttnn import apply_device_delay as apply_device_delay
from opreg.ttnn import attach_golden_function as attach_golden_function
from opreg.ttnn import begin_trace_capture as begin_trace_capture
from opreg.ttnn import bfloat16 as bfloat16
from opreg.ttnn import bfloat4_b as bfloat4_b
from opreg.ttnn import bfloat8_b as bfloat8_b
from opreg.ttnn import close_device as close_device
from opreg.ttnn import close_mesh_device as close_mesh_device
from opreg.ttnn import command_queue as command_queue
from opreg.ttnn import compute_distribution_to_mesh_mapping as compute_distribution_to_mesh_mapping
from opreg.ttnn import concat_mesh_to_tensor_composer as concat_mesh_to_tensor_composer
from opreg.ttnn import corerange_to_cores as corerange_to_cores
from opreg.ttnn import create_global_circular_buffer as create_global_circular_buffer
from opreg.ttnn import create_global_semaphore as create_global_semaphore
from opreg.ttnn import create_group_norm_input_mask as create_group_norm_input_mask
from opreg.ttnn import create_group_norm_input_negative_mask as create_group_norm_input_negative_mask
from opreg.ttnn import create_group_norm_reciprocals as create_group_norm_reciprocals
from opreg.ttnn import create_group_norm_weight_bias_rm as create_group_norm_weight_bias_rm
from opreg.ttnn import create_layer_norm_reciprocals as create_layer_norm_reciprocals
from opreg.ttnn import create_layernorm_program_config as create_layernorm_program_config
from opreg.ttnn import create_mesh_composer as create_mesh_composer
from opreg.ttnn import create_mesh_device as create_mesh_device
from opreg.ttnn import create_mesh_mapper as create_mesh_mapper
from opreg.ttnn import create_sharded_memory_config as create_sharded_memory_config
from opreg.ttnn import create_sharded_memory_config_ as create_sharded_memory_config_
from opreg.ttnn import create_socket_pair as create_socket_pair
from opreg.ttnn import determine_expected_group_norm_dram_grid_size as determine_expected_group_norm_dram_grid_size
from opreg.ttnn import (
    determine_expected_group_norm_sharded_config_and_grid_size as determine_expected_group_norm_sharded_config_and_grid_size,  # noqa: E501
)
from opreg.ttnn import distribute as distribute
from opreg.ttnn import distributed_context_allgather_int as distributed_context_allgather_int
from opreg.ttnn import distributed_context_barrier as distributed_context_barrier
from opreg.ttnn import distributed_context_get_rank as distributed_context_get_rank
from opreg.ttnn import distributed_context_get_size as distributed_context_get_size
from opreg.ttnn import distributed_context_is_initialized as distributed_context_is_initialized
from opreg.ttnn import distributed_context_local_to_world_rank as distributed_context_local_to_world_rank
from opreg.ttnn import distributed_context_subcontext_count as distributed_context_subcontext_count
from opreg.ttnn import distributed_context_subcontext_id as distributed_context_subcontext_id
from opreg.ttnn import distributed_context_subcontext_size as distributed_context_subcontext_size
from opreg.ttnn import distributed_context_subcontext_sizes as distributed_context_subcontext_sizes
from opreg.ttnn import distributed_context_world_rank as distributed_context_world_rank
from opreg.ttnn import distributed_context_world_size as distributed_context_world_size
from opreg.ttnn import dram_group_norm_params_from_torch as dram_group_norm_params_from_torch
from opreg.ttnn import dump_device_memory_state as dump_device_memory_state
from opreg.ttnn import element_size as element_size
from opreg.ttnn import end_trace_capture as end_trace_capture
from opreg.ttnn import event_synchronize as event_synchronize
from opreg.ttnn import execute_trace as execute_trace
from opreg.ttnn import float32 as float32
from opreg.ttnn import get_all_fabric_mesh_ids as get_all_fabric_mesh_ids
from opreg.ttnn import get_allocator_base_address as get_allocator_base_address
from opreg.ttnn import get_arch_name as get_arch_name
from opreg.ttnn import get_conv_output_dim as get_conv_output_dim
from opreg.ttnn import get_current_command_queue_id_for_thread as get_current_command_queue_id_for_thread
from opreg.ttnn import get_device_ids as get_device_ids
from opreg.ttnn import get_dram_alignment as get_dram_alignment
from opreg.ttnn import get_fabric_config as get_fabric_config
from opreg.ttnn import get_fallback_function as get_fallback_function
from opreg.ttnn import get_global_semaphore_address as get_global_semaphore_address
from opreg.ttnn import get_golden_function as get_golden_function
from opreg.ttnn import get_group_norm_cores_across_channel as get_group_norm_cores_across_channel
from opreg.ttnn import get_l1_alignment as get_l1_alignment
from opreg.ttnn import get_max_worker_l1_unreserved_size as get_max_worker_l1_unreserved_size
from opreg.ttnn import get_memory_config as get_memory_config
from opreg.ttnn import get_memory_view as get_memory_view
from opreg.ttnn import get_num_devices as get_num_devices
from opreg.ttnn import get_num_links as get_num_links
from opreg.ttnn import get_num_pcie_devices as get_num_pcie_devices
from opreg.ttnn import (
    get_optimal_dram_bank_to_logical_worker_assignment as get_optimal_dram_bank_to_logical_worker_assignment,
)
from opreg.ttnn import get_optimal_worker_cores_for_sharded_tensor as get_optimal_worker_cores_for_sharded_tensor
from opreg.ttnn import get_pcie_device_ids as get_pcie_device_ids
from opreg.ttnn import get_physical_mesh_shapes as get_physical_mesh_shapes
from opreg.ttnn import get_usable_topology as get_usable_topology
from opreg.ttnn import grid_to_cores as grid_to_cores
from opreg.ttnn import has_storage_type_of as has_storage_type_of
from opreg.ttnn import has_tile_padding as has_tile_padding
from opreg.ttnn import init_device_compute_kernel_config as init_device_compute_kernel_config
from opreg.ttnn import init_distributed_context as init_distributed_context
from opreg.ttnn import int32 as int32
from opreg.ttnn import is_sharded as is_sharded
from opreg.ttnn import is_tensor_storage_on_device as is_tensor_storage_on_device
from opreg.ttnn import is_trace_capture_active as is_trace_capture_active
from opreg.ttnn import layernorm_default_compute_config as layernorm_default_compute_config
from opreg.ttnn import load_config_from_dictionary as load_config_from_dictionary
from opreg.ttnn import load_config_from_json_file as load_config_from_json_file
from opreg.ttnn import manage_config as manage_config
from opreg.ttnn import manage_device as manage_device
from opreg.ttnn import num_cores_to_corerangeset as num_cores_to_corerangeset
from opreg.ttnn import num_cores_to_corerangeset_in_subcoregrids as num_cores_to_corerangeset_in_subcoregrids
from opreg.ttnn import open_device as open_device
from opreg.ttnn import open_mesh_device as open_mesh_device
from opreg.ttnn import pad_to_tile_shape as pad_to_tile_shape
from opreg.ttnn import pearson_correlation_coefficient as pearson_correlation_coefficient
from opreg.ttnn import query_registered_operations as query_registered_operations
from opreg.ttnn import record_event as record_event
from opreg.ttnn import register_post_operation_hook as register_post_operation_hook
from opreg.ttnn import register_pre_operation_hook as register_pre_operation_hook
from opreg.ttnn import release_trace as release_trace
from opreg.ttnn import replicate_tensor_to_mesh_mapper as replicate_tensor_to_mesh_mapper
from opreg.ttnn import reset_global_semaphore_value as reset_global_semaphore_value
from opreg.ttnn import rmsnorm_default_compute_config as rmsnorm_default_compute_config
from opreg.ttnn import save_config_to_json_file as save_config_to_json_file
from opreg.ttnn import set_fabric_config as set_fabric_config
from opreg.ttnn import set_printoptions as set_printoptions
from opreg.ttnn import shard_tensor_to_mesh_mapper as shard_tensor_to_mesh_mapper
from opreg.ttnn import split_work_to_cores as split_work_to_cores
from opreg.ttnn import start_tracy_zone as start_tracy_zone
from opreg.ttnn import stop_tracy_zone as stop_tracy_zone
from opreg.ttnn import synchronize_device as synchronize_device
from opreg.ttnn import tile_size as tile_size
from opreg.ttnn import tracy_frame as tracy_frame
from opreg.ttnn import tracy_message as tracy_message
from opreg.ttnn import ttnn_dtype_to_torch_dtype as ttnn_dtype_to_torch_dtype
from opreg.ttnn import uint16 as uint16
from opreg.ttnn import uint32 as uint32
from opreg.ttnn import uint8 as uint8
from opreg.ttnn import using_distributed_env as using_distributed_env
from opreg.ttnn import visualize_mesh_device as visualize_mesh_device
from opreg.ttnn import visualize_system_mesh as visualize_system_mesh
from opreg.ttnn import visualize_tensor as visualize_tensor
from opreg.ttnn import wait_for_event as wait_for_event
from torch import Tensor as TorchTensor  # type: ignore[import-not-found, unused-ignore]
from typing import Any

def abs(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The absolute value.

    `sub_core_grids` is a speed hint.
    """

def abs_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `abs` with respect to its input, in a list."""

def acos(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse cosine.

    `sub_core_grids` is a speed hint.
    """

def acos_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `acos` with respect to its input, in a list."""

def acosh(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse hyperbolic cosine.

    `sub_core_grids` is a speed hint.
    """

def acosh_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `acosh` with respect to its input, in a list."""

def adaptive_avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    output_size: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    deallocate_input: bool = False,
    reallocate_output: bool = True,
) -> Tensor:
    """`avg_pool2d` with the windows that give `output_size`.

    `compute_kernel_config` counts only under card arithmetic, and `reallocate_output` is a speed hint.
    """

def adaptive_max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    output_size: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    deallocate_input: bool = False,
    reallocate_output: bool = True,
) -> Tensor:
    """`max_pool2d` with the windows that give `output_size`. `reallocate_output` is a speed hint."""

def add(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
    alpha: float = 1,
    fused_activations: ActivationLike = None,
    output_dtype: DataType | None = None,
    fast_and_approximate_mode: bool = False,
) -> Tensor:
    """a + alpha * b.

    `fast_and_approximate_mode`, `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def add_(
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
    """`ttnn.add`, in place."""

def add_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    other_tensor: Tensor | float,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The gradients of `add`, with `None` for one that is not required, and none for an operand that is a number.

    They are written into `input_grad` and `other_grad`, if given.
    """

def addalpha(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """a + alpha * b."""

def addalpha_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    alpha: float = 1.0,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_tensor_a + alpha * input_tensor_b`."""

def addcdiv(
    input_a: Tensor,
    input_b: Tensor,
    input_c: Tensor,
    *,
    value: float = 1.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """a + value * b / c."""

def addcdiv_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    input_tensor_c: Tensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The three gradients of `addcdiv`, with `alpha` as the factor of its second term."""

def addcmul(
    input_a: Tensor,
    input_b: Tensor,
    input_c: Tensor,
    *,
    value: float = 1.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """a + value * b * c."""

def addcmul_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    input_tensor_c: Tensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The three gradients of `addcmul`, with `alpha` as the factor of its second term."""

def addmm(
    input_tensor: Tensor,
    mat1_tensor: Tensor,
    mat2_tensor: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    program_config: ProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """`beta * input_tensor + alpha * (mat1_tensor @ mat2_tensor)`. If `beta` is 0, `input_tensor` is not read."""

def aggregate_tensor(tensor: Tensor, composer: MeshToTensor) -> Tensor:
    """Join a tensor's shards into one whole host tensor."""

def all_broadcast(
    input_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = 1,
    topology: Topology | None = ...,
    use_l1_small_for_semaphores: bool = False,
) -> list[Tensor]:
    """Give every device each tensor of its group. All but `cluster_axis` and `memory_config` are speed hints."""

def all_gather(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    use_l1_small_for_semaphores: bool = False,
    mesh_device: MeshDevice | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """Give every device its group's tensors, joined along `dim`.

    A group is a line of devices along `cluster_axis`, or the whole mesh. Interleaved rows, and tiles that are padded
    along `dim`, go to DRAM unless told. All but `cluster_axis`, `memory_config` and `output_tensor` are speed hints.
    """

def all_reduce(
    input_tensor: Tensor,
    *,
    topology: Topology | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
) -> Tensor:
    """Give every device the sum of its group's tensors, added in device order in float32 and rounded once.

    Card arithmetic rounds after each device. `subdevice_id`, `num_links` and `topology` are speed hints.
    """

def all_to_all_combine(
    input_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    local_reduce: bool = False,
    output_shard_dim: int | None = 1,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
) -> Tensor:
    """Return each expert's rows, of [local experts, batch, sequence, hidden], to the devices that the tokens came from.

    A device gets [choices, batch, sequence, hidden] for its own share along `output_shard_dim`. With `local_reduce` a
    device has one row for each token, which goes in the place of the first of its experts that the token chose.
    Rows that nothing is sent to keep what `output_tensor` has, or are zeros.
    """

def all_to_all_dispatch(
    input_tensor: Tensor,
    expert_indices_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    *,
    output_tensors: Sequence[Tensor] | None = None,
    topology: Topology | None = None,
    output_concat_dim: int | None = 1,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
) -> list[Tensor]:
    """Send each token of [batch, 1, sequence, hidden] to the devices of its group that hold an expert that it chose.

    A device gets a row for every token of the group, as [1, batch, sequence, hidden] grown along `output_concat_dim`,
    and all their expert indices likewise. The rows of other tokens are zeros, and on a card anything.
    """

def allocate_tensor_on_device(
    shape: TensorSpec | Sequence[int] | None = None,
    dtype: DataType | MeshDevice | None = None,
    layout: Layout | None = None,
    mesh_device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    *,
    tensor_spec: TensorSpec | None = None,
) -> Tensor:
    """An unwritten tensor on the device. It reads as zeros.

    The arguments are `(tensor_spec, mesh_device)`, or a spec's parts.
    """

def allocate_tensor_on_host(
    shape: TensorSpec | Sequence[int] | None = None,
    dtype: DataType | MeshDevice | None = None,
    layout: Layout | None = None,
    mesh_device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    *,
    tensor_spec: TensorSpec | None = None,
) -> Tensor:
    """An unwritten tensor on the host, with a shard for each device. It reads as zeros.

    The arguments are `(tensor_spec, mesh_device)`, or a spec's parts.
    """

def alt_complex_rotate90(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Each pair (a, b) of neighbours in a row becomes (-b, a). `sub_core_grids` is a speed hint."""

def angle(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The angle from the real axis, in radians."""

def angle_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of `angle` (zero at the origin)."""

def arange(
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    dtype: DataType = ...,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig = ...,
    layout: Layout = ...,
) -> Tensor:
    """The integers from `start` up to but not including `end`. With one bound, that is the end and the start is 0."""

def argmax(
    input_tensor: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    sub_core_grids: CoreRangeSet | None = None,
    use_multicore: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    enable_secondary_dm: bool | None = None,
) -> Tensor:
    """The index of the first maximum along the last dimension, or in the flattened tensor, as row-major uint32.

    `output_tensor` may have any shape with as many elements. `sub_core_grids`, `use_multicore` and
    `enable_secondary_dm` are speed hints.
    """

def as_tensor(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = ...,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cache_dump_mode: DumpTensorMode = ...,
) -> TensorIfGiven:
    """`from_torch` of `preprocess(tensor)`, kept in a file that is named for `cache_file_name`, dtype and layout.

    If that file exists, it is loaded and `tensor` is not looked at. One that cannot be loaded is made again.
    """

def asin(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse sine.

    `sub_core_grids` is a speed hint.
    """

def asin_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `asin` with respect to its input, in a list."""

def asinh(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse hyperbolic sine.

    `sub_core_grids` is a speed hint.
    """

def asinh_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `asinh` with respect to its input, in a list."""

def assign(
    input_tensor: Tensor | None = None,
    input_b: Tensor | None = None,
    *,
    input_a: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Copy a tensor: over `input_b` or `output_tensor`, or into a new one in `memory_config`."""

def assign_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | None = None,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """A copy of `grad_tensor` for each operand whose gradient is required."""

def atan(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse tangent.

    `sub_core_grids` is a speed hint.
    """

def atan2(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The angle of the point (x=b, y=a).

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def atan2_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `atan2` with respect to its two operands."""

def atan_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `atan` with respect to its input, in a list."""

def atanh(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse hyperbolic tangent.

    `sub_core_grids` is a speed hint.
    """

def atanh_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `atanh` with respect to its input, in a list."""

def avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    deallocate_input: bool = False,
    reallocate_halo_output: bool = True,
    dtype: DataType = ...,
    output_layout: Layout = ...,
    config_tensor_in_dram: bool = False,
) -> Tensor:
    """The mean of each window, placed as by `max_pool2d`.

    A window that is the whole image gives an interleaved result, unless the input is a block float.
    `compute_kernel_config` counts only under card arithmetic, and `reallocate_halo_output` is a speed hint.
    """

def batch_norm(
    input: Tensor,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
    eps: float = 1e-05,
    momentum: float = 0.1,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for each channel. The parameters are [1, C, 1, 1].

    In training the batch's own mean and uncorrected variance are used, and the running ones move towards them by
    `momentum`, in place. A `compute_kernel_config` without `fp32_dest_acc_en` leaves every result the precision of
    bfloat16.
    """

def bcast(
    input_a: Tensor,
    input_b: Tensor,
    math_op: BcastOpMath,
    dim: BcastOpDim,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Combine each matrix of `input_a` with the first row (H), column (W) or element (HW) of a matrix of `input_b`.

    Along H, a sharded `input_a` of one matrix is cut into a band of rows for each matrix of `input_b`.
    """

def bernoulli(
    input: Tensor,
    seed: int = 0,
    *,
    output: Tensor | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """1 with the probability that each element of `input` gives, and else 0, in float32 unless told.

    A `seed` of 0 is no seed. `compute_kernel_config` is a speed hint.
    """

def bias_gelu(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """gelu(a + b).

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def bias_gelu_(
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
    """`ttnn.bias_gelu`, in place."""

def bias_gelu_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    approximate: str = "none",
    memory_config: MemoryConfig | None = None,
    variant: GeluVariant = ...,
) -> list[Tensor]:
    """The gradients of `gelu(a + b)`: two, or one if the bias `b` is a number."""

def bitcast(
    input_tensor: Tensor,
    dtype: DataType,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The same bits, read as another dtype of the same width. `sub_core_grids` is a speed hint."""

def bitwise_and(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a & b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def bitwise_left_shift(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a << b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def bitwise_not(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Every bit of x flipped.

    `sub_core_grids` is a speed hint.
    """

def bitwise_or(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a | b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def bitwise_right_shift(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a >> b, keeping the sign.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def bitwise_xor(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a ^ b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    topology: Topology | None = ...,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
) -> Tensor:
    """Give every device the tensor of the one at the sender's place in its group.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """

def cbrt(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The cube root.

    `sub_core_grids` is a speed hint.
    """

def ceil(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The nearest whole number above.

    `sub_core_grids` is a speed hint.
    """

def ceil_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `ceil` with respect to its input, in a list."""

def celu(
    input_tensor: Tensor,
    *,
    alpha: float = 1.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, or `alpha * (e ** (x / alpha) - 1)` where x is negative."""

def celu_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, alpha: float = 1.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `celu`, in a list."""

def chunk(input_tensor: Tensor, chunks: int, dim: int) -> list[Tensor]:
    """At most `chunks` slices along `dim`, all of one size but the last."""

def clamp(
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """x, kept between `min` and `max`, of which one may be left out. int32 with a float bound gives float32."""

def clamp_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `clamp` with respect to its input, in a list. It passes at the bounds."""

def clamped_silu_glu(
    gate: Tensor,
    up: Tensor,
    limit: float,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """`silu(min(gate, limit)) * clamp(up, -limit, limit)`. The last two keywords are speed hints."""

def clip(
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """As `clamp`, but every number counts as a float."""

def clip_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `clip` with respect to its input, in a list. It passes at the bounds."""

def clone(
    input: Tensor,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A copy in new memory.

    Under card arithmetic, float32 is cut short as it is converted, unless with `fp32_dest_acc_en`.
    """

def combine_device_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """One view of several results of `get_device_tensors` on one tensor."""

def complex_tensor(real: Tensor, imag: Tensor) -> ComplexTensor:
    """The two tensors as one, with no copy."""

def composite_example(input_tensor: Tensor) -> Tensor:
    """A copy of the input, in DRAM."""

def composite_example_multiple_return(
    input_tensor: Tensor, return_output1: bool = True, return_output2: bool = True
) -> list[Tensor | None]:
    """Two copies of the input, with `None` for one that is not asked for."""

def concat(
    tensors: Sequence[Tensor],
    dim: int = 0,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    groups: int = 1,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join tensors along `dim`, in DRAM unless told. One tensor that is there already gives a view.

    With `groups`, each of two height-sharded tensors is cut into that many parts along `dim`, and the result has both
    first parts, then both second, and so on. As on a card, other tensors are joined plainly. bfloat8_b with padding
    along `dim` gives bfloat16. `sub_core_grids` is a speed hint.
    """

def concat_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    dim: int = 0,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of joining two tensors along `dim`, which are the two parts of `grad_tensor`."""

def conj(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """The conjugate, which shares the real part."""

def conj_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of `conj`."""

def conv1d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_length: int,
    kernel_size: int,
    stride: int = 1,
    padding: Sequence[int] | int = 0,
    dilation: int = 1,
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, int] | tuple[Tensor, Parameters] | tuple[Tensor, int, Parameters]:
    """`conv2d` for `[N, L, C]` sequences and an `[O, I, K]` weight. `padding` may be (left, right).

    It runs whole in L1, wherever the input is, unless `slice_config` says otherwise.
    """

def conv2d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = ...,
    padding: Sequence[int] = ...,
    dilation: Sequence[int] = ...,
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    slice_config: Op2DSliceConfig | None = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, _Size] | tuple[Tensor, Parameters] | tuple[Tensor, _Size, Parameters]:
    """Convolve NHWC images with an OIHW weight, or with one that is prepared. The default fidelity is HiFi4.

    The result is `[1, 1, N × H × W, out_channels]`, followed if asked by its `(H, W)` and by the prepared
    `(weight, bias)`, which later calls should be given. `padding` is (height, width) or (top, bottom, left, right).

    An input in L1 gives a result that is sharded there. An input in DRAM or on the host is worked on in slices, unless
    `slice_config` is `Conv2dL1FullSliceConfig`; the result is then in DRAM, and in tiles if one slice was enough.

    A 1×1 convolution is a matmul of all the input's rows. Its result is in tiles, and in DRAM if the input is
    interleaved and no `shard_layout` is given.
    """

def conv_transpose2d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = ...,
    padding: Sequence[int] = ...,
    output_padding: Sequence[int] = ...,
    dilation: Sequence[int] = ...,
    groups: int = 1,
    dtype: DataType | None = None,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Tensor | tuple[Tensor, _Size] | tuple[Tensor, Parameters] | tuple[Tensor, _Size, Parameters]:
    """The transpose of `conv2d`, with an IOHW weight. Without `mirror_kernel` the weight is already mirrored.

    If `dram_slice_config` is given and comes to one slice, the result stays sharded in L1.
    """

def copy(input_a: Tensor, input_b: Tensor) -> Tensor:
    """Overwrite `input_b` with `input_a`, in the dtype of `input_b`, and return it."""

def copy_device_to_host_tensor(
    device_tensor: Tensor, host_tensor: Tensor, blocking: bool = True, cq_id: int | None = None
) -> None:
    """Overwrite a host tensor. This always waits; `blocking` is a speed hint."""

def copy_host_to_device_tensor(host_tensor: Tensor, device_tensor: Tensor, cq_id: int | None = None) -> None:
    """Overwrite a device tensor, which keeps its address. A whole host tensor goes to each of its devices."""

def copy_host_to_device_tensor_partial(
    host_tensor: Tensor, device_tensor: Tensor, logical_core_filter: CoreRangeSet, cq_id: int | None = None
) -> None:
    """Overwrite only those shards of a device tensor that are on the cores of `logical_core_filter`."""

def cos(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The cosine.

    `sub_core_grids` is a speed hint.
    """

def cos_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `cos` with respect to its input, in a list."""

def cosh(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The hyperbolic cosine.

    `sub_core_grids` is a speed hint.
    """

def cosh_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `cosh` with respect to its input, in a list."""

def cumprod(
    input_tensor: Tensor,
    dim: int,
    *,
    dtype: DataType | None = None,
    reverse_order: bool = False,
    out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """The running product along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap."""

def cumsum(
    input: Tensor,
    dim: int,
    *,
    dtype: DataType | None = None,
    reverse_order: bool = False,
    out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    disable_compensated_sum: bool = False,
) -> Tensor:
    """The running sum along `dim`, from the end if `reverse_order`, of the input cast to `dtype`. Integers wrap.

    `disable_compensated_sum` is a speed hint.
    """

def deallocate(tensor: Tensor, force: bool = True) -> None:
    """Free a tensor's device memory. Without `force`, memory shared with another tensor is left alone."""

def deg2rad(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """To radians.

    `sub_core_grids` is a speed hint.
    """

def deg2rad_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `deg2rad` with respect to its input, in a list."""

def dequantize(
    input_tensor: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`(q - zero_point) * scale`, by default as bfloat16. `axis` is as in `quantize`."""

def digamma(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The derivative of lgamma.

    `sub_core_grids` is a speed hint.
    """

def digamma_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `digamma` with respect to its input, in a list."""

def distribute_tensor(tensor: Tensor, mapper: TensorToMesh, mesh_device: MeshDevice | None = None) -> Tensor:
    """Divide a whole host tensor as `mapper` says, and move it to `mesh_device` if there is one."""

def div(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    rounding_mode: str | None = None,
    fast_and_approximate_mode: bool = False,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
    accurate_mode: bool | None = None,
) -> Tensor:
    """a / b, or a whole number by `rounding_mode` "floor" or "trunc".

    `fast_and_approximate_mode` counts only under card arithmetic.

    `accurate_mode`, `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def div_(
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
    """`ttnn.div`, in place."""

def div_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    other_tensor: Tensor | float,
    rounding_mode: str | None = None,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_tensor / other_tensor`. Those of a rounded quotient are zero."""

def div_no_nan(
    input_tensor_a: Tensor, input_tensor_b: Tensor | float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """a / b, or 0 where b is 0."""

def div_no_nan_bw(
    grad_tensor: Tensor, input_tensor: Tensor, scalar: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `input_tensor / scalar`, in a list. It is zero if `scalar` is."""

def divide(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    rounding_mode: str | None = None,
    fast_and_approximate_mode: bool = False,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
    accurate_mode: bool | None = None,
) -> Tensor:
    """a / b, or a whole number by `rounding_mode` "floor" or "trunc".

    `fast_and_approximate_mode` counts only under card arithmetic.

    `accurate_mode`, `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def divide_(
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
    """`ttnn.div`, in place."""

def dram_prefetcher(
    tensors: Sequence[Tensor],
    num_layers: int,
    global_cb: GlobalCircularBuffer,
    *,
    enable_performance_mode: bool = False,
) -> Tensor:
    """Check that a card could stream these weights through `global_cb`. The whole call is a speed hint.

    `tensors` are one layer's weights, and then a table of every layer's addresses. The result is one unused tile.
    """

def dump_tensor(file_name: str | os.PathLike[str], tensor: Tensor, *, mode: DumpTensorMode = ...) -> None:
    """Write a tensor to a `.tensorbin` file that TT-NN can load. If the write fails, any old file is left whole."""

def elu(
    input_tensor: Tensor,
    *,
    alpha: float = 1.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, or `alpha * (e ** x - 1)` where x is negative."""

def elu_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, alpha: float = 1.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `elu`, in a list."""

def ema(
    input_tensor: Tensor,
    alpha: float,
    *,
    out: Tensor | None = None,
    core_grid: CoreGrid | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`y[t] = alpha * y[t - 1] + (1 - alpha) * x[t]` along the last dimension of [1, B, C, T], starting from zero.

    `core_grid` and `compute_kernel_config` are speed hints.
    """

def embedding(
    input_tensor: Tensor,
    weight: Tensor,
    *,
    padding_idx: int | None = None,
    layout: Layout | None = None,
    embeddings_type: EmbeddingsType = ...,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The row of `weight` for each index, in the layout of `weight` unless told. An index out of range is an error.

    `dtype` converts only an output in tiles. `padding_idx` and `embeddings_type` are speed hints.
    """

def embedding_bw(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    output_gradient_tensor: Tensor,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """An embedding table's gradient, of shape `[1, 1, rows, width]`, from the indices and their rows' gradients."""

def empty(
    shape: Sequence[int],
    dtype: DataType = ...,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig = ...,
) -> Tensor:
    """A tensor on `device` that nothing has written. It reads as zeros here, and as anything on a card."""

def empty_like(
    tensor: Tensor,
    *,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """An unwritten device tensor that takes after `tensor` wherever it is not told otherwise."""

def eq(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a == b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def eq_(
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
    """`ttnn.eq`, in place."""

def eqz(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x == 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def erf(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The error function.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def erf_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `erf` with respect to its input, in a list."""

def erfc(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 - erf(x).

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def erfc_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `erfc` with respect to its input, in a list."""

def erfinv(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The inverse of erf.

    `sub_core_grids` is a speed hint.
    """

def erfinv_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `erfinv` with respect to its input, in a list."""

def exp(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """e ** x.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def exp2(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """2 ** x.

    `sub_core_grids` is a speed hint.
    """

def exp2_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `exp2` with respect to its input, in a list."""

def exp_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `exp`, in a list. It is written into `input_grad`, if given."""

def expand(input_tensor: Tensor, output_shape: Sequence[int], *, memory_config: MemoryConfig | None = None) -> Tensor:
    """A copy broadcast to `output_shape`, in which -1 keeps a size. The shape that it has already gives a view."""

def expm1(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """e ** x - 1.

    `sub_core_grids` is a speed hint.
    """

def expm1_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `expm1` with respect to its input, in a list."""

def fill(
    input_tensor: Tensor,
    fill_value: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A tensor like the input, with `fill_value` everywhere."""

def fill_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `fill`, in a list. It is written into `input_grad`, if given."""

def fill_cache(cache_tensor: Tensor, input_tensor: Tensor, batch_idx: int, *, update_idx: int = 0) -> Tensor:
    """Write [1, heads, tokens, head size] into the cache of user `batch_idx`, from token `update_idx` on."""

def fill_implicit_tile_padding(
    input_tensor: Tensor, fill_value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Put `fill_value` in the padding of a tiled tensor: in place, and give a view, or for block floats in a copy.

    `memory_config` is a speed hint.
    """

def fill_ones_rm(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, any: Tensor, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A row-major tensor on the device of `any`: ones in the top left `hOnes` × `wOnes`, and else zeros."""

def fill_rm(
    N: int,
    C: int,
    H: int,
    W: int,
    hOnes: int,
    wOnes: int,
    any: Tensor,
    val_hi: float,
    val_lo: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A row-major tensor on the device of `any`: `val_hi` in the top left `hOnes` × `wOnes`, and else `val_lo`."""

def fill_zero_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `fill_zero` with respect to its input, in a list."""

def floor(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The nearest whole number below.

    `sub_core_grids` is a speed hint.
    """

def floor_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `floor` with respect to its input, in a list."""

def floor_div(
    input_tensor_a: Tensor, input_tensor_b: Tensor | float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """floor(a / b)."""

def fmod(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """What is left of a after dividing by b, with the sign of a.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def fmod_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradients of `fmod` with respect to its two operands. The second may be a number, which has no gradient."""

def fold(
    input: Tensor,
    stride_h: int,
    stride_w: int,
    use_transpose_as_fold: bool = False,
    output_shape: Sequence[int] | None = None,
    padding: Sequence[int] = ...,
    grid_size: CoreRangeSet | None = None,
    override_memory_config: MemoryConfig | None = None,
    collapse_output: bool = False,
) -> Tensor:
    """Pad an NHWC image with zeros, and move each block of `stride_h` by `stride_w` pixels into the channels of one.

    The result is row-major. `padding` is `(h, w)`, or `(top, bottom, left, right)` with or without the channels' front
    and back. A row-major input in L1, or `collapse_output`, gives `[1, 1, pixels, channels]`.

    With `use_transpose_as_fold` the input is NCHW, and the result is in L1 and cut to `output_shape`. Shards are padded
    by `top` and `left` on both sides, and end up over `grid_size`. An interleaved image keeps its layout, and is padded
    by them once, at the end, and then to whole tiles.
    """

def frac(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x - trunc(x).

    `sub_core_grids` is a speed hint.
    """

def frac_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `frac` with respect to its input, in a list."""

def from_buffer(
    buffer: ArrayLike,
    shape: Sequence[int],
    dtype: DataType,
    device: MeshDevice,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A tensor of `shape` that holds a copy of the numbers in `buffer`, in row-major order."""

def from_device(tensor: Tensor, blocking: bool = True) -> Tensor:
    """Copy a tensor to the host. This always waits; `blocking` is a speed hint."""

def from_host_shards(tensors: Sequence[Tensor], mesh_shape: Sequence[int]) -> Tensor:
    """A host tensor for a mesh of `mesh_shape`, from one host tensor for each device, in row order."""

def from_numpy(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    pad_value: float | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cq_id: int | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> TensorIfGiven:
    """Copy a PyTorch tensor or a NumPy array into a new tensor, on the host or on `device`. `None` gives `None`.

    `mesh_mapper` divides it among the devices of a mesh; without one each gets all of it. `col_tilize` transposes the
    last two dimensions of a block float first. With a `mesh_mapper` the card converts floats itself, unless told to
    `preserve_nan_values`, and block floats too with `enable_bfloat_opt`. Only card arithmetic shows that in the values.
    """

def from_torch(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    pad_value: float | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    mesh_mapper: TensorToMesh | None = None,
    cq_id: int | None = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> TensorIfGiven:
    """Copy a PyTorch tensor or a NumPy array into a new tensor, on the host or on `device`. `None` gives `None`.

    `mesh_mapper` divides it among the devices of a mesh; without one each gets all of it. `col_tilize` transposes the
    last two dimensions of a block float first. With a `mesh_mapper` the card converts floats itself, unless told to
    `preserve_nan_values`, and block floats too with `enable_bfloat_opt`. Only card arithmetic shows that in the values.
    """

def full(
    shape: Sequence[int],
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of `fill_value`: bfloat16, row-major and on the host unless told. `optional_tensor` is overwritten."""

def full_like(
    tensor: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of `fill_value` that takes after `tensor` wherever it is not told otherwise."""

def fused_rms_minimal(
    input_tensor: Tensor,
    program_config: LayerNormProgramConfig,
    cluster_axis: int,
    mesh_device: MeshDevice,
    global_semaphore: GlobalSemaphore,
    *,
    persistent_output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = ...,
    subdevice_id: SubDeviceId | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
    residual_input_tensor: Tensor | None = None,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    stats: Tensor | None = None,
    use_noc1_only: bool = False,
) -> Tensor:
    """The RMS norm of rows that a group shares along their width, times each device's own part of `weight`.

    The input is first added into `residual_input_tensor`, which keeps the sum. With the config's `inplace` the result
    overwrites the input. The rest of the config and `stats` are speed hints, and so is `compute_kernel_config`, except
    under card arithmetic.
    """

def gather(
    input: Tensor,
    dim: int,
    index: Tensor,
    *,
    sparse_grad: bool = False,
    memory_config: MemoryConfig | None = None,
    out: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The elements along `dim` that `index` names, in the shape of `index`. `sub_core_grids` is a speed hint."""

def gcd(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The greatest common divisor.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def ge(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a >= b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def ge_(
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
    """`ttnn.ge`, in place."""

def geglu(
    input_tensor: Tensor, dim: int = -1, *, memory_config: MemoryConfig | None = None, variant: GeluVariant = ...
) -> Tensor:
    """The first half of the input along `dim`, times gelu of the second half."""

def gelu(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    variant: GeluVariant = ...,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x times the normal distribution function of x, or that function's form in tanh if `variant` says so.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def gelu_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    approximate: str = "none",
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    variant: GeluVariant = ...,
) -> list[Tensor]:
    """The gradient of `gelu`, exact or by `"tanh"`, in a list. It is written into `input_grad`, if given."""

def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """One tensor for each device that holds a part, in row order. On a mesh they share the memory of `tensor`."""

def gez(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x >= 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def global_avg_pool2d(
    input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """The mean of each channel of each NHWC image, as `[N, 1, 1, C]` in tiles.

    Block floats whose images do not fill whole tiles give bfloat16, sharded in L1.
    """

def glu(input_tensor: Tensor, dim: int = -1, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The first half of the input along `dim`, times sigmoid of the second half."""

def grid_sample(
    input_tensor: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    use_precomputed_grid: bool = False,
    batch_output_channels: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Read NHWC images at the points of `grid`, whose last axis holds K pairs of x and y from -1 to 1.

    An `[N, H, W, 2K]` grid gives `[N, H, W × K, C]`, or with `batch_output_channels` `[N, H, W, K × C]`. Outside the
    image there are zeros. With `use_precomputed_grid`, each point is as `prepare_grid_sample_grid` gives it.

    A sharded grid, or "nearest" with a precomputed one, gives a result that is sharded by height.
    `compute_kernel_config` is a speed hint.
    """

def group_norm(
    input_tensor: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    input_mask: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    reciprocals: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    core_grid: CoreGrid | None = None,
    inplace: bool | None = True,
    output_layout: Layout | None = None,
    num_out_blocks: int | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    negative_mask: Tensor | None = None,
    use_welford: bool = False,
) -> Tensor:
    """Normalize each image's groups of neighbouring channels, over the input unless `inplace` is False.

    `create_group_norm_weight_bias_rm` lays out the weight and bias. The multiplications are at the math fidelity of
    `compute_kernel_config`, or else HiFi4. The masks, `reciprocals`, `core_grid`, `num_out_blocks` and `use_welford`
    are speed hints, but card arithmetic follows the last three. As in TT-NN, `dtype` has no effect.
    """

def gt(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a > b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def gt_(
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
    """`ttnn.gt`, in place."""

def gtz(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x > 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def hardmish(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * clamp(x / 2 + 1, 0, 1).

    `sub_core_grids` is a speed hint.
    """

def hardshrink(
    input_tensor: Tensor,
    *,
    lambd: float = 0.5,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, or 0 where it is within `lambd` of zero."""

def hardshrink_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, lambd: float = 0.5, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `hardshrink`, in a list."""

def hardsigmoid(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """clamp(x / 6 + 0.5, 0, 1).

    `sub_core_grids` is a speed hint.
    """

def hardsigmoid_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `hardsigmoid` with respect to its input, in a list."""

def hardswish(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * hardsigmoid(x).

    `sub_core_grids` is a speed hint.
    """

def hardswish_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `hardswish` with respect to its input, in a list."""

def hardtanh(
    input_tensor: Tensor,
    *,
    min_val: float = -1.0,
    max_val: float = 1.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, kept between `min_val` and `max_val`."""

def hardtanh_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    min: float = -1.0,
    max: float = 1.0,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `hardtanh`, in a list. It is zero at the bounds."""

def heaviside(
    input_tensor: Tensor,
    value: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """0, `value` or 1, as x is negative, zero or positive."""

def hypot(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """sqrt(a * a + b * b).

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def hypot_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `hypot` with respect to its two operands."""

def i0(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The modified Bessel function of order 0.

    `sub_core_grids` is a speed hint.
    """

def i0_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `i0` with respect to its input, in a list."""

def i1(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The modified Bessel function of order 1.

    `sub_core_grids` is a speed hint.
    """

def identity(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A copy.

    `sub_core_grids` is a speed hint.
    """

def imag(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The imaginary part itself, wherever it is: as in TT-NN, `memory_config` does not move it."""

def imag_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of `imag`."""

def index_fill(
    input: Tensor, dim: int, index: Tensor, value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A copy of `input` with `value` at the places along `dim` that `index` lists."""

def index_fill_new(
    input: Tensor, dim: int, index: Tensor, value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A copy of `input` with `value` at the places along `dim` that `index` lists."""

def indexed_fill(
    batch_id: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dim: int = 0,
) -> Tensor:
    """A copy of `input_tensor_a` in which slice `batch_id[i]` along `dim` is slice `i` of `input_tensor_b`."""

def interleaved_to_sharded(
    input_tensor: Tensor,
    grid: MemoryConfig | CoreCoord | CoreRangeSet | None = None,
    shard_shape: Sequence[int] | DataType | None = None,
    shard_scheme: TensorMemoryLayout | None = None,
    shard_orientation: ShardOrientation | None = None,
    output_dtype: DataType | None = None,
    *,
    sharded_memory_config: MemoryConfig | None = None,
    keep_l1_aligned: bool = False,
    preallocated_output: Tensor | None = None,
) -> Tensor:
    """A sharded copy: `(x, sharded_memory_config, output_dtype)`, or `(x, grid, shard_shape, shard_scheme, ...)`.

    `keep_l1_aligned` is a speed hint.
    """

def interleaved_to_sharded_partial(
    input_tensor: Tensor,
    grid: CoreCoord | CoreRangeSet,
    shard_shape: Sequence[int],
    num_slices: int,
    slice_index: int,
    shard_scheme: TensorMemoryLayout,
    shard_orientation: ShardOrientation,
    *,
    output_dtype: DataType | None = None,
) -> Tensor:
    """One of `num_slices` equal bands of a tiled tensor's rows, as a sharded `[1, 1, rows, width]`."""

def is_imag(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """1 where the real part is 0, and 0 elsewhere."""

def is_real(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """1 where the imaginary part is 0, and 0 elsewhere."""

def isclose(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """1 where `|a - b| <= atol + rtol * |b|`, and 0 elsewhere."""

def isfinite(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where x is neither infinite nor NaN, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def isinf(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where x is infinite, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def isnan(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where x is NaN, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def isneginf(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where x is -inf, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def isposinf(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where x is +inf, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def l1_loss(
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = ...,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The absolute differences, or their mean or sum."""

def layer_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    recip_tensor: Tensor | None = None,
    core_grid: CoreGrid | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `recip_tensor` and `core_grid` are speed hints. So are `program_config` (but for its `inplace`) and
    `compute_kernel_config`, except under card arithmetic.
    """

def layer_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `layer_norm_pre_all_gather` side by side in `stats`.

    Both halves must agree on `use_welford` and on whether the input is sharded. The blocks of `program_config` are
    speed hints.
    """

def layer_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = ...,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    fast_and_approximate_mode: bool = False,
    recip_tensor: Tensor | None = None,
) -> Tensor:
    """Two figures for each row of the input plus residual, in columns 0 and 32 of 64.

    They are the sum of squares and the sum; with `use_welford`, the mean and the variance; and for a sharded input,
    the mean and the mean square. As on the card, a sharded input is overwritten by its sum with the residual, and its
    statistics are bfloat16, while those of an interleaved input lie where it does. `recip_tensor` and
    `fast_and_approximate_mode` are speed hints.
    """

def lcm(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The least common multiple.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def ldexp(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a * 2 ** b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def ldexp_(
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
    """`ttnn.ldexp`, in place."""

def ldexp_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `ldexp` with respect to its two operands."""

def le(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a <= b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def le_(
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
    """`ttnn.le`, in place."""

def leaky_relu(
    input_tensor: Tensor,
    negative_slope: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, or `negative_slope * x` where x is negative."""

def leaky_relu_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    negative_slope: float = 0.01,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `leaky_relu`, in a list."""

def lerp(
    input: Tensor,
    end: Tensor,
    weight: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`input + weight * (end - input)`."""

def lerp_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    input_tensor_c: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradients of `a + c * (b - a)`: three, or two if the weight `c` is a number."""

def lez(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x <= 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def lgamma(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """log |gamma(x)|.

    `sub_core_grids` is a speed hint.
    """

def lgamma_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `lgamma` with respect to its input, in a list."""

def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    prefetcher_pipes: Sequence[object] = ...,
    in0_column_offset: int | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """`activation(a @ b + bias)`, with the defaults and speed hints of `ttnn.matmul`.

    With `in0_column_offset`, `a` is the columns of a wider tensor from that one on.
    """

def load_tensor(file_name: str | os.PathLike[str], *, device: MeshDevice | None = None) -> Tensor:
    """Read a `.tensorbin` file, to the host or to `device` in the memory config that the file has."""

def log(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The natural logarithm.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def log10(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The logarithm to base 10.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def log10_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `log10` with respect to its input, in a list."""

def log1p(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """log(1 + x).

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def log1p_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `log1p` with respect to its input, in a list."""

def log2(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The logarithm to base 2.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def log2_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `log2` with respect to its input, in a list."""

def log_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `log` with respect to its input, in a list."""

def log_sigmoid(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """log(sigmoid(x)).

    `sub_core_grids` is a speed hint.
    """

def log_sigmoid_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `log_sigmoid` with respect to its input, in a list."""

def logaddexp(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """log(e ** a + e ** b).

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logaddexp2(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """log2(2 ** a + 2 ** b).

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logaddexp2_(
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
    """`ttnn.logaddexp2`, in place."""

def logaddexp2_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `logaddexp2` with respect to its two operands."""

def logaddexp_(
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
    """`ttnn.logaddexp`, in place."""

def logaddexp_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `logaddexp` with respect to its two operands."""

def logical_and(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a and b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logical_and_(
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
    """`ttnn.logical_and`, in place."""

def logical_left_shift(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a << b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logical_not(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x == 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def logical_not_(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """`logical_not`, in place."""

def logical_or(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a or b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logical_or_(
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
    """`ttnn.logical_or`, in place."""

def logical_right_shift(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a >> b, with zeros.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logical_xor(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a xor b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def logical_xor_(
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
    """`ttnn.logical_xor`, in place."""

def logit(
    input_tensor: Tensor,
    *,
    eps: float | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """log(x / (1 - x)), with x first kept between `eps` and `1 - eps` if that is given."""

def logit_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `logit` with respect to its input, in a list."""

def logiteps_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, eps: float = 0.0, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the logit of the input clamped to `[eps, 1 - eps]`, in a list. A negative `eps` is no clamp."""

def lt(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a < b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def lt_(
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
    """`ttnn.lt`, in place."""

def ltz(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x < 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def mac(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float | None = None,
    input_tensor_c: Tensor | float | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    value: float | None = None,
) -> Tensor:
    """a * b + c. `value` stands for whichever of b and c is left out. `sub_core_grids` is a speed hint."""

def manual_seed(
    seeds: int | Tensor = 0,
    *,
    device: MeshDevice | None = None,
    user_ids: int | Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Restart the streams that unseeded calls draw from. A seed of 2³² − 1 leaves a stream as it is.

    `ttnn.sampling` has a stream for each user, and only those of `user_ids` restart, each from its own seed. The other
    ops share one stream, which all the seeds and user ids start together.
    `sub_core_grids` is a speed hint, and the tensor that is returned means nothing.
    """

def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    prefetcher_pipes: Sequence[object] = ...,
) -> Tensor:
    """The matrix product, in the card's arithmetic. The result is in DRAM and has the first operand's dtype.

    The default fidelity is HiFi2. It is LoFi with `program_config`, `core_grid` or two block-float operands, and for
    two float32 operands it is HiFi3 on Wormhole and HiFi4 on Blackhole. `global_cb` and `sub_device_id` are
    speed hints: the values come from `input_tensor_b`, whatever was prefetched.
    """

def matmul_batched_weights(
    input_tensor_a: Tensor,
    input_tensors_b: Sequence[Tensor],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    program_config: ProgramConfig | None = None,
    activation: ActivationLike = None,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> list[Tensor]:
    """`ttnn.matmul` of one input with each of several weights of one spec, which the card prefetches.

    The card needs `memory_config`, `program_config` and the speed hints `global_cb` and `sub_device_id`. Of the other
    keywords it takes only `dtype` and `compute_kernel_config`.
    """

def max(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    fast_and_approximate_mode: bool = False,
    output_layout: Layout | None = None,
) -> Tensor:
    """The maximum of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config` counts in card arithmetic.
    `sub_core_grids` and `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """

def max_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `max` with respect to its two operands."""

def max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    dram_slice_config: Op2DSliceConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
    deallocate_input: bool = False,
    reallocate_halo_output: bool = True,
    return_indices: bool = False,
    dtype: DataType = ...,
    output_layout: Layout = ...,
    config_tensor_in_dram: bool = False,
) -> Tensor | list[Tensor]:
    """The largest value in each window, and with `return_indices` its place in its image, as row × width + column.

    The result is sharded in L1. If the call runs in slices, as one too large for L1 does, it is `[N, H, W, C]` in
    DRAM. `reallocate_halo_output` is a speed hint.
    """

def maximum(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The larger.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def mean(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    fast_and_approximate_mode: bool = False,
    output_layout: Layout | None = None,
) -> Tensor:
    """The mean of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config` counts in card arithmetic.
    `sub_core_grids` and `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """

def mesh_partition(
    input_tensor: Tensor, dim: int, cluster_axis: int | None = None, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Have the nth device of each group keep the nth slice of its own tensor along `dim`: `all_gather` undone."""

def min(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    fast_and_approximate_mode: bool = False,
    output_layout: Layout | None = None,
) -> Tensor:
    """The minimum of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config` counts in card arithmetic.
    `sub_core_grids` and `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """

def min_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `min` with respect to its two operands."""

def minimum(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """The smaller.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def mish(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * tanh(softplus(x)).

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def moe(
    input_tensor: Tensor,
    expert_mask_tensor: Tensor,
    topk_mask_tensor: Tensor,
    k: int = 32,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Expert 0's share of each row: `softmax(topk(input + expert mask, k) + top-k mask)` at its place, or else 0."""

def moe_expert_token_remap(
    topk_tensor: Tensor,
    expert_mapping_tensor: Tensor,
    expert_metadata_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_mapping_tensor: Tensor | None = None,
    optional_output_reduced_tensor: Tensor | None = None,
    reduction_size: int = 16,
) -> list[Tensor]:
    """Each token's scores for this device's experts, zero where it did not choose one; and a sparsity for matmuls.

    The second is [1, 1, blocks, local experts], and is 1 where a token of the block chose the expert. A block has
    `reduction_size` tokens, and as in TT-NN a last one with fewer is left out. Both go to DRAM unless told.
    """

def moe_routing_remap(
    routing_weights_tensor: Tensor,
    non_zero_weight_size: int,
    expert_parallel_size: int,
    cluster_axis: int,
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """Share out the weights of [1, experts] that are not zero, in order, and make the rest zero on each device.

    Each place along `cluster_axis` keeps `non_zero_weight_size // expert_parallel_size` of them.
    """

def moreh_abs_pow(
    input: Tensor,
    p: float,
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`abs(input) ** p`."""

def moreh_adam(
    param_in: Tensor,
    grad: Tensor,
    exp_avg_in: Tensor,
    exp_avg_sq_in: Tensor,
    *,
    lr: float = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-08,
    weight_decay: float = 0.0,
    step: int = 0,
    amsgrad: bool = False,
    max_exp_avg_sq_in: Tensor | None = None,
    param_out: Tensor | None = None,
    exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None,
    max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's Adam: `[param, exp_avg, exp_avg_sq, max_exp_avg_sq]`, the last only with `amsgrad`.

    The first `step` is 1. At TT-NN's default of 0 the bias correction divides by zero.
    """

def moreh_adamw(
    param_in: Tensor,
    grad: Tensor,
    exp_avg_in: Tensor,
    exp_avg_sq_in: Tensor,
    lr: float = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-08,
    weight_decay: float = 0.01,
    step: int = 0,
    amsgrad: bool = False,
    *,
    max_exp_avg_sq_in: Tensor | None = None,
    param_out: Tensor | None = None,
    exp_avg_out: Tensor | None = None,
    exp_avg_sq_out: Tensor | None = None,
    max_exp_avg_sq_out: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's AdamW, which is `moreh_adam` with the decay applied to the parameter itself."""

def moreh_arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    device: MeshDevice | None = None,
    *,
    output: Tensor | None = None,
    untilize_out: bool = False,
    dtype: DataType = ...,
    memory_config: MemoryConfig = ...,
) -> Tensor:
    """A range on `device`, with any real step: one tiled row, or with `untilize_out` a row-major vector."""

def moreh_bmm(
    input: Tensor,
    mat2: Tensor,
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ mat2`, for each matrix of a batch."""

def moreh_bmm_backward(
    output_grad: Tensor,
    input: Tensor,
    mat2: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    input_grad: Tensor | None = None,
    mat2_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    mat2_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input @ mat2`, in the tensors given for them."""

def moreh_clip_grad_norm(
    inputs: Sequence[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    *,
    total_norm: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Scale `inputs` in place so that their joint norm is at most `max_norm`, and return the norm that they had.

    The error that `error_if_nonfinite` asks for is the worker's, so it is raised where a result is read.
    """

def moreh_cumsum(
    input: Tensor, dim: int, *, output: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The running sum along `dim`."""

def moreh_cumsum_backward(
    output_grad: Tensor, dim: int, *, input_grad: Tensor | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    """The gradient of a running sum, which is the running sum from the far end."""

def moreh_dot(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    output: Tensor | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The dot product of two tensors of shape `[1, 1, 1, n]`, with shape `[1, 1, 1, 1]`."""

def moreh_dot_backward(
    output_grad: Tensor,
    input: Tensor,
    other: Tensor,
    *,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of a dot product that tensors are given for, and `None` for the others."""

def moreh_fold(
    input: Tensor,
    output: Tensor | None = None,
    output_size: Sequence[int] | None = None,
    kernel_size: Sequence[int] | None = None,
    dilation: Sequence[int] = ...,
    padding: Sequence[int] = ...,
    stride: Sequence[int] = ...,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Add sliding patches into an image, as PyTorch's `fold` does. `output_size` and `kernel_size` are required."""

def moreh_full(
    shape: Sequence[int],
    fill_value: float,
    device: MeshDevice,
    *,
    dtype: DataType = ...,
    layout: Layout = ...,
    memory_config: MemoryConfig = ...,
) -> Tensor:
    """A device tensor of `fill_value`."""

def moreh_full_like(
    input: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A device tensor of `fill_value` that takes after `input` wherever it is not told otherwise."""

def moreh_getitem(
    input: Tensor,
    index_tensors: Sequence[Tensor],
    index_dims: Sequence[int],
    *,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Index consecutive dimensions by vectors of one length, as NumPy does.

    They become one dimension of that length. In tile layout the rank is kept, with 1 for all but the last of them.
    """

def moreh_group_norm(
    input: Tensor,
    num_groups: int,
    eps: float = 1e-05,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    are_required_outputs: Sequence[bool] = ...,
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    mean_memory_config: MemoryConfig | None = None,
    rstd_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """Normalise each group of channels of an NCHW tensor: `[output, mean, rstd]`.

    The output is always there. A statistic is `None` unless it is required or a tensor is given for it.
    """

def moreh_group_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    num_groups: int,
    *,
    are_required_outputs: Sequence[bool] = ...,
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    gamma_grad_memory_config: MemoryConfig | None = None,
    beta_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of the input, gamma and beta, with `None` for one that is not required."""

def moreh_layer_norm(
    input: Tensor,
    normalized_dims: int,
    eps: float = 1e-05,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """Normalise over the last `normalized_dims` dimensions: `[output, mean, rstd]`.

    The mean and the reciprocal standard deviation are `None` unless tensors are given for them.
    """

def moreh_layer_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    normalized_dims: int,
    *,
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of the input, gamma and beta that tensors are given for, and `None` for the others."""

def moreh_linear(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ weight.T + bias`. The weight has a row for each output feature, as in PyTorch."""

def moreh_linear_backward(
    output_grad: Tensor,
    input: Tensor,
    weight: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    bias: Tensor | None = None,
    input_grad: Tensor | None = None,
    weight_grad: Tensor | None = None,
    bias_grad: Tensor | None = None,
    input_grad_memory_config: MemoryConfig | None = None,
    weight_grad_memory_config: MemoryConfig | None = None,
    bias_grad_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The gradients of `input @ weight.T + bias` for those three, with `None` for one that is not required.

    The card needs each required gradient to be preallocated. In lenient mode a missing one is allocated.
    """

def moreh_logsoftmax(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def moreh_logsoftmax_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def moreh_matmul(
    input: Tensor,
    other: Tensor,
    *,
    transpose_input: bool = False,
    transpose_other: bool = False,
    output: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`input @ other + bias`, with broadcast batches. Two operands of shape `[1, 1, 1, n]` give their dot product."""

def moreh_matmul_backward(
    output_grad: Tensor,
    input_a: Tensor,
    input_b: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_a @ input_b`, summed over broadcast batches, in the tensors given for them."""

def moreh_mean(
    input: Tensor,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    divisor: int | None = None,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The mean over `dim`. The last two dimensions are kept even without `keepdim`."""

def moreh_mean_backward(
    output_grad: Tensor,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad_shape: Sequence[int] | None = None,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a mean, in `input_grad_shape` or `input_grad`. `output_grad` may be of either `keepdim`."""

def moreh_nll_loss(
    input_tensor: Tensor,
    target_tensor: Tensor,
    reduction: str,
    *,
    weight_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    output_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The loss of log-probabilities, with a `reduction` of `"none"`, `"sum"` or `"mean"`.

    A mean writes its total weight into `divisor_tensor`, for the backward. `compute_kernel_config` is a speed hint.
    """

def moreh_nll_loss_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    reduction_mean: bool,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a summed or mean loss, written into `input_grad_tensor`. The two configs are speed hints."""

def moreh_nll_loss_unreduced_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    ignore_index: int = -100,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a loss for each sample, written into `input_grad_tensor`. The two configs are speed hints."""

def moreh_norm(
    input: Tensor,
    p: float,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The vector `p`-norm over `dim`. The last two dimensions are kept even without `keepdim`."""

def moreh_norm_backward(
    input: Tensor,
    output: Tensor,
    output_grad: Tensor,
    p: float,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a `p`-norm, from its input and output. The output and its gradient may be of either `keepdim`."""

def moreh_sgd(
    param_in: Tensor,
    grad: Tensor,
    momentum_buffer_in: Tensor | None = None,
    param_out: Tensor | None = None,
    momentum_buffer_out: Tensor | None = None,
    lr: float = 0.001,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    *,
    momentum_initialized: bool,
    param_out_memory_config: MemoryConfig | None = None,
    momentum_buffer_out_memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor | None]:
    """A step of PyTorch's SGD: `[param, momentum_buffer]`. With no `momentum` the buffer is `None`."""

def moreh_softmax(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def moreh_softmax_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def moreh_softmin(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The function that `op` names, along `dim`. `strategy` and `compute_kernel_config` count in card arithmetic."""

def moreh_softmin_backward(
    output_tensor: Tensor,
    output_grad_tensor: Tensor,
    dim: int,
    *,
    input_grad_tensor: Tensor | None = None,
    op: SoftmaxOp = ...,
    strategy: Strategy = ...,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of `op` along `dim`, from its output. `strategy` and `compute_kernel_config` change no values."""

def moreh_sum(
    input: Tensor,
    dim: Dim = None,
    *,
    keepdim: bool = False,
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The sum over `dim`. The last two dimensions are kept even without `keepdim`."""

def moreh_sum_backward(
    output_grad: Tensor,
    *,
    input: Tensor | None = None,
    dim: Dim = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """The gradient of a sum, in the shape of `input` or `input_grad`. `output_grad` may be of either `keepdim`."""

def move(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Free a tensor, and give its values in the first place that then has room.

    One that has a view stays put, and a sharded one keeps its shards.
    """

def mse_loss(
    input_reference: Tensor,
    input_prediction: Tensor,
    *,
    reduction: LossReductionMode = ...,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The squared differences, or their mean or sum."""

def mul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """a * b.

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def mul_(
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
    """`ttnn.multiply`, in place."""

def mul_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    other_tensor: Tensor | float,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The gradients of `input_tensor * other_tensor`, with `None` for one that is not required.

    A number has no gradient, and no slot. The gradients are written into `input_grad` and `other_grad`, if given.
    """

def multigammaln(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension 4.

    `sub_core_grids` is a speed hint.
    """

def multigammaln_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `multigammaln` with respect to its input, in a list."""

def multiply(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """a * b.

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def multiply_(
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
    """`ttnn.multiply`, in place."""

def narrow(input_tensor: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` slices along `dim`, from `start`. It takes no more memory, yet has values of its own."""

def ne(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a != b, as 1 or 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def ne_(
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
    """`ttnn.ne`, in place."""

def neg(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """-x.

    `sub_core_grids` is a speed hint.
    """

def neg_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `neg`, in a list. It is written into `input_grad`, if given."""

def nextafter(input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The value of the dtype that is next to a, towards b."""

def nez(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x != 0, as 1 or 0.

    `sub_core_grids` is a speed hint.
    """

def nonzero(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """How many elements of a `[1, 1, 1, X]` tensor are not zero, and where they are.

    The shapes do not depend on values: the count is the first of 8 elements, and the indices are the first of `X`.
    """

def normalize_global(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The whole tensor less its mean, over its uncorrected standard deviation."""

def normalize_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each image less its mean, over its uncorrected standard deviation."""

def ones(
    shape: Sequence[int],
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A tensor of ones: bfloat16, row-major and on the host unless told."""

def ones_like(
    tensor: Tensor,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of ones that takes after `tensor` wherever it is not told otherwise."""

def outer(input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The outer product of two vectors of rank 4, with shape [1, 1, M, N], in tile layout and by default in DRAM.

    A host operand goes to the default device, if there is one.
    """

def pad(
    input_tensor: Tensor,
    padding: Sequence[Sequence[int]] | Sequence[int] | None = None,
    input_tensor_start: Sequence[int] | float | None = None,
    value: float | None = None,
    *,
    output_padded_shape: Sequence[int] | None = None,
    use_multicore: bool | None = None,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Surround a tensor with `value`. Padding by nothing gives a view, whatever `memory_config` is.

    `pad(x, padding, value)` takes a `(before, after)` pair for each of the last dimensions.
    `pad(x, output_padded_shape, input_tensor_start, value)` places `x` in a larger shape.
    Above rank 3, bfloat8_b with tile padding gives bfloat16. `use_multicore`, which by default is true only in the
    first form, and `sub_core_grids` are speed hints.
    """

def permute(
    input_tensor: Tensor,
    dims: Sequence[int],
    pad_value: float | None = 0.0,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Reorder the axes: axis `i` of the result is axis `dims[i]` of the input. If nothing moves, it is a view.

    `pad_value` goes in the padding of a tiled result.
    """

def plus_one(
    input_tensor: Tensor, sub_core_grids: CoreRangeSet | None = None, skip_negative_entries: bool = False
) -> Tensor:
    """Add 1 in place. `skip_negative_entries` leaves those that are, or would become, negative as an int32."""

def point_to_point(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    receiver_coord: Sequence[int],
    *,
    output_tensor: Tensor | None = None,
    intermediate_tensor: Tensor | None = None,
    topology: Topology | None = ...,
) -> Tensor:
    """Send one device's tensor to another. The rest keep what `output_tensor` has, or hold zeros.

    `intermediate_tensor` and `topology` are speed hints.
    """

def polar(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> ComplexTensor:
    """The numbers whose radius and angle are the input's two parts."""

def polar_bw(
    grad_tensor: ComplexTensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of `polar`'s radius and angle."""

def polygamma(input_tensor: Tensor, k: int, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The `k`-th derivative of digamma."""

def polygamma_bw(
    grad_tensor: Tensor, input_tensor: Tensor, n: int, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the polygamma function of order `n`, in a list."""

def polyval(input_tensor_a: Tensor, coeffs: Sequence[float], *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The polynomial with these coefficients, from the highest power down."""

def pow(
    input_tensor: Tensor | float,
    exponent: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
) -> Tensor:
    """`input_tensor ** exponent`. Either may be a number. `use_legacy` is a speed hint."""

def pow_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    exponent: float,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `input_tensor ** exponent`, in a list. It is written into `input_grad`, if given."""

def prelu(
    input_tensor_a: Tensor, weight: Tensor | float | Sequence[float], *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """x, or `weight * x` where x is negative. A tensor of weights has one for each index of dimension 1."""

def prepare_conv_bias(
    *,
    bias_tensor: Tensor,
    slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv2d` reads it. What describes the input decides only its padding."""

def prepare_conv_transpose2d_bias(
    *,
    bias_tensor: Tensor,
    dram_slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """A bias on the device, as `conv_transpose2d` reads it. See `prepare_conv_bias`."""

def prepare_conv_transpose2d_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    output_padding: Sequence[int] = ...,
    dram_slice_config: Op2DSliceConfig | None = None,
    mirror_kernel: bool = True,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """An IOHW weight on the device, as `conv_transpose2d` reads it. See `prepare_conv_weights`."""

def prepare_conv_weights(
    *,
    weight_tensor: Tensor,
    weights_format: str,
    has_bias: bool,
    slice_config: Op2DSliceConfig | None = None,
    input_memory_config: MemoryConfig,
    input_layout: Layout,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    device: MeshDevice,
    input_dtype: DataType,
    output_dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """An OIHW weight on the device, as `conv2d` reads it. What describes the input decides only its padding."""

def prepare_grid_sample_grid(
    grid: Tensor,
    input_shape: Sequence[int],
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    output_dtype: DataType | None = None,
) -> Tensor:
    """On the host, the precomputed form of a float32 `[N, H, W, 2]` grid, for NHWC images of `input_shape`.

    A point becomes a row and a column, each an int16 in the bits of a bfloat16, and for "bilinear" four weights.
    """

def prod(
    input_tensor: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    dims: Sequence[int] | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The product over `dim`, or over every dimension.

    In its second form, `prod(x, output_tensor, dims=[0, 1])`, it keeps the dimensions and writes into `output_tensor`.
    Empty `dims` give a new scalar.
    """

def prod_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, dim: int | None = None, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the product along `dim`, in a list.

    Only index 0 along `dim` of `grad_tensor` counts. With no `dim` the product is of every element, and its gradient is
    the first element of `grad_tensor`.
    """

def quantize(
    input_tensor: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`round(x / scale) + zero_point`, as int32. With `axis`, each index along it has its own two parameters."""

def rad2deg(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """To degrees.

    `sub_core_grids` is a speed hint.
    """

def rad2deg_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `rad2deg` with respect to its input, in a list."""

def rand(
    shape: Sequence[int],
    device: MeshDevice,
    *,
    dtype: DataType = ...,
    layout: Layout = ...,
    memory_config: MemoryConfig = ...,
    low: float = 0.0,
    high: float = 1.0,
    seed: int = 0,
    mesh_mapper: MeshMapperConfig | None = None,
) -> Tensor:
    """Uniform values from `low` up to but not including `high`. A `seed` of 0 is no seed.

    On a mesh every device gets the same values, unless `mesh_mapper` divides a tensor of `shape` among them.
    """

def randn(
    shape: Sequence[int],
    device: MeshDevice,
    *,
    dtype: DataType = ...,
    layout: Layout = ...,
    memory_config: MemoryConfig = ...,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    seed: int | None = None,
) -> Tensor:
    """Standard normal values. `compute_kernel_config` is a speed hint."""

def rdiv(
    input_tensor: Tensor,
    value: float,
    *,
    rounding_mode: str | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`value / x`, rounded to a whole number if `rounding_mode` is "floor" or "trunc"."""

def rdiv_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    scalar: float,
    *,
    rounding_mode: str | None = None,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `scalar / input_tensor`, in a list. A rounded quotient's is zero."""

def real(input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The real part itself, wherever it is: as in TT-NN, `memory_config` does not move it."""

def real_bw(
    grad_tensor: Tensor, input_tensor: ComplexTensor, *, memory_config: MemoryConfig | None = None
) -> list[ComplexTensor]:
    """The gradient, in a list, of `real`."""

def reallocate(tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    """`move`, as programs call it to close the gaps in a memory."""

def reciprocal(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 / x.

    `sub_core_grids` is a speed hint.
    """

def reciprocal_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `reciprocal` with respect to its input, in a list."""

def reduce_scatter(
    input_tensor: Tensor,
    dim: int,
    *,
    intermediate_memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    use_l1_small_for_semaphores: bool = False,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
) -> Tensor:
    """Sum a group's tensors as `all_reduce` does, and give each device its slice along `dim`.

    A slice of `bfloat8_b` that ends within a tile is `bfloat16`. All but `cluster_axis`, `memory_config` and
    `output_tensor` are speed hints.
    """

def reduce_to_root(
    input_tensor_l: Tensor,
    input_tensor_s: Tensor,
    input_tensor_m: Tensor,
    root_coord: Sequence[int],
    *,
    scale_fp32: float = 1.0,
    topology: Topology | None = ...,
    output_tensor_l: Tensor | None = None,
    output_tensor_s: Tensor | None = None,
    output_tensor_m: Tensor | None = None,
    intermediate_tensor: Tensor | None = None,
    input_mux_cores: Sequence[CoreCoord] | None = None,
) -> list[Tensor]:
    """Merge the devices' partial attention on the root: the output over its sum, that sum, and the largest score.

    Each device has weighted values `l`, sums of exponentials `s` and largest scores `m`. The first column in each tile
    of `s` and `m` goes with one equal part of the width of `l`. Other devices keep what the output tensors have, or
    hold zeros. `topology`, `intermediate_tensor` and `input_mux_cores` are speed hints.
    """

def reglu(input_tensor: Tensor, dim: int = -1, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The first half of the input along `dim`, times relu of the second half."""

def relu(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """max(x, 0).

    `sub_core_grids` is a speed hint.
    """

def relu6(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, kept between 0 and 6.

    `sub_core_grids` is a speed hint.
    """

def relu6_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `relu6` with respect to its input, in a list."""

def relu_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `relu` with respect to its input, in a list."""

def relu_max(
    input_tensor: Tensor,
    upper_limit: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """relu(min(x, upper_limit))."""

def relu_min(
    input_tensor: Tensor,
    lower_limit: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """max(x, lower_limit)."""

def remainder(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """What is left of a after dividing by b, with the sign of b.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def remainder_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradients of `remainder` with respect to its two operands. The second may be a number, which has no
    gradient.
    """

def repeat(
    input_tensor: Tensor,
    repeat_dims: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """Copies of the whole tensor, side by side: `repeat_dims` counts them along the last dimensions.

    One copy in all is a view, whatever `memory_config` is.
    """

def repeat_bw(
    grad_tensor: Tensor, input_tensor: Tensor, shape: Sequence[int], *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of repeating a tensor `shape` times, in a list: the sum over the copies."""

def repeat_interleave(
    input_tensor: Tensor, repeats: int, dim: int, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Each slice along `dim`, `repeats` times in a row. Once gives a view."""

def requantize(
    input_tensor: Tensor,
    in_scale: Tensor | float,
    in_zero_point: Tensor | int,
    out_scale: Tensor | float,
    out_zero_point: Tensor | int,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`dequantize` by the first two parameters and `quantize` by the others, with no rounding in between."""

def reshape(
    input_tensor: Tensor,
    shape: Sequence[int] | None = None,
    padded_shape: Sequence[int] | None = None,
    *,
    logical_shape: Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    pad_value: float | None = None,
    reshape_tile_mode: TileReshapeMapMode | None = None,
    recreate_mapping_tensor: TileReshapeMapMode | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    skip_padding_fill: bool = False,
) -> Tensor:
    """The same elements in `shape`, where one size may be -1. It is a view if no page changes, and otherwise a copy.

    With `padded_shape`, `shape` may leave elements out, or take in padding. As in TT-NN, an unpadded tensor's own shape
    gives a view whatever `memory_config` is. A copy has `pad_value` in its padding, unless `skip_padding_fill`. The
    keywords between those two are speed hints.
    """

def reshape_on_device(
    input_tensor: Tensor, W: int, Z: int, Y: int, X: int, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """`reshape` of a device tensor to `[W, Z, Y, X]`."""

def reshard(input_tensor: Tensor, output_memory_config: MemoryConfig, output_tensor: Tensor | None = None) -> Tensor:
    """A copy of a sharded tensor, in other shards."""

def rms_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x²) + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `eps` is an older name for `epsilon`. `program_config` (but for its `inplace`) and `compute_kernel_config` are speed
    hints, except under card arithmetic.
    """

def rms_norm_post_all_gather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    dtype: DataType | None = None,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """This device's part of an RMS norm, given every device's `rms_norm_pre_all_gather` side by side in `stats`.

    The blocks of `program_config` and `use_2d_core_grid` are speed hints.
    """

def rms_norm_pre_all_gather(
    input_tensor: Tensor,
    *,
    dtype: DataType = ...,
    residual_input_tensor: Tensor | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    memory_config: MemoryConfig | None = None,
    fast_and_approximate_mode: bool = False,
    use_2d_core_grid: bool | None = None,
) -> Tensor:
    """Each row's sum of squares, or its mean square if the input is sharded, in column 0 of 32.

    The residual and the result are treated as in `layer_norm_pre_all_gather`. `use_2d_core_grid` and
    `fast_and_approximate_mode` are speed hints.
    """

def roll(
    input_tensor: Tensor,
    shifts: int | Sequence[int],
    dim: int | Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Shift elements along each `dim`, or with none along the flattened tensor. Those that fall off come round."""

def rotate(
    input_tensor: Tensor,
    angle: float,
    *,
    center: Sequence[float] | None = None,
    fill: float = 0.0,
    expand: bool = False,
    interpolation_mode: str = "nearest",
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Turn row-major NHWC images anticlockwise by `angle` degrees, keeping their size. `fill` is what lies outside.

    `center` is an x and a y in pixels from the image's top left corner, and by default its middle.
    """

def round(
    input_tensor: Tensor,
    *,
    decimals: int = 0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The nearest number with so many decimals, ties to even."""

def round_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `round` with respect to its input, in a list."""

def rpow(
    input_tensor: Tensor,
    exponent: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`exponent ** x`: in spite of its name, the number is the base."""

def rpow_bw(
    grad_tensor: Tensor, input_tensor: Tensor, exponent: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `input_tensor ** exponent`, in a list. As in TT-NN, this is not the gradient of `ttnn.rpow`."""

def rsqrt(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 / sqrt(x).

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def rsqrt_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `rsqrt`, in a list. It is written into `input_grad`, if given."""

def rsub(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """b - a.

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def rsub_(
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
    """`ttnn.rsub`, in place."""

def rsub_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_tensor_b - input_tensor_a`."""

def sampling(
    input_values_tensor: Tensor,
    input_indices_tensor: Tensor,
    k: Tensor,
    p: Tensor,
    temp: Tensor,
    *,
    seed: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Draw one of `input_indices_tensor` for each of 32 users, from the softmax of that user's row of values × `temp`.

    Only the `k` best count, at most 32, and of those the fewest that have more than `p` of the probability. Each user
    draws from a stream of their own, which `ttnn.manual_seed` starts. A `seed` other than 0 starts them all alike.
    `sub_core_grids` is a speed hint.
    """

def scale_causal_mask_hw_dims_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax_in_place` with one mask of [1, 1, H, W], repeated down the rows of a sharded input.

    `program_config` is a speed hint.
    """

def scale_mask_softmax(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`softmax(input_tensor * scale + mask)` along the last dimension.

    Only the first row of the mask counts, unless `is_causal_mask`. `numeric_stable` is as in `ttnn.softmax`, and
    `compute_kernel_config` counts in card arithmetic.
    """

def scale_mask_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax` over the input. The mask may also be full height, or a row-major row cut into rows of 32.

    Unless told, it is not `numeric_stable`. `program_config` is a speed hint.
    """

def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    reduce: str | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A copy of `input` with each element of `src` put where `index` says along `dim`. The last write to a place wins.

    `reduce` is "add" or "multiply" to combine with what is there instead. `sub_core_grids` is a speed hint.
    """

def scatter_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`scatter` that adds each element of `src` to what is there. `sub_core_grids` is a speed hint."""

def selu(
    input_tensor: Tensor,
    *,
    scale: float = 1.0507,
    alpha: float = 1.67326,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`scale * elu(x, alpha)`."""

def selu_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `selu` with respect to its input, in a list."""

def sharded_to_interleaved(
    input_tensor: Tensor, memory_config: MemoryConfig | None = None, output_dtype: DataType | None = None
) -> Tensor:
    """An interleaved copy, in DRAM unless told. As in TT-NN, an interleaved input gives a view whatever is asked."""

def sharded_to_interleaved_partial(
    input_tensor: Tensor,
    cache_tensor: Tensor,
    num_slices: int,
    slice_index: int,
    *,
    memory_config: MemoryConfig | None = None,
    output_dtype: DataType | None = None,
) -> Tensor:
    """Write a sharded tensor over one of `num_slices` equal bands of the rows of `cache_tensor`, and return that.

    The cache has its own memory and dtype, so `memory_config` and `output_dtype` are speed hints.
    """

def sigmoid(
    input_tensor: Tensor,
    *,
    vector_mode: int = 4,
    mode: SigmoidMode = ...,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 / (1 + e ** -x). The two modes change values only in card arithmetic. `vector_mode` is a speed hint."""

def sigmoid_accurate(
    input_tensor: Tensor,
    fast_and_approximate_mode: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 / (1 + e ** -x). In card arithmetic, `fast_and_approximate_mode` takes the rough exponential."""

def sigmoid_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `sigmoid` with respect to its input, in a list."""

def sign(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """-1, 0 or 1, as x is negative, zero or positive.

    `sub_core_grids` is a speed hint.
    """

def sign_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `sign` with respect to its input, in a list."""

def signbit(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """1 where the sign bit is set, as in -0.0, and 0 elsewhere.

    `sub_core_grids` is a speed hint.
    """

def silu(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * sigmoid(x).

    `sub_core_grids` is a speed hint.
    """

def silu_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `silu`, in a list. It is written into `input_grad`, if given."""

def sin(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The sine.

    `sub_core_grids` is a speed hint.
    """

def sin_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `sin` with respect to its input, in a list."""

def sinh(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The hyperbolic sine.

    `sub_core_grids` is a speed hint.
    """

def sinh_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `sinh` with respect to its input, in a list."""

def situ_glu(
    gate: Tensor,
    up: Tensor,
    beta1: float,
    beta2: float,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """`softcap(gate, beta1) * sigmoid(gate) * softcap(up, beta2)`. The last two keywords are speed hints."""

def slice(
    input_tensor: Tensor,
    slice_start: Sequence[int] | Tensor | None = None,
    slice_end: Sequence[int] | Tensor | None = None,
    slice_step: Sequence[int] | None = None,
    *,
    starts: Sequence[int] | Tensor | None = None,
    ends: Sequence[int] | Tensor | None = None,
    steps: Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    pad_value: float | None = None,
    slice_dim: int | None = None,
    num_devices: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A copy of `input_tensor[start:end:step, ...]`, with one of each per dimension. The whole tensor is a view.

    An end may reach into tile padding, and the result's own padding holds `pad_value`. bfloat8_b that is not cut along
    the edges of tiles gives bfloat16. Bounds that are tensors are waited for, unless `slice_dim` and `num_devices` say
    that the result is one of that many equal parts. `sub_core_grids` is a speed hint.
    """

def snake_beta(
    input_tensor: Tensor,
    alpha: Tensor,
    beta: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """`x + sin(alpha * x) ** 2 / beta`, where `alpha` and `beta` have a value for each column."""

def softcap(
    input_tensor: Tensor,
    beta: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`beta * tanh(x / beta)`, which keeps x between -beta and beta with no corner."""

def softmax(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`.

    Without `numeric_stable`, the card does not subtract the maximum along the last of up to four dimensions, so a row
    with an element above 88.7 overflows, and gives zeros. `compute_kernel_config` counts in card arithmetic.
    """

def softmax_in_place(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """Overwrite a rank-4 tensor with its softmax along the last dimension. `program_config` is a speed hint."""

def softplus(
    input_tensor: Tensor,
    *,
    beta: float = 1.0,
    threshold: float = 20.0,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`log(1 + e ** (beta * x)) / beta`, or x where `beta * x` is above `threshold`."""

def softplus_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    beta: float = 1.0,
    threshold: float = 20.0,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The gradient of `softplus`, in a list."""

def softshrink(
    input_tensor: Tensor,
    *,
    lambd: float = 0.5,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x, moved towards zero by up to `lambd`."""

def softshrink_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, lambd: float = 0.5, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `softshrink`, in a list."""

def softsign(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x / (1 + |x|).

    `sub_core_grids` is a speed hint.
    """

def softsign_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `softsign` with respect to its input, in a list."""

def sort(
    input_tensor: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> list[Tensor]:
    """The values sorted along `dim`, and their indices, which are uint16 up to 32,768 elements and uint32 beyond.

    `stable` is a speed hint: equal values always keep their order.
    """

def sparse_matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    sparsity: Tensor,
    program_config: ProgramConfig,
    nnz: int | None = None,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
    global_cb: GlobalCircularBuffer | None = None,
    sub_device_id: SubDeviceId | None = None,
    indices: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    core_grid: CoreGrid | None = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
) -> Tensor:
    """The products with E experts, `[1, E, K, N]`, that `sparsity` marks with a nonzero. The others are zero.

    A dense `[A, B, M, K]` meets every expert and gives `[A, B, 1, E, M, N]`. With `is_input_a_sparse`, `[A, E, M, K]`
    has a matrix for each expert and gives `[A, E, M, N]`. An output tensor of `[1, nnz, M, N]` gets only the marked
    products. With `indices`, the experts that it lists stand in place of all E, each plus its row of `bias`, and
    `sparsity` is not read. `core_grid`, `global_cb` and `sub_device_id` are speed hints.
    """

def split(
    input_tensor: Tensor, split_size: int | Sequence[int], dim: int = 0, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """Consecutive slices along `dim`, each of `split_size` or of the sizes listed. The last may be shorter."""

def sqrt(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The square root.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def sqrt_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `sqrt`, in a list. It is written into `input_grad`, if given."""

def square(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * x.

    `sub_core_grids` is a speed hint.
    """

def square_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `square` with respect to its input, in a list."""

def squared_difference(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """(a - b) ** 2.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def squared_difference_(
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
    """`ttnn.squared_difference`, in place."""

def squared_difference_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `squared_difference` with respect to its two operands."""

def squeeze(input_tensor: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop those of the dimensions `dim`, or of all, that have size 1. It is a view where `reshape` gives one."""

def stack(input_tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Join tensors of one shape along a new dimension, in DRAM."""

def std(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
    use_legacy: bool = False,
) -> Tensor:
    """The standard deviation of `input_tensor * scalar` over `dim`, or over every dimension, in tile layout.

    `correction` divides by one less than the count. `compute_kernel_config` and `use_legacy` count in card
    arithmetic, and `sub_core_grids` is a speed hint.
    """

def std_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The standard deviation of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""

def sub(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """a - b.

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def sub_(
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
    """`ttnn.subtract`, in place."""

def sub_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    other_tensor: Tensor | float,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The gradients of `sub`, with `None` for one that is not required, and none for an operand that is a number.

    They are written into `input_grad` and `other_grad`, if given.
    """

def subalpha(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    alpha: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """a - alpha * b."""

def subalpha_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    alpha: float = 1.0,
    *,
    are_required_outputs: Sequence[bool] = ...,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of `input_tensor_a - alpha * input_tensor_b`."""

def subtract(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    fast_and_approximate_mode: bool = False,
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
    """a - b.

    `fast_and_approximate_mode` counts only under card arithmetic.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def subtract_(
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
    """`ttnn.subtract`, in place."""

def sum(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    fast_and_approximate_mode: bool = False,
    output_layout: Layout | None = None,
) -> Tensor:
    """The sum of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config` counts in card arithmetic.
    `sub_core_grids` and `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """

def swiglu(input_tensor: Tensor, dim: int = -1, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The first half of the input along `dim`, times silu of the second half."""

def swish(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x * sigmoid(x).

    `sub_core_grids` is a speed hint.
    """

def tan(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The tangent.

    `sub_core_grids` is a speed hint.
    """

def tan_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `tan` with respect to its input, in a list."""

def tanh(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The hyperbolic tangent.

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def tanh_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    input_grad: Tensor | None = None,
) -> list[Tensor]:
    """The gradient of `tanh`, in a list. It is written into `input_grad`, if given."""

def tanhshrink(
    input_tensor: Tensor,
    *,
    fast_and_approximate_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x - tanh(x).

    `fast_and_approximate_mode` changes values only in card arithmetic. `sub_core_grids` is a speed hint.
    """

def tanhshrink_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `tanhshrink` with respect to its input, in a list."""

def threshold(
    input_tensor: Tensor,
    threshold: float,
    value: float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""

def threshold_bw(
    grad_tensor: Tensor, input_tensor: Tensor, min: float, max: float, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of `threshold`, in a list. `min` is the threshold; `max`, the value below it, has no effect."""

def tilize(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_multicore: bool = True,
    use_low_perf: bool = False,
    tile: Tile | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Tiles, 32×32 unless `tile` says, from a row-major tensor that needs no padding.

    `use_multicore`, `use_low_perf` and `sub_core_grids` are speed hints.
    """

def tilize_with_val_padding(
    input_tensor: Tensor,
    output_tensor_shape: Sequence[int],
    pad_value: float,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Tiles padded with `pad_value` to `output_tensor_shape`; the shape stays. A tiled input gives a view.

    A sharded result has only the padding that it needs, unless the input too is width sharded. `use_multicore` and
    `sub_core_grids` are speed hints.
    """

def tilize_with_zero_padding(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_dtype: DataType | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`to_layout` into tiles, for a device tensor. `use_multicore` and `sub_core_grids` are speed hints."""

def to_device(tensor: Tensor, device: MeshDevice, memory_config: MemoryConfig | None = None) -> Tensor:
    """Copy a host tensor to `device`. A tensor that is there already is returned as it is."""

def to_dtype(tensor: Tensor, dtype: DataType) -> Tensor:
    """A host tensor in another dtype. `ttnn.typecast` converts on a device."""

def to_layout(
    tensor: Tensor,
    layout: Layout,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    pad_value: float = 0.0,
    *,
    device: MeshDevice | None = None,
) -> Tensor:
    """A device or host tensor in `layout`. Block floats become bfloat16 in row-major layout.

    As in TT-NN, a tensor that has the layout already gives a view, `memory_config` applies only to a copy on a device,
    and `dtype` and `pad_value` only to one into tiles. `sub_core_grids` and `device` are speed hints.
    """

def to_memory_config(
    tensor: Tensor, memory_config: MemoryConfig, dtype: DataType | None = None, output_tensor: Tensor | None = None
) -> Tensor:
    """Copy a device tensor to another memory, or shard it another way, converting to `dtype` as it goes.

    A tensor that is there already gives a view and, as in TT-NN, keeps its dtype.
    """

def to_numpy(tensor: Tensor, *, mesh_composer: MeshToTensor | None = None) -> Array:
    """Copy a tensor's values into a NumPy array. Every float dtype comes back as float32."""

def to_torch(
    tensor: Tensor,
    dtype: torch.dtype | None = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: MeshToTensor | None = None,
    device: MeshDevice | None = None,
    cq_id: int | None = None,
) -> TorchTensor:
    """Copy a tensor's values into a PyTorch tensor. Block floats come back as float32.

    `torch_rank` drops leading dimensions of 1 until the rank is no more than that. `device` is a speed hint.
    """

def topk(
    input_tensor: Tensor,
    k: int = 32,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    indices_tensor: Tensor | None = None,
    output_tensor: tuple[Tensor, Tensor] | None = None,
    out: tuple[Tensor, Tensor] | None = None,
    stable: bool = False,
) -> list[Tensor]:
    """The `k` largest or smallest values along `dim`, in order, and their indices, which are uint16 if that is enough.

    `indices_tensor` gives each element a label to return in place of its index. One of another shape has no effect,
    which models rely on. `out` is an older name of `output_tensor`. `sorted`, `stable` and `sub_core_grids` are speed
    hints: equal values always keep their order.
    """

def tosa_gather(input: Tensor, index: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """`result[n, w] = input[n, index[n, w]]`, for `input` of shape `[N, K, C]`."""

def tosa_scatter(input: Tensor, index: Tensor, src: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """A copy of `input`, of shape `[N, K, C]`, with `result[n, index[n, w]] = src[n, w]`."""

def transpose(
    input_tensor: Tensor,
    dim1: int,
    dim2: int,
    pad_value: float | None = 0.0,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Swap two axes. If nothing moves, it is a view. `pad_value` goes in the padding of a tiled result."""

def tril(input_tensor: Tensor, *, diagonal: int = 0, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each matrix with zeros above its `diagonal`, in tile layout."""

def triu(input_tensor: Tensor, *, diagonal: int = 0, memory_config: MemoryConfig | None = None) -> Tensor:
    """Each matrix with zeros below its `diagonal`, in tile layout."""

def trunc(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The nearest whole number towards zero.

    `sub_core_grids` is a speed hint.
    """

def trunc_bw(grad_tensor: Tensor, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """The gradient of `trunc` with respect to its input, in a list."""

def typecast(
    input_tensor: Tensor,
    dtype: DataType | None = None,
    output_dtype: DataType | None = None,
    *,
    input_dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The values as `dtype`, converted as on the card.

    To uint16, anything is rounded and kept in range. Otherwise integers wrap and floats are truncated; a float out of
    range wraps in uint8, is kept in range in uint32, and gives the most negative int32.

    Given two dtypes, the first must be that of the input. A host tensor is converted as by `to_dtype`.
    `sub_core_grids` is a speed hint.
    """

def unary_chain(
    input_tensor: Tensor,
    ops_chain: Sequence[ActivationLike],
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Several `UnaryWithParam` in turn. Only card arithmetic rounds after each. The last `TYPECAST` sets the dtype."""

def uniform(
    input: Tensor,
    from_: float = 0.0,
    to: float = 1.0,
    seed: int = 0,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Overwrite `input` with uniform values from `from_` up to but not including `to`, and return it.

    A `seed` of 0 is no seed. `memory_config` and `compute_kernel_config` are speed hints.
    """

def unsqueeze(input_tensor: Tensor, dim: int) -> Tensor:
    """Add a dimension of size 1 at `dim`. It is a view where `reshape` gives one."""

def unsqueeze_to_4D(tensor: Tensor) -> Tensor:
    """A view with leading dimensions of size 1, up to rank 4."""

def untilize(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    use_multicore: bool = True,
    use_pack_untilize: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, still padded unless they are in 2-d shards.

    The keywords after `memory_config` are speed hints.
    """

def untilize_with_unpadding(
    input_tensor: Tensor,
    output_tensor_end: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    use_multicore: bool = True,
    use_pack_untilize: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, up to and including the index `output_tensor_end`, which may be in the padding.

    The keywords after `memory_config` are speed hints.
    """

def update_cache(
    cache: Tensor,
    input: Tensor,
    update_idx: int,
    *,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Write one token for every user at `update_idx`, from [1, heads, users, head size].

    The cache's first user is the input's row `batch_offset`.
    `compute_kernel_config` matters only under card arithmetic.
    """

def upsample(
    input_tensor: Tensor,
    scale_factor: float | Sequence[float],
    *,
    mode: str = "nearest",
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Scale the height and width of NHWC images, as PyTorch's `interpolate` does. The result is row-major.

    A sharded input's result stays on its cores, and "bilinear" shards any other by height.
    `compute_kernel_config` counts only under card arithmetic.
    """

def var(
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
    use_legacy: bool = False,
) -> Tensor:
    """The variance of `input_tensor * scalar` over `dim`, or over every dimension, in tile layout.

    `correction` divides by one less than the count. `compute_kernel_config` and `use_legacy` count in card
    arithmetic, and `sub_core_grids` is a speed hint.
    """

def var_hw(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The variance of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""

def view(input_tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """A reshape that is refused unless it can share the input's memory."""

def where(
    predicate: Tensor,
    true_value: Tensor | float,
    false_value: Tensor | float,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`true_value` where `predicate` is not 0, and `false_value` elsewhere. `sub_core_grids` is a speed hint.

    Two numbers and a predicate of 32-bit integers give float32, unless both are whole and one is beyond int32.
    """

def where_bw(
    grad_tensor: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    input_tensor_c: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    are_required_outputs: Sequence[bool] = ...,
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:
    """The required gradients of `where(a, b, c)`: that of `b`, into `input_a_grad`, and of `c`, into `input_b_grad`."""

def xielu(
    input_tensor: Tensor,
    *,
    alpha_p: float = 0.8,
    alpha_n: float = 0.8,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """x / 2, plus `alpha_p * x ** 2` where x is positive and `alpha_n * (e ** x - 1 - x)` elsewhere."""

def xlogy(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor | float,
    *,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    activations: ActivationLike = None,
    input_tensor_a_activations: ActivationLike = None,
    input_tensor_b_activations: ActivationLike = None,
    use_legacy: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    sub_device_id: SubDeviceId | None = None,
) -> Tensor:
    """a * log(b), or 0 where a is 0.

    `use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints.
    """

def xlogy_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradients of `xlogy` with respect to its two operands."""

def zeros(
    shape: Sequence[int],
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A tensor of zeros: bfloat16, row-major and on the host unless told."""

def zeros_like(
    tensor: Tensor,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    """A tensor of zeros that takes after `tensor` wherever it is not told otherwise."""
