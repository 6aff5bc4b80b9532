"""Waits that can never end raise, and slow ones do not."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opreg import OpError, Tensor, launch_op, ttnn
from opreg import register_operation_with_auto_launch_op as auto
from opreg.launch import fences
from tests.processes import python, script


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(fences, "POLL_SECONDS", 0.002)


@pytest.fixture
def on_worker():
    @auto("ttnn.my.on_worker")
    def on_worker(x: Tensor, function: object) -> Tensor:
        return function(x)

    return on_worker


def by_future(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def by_join(function):
    outcome = []

    def attempt():
        try:
            outcome.append(function())
        except OpError as error:
            outcome.append(error)

    (helper := threading.Thread(target=attempt)).start()
    helper.join()
    if isinstance(outcome[0], OpError):
        raise outcome[0]
    return outcome[0]


def by_a_queue_written_in_c(function):
    results = queue.SimpleQueue()
    threading.Thread(target=lambda: results.put(function())).start()
    return results.get()


@pytest.mark.parametrize("hand_over", [by_future, by_join, by_a_queue_written_in_c])
def test_a_bodys_helper_thread_reads_the_bodys_tensors(kit, on_worker, either_mode, hand_over):
    def body(x):
        double = kit.plus(x, x)
        return kit.full(hand_over(lambda: kit.value(x) + 10 * kit.value(double)))

    assert kit.value(on_worker(kit.full(1), body)) == 21


def test_a_tensor_that_an_earlier_body_made_is_read_in_order(kit, on_worker):
    kept, started = [], threading.Event()
    x = kit.full(1)
    on_worker(x, lambda x: kept.append(kit.plus(x, x)) or x).to_numpy()
    on_worker(x, lambda x: (started.set(), kit.gate.wait(), x)[-1])
    kit.plus(kept[0], x, out=kept[0])
    started.wait()
    assert not kit.device.queue.body.holds(kept[0])
    kit.gate.set()
    assert kit.value(kept[0]) == 3


@pytest.mark.parametrize("hand_over", [by_future, by_join])
def test_a_helper_thread_that_waits_for_its_bodys_device_is_told_so(kit, on_worker, either_mode, hand_over):
    other = kit.full(2)
    with pytest.raises(OpError, match=r"on_worker.*deadlock.*opreg-worker-0"):
        on_worker(kit.full(1), lambda x: hand_over(lambda: kit.plus(other, other).to_numpy())).to_numpy()
    assert kit.value(kit.plus(other, other)) == 4


def test_a_deadlock_through_an_event_is_found_when_every_thread_stands_still(tmp_path):
    source = """
        import threading
        from opreg import OpError, launch_op, ttnn
        x, done = ttnn.ones((1, 1), ttnn.float32, device=ttnn.open_device(device_id=0)), threading.Event()
        def helper():
            try:
                x.item()
            except OpError as error:
                print(error)
            done.set()
        print(launch_op(lambda a: (threading.Thread(target=helper).start(), done.wait(), a)[-1], [x], x.spec).item())
    """
    output = python(script(tmp_path, source), timeout=60).stdout
    assert "deadlock" in output and output.endswith("\n1.0\n")


@pytest.mark.parametrize("count", [2, 3])
def test_devices_whose_bodies_wait_in_a_ring_are_told_so(on_worker, count):
    with ttnn.manage_config("mesh_shape", (1, count)):
        devices = [ttnn.open_device(device_id=number) for number in range(count)]
    tensors = [ttnn.from_torch(np.ones(1), device=device) for device in devices]
    all_running = threading.Barrier(count)
    for place, tensor in enumerate(tensors):
        on_worker(tensor, lambda x, other=tensors[place - 1].item: (all_running.wait(), other(), x)[-1])
    errors = []
    for step in (ttnn.synchronize_device, ttnn.close_device):
        for device in devices:
            try:
                step(device)
            except OpError as error:
                errors.append(str(error))
    assert errors and all("deadlock" in error for error in errors)


@pytest.mark.parametrize("slow", [threading.Event.wait, lambda gate: by_future(gate.wait)])
def test_a_slow_kernel_is_no_deadlock(kit, monkeypatch, slow):
    polls, deadlock = threading.Semaphore(0), fences._deadlock
    monkeypatch.setattr(fences, "_deadlock", lambda first: polls.release() or deadlock(first))
    x = kit.full(1)
    y = launch_op(lambda a: (slow(kit.gate), a + 1)[-1], [x], x.spec)
    with ThreadPoolExecutor(1) as pool:
        value = pool.submit(kit.value, y)
        assert all(polls.acquire(timeout=30) for _ in range(3 * fences.STILL_POLLS))
        kit.gate.set()
        assert value.result() == 2
