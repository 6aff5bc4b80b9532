import dataclasses
import functools
import weakref
from collections import OrderedDict, deque
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

from opreg import OpError, Patch, Tensor, launch_op, register_operation, register_operation_with_auto_launch_op, ttnn


def test_a_kernel_sees_captured_names_as_they_were_at_the_call(kit):
    x = kit.full(1)
    kit.hold()
    results = [launch_op(lambda a: a * i, [x], x.spec) for i in range(3)]  # noqa: B023
    kit.gate.set()
    assert list(map(kit.value, results)) == [0, 1, 2]


def test_a_kernel_may_assign_a_captured_name(kit):
    x, runs = kit.full(1), 0

    def kernel(a):
        nonlocal runs
        runs += 1
        return a

    launch_op(kernel, [x], x.spec), launch_op(kernel, [x], x.spec)
    ttnn.synchronize_device(kit.device)
    assert runs == 2


def through_a_list(x):
    parts = [x]
    return lambda a: a / parts[0].shape[0]


def through_a_function(x):
    def rows():
        return x.shape[0]

    return lambda a: a / rows()


@dataclasses.dataclass(frozen=True)
class Frozen:
    held: list

    def __call__(self, a):
        return a * self.held[0]


@attrs.define
class Mutable:
    held: list
    __call__ = Frozen.__call__


@pytest.mark.parametrize(
    "capture",
    [
        through_a_list,
        through_a_function,
        lambda x: lambda a, x=x: a / x.shape[0],
        lambda x: lambda a, *, x=x: a / x.shape[0],
        lambda x: lambda a, pair=(1, x): a / pair[1].shape[0],
        lambda x: functools.partial(lambda a, x: a / x.shape[0], x=x),
    ],
    ids=["list", "function", "default", "keyword default", "tuple", "partial"],
)
def test_a_captured_tensor_is_not_kept_allocated(kit, capture):
    kit.hold()
    x = kit.full(32)
    y = launch_op(capture(x), [x], x.spec)
    del x
    assert kit.allocated() == 1
    kit.gate.set()
    assert kit.value(y) == 1


@pytest.mark.parametrize("by", [deque([3.0]), OrderedDict({0: 3.0}), np.array([3.0])], ids=type)
def test_other_containers_are_taken_as_they_were(kit, by):
    @register_operation("ttnn.my.scale")
    def scale(x: Tensor, by: object) -> Tensor:
        return launch_op(lambda a: a * by[0], [x], x.spec)

    x = kit.full(2)
    kit.hold()
    y = scale(x, np.broadcast_to(by, [4]) if isinstance(by, np.ndarray) else by)
    by[0] = 0.0
    kit.gate.set()
    assert kit.value(y) == 6


@pytest.mark.parametrize("record", [Frozen, Mutable])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda by: lambda a: a * by.held[0],
        lambda by: lambda a, by=by: by(a),
        lambda by: lambda a, *, by=by: by(a),
        lambda by: functools.partial(type(by).__call__, by),
        lambda by: functools.partial(lambda a: by(a)),
        lambda by: by.__call__,
        lambda by: by,
        lambda by: lambda a, items=by.held: a * items[0],
        lambda by: functools.partial(lambda each, a: each[0](a), [by]),
    ],
    ids=["name", "default", "keyword", "partial's argument", "partial's function", "method", "itself", "part", "list"],
)
def test_a_record_that_an_op_is_given_reaches_its_kernel_as_it_was(kit, record, kernel):
    @register_operation("ttnn.my.scale")
    def scale(x: Tensor, by: object) -> Tensor:
        return launch_op(kernel(by), [x], x.spec)

    x, by = kit.full(2), record([3.0])
    kit.hold()
    y = scale(x, by)
    by.held[0] = 0.0
    kit.gate.set()
    assert kit.value(y) == 6


def test_a_kernel_may_change_a_record_that_is_not_an_argument(kit):
    x, log = kit.full(1), Mutable([])

    @register_operation("ttnn.my.logged")
    def logged(x: Tensor, by: object) -> Tensor:
        return launch_op(lambda a: log.held.append(by.held[0]) or a, [x], x.spec)

    kit.value(logged(x, Frozen([3])))
    assert log.held == [3]


def test_a_record_may_hold_a_freed_tensor_that_an_auto_launched_body_does_not_use(kit):
    @register_operation_with_auto_launch_op("ttnn.my.add")
    def add(x: Tensor, other: object) -> Tensor:
        return kit.plus(x, other.held[0])

    x, freed = kit.full(2), kit.full(3)
    ttnn.deallocate(freed)
    assert kit.value(add(x, Frozen([x, freed]))) == 4
    with pytest.raises(OpError, match="deallocated"):
        kit.value(add(x, Frozen([freed])))


def test_a_plain_body_gets_the_callers_own_record_and_a_kernel_may_assign_to_it(kit):
    @register_operation("ttnn.my.count")
    def count(x: Tensor, records: list) -> Tensor:
        (record,) = records
        record.held.append("body")

        def kernel(a):
            record.held = [*record.held, "kernel"]
            return a

        return launch_op(kernel, [x], x.spec)

    record = Mutable([])
    kit.value(count(kit.full(1), [record]))
    assert record.held == ["body", "kernel"]


@pytest.mark.parametrize("record", [Frozen, Mutable])
def test_an_auto_launched_body_gets_a_copy_of_a_record_and_borrows_its_tensors(kit, record):
    @register_operation_with_auto_launch_op("ttnn.my.add")
    def add(x: Tensor, other: object) -> Tensor:
        return kit.plus(x, other.held[0])

    x, other = kit.full(2), record([kit.full(3)])
    kit.hold()
    y = add(x, other)
    given, other.held[0] = weakref.ref(other.held[0]), x
    assert given() is None
    kit.gate.set()
    assert kit.value(y) == 5 and kit.allocated() == 2


FACTOR = 1.0


def test_globals_and_the_contents_of_other_objects_are_read_when_the_kernel_runs(kit, monkeypatch):
    x, items, array, thing = kit.full(1), [1.0], np.ones(1), SimpleNamespace(factor=1.0)
    kit.hold()
    y = launch_op(lambda a: a * FACTOR * items[0] * array[0] * thing.factor, [x], x.spec)
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    items[0], array[0], thing.factor = 3.0, 5.0, 7.0
    kit.gate.set()
    assert kit.value(y) == 210


@pytest.mark.parametrize(("depth", "expected"), [(3, 2), (4, 5)])
def test_names_are_kept_down_to_three_functions(kit, depth, expected):
    x, factor = kit.full(1), 2.0
    kernel = functools.reduce(lambda inner, _: lambda a: inner(a), range(depth - 1), lambda a: a * factor)
    kit.hold()
    y = launch_op(kernel, [x], x.spec)
    factor = 5.0
    kit.gate.set()
    assert kit.value(y) == expected


def test_patches_nest(kit):
    cache = kit.full(0)
    launch_op(lambda: Patch(0, 1.0, [Patch(1, 2.0, [Patch(2, 3.0)])]), [], cache.spec, out=cache)
    assert cache.to_numpy()[:4, 0].tolist() == [1, 2, 3, 0]


def test_ctrl_c_in_a_synchronous_kernel_reaches_the_program(kit):
    def interrupted(a):
        raise KeyboardInterrupt

    x = kit.full(1)
    with ttnn.manage_config("synchronous", True), pytest.raises(KeyboardInterrupt):
        launch_op(interrupted, [x], x.spec)
    assert kit.value(kit.plus(x, x)) == 2
