"""The other signatures that TT-NN gives an op, and the ways that its tests call a golden."""

import numpy as np
import pytest
import torch

import opreg
from opreg import ttnn
from opreg.errors import ArgumentTypeError, ContractError
from opreg.ops.rules.overloads import alias_keywords
from tests.samples import Maker

golden = ttnn.get_golden_function


def read(result):
    return [ttnn.to_torch(each).tolist() for each in (result if isinstance(result, list) else [result])]


@pytest.mark.parametrize(
    ("names", "tensors", "keywords"),
    [
        ("div divide div_no_nan floor_div", 1, {"value": 0.75}),
        ("fmod remainder", 1, {"scalar": 0.75}),
        ("maximum minimum rsub", 1, {"input_b": 0.75}),
        ("mac", 1, {"value1": 2.0, "value2": 3.0}),
        ("add_bw sub_bw mul_bw div_bw fmod_bw remainder_bw", 2, {"scalar": 0.75}),
        ("bias_gelu_bw", 2, {"bias": 0.75}),
        ("lerp_bw", 3, {"scalar": 0.75}),
    ],
)
def test_a_scalar_goes_by_its_overloads_keyword(device, names, tensors, keywords):
    make = Maker(device)
    operands = [make(33) for _ in range(tensors)]
    for op in (getattr(ttnn, name) for name in names.split()):
        assert read(op(*operands, **keywords, queue_id=0)) == read(op(*operands, *keywords.values()))
        assert read(op(*operands, **keywords)) == read(op(*operands, *keywords.values()))


def test_in_place_ops_take_input_a_and_input_b(device):
    x = Maker(device).of([1, 2])
    ttnn.mul_(input_a=x, input_b=3.0)
    assert read(x) == [[3, 6]]


def test_a_parameter_given_under_two_names_is_refused(device):
    x = Maker(device)(3)
    with pytest.raises(ArgumentTypeError, match=r"ttnn\.fmod: two of the keywords scalar, input_tensor_b"):
        ttnn.fmod(x, scalar=2.0, input_tensor_b=3.0)
    with pytest.raises(ArgumentTypeError, match=r"ttnn\.fmod: "):
        ttnn.fmod(x, 3.0, scalar=2.0)


@pytest.mark.parametrize("aliases", [{"dtype": "input_tensor_b"}, {"other": "nothing"}])
def test_an_alias_is_a_new_name_for_a_parameter(aliases):
    with pytest.raises(ContractError, match="an alias is a new name"):
        alias_keywords(ttnn.fmod, **aliases)


def test_a_traced_function_may_use_aliases_and_overloads(device):
    def function(x):
        return ttnn.abs(ttnn.complex_tensor(ttnn.fmod(x, scalar=4.0), ttnn.div(x, value=1.75)))

    assert read(opreg.compile(function)(Maker(device).of([7.0]))) == [[5]]


def complex_operands(device, count):
    generator = torch.Generator().manual_seed(0)
    values = [torch.randn(3, 33, dtype=torch.complex64, generator=generator) for _ in range(count)]
    parts = [[Maker(device).of(part.numpy(), ttnn.float32) for part in (z.real, z.imag)] for z in values]
    return values, [ttnn.complex_tensor(*each) for each in parts]


def test_abs_and_reciprocal_take_a_complex_tensor(device):
    (z,), (on_device,) = complex_operands(device, 1)
    torch.testing.assert_close(ttnn.to_torch(ttnn.abs(on_device)), z.abs())
    torch.testing.assert_close(torch.complex(*map(ttnn.to_torch, ttnn.reciprocal(input_tensor=on_device))), 1 / z)
    for name in ("abs", "reciprocal", "real", "imag", "angle", "conj"):
        torch.testing.assert_close(golden(getattr(ttnn, name))(z), getattr(torch, name)(z))


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [("add", 2, {"alpha": 2.5}), ("sub", 2, {"alpha": 2.5}), ("mul", 2, {}), ("div", 2, {}), ("reciprocal", 1, {}),
     ("abs", 1, {})],
)  # fmt: skip
def test_complex_gradients_and_their_goldens_match_autograd(device, name, count, options):
    (grad, *values), (device_grad, *operands) = complex_operands(device, count + 1)
    if name == "abs":
        grad, device_grad = grad.real, device_grad.real
    result = getattr(torch, name)(*(each.requires_grad_() for each in values), **options)
    gradients = list(torch.autograd.grad(result, values, grad))
    expected = [torch.cat([each.real, each.imag], -1) for each in gradients]
    op = getattr(ttnn, f"{name}_bw")
    computed = [torch.cat([*map(ttnn.to_torch, z)], -1) for z in op(device_grad, *operands, *options.values())]
    torch.testing.assert_close(computed, expected, rtol=1e-4, atol=1e-5)
    expected = gradients if name == "reciprocal" else expected
    torch.testing.assert_close(golden(op)(grad, *values, **options), expected, rtol=1e-4, atol=1e-5)


def test_goldens_of_integers_keep_every_bit():
    a, b = torch.tensor([2**31 - 1, -(2**30) - 1, 7], dtype=torch.int32), torch.tensor([3, -5, 9], dtype=torch.int32)
    for computed, expected in [
        (golden(ttnn.maximum)(a, b), torch.maximum(a, b)),
        (golden(ttnn.minimum)(a, b), torch.minimum(a, b)),
        (golden(ttnn.where)(b < 5, a, b), torch.where(b < 5, a, b)),
        (golden(ttnn.clamp)(a, 0, None), a.clamp(0)),
        (golden(ttnn.relu_min)(a, -3), a.clamp(-3)),
        (golden(ttnn.squared_difference)(a, b), (a - b).square()),
        (golden(ttnn.div)(a, b, "trunc"), a.div(b, rounding_mode="trunc")),
        (golden(ttnn.pow)(b, 3), b**3),
        (golden(ttnn.gt_)(a.clone(), b), (a > b).int()),
    ]:
        torch.testing.assert_close(computed, expected, rtol=0, atol=0)


def test_goldens_take_the_arguments_of_ttnns_goldens():
    x, ones = torch.tensor([-2.0, 1.0]), torch.ones(2)
    assert golden(ttnn.l1_loss)(x, ones, reduction="mean") == 1.5
    assert golden(ttnn.leaky_relu)(x).tolist() == pytest.approx([-0.02, 1])
    assert golden(ttnn.hardshrink_bw)(ones, x, alpha=1.5)[0].tolist() == [1, 0]
    assert golden(ttnn.div_bw)(ones, x, 2.0, value="trunc")[0].tolist() == [0, 0]


def test_the_digamma_golden_holds_far_below_zero():
    x = np.array([-7054.25, -0.5, -1e-9, 3.0])
    np.testing.assert_allclose(golden(ttnn.digamma)(x), torch.digamma(torch.from_numpy(x)), rtol=1e-6)


@pytest.mark.parametrize("name", ["elu", "celu", "leaky_relu"])
def test_a_golden_leaves_positive_values_alone_whatever_its_parameter(name):
    assert golden(getattr(ttnn, name))(torch.tensor([2.5]), float("inf")).item() == 2.5
