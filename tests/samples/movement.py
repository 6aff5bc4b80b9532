from opreg import ttnn
from tests.samples import call

ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}
L1 = ttnn.L1_MEMORY_CONFIG


def lines(height, width):
    """Height shards on two cores."""
    cores = ttnn.num_cores_to_corerangeset(2, ttnn.CoreCoord(8, 8), row_wise=True)
    shards = ttnn.ShardSpec(cores, (height, width), ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, shards)


SAMPLES = {
    "ttnn.reshape": [
        lambda t: call(t(2, 3, 33), (-1, 11)),
        lambda t: call(t(2, 32, 33), ttnn.Shape([64, 33])),
        lambda t: call(t(2, 3, 33, host=True), [6, 33]),
        lambda t: call(t(2, 32, 64), ttnn.Shape([2, 7, 60]), ttnn.Shape([2, 32, 64])),
        lambda t: call(t(2, 7, 33), logical_shape=[64, 64], padded_shape=[64, 64]),
    ],
    "ttnn.view": [lambda t: call(t(2, 32, 5), (-1, 5))],
    "ttnn.reshape_on_device": [lambda t: call(t(1, 2, 32, 64), 1, 1, -1, 32)],
    "ttnn.squeeze": [lambda t: call(t(1, 3, 1)), lambda t: call(t(1, 3, 1), [0, 1]), lambda t: call(t(), 0)],
    "ttnn.unsqueeze": [lambda t: call(t(3, 33), -1), lambda t: call(t(), 0)],
    "ttnn.unsqueeze_to_4D": [lambda t: call(t(33))],
    "ttnn.permute": [
        lambda t: call(t(2, 3, 5, 33), (3, 0, 2, 1)),
        lambda t: call(t(2, 9, 9, 33), (0, 3, 1, 2)),
        lambda t: call(t(1, 2, 32, 32, memory_config=lines(32, 32)), (0, 2, 3, 1)),
    ],
    "ttnn.transpose": [lambda t: call(t(3, 50, 33), -1, -2), lambda t: call(t(3, 5, 7, dtype=ttnn.int32), 0, 1)],
    "ttnn.concat": [
        lambda t: call([t(3, 33), t(3, 0), t(3, 5)], -1),
        lambda t: call([t(2, 0), t(3, 0)]),
        lambda t: call([t(4, 8, memory_config=lines(2, 8), **ROWS)] * 2, 1, memory_config=lines(2, 16), groups=2),
    ],
    "ttnn.stack": [lambda t: call([t(3, 33), t(3, 33)], 1)],
    "ttnn.pad": [
        lambda t: call(t(3, 33), [(0, 2), (0, 40)], 1.5),
        lambda t: call(t(2, 3, 5, **ROWS), [(1, 2)], value=-0.1),
        lambda t: call(t(3, 5, **ROWS), [6, 8], [1, 2], 7),
        lambda t: call(t(0, 5), [(0, 2), (0, 0)], 3),
    ],
    "ttnn.slice": [
        lambda t: call(t(5, 33), [1, -9], [4, 33], [2, 3]),
        lambda t: call(t(5, 33), starts=[0, 0], ends=[32, 40], steps=[1, 1]),
        lambda t: call(t(5, 33), [0, 1], [2, 4], output_tensor=t(2, 3)),
        lambda t: call(t(5, 33), [0, 0], [5, 33], output_tensor=t(5, 33)),
    ],
    "ttnn.split": [lambda t: call(t(5, 33), 2), lambda t: call(t(5, 33), [1, 32], -1)],
    "ttnn.chunk": [lambda t: call(t(5, 33), 4, 0)],
    "ttnn.narrow": [lambda t: call(t(24, 7, **ROWS), 0, -12, 3)],
    "ttnn.repeat": [
        lambda t: call(t(3, 33), [2, 1, 2]),
        lambda t: call(t(2, 3, 5), ttnn.Shape([1, 1])),
        lambda t: call(t(3, 33), [1, 1], optional_output_tensor=t(3, 33)),
    ],
    "ttnn.repeat_interleave": [lambda t: call(t(3, 33), 3, -1), lambda t: call(t(2, 3, 5, dtype=ttnn.float32), 2, 1)],
    "ttnn.expand": [lambda t: call(t(3, 1), [2, -1, 33])],
    "ttnn.roll": [lambda t: call(t(3, 33), [1, -40], [0, 1]), lambda t: call(t(3, 33), 5)],
    "ttnn.gather": [
        lambda t: call(t(5, 33), 0, t(7, 20, dtype=ttnn.uint32, high=5)),
        lambda t: call(t(5, 33), 1, t(5, 20, dtype=ttnn.uint32, high=5), out=t(5, 20)),
    ],
    "ttnn.scatter": [
        lambda t: call(t(5, 33), -1, t(4, 20, dtype=ttnn.int32, high=33), t(5, 21)),
        lambda t: call(t(5, 33), 0, t(3, 20, dtype=ttnn.uint16, high=5), t(3, 20), reduce="multiply"),
    ],
    "ttnn.scatter_add": [lambda t: call(t(5, 33), 1, t(5, 40, dtype=ttnn.int32, high=33), t(5, 40))],
    "ttnn.tosa_gather": [lambda t: call(t(2, 5, 33), t(2, 7, dtype=ttnn.uint32, high=5))],
    "ttnn.tosa_scatter": [lambda t: call(t(2, 5, 33), t(2, 3, dtype=ttnn.uint32, high=5), t(2, 3, 33))],
    "ttnn.indexed_fill": [lambda t: call(t.of([3, 0], ttnn.uint32, **ROWS), t(2, 4, 3, 5), t(2, 2, 3, 5), dim=1)],
    "ttnn.nonzero": [lambda t: call(t.of([[[[0, 2, 0, -1, 0]]]], **ROWS))],
    "ttnn.fold": [
        lambda t: call(t(2, 4, 6, 3, **ROWS), 2, 4, padding=[1, 1]),
        lambda t: call(t(2, 3, 4, 8, memory_config=lines(12, 8), **ROWS), 2, 2, True, padding=[1, 1, 2, 2, 0, 1]),
        lambda t: call(t(1, 3, 32, 32), 2, 4, True, collapse_output=True),
    ],
    "ttnn.experimental.view": [lambda t: call(t(4, 6, **ROWS), [-1, 8]), lambda t: call(t(64, 5), 1, 2, 32, 5)],
    "ttnn.experimental.broadcast_to": [
        lambda t: call(t(3, 1), ttnn.Shape([2, 3, 33])),
        lambda t: call(t(3, 1), [3, 33], output=t(3, 33)),
    ],
    "ttnn.experimental.slice_write": [
        lambda t: call(t(3, 5), t(8, 10), [1, 0], [7, 5], [2, 1]),
        lambda t: call(
            t(1, 1, 14, 8, memory_config=lines(7, 8), **ROWS), t(2, 3, 3, 5), [0, 1, 0, 0], [2, 3, 3, 5], [1] * 4
        ),
    ],
    "ttnn.experimental.padded_slice": [
        lambda t: call(t(2, 3, 3, 5), [0, 1, 0, 0], [2, 3, 3, 5], memory_config=lines(7, 8))
    ],
    "ttnn.experimental.isin": [
        lambda t: call(t(3, 33, dtype=ttnn.int32, high=9), t(4, dtype=ttnn.int32, high=9, **ROWS), invert=True)
    ],
    "ttnn.experimental.deepseek_moe_post_combine_tilize": [
        lambda t: call(t(2, 32, 32, **ROWS), output_memory_config=lines(32, 32))
    ],
    "ttnn.move": [lambda t: call(t(3, 33), memory_config=L1)],
    "ttnn.reallocate": [lambda t: call(t(3, 33))],
    "ttnn.clone": [lambda t: call(t(3, 33)), lambda t: call(t(3, 33, dtype=ttnn.float32), dtype=ttnn.bfloat16)],
    "ttnn.to_memory_config": [
        lambda t: call(t(3, 33), L1, ttnn.int32),
        lambda t: call(t(3, 33), L1, output_tensor=t(3, 33, memory_config=L1)),
    ],
    "ttnn.copy": [lambda t: call(t(3, 33), t(3, 33, dtype=ttnn.float32))],
    "ttnn.assign": [lambda t: call(t(3, 33), t(3, 33)), lambda t: call(t(3, 33), memory_config=L1)],
    "ttnn.to_dtype": [lambda t: call(t(3, 33, host=True), ttnn.int32)],
    "ttnn.to_layout": [
        lambda t: call(t(3, 33, dtype=ttnn.bfloat8_b), ttnn.ROW_MAJOR_LAYOUT),
        lambda t: call(t(3, 33, host=True, **ROWS), ttnn.TILE_LAYOUT),
    ],
    "ttnn.tilize": [lambda t: call(t(32, 64, **ROWS), dtype=ttnn.bfloat8_b)],
    "ttnn.tilize_with_val_padding": [lambda t: call(t(3, 33, **ROWS), [64, 64], 1.0)],
    "ttnn.tilize_with_zero_padding": [lambda t: call(t(3, 33, **ROWS))],
    "ttnn.untilize": [lambda t: call(t(3, 33))],
    "ttnn.untilize_with_unpadding": [lambda t: call(t(3, 33), [7, 9])],
    "ttnn.fill_implicit_tile_padding": [
        lambda t: call(t(3, 33), 9.0),
        lambda t: call(t(3, 33, dtype=ttnn.bfloat8_b), 9.0),
    ],
}
