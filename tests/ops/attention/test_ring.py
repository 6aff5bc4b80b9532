import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as reference

from opreg import ttnn
from opreg.testing import assert_close
from tests.samples import Maker
from tests.samples.attention import RM, ints, ring

pytestmark = pytest.mark.parametrize("mesh_device", [(2, 2)], indirect=True, ids=[""])
EXACT = {"compute_kernel_config": ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)}


def drawn(*lengths, size=32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(1, 2, length, size, generator=generator).bfloat16().float() for length in lengths]


def divided(mesh, values, dims=(1, 2), **options):
    """Heads among the mesh's rows, and tokens among its columns."""
    return Maker(mesh).of(values, mesh_mapper=ttnn.ShardTensor2dMesh(mesh, (2, 2), dims), **options)


def whole(tensor, dims=(1, 2)):
    return ttnn.to_torch(tensor, mesh_composer=ttnn.ConcatMesh2dToTensor(tensor.device(), (2, 2), dims))


def tiles(values, order):
    return torch.cat([values.split(32, 2)[each] for each in order], 2)


def attend(mesh, operands, joint=(), **keywords):
    shape = 1, 1, operands[1].shape[2], 32
    keywords = ring(Maker(mesh), k=shape, v=shape) | EXACT | keywords
    return ttnn.transformer.ring_joint_scaled_dot_product_attention(
        *(divided(mesh, each) for each in operands),
        *joint,
        joint_strategy="rear",
        ccl_core_grid_offset=(0, 7),
        **keywords,
    )


@pytest.mark.parametrize("is_joint_divided", [False, True])
def test_each_query_sees_the_logical_keys_of_the_whole_ring_and_the_joint_ones(mesh_device, is_joint_divided):
    *main, q, k, v = drawn(64, 64, 64, 6, 6, 6)
    joint = [divided(mesh_device, each, (1, 2 if is_joint_divided else None)) for each in (q, k, v)]
    first, second, _ = attend(mesh_device, main, joint, logical_n=50, logical_l=6)
    keys, values = torch.cat([main[1][:, :, :50], k], 2), torch.cat([main[2][:, :, :50], v], 2)
    assert_close(whole(first), reference(main[0], keys, values), atol=0.005)
    assert_close(whole(second)[:, :, :6], reference(q, keys, values), atol=0.005)


@pytest.mark.parametrize(("is_balanced", "order"), [(False, [0, 1, 2, 3]), (True, [0, 3, 1, 2])])
def test_causal_attention_follows_the_order_in_which_tokens_were_dealt(mesh_device, is_balanced, order):
    operands = drawn(128, 128, 128)
    dealt = [tiles(each, order) for each in operands]
    result, _, _ = attend(mesh_device, dealt, logical_n=128, is_causal=True, is_balanced=is_balanced)
    assert_close(whole(result), tiles(reference(*operands, is_causal=True), order), atol=0.005)


@pytest.mark.parametrize(("start", "asked"), [(None, [2, 3]), (32, [2, 1]), ("in a tensor", [2, 1])])
def test_a_chunk_sees_the_cache_up_to_itself(mesh_device, start, asked):
    (q, k, v), t = drawn(192, 192, 192), Maker(mesh_device)
    where = {"kv_actual_isl": start, "logical_n": 32 * max(asked) + 32}
    if start == "in a tensor":
        where = {"slot_id": ints(t, [0]), "kv_actual_isl_tensor": ints(t, [32]), "logical_n": 192}
    caches = [tiles(each, [0, 2, 4, 1, 3, 5]) for each in (k, v)]
    result, _, _ = attend(mesh_device, [tiles(q, asked), *caches], is_causal=True, **where)
    assert_close(whole(result), tiles(reference(q, k, v, is_causal=True), asked), atol=0.005)


def test_a_circular_cache_holds_the_latest_chunks(mesh_device):
    q, k, v = drawn(192, 192, 192)
    operands = tiles(q, [4, 5]), tiles(k, [4, 2, 5, 3]), tiles(v, [4, 2, 5, 3])
    where = {"logical_n": 192, "kv_actual_isl": 128, "sliding_window_size": 40, "circular_kv_cache": True}
    expected = reference(q, k, v, torch.ones(192, 192, dtype=torch.bool).tril().triu(-39))
    assert_close(whole(attend(mesh_device, operands, is_causal=True, **where)[0]), expected[:, :, 128:], atol=0.005)


def test_latent_keys_may_be_divided_among_more_devices_than_the_queries(mesh_device):
    (q, kv), t = drawn(256, 256, size=64), Maker(mesh_device)
    cache = t.of(tiles(kv[:, :1], [0, 4, 1, 5, 2, 6, 3, 7]), mesh_mapper=ttnn.ShardTensorToMesh(mesh_device, 2))
    result, _ = ttnn.transformer.ring_mla(
        divided(mesh_device, q[:, :, 128:], (2, 1)), cache, head_dim_v=32, logical_n=256, ccl_core_grid_offset=(0, 7),
        **ring(t, None, kv=(1, 1, 256, 64)), **EXACT,
    )  # fmt: skip
    expected = reference(q, kv[:, :1], kv[:, :1, :, :32], is_causal=True, enable_gqa=True)
    assert_close(whole(result, (2, 1)), expected[:, :, 128:], atol=0.005)


def test_a_device_takes_its_share_of_the_queries_from_both_ends(mesh_device):
    operands = drawn(128, 128, 128)
    given = [divided(mesh_device, each, (None, 1)) for each in operands]
    result = ttnn.transformer.ring_distributed_scaled_dot_product_attention(*given, 2, **EXACT)
    assert_close(whole(result, (2, 1)), tiles(reference(*operands, is_causal=True), [0, 3, 1, 2]), atol=0.005)


def test_listed_blocks_are_found_in_a_cache_that_was_dealt_in_runs(mesh_device):
    (q, k, v), t = drawn(128, 128, 128), Maker(mesh_device)
    caches = [t.of(tiles(each, [0, 2, 1, 3])) for each in (k, v)]
    result = ttnn.transformer.sparse_sdpa_msa(
        divided(mesh_device, q[:, :, 64:], (None, 2), layout=RM), *caches, ints(t, np.tile([3, 1, 2], (1, 2, 32, 1))),
        block_size=32, chunk_start_idx=64, cluster_axis=1, block_cyclic_sp_axis=1, block_cyclic_chunk_local=32, **EXACT,
    )  # fmt: skip
    expected = reference(q[:, :, 32:], k[:, :, 32:], v[:, :, 32:], is_causal=True)
    assert_close(whole(result, (0, 2))[:1], expected[:, :, 32:], atol=0.005)
