"""An op whose input has failed must not leave the tensor that it was to write looking sound."""

import contextlib
import itertools

import pytest

import opreg
from opreg import OpError, ttnn
from opreg.decorators import registry
from opreg.launch import map_tensors
from tests.samples import Maker, all_samples

WRITERS = [(op, each) for name, calls in all_samples().items() if (op := registry.find(name)).writes for each in calls]


def arguments(sample, device):
    args, kwargs = sample(Maker(device))
    return args, {key: each for key, each in kwargs.items() if not key.startswith("check_")}


def overwritten(operation, args, kwargs):
    """For each tensor that the call may write to, whether it does."""
    tensors = operation.destinations(args, kwargs)
    before = [each.to_numpy().tobytes() for each in tensors]
    if tensors:
        operation(*args, **kwargs)
    return [each.is_allocated() and each.to_numpy().tobytes() != old for each, old in zip(tensors, before, strict=True)]


def leaves_one_sound(operation, args, kwargs, is_written, failing):
    """Whether a tensor that the call writes can still be read, when all those that it only reads have failed."""
    written, failed = list(itertools.compress(operation.destinations(args, kwargs), is_written)), []

    def fail(tensor):
        if tensor.device() is None or any(tensor is each for each in written):
            return tensor
        failed.append(tensor)
        return failing(tensor)

    args, kwargs = map_tensors(fail, (args, kwargs))
    try:
        operation(*args, **kwargs)
    except OpError:
        return False
    for tensor in written:
        with contextlib.suppress(OpError):
            tensor.to_numpy()
            return bool(failed)
    return False


@pytest.mark.parametrize("has_spec", [False, True])
@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
def test_every_op_with_a_failed_input_raises_or_spoils_its_destination(device, has_spec):
    def promise(x: opreg.Tensor) -> opreg.Tensor:
        return opreg.pending(x.spec if has_spec else None)

    @opreg.register_operation_with_auto_launch_op("ttnn.my.failing", create_async_output_tensors=promise)
    def failing(x: opreg.Tensor) -> opreg.Tensor:
        raise ValueError("boom")

    tried = set()
    for operation, sample in WRITERS:
        if any(is_written := overwritten(operation, *arguments(sample, device))):
            tried.add(operation.name)
            assert not leaves_one_sound(operation, *arguments(sample, device), is_written, failing), operation.name
            with contextlib.suppress(OpError):
                ttnn.synchronize_device(device)
    assert {"ttnn.assign", "ttnn.copy", "ttnn.to_memory_config", "ttnn.slice", "ttnn.reshard"} <= tried
