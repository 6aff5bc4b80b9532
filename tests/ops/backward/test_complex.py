import pytest
import torch

from opreg import OpError, ttnn
from opreg.testing import assert_close
from tests.ops.backward.test_elementwise import autograd
from tests.samples import Maker


@pytest.mark.parametrize("name", ["real", "imag", "angle"])
def test_gradients_of_real_results_match_autograd(device, name):
    make = Maker(device)
    grad, x, y = make(4), make.of([0, 1, -2, 0]), make.of([0, 3, 0.5, -1])
    expected = autograd(lambda x, y: getattr(torch, name)(torch.complex(x, y)), *(t.to_numpy() for t in (grad, x, y)))
    assert_close(getattr(ttnn, f"{name}_bw")(grad, ttnn.complex_tensor(x, y)), [expected])


@pytest.mark.parametrize(("name", "forward"), [("conj", lambda x, y: torch.complex(x, -y)), ("polar", torch.polar)])
def test_gradients_of_complex_results_match_autograd(device, name, forward):
    make = Maker(device)
    grad, z = (ttnn.complex_tensor(make(33, low=0.1), make(33)) for _ in range(2))
    pairs = torch.stack([ttnn.to_torch(part, torch.float32) for part in grad], -1).numpy()
    expected = autograd(lambda x, y: torch.view_as_real(forward(x, y)), pairs, *(part.to_numpy() for part in z))
    assert_close(getattr(ttnn, f"{name}_bw")(grad, z), [expected])


def test_a_real_input_is_refused(device):
    x = Maker(device)(3)
    with pytest.raises(OpError, match="input_tensor must come from"):
        ttnn.angle_bw(x, x)
