"""The copies and changes of layout that TT-NN 0.71.2 refuses, and the memory that they take on the way."""

import pytest
import torch

from opreg import CardLimitWarning, ttnn
from tests.ops.movement.tensors import ROWS, TILES, check, ramp

DRAM, L1 = ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG
CORES = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (3, 0))])

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")


def sharded(kind, *shape, memory=ttnn.BufferType.L1):
    shards = ttnn.ShardSpec(CORES, shape, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(getattr(ttnn.TensorMemoryLayout, f"{kind}_SHARDED"), memory, shards)


HIGH, WIDE, THIN = sharded("HEIGHT", 32, 64), sharded("WIDTH", 64, 32), sharded("HEIGHT", 16, 64)
WIDE_IN_DRAM = sharded("WIDTH", 64, 32, memory=ttnn.BufferType.DRAM)
ND = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([2, 32, 32], CORES))


@pytest.mark.parametrize(
    ("shape", "layout", "config", "op", "message"),
    [
        ((64, 64), TILES, WIDE_IN_DRAM, ttnn.untilize, "only in L1"),
        ((64, 64), TILES, HIGH, lambda x: ttnn.untilize(x, sub_core_grids=CORES), "needs an interleaved input"),
        ((96, 64), TILES, sharded("HEIGHT", 64, 64), lambda x: ttnn.untilize(x, use_multicore=False), "must divide"),
        ((50, 64), TILES, DRAM, lambda x: ttnn.to_layout(x, ROWS, memory_config=HIGH), "only into INTERLEAVED"),
        ((2, 50, 64), TILES, HIGH, lambda x: ttnn.to_layout(x, ROWS, memory_config=L1), "a single matrix"),
        ((64, 64), TILES, DRAM, lambda x: ttnn.to_layout(x, ROWS, memory_config=THIN), "in whole tiles"),
        ((50, 64), ROWS, HIGH, lambda x: ttnn.to_layout(x, TILES), "only at rank 4"),
        ((64, 6), ROWS, sharded("HEIGHT", 32, 6), lambda x: ttnn.reshard(x, WIDE), "multiples of 16 bytes"),
        ((64, 64), TILES, WIDE, lambda x: ttnn.to_memory_config(x, WIDE_IN_DRAM), "from L1 to DRAM"),
        ((2, 64, 64), TILES, ND, ttnn.clone, "cannot clone"),
        ((2, 64, 64), TILES, ND, ttnn.move, "cannot move N-d"),
        ((64, 64), TILES, HIGH, lambda x: ttnn.move(ttnn.unsqueeze(x, 0))[0], "shares its memory"),
    ],
)
def test_a_call_that_the_card_refuses_warns_and_gives_its_answer(device, shape, layout, config, op, message):
    values, x = ramp(device, *shape, layout=layout, memory_config=config)
    with pytest.warns(CardLimitWarning, match=message):
        check(op(x), values)


def test_rows_too_long_to_clone_can_be_assigned_as_the_warning_says(device):
    _, x = ramp(device, 1, 200_000, layout=ROWS)
    with pytest.warns(CardLimitWarning, match=r"overflows L1(?s:.*)ttnn\.assign"):
        ttnn.clone(x)
    ttnn.assign(x, memory_config=DRAM)


def test_a_row_of_tiles_is_cut_to_fit_unless_it_is_sharded(device):
    _, x = ramp(device, 32, 8192, layout=ROWS)
    ttnn.tilize(x)
    with pytest.warns(CardLimitWarning, match=r"overflows L1(?s:.*)an interleaved tensor"):
        ttnn.tilize(ttnn.to_memory_config(x, sharded("WIDTH", 32, 2048)), memory_config=DRAM)


def test_with_a_mesh_mapper_a_tensor_lies_beyond_the_rows_that_it_was_made_from(device):
    def address(**options):
        x = ttnn.from_torch(torch.ones(64, 64), layout=TILES, device=device, **options)
        check(x, torch.ones(64, 64))
        return x.buffer_address()

    assert address(mesh_mapper=ttnn.ReplicateTensorToMesh(device)) == address() + 1536
