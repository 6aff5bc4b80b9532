from opreg import ttnn
from tests.samples import call
from tests.samples.devices import cores, on_one_core


def count(t):
    return t.device.get_num_devices()


def semaphore(t):
    return ttnn.create_global_semaphore(t.device, cores(0, 0), 0)


def rows(t, *shape, **options):
    return t(*shape, layout=ttnn.ROW_MAJOR_LAYOUT, **options)


def indices(t, *shape, low=0, high=4):
    return rows(t, *shape, dtype=ttnn.uint16, low=low, high=high)


def mapping(t):
    return indices(t, 1, 1, 4, 1, low=1, high=2)


WIDE = on_one_core(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.L1, [32, 96])
HEADS = ttnn.MemoryConfig(
    ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
    ttnn.BufferType.L1,
    ttnn.ShardSpec(cores(0, 5), [32, 32], ttnn.ShardOrientation.ROW_MAJOR),
)
LINEAR = ttnn.Topology.Linear


def wide(t):
    return t(1, 1, 32, 96, memory_config=WIDE)


def sockets(t):
    core = ttnn.MeshCoreCoord(ttnn.MeshCoordinate(0, 0), ttnn.CoreCoord(0, 0))
    config = ttnn.SocketConfig([ttnn.SocketConnection(core, core)], ttnn.SocketMemoryConfig(ttnn.BufferType.L1, 4096))
    return ttnn.create_socket_pair(t.device, t.device, config)


def receive(t):
    (sender, receiver), message = sockets(t), t(3, 33)
    for _ in range(20):  # a sample is called many times
        ttnn.experimental.send_async(message, sender)
    return call(t(3, 33), receiver)


EXPERIMENTAL = {
    "all_gather_async_reversed": lambda t: call(t(3, 33), 1, semaphore(t)),
    "all_to_all_async": lambda t: call(t(3, 33), t(3, 33), t(3, 33), 1, 0, semaphore(t)),
    "ring_attention_all_gather_async": lambda t: call(
        [t(3, 33)], [t(3, 33)], 0, multi_device_global_semaphore=[], cluster_axis=1, mesh_device=t.device,
        topology=LINEAR,
    ),
    "strided_all_gather_async": lambda t: call(t(3, 33), None, 1, [semaphore(t)]),
    "strided_reduce_scatter_async": lambda t: call(t(3, 33), None, 1, [], mm_block_ht=1, mm_block_wt=1),
    "all_gather_minimal_matmul_async": lambda t: call(t(3, 33), t(33, 64), multi_device_global_semaphore=[], chunks=2),
    "strided_all_gather_minimal_matmul_async": lambda t: call(t(3, 33), t(33, 5), None, 1, [], (0, 6)),
    "minimal_matmul_strided_reduce_scatter_async": lambda t: call(
        t(3, 33), t(33, 5), 1, [], (0, 6), compute_kernel_config=None, addcmul_input_tensor1=t(3, 5),
        addcmul_input_tensor2=t(1, 5),
    ),
    "all_gather_matmul_async": lambda t: call(t(1, 1, 3, 33), t(1, 1, 33, 5), None, 3, [], (0, 6)),
    "matmul_reduce_scatter_async": lambda t: call(t(3, 33), t(33, 5), t(3, 5), t(3, 5), 1, [], (0, 6)),
    "llama_rs_matmul": lambda t: call(t(3, 33), t(33, 5), t(1), 3, semaphore(t), 1, t.device, rs_tensor=wide(t)),
    "llama_all_gather_matmul_async": lambda t: call(t(3, 33), t(33, 5), t(1), 1, 1, t.device, LINEAR, semaphore(t)),
    "llama_reduce_scatter": lambda t: call(wide(t), t(1), 3, semaphore(t), None, 1, t.device),
    "llama_rs_create_heads": lambda t: call(
        rows(t, 1, 1, 2, 128), t(1), 3, semaphore(t), None, 1, t.device, LINEAR, num_heads=2, num_kv_heads=1,
        qkv_memory_config=HEADS,
    ),
    "all_reduce_create_qkv_heads": lambda t: call(
        wide(t), t(1), t.of([[3]], ttnn.int32), 1, t.device, semaphore(t), 1, slice_size=2, final_memory_config=HEADS
    ),
    "all_gather_concat": lambda t: call(t(1, 8, 3, 32), t(1), 1, 1, t.device, semaphore(t), 3, WIDE),
    "neighbor_pad_async": lambda t: call(rows(t, 2, 3, 8), 1, 1, 2, "replicate", 1, semaphore(t), semaphore(t)),
    "slice_reshard_async": lambda t: call(rows(t, 5, 8), 0, 1, 3, 1, semaphore(t), semaphore(t)),
    "deepseek_b1_reduce_to_one": lambda t: call(wide(t), (0, 0), (0, 0), LINEAR),
    "deepseek_minimal_all_reduce": lambda t: call(t(1, 33), residual_tensor=t(1, 33)),
    "deepseek_minimal_broadcast": lambda t: call(t(1, 33), (0, 0)),
    "deepseek_moe_reduce_scatter": lambda t: call([t(3, 33)], ttnn.L1_MEMORY_CONFIG, -1),
    "send_async": lambda t: call(t(3, 33), sockets(t)[0]),
    "recv_async": receive,
}  # fmt: skip

