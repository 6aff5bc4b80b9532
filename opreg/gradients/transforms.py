"""`grad`, `value_and_grad` and `vjp`: trace a function, add the calls of its backward pass, and run that graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.gradients.backward import with_backward_pass
from opreg.gradients.tensors import as_value, filled_as
from opreg.graph import passes, replay
from opreg.graph.graph import Graph, name_of
from opreg.graph.nodes import Value
from opreg.graph.tracer import record
from opreg.launch import device_of
from opreg.tensor import Tensor
from opreg.trees import Reach, leaves, map_leaves
from opreg.trees.forms import form_of, rebuilt

_NESTED = Reach.OBJECTS  # a tensor that was overlooked would come back as its own gradient


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of `fn`, which must return a tensor of one element.

    Args:
        argnums: The position of the argument to differentiate by. It is a tensor, or containers and objects that
            hold some, and its gradient has the same form and specs. For several positions the gradient is a tuple.
        has_aux: `fn` returns a pair whose second part is not differentiated, and the result is `(gradient, aux)`.
    """
    return _differentiated("grad", fn, argnums, has_aux, lambda _, aux, found: (found, aux) if has_aux else found)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the function gives what `fn` returns too: `(result, gradient)`."""

    def both(value: Any, aux: Any, found: Any) -> Any:
        return (value, aux) if has_aux else value, found

    return _differentiated("value_and_grad", fn, argnums, has_aux, both)


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and the function from a cotangent of that to a tuple with the cotangent of each primal.

    The second keeps alive the tensors that it needs, which must not be changed meanwhile. It takes `None` for a part
    whose cotangent is zero. With `has_aux`, `fn` returns a pair whose second part is not differentiated, and that comes
    third.
    """
    forward, tensors, given, result, aux = _traced("vjp", fn, primals, has_aux)
    outputs = leaves(Value, result, _NESTED)
    seeds = tuple(map(attrs.evolve, outputs))
    whole = with_backward_pass(forward, outputs, seeds, lambda found: (result, aux, _in_form(found, given)))
    first, second = _split(whole, forward, seeds)
    (answer, extra), kept = _run(first, tensors)

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        cotangents = _alongside(result, cotangent)
        return tuple(_run(second, [*kept, *map(as_value, cotangents, seeds)]))

    return (answer, pull_back, extra) if has_aux else (answer, pull_back)


