import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import OpError, ttnn
from opreg.tensor.packed import turned
from tests.ops.movement.tensors import check, is_view, layouts, ramp, shapes


@given(shape=shapes(0, 5), layout=layouts, data=st.data())
def test_permute_matches_pytorch(device, shape, layout, data):
    values, x = ramp(device, *shape, layout=layout)
    order = data.draw(st.permutations(range(len(shape))))
    check(ttnn.permute(x, order), values.permute(order))


@pytest.mark.parametrize("dtype", [ttnn.float32, ttnn.int32, ttnn.uint16])
@pytest.mark.parametrize("dims", [(-1, -2), (0, 3), (1, 3), (1, 2), (2, 2)])
def test_a_large_transpose_matches_pytorch(device, dims, dtype):
    values, x = ramp(device, 3, 5, 37, 50, dtype=dtype)
    check(ttnn.transpose(x, *dims), values.transpose(*dims))


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (2, 8, 2, 8), (1, 67, 2, 131), (2, 17, 3, 33), (1, 500, 1, 300), (3, 0, 2, 5)]
)
def test_the_blocked_loop_matches_numpy(shape):
    source = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    out = np.zeros(source.swapaxes(1, 3).shape, np.uint32)
    turned(source, 1, out)
    np.testing.assert_array_equal(out, source.swapaxes(1, 3))


def test_an_identity_permute_is_a_view_unless_it_changes_memory(t):
    x = t(3, 33)
    moved = ttnn.permute(x, (0, 1), memory_config=ttnn.L1_MEMORY_CONFIG)
    assert is_view(ttnn.permute(x, (0, 1)), x)
    assert moved.is_allocated()


@pytest.mark.parametrize("dims", [(0,), (0, 0), (0, 2), (0, 1, 2)])
def test_permute_refuses_what_is_not_a_permutation(t, dims):
    with pytest.raises(OpError, match="dims"):
        ttnn.permute(t(3, 33), dims)
