import threading

import numpy as np
import pytest
import torch

from opreg import ContractError, OpError, Patch, Tensor, launch_op, register_operation, ttnn, view


def test_a_call_returns_before_its_kernel_runs_on_the_worker(kit):
    x, seen = kit.full(1), []
    kit.hold()
    y = launch_op(lambda a: seen.append(threading.current_thread()) or a + 1, [x], x.spec)
    assert seen == [] and y.shape == [32, 32]
    kit.gate.set()
    assert kit.value(y) == 2
    assert seen[0] is not threading.current_thread()


def test_synchronous_mode_runs_on_the_callers_thread_after_queued_work(kit):
    x, seen = kit.plus(kit.full(1), kit.full(1)), []
    with ttnn.manage_config("synchronous", True):
        launch_op(lambda a: seen.append((threading.current_thread(), a[0, 0])) or a, [x], x.spec)
    assert seen == [(threading.current_thread(), 2)]


def test_kernels_get_read_only_float32_of_the_logical_shape(kit):
    x, seen = kit.full(1, (3, 5)), []
    launch_op(lambda a: seen.append((a.shape, a.dtype, a.flags.writeable)) or a, [x], x.spec).to_numpy()
    assert seen == [((3, 5), np.float32, False)]


@pytest.mark.parametrize("make", [lambda v: v, lambda v: v.astype(np.float32), lambda v: np.asfortranarray(v)])
def test_results_are_rounded_to_the_output_dtype(kit, make):
    values = np.random.default_rng(0).standard_normal((5, 7)).astype(np.float32).astype(np.float64)
    x = kit.full(0, (5, 7))
    got = launch_op(lambda a: make(values), [x], x.spec)
    assert torch.equal(ttnn.to_torch(got), torch.tensor(values).bfloat16())


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
@pytest.mark.parametrize(
    "part", [lambda kept: kept, lambda kept: kept[:], lambda kept: np.broadcast_to(kept, (32, 32))]
)
def test_an_array_that_the_kernel_keeps_is_neither_changed_nor_shared(kit, dtype, part):
    kept, x = np.full((32, 32), 1.001, np.float32), kit.full(0)
    y = launch_op(lambda a: part(kept), [x], x.spec.replace(dtype=dtype))
    before = kit.value(y)
    assert kept[0, 0] == np.float32(1.001)
    kept[:] = 7
    assert kit.value(y) == before


@pytest.mark.parametrize("form", [tuple, list])
def test_the_result_has_the_form_of_the_specs(kit, form):
    x = kit.full(3)
    result = launch_op(lambda a: (a, None, -a), [x], form([x.spec, None, x.spec]))
    assert type(result) is form and result[1] is None
    assert (kit.value(result[0]), kit.value(result[2])) == (3, -3)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a: (a[:2], None), r"shape \[2, 32\] for output 0"),
        (lambda a: (a,), "must return 2 results"),
        (lambda a: (None, None), "must return an array for output 0"),
        (lambda a: (a, a), "output 1, whose spec is None"),
        (lambda a: (Patch(0, 1.0), None), "only for a tensor given as `out`"),
    ],
)
def test_a_kernel_that_disagrees_with_its_specs_breaks_the_contract(kit, kernel, message):
    x = kit.full(1)
    y, _ = launch_op(kernel, [x], (x.spec, None))
    with pytest.raises(ContractError, match=message):
        y.to_numpy()


def test_a_call_keeps_its_inputs_as_they_were(kit):
    @register_operation("ttnn.my.scale")
    def scale(x: Tensor, by: list[float], offsets: np.ndarray) -> Tensor:
        return launch_op(lambda a: a * by[0] + offsets[0], [x], x.spec)

    x, other, by, offsets = kit.full(2), kit.full(50), [3.0], np.ones(1)
    kit.hold()
    y = scale(x, by, offsets)
    by[0] = offsets[0] = 0
    kit.plus(other, other, out=x)
    ttnn.deallocate(x)
    kit.gate.set()
    assert kit.value(y) == 7


def test_a_view_sees_writes_to_its_source_and_the_reverse(kit):
    x, ones = kit.full(1, (2, 32, 32)), kit.full(1, (64, 32))
    flat = view(x, ones.spec)
    kit.plus(flat, ones, out=flat)
    assert kit.value(x) == 2
    kit.plus(x, x, out=x)
    assert kit.value(flat) == 4 and flat.buffer_address() == x.buffer_address()


def test_a_view_must_keep_the_elements(kit):
    x = kit.full(1)
    with pytest.raises(OpError, match="number of elements"):
        view(x, x.spec.replace(shape=(32, 64)))
    with pytest.raises(OpError, match="fit in the memory"):
        view(x, x.spec.replace(shape=(1024, 1)))


def test_a_patch_changes_a_part_in_place_but_never_what_was_read_before(kit):
    cache, places = kit.full(0), []

    def write_row(row):
        launch_op(lambda: Patch(row, 1.001), [], cache.spec, out=cache)
        launch_op(lambda a: places.append(a.ctypes.data) or [], [cache], [])

    write_row(0), write_row(1)
    snapshot = ttnn.from_device(cache)
    write_row(2)
    assert cache.to_numpy().sum(1).tolist() == [32] * 3 + [0] * 29
    assert snapshot.to_numpy().sum() == 64
    assert places[0] == places[1] != places[2]


def test_a_patch_of_part_of_a_block_float_row_rounds_the_whole_block(device):
    cache = ttnn.from_torch(np.full((1, 32), 0.5), ttnn.bfloat4_b, device=device)
    launch_op(lambda: Patch((0, 0), 64.0), [], cache.spec, out=cache)
    assert cache.to_list() == [[64] + [0] * 15 + [0.5] * 16]


def test_bad_operands_are_refused_at_the_call(kit):
    x, host, other = kit.full(1), ttnn.from_torch(np.ones((32, 32))), ttnn.open_device(device_id=1)
    with pytest.raises(OpError, match=r"ttnn.kit.plus: tensor operand 1 .* is a host tensor"):
        kit.plus(x, host)
    with pytest.raises(OpError, match="buffer on device 1, and the call runs on device 0"):
        kit.plus(x, ttnn.to_device(host, other))
    with pytest.raises(TypeError, match=r"a must be ttnn.Tensor, got torch.Tensor"):
        kit.plus(torch.ones(3), x)
    with pytest.raises(OpError, match=r"the output tensor is \[64, 32\]"):
        kit.plus(x, x, out=kit.full(0, (64, 32)))
    with pytest.raises(OpError, match="unexpected keyword argument 'otu'"):
        kit.plus(x, x, otu=x)
    ttnn.close_device(other)
