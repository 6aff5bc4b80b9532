"""`compile`: trace once for each kind of call, and replay."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, cast

from opreg.errors import ArgumentTypeError, type_name
from opreg.graph.graph import Graph, name_of, settings, trace
from opreg.graph.tracer import is_tracing
from opreg.graph.trees import exact_key, map_leaves
from opreg.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

MAX_GRAPHS = 64


class Compiled(Generic[P, R]):
    """A function that runs as a graph. It keeps the graphs of the `MAX_GRAPHS` kinds of call that were made last."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._graphs: OrderedDict[Hashable, Graph] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if is_tracing():
            return self._function(*args, **kwargs)
        graph, tensors = self._find(args, kwargs)
        return cast(R, graph(*tensors))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def graph(self, /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """The graph that this call would run. It takes the call's distinct tensors, in order."""
        return self._find(args, kwargs)[0]

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Graph, list[Tensor]]:
        tensors: list[Tensor] = []
        places: dict[int, int] = {}

        def describe(tensor: Tensor) -> Hashable:
            if id(tensor) in places:
                return places[id(tensor)]
            places[id(tensor)] = len(tensors)
            tensors.append(tensor)
            return tensor.spec, tensor._storage.device, tensor._storage.spread

        key = settings(), exact_key(args, describe), exact_key(kwargs, describe) if kwargs else None
        with self._lock:
            if key in self._graphs:
                self._graphs.move_to_end(key)
                return self._graphs[key], tensors

        def flat(*traced: Tensor) -> R:
            traced_args, traced_kwargs = map_leaves(Tensor, lambda tensor: traced[places[id(tensor)]], (args, kwargs))
            return self._function(*traced_args, **traced_kwargs)

        flat.__name__ = name_of(self._function)
        graph = trace(flat, *tensors).optimize()
        if any(node.name.startswith("ttir.") for node in graph.nodes):
            graph = graph.lower().optimize()
        with self._lock:
            self._graphs[key] = graph
            if len(self._graphs) > MAX_GRAPHS:
                self._graphs.popitem(last=False)
        return graph, tensors


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Trace `function` once for each set of input specs, optimise and lower the graph, and replay that.

    Tensors may be nested in lists, tuples, dicts and dataclasses. Any other argument is fixed in the graph, so a new
    value of it traces again. Python code in `function` runs only while it is traced.
    """
    if not callable(function):
        raise ArgumentTypeError(f"compile takes a function, got {type_name(function)}")
    return Compiled(function)
