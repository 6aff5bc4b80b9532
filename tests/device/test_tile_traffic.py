"""Misuse of circular buffers, which runs here and goes wrong on a card."""

import inspect
import re
import threading
import warnings

import attrs
import numpy as np
import pytest

import opreg
from opreg import CardLimitError, CardLimitWarning, ContractError, Plan, Run, Tensor, launch_op, launch_plan, ttnn
from opreg.tiles import CircularBuffer, TileProgram
from tests.processes import python, script

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")


def negation(bug="", spare_buffers=0):
    async def reader(core):
        await core["scale"].push(np.full((32, 32), -1))
        for tile in core.work:
            await core["in"].push(*[core.read(0, tile)] * (2 if bug == "extra push" else 1))
            if bug == "two producers" and tile == 1:
                await core["out"].push(core.read(0, tile))

    async def compute(core):
        for tile in core.work:
            if bug == "early release" and tile == 0:
                core["in"].release(1)
                await core["out"].push(np.zeros((32, 32)))
            elif (bug, tile) not in [("two producers", 1), ("two consumers", 1)]:
                (values,), (scale,) = await core["in"].front(1), await core["scale"].front(1)
                await core["out"].push(values * scale)
                if bug != "no release" and (bug, tile) != ("no last release", 1):
                    core["in"].release(1)

    async def writer(core):
        await core["scale"].front(1)
        for tile in core.work:
            core.write(0, tile, await core["in" if (bug, tile) == ("two consumers", 1) else "out"].pop())

    buffers = dict.fromkeys(["scale", "in", "out", *map(str, range(spare_buffers))], CircularBuffer(4, ttnn.bfloat16))
    return TileProgram(reader, compute, writer, work=2, buffers=buffers, grid=ttnn.CoreGrid(x=1, y=1))


def operand(device):
    values = np.repeat([[1.0], [2.0]], 32, 0)
    return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def answer(tensor):
    return tensor.buffer_on(0).to_numpy()[::32, 0].tolist()


def registered(decorator=opreg.register_operation, **declared):
    @decorator("ttnn.my.negate", **declared)
    def negate(x: Tensor, bug: str = "", spare_buffers: int = 0) -> Tensor:
        return launch_op(negation(bug, spare_buffers), [x], x.spec)

    return negate


LINE = r"\(.*test_tile_traffic.py:\d+\)"
MISTAKES = {
    "extra push": ([-1, -1], rf"'in' has 2 tiles left over .* reader {LINE} pushed 4, and compute {LINE} released 2"),
    "no release": ([-1, -1], r"'in' has 2 tiles left over .* released 0"),
    "no last release": ([-1, -2], r"'in' has 1 tile left over .* released 1"),
    "early release": ([0, -2], rf"'in' has 1 tile released by compute {LINE} after a wait for 0"),
    "two producers": ([2, -1], rf"'out' has 2 producers, reader {LINE} and compute {LINE}"),
    "two consumers": ([-1, 2], rf"'in' has 2 consumers, compute {LINE} and writer {LINE}"),
}


def test_a_constant_may_stay_in_its_buffer_and_have_two_readers(device):
    assert answer(registered()(operand(device))) == [-1, -2]


@pytest.mark.parametrize("bug", MISTAKES)
@pytest.mark.parametrize("decorator", [opreg.register_operation, opreg.register_operation_with_auto_launch_op])
@pytest.mark.parametrize("synchronous", [False, True])
def test_a_mistake_warns_at_the_calling_line_or_is_raised(device, bug, decorator, synchronous):
    negate, x, (values, message) = registered(decorator), operand(device), MISTAKES[bug]
    with ttnn.manage_config("synchronous", synchronous):
        y, line = negate(x, bug), inspect.currentframe().f_lineno
        with pytest.warns(CardLimitWarning, match=rf"on core \(0, 0\), buffer {message}") as caught:
            assert answer(y) == values
        assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
        with ttnn.manage_config("strict_card", True), pytest.raises(CardLimitError, match=message):
            answer(negate(x, bug))


@pytest.mark.parametrize("room", [1, 4])
def test_a_missing_release_is_found_when_each_core_has_one_tile(device, room):
    def launch(bug):
        buffers = dict.fromkeys(["scale", "in", "out"], CircularBuffer(room, ttnn.bfloat16))
        return answer(launch_op(attrs.evolve(negation(bug), grid=None, buffers=buffers), [x], x.spec))

    x = operand(device)
    assert launch("") == [-1, -2]
    with pytest.warns(CardLimitWarning, match=rf"'in' is filled .* by reader {LINE}, and never released by compute"):
        assert launch("no release") == [-1, -2]


