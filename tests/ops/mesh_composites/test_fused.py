"""Collectives that do another step's work as well. The first axis of each array counts the devices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import ttnn

X, LINEAR, OFFSET = ttnn.experimental, ttnn.Topology.Linear, ttnn.CoreCoord(0, 6)


def sharded(kind, cores, shape):
    grid = ttnn.num_cores_to_corerangeset(cores, ttnn.CoreCoord(8, 8), True)
    return ttnn.MemoryConfig(kind, ttnn.BufferType.L1, ttnn.ShardSpec(grid, shape, ttnn.ShardOrientation.ROW_MAJOR))


BLOCKS = ttnn.MinimalMatmulConfig(
    M_block_size=2,
    K_block_size=2,
    N_block_size=2,
    subblock_h=1,
    subblock_w=1,
    compute_with_storage_grid_size=ttnn.CoreCoord(8, 8),
)


def by_width(cores, width):
    return sharded(ttnn.TensorMemoryLayout.WIDTH_SHARDED, cores, [32, width])


HEADS = sharded(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, 24, [32, 32])


def joined_in_rows(parts, axis=-1):
    """What each device gets from a gather along the mesh's rows."""
    return np.stack([np.concatenate(parts[start : start + 4], axis) for start in (0, 4)]).repeat(4, 0)


def summed_in_rows(parts):
    return parts.reshape(2, 4, *parts.shape[1:]).sum(1)


def scattered_in_rows(parts, axis=-1):
    return np.concatenate([np.split(row, 4, axis) for row in summed_in_rows(parts)])


def test_a_gather_feeds_each_devices_own_weights(mesh, whole):
    x, w = whole(8, 1, 1, 32, 32), whole(8, 1, 1, 256, 32)
    gathered, product = X.all_gather_matmul_async(mesh.each(x), mesh.each(w), None, 3, [], OFFSET)
    assert_array_equal(mesh.stacked(gathered)[5], np.concatenate(x, -1))
    assert_array_equal(mesh.stacked(product), np.concatenate(x, -1) @ w)


def test_each_gather_along_a_row_feeds_its_matmul(mesh, whole):
    x, w, semaphore = whole(8, 32, 32), whole(8, 128, 64), mesh.semaphore()
    a, b, expected = mesh.each(x), mesh.each(w), joined_in_rows(x) @ w
    strided = X.strided_all_gather_minimal_matmul_async(a, b, None, 1, [], OFFSET, cluster_axis=1, config=BLOCKS)[1]
    llama = X.llama_all_gather_matmul_async(a, b, a, 1, 1, mesh.device, LINEAR, semaphore)
    chunks = X.all_gather_minimal_matmul_async(
        a, b, multi_device_global_semaphore=[], cluster_axis=1, chunks=2, config=BLOCKS
    )
    for product in strided, llama, ttnn.concat(chunks, 1):
        assert_array_equal(mesh.stacked(product), expected)


def test_partial_products_are_summed_into_the_persistent_buffer(mesh, whole):
    x, w = whole(8, 32, 32), whole(8, 32, 256)
    out = mesh.each(np.zeros((8, 32, 32)))
    product, _ = X.matmul_reduce_scatter_async(mesh.each(x), mesh.each(w), out, out, 1, [], OFFSET)
    assert_array_equal(mesh.stacked(product), x @ w)
    assert_array_equal(mesh.stacked(out), np.split((x @ w).sum(0), 8, -1))


def test_a_gate_and_a_residual_apply_after_the_scatter(mesh, whole):
    x, w, base, gate = whole(8, 32, 32), whole(8, 32, 128), whole(8, 32, 32), whole(8, 1, 32)
    _, result = X.minimal_matmul_strided_reduce_scatter_async(
        mesh.each(x), mesh.each(w), 1, [], OFFSET, compute_kernel_config=None, cluster_axis=1, config=BLOCKS,
        fused_ternary_scalar=2.0, addcmul_input_tensor1=mesh.each(base), addcmul_input_tensor2=mesh.each(gate),
    )  # fmt: skip
    assert_array_equal(mesh.stacked(result), base + 2 * scattered_in_rows(x @ w) * gate)


