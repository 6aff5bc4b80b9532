import numpy as np
import pytest

from opreg import OpError, ttnn
from opreg.launch import read
from tests.samples import Maker
from tests.samples.attention import token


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
