# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""Capturing what a run does on the card, and reading a capture."""

from opreg.ttnn.graph import PeakMemoryUsagePerCore as PeakMemoryUsagePerCore
from opreg.ttnn.graph import REPORT_VERSION as REPORT_VERSION
from opreg.ttnn.graph import RunMode as RunMode
from opreg.ttnn.graph import TensorInfo as TensorInfo
from opreg.ttnn.graph import begin_graph_capture as begin_graph_capture
from opreg.ttnn.graph import count_intermediate_and_output_tensors as count_intermediate_and_output_tensors
from opreg.ttnn.graph import disable_detailed_buffer_tracing as disable_detailed_buffer_tracing
from opreg.ttnn.graph import disable_python_io_recording as disable_python_io_recording
from opreg.ttnn.graph import disable_python_stack_traces as disable_python_stack_traces
from opreg.ttnn.graph import enable_detailed_buffer_tracing as enable_detailed_buffer_tracing
from opreg.ttnn.graph import enable_python_io_recording as enable_python_io_recording
from opreg.ttnn.graph import enable_python_stack_traces as enable_python_stack_traces
from opreg.ttnn.graph import end_graph_capture as end_graph_capture
from opreg.ttnn.graph import end_graph_capture_to_file as end_graph_capture_to_file
from opreg.ttnn.graph import extract_calltrace as extract_calltrace
from opreg.ttnn.graph import extract_levelized_graph as extract_levelized_graph
from opreg.ttnn.graph import extract_operation_durations as extract_operation_durations
from opreg.ttnn.graph import extract_output_info as extract_output_info
from opreg.ttnn.graph import extract_output_tensors as extract_output_tensors
from opreg.ttnn.graph import extract_peak_L1_memory_usage as extract_peak_L1_memory_usage
from opreg.ttnn.graph import extract_resource_usage_per_core as extract_resource_usage_per_core
from opreg.ttnn.graph import extract_total_duration_from_graph as extract_total_duration_from_graph
from opreg.ttnn.graph import full_graph_capture as full_graph_capture
from opreg.ttnn.graph import import_report as import_report
from opreg.ttnn.graph import is_detailed_buffer_tracing_enabled as is_detailed_buffer_tracing_enabled
from opreg.ttnn.graph import is_graph_capture_active as is_graph_capture_active
from opreg.ttnn.graph import is_python_io_recording_enabled as is_python_io_recording_enabled
from opreg.ttnn.graph import is_python_stack_trace_enabled as is_python_stack_trace_enabled
from opreg.ttnn.graph import pretty_format as pretty_format
from opreg.ttnn.graph import pretty_print as pretty_print
from opreg.ttnn.graph import track_function_end as track_function_end
from opreg.ttnn.graph import track_function_start as track_function_start
from opreg.ttnn.graph import visualize as visualize
