"""Ops run on mesh tensors with no code of their own."""

import itertools

import numpy as np
import pytest

import opreg
from opreg import (
    ContractError,
    OpError,
    Patch,
    Tensor,
    launch_op,
    pending,
    register_operation,
    register_operation_with_auto_launch_op,
    ttnn,
)
from opreg.decorators import registry
from opreg.launch import map_tensors, tensors_in, upload
from tests.samples import Maker, all_samples, host
from tests.samples import mesh as mesh_samples

SAMPLES = {name: calls for name, calls in all_samples().items() if name not in host.SAMPLES | mesh_samples.SAMPLES}
del SAMPLES["ttnn.experimental.dropout"]  # each device draws its own mask
for ring in "ring_joint_scaled_dot_product_attention", "exp_ring_joint_scaled_dot_product_attention", "ring_mla":
    del SAMPLES[f"ttnn.transformer.{ring}"]  # these gather keys from the other devices


@pytest.fixture(params=[False, True], ids=["worker", "synchronous"])
def either_mode(request):
    with ttnn.manage_config("synchronous", request.param):
        yield


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("mesh_device", [2], indirect=True, ids=[""])
@pytest.mark.parametrize("name", sorted(name for name in SAMPLES if registry.find(name).pure))
def test_each_device_gets_what_it_would_compute_alone(name, device, mesh_device):
    operation, sample = registry.find(name), SAMPLES[name][0]
    calls = [sample(Maker(device, seed)) for seed in (0, 1)]
    others = iter(tensors_in(calls[1]))

    def paired(first):
        second = next(others)
        if first.device() is None:
            return first
        return upload(ttnn.from_host_shards([first.cpu(), second.cpu()], (1, 2)), mesh_device, first.spec)

    def run(args, kwargs, place):
        args = [place if each is device else each for each in args]
        kwargs = {key: place if each is device else each for key, each in kwargs.items() if "check_" not in key}
        return [tensor for tensor in tensors_in(operation(*args, **kwargs)) if tensor.device() is not None]

    together = run(*map_tensors(paired, calls[0]), mesh_device)
    has_host_input = any(tensor.device() is None for tensor in tensors_in(calls[0]))
    for number, call in enumerate(calls[:1] if has_host_input else calls):
        for both, alone in zip(together, run(*call, device), strict=True):
            assert both.spec == alone.spec
            np.testing.assert_array_equal(both.buffer_on(number).to_numpy(), alone.to_numpy())


