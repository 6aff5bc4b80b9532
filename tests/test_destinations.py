"""An op whose input has failed must not leave the tensor that it was to write looking sound."""

import contextlib

import pytest

import opreg
from opreg import OpError, ttnn
from opreg.decorators import registry
from opreg.launch import map_tensors
from tests.samples import Maker, all_samples

SAMPLES = all_samples()


def failing_op(promises_spec):
    def promise(x: opreg.Tensor) -> opreg.Tensor:
        return opreg.pending(x.spec) if promises_spec else opreg.pending()

    @opreg.register_operation_with_auto_launch_op("ttnn.tests.failing", create_async_output_tensors=promise)
    def failing(x: opreg.Tensor) -> opreg.Tensor:
        raise ValueError("boom")

    return failing


@pytest.mark.parametrize("promises_spec", [False, True])
@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
def test_every_op_with_a_failed_input_raises_or_spoils_its_destination(device, promises_spec):
    failing, tried, looked_sound = failing_op(promises_spec), set(), set()
    for name, sample in [(name, each) for name in SAMPLES if registry.find(name).writes for each in SAMPLES[name]]:
        operation, (args, kwargs) = registry.find(name), sample(Maker(device))
        kwargs = {key: each for key, each in kwargs.items() if not key.startswith("check_")}
        written, failed = operation.destinations(args, kwargs), []
        if not written:
            continue

        def fail_if_only_read(tensor, written=written, failed=failed):
            if tensor.device() is None or any(tensor is each for each in written):
                return tensor
            failed.append(failing(tensor))
            return failed[-1]

        args, kwargs = map_tensors(fail_if_only_read, (args, kwargs))
        if failed:
            tried.add(name)
            with contextlib.suppress(OpError):
                operation(*args, **kwargs)
                for each in written:
                    each.to_numpy()
                looked_sound.add(name)
            with contextlib.suppress(OpError):
                ttnn.synchronize_device(device)
    assert {"ttnn.assign", "ttnn.copy", "ttnn.to_memory_config", "ttnn.slice", "ttnn.reshard"} <= tried
    assert not looked_sound
