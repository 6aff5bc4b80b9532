from opreg import ttnn
from tests.samples import call

BY_HEIGHT = ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.ShardOrientation.ROW_MAJOR


def shards(strategy, shape=(128, 64), y=1, x=2):
    return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(y=y, x=x), ttnn.ShardStrategy[strategy])


SAMPLES = {
    "ttnn.interleaved_to_sharded": [
        lambda t: call(t(128, 64), shards("WIDTH"), ttnn.float32),
        lambda t: call(t(100, 64), (8, 8), [32, 64], *BY_HEIGHT),
        lambda t: call(t(128, 64), shards("WIDTH"), preallocated_output=t(128, 64, memory_config=shards("WIDTH"))),
    ],
    "ttnn.sharded_to_interleaved": [lambda t: call(t(128, 64, memory_config=shards("BLOCK")), ttnn.L1_MEMORY_CONFIG)],
    "ttnn.copy_host_to_device_tensor_partial": [
        lambda t: call(
            t(128, 64, host=True), t(128, 64, memory_config=shards("HEIGHT")), shards("WIDTH", x=1).shard_spec.grid
        )
    ],
    "ttnn.reshard": [
        lambda t: call(t(128, 64, memory_config=shards("HEIGHT")), shards("WIDTH")),
        lambda t: call(
            t(128, 64, memory_config=shards("HEIGHT")), shards("WIDTH"), t(128, 64, memory_config=shards("WIDTH"))
        ),
    ],
    "ttnn.interleaved_to_sharded_partial": [lambda t: call(t(1, 2, 40, 33), (8, 8), [32, 64], 2, 1, *BY_HEIGHT)],
    "ttnn.sharded_to_interleaved_partial": [
        lambda t: call(t(1, 1, 128, 64, memory_config=shards("HEIGHT")), t(2, 2, 40, 64), 2, 1)
    ],
}
