import pytest
import torch

from opreg import ttnn


def test_moreh_ops_import_without_their_prefix():
    from ttnn.operations.moreh import abs, layer_norm

    assert (abs, layer_norm) == (ttnn.moreh_abs_pow, ttnn.moreh_layer_norm)


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("relu", [0, 4]),
        (ttnn.UnaryOpType.SQUARE, [4, 16]),
        (ttnn.UnaryWithParam(ttnn.UnaryOpType.LEAKY_RELU, 0.5), [-1, 4]),
    ],
)
def test_an_activation_has_the_golden_of_its_op(activation, expected):
    from ttnn.operations.activations import get_golden_function_for_activation

    assert get_golden_function_for_activation(activation)(torch.tensor([-2.0, 4.0])).tolist() == expected


def test_a_backward_golden_takes_pytorch_tensors_and_options_by_position():
    grad, x = torch.ones(2), torch.tensor([-2.0, 4.0], requires_grad=True)
    (gradient,) = ttnn.get_golden_function(ttnn.leaky_relu_bw)(grad, x, 0.5)
    assert gradient.tolist() == [0.5, 1]
