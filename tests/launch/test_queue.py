import gc
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, OutOfMemoryError, Tensor, launch_op, register_operation, ttnn, view
from opreg.launch import worker

HALF_OF_L1 = ttnn.TensorSpec((5120, 5120), ttnn.bfloat16, ttnn.TILE_LAYOUT, ttnn.BufferType.L1)


def test_queued_work_does_not_prolong_an_allocation(kit):
    @register_operation("ttnn.my.mean")
    def mean(x: Tensor) -> Tensor:
        return launch_op(lambda a: a / x.shape[0], [x], x.spec)

    kit.hold()
    x = kit.full(32)
    address, y = x.buffer_address(), mean(x)
    del x
    assert kit.full(0).buffer_address() == address
    kit.gate.set()
    assert kit.value(y) == 1


def test_addresses_do_not_depend_on_timing(kit):
    def addresses(steps, mode):
        ttnn.synchronize_device(kit.device)
        kit.gate.clear()
        if mode == "held":
            kit.hold()
        with ttnn.manage_config("synchronous", mode == "synchronous"):
            live = [kit.full(1)]
            for kind, pick in steps:
                place = pick % len(live)
                if kind in ("plus", "triple"):
                    live.append(kit.plus(live[place], live[place]) if kind == "plus" else kit.known_triple(live[place]))
                elif place and kind == "free":
                    ttnn.deallocate(live.pop(place))
                elif place:
                    del live[place]
        kit.gate.set()
        found = [tensor.buffer_address() for tensor in live]
        live.clear()
        assert kit.allocated() == 0
        return found

    @given(st.lists(st.tuples(st.sampled_from(["plus", "triple", "free", "drop"]), st.integers(0, 20)), max_size=25))
    def check(steps):
        assert addresses(steps, "held") == addresses(steps, "free") == addresses(steps, "synchronous")

    check()


def test_out_of_memory_is_raised_at_the_call_and_names_the_holders(device):
    first = ttnn.allocate_tensor_on_device(HALF_OF_L1, device)
    message = r"(?s)needs 819,200 bytes.*576,192 of 1,395,392 bytes free.*819,200 .*test_queue\.py"
    with pytest.raises(OutOfMemoryError, match=message):
        ttnn.allocate_tensor_on_device(HALF_OF_L1, device)
    assert first.is_allocated()


def test_out_of_memory_after_an_auto_launched_call_is_a_worker_error_until_the_next_wait(kit):
    first = ttnn.allocate_tensor_on_device(HALF_OF_L1, kit.device)
    kit.triple(kit.full(1))
    second = ttnn.allocate_tensor_on_device(HALF_OF_L1, kit.device)
    with pytest.raises(OpError, match="Out of Memory") as raised:
        second.buffer_address()
    assert isinstance(raised.value.__cause__, OutOfMemoryError) and first.is_allocated()
    with pytest.raises(OutOfMemoryError):
        ttnn.allocate_tensor_on_device(HALF_OF_L1, kit.device)


@pytest.mark.parametrize("deferring", [False, True])
def test_garbage_is_collected_before_out_of_memory(kit, deferring):
    gc.disable()
    try:
        cycle = [ttnn.allocate_tensor_on_device(HALF_OF_L1, kit.device)]
        cycle.append(cycle)
        del cycle
        if deferring:
            kit.triple(kit.full(1))
        assert ttnn.allocate_tensor_on_device(HALF_OF_L1, kit.device).buffer_address() == 1_499_136 - 819_200
    finally:
        gc.enable()


def test_views_share_their_sources_fate(kit):
    source = kit.full(1)
    alias = view(source)
    ttnn.deallocate(alias, force=False)
    assert source.is_allocated() and alias.is_allocated()
    del source
    assert kit.value(alias) == 1
    other = view(alias)
    ttnn.deallocate(alias)
    assert not other.is_allocated() and kit.allocated() == 0
    with pytest.raises(OpError, match="deallocated"):
        kit.plus(other, other)
    with pytest.raises(OpError, match="deallocated"):
        other.to_numpy()


@pytest.mark.parametrize("bound", ["MAX_TASKS", "MAX_BYTES"])
def test_a_caller_waits_when_the_queue_is_full(kit, monkeypatch, bound):
    x, calls, blocked = kit.full(1), [], threading.Event()
    ttnn.synchronize_device(kit.device)
    monkeypatch.setattr(worker, bound, 10 if bound == "MAX_TASKS" else 10 * 4096)
    wait = worker.Fence.wait
    monkeypatch.setattr(worker.Fence, "wait", lambda fence: blocked.set() or wait(fence))
    kit.hold()
    caller = threading.Thread(target=lambda: [calls.append(kit.plus(x, x)) for _ in range(100)])
    caller.start()
    assert blocked.wait(30) and len(calls) < 10
    kit.gate.set()
    caller.join()
    assert kit.value(calls[99]) == 2


def test_threads_share_a_device(kit):
    results = {}

    def count(start):
        one = x = kit.full(start)
        for step in range(20):
            x = kit.plus(x, one)
            if step % 5 == 0:
                assert kit.value(kit.triple(one)) == 3 * start
        results[start] = kit.value(x)

    threads = [threading.Thread(target=count, args=(start,)) for start in range(1, 7)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert results == {start: 21 * start for start in range(1, 7)} and kit.allocated() == 0


def test_a_closed_device_refuses_everything_but_freeing(kit):
    x = kit.full(1)
    ttnn.close_device(kit.device)
    for use in (x.to_numpy, lambda: kit.plus(x, x), lambda: kit.triple(x), lambda: kit.full(1), x.buffer_address):
        with pytest.raises(OpError, match="device 0 is closed"):
            use()
    ttnn.deallocate(x)
    assert not x.is_allocated()


def test_a_tensor_too_large_for_the_host_points_to_no_compute(device, monkeypatch):
    monkeypatch.setattr("opreg.launch.queue.HOST_LIMIT", 1000)
    monkeypatch.setattr("opreg.limits.HOST_LIMIT", 1000)
    spec = ttnn.TensorSpec((32, 32), ttnn.bfloat16, ttnn.TILE_LAYOUT)
    with pytest.raises(OpError, match="--no-compute"):
        launch_op(lambda: np.ones((32, 32)), [], spec, device=device)
    with ttnn.manage_config("compute", False):
        assert launch_op(lambda: 1 / 0, [], spec, device=device).buffer_address() == 32