def test_with_two_weights_the_first_product_is_scattered(mesh, whole):
    x, first, second = whole(8, 1, 1, 32, 32), whole(8, 32, 128), whole(8, 32, 128)
    a = mesh.each(x)
    _, other, part = X.llama_rs_matmul(
        a, mesh.each(first), a, 3, mesh.semaphore(), 1, mesh.device, second_weight_tensor=mesh.each(second),
        memory_config_mm=by_width(4, 32),
    )  # fmt: skip
    assert_array_equal(mesh.stacked(other), x @ second[:, None, None])
    assert_array_equal(mesh.stacked(part), scattered_in_rows(x @ first[:, None, None]))


def test_a_width_that_ends_within_a_shard_is_padded_before_the_scatter(mesh, whole):
    x = whole(8, 1, 1, 32, 224)
    tensor = mesh.each(x, memory_config=by_width(4, 64))
    result = X.llama_reduce_scatter(tensor, tensor, 3, mesh.semaphore(), None, 1, mesh.device)
    assert_array_equal(mesh.stacked(result), scattered_in_rows(np.pad(x, [(0, 0)] * 4 + [(0, 32)])))
    assert result.memory_config().shard_spec.shape == [32, 32]


def test_a_flag_that_is_only_a_speed_hint_is_validated(mesh, whole):
    tensor = mesh.each(whole(8, 1, 1, 32, 256), memory_config=by_width(4, 64))
    with pytest.raises(TypeError, match="use_noc1_only must be bool"):
        X.llama_reduce_scatter(tensor, tensor, 3, mesh.semaphore(), None, 1, mesh.device, use_noc1_only="no")


def test_a_fused_norm_spans_its_group_and_leaves_the_sum_in_the_residual(mesh, whole):
    x, r, w = whole(8, 1, 1, 32, 64), whole(8, 1, 1, 32, 64), whole(8, 2, 32)
    residual = mesh.each(r, memory_config=by_width(2, 32))
    blocks = ttnn.LayerNormShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=(2, 1), subblock_w=1, block_h=1, block_w=1, inplace=False
    )
    result = ttnn.fused_rms_minimal(
        mesh.each(x, memory_config=by_width(2, 32)), blocks, 1, mesh.device,
        mesh.semaphore(), residual_input_tensor=residual, weight=mesh.rows(w), epsilon=0.5,
    )  # fmt: skip
    scale = (np.mean(joined_in_rows(x + r) ** 2, -1, keepdims=True) + 0.5) ** -0.5
    assert_allclose(mesh.stacked(result), (x + r) * scale * w.reshape(8, 1, 1, 1, 64), rtol=1e-5)
    assert_array_equal(mesh.stacked(residual), x + r)


def test_each_device_gets_the_heads_of_its_own_users(mesh, whole):
    x, semaphore = whole(8, 1, 1, 32, 128), mesh.semaphore()
    expected = np.split(scattered_in_rows(x, 2).reshape(8, 1, 8, 4, 32), [2, 3], 3)
    tiles, rows, offsets = mesh.each(x), mesh.rows(x), mesh.each([[[0]], [[8]], [[16]], [[24]]] * 2, ttnn.int32)
    _, *reduced = X.all_reduce_create_qkv_heads(
        tiles, tiles, offsets, 1, mesh.device, semaphore, 2, num_kv_heads=1, slice_size=8, final_memory_config=HEADS
    )
    scattered = X.llama_rs_create_heads(
        rows, rows, 3, semaphore, None, 1, mesh.device, LINEAR, num_heads=2, num_kv_heads=1, qkv_memory_config=HEADS
    )
    for first, second, heads in zip(reduced, scattered, expected, strict=True):
        assert_array_equal(mesh.stacked(first), heads)
        assert_array_equal(mesh.stacked(second)[:, :, :, : heads.shape[3]], heads)
    assert [each.memory_config().shard_spec.grid.bounding_box().start.y for each in reduced] == [0, 1, 2]


