"""The log of op calls that `CONFIG.enable_logging` writes under `CONFIG.report_path`, as SQLite for ttnn-visualizer.

Each class is a row of one table, so `Operation(*row)` reads one.
"""

from __future__ import annotations

import functools
import json
import operator
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg import decorators, tensor
from opreg.calls import observing, thread
from opreg.config import CONFIG
from opreg.config_files import save_config_to_json_file
from opreg.decorators.operation import Args, Kwargs, Proceed
from opreg.errors import OpError
from opreg.forking import new_lock
from opreg.launch import tensors_in
from opreg.observe.capture.files import report_of
from opreg.observe.capture.nodes import Capture, Node, RunMode
from opreg.observe.capture.readers import functions
from opreg.ops.devices import reports
from opreg.ops.host.files import dump_tensor

if TYPE_CHECKING:
    import sqlite3

__all__ = [
    "DEVICE_IDS_IN_DATABASE",
    "SQLITE_CONNECTION",
    "SQLITE_DB_PATH",
    "TENSORS_PATH",
    "Buffer",
    "BufferPage",
    "ErrorRecord",
    "InputTensor",
    "Operation",
    "OperationArgument",
    "OutputTensor",
    "Tensor",
    "get_or_create_sqlite_db",
]

Report = dict[str, Any]
SQLITE_DB_PATH, TENSORS_PATH = "db.sqlite", "tensors"
SQLITE_CONNECTION: sqlite3.Connection | None = None  # a program may close it and set it to None, to start a new log
DEVICE_IDS_IN_DATABASE: set[int] = set()


class Operation(NamedTuple):
    operation_id: int
    name: str
    duration: float  # on the host, in seconds


class OperationArgument(NamedTuple):
    operation_id: int
    name: str
    value: str


class Tensor(NamedTuple):
    tensor_id: int
    shape: str
    dtype: str
    layout: str
    memory_config: str | None = None
    device_id: int | None = None
    address: int | None = None
    buffer_type: int | None = None


class InputTensor(NamedTuple):
    operation_id: int
    input_index: int
    tensor_id: int


class OutputTensor(NamedTuple):
    operation_id: int
    output_index: int
    tensor_id: int


class ErrorRecord(NamedTuple):
    operation_id: int
    operation_name: str
    error_type: str
    error_message: str
    stack_trace: str
    timestamp: str


def _after_a_call(name: str, record: Any) -> Any:
    """A row that gives `record` as it was after some call."""
    return namedtuple(name, ["operation_id", *record._fields])


Buffer, BufferPage = _after_a_call("Buffer", reports.BufferInfo), _after_a_call("BufferPage", reports.BufferPageInfo)

_COMPARISON = ("tensor_id", "golden_tensor_id", "matches", "desired_pcc", "actual_pcc")
_TABLES = {
    "devices": ("device_id", *reports.DeviceInfo._fields),
    "operations": Operation._fields,
    "operation_arguments": OperationArgument._fields,
    "stack_traces": ("operation_id", "stack_trace"),
    "captured_graph": ("operation_id", "captured_graph"),
    "tensors": Tensor._fields,
    "input_tensors": InputTensor._fields,
    "output_tensors": OutputTensor._fields,
    "buffers": Buffer._fields,
    "buffer_pages": BufferPage._fields,
    "errors": ErrorRecord._fields,
    "report_metadata": ("key", "value"),
    "local_tensor_comparison_records": _COMPARISON,  # these two stay empty, and ttnn-visualizer needs them
    "global_tensor_comparison_records": _COMPARISON,
}
_UNIQUE = {"devices", "tensors", "report_metadata"}  # by their first column
_lock = new_lock()
_folder: Path | None = None  # of the open connection


def connect(path: Path) -> sqlite3.Connection:
    """A connection to the database at `path`, which is made if need be."""
    import sqlite3

    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, check_same_thread=False)
    for table, names in _TABLES.items():
        # ttnn-visualizer looks numbers up by their text, which matches only in a column with a type.
        first, *rest = (name + " int" * name.endswith(("_id", "address", "buffer_type")) for name in names)
        columns = ", ".join([first + " UNIQUE" * (table in _UNIQUE), *rest])
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    return connection


def get_or_create_sqlite_db(report_path: Path) -> sqlite3.Connection:
    """The connection to the log in that folder, which is made if need be."""
    global SQLITE_CONNECTION, _folder
    if SQLITE_CONNECTION is None or report_path != _folder:
        if SQLITE_CONNECTION is not None:
            SQLITE_CONNECTION.close()
        SQLITE_CONNECTION, _folder = connect(report_path / SQLITE_DB_PATH), report_path
        save_config_to_json_file(report_path / "config.json")
        DEVICE_IDS_IN_DATABASE.clear()
    return SQLITE_CONNECTION


