"""Comparing the gradients of a function of tensors with those that PyTorch's autograd gives its twin."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
import torch

import opreg
from opreg import CardLimitWarning, ttnn

_SHARDS = ttnn.ShardSpec(ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (7, 0))]), [32, 32], ttnn.ShardOrientation.ROW_MAJOR)
in_each_form = pytest.mark.parametrize(
    "form",
    [
        {"dtype": ttnn.bfloat16, "exact": False},
        {"layout": ttnn.ROW_MAJOR_LAYOUT},
        {"memory_config": ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, _SHARDS)},
    ],
    ids=["bfloat16", "rows", "sharded"],
)


class Operand(NamedTuple):
    """Values, and how they go to the device. Only a `varying` one is differentiated by."""

    values: np.ndarray
    varying: bool = True
    dtype: object = None
    layout: object = None


class Case(NamedTuple):
    name: str
    ours: object
    theirs: object
    operands: tuple
    narrow: bool = False  # the op takes only bfloat16


def case(name, ours, theirs, *operands, narrow=False):
    """An operand may be given as a shape, for values around zero, or as a list of values."""
    return Case(name, ours, theirs or ours, operands, narrow)


def between(low, high, *shape, **options):
    return Operand(np.random.default_rng(shape).uniform(low, high, shape), **options)


def fixed(values, dtype=None, layout=None):
    return Operand(np.asarray(values), False, dtype, layout)


def indices(count, *shape, dtype=ttnn.uint32, layout=None):
    return fixed(np.random.default_rng(count).integers(0, count, shape), dtype, layout)


def chosen(cases, *names):
    by_name = {each.name: each for each in cases}
    return pytest.mark.parametrize("case", [by_name[name] for name in names], ids=names)


def _operand(place, given):
    if type(given) is tuple:
        return Operand(np.random.default_rng(place).standard_normal(given))
    return Operand(np.array(given, float)) if isinstance(given, list) else given


def _listed(result):
    return [each for each in result if each is not None] if isinstance(result, list | tuple) else [result]


def _floats(result):
    is_float = lambda x: x.is_floating_point() if torch.is_tensor(x) else x.dtype.is_float  # noqa: E731
    return list(filter(is_float, _listed(result)))


def _twin(tensor):
    values = tensor.to_numpy()
    return torch.tensor(values.astype(np.float64 if tensor.dtype.is_float else np.int64))


def assert_near(actual, expected, is_narrow, what):
    """bfloat16 is held to a few of its steps at the largest value, since its sums cancel."""
    expected = expected.detach().numpy()
    top = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    rtol, atol = (2**-6, 2**-6 * top) if is_narrow else (2e-5, 4e-6 * top + 1e-7)
    assert list(actual.shape) == list(expected.shape), what
    np.testing.assert_allclose(actual.to_numpy(), expected, rtol, atol, err_msg=what)


def pulled_back(function, cotangents):
    """The function from some primals to their cotangents."""
    return lambda *primals: opreg.vjp(lambda *given: _floats(function(*given)), *primals)[1](cotangents)


def _autograd(outputs, inputs, cotangents):
    pairs = [(y, g) for y, g in zip(outputs, cotangents, strict=True) if y.requires_grad]
    total = sum((y * g).sum() for y, g in pairs) + sum(x.sum() * 0 for x in map(torch.nan_to_num, inputs))
    return torch.autograd.grad(total, inputs, create_graph=True)


def compare(device, case, dtype=ttnn.float32, order=1, exact=True, **placement):
    """Check the values, then each order of gradient. A card must take every call."""
    dtype = ttnn.bfloat16 if case.narrow else dtype
    operands, is_narrow = [_operand(*each) for each in enumerate(case.operands)], dtype is not ttnn.float32

    def put(each):
        options = {"layout": ttnn.TILE_LAYOUT, **placement} | ({"layout": each.layout} if each.layout else {})
        return ttnn.from_torch(each.values, each.dtype or dtype, device=device, **options)

    tensors = list(map(put, operands))
    twins = [_twin(x).requires_grad_(each.varying) for x, each in zip(tensors, operands, strict=True)]
    primals, inputs = ([x for x, each in zip(xs, operands, strict=True) if each.varying] for xs in (tensors, twins))

    def function(*varying):
        given = list(varying)
        return case.ours(*(given.pop(0) if each.varying else x for x, each in zip(tensors, operands, strict=True)))

    with warnings.catch_warnings(), ttnn.manage_config("exact", exact):
        warnings.simplefilter("error", CardLimitWarning)
        results, expected = _floats(function(*primals)), _floats(case.theirs(*twins))
        expected = [y.reshape(tuple(ours.shape)) for y, ours in zip(expected, results, strict=True)]
        for step in range(order + 1):
            for place, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
                assert_near(ours, theirs, is_narrow, f"result {place} of order {step}")
            if step < order:
                seeds = [_operand(9 + step, tuple(y.shape)).values for y in results]
                seeds = [
                    ttnn.from_torch(seed, y.dtype, layout=ttnn.TILE_LAYOUT, device=device)
                    for seed, y in zip(seeds, results, strict=True)
                ]
                function, expected = pulled_back(function, seeds), _autograd(expected, inputs, map(_twin, seeds))
                results = function(*primals)
                assert [each.spec for each in results] == [each.spec for each in primals]
