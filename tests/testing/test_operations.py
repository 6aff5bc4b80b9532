import dataclasses
import itertools
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opreg import (
    ContractError,
    OpError,
    Plan,
    Tensor,
    launch_op,
    launch_plan,
    pending,
    register_operation,
    register_operation_with_auto_launch_op,
    ttnn,
)
from opreg.graph.tracer import is_tracing
from opreg.launch import exits
from opreg.testing import check_operation
from tests.samples import Maker


def negate(x, **options):
    return launch_op(np.negative, [x], x.spec, **options)


def plain(body, name="ttnn.my.op", **options):
    @register_operation(name, **({"golden": np.negative} | options))
    def op(x: Tensor) -> Tensor:
        return body(x)

    return op


def hooked(hook, body):
    @register_operation_with_auto_launch_op("ttnn.my.op", create_async_output_tensors=hook, golden=lambda x: [-x, None])
    def op(x: Tensor) -> list[Tensor | None]:
        return body(x)

    return op


def test_sound_ops_pass_and_the_callers_tensors_are_untouched(device):
    x = Maker(device).of([1, 2])
    check_operation(hooked(lambda x: [pending(x.spec), None], lambda x: [negate(x), None]), x)
    check_operation(plain(lambda x: negate(x, out=x), "ttnn.my.negate_"), x=x)
    assert x.to_list() == [1, 2]


kept, counter = [], itertools.count()

