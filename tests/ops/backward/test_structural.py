import numpy as np
import pytest
import torch

from opreg import OpError, ttnn
from opreg.testing import assert_close
from tests.ops.backward.test_elementwise import autograd
from tests.samples import Maker


@pytest.mark.parametrize("width", [0, 33])
def test_concat_bw_splits_the_gradient(device, width):
    make = Maker(device)
    tensors = make(1, 2, 3, 5 + width), make(1, 2, 3, 5), make(1, 2, 3, width)
    expected = autograd(lambda a, b: torch.cat([a, b], -1), *(each.to_numpy() for each in tensors))
    assert_close(ttnn.concat_bw(*tensors, -1), expected)
    with pytest.raises(OpError, match=r"must differ only in dimension 1"):
        ttnn.concat_bw(*tensors, 1)


@pytest.mark.parametrize("counts", [(2, 1, 1), (1, 1, 1), (2, 3, 1, 2)])
def test_repeat_bw_sums_the_copies(device, counts):
    make = Maker(device)
    x = make(2, 3, 5)
    grad = make(*np.tile(x.to_numpy(), counts).shape)
    assert_close(ttnn.repeat_bw(grad, x, counts), autograd(lambda x: x.repeat(counts), grad.to_numpy(), x.to_numpy()))


@pytest.mark.parametrize(("dim", "shape"), [(None, ()), (2, (1, 1, 1, 3)), (-1, (1, 1, 3, 1)), (3, (1, 1, 3))])
def test_prod_bw_is_right_where_a_factor_is_zero(device, dim, shape):
    make = Maker(device)
    x, grad = make.of([[[[2, 0, 3], [1.5, 4, -1], [5, 2, 1]]]]), make(*shape)
    forward = torch.prod if dim is None else lambda x: x.prod(dim).reshape(shape)
    assert_close(ttnn.prod_bw(grad, x, dim=dim), autograd(forward, grad.to_numpy(), x.to_numpy()))


def test_embedding_bw_adds_up_repeated_rows(device):
    make = Maker(device)
    picks, table, grad = make.random.integers(0, 9, (2, 32)), make(10, 40), make(1, 1, 64, 40)
    (expected,) = autograd(lambda table: table[picks.ravel()], grad.to_numpy()[0, 0], table.to_numpy())
    assert_close(
        ttnn.embedding_bw(make.of(picks, ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT), table, grad), expected[None, None]
    )


def test_prod_bw_reads_only_the_first_column_of_a_full_gradient(device):
    make = Maker(device)
    (gradient,) = ttnn.prod_bw(make.of([[[[2, 0]]]]), make.of([[[[3, 5]]]]), dim=3)
    assert gradient.to_list() == [[[[10, 6]]]]
