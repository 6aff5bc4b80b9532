"""The log of op calls that `CONFIG.enable_logging` writes under `CONFIG.report_path`, as SQLite with TT-NN's tables.

Each class is a row of one table, so `Operation(*row)` reads one.
"""

from __future__ import annotations

import time
import traceback
from collections import namedtuple
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg import decorators, tensor
from opreg.calls import PACKAGE, thread
from opreg.config import CONFIG
from opreg.config_files import save_config_to_json_file
from opreg.decorators.operation import Args, Kwargs, Proceed
from opreg.errors import OpError
from opreg.forking import new_lock
from opreg.launch import tensors_in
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

_TABLES = {
    "devices": ("device_id", *reports.DeviceInfo._fields),
    "operations": Operation._fields,
    "operation_arguments": OperationArgument._fields,
    "stack_traces": ("operation_id", "stack_trace"),
    "tensors": Tensor._fields,
    "input_tensors": InputTensor._fields,
    "output_tensors": OutputTensor._fields,
    "buffers": Buffer._fields,
    "buffer_pages": BufferPage._fields,
    "errors": ErrorRecord._fields,
}
_UNIQUE = {"devices", "tensors"}  # by their first column
_lock = new_lock()
_folder: Path | None = None  # of the open connection


def get_or_create_sqlite_db(report_path: Path) -> sqlite3.Connection:
    """The connection to the log in that folder, which is made if need be."""
    import sqlite3

    global SQLITE_CONNECTION, _folder
    if SQLITE_CONNECTION is None or report_path != _folder:
        if SQLITE_CONNECTION is not None:
            SQLITE_CONNECTION.close()
        report_path.mkdir(parents=True, exist_ok=True)
        save_config_to_json_file(report_path / "config.json")
        SQLITE_CONNECTION, _folder = sqlite3.connect(report_path / SQLITE_DB_PATH, check_same_thread=False), report_path
        DEVICE_IDS_IN_DATABASE.clear()
        for table, (first, *rest) in _TABLES.items():
            columns = ", ".join([first + " UNIQUE" * (table in _UNIQUE), *rest])
            SQLITE_CONNECTION.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    return SQLITE_CONNECTION


def observe(operation: decorators.Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
    """Log each call that the program itself makes."""
    folder = CONFIG.report_path
    if folder is None or thread.call is None or thread.call.parent is not None:
        return proceed(args, kwargs)
    given = tensors_in((args, kwargs))
    stack = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(PACKAGE)]
    rows: dict[str, Iterable[tuple[Any, ...]]] = {
        "operation_arguments": [(str(key), _text(value)) for key, value in [*enumerate(args), *kwargs.items()]],
        "stack_traces": [("".join(traceback.format_list(stack[::-1])),)],
        "input_tensors": [(place, each.tensor_id) for place, each in enumerate(given)],
    }
    described, made, start = _described(given, folder), [], time.perf_counter()  # now, since the call may free them
    try:
        made = tensors_in(result := proceed(args, kwargs))
        return result
    except Exception as error:
        kind = "RuntimeError" if isinstance(error, OpError) else type(error).__name__  # as TT-NN's would be
        rows["errors"] = [(operation.name, kind, str(error), traceback.format_exc(), time.strftime("%FT%T"))]
        raise
    finally:
        rows["operations"] = [(operation.name, time.perf_counter() - start)]
        rows["output_tensors"] = [(place, each.tensor_id) for place, each in enumerate(made)]
        devices = [each for each in dict.fromkeys(x.device() for x in given + made) if each and not each.closed]
        rows["buffers"] = reports.get_buffers(devices) if devices else []
        if devices and CONFIG.enable_detailed_buffer_report:
            rows["buffer_pages"] = reports.get_buffer_pages(devices)
        _write(folder, rows, described + _described(made, folder), devices)


def _described(tensors: list[tensor.Tensor], folder: Path) -> list[Tensor]:
    rows = []
    for each in tensors:
        with suppress(OpError):  # one that is freed or spoiled is for the op to report
            place: tuple[Any, ...] = ()
            if each.device() is not None:
                config = each.memory_config()
                place = str(config), each.device().id(), each.buffer_address(), config.buffer_type.value
            rows.append(Tensor(each.tensor_id, str(each.shape), str(each.dtype), str(each.layout), *place))
            if CONFIG.enable_detailed_tensor_report and CONFIG.compute:
                (folder / TENSORS_PATH).mkdir(parents=True, exist_ok=True)
                dump_tensor(folder / TENSORS_PATH / f"{each.tensor_id}.tensorbin", each)
    return rows


def _text(value: Any) -> str:
    """An argument without its values, which could take long to print."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return f"{type(value).__name__}({list(value.shape)}, {value.dtype})" if hasattr(value, "__array__") else str(value)


def _write(folder: Path, rows: dict[str, Iterable[tuple[Any, ...]]], tensors: list[Tensor], devices: list[Any]) -> None:
    with _lock, get_or_create_sqlite_db(folder) as connection:
        (number,) = connection.execute("SELECT coalesce(max(rowid), 0) + 1 FROM operations").fetchone()
        tables = {table: [(number, *row) for row in each] for table, each in rows.items()} | {"tensors": list(tensors)}
        new = [device for device in devices if device.id() not in DEVICE_IDS_IN_DATABASE]
        tables["devices"] = [(device.id(), *reports.get_device_info(device)) for device in new]
        DEVICE_IDS_IN_DATABASE.update(device.id() for device in new)
        for table, each in tables.items():
            values = [[getattr(cell, "value", cell) for cell in row] for row in each]  # an enum's number
            connection.executemany(
                f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(_TABLES[table]))})", values
            )
