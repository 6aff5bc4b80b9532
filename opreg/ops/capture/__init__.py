"""TT-NN's own traces: launches that are captured once, and run again on the same buffers."""

from opreg.ops.capture.traces import (
    MeshTraceId,
    begin_trace_capture,
    end_trace_capture,
    execute_trace,
    is_trace_capture_active,
    release_trace,
)

__all__ = [
    "MeshTraceId",
    "begin_trace_capture",
    "end_trace_capture",
    "execute_trace",
    "is_trace_capture_active",
    "release_trace",
]