@pytest.mark.parametrize("share", [lambda core: core.work, lambda core: core.work[:1], lambda core: [core.coord.x]])
def test_each_core_may_keep_its_own_share_in_a_buffer(device, share):
    async def reader(core):
        await core["in"].push(*[core.read(0, tile) for tile in share(core)])

    async def writer(core):
        for tile, values in zip(core.work, await core["in"].front(len(share(core))), strict=True):
            core.write(0, tile, values)

    x = operand(device)
    for room in 1, 2:
        program = TileProgram(reader, None, writer, work=2, buffers={"in": CircularBuffer(room, ttnn.bfloat16)})
        assert answer(launch_op(program, [x], x.spec)) == [1, 2]


def test_the_verdict_follows_the_settings_of_the_call_and_the_filters_of_the_wait(device):
    negate, x, gate = registered(), operand(device), threading.Event()
    launch_op(lambda: [] if gate.wait(30) else None, [], [], device=device)
    lenient = negate(x, "extra push")
    with ttnn.manage_config("strict_card", True):
        strict = negate(x, "extra push")
    with warnings.catch_warnings(action="ignore"):
        gate.set()
        device.queue.worker.fence().wait()
    with ttnn.manage_config("strict_card", True), pytest.warns(CardLimitWarning, match="left over"):
        assert answer(lenient) == [-1, -1]
    with pytest.raises(CardLimitError, match="left over"):
        answer(strict)


@pytest.mark.parametrize("mesh_device", [2], indirect=True)
@pytest.mark.parametrize("pure", [False, True])
def test_each_run_of_a_graph_on_a_mesh_warns_once(mesh_device, pure):
    negate, x = registered(pure=pure), operand(mesh_device)
    compiled = opreg.compile(lambda x: negate(x, "no release"))
    for _ in range(2):
        with pytest.warns(CardLimitWarning, match="left over") as caught:
            compiled(x)
            ttnn.synchronize_device(mesh_device)
        assert len(caught) == 1


def test_a_run_counts_each_line_once_even_if_it_reads_nothing(tmp_path):
    source = """
        from tests.device.test_tile_traffic import operand, registered, ttnn
        negate, x = registered(), operand(ttnn.open_device(device_id=0))
        for bug in "extra push", "no release", "extra push":
            negate(x, bug)
        negate(x, "two producers")
    """
    path = script(tmp_path, f"import sys; sys.path.append({opreg.__path__[0] + '/..'!r})\nif True:{source}")
    done = python("-m", "opreg", "run", path)
    assert done.returncode == 0 and "on 2 source lines" in done.stderr, done.stderr
    assert re.findall(r"program.py:(\d+): CardLimitWarning", done.stderr) == ["6", "7"]


@pytest.mark.parametrize(("card", "limit"), [("wormhole", 32), ("blackhole", 64)])
def test_a_core_has_only_so_many_circular_buffers(card, limit):
    with ttnn.manage_config("arch", card):
        device = ttnn.open_device(device_id=0)
    negate, x, message = registered(), operand(device), f"has {limit + 1} circular buffers .* at most {limit}"
    assert answer(negate(x, spare_buffers=limit - 3)) == [-1, -2]
    with pytest.warns(CardLimitWarning, match=message):
        y = negate(x, spare_buffers=limit - 2)
    assert answer(y) == [-1, -2]
    with ttnn.manage_config("strict_card", True), pytest.raises(CardLimitError, match=message):
        negate(x, spare_buffers=limit - 2)
    ttnn.close_device(device)


def test_the_buffers_of_a_plan_are_counted_for_each_core(device):
    def launch(columns):
        cores = [ttnn.CoreRangeSet([ttnn.CoreRange((column, 0), (column, 0))]) for column in columns]
        buffers = {"everywhere": 32} | {str(place): (32, each) for place, each in enumerate(cores)}
        return launch_plan(Plan(x.spec, np.negative, Run("map", "many", buffers)), [x])

    x = operand(device)
    assert answer(launch([0, 1] * 31)) == [-1, -2]
    with pytest.warns(CardLimitWarning, match="many has 33 circular buffers"):
        launch([0, 1] * 32)


def test_a_deadlock_names_the_line_where_each_stage_waits(device):
    async def take(buffer):
        await buffer.front(2)

    async def reader(core):
        await core["in"].push(core.read(0, 0), core.read(0, 1))

    async def writer(core):
        await take(core["in"])

    program, x = (
        TileProgram(reader, None, writer, work=1, buffers={"in": CircularBuffer(1, ttnn.bfloat16)}),
        operand(device),
    )
    with pytest.raises(ContractError, match=r"reader waits for room for 2 tiles .* writer waits for 2 tiles") as caught:
        answer(launch_op(program, [x], x.spec))
    for name, function in ("reader", reader), ("writer", take):
        assert f"{name} waits at {__file__}:{function.__code__.co_firstlineno + 1}" in str(caught.value)
