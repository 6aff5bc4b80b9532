"""A recording as a trace that Perfetto opens."""

from __future__ import annotations

import functools
import json
from typing import Any

from opreg.launch.calls import Call
from opreg.observe.recording import Recording


def render(recording: Recording) -> str:
    """Chrome's trace event format, with one track for each thread that called or ran an op."""
    tracks = {name: number for number, name in enumerate(dict.fromkeys(span.thread for span in recording.spans), 1)}
    title = "opreg: host time, not card time"
    if recording.spans_lost:
        title += f" (the last {recording.spans_lost:,} spans are left out)"
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    events += [
        {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": name}}
        for name, number in tracks.items()
    ]
    events += [
        {
            "ph": "X",
            "pid": 1,
            "tid": tracks[span.thread],
            "name": span.call.name,
            "ts": round((span.start - recording.start) * 1e6, 3),
            "dur": round((span.end - span.start) * 1e6, 3),
            "args": _source(span.call.outermost),
        }
        for span in recording.spans
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


@functools.lru_cache(maxsize=4096)
def _source(call: Call) -> dict[str, str]:
    return {"source": call.site}