FAULTS = {
    "strays from the golden": lambda x: launch_op(np.abs, [x], x.spec),
    "an input was changed: x: .* differ": lambda x: ttnn.clone(negate(x, out=x)),
    "an input was changed: .* deallocated": lambda x: (negate(x), ttnn.deallocate(x))[0],
    "device memory was leaked": lambda x: kept.append(negate(x)) or negate(x),
    "the synchronous result differs": lambda x: ttnn.add(x, next(counter) % 2),
    "values that its dtype does not": lambda x: launch_op(lambda a: a * -1.0001, [x], x.spec, rounded=True),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(device, message):
    with pytest.raises(AssertionError, match=f"ttnn.my.op: .*{message}"):
        check_operation(plain(FAULTS[message]), Maker(device)(3, 33))


def test_an_input_that_is_overwritten_and_returned_is_a_change_unless_it_was_given_for_that(device):
    @register_operation("ttnn.my.into", golden=np.negative, pure=True)
    def into(x: Tensor, *, output_tensor: Tensor | None = None) -> Tensor:
        return negate(x, out=output_tensor)

    t = Maker(device)
    check_operation(into, t(3), output_tensor=t(3))
    with pytest.raises(AssertionError, match="an input was changed"):
        check_operation(plain(lambda x: negate(x, out=x)), t(3))


@pytest.mark.parametrize(
    "hook",
    [
        lambda x: [pending(), pending()],
        lambda x: [pending()],
        lambda x: [pending(x.spec.replace(dtype=ttnn.float32)), None],
    ],
)
def test_a_hook_that_disagrees_with_the_body_is_a_contract_error(device, hook):
    with pytest.raises(ContractError, match="its hook promised"):
        check_operation(hooked(hook, lambda x: [negate(x), None]), Maker(device)(3))


def test_tolerances_can_be_widened(device):
    check_operation(plain(lambda x: ttnn.multiply(x, -1.1)), Maker(device)(3, 33), check_rtol=0.2)


def test_only_an_op_can_be_checked():
    with pytest.raises(TypeError, match="takes a registered op"):
        check_operation(negate)


def any_op(body, register=register_operation, **options):
    @register("ttnn.my.op", **options)
    def op(x: Tensor, option: object = 2.0) -> Tensor:
        return body(x, option)

    return op


@dataclasses.dataclass
class Record:
    scale: float = 2.0


class Settings:
    def __init__(self):
        self.scale = 2.0


def unlocks(x, _):
    def kernel(a):
        a.setflags(write=True)
        a *= 1
        return -a

    return launch_op(kernel, [x], x.spec)


def reuses_a_buffer(x, _):
    factor = np.ones(1)
    first = launch_op(lambda a: a * factor, [x], x.spec)
    factor += 1
    return launch_op(lambda a: a * factor, [first], x.spec)


def reuses_a_buffer_after_a_wait(x, _):
    ttnn.synchronize_device(x.device())
    return reuses_a_buffer(x, _)


def reuses_a_buffer_in_brief_kernels(x, _):
    factor = np.ones(1, np.float32)
    result = launch_plan(Plan(x.spec, lambda a: a * factor, "map", brief=True), [x])
    factor += 1
    return result


shared = {}


def passes_a_global(x, scale):
    shared["scale"] = scale
    return launch_op(lambda a: a * shared["scale"], [x], x.spec)


def seeded(x, _):
    random = np.random.default_rng(0)
    return launch_op(lambda a: a + random.normal(size=a.shape), [x], x.spec)


def runs_once(x, _):
    scales = [2.0]
    return launch_op(lambda a: a * scales.pop(), [x], x.spec)


def accumulates(x, _):
    total = np.zeros(x.spec.dims)
    return launch_op(lambda a: np.add(total, a, out=total), [x], x.spec)


def by_first_shard(x, _):
    return x * float(ttnn.get_device_tensors(x)[0].to_numpy().flat[0])


def waits_for_its_kernel(x, _):
    done, found = threading.Event(), []
    launch_op(lambda a: (found.append(int((a > 0).sum())), done.set(), a)[-1], [x], x.spec)
    if not ttnn.CONFIG.compute or is_tracing():
        raise ValueError("there is nothing to wait for")
    done.wait()
    return x * found[0]


def reads_on_a_thread(x, _):
    with ThreadPoolExecutor(1) as pool:
        return x * float(pool.submit(x.to_numpy).result().max())


def counts_in_its_argument(x, record):
    record.scale += 1
    return x * record.scale


def only_alone(x, _):
    if x.device().get_num_devices() > 1:
        raise OpError("it takes one device")
    return -x


def reads(x, _):
    return x * float(x.to_numpy().max())


def reads_on_the_worker(x, option):
    return launch_plan(Plan(x.spec, lambda option, a: a * option.scale), [x], args=[option])


PURE, AUTO = {"pure": True}, {"register": register_operation_with_auto_launch_op}
TIMING, GRAPH, MESH = "the result depends on timing: .*", "it cannot be traced and compiled: .*", "on a mesh .*"

BROKEN = [
    (lambda x, _: -launch_op(np.copy, [x], x.spec, out=x), {}, 2.0, "an input was changed: x: .* writes='x'"),
    (lambda x, _: -launch_op(np.copy, [x], x.spec, out=x), AUTO, 2.0, "an input was changed: x: it was written to"),
    (unlocks, {"writes": "x"}, 2.0, "an input was changed: x: a kernel wrote to its array"),
    (lambda x, scale: x * scale, {"writes": "x"}, 2.0, "a declared write is missing: x: .* out=x"),
    (
        lambda x, _: x if ttnn.CONFIG.synchronous else x * 1,
        {},
        2.0,
        "output 0 is in the memory of output 0 .* and of x",
    ),
    (lambda x, _: x + ttnn.rand(x.shape, device=x.device()), PURE, 2.0, "from call to call: .* leave out pure=True"),
    (lambda x, _: x + np.random.default_rng().normal(0, 1e3), {}, 2.0, "the synchronous result differs"),
    (reuses_a_buffer, {}, 2.0, TIMING + "its own copy"),
    (reuses_a_buffer_after_a_wait, {}, 2.0, TIMING + "its own copy"),
    (reuses_a_buffer_in_brief_kernels, {}, 2.0, TIMING + "its own copy"),
    (passes_a_global, {}, 2.0, TIMING + "a second call"),
    (reads_on_the_worker, {}, Record(), TIMING + "the caller changed option"),
    (lambda x, option: launch_op(lambda a: a * option.scale, [x], x.spec), {}, Settings(), TIMING + "changed option"),
    (lambda x, option: x * option.scale, AUTO, Settings(), TIMING + "make it a dataclass"),
    (reads, PURE, 2.0, GRAPH + "reads a tensor's values.* leave out pure=True"),
    (reads, PURE | AUTO, 2.0, GRAPH + "reads a tensor's values"),
    (seeded, PURE, 2.0, GRAPH + "a second call of opreg.compile.* leave out pure=True"),
    (lambda x, _: x * min(x.buffer_address(), 2), PURE, 2.0, GRAPH + "opreg.trace, it raised"),
    (lambda x, _: -x if ttnn.CONFIG.compute else x[:1], {}, 2.0, "under --no-compute: got"),
    (lambda x, _: -x if ttnn.CONFIG.compute else 1 / 0, {}, 2.0, "under --no-compute: it raised ZeroDivisionError"),
    (runs_once, {}, 2.0, MESH + "IndexError"),
    (accumulates, {}, 2.0, MESH + r"replicated tensors, device \(0, 1\)"),
    (by_first_shard, {}, 2.0, MESH + r"different shards, device \(0, 1\)"),
    (lambda x, _: -ttnn.get_device_tensors(x)[0], {}, 2.0, MESH + "no buffer for device"),
]


@pytest.mark.parametrize(("body", "declared", "option", "message"), BROKEN)
def test_a_broken_op_fails_the_check_that_it_should(device, body, declared, option, message):
    x = Maker(device)(3, 33)
    values, queues = x.to_list(), len(exits.running)
    with pytest.raises(AssertionError, match=f"^ttnn.my.op: .*{message}"):
        check_operation(any_op(body, **declared), x, option)
    ttnn.synchronize_device(device)
    assert (x.to_list(), len(exits.running)) == (values, queues)


SOUND = [
    (lambda x, _: x, PURE, 2.0),
    (lambda x, _: x, PURE | AUTO, 2.0),
    (lambda x, _: ttnn.unsqueeze(x, 0), {"writes": (), **PURE}, 2.0),
    (lambda x, scale: ttnn.multiply_(x, scale), {"writes": "x", **PURE}, 2.0),
    (lambda x, scale: x if scale == 1 else ttnn.multiply_(x, scale), {"writes": "x"}, 1.0),
    (lambda x, rate: -(ttnn.add_(x, rate) if rate else x), {"writes": "x"}, 0.0),
    (lambda x, step: -(x if step % 4 else ttnn.add_(x, 1)), {"writes": "x"}, 5),
    (lambda x, rates: [ttnn.add_(x, rate) for rate in rates] or -x, {"writes": "x"}, []),
    (lambda x, in_place: negate(x, out=x if in_place else None), {"writes": "x"}, False),
    (lambda x, _: (-x, ttnn.deallocate(x))[0], {"writes": "x", **PURE}, 2.0),
    (reads, {}, 2.0),
    (reads, AUTO, 2.0),
    (reads_on_a_thread, {}, 2.0),
    (lambda x, _: x[: int(x.to_numpy().argmax()) % 3 + 1], {}, 2.0),
    (lambda x, _: x * min(x.buffer_address(), 2), {}, 2.0),
    (waits_for_its_kernel, {}, 2.0),
    (seeded, {}, 2.0),
    (lambda x, _: x + ttnn.rand(x.shape, device=x.device()), {}, 2.0),
    (lambda x, _: x + ttnn.from_torch(np.ones(33), x.dtype, layout=x.layout, device=x.device()), PURE, 2.0),
    (lambda x, _: ttnn.all_gather(x, 0), PURE, 2.0),
    (only_alone, PURE, 2.0),
    (lambda x, option: launch_op(lambda a: a * option.scale, [x], x.spec), PURE, Record()),
    (lambda x, option: x * option.scale, PURE | AUTO, Record()),
    (lambda x, option: x * option.scale, PURE, Settings()),
    (lambda x, option: launch_op(lambda a: a * option[0], [x], x.spec), PURE, [2.0]),
    (lambda x, option: launch_op(lambda a: a * option, [x], x.spec), PURE | AUTO, np.ones(33)),
    (lambda x, option: x * (option is shared.setdefault("sentinel", option)), {}, Settings()),
    (counts_in_its_argument, {}, Record()),
    (lambda x, _: [x := ttnn.abs(x) for _ in range(140)][-1], PURE, 2.0),
]


@pytest.mark.filterwarnings("ignore:.*its body reads")
@pytest.mark.parametrize(("body", "declared", "option"), SOUND)
def test_a_sound_op_passes_and_leaves_the_device_as_it_was(device, body, declared, option):
    x, config = Maker(device)(3, 33), ttnn.Config(ttnn.CONFIG)
    address = (-x).buffer_address()
    check_operation(any_op(body, **declared), x, option)
    assert ((-x).buffer_address(), config) == (address, ttnn.CONFIG)


def test_an_op_may_hold_tensors_of_its_device(device):
    weight, buffer, x = (Maker(device, seed)(3, 33) for seed in range(3))
    check_operation(any_op(lambda x, _: x * weight, pure=True), x)
    check_operation(plain(lambda x: negate(x, out=buffer), "ttnn.my.kept"), x)


@pytest.mark.filterwarnings("error")
def test_an_op_that_reads_values_is_told_that_it_cannot_be_traced(device):
    op, x = any_op(reads), Maker(device)(3)
    with pytest.warns(UserWarning, match="ttnn.my.op: its body reads .* cannot be traced"):
        check_operation(op, x, 2.0)
    check_operation(op, x, 2.0, check_skip="graph")


def test_an_output_tensor_must_be_written(device):
    @register_operation("ttnn.my.op", writes="out")
    def op(x: Tensor, *, out: Tensor | None = None, memory_config: object = None) -> Tensor:
        return negate(x)

    check_operation(op, x := Maker(device)(3))
    with pytest.raises(AssertionError, match="a declared write is missing: out"):
        check_operation(op, x, out=Maker(device)(3))


def test_an_op_with_its_own_generator_passes_if_it_is_said_to_be_random(device):
    random = np.random.default_rng(0)
    op = any_op(lambda x, _: launch_op(lambda a: a + random.normal(size=a.shape), [x], x.spec))
    check_operation(op, Maker(device)(3), check_random=True)
    with pytest.raises(AssertionError, match="check_random=True"):
        check_operation(op, Maker(device)(3))


def test_the_devices_random_stream_is_left_where_it_was(device):
    def draw_after(step):
        ttnn.manual_seed(5, device=device)
        step()
        return ttnn.rand([4], device=device).to_list()

    assert draw_after(lambda: check_operation(ttnn.rand, [4], device=device)) == draw_after(lambda: None)


def test_only_the_first_call_warns(device):
    op = any_op(lambda x, _: warnings.warn("once", stacklevel=1) or -x)
    with pytest.warns(UserWarning, match="once") as caught:
        check_operation(op, Maker(device)(3))
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*its body reads")
def test_a_check_can_be_skipped_by_its_name_alone(device):
    op, x = any_op(by_first_shard), Maker(device)(3, 33)
    check_operation(op, x, check_skip="mesh")
    with pytest.raises(TypeError, match=r"check_skip takes 'timing', .* got \['meshes'\]"):
        check_operation(op, x, check_skip=["meshes"])


def test_arguments_may_take_most_of_a_memory(device):
    room = device.memory.l1.capacity * device.memory.l1.banks // 4
    with ttnn.manage_config("compute", False):
        ballast = ttnn.empty(
            [room * 199 // 200 // 1024, 1024], ttnn.float32, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG
        )
    x = Maker(device)(256, 256, memory_config=ttnn.L1_MEMORY_CONFIG)  # large enough to be stored packed
    check_operation(plain(negate), x)
    assert ballast.is_allocated()


@pytest.mark.parametrize(
    "setting", ["synchronous", "exact", "card_arithmetic", "strict_card", "enable_comparison_mode"]
)
def test_every_check_passes_in_every_mode(device, setting):
    t = Maker(device)
    with ttnn.manage_config(setting, True), warnings.catch_warnings(action="error"):
        check_operation(ttnn.matmul, t(3, 33), t(33, 5))
