import numpy as np
import pytest

from opreg import OpError, ttnn
from opreg.launch import read
from tests.samples import Maker
from tests.samples.attention import RM, sharded, token


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
def test_updating_and_attending_never_copy_the_cache(device, dtype):
    t = Maker(device)
    cache, addresses = t(1, 1, 256, 32, dtype=dtype), set()
    for position in (253, 254, 255, 0):
        ttnn.update_cache(cache, t(1, 1, 1, 32), position)
        ttnn.experimental.paged_update_cache(cache, token(t, 1, 1), update_idxs=[position])
        ttnn.transformer.scaled_dot_product_attention_decode(t(1, 1, 1, 32), cache, cache, cur_pos=[position])
        addresses.add(read(cache).ctypes.data)
    assert len(addresses) == 1


def test_an_update_changes_one_token_and_not_an_earlier_copy(device):
    t = Maker(device)
    cache = t.of(np.zeros((1, 1, 3, 1)))
    before = ttnn.from_device(cache)
    ttnn.update_cache(cache, t.of([[[[7]]]]), 1)
    assert (before.to_numpy().ravel().tolist(), cache.to_numpy().ravel().tolist()) == ([0, 0, 0], [0, 7, 0])


@pytest.mark.parametrize("position", [-1, 64])
def test_an_update_outside_the_cache_is_refused_at_the_call(device, position):
    t = Maker(device)
    with pytest.raises(OpError, match="the cache has 64 tokens"):
        ttnn.update_cache(t(1, 1, 64, 32), t(1, 1, 1, 32), position)


def test_mesh_coords_limit_a_write_to_some_devices():
    with ttnn.manage_config("mesh_shape", (1, 2)):
        mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 2))
    try:
        t = Maker(mesh)
        cache = t.of(np.zeros((1, 1, 32, 32)))
        ttnn.experimental.paged_update_cache(
            cache, token(t, 1, 1), update_idxs=[3], mesh_coords={ttnn.MeshCoordinate(0, 1)}
        )
        assert [part.to_numpy().any() for part in ttnn.get_device_tensors(cache)] == [False, True]
        ttnn.experimental.paged_update_cache(cache, token(t, 1, 1), update_idxs=[4])
        assert [part.to_numpy().any(-1).sum() for part in ttnn.get_device_tensors(cache)] == [1, 2]
    finally:
        ttnn.close_mesh_device(mesh)


def test_a_fused_update_is_one_program_and_takes_row_major_heads(device):
    t = Maker(device)
    caches = [t.of(np.zeros((1, 2, 32, 128))) for _ in range(2)]
    keys, values = (t(1, 1, 8, 128, layout=RM, memory_config=sharded(1, [8, 128], first=core)) for core in range(2))
    device.enable_program_cache()
    device.clear_program_cache()
    ttnn.experimental.paged_fused_update_cache(caches[0], keys, caches[1], values, update_idxs=[5])
    assert device.num_program_cache_entries() == 1
    for cache, new in zip(caches, (keys, values), strict=True):
        np.testing.assert_array_equal(cache.to_numpy()[0, :, 5], new.to_numpy()[0, 0, :2])


def test_another_block_size_sees_the_same_tiles_in_the_same_order(device):
    t = Maker(device)
    cache, wide = t(1, 1, 64, 32), t(1, 1, 32, 64)
    ttnn.experimental.paged_fill_cache(cache, wide, t.of([[0]], ttnn.int32, RM), block_size=32)
    np.testing.assert_array_equal(cache.to_numpy(), np.concatenate(np.split(wide.to_numpy(), 2, 3), 2))


def test_loading_a_slice_validates_the_memory_config_that_it_does_not_use(device):
    cache = Maker(device)(1, 1, 32, 32)
    with pytest.raises(TypeError, match="memory_config must be MemoryConfig"):
        ttnn.experimental.nlp_kv_cache_load_slice(cache, seq_len_start=0, seq_len_end=32, memory_config="L1")
