import asyncio
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from opreg import ContractError, OpError, OutOfMemoryError, launch_op, ttnn
from opreg.testing import assert_close, check_operation
from opreg.tiles import CircularBuffer, TileGrid, TileProgram
from tests.samples import Maker

pytestmark = pytest.mark.filterwarnings("error:the tile program misuses")
ONE_CORE = ttnn.CoreGrid(x=1, y=1)


@pytest.fixture
def examples():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tile_programs.py")))


async def read(core):
    for tile in core.work:
        await core["in"].push(core.read(0, tile))


def applying(function):
    async def compute(core):
        for _ in core.work:
            await core["out"].push(function(await core["in"].pop()))

    return compute


copy = applying(lambda tile: tile)


async def write(core):
    for tile in core.work:
        core.write(0, tile, await core["out"].pop())


def launch(x, reader=read, compute=copy, writer=write, tiles=2, dtype=None, **options):
    buffers = {"in": CircularBuffer(tiles, dtype or x.dtype), "out": CircularBuffer(1, x.dtype)}
    options = {"work": TileGrid.of(x).count, "buffers": buffers} | options
    return launch_op(TileProgram(reader, compute, writer, **options), [x], x.spec)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b])
@pytest.mark.parametrize("shape", [(64, 96), (1, 1), (2, 33, 70), (2, 3, 5, 129), (0, 40)])
def test_the_examples_equal_the_built_in_ops(device, examples, shape, dtype):
    t = Maker(device)
    a, b, weight = t(*shape, dtype=dtype), t(*shape, dtype=dtype), t(shape[-1], 45, dtype=dtype)
    check_operation(examples.add, a, b)
    check_operation(examples.row_sum, a)
    check_operation(examples.matmul, a, weight)
    with ttnn.manage_config("exact", True), ttnn.manage_config("lenient", True):
        assert_close(examples.add(a, b), ttnn.add(a, b))
        assert_close(examples.row_sum(a), ttnn.sum(a, dim=-1, keepdim=True), atol=1e-4)
        assert_close(examples.matmul(a, weight, block=3), ttnn.matmul(a, weight), atol=1e-4)


@pytest.mark.parametrize("shape", [(), (40,), (2, 1, 3, 33, 2)])
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.int32, ttnn.uint32])
def test_every_rank_passes_through_unchanged(device, shape, dtype):
    x = Maker(device)(*shape, dtype=dtype)
    assert_close(launch(x), x, rtol=0, atol=0)


def test_work_is_split_evenly_and_stages_always_take_the_same_turns(device):
    steps = []

    async def reader(core):
        for tile in core.work:
            await core["in"].push(core.read(0, tile))
            steps.append((tuple(core.coord), tile))

    def note(tile):
        steps.append("compute")
        return tile

    launch(Maker(device)(32, 160), reader, applying(note), grid=ttnn.CoreGrid(x=1, y=2)).to_numpy()
    first, second = [((0, 0), tile) for tile in range(3)], [((0, 1), tile) for tile in (3, 4)]
    assert steps == [*first[:2], "compute", "compute", first[2], "compute", *second, "compute", "compute"]


def test_a_buffer_rounds_to_its_dtype(device):
    assert launch(Maker(device).of([1 + 2**-10], ttnn.float32), dtype=ttnn.bfloat16).to_list() == [1]


def test_outputs_keep_the_form_of_their_specs(device):
    async def writer(core):
        tile = await core["in"].pop()
        core.write(0, 0, tile)
        core.write(1, 0, -tile)

    x = Maker(device).of([1, 2])
    program = TileProgram(read, None, writer, work=1, buffers={"in": CircularBuffer(1, x.dtype)})
    assert_close(launch_op(program, [x], (x.spec, None, x.spec)), [np.array([1, 2]), None, np.array([-1, -2])])


async def wants_three(core):
    await core["in"].front(3)


async def wants_less_than_none(core):
    await core["in"].front(-1)


async def writes_tile_zero(core):
    core.write(0, 0, await core["out"].pop())


async def drains(core):
    await core["out"].pop()


def doing(action):
    async def stage(core):
        action(core)

    return stage


async def sleeps(core):
    await asyncio.sleep(0)