def _differentiated(
    name: str, fn: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, form: Callable[..., Any]
) -> Callable[..., Any]:
    """`form(value, aux, gradient)` says what to return. Whatever it leaves out is not computed."""
    places = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    if not callable(fn):
        raise ArgumentTypeError(f"{name} takes a function, got {type_name(fn)}")
    if not places or not all(type(place) is int for place in places):
        raise ArgumentTypeError(f"{name}: argnums must be an int or a sequence of them, got {argnums!r}")

    @functools.wraps(fn, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        chosen = [place % len(args) for place in places if -len(args) <= place < len(args)]
        if len(set(chosen)) != len(places):
            raise ArgumentTypeError(
                f"{name}: argnums is {argnums}, and must name distinct ones of {len(args)} arguments"
            )

        @functools.wraps(fn, updated=())
        def of_chosen(*traced: Any) -> Any:
            return fn(*(dict(enumerate(args)) | dict(zip(chosen, traced, strict=True))).values(), **kwargs)

        forward, tensors, given, result, aux = _traced(name, of_chosen, [args[place] for place in chosen], has_aux)
        if type(result) is not Value or result.spec.volume != 1 or not result.dtype.is_float:
            got = result.spec if type(result) is Value else type_name(result)
            raise OpError(f"{name}: {forward.name} must return a float tensor of one element, got {got}; see opreg.vjp")
        given = tuple(given) if isinstance(argnums, Sequence) else given[0]
        whole = with_backward_pass(forward, [result], [None], lambda found: form(result, aux, _in_form(found, given)))
        return _run(whole, tensors)

    return function


def _traced(
    name: str, fn: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Graph, list[Tensor], Any, Any, Any]:
    """The graph and the tensors that it takes; then the primals, the result and `aux`, with values for tensors."""
    tensors: dict[Value, Tensor] = {}

    def value_of(tensor: Tensor) -> Value:  # a new one each time, so that a tensor given twice has two gradients
        if tensor.device() is None or not tensor.dtype.is_float:
            raise OpError(f"{name}: only float tensors on a device have gradients, got {Value.of(tensor)}")
        device_of([tensor])
        tensors[value := Value.of(tensor)] = tensor
        return value

    def flat(*traced: Tensor) -> Any:
        return fn(*map_leaves(Value, dict(zip(tensors, traced, strict=True)).__getitem__, given, _NESTED))

    given = [_unshared(each, value_of, {}) for each in primals]
    for primal in given:
        if not leaves(Value, [primal], _NESTED) and not isinstance(primal, dict | list | tuple | None):
            raise ArgumentTypeError(
                f"{name}: can differentiate by tensors, or what holds some; got {type_name(primal)}"
            )
    tracer, result = record(flat, list(tensors), lowering=True, copies_by_op=True)
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise OpError(f"{name}: with has_aux, {name_of(fn)} must return a pair")
    graph = Graph(name_of(fn), tuple(tensors), tracer.nodes, result, tracer.constants)
    result, aux = result if has_aux else (result, None)
    return graph, list(tensors.values()), given, result, aux


def _unshared(tree: Any, value_of: Callable[[Tensor], Value], around: dict[int, Any]) -> Any:
    """`tree` with values for tensors. A part that is in two places is copied twice, unless it holds itself."""
    if isinstance(tree, Tensor):
        return value_of(tree)
    if id(tree) in around or not leaves(Tensor, [tree], _NESTED):
        return around.get(id(tree), tree)
    inside = dict(around)
    return rebuilt(tree, form_of[type(tree)], _NESTED, lambda part: _unshared(part, value_of, inside), inside)


def _in_form(gradients: dict[Value, Value], primals: Any) -> Any:
    return map_leaves(Value, gradients.__getitem__, primals, _NESTED)


def _run(graph: Graph, tensors: Sequence[Tensor]) -> Any:
    outputs = replay.interpret(graph, [*tensors, *graph.constants.values()])
    return map_leaves(Value, dict(zip(graph.outputs, outputs, strict=True)).__getitem__, graph.result, Reach.OBJECTS)


def _split(whole: Graph, forward: Graph, seeds: Sequence[Value]) -> tuple[Graph, Graph]:
    """The forward pass, which also returns what the backward pass needs of it, and the backward pass."""
    known, calls = set(forward.inputs), {id(node.call) for node in forward.nodes}
    count = max((place for place, node in enumerate(whole.nodes, 1) if id(node.call) in calls), default=0)
    known.update(value for node in whole.nodes[:count] for value in node.outputs)
    *results, gradients = whole.result
    used = [*(value for node in whole.nodes[count:] for value in node.inputs), *leaves(Value, gradients, _NESTED)]
    kept = [value for value in dict.fromkeys(used) if value in known]
    first = attrs.evolve(whole, inputs=forward.inputs, result=(results, kept))
    second = attrs.evolve(whole, inputs=(*kept, *seeds), result=gradients)
    return passes.with_nodes(first, whole.nodes[:count]), passes.with_nodes(second, whole.nodes[count:])


def _alongside(result: Any, cotangent: Any) -> list[Tensor]:
    """The tensors of `cotangent`, in the order of the values of `result`. `None` stands for zeros."""
    if cotangent is None:
        return [filled_as(value, 0) for value in leaves(Value, [result], _NESTED)]
    if type(result) is Value:
        if not isinstance(cotangent, Tensor) or cotangent.spec.dims != result.spec.dims:
            got = cotangent.spec if isinstance(cotangent, Tensor) else type_name(cotangent)
            raise ArgumentTypeError(f"vjp: the cotangent of a result that is {result.spec} must be like it, got {got}")
        return [cotangent]
    if isinstance(result, dict) and isinstance(cotangent, dict) and result.keys() == cotangent.keys():
        return [each for key in result for each in _alongside(result[key], cotangent[key])]
    if isinstance(result, tuple | list) and isinstance(cotangent, tuple | list) and len(result) == len(cotangent):
        return [each for pair in zip(result, cotangent, strict=True) for each in _alongside(*pair)]
    values, tensors = leaves(Value, [result], _NESTED), leaves(Tensor, [cotangent], _NESTED)
    if values and (isinstance(result, dict | tuple | list) or type(result) is not type(cotangent)):
        raise ArgumentTypeError(f"vjp: a cotangent must have the form of the result, got {type_name(cotangent)}")
    return _alongside(values, tensors) if values else []
