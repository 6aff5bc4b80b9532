"""Every built-in op against the kinds of fault in the field reports, with its first sample as the starting point."""

import numpy as np
import pytest

from opreg import OpError, ttnn, view
from opreg.decorators import registry
from opreg.launch import map_tensors, tensors_in
from opreg.testing import assert_close
from tests.samples import Maker, all_samples

pytestmark = [
    pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""]),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]
SAMPLES = {name: samples[0] for name, samples in sorted(all_samples().items())}
READ_NO_VALUES = ["complex_tensor", "deallocate", "empty_like", "imag", "real"]


def arguments(name, device):
    args, kwargs = SAMPLES[name](Maker(device))
    return args, {key: value for key, value in kwargs.items() if not key.startswith("check_")}


def on_device(value):
    return [tensor for tensor in tensors_in(value) if tensor.device() is not None]


def call(name, change, args, kwargs):
    args, kwargs = map_tensors(lambda tensor: tensor if tensor.device() is None else change(tensor), (args, kwargs))
    return registry.find(name)(*args, **kwargs)


def test_views_give_what_their_sources_give(device):
    for name in SAMPLES:
        if registry.find(name).pure:
            direct, through_views = (call(name, change, *arguments(name, device)) for change in (lambda t: t, view))
            assert_close(tensors_in(through_views), tensors_in(direct), rtol=0, atol=0)


def test_views_of_freed_tensors_are_refused_at_the_call(device):
    def stale(tensor):
        alias = view(tensor)
        ttnn.deallocate(tensor)
        return alias

    accepted = []
    for name in SAMPLES:
        args, kwargs = arguments(name, device)
        if on_device((args, kwargs)):
            try:
                call(name, stale, args, kwargs)
            except OpError:
                continue
            accepted.append(name)
    assert accepted == [f"ttnn.{name}" for name in READ_NO_VALUES]


RESHAPES = {
    "no rows": lambda shape: (*shape[:-2], 0, *shape[-1:]),
    "no columns": lambda shape: (*shape[:-1], 0),
    "no batch": lambda shape: (0, *shape[1:]),
    "rank 0": lambda shape: (),
    "rank 1": lambda shape: shape[-1:],
    "rank 7": lambda shape: (1,) * (7 - len(shape)) + shape,
    "one element": lambda shape: (1,) * len(shape),
}


@pytest.mark.parametrize("lenient", [False, True], ids=["strict", "lenient"])
@pytest.mark.parametrize("reshape", RESHAPES)
@pytest.mark.filterwarnings("ignore::opreg.CardLimitWarning")
def test_empty_and_odd_rank_tensors_are_computed_or_refused_at_the_call(device, reshape, lenient):
    def odd(tensor):
        zeros = np.zeros(RESHAPES[reshape](tuple(tensor.shape)))
        return ttnn.from_torch(zeros, tensor.dtype, layout=tensor.layout, device=device)

    faults = []
    for name in sorted(SAMPLES.keys() - {"ttnn.sampling"}):  # it rightly fails on a `k` of zeros
        args, kwargs = arguments(name, device)
        try:
            with ttnn.manage_config("lenient", lenient):
                try:
                    call(name, odd, args, kwargs)
                except OpError:
                    pass
                finally:
                    ttnn.synchronize_device(device)
        except Exception as error:
            faults.append(f"{name}: {type(error).__name__}: {error}")
    assert not faults, "\n".join(faults)
