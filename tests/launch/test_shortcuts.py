"""A brief kernel may run on the caller's thread, and the program cannot tell."""

import gc
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import opreg
from opreg import OpError, ttnn
from opreg.launch import kernels, worker


@pytest.fixture
def x(kit):
    """A tensor whose sum with itself has been admitted, on an idle device."""
    x = kit.full(1)
    assert kit.value(x + x) == 2
    return x


def test_brief_work_needs_no_worker(kit, x, monkeypatch):
    assert kit.value(x * 3) == 3
    monkeypatch.setattr(kit.device.queue.worker, "put", None)
    assert kit.value((x + x) * 3 + x) == 7
    monkeypatch.undo()


def test_brief_work_waits_for_what_precedes_it(kit, x):
    kit.hold()
    kit.plus(x, x, out=x)
    y, z = x + x, x * 3
    kit.gate.set()
    assert (kit.value(y), kit.value(z)) == (4, 6)


def test_a_spoiled_or_freed_operand_is_reported_as_ever(kit, x):
    bad = kit.broken(x)
    kit.device.queue.wait(kit.device)
    for result in (x + bad, bad * 2):
        with pytest.raises(OpError, match="boom"):
            result.to_numpy()
    ttnn.deallocate(x)
    with pytest.raises(OpError, match=r"ttnn\.add: .*deallocated"):
        x + x


def test_a_closed_device_is_refused(kit, x):
    ttnn.close_device(kit.device)
    with pytest.raises(OpError, match="is closed"):
        x + x


def test_no_compute_mode_computes_nothing(x):
    with ttnn.manage_config("compute", False):
        results = [x + x for _ in range(3)]
    assert not results[-1].to_numpy().any()


@pytest.mark.parametrize("watchers", [kernels.watchers, worker.watchers])
def test_watchers_hear_of_every_call(kit, x, watchers):
    heard = []
    watchers.append(lambda first, second: heard.append(second() if callable(second) else None))
    try:
        assert kit.value(x + x) == 2 and len(heard) == 1
    finally:
        watchers.pop()


def test_a_trace_records_a_call_that_was_made_before(kit, x):
    assert kit.value(opreg.compile(lambda a: a + a)(kit.full(4))) == 8


def test_a_warning_is_given_at_every_call(kit):
    a, b = kit.full(1, (2, 1, 1, 1, 1, 32, 32)), kit.full(1, (32,))
    with ttnn.manage_config("lenient", True), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert kit.value(a + b) == 2
    assert len(caught) == 3


def test_addresses_and_values_do_not_depend_on_the_way_taken(kit, x):
    def outcome(steps, is_held):
        ttnn.synchronize_device(kit.device)
        kit.gate.clear()
        if is_held:
            kit.hold()
        live = [x]
        for kind, pick in steps:
            chosen = live[pick % len(live)]
            if kind != "drop":
                live.append({"add": lambda a: a + x, "scale": lambda a: a * 2, "body": kit.double}[kind](chosen))
            elif chosen is not x:
                del live[pick % len(live)]
        kit.gate.set()
        return [(each.buffer_address(), kit.value(each)) for each in live]

    @given(st.lists(st.tuples(st.sampled_from(["add", "add", "scale", "body", "drop"]), st.integers(0, 9))))
    def check(steps):
        assert outcome(steps, True) == outcome(steps, False)

    check()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
@pytest.mark.parametrize("shapes", [((3, 37), (3, 37)), ((2, 5, 70), (1, 70)), ((33, 9), (1, 1)), ((1,), (1,))])
def test_small_arithmetic_matches_pytorch(device, name, shapes):
    seed = torch.Generator().manual_seed(0)
    a, b = (torch.randn(shape, generator=seed).bfloat16() for shape in shapes)
    a.view(-1)[1:4] = torch.tensor([np.inf, np.nan, -np.inf])[: a.numel() - 1]
    left, right = (ttnn.from_torch(each, layout=ttnn.TILE_LAYOUT, device=device) for each in (a, b))
    for _ in range(3):  # queued, then on the caller's thread
        for ours, theirs in ((right, b), (0.75, 0.75)):
            got, wanted = ttnn.to_torch(getattr(ttnn, name)(left, ours)), getattr(torch, name)(a, theirs)
            torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["plus", "double"])
def test_a_long_chain_starts_no_garbage_collection(kit, x, name, monkeypatch):
    monkeypatch.setattr(worker, "PAUSE_SECONDS", 30)
    step = kit.double if name == "double" else lambda a: kit.plus(a, a)
    kit.value(step(x))
    gc.collect()
    before = gc.get_stats()[0]["collections"]
    for _ in range(2000):
        x = step(x)
    assert gc.get_stats()[0]["collections"] - before <= 2
