import re

import pytest
import ttnn

from opreg import CardLimitWarning
from opreg.device import CHIPS
from opreg.ops.products.choice import choose_division
from opreg.ops.products.problem import problem_of

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")


@pytest.fixture
def blank(device):
    with ttnn.manage_config("compute", False):
        yield lambda *shape, memory=None: ttnn.empty(list(shape), ttnn.bfloat16, ttnn.TILE_LAYOUT, device, memory)


def sizes(rows, columns, **others):
    one = {"in0_block_w": 1, "out_subblock_h": 1, "out_subblock_w": 1}
    return {"compute_with_storage_grid_size": (8, 8), "per_core_M": rows, "per_core_N": columns, **one, **others}


def blocks(rows, columns, **others):
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(**sizes(rows, columns, **others), transpose_mcast=False)


def advised(call):
    with pytest.warns(CardLimitWarning, match="They would fit with") as warned:
        call()
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", str(warned[0].message))}


@pytest.mark.parametrize(("side", "depth"), [(32, 1), (16, 32), (24, 8)])
def test_the_blocks_that_an_overflow_names_do_fit(blank, side, depth):
    a, b, given = blank(32 * side, 1024), blank(1024, 32 * side), {"in0_block_w": depth, "out_subblock_w": 8}
    smaller = advised(lambda: ttnn.matmul(a, b, program_config=blocks(side, side, **given)))
    ttnn.matmul(a, b, program_config=blocks(side, side, **given | smaller))


def test_the_blocks_that_a_minimal_matmul_names_do_fit(blank):
    def multiply(**sizes):
        config = ttnn.MinimalMatmulConfig(**sizes, subblock_h=2, subblock_w=2, compute_with_storage_grid_size=(8, 8))
        ttnn.experimental.minimal_matmul(blank(1024, 1024), blank(1024, 1024), config=config)

    multiply(**advised(lambda: multiply(M_block_size=16, K_block_size=8, N_block_size=16)))


def test_blocks_chosen_without_a_config_shrink_with_free_l1(blank):
    a, b = blank(4096, 4096), blank(4096, 4096)
    problem = problem_of(a.spec, b.spec, None, a.spec, ttnn.DRAM_MEMORY_CONFIG, None, CHIPS["wormhole"])
    assert [choose_division(problem, None, free).in0_block_w for free in (1_395_392, 100_000)] == [16, 8]
    held = blank(64 * 32, 600 * 32, memory=ttnn.L1_MEMORY_CONFIG)
    assert ttnn.matmul(a, b).is_allocated() and held.is_allocated()


def test_more_rows_for_a_core_than_the_output_has_warn(blank):
    with pytest.warns(CardLimitWarning, match="per_core_M is 7, above the 4 tiles"):
        ttnn.matmul(blank(128, 64), blank(64, 256), program_config=blocks(7, 1))


def test_several_parts_of_matrices_on_one_core_warn(blank):
    a, b = blank(40, 64, 32), blank(40, 32, 32)
    ttnn.matmul(a, b, program_config=ttnn.MatmulMultiCoreReuseProgramConfig(**sizes(2, 1)))
    with pytest.warns(CardLimitWarning, match="80 blocks for 64 cores"):
        ttnn.matmul(a, b, program_config=ttnn.MatmulMultiCoreReuseProgramConfig(**sizes(1, 1)))


def test_a_subblock_of_a_ring_must_fit_the_registers(blank):
    def across(width):
        return ttnn.create_sharded_memory_config((32, width), ttnn.CoreGrid(x=2, y=1), ttnn.ShardStrategy.WIDTH)

    ring = {"fuse_batch": True, "mcast_in0": False, "gather_in0": True}
    config = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(**sizes(1, 10, out_subblock_w=10), **ring)
    with pytest.warns(CardLimitWarning, match="at most 8 tiles"):
        ttnn.matmul(blank(32, 64, memory=across(64)), blank(64, 640), program_config=config, memory_config=across(640))


def test_an_output_layout_that_the_cards_own_choice_cannot_give_warns(blank):
    with pytest.warns(CardLimitWarning, match="with no program_config TT-NN divides this matmul into blocks"):
        y = ttnn.matmul(blank(768, 128), blank(128, 3072), memory_config=ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG)
    assert y.memory_config().memory_layout == ttnn.TensorMemoryLayout.WIDTH_SHARDED


def test_only_matmul_heeds_untilize_out(blank):
    rows = {"fuse_batch": True, "mcast_in0": False, "untilize_out": True}
    config = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(**sizes(1, 1), **rows)
    a, b, memory = blank(64, 32), blank(32, 32), ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG
    assert ttnn.matmul(a, b, program_config=config, memory_config=memory).layout == ttnn.ROW_MAJOR_LAYOUT
    assert ttnn.linear(a, b, program_config=config, memory_config=memory).layout == ttnn.TILE_LAYOUT
