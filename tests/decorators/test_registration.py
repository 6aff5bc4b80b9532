import contextlib
import importlib
import inspect
import pickle
import sys
import types
from typing import NamedTuple

import pytest

import opreg
from opreg import ContractError, Tensor, register_operation, register_operation_with_auto_launch_op, ttnn
from opreg.decorators import registry
from tests.decorators.cases import BROKEN, CASES, HEADER, op
from tests.samples import Maker


@contextlib.contextmanager
def define(source):
    """Run `source` as a module, and forget its ops afterwards."""
    module = sys.modules["case"] = types.ModuleType("case")
    try:
        exec(compile(source, "case.py", "exec"), vars(module))
        yield module
    finally:
        del sys.modules["case"]
        for name in [name for name, origin in registry.origins.items() if origin.module == "case"]:
            registry.remove(name)


@pytest.mark.parametrize("name", [name for name, (_, refusal) in CASES.items() if refusal is None])
def test_a_sound_definition_is_registered(name):
    before = len(registry.operations)
    with define(CASES[name][0]):
        assert len(registry.operations) > before


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_definition_is_refused_with_its_remedy(name):
    source, refusal = CASES[name]
    with pytest.raises(ContractError, match=refusal), define(source):
        pass


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement is new in Python 3.12")
def test_a_type_statement_is_seen_through():
    with define(HEADER + op("Two[Tensor]", "auto", before="type Two[T] = tuple[T, T]")) as module:
        assert str(module.op.contract) == "tuple[Tensor, Tensor]"


def test_a_postponed_annotation_may_name_a_local_class():
    class Halves(NamedTuple):
        low: "Tensor"
        high: "Tensor"

    @register_operation_with_auto_launch_op("ttnn.my.halves")
    def halves(x: Tensor) -> "Halves":
        return Halves(x, x)

    assert halves.contract.is_static


def test_an_op_is_reached_by_name_with_its_signature_and_docstring():
    def body(x: Tensor, *, scale: float = 2.0) -> Tensor:
        """Scale it."""

    operation = register_operation("ttnn.my.deep.op")(body)
    assert ttnn.my.deep.op is operation is pickle.loads(pickle.dumps(operation))
    assert (inspect.signature(operation), operation.__doc__) == (inspect.signature(body), "Scale it.")
    assert operation in ttnn.query_registered_operations()
    assert "my" in dir(ttnn) and "op" in dir(ttnn.my.deep)
    assert importlib.import_module("ttnn.my.deep").op is operation


def test_an_unknown_name_suggests_close_ones():
    with pytest.raises(AttributeError, match=r"no attribute 'matmull'; close names are ttnn\.matmul"):
        _ = ttnn.matmull
    with define(HEADER + op("Tensor", name='"ttnn.my.softest"')):
        for misspelt in (lambda: ttnn.my.softets, lambda: ttnn.softest):
            with pytest.raises(AttributeError, match=r"close names are ttnn\.my\.softest"):
                misspelt()


def test_a_decorator_needs_a_name_and_functions():
    with pytest.raises(ContractError, match="is malformed"):
        register_operation(lambda x: x)
    with pytest.raises(ContractError, match="golden must be a function, got int"):
        register_operation("ttnn.my.op", golden=1)(lambda x: x)


def test_running_a_notebook_cell_again_replaces_its_op_unless_the_new_one_is_broken():
    notebook = {"__name__": "__main__"}
    for cell, returns in enumerate(["Tensor", "Pair"]):
        exec(compile(HEADER + "\n" * cell + op(returns), f"<cell {cell}>", "exec"), notebook)
    with pytest.raises(ContractError):
        exec(op("object"), notebook)
    assert ttnn.my.op is notebook["op"] and str(ttnn.my.op.contract) == "Pair"


def test_a_reloaded_module_replaces_its_op_and_another_module_cannot(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("mine", "theirs"):
        (tmp_path / f"{name}.py").write_text(HEADER + op("Tensor"))
    mine = importlib.import_module("mine")
    first = mine.op
    assert importlib.reload(mine).op is ttnn.my.op is not first
    del sys.modules["mine"]
    with pytest.raises(ContractError, match=r"already registered.*defined in mine"):
        importlib.import_module("theirs")


def test_tensors_are_found_in_every_kind_of_argument(device):
    @register_operation_with_auto_launch_op("ttnn.my.chain")
    def chain(first: Tensor | None = None, *, rest: list[Tensor | None]) -> Tensor:
        return ttnn.matmul(*[each for each in (first, *rest) if each is not None])

    t = Maker(device)
    assert chain(t.of([[2]]), rest=[None, t.of([[3]])]).to_list() == [[6]]
    assert chain(rest=[t.of([[4]]), t.of([[2]])]).to_list() == [[8]]


CALLABLES = """
from __future__ import annotations
import functools
from opreg import Tensor, pending

def wrapped(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

def spellings(first, last):
    class Object:
        __call__ = first
    class Wrapped:
        __call__ = wrapped(first)
    class Derived(Object):
        pass
    partial = functools.partial
    return [
        partial(first, 2), partial(wrapped(first), 2), partial(last, n=2), Object(), Wrapped(), Derived(),
        partial(Object()), wrapped(partial(first, 2)), Object().__call__,
    ]

def body(n: object, x: Tensor) -> list[Tensor]: return [x, -x]
def body_last(x: Tensor, n: int) -> list[Tensor]: return [x, -x]
def hook(n: object, x: Tensor) -> list[Tensor]: return [pending(), pending()]
def hook_last(x: Tensor, n: int) -> list[Tensor]: return [pending(), pending()]
def vjp(n: object, grads: list[Tensor], x: Tensor) -> list[Tensor | None]: return [grads[0] - grads[1]]
def vjp_last(grads: list[Tensor], x: Tensor, n: int) -> list[Tensor | None]: return [grads[0] - grads[1]]

bodies, hooks, vjps = spellings(body, body_last), spellings(hook, hook_last), spellings(vjp, vjp_last)
"""


@pytest.mark.parametrize("spelling", range(9))
def test_any_callable_serves_as_a_body_a_hook_or_a_vjp_under_postponed_annotations(device, spelling):
    with define(CALLABLES) as module:
        hook, vjp = module.hooks[spelling], module.vjps[spelling]
        decorator = register_operation_with_auto_launch_op("ttnn.my.both", create_async_output_tensors=hook, vjp=vjp)
        both, x = decorator(module.bodies[spelling]), Maker(device).of([3])
        assert [each.to_list() for each in both(x)] == [[3], [-3]]
        assert opreg.grad(lambda x: both(x)[1])(x).to_list() == [-1]


@pytest.mark.parametrize("spelling", range(9))
def test_the_annotations_of_any_callable_are_checked(spelling):
    def other(x: int) -> tuple[Tensor, ...]: ...

    with define(CALLABLES) as module, pytest.raises(ContractError, match=r"returns list\[Tensor\].*'x' as Tensor"):
        register_operation_with_auto_launch_op("ttnn.my.op", create_async_output_tensors=module.hooks[spelling])(other)
