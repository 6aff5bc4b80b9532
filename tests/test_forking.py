"""A child that is forked at an awkward moment does not hang."""

import os

import pytest

from tests.processes import python, script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SOURCE = """
import faulthandler, os, sys, threading
import numpy as np
from opreg import config, ttnn
from opreg.decorators import registry
from opreg.tensor import spec

x = ttnn.from_torch(np.ones(2, np.float32), device=ttnn.open_device(device_id=0))
inside, forking, forked = threading.Event(), threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)

def pause(*arguments):
    inside.set()
    forking.wait()

def load_numba():
    sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "llvmlite" and pause())
    ttnn.from_torch(np.ones(2), ttnn.bfloat16)

def compile_a_loop():
    import numba.core.event
    listener = type("Listener", (numba.core.event.Listener,), {"on_start": pause, "on_end": pause})
    with numba.core.event.install_listener("numba:compile", listener()):
        numba.njit(lambda: 1)()

def hold_locks():
    with config._changing, registry._lock, registry._loading, spec._interning, x.device().queue.lock:
        inside.set()
        forked.wait()

for busy in (load_numba, compile_a_loop, hold_locks):
    inside.clear(), forking.clear()
    threading.Thread(target=busy).start()
    inside.wait()
    if os.fork() == 0:
        faulthandler.dump_traceback_later(60, exit=True)
        registry.load_packages()
        with ttnn.manage_config("exact", True):
            print(ttnn.from_torch(np.full(3, 1.001), ttnn.bfloat16, device=ttnn.open_device(device_id=0)).to_list())
        sys.exit()
    os.wait()
forked.set()
print(x.to_list())
"""


def test_a_fork_while_a_thread_imports_compiles_or_holds_a_lock(tmp_path):
    done = python("-W", "ignore", script(tmp_path, SOURCE))
    assert (done.stdout, done.stderr) == ("[1.0, 1.0, 1.0]\n" * 3 + "[1.0, 1.0]\n", "")


def test_a_fork_waits_for_kernels_that_compute_and_not_for_one_that_is_waiting(tmp_path):
    source = """
        import os, threading
        import numpy as np
        from opreg import launch_op, ttnn
        x = ttnn.from_torch(np.ones((512, 512), np.float32), device=ttnn.open_device(device_id=0))
        gate, done = threading.Event(), []
        for _ in range(8):
            launch_op(lambda a: (a @ a, done.append(1))[0], [x], x.spec)
        y = launch_op(lambda a: (gate.wait(), a)[1], [x], x.spec)
        if os.fork() == 0:
            os._exit(len(done))
        gate.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]), y.to_numpy().max())
    """
    assert python("-W", "ignore", script(tmp_path, source), timeout=25).stdout == "8 1.0\n"
