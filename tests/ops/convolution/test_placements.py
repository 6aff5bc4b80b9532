"""Calls at the sizes of vision models, against what TT-NN 0.71.2 gave for them on a mock Wormhole card."""

from pathlib import Path

import pytest
import ttnn

from tests.parity.replay import load

KINDS = ttnn.TensorMemoryLayout
NAMES = {"ttnn": ttnn, "H": KINDS.HEIGHT_SHARDED, "W": KINDS.WIDTH_SHARDED, "B": KINDS.BLOCK_SHARDED}
NAMES |= {"bf16": ttnn.bfloat16, "bf8": ttnn.bfloat8_b, "f32": ttnn.float32}
NAMES |= {"RM": ttnn.ROW_MAJOR_LAYOUT, "TL": ttnn.TILE_LAYOUT}
NAMES |= {"DRAM": ttnn.DRAM_MEMORY_CONFIG, "L1": ttnn.L1_MEMORY_CONFIG}


def grid(x, y=None):
    return ttnn.num_cores_to_corerangeset(x * (y or 1), ttnn.CoreCoord(x, y) if y else ttnn.CoreCoord(8, 8), True)


def shards(kind, cores, shape, transposed=0):
    return ttnn.MemoryConfig(kind, ttnn.BufferType.L1, ttnn.ShardSpec(cores, shape, ttnn.ShardOrientation(transposed)))


def slices(kind, count):
    return ttnn.Op2DSliceConfig(slice_type=ttnn.Op2DSliceConfig.SliceTypeEnum(kind), num_slices=count)


def compute(wide, packer):
    return ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=wide, packer_l1_acc=packer)


def described(result):
    if isinstance(result, list):
        return list(map(described, result))
    memory = result.memory_config()
    words = [list(result.shape), list(result.padded_shape), result.dtype.name, result.layout.name]
    words.append(memory.buffer_type.name)
    if shard := memory.shard_spec:
        cores = "{}={}x{}/{}".format(shard.num_cores(), *shard.grid.bounding_box().grid_size(), shard.grid.size())
        words += [memory.memory_layout.name[0], shard.shape, cores, shard.orientation.name[0]]
    return " ".join(map(str, words))


def outcome(call, device):
    made = []
    device.clear_program_cache()  # or the tables of earlier cases fill L1_SMALL

    def tensor(shape, dtype=ttnn.bfloat16, layout=ttnn.ROW_MAJOR_LAYOUT, memory=None):
        made.append(ttnn.zeros(shape, dtype, layout, device if memory else None, memory))
        return made[-1]

    def conv(x, n, h, w, c, o, k, s=(1, 1), p=(0, 0), d=(1, 1), g=1, bias=False, transposed=False, **options):
        return (ttnn.conv_transpose2d if transposed else ttnn.conv2d)(
            input_tensor=x, weight_tensor=tensor((c, o // g, *k) if transposed else (o, c // g, *k)),
            bias_tensor=tensor((1, 1, 1, o)) if bias else None, device=device, in_channels=c, out_channels=o,
            batch_size=n, input_height=h, input_width=w, kernel_size=k, stride=s, padding=p, dilation=d, groups=g,
            **options,
        )  # fmt: skip

    result = eval(call, NAMES | {each.__name__: each for each in (tensor, conv, grid, shards, slices, compute)})
    return described(result), made[0].device() is not None and not made[0].is_allocated()


@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
@pytest.mark.parametrize("device_params", [{"l1_small_size": 32768}], indirect=True)
def test_outputs_go_where_the_card_puts_them_and_inputs_are_freed_as_there(device):
    cases = load(Path(__file__).with_name("placements.jsonl"))
    with ttnn.manage_config("compute", False):
        got = {case["call"]: outcome(case["call"], device) for case in cases}
    assert got == {case["call"]: (case["result"], "frees" in case) for case in cases}