FAULTS = {
    "deadlock on core (0, 0): reader waits for room for 1 tile in buffer 'in', which holds 2 of 2; compute waits for "
    "3 tiles in buffer 'in', which holds 2 of 2 and can never take so many; writer waits for 1 tile in buffer 'out'": {
        "compute": wants_three,
        "grid": ONE_CORE,
    },
    "waits for 1 tile in buffer 'out', which holds 0 of 1; reader is done": {"reader": doing(id)},
    "writer stage of core (1, 0): tile (0, 0, 0) of output 0 is written twice, first by core (0, 0)": {
        "writer": writes_tile_zero
    },
    "tile (0, 1, 1) of output 0 is never written: 1 of its 4 tiles are missing, and 3 cores ran": {"work": 3},
    "4 of its 4 tiles are missing": {"writer": drains},
    "reader stage of core (4, 0): tile 4 is out of range for input 0, which has 4 tiles": {"work": 5},
    "tile -1 is out of range": {"reader": doing(lambda core: core.read(0, -1))},
    "tile (0, 0, 2) is out of range for output 0": {"writer": doing(lambda core: core.write(0, (0, 0, 2), 0))},
    "input 1 is out of range": {"reader": doing(lambda core: core.read(1, 0))},
    "the compute stage cannot reach input 0": {"compute": doing(lambda core: core.read(0, 0))},
    "buffer 'out' takes tiles of shape [32, 32], got [32]": {"compute": applying(lambda tile: tile[0])},
    "there is no buffer 'typo'": {"reader": doing(lambda core: core["typo"])},
    "buffer 'in' holds 0 tiles, so 1 cannot be released": {"reader": doing(lambda core: core["in"].release(1))},
    "front takes a count of 0 or more, got -1": {"compute": wants_less_than_none},
    "can await only the methods of circular buffers": {"compute": sleeps},
    "the reader stage must be an `async def` function": {"reader": print},
    "work must be a count": {"work": -1},
    "takes a count of 1 or more": {"tiles": 0},
}


@pytest.mark.parametrize("message", FAULTS, ids=range(len(FAULTS)))
def test_a_fault_names_the_core_and_the_buffer_or_tile(device, message):
    with pytest.raises(ContractError) as caught:
        launch(Maker(device)(64, 64), **FAULTS[message]).to_numpy()
    assert message in str(caught.value)


def test_a_stage_that_raises_is_the_cause(device):
    with pytest.raises(OpError, match=r"compute stage of core \(0, 0\): ZeroDivisionError") as caught:
        launch(Maker(device)(2, 2), compute=doing(lambda core: 1 / 0)).to_numpy()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.int32, ttnn.uint32])
@pytest.mark.parametrize("reduce", [np.sum, np.max, np.min, np.nanmax, np.nanmin, lambda tile: (tile > 200).any()])
def test_padding_that_reaches_a_result_is_caught_whatever_hides_it(device, reduce, dtype):
    x = Maker(device)(32, 40, dtype=dtype, low=1)
    with pytest.raises(ContractError, match=r"leaks into tile \(0, 0, 1\) of output 0 on core \(1, 0\).*of input 0"):
        launch(x, compute=applying(lambda tile: np.full((32, 32), reduce(tile)))).to_numpy()


def test_nans_in_the_data_are_not_mistaken_for_padding(device):
    x = Maker(device).of([np.nan, np.inf, 1])
    assert_close(launch(x), x)


def test_buffers_must_fit_in_l1_below_its_tensors(device):
    t = Maker(device)
    x, fitting = t(32, 32), 1_395_392 // 2048 - 1
    with pytest.raises(OutOfMemoryError, match=r"core \(0, 0\), circular buffer 'out' .* overflows L1"):
        launch(x, tiles=fitting + 1)
    resident = t(32, 32, memory_config=ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(OutOfMemoryError, match=r"buffer 'out' .* collides with the L1 tensor .*\[32, 32\] bfloat16"):
        launch(x, tiles=fitting)
    del resident
    assert_close(launch(x, tiles=fitting), x)


def test_the_layout_and_the_grid_are_checked_at_the_call(device):
    t = Maker(device)
    with pytest.raises(OpError, match="TILE layout, and input 0"):
        launch(t(2, 2, layout=ttnn.ROW_MAJOR_LAYOUT))
    with pytest.raises(OpError, match=r"has core \(8, 0\)"):
        launch(t(2, 2), grid=ttnn.CoreGrid(x=9, y=1))


def test_a_program_can_be_asked_whether_it_fits(device):
    async def idle(core):
        pass

    fits, too_large = (
        TileProgram(idle, None, idle, work=1, buffers={"in": CircularBuffer(tiles, ttnn.bfloat16)})
        for tiles in (681, 682)
    )
    fits.admit(device.memory)
    with pytest.raises(OutOfMemoryError, match="overflows L1"):
        too_large.admit(device.memory)
