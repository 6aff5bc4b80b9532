import re

import pytest

from opreg import CardLimitWarning, ttnn
from tests.samples.attention import sharded

pytestmark = pytest.mark.filterwarnings("error::opreg.CardLimitWarning")

ROWS, DRAM = ttnn.ROW_MAJOR_LAYOUT, ttnn.DRAM_MEMORY_CONFIG


@pytest.fixture
def blank(device):
    def make(*shape, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, memory=DRAM):
        return ttnn.empty(list(shape), dtype, layout, device, memory)

    with ttnn.manage_config("compute", False):
        yield make


def engine(**flags):
    return ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4, **flags)


def blocks(kind, subblock, cores=2, **more):
    return kind(compute_with_storage_grid_size=(cores, 1), subblock_w=subblock, block_h=1, block_w=24, **more)


def test_a_softmax_subblock_beyond_the_registers_gives_garbage(blank):
    x, kind = blank(1, 1, 64, 768, memory=sharded(2, [32, 768], "HEIGHT")), ttnn.SoftmaxShardedMultiCoreProgramConfig
    ttnn.softmax_in_place(x, program_config=blocks(kind, 8))
    with pytest.warns(CardLimitWarning, match="subblock_w 12, .* hold 8 tiles, .* garbage; 8 would fit"):
        ttnn.softmax_in_place(x, program_config=blocks(kind, 12))
    with pytest.warns(CardLimitWarning, match="hold 4 tiles with fp32_dest_acc_en"):
        ttnn.softmax_in_place(x, program_config=blocks(kind, 8), compute_kernel_config=engine(fp32_dest_acc_en=True))
    with pytest.warns(CardLimitWarning, match="4 cores for 2 shards"):
        ttnn.scale_mask_softmax_in_place(x, 1.0, blank(1, 1, 1, 768), program_config=blocks(kind, 8, cores=4))


def test_a_layer_norm_has_half_the_registers_of_an_rms_norm_unless_told(blank):
    x = blank(1, 1, 32, 1536, memory=sharded(2, [32, 768], "WIDTH"))
    config = blocks(ttnn.LayerNormShardedMultiCoreProgramConfig, 8, inplace=False)
    ttnn.rms_norm(x, program_config=config)
    ttnn.layer_norm(
        x, program_config=config, compute_kernel_config=engine(fp32_dest_acc_en=True, dst_full_sync_en=True)
    )
    with pytest.warns(CardLimitWarning, match="refuses it; 4 would fit"):
        ttnn.layer_norm(x, program_config=config)


def test_long_rows_are_streamed_unless_in_place_or_beside_a_row_major_weight(blank):
    x = blank(1, 1, 32, 16384)
    ttnn.softmax(x)
    ttnn.layer_norm(x, weight=blank(16384))
    with pytest.warns(CardLimitWarning, match="too long for the card's softmax in place"):
        ttnn.softmax_in_place(x)
    with pytest.warns(CardLimitWarning, match="overflows L1(?s:.*)only if weight and bias are tiled"):
        ttnn.layer_norm(x, weight=blank(512, 32, layout=ROWS))


def test_a_group_norm_that_overflows_names_blocks_that_fit(blank):
    def norm(**more):
        return ttnn.group_norm(blank(1, 1, 512 * 512, 256), num_groups=32, inplace=False, **more)

    grid = ttnn.CoreGrid(x=8, y=8)
    norm()
    with pytest.warns(CardLimitWarning, match="overflows L1") as warned:
        norm(core_grid=grid)
    count = int(re.search(r"num_out_blocks=(\d+) would fit", str(warned[0].message))[1])
    norm(core_grid=grid, num_out_blocks=count)
    with pytest.warns(CardLimitWarning, match="overflows L1"):
        norm(core_grid=grid, num_out_blocks=count // 2)
    with pytest.warns(CardLimitWarning, match="takes 1 to 1024"):
        norm(core_grid=grid, num_out_blocks=2000)


def test_shards_that_contradict_the_call_are_reported(blank):
    x = blank(1, 1, 32, 128, memory=sharded(2, [32, 64], "WIDTH"))
    with pytest.warns(CardLimitWarning, match=r"shards of \[32, 32\], and the card fills them"):
        ttnn.rms_norm(x, memory_config=sharded(4, [32, 32], "WIDTH"))
    with pytest.warns(CardLimitWarning, match="a shard on every core"):
        ttnn.rms_norm(blank(1, 1, 32, 128, memory=sharded(3, [32, 64], "WIDTH")))
    with pytest.warns(CardLimitWarning, match="whole groups"):
        ttnn.group_norm(blank(1, 1, 32, 128, layout=ROWS, memory=sharded(2, [32, 64], "BLOCK")), num_groups=1)
