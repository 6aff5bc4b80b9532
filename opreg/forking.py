"""Keeping a forked child from waiting for a thread that only its parent has."""

from __future__ import annotations

import _imp
import logging  # noqa: F401  # its handler must run after ours, since it takes a lock that loading Numba needs
import os
import sys
import threading
import time
import weakref
from contextlib import ExitStack
from typing import Any

PATIENCE = 30.0  # seconds that a fork waits for another thread, which may itself be waiting for the fork

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_held: dict[int, ExitStack] = {}  # by each thread that is forking


def new_lock() -> threading.RLock:
    """A reentrant lock that is free in a forked child, whichever other thread held it."""
    _locks.add(lock := threading.RLock())
    return lock


def _finish_loading() -> None:
    """Wait until no other thread is compiling or importing, and keep them from starting to.

    The worker does both behind the program's back, and a child can neither finish nor repeat what was half done.
    """
    deadline = time.monotonic() + PATIENCE
    while True:
        with ExitStack() as held:
            if compiler := getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None):
                held.enter_context(compiler)
            _imp.acquire_lock()
            held.callback(_imp.release_lock)
            if not _is_importing() or time.monotonic() > deadline:
                _held[threading.get_ident()] = held.pop_all()
                return
        time.sleep(0.01)


def _is_importing() -> bool:
    """Whether another thread is in an import that will end. The main thread may run a whole program inside one."""
    for name, reference in list(sys.modules["_frozen_importlib"]._module_locks.items()):
        owner = getattr(reference(), "owner", None)
        is_library = name.partition(".")[0] in ("opreg", "numba", "numpy", "ml_dtypes", "torch")
        if owner not in (None, threading.get_ident()) and (is_library or owner != threading.main_thread().ident):
            return True
    return False


def _resume() -> None:
    _held.pop(threading.get_ident(), ExitStack()).close()


def _resume_in_child() -> None:
    _resume()
    for lock in _locks:
        if lock.acquire(blocking=False):  # it is free, or this thread's own
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_loading, after_in_parent=_resume, after_in_child=_resume_in_child)
