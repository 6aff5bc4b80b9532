import pytest
import torch
import torch.nn.functional as F

from opreg import ttnn
from opreg.decorators import registry
from opreg.observe.golden_forms import FORMS

golden = ttnn.get_golden_function
X, Y, Z = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", FORMS)
def test_a_form_names_only_parameters_of_its_op(name):
    form = FORMS[name]
    named = {*form.order, *form.keywords.values(), *form.defaults, *filter(None, [form.like])}
    assert named <= set(registry.find(name).signature.parameters)


def test_rms_norm_takes_a_weight_or_an_epsilon_by_position():
    torch.testing.assert_close(golden(ttnn.rms_norm)(X, Y[0]), F.rms_norm(X, [4], Y[0], 1e-12))
    torch.testing.assert_close(golden(ttnn.rms_norm)(X, 0.5, Y[0]), F.rms_norm(X, [4], Y[0], 0.5))


def test_linear_takes_transposes_or_a_bias_by_position():
    torch.testing.assert_close(golden(ttnn.linear)(X, Y, False, True, bias=Z[0]), X @ Y.T + Z[0])
    torch.testing.assert_close(golden(ttnn.linear)(X, Y, Z[0]), X @ Y + Z[0])


def test_keywords_are_matched_by_name_in_any_order():
    torch.testing.assert_close(golden(ttnn.mul_bw)(b=Z, a=Y, grad=X), [X * Z, X * Y])
    torch.testing.assert_close(golden(ttnn.lerp)(input_tensor_c=Z, input_tensor_b=Y, input_tensor_a=X), X.lerp(Y, Z))
    scores = golden(ttnn.scale_mask_softmax)(X[None, None], attention_mask=Y[None, None, :1], scalar=0.5)
    torch.testing.assert_close(scores[0, 0], (X * 0.5 + Y[:1]).softmax(-1))


def test_none_stands_for_the_default():
    torch.testing.assert_close(golden(ttnn.round)(X, None), X.round())
    torch.testing.assert_close(golden(ttnn.softmax)(X, None), X.softmax(-1))


def test_conv2d_takes_its_arguments_by_position():
    image, weight, bias = X.reshape(1, 2, 2, 4), Y.reshape(4, 4, 1, 1), Z[:1, None, None]
    result = golden(ttnn.conv2d)(image, weight, 4, 4, 1, 2, 2, (1, 1), (1, 1), (0, 0), (1, 1), 1, bias)
    torch.testing.assert_close(result[0, 0], X @ Y.T + Z[0])


def test_an_in_place_golden_writes_into_its_first_tensor():
    target = X.clone().requires_grad_()
    assert golden(ttnn.gt_)(target, Y) is target
    assert torch.equal(target, (X > Y).float())


def test_results_have_the_form_that_ttnn_gives_them():
    narrow = X.bfloat16()
    assert golden(ttnn.mish)(narrow).dtype == torch.float32
    assert golden(ttnn.matmul)(narrow, Y).dtype == golden(ttnn.add)(narrow, torch.tensor(1.0)).dtype == torch.bfloat16
    assert golden(ttnn.outer)(X[None, None, :1], Y[None, None, :1]).shape == (4, 4)
    assert torch.equal(golden(ttnn.topk)(X, 2, -1).indices, X.topk(2).indices)
    assert torch.equal(golden(ttnn.nextafter)(narrow, -narrow), narrow.nextafter(-narrow))
    assert type(golden(ttnn.experimental.gelu_bw)(X, Y)) is list
    assert torch.equal(golden(ttnn.zeros)(input_shape=[2, 3]), torch.zeros(2, 3))


def test_host_ops_have_goldens():
    assert torch.equal(golden(ttnn.from_torch)(X, device=None), X)
    assert torch.equal(golden(ttnn.to_torch)(X[None, None], torch_rank=2), X)
    assert golden(ttnn.rand)([2, 3], low=2.0, high=3.0).min() >= 2
