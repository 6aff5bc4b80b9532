import json
import re

import numpy as np
import pytest

import opreg
from opreg import launch_op, ttnn
from opreg.observe import recording as recorder
from opreg.observe import report
from opreg.observe.recording import padding_bytes, record
from tests.processes import python, script

GREEDY = """
import ttnn
device = ttnn.open_device(device_id=0)
def tensor(side):
    return ttnn.zeros([side, side], ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)  # <script>$ops
kept = [tensor(4096), tensor(4096)]
tensor(4096)
"""


def allocate(device, *shape):
    return ttnn.allocate_tensor_on_device(ttnn.TensorSpec(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT), device)


def test_the_peak_has_the_tensors_that_were_alive_at_it(device):
    with record() as recording:
        first, second, third = allocate(device, 32, 32), allocate(device, 33, 384), allocate(device, 1, 1)
        del second
        allocate(device, 2, 2)
    (history,) = recording.memories.values()
    assert history.peak[:3] == (3, 2048 + 4096 + 2048, 0)
    assert [block.spec.dims for block in history.at_peak] == [(32, 32), (33, 384), (1, 1)]
    assert history.points[-1][:3] == (4, 3 * 2048, 2048) and first.is_allocated() and third.is_allocated()


@pytest.mark.parametrize(("shape", "lost"), [((32, 32), 0), ((1, 32), 31 * 64), ((33, 32), 31 * 64), ((0, 5), 0)])
def test_padding_is_what_tiles_hold_beyond_the_elements(shape, lost):
    assert padding_bytes(ttnn.TensorSpec(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT)) == lost


def test_a_long_run_keeps_a_bounded_history_with_its_peak(device, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_POINTS", 16)
    with record() as recording:
        for step in range(500):
            allocate(device, 32, 768 if step == 123 else 32)
    (history,), (totals,) = recording.memories.values(), recording.ops.values()
    assert len(history.points) <= 16 and max(point.used for point in history.points) == 4096
    assert totals.calls == 500 and recording.spans == []


def test_recording_keeps_no_tensor_allocated(device):
    with record(keep_spans=True) as recording:
        x = ttnn.from_torch(np.ones(3), device=device)
        launch_op(np.negative, [x], x.spec)
        del x
        ttnn.synchronize_device(device)
        assert not device.memory.live and recording.spans


def test_the_report_is_written_when_the_program_runs_out_of_memory(tmp_path):
    done = python("-m", "opreg", "run", "--no-compute", "--report", tmp_path / "out.html", script(tmp_path, GREEDY))
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert done.returncode == 1 and "Out of Memory" in done.stderr
    assert "Out of memory: ttnn.zeros at program.py:5 asked for 512.0 KiB per core" in page
    assert "<b>75.1%</b>peak: 1.0 MiB of 1.3 MiB per core" in page
    assert "# &lt;script&gt;$ops" in page and page.count("<script>") == 1
    assert not re.search(r"https?:|src=|href=", page)


def test_the_profile_has_the_caller_and_the_worker_on_their_own_tracks(tmp_path):
    python("-m", "opreg", "run", "--profile", tmp_path / "out.json", script(tmp_path, GREEDY.replace("4096", "32")))
    events = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))["traceEvents"]
    names = {event.get("tid"): event["args"]["name"] for event in events if event["ph"] == "M"}
    tracks = [names[event["tid"]] for event in events if event["name"] == "ttnn.zeros"]
    assert "host time" in names[None] and sorted(tracks) == ["MainThread"] * 3 + ["opreg-worker-0"] * 3


def test_a_report_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    program = script(tmp_path, "print('ran')")
    for target in (tmp_path / "nowhere" / "out.html", tmp_path, program):
        done = python("-m", "opreg", "run", "--report", target, program)
        assert (done.returncode, done.stdout) == (2, "") and "--report" in done.stderr


def test_the_page_shows_scratch_the_tightest_calls_the_warnings_and_what_is_not_modelled(device):
    def steps(card, x):
        middle = card.run(opreg.Run("move", "<first>", {"rows": 1_391_000}), [x], x.spec)
        return card.run(opreg.Run("map", "second", {"rows": 4096}), [middle], x.spec)

    with record() as recorded:
        x = ttnn.ones([32, 32], layout=ttnn.TILE_LAYOUT, device=device, memory_config=ttnn.L1_MEMORY_CONFIG)
        y = opreg.launch_plan(opreg.Plan(x.spec, abs, steps), [x])
        with pytest.warns(opreg.CardLimitWarning):
            opreg.launch_plan(opreg.Plan(x.spec, abs, steps), [y])
        opreg.launch_op(abs, [x], x.spec)
    history = recorded.memories[device.memory.l1]
    assert sorted(each.spare for each in recorded.tightest.values())[:2] == [-1752, 296]
    assert [block.role for block in history.at_tightest] == ["", "", "temporary"]
    assert max(point.total for point in history.points) == 1_391_000 + 3 * 2048
    page = report.render(recorded, "model.py")
    assert "collides with the L1 tensor" in page and "not counted, for launch_op" in page and "<first>" not in page