SAMPLES = {
    **{f"ttnn.experimental.{name}": [sample] for name, sample in EXPERIMENTAL.items()},
    "ttnn.fused_rms_minimal": [
        lambda t: call(wide(t), ttnn.LayerNormDefaultProgramConfig(), 1, t.device, semaphore(t), weight=rows(t, 3, 32)),
        lambda t: call(wide(t), None, 1, t.device, semaphore(t), weight=rows(t, 3, 32), residual_input_tensor=wide(t)),
    ],
    "ttnn.reduce_to_root": [lambda t: call(t(8, 128), t(8, 64, low=1), t(8, 64), (0, 0))],
    "ttnn.all_to_all_dispatch": [lambda t: call(rows(t, 2, 1, 3, 8), indices(t, 2, 1, 3, 2), mapping(t))],
    "ttnn.all_to_all_combine": [
        lambda t: call(rows(t, 4, 2, 3, 8), indices(t, 1, 2, 3, 2), mapping(t), cluster_axis=1)
    ],
    "ttnn.moe_expert_token_remap": [
        lambda t: call(rows(t, 1, 2, 3, 4), mapping(t), indices(t, 1, 2, 3, 2), reduction_size=2)
    ],
    "ttnn.moe_routing_remap": [lambda t: call(rows(t, 1, 8), 4, 1, 1)],
    "ttnn.get_device_tensors": [lambda t: call(t(3, 33), check_skip="mesh")],
    "ttnn.combine_device_tensors": [lambda t: call([t(3, 33)])],
    "ttnn.from_host_shards": [lambda t: call([t(3, 33, host=True), t(3, 33, host=True)], ttnn.MeshShape(1, 2))],
    "ttnn.distribute_tensor": [
        lambda t: call(t(count(t), 33, host=True), ttnn.ShardTensorToMesh(t.device, 0), t.device)
    ],
    "ttnn.aggregate_tensor": [lambda t: call(t(3, 33), ttnn.ConcatMeshToTensor(t.device, 0), check_skip="mesh")],
    "ttnn.all_gather": [lambda t: call(t(3, 33), -1), lambda t: call(t(3, 33), 0, cluster_axis=1)],
    "ttnn.reduce_scatter": [lambda t: call(t(count(t), 33), 0)],
    "ttnn.all_reduce": [lambda t: call(t(3, 33)), lambda t: call(t(3, dtype=ttnn.int32), cluster_axis=0)],
    "ttnn.mesh_partition": [lambda t: call(t(count(t), 3, 33), 0)],
    "ttnn.all_broadcast": [lambda t: call(t(3, 33))],
    "ttnn.broadcast": [lambda t: call(t(3, 33), ttnn.MeshCoordinate(0, 0))],
    "ttnn.point_to_point": [lambda t: call(t(3, 33), t.device.coords[0], t.device.coords[-1])],
    "ttnn.experimental.all_gather_async": [lambda t: call(t(3, 33), dim=1), lambda t: call(t(3, 33), t(3, 33), 1)],
    "ttnn.experimental.reduce_scatter_minimal_async": [lambda t: call(t(count(t), 33), dim=0)],
    "ttnn.experimental.all_reduce_async": [lambda t: call(t(3, 33), cluster_axis=1, mesh_device=t.device)],
    "ttnn.experimental.all_to_all_async_generic": [lambda t: call(t(count(t), 33), 1, 0)],
}