def test_gathered_users_get_their_heads_side_by_side(mesh, whole):
    x = whole(8, 1, 8, 5, 32)
    tensor = mesh.rows(x)
    result = X.all_gather_concat(tensor, tensor, 1, 1, mesh.device, mesh.semaphore(), 3, by_width(3, 32))
    assert_array_equal(mesh.stacked(result), joined_in_rows(x, 1)[:, :, :, :3].reshape(8, 1, 1, 32, 96))


def test_partial_attention_merges_on_the_root_into_the_whole_softmax(mesh, whole):
    scores, values = whole(8, 4, 2, 5), whole(8, 2, 5, 32)  # two heads, and five keys on each device
    peaks = scores.max(-1, keepdims=True)
    weights = np.exp(0.5 * (scores - peaks))
    partial = np.einsum("drhk,dhkv->drhv", weights, values), weights.sum(-1, keepdims=True), peaks
    inputs = [mesh.each(np.broadcast_to(each, (8, 4, 2, 32)).reshape(8, 4, 64)) for each in partial]
    result = mesh.stacked(ttnn.reduce_to_root(*inputs, (0, 1), scale_fp32=0.5)[0])
    softmax = np.exp(0.5 * scores) / np.exp(0.5 * scores).sum((0, 3), keepdims=True)
    assert_allclose(result[1], np.einsum("drhk,dhkv->rhv", softmax, values).reshape(4, 64), atol=1e-5)
    assert not result[[0, *range(2, 8)]].any()


def test_the_collectives_for_one_token_reach_the_devices_that_they_name(mesh):
    numbers = mesh.each(np.arange(8).reshape(8, 1, 1), memory_config=by_width(1, 32))
    total = X.deepseek_minimal_all_reduce(numbers, cluster_axis=0, residual_tensor=numbers)
    assert mesh.items(total) == [4, 7, 10, 13, 8, 11, 14, 17]
    assert (
        mesh.items(X.deepseek_minimal_broadcast(numbers, (1, 2), cluster_axis=0, secondary_cluster_axis=1)) == [6] * 8
    )
    X.deepseek_b1_reduce_to_one(numbers, (1, 1), (0, 1), LINEAR, output_tensor=total)
    assert mesh.items(total) == [4, 7, 10, 13, 8, 28, 14, 17]


@pytest.mark.parametrize(("mode", "numpy_mode"), [("zeros", "constant"), ("replicate", "edge")])
def test_halos_in_two_dimensions_are_windows_of_the_padded_image(mesh, whole, mode, numpy_mode):
    image = whole(1, 2, 6, 8, 4)
    parts = [image[:, :, row : row + 3, column : column + 2] for row in (0, 3) for column in (0, 2, 4, 6)]
    result = X.neighbor_pad_async(
        mesh.rows(parts), [2, 3], [1, 2], [1, 0], mode, [0, 1], [], [], logical_h=5, t_front_pad=1
    )
    image[:, :, 5:] = 0
    padded = np.pad(
        np.pad(image, [(0, 0), (0, 0), (1, 1), (2, 0), (0, 0)], numpy_mode), [(0, 0), (1, 0)] + [(0, 0)] * 3
    )
    windows = [padded[:, :, row : row + 5, column : column + 4] for row in (0, 3) for column in (0, 2, 4, 6)]
    assert_array_equal(mesh.stacked(result), windows)


def test_a_line_folded_into_a_mesh_lends_halos_along_one_of_its_axes(mesh):
    result = X.neighbor_pad_async(
        mesh.rows(np.arange(1, 9).reshape(8, 1, 1)), dim=0, padding_left=1, padding_right=0, padding_mode="zeros",
        cluster_axis=1, final_semaphore=None, barrier_semaphore=None, secondary_cluster_axis=0,
        secondary_mesh_shape=(2, 2),
    )  # fmt: skip
    assert mesh.stacked(result)[:, 0, 0].tolist() == [0, 0, 1, 2, 0, 0, 5, 6]


def test_a_slice_of_the_joined_rows_is_shared_out_again(mesh):
    result = X.slice_reshard_async(mesh.rows(np.arange(24).reshape(8, 3, 1)), 0, 1, 8, 1, None, None)
    assert mesh.stacked(result).reshape(2, 8).tolist() == [list(range(1, 9)), list(range(13, 21))]