def observe(operation: decorators.Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
    """Log each call that the program itself makes."""
    folder = CONFIG.report_path
    if folder is None or thread.call is None or thread.call.parent is not None:
        return proceed(args, kwargs)
    _save(tensors_in((args, kwargs)), folder)  # now, since the call may free them
    capture = Capture(RunMode.NORMAL, keeps_stacks=True)
    try:
        result = capture.on_call(operation, args, kwargs, proceed)
    finally:
        capture.end()
        with _lock, get_or_create_sqlite_db(folder) as connection:
            add_report(connection, report_of(capture, CONFIG.enable_detailed_buffer_report))
            DEVICE_IDS_IN_DATABASE.update(device.id() for device in capture.devices)
    _save(tensors_in(result), folder)
    return result


def _save(tensors: list[tensor.Tensor], folder: Path) -> None:
    for each in tensors if CONFIG.enable_detailed_tensor_report and CONFIG.compute else ():
        (folder / TENSORS_PATH).mkdir(parents=True, exist_ok=True)
        with suppress(OpError), observing():  # one that is freed or spoiled is for the op to report
            dump_tensor(folder / TENSORS_PATH / f"{each.tensor_id}.tensorbin", each)


def add_report(connection: sqlite3.Connection, report: Report) -> None:
    """Add a row to `operations` for each outermost call of a capture, and what belongs to it to the other tables."""

    def insert(table: str, rows: Iterable[Mapping[str, Any]], **shared: Any) -> None:
        values = ([shared.get(name, row.get(name)) for name in _TABLES[table]] for row in rows)
        connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(_TABLES[table]))})", values)

    graph, calls = report["graph"], {call["counter"]: call for call in report["python_io"]}
    tensors = [node["params"] for node in graph if node["node_type"] == "tensor"]
    insert("report_metadata", [{"key": "schema_version", "value": "2.1"}])
    insert("devices", report["devices"])
    insert("tensors", (each | {key: each[key].replace("::", ".") for key in ("dtype", "layout")} for each in tensors))
    for start, end in functions(graph):
        if (buffers := report["per_operation_buffers"].get(str(start["counter"]))) is None:
            continue
        (number,) = connection.execute("SELECT coalesce(max(rowid), 0) + 1 FROM operations").fetchone()
        add, name = functools.partial(insert, operation_id=number), start["params"]["name"]
        call = calls.get(start["counter"], {})
        add("operations", [{"name": name, "duration": end["duration_ns"] / 1e9}])
        add("operation_arguments", ({"name": key, "value": text} for key, text in call.get("arguments", {}).items()))
        add("stack_traces", [{"stack_trace": "\n".join(call.get("python_stack_trace", []))}])
        add("captured_graph", [{"captured_graph": json.dumps(_part(graph, start, end))}])
        for side, places in (("input", start["input_tensors"]), ("output", end["connections"])):
            add(f"{side}_tensors", (graph[each]["params"] | {f"{side}_index": i} for i, each in enumerate(places)))
        add("buffers", buffers)
        add("buffer_pages", (page for each in buffers for page in _pages(report, each, end["counter"])))
        if "error" in call:
            add("errors", [dict(zip(ErrorRecord._fields[1:], [name, *call["error"]], strict=True))])


def _pages(report: Report, buffer: Mapping[str, Any], counter: int) -> list[Mapping[str, Any]]:
    """The pages of the last buffer that was allocated at that place before node `counter`."""
    found = report["buffer_pages_by_address"].get(str(buffer["address"]), [])
    place = operator.itemgetter("device_id", "buffer_type")
    held = [
        each["pages"] for each in found if each["alloc_counter"] <= counter and place(each["pages"][0]) == place(buffer)
    ]
    return held[-1] if held else []


def _part(graph: Sequence[Node], start: Node, end: Node) -> list[Node]:
    """One function's nodes, as a capture of their own."""
    first, stop = start["counter"], max([end["counter"], *end["connections"]]) + 1

    def moved(places: list[int]) -> list[int]:
        return [place - first + 1 for place in places if first <= place < stop]

    nodes = [graph[0] | {"connections": [first]}, *graph[first:stop], graph[-1]]
    return [
        node | {"counter": i, "id": i} | {key: moved(node[key]) for key in ("connections", "input_tensors")}
        for i, node in enumerate(nodes)
    ]
