"""Printing the errors that no read has raised, in each of the ways that a process can end."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opreg.launch.fences import Fence
from opreg.launch.queue import Queue

PATIENCE = 10.0  # seconds that exit waits for queued work, which may never finish
PATIENCE_IF_TERMINATED, PATIENCE_IF_INTERRUPTED = 3.0, 0.5
_REPORTER = "opreg-exit"

running: dict[Queue, Fence | None] = {}  # each with its last fence, if a close was interrupted


def watch(queue: Queue) -> None:
    """Report the errors of `queue` as this process ends."""
    running.setdefault(queue)
    if process := sys.modules.get("multiprocessing.process"):
        is_starting = hasattr(process.current_process(), "_inheriting")  # a child that is importing the program
        if is_starting or process.parent_process():
            _watch_child(os.getpid())


@atexit.register
def report_unread_errors(patience: float | None = None) -> bool:
    """Let queued work finish, print the errors that the program never met, and say if there were any."""
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    deadline = time.monotonic() + (patience or (PATIENCE_IF_INTERRUPTED if is_interrupted else PATIENCE))
    found = False
    for queue, last in list(running.items()):
        if not (last or queue.worker.fence()).wait(deadline - time.monotonic()):
            print(f"opreg: exiting with work unfinished on {queue.devices[0]}", file=sys.stderr)
            running.pop(queue, None)
        for failure in list(queue.failures):
            text = "".join(traceback.format_exception(failure.error()))
            print(f"opreg: the program ended without reading this error:\n{text}", end="", file=sys.stderr, flush=True)
            if flag := _inherited().get("opreg_error_flag"):
                with contextlib.suppress(OSError):
                    flag.touch()
            queue.report(failure)  # last, since a pool may terminate a process that is already exiting
            found = True
        queue.give_warnings()
    return found


def supervise() -> Callable[[], bool]:
    """Call this before a program, and its result after: that says if the program or a child left an error unread."""
    import multiprocessing

    flag = _inherited()["opreg_error_flag"] = Path(tempfile.gettempdir(), f"opreg-{os.urandom(8).hex()}")

    def finish() -> bool:
        if _other_threads():
            vars(threading)["_shutdown"]()  # wait for them as the interpreter would, which dismisses idle pools
        found = report_unread_errors()
        if multiprocessing.active_children():
            atexit._run_exitfuncs()  # one of them ends the children, and the program's own must come before it
        del _inherited()["opreg_error_flag"]
        with contextlib.suppress(FileNotFoundError):
            flag.unlink()
            return True
        return found

    return finish


def _inherited() -> dict[str, Any]:
    """What `multiprocessing` hands down to each child, however it is started."""
    process = sys.modules.get("multiprocessing.process")
    return process.current_process()._config if process else {}


def _other_threads() -> list[threading.Thread]:
    """The program's threads that exit waits for, apart from this one."""
    threads = [each for each in threading.enumerate() if each is not threading.current_thread()]
    return [each for each in threads if each.is_alive() and not each.daemon and each.name != _REPORTER]


def _report_after_other_threads() -> None:
    while others := _other_threads():
        others[0].join()
    report_unread_errors()


@functools.cache
def _watch_child(pid: int) -> None:
    from multiprocessing import util

    _hook_child_exit()
    util.register_after_fork(_hook_child_exit, _hook_child_exit)  # a fork server's child drops its hooks as it starts


def _hook_child_exit(_: object = None) -> None:
    """A child of `multiprocessing` skips `atexit`, and a daemonic one, such as a pool's, is terminated as a rule."""
    from multiprocessing import current_process, util

    def on_terminate(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            report_unread_errors(PATIENCE_IF_TERMINATED)
        finally:
            signal.raise_signal(number)

    reporter = threading.Thread(target=_report_after_other_threads, name=_REPORTER, daemon=False)
    if util.is_exiting():  # a thread that outlives the main one has opened the first device
        reporter.start()
    else:
        util.Finalize(None, lambda: reporter.start() if _other_threads() else report_unread_errors(), exitpriority=-100)
    may_be_daemonic = current_process().daemon or hasattr(current_process(), "_inheriting")
    if may_be_daemonic and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGTERM, on_terminate)
