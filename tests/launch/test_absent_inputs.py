"""An input that is `None` reaches every kind of kernel, in its place, however the op is run."""

import numpy as np
import pytest

import opreg
from opreg import ContractError, MeshKernel, Tensor, launch_op, ttnn
from opreg.tiles import CircularBuffer, TileProgram


def formula(scale, x, bias):
    return x * (1 if scale is None else scale) + (0 if bias is None else bias)


def across_devices(*operands):
    return {at: formula(*(each and each[at] for each in operands)) for at in operands[1]}


async def reader(core):
    await core["out"].push(formula(*(grid and core.read(place, 0) for place, grid in enumerate(core.inputs))))


async def writer(core):
    core.write(0, 0, await core["out"].pop())


def tiled(reader):
    return TileProgram(reader, None, writer, work=1, buffers={"out": CircularBuffer(1, ttnn.bfloat16)})


def full(device, value):
    return ttnn.full([1, 1], value, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)


@pytest.fixture(params=[formula, MeshKernel(across_devices), tiled(reader)], ids=["arrays", "mesh", "tiles"])
def affine(request):
    def gradient(grad: Tensor, scale: Tensor | None, x: Tensor, bias: Tensor | None) -> list[Tensor | None]:
        return [None, launch_op(request.param, [scale, grad, None], x.spec), grad]

    @opreg.register_operation("ttnn.my.affine", golden=formula, pure=True, vjp=gradient)
    def affine(scale: Tensor | None, x: Tensor, bias: Tensor | None) -> Tensor:
        return launch_op(request.param, [scale, x, bias], x.spec)

    return affine


@pytest.mark.parametrize("mesh_device", [1, 2], indirect=True)
@pytest.mark.parametrize(("scale", "bias", "expected"), [(None, None, 3), (2, None, 6), (None, 5, 8)])
def test_eagerly_and_in_graphs_traces_and_gradients(mesh_device, affine, scale, bias, expected):
    def value(tensor):
        return tensor.buffer_on(mesh_device.get_num_devices() - 1).item()

    operands = [each and full(mesh_device, each) for each in (scale, 3, bias)]
    compiled = opreg.compile(affine)
    assert [value(run(*operands)) for run in (affine, compiled, compiled)] == [expected] * 3
    assert value(opreg.grad(affine, argnums=1)(*operands)) == (scale or 1)
    trace = ttnn.begin_trace_capture(mesh_device)
    result = affine(*operands)
    ttnn.end_trace_capture(mesh_device, trace)
    ttnn.execute_trace(mesh_device, trace)
    assert value(result) == expected


@pytest.mark.parametrize("setting", ["card_arithmetic", "enable_comparison_mode", "synchronous"])
def test_under_each_setting(device, affine, setting):
    with ttnn.manage_config(setting, True):
        assert affine(None, full(device, 3), None).item() == 3


def test_with_a_tensor_to_write_into_or_with_no_other_input(device):
    out = full(device, 0)
    for kernel in formula, tiled(reader):
        assert launch_op(kernel, [None, full(device, 3), out], out.spec, out=out) is out
    assert out.item() == 6
    assert launch_op(lambda a: np.full((1, 1), a is None), [None], out.spec, device=device).item() == 1


def test_a_tile_of_an_absent_input_is_refused(device):
    async def reads_the_first(core):
        core.read(0, 0)

    x = full(device, 1)
    with pytest.raises(ContractError, match="input 0 is None in this call"):
        launch_op(tiled(reads_the_first), [None, x], x.spec).item()
