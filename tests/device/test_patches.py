import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import ContractError, MeshKernel, OpError, Patch, launch_op, ttnn


def patch(tensor, *arguments):
    return launch_op(lambda: Patch(*arguments), [], tensor.spec, out=tensor)


def zeros(device, shape=(4, 6), dtype=ttnn.bfloat16):
    return ttnn.zeros(shape, dtype, ttnn.TILE_LAYOUT, device)


S = np.s_
INSIDE = [S[2:4], S[-4:], S[:-1], S[4:], S[2:2], S[1:5:2], S[::-1], S[3:-5:-1], S[..., :6], S[None, :4, 1:6], -1]
ACROSS = [
    S[3:5],
    S[-5:],
    S[: 10**9],
    S[0:5:2],
    S[4::-1],
    S[3:-6:-1],
    S[np.int64(3) : np.int64(5)],
    S[:, :7],
    S[..., 5:7],
]
OUTSIDE = [S[9:10], S[4:5], S[5:], S[:-5], S[-6:-4], S[5:3:-1], S[7:7], S[np.int64(4) : np.int64(5)], S[:, 6:7]]
OUTSIDE += [S[..., 6:7], S[None, 4:5], S[4:5, ...], S[[0, 1], 6:7], S[np.ones(4, bool), 6:7], S[True, 4:5], S[:9, 7:]]


@pytest.mark.parametrize("index", INSIDE + ACROSS, ids=str)
def test_an_index_that_has_a_place_for_the_values_means_what_it_does_in_numpy(device, index):
    counted = np.arange(24.0).reshape(4, 6)
    for values in 1.0, counted[index]:
        expected = np.zeros((4, 6))
        expected[index] = values
        np.testing.assert_array_equal(patch(zeros(device), index, values).to_numpy(), expected)


@pytest.mark.parametrize(("index", "values"), [(S[4:8], np.ones((0, 6))), (S[3:1], np.ones((0, 6))), (S[3:1], 1.0)])
def test_an_empty_range_may_be_given_nothing_or_be_filled(device, index, values):
    assert not patch(zeros(device), index, values).to_numpy().any()


@pytest.mark.parametrize("index", OUTSIDE, ids=str)
def test_a_slice_outside_the_tensor_is_refused(device, index):
    with pytest.raises(ContractError, match=r"of shape \[4, 6\], which reaches outside the tensor"):
        patch(zeros(device), index, 1.0).to_numpy()


@pytest.mark.parametrize("index", [S[-1:0], S[3:1], S[1:3:-1]], ids=str)
def test_a_slice_that_runs_the_wrong_way_is_refused(device, index):
    with pytest.raises(ContractError, match="ends before it starts"):
        patch(zeros(device), index, np.ones((1, 6))).to_numpy()


@given(st.integers(0, 8), st.integers(1, 8), st.integers(1, 3))
def test_a_slice_writes_every_row_that_it_is_given_or_is_refused(device, start, count, step):
    rows = range(start, start + count * step, step)
    written = patch(zeros(device, (8, 1)), slice(rows.start, rows.stop, step), np.ones((count, 1)))
    if rows[-1] < 8:
        assert np.flatnonzero(written.to_numpy()).tolist() == list(rows)
    else:
        with pytest.raises(ContractError, match=f"slice {start}:{rows.stop}:{step} on axis 0"):
            written.to_numpy()


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.float32])
@pytest.mark.parametrize("bad", [S[256:257], S[:, 256:272], 256, S[0, 256], S[[0, -257]], S[0, 0, 0:1]], ids=str)
def test_a_bad_patch_among_others_spoils_a_large_tensor_until_it_is_overwritten(device, dtype, bad):
    cache = patch(zeros(device, (256, 256), dtype), 0, 1.0, [Patch(1, 1.0, [Patch(bad, 1.0)])])
    for tensor in cache, patch(cache, 2, 1.0):
        with pytest.raises(OpError, match=r"outside the tensor|IndexError"):
            tensor.to_numpy()
    assert launch_op(lambda: np.ones((256, 256)), [], cache.spec, out=cache).to_numpy().all()


@pytest.mark.parametrize("mesh_device", [2], indirect=True)
def test_a_patch_that_is_outside_on_one_device_spoils_the_tensor_on_all(mesh_device):
    mapper = ttnn.ShardTensorToMesh(mesh_device, 0)
    starts = ttnn.from_torch(np.array([0, 4]), ttnn.int32, device=mesh_device, mesh_mapper=mapper)

    def kernel(start):
        return Patch(slice(start[0], start[0] + 1), 1.0)

    for each in kernel, MeshKernel(lambda shards: {at: kernel(start) for at, start in shards.items()}):
        cache = zeros(mesh_device)
        with pytest.raises(ContractError, match="slice 4:5 on axis 0"):
            launch_op(each, [starts], cache.spec, out=cache).buffer_on(0).to_numpy()


@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
def test_built_in_ops_leave_out_what_falls_in_the_padding(device):
    cache = zeros(device, (1, 1, 40, 32))
    ones = ttnn.ones_like(zeros(device, (1, 1, 32, 32)))

    def filled():
        return np.flatnonzero(cache.to_numpy()[0, 0, :, 0]).tolist()

    ttnn.fill_cache(cache, ones, 0, update_idx=32)
    assert filled() == list(range(32, 40))
    ttnn.kv_cache.zero_cache_range(cache, 32, 40)
    assert filled() == []
    ttnn.experimental.slice_write(ones, cache, [0, 0, 32, 0], [1, 1, 64, 32], [1, 1, 1, 1])
    assert filled() == list(range(32, 40))
