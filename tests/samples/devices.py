from opreg import ttnn
from tests.samples import call


def cores(first, last):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(first, 0), ttnn.CoreCoord(last, 0))])


def on_one_core(kind, memory, shape):
    return ttnn.MemoryConfig(kind, memory, ttnn.ShardSpec(cores(0, 0), shape, ttnn.ShardOrientation.ROW_MAJOR))


def prefetch(t):
    weights = t(
        32, 64, memory_config=on_one_core(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.DRAM, [32, 64])
    )
    table = on_one_core(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, [1, 4])
    addresses = t(1, 4, dtype=ttnn.uint32, layout=ttnn.ROW_MAJOR_LAYOUT, memory_config=table)
    ring = ttnn.create_global_circular_buffer(t.device, [(ttnn.CoreCoord(0, 0), cores(1, 2))], 4096)
    return call([weights, addresses], 4, ring)


SAMPLES = {"ttnn.dram_prefetcher": [prefetch]}