@pytest.mark.parametrize("known", [False, True], ids=["pending", "pending-with-spec"])
@pytest.mark.filterwarnings("ignore:.*of rank 2 or more")
def test_an_auto_launched_op_with_optional_outputs_runs_its_body_once(mesh, either_mode, known):
    runs = []

    def hook(grad: Tensor, x: Tensor, wanted: tuple[bool, ...]) -> list[Tensor | None]:
        return [pending(x.spec if known else None) if flag else None for flag in wanted]

    @register_operation_with_auto_launch_op("ttnn.my.grads", create_async_output_tensors=hook)
    def grads(grad: Tensor, x: Tensor, wanted: tuple[bool, ...]) -> list[Tensor | None]:
        runs.append(wanted)
        results = grad * x, grad + grad, ttnn.all_reduce(x, cluster_axis=1)
        return [result if flag else None for result, flag in zip(results, wanted, strict=True)]

    first, absent, total = grads(mesh.same(2), mesh.numbered(), (True, False, True))
    again, twice, _ = grads(mesh.same(3), first, (True, True, False))
    assert absent is None
    assert mesh.items(again + total) == [6 * number + (6, 22)[number // 4] for number in range(8)]
    assert (mesh.items(twice), len(runs)) == ([6] * 8, 2)
    del first, total, again, twice
    assert ttnn.get_memory_view(mesh.device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank == 0


@pytest.mark.parametrize("known", [False, True], ids=["pending", "pending-with-spec"])
def test_chained_bodies_stay_on_the_devices_of_their_input(mesh, known):
    @register_operation_with_auto_launch_op("ttnn.my.twice")
    def twice(x: Tensor) -> Tensor:
        return x + x

    def hook(x: Tensor, like: Tensor) -> Tensor:
        return pending(like.spec if known else None)

    @register_operation_with_auto_launch_op("ttnn.my.plus", create_async_output_tensors=hook)
    def plus(x: Tensor, like: Tensor) -> Tensor:
        return x + like

    one = mesh.same(1)
    assert mesh.items(plus(twice(mesh.numbered().buffer_on(5)), one) + one) == [12]


def test_a_body_cannot_narrow_an_output_whose_spec_was_promised(mesh):
    @register_operation_with_auto_launch_op("ttnn.my.last", create_async_output_tensors=lambda x: pending(x.spec))
    def last(x: Tensor) -> Tensor:
        return x.buffer_on(7) + 1

    with pytest.raises(ContractError, match=r"output slot 0 is on devices \(1, 3\)"):
        last(mesh.numbered()).cpu()


def test_a_kernel_with_absent_outputs_runs_per_device(mesh):
    tensor = mesh.numbered()
    low, absent, high = launch_op(lambda a: (a - 1, None, a + 1), [tensor], (tensor.spec, None, tensor.spec))
    assert (mesh.items(low), absent, mesh.items(high)) == (list(range(-1, 7)), None, list(range(1, 9)))


def test_a_patch_makes_a_replicated_tensor_differ_and_spares_its_old_readers(mesh):
    cache = ttnn.from_numpy(np.zeros(2, np.float32), layout=ttnn.TILE_LAYOUT, device=mesh.device)
    before = cache.cpu()
    for place in (0, 1):
        launch_op(lambda a, place=place: Patch(place, a[0] + place), [mesh.numbered()], cache.spec, out=cache)
    assert mesh.parts(cache) == [[number, number + 1] for number in range(8)]
    assert mesh.parts(before) == [[0, 0]] * 8


def test_a_view_made_before_a_sharded_write_sees_it(mesh):
    tensor = mesh.same(0)
    alias = ttnn.Tensor(tensor)
    ttnn.add(mesh.numbered(), 1, output_tensor=tensor)
    assert mesh.items(alias * 2) == list(range(2, 18, 2))


@pytest.mark.parametrize("auto", [False, True], ids=["plain", "auto-launched"])
@pytest.mark.filterwarnings("ignore:.*of rank 2 or more")
def test_a_kernel_that_fails_on_one_shard_names_the_device_and_hangs_no_collective(mesh, either_mode, auto):
    @(register_operation_with_auto_launch_op if auto else register_operation)("ttnn.my.picky")
    def picky(x: Tensor) -> Tensor:
        return launch_op(lambda a: a + 1 // int(a[0] - 6), [x], x.spec)

    tensor = mesh.numbered()
    with pytest.raises(OpError, match=r"ttnn.my.picky .* on device 6 at \(1, 2\): ZeroDivisionError"):
        ttnn.all_reduce(picky(tensor)).cpu()
    with pytest.raises(OpError, match=r"on device 6 at \(1, 2\)"):
        picky(mesh.same(6).buffer_on(6)).cpu()
    assert mesh.items(ttnn.all_reduce(tensor)) == [28] * 8


def counting(decorator=register_operation, **declared):
    """An op that adds the number of times that its kernel has run before."""
    runs = itertools.count()

    @decorator("ttnn.my.count", **declared)
    def count(x: Tensor, out: Tensor | None = None) -> Tensor:
        return launch_op(lambda a: a + next(runs), [x], x.spec, out=out)

    return count


@pytest.mark.parametrize("decorator", [register_operation, register_operation_with_auto_launch_op])
@pytest.mark.parametrize("pure", [False, True])
def test_devices_with_equal_inputs_share_a_run_only_if_the_op_is_pure(mesh, either_mode, decorator, pure):
    count = counting(decorator, pure=pure)
    assert mesh.items(count(mesh.same(0))) == ([0] * 8 if pure else list(range(8)))
    assert mesh.items(count(mesh.same(0), mesh.same(0))) == ([1] * 8 if pure else list(range(8, 16)))


def test_the_op_that_launches_a_kernel_decides_and_not_the_one_around_it(mesh):
    count = counting()

    @register_operation("ttnn.my.outer")
    def outer(x: Tensor) -> Tensor:
        return count(x) + ttnn.rand([1], mesh.device, dtype=ttnn.float32) * 0.5

    values = np.array(mesh.items(outer(mesh.same(0))))
    np.testing.assert_allclose(values - values[0], range(8), atol=1e-5)


def test_a_launch_outside_any_op_runs_on_each_device_even_with_no_input(mesh):
    runs = itertools.count()
    made = launch_op(lambda: np.full(1, next(runs)), [], mesh.same(0).spec, device=mesh.device)
    assert mesh.items(made) == list(range(8))


def test_a_compiled_function_runs_an_impure_kernel_on_each_device(mesh):
    count = counting()
    compiled = opreg.compile(lambda x: -count(x))
    for first in 0, 8:
        assert mesh.items(compiled(mesh.same(0))) == [-each for each in range(first, first + 8)]


def test_a_trace_runs_an_impure_kernel_on_each_device(mesh):
    count, x = counting(), mesh.same(0)
    assert mesh.items(count(-x) * 1) == list(range(8))
    trace = ttnn.begin_trace_capture(mesh.device)
    y = count(-x) * 1
    ttnn.end_trace_capture(mesh.device, trace)
    for first in 8, 16:
        ttnn.execute_trace(mesh.device, trace)
        assert mesh.items(y) == list(range(first, first + 8))


@pytest.mark.parametrize("shape", [(), (3,), (256, 256)])
def test_equal_results_of_separate_runs_share_an_array_again(mesh, shape):
    runs = []

    @register_operation("ttnn.my.look", pure=True)
    def look(x: Tensor) -> Tensor:
        return launch_op(lambda a: runs.append(a) or a, [x], x.spec)

    x = ttnn.ones(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, mesh.device)
    assert np.isnan(mesh.stacked(look(launch_op(lambda a: a * np.nan, [x], x.spec)))).all()
    assert len(runs) == 1
