"""A recording as a trace that Perfetto opens."""

from __future__ import annotations

import functools
import json
from typing import Any

from opreg.calls import Call
from opreg.observe.recording import Recording


def render(recording: Recording) -> str:
    """Chrome's trace event format, with one track for each thread that called or ran an op."""
    threads = [span.thread for span in recording.spans] + [mark.thread for mark in recording.marks]
    tracks = {name: number for number, name in enumerate(dict.fromkeys(threads), 1)}
    title = "opreg: host time, not card time"
    if recording.spans_lost:
        title += f" (the last {recording.spans_lost:,} spans are left out)"
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    events += [
        {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": name}}
        for name, number in tracks.items()
    ]

    def event(name: str, thread: str, start: float, end: float | None, details: dict[str, str]) -> dict[str, Any]:
        extent = {"ph": "i", "s": "p"} if end is None else {"ph": "X", "dur": round((end - start) * 1e6, 3)}
        time = round((start - recording.start) * 1e6, 3)
        return {**extent, "pid": 1, "tid": tracks[thread], "name": name, "ts": time, "args": details}

    events += [event(s.call.name, s.thread, s.start, s.end, _source(s.call.outermost)) for s in recording.spans]
    events += [event(m.name, m.thread, m.start, m.end, {"detail": m.detail}) for m in recording.marks]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


@functools.lru_cache(maxsize=4096)
def _source(call: Call) -> dict[str, str]:
    return {"source": call.site}
