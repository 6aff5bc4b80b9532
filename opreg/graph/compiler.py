"""`compile`: trace once for each kind of call, and replay."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import attrs

from opreg.decorators.operation import Args, Kwargs
from opreg.errors import ArgumentTypeError, type_name
from opreg.forking import new_lock
from opreg.graph.graph import Graph, name_of, settings, trace
from opreg.graph.guards import Guard, Reads, all_hold, is_object
from opreg.graph.tracer import is_tracing
from opreg.tensor import Tensor
from opreg.trees import Reach, exact_key, map_leaves
from opreg.trees.keys import structure_key
from opreg.trees.walks import Branch, flatten

P = ParamSpec("P")
R = TypeVar("R")

MAX_GRAPHS = 64
_clock = itertools.count()


@attrs.define
class _CachedGraph:
    graph: Graph
    guards: list[Guard]
    last_use: int


class Compiled(Generic[P, R]):
    """A function that runs as a graph. It keeps the graphs of the `MAX_GRAPHS` kinds of call that were made last."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._graphs: dict[Hashable, _CachedGraph] = {}
        self._lock = new_lock()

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

    def _find(self, args: Args, kwargs: Kwargs) -> tuple[Graph, list[Tensor]]:
        found, branches = _flat(args, kwargs)
        tensors: list[Tensor] = []
        places: dict[int, int] = {}
        described: list[Hashable] = [settings(), len(args), structure_key(branches) if branches else None]
        for leaf in found:
            if not isinstance(leaf, Tensor):
                described.append(exact_key(leaf))
            elif id(leaf) in places:
                described.append((Tensor, places[id(leaf)]))
            else:
                places[id(leaf)] = len(tensors)
                tensors.append(leaf)
                described.append((Tensor, leaf.spec, leaf._storage.device, leaf._storage.spread))
        kind = tuple(described)
        if graph := self._cached(kind, found, branches):
            return graph, tensors
        # Two dataclasses with equal fields have one key, yet may differ in other attributes. Each gets its own graph.
        records = tuple(id(value) for value, _, _ in branches if is_object(value))
        if graph := self._cached((kind, records), found, branches):
            return graph, tensors
        kept = self._trace(args, kwargs, tensors)
        with self._lock:
            self._graphs |= dict.fromkeys([kind, (kind, records)] if records and kept.guards else [kind], kept)
            while len(self._graphs) > MAX_GRAPHS:
                del self._graphs[min(self._graphs.items(), key=lambda item: item[1].last_use)[0]]
        return kept.graph, tensors

    def _cached(self, key: Hashable, found: list[Any], branches: list[Branch]) -> Graph | None:
        kept = self._graphs.get(key)
        if kept is None or (kept.guards and not all_hold(kept.guards, _objects(found, branches))):
            return None
        kept.last_use = next(_clock)
        return kept.graph

    def _trace(self, args: Args, kwargs: Kwargs, tensors: list[Tensor]) -> _CachedGraph:
        reads = Reads()

        def flat(*traced: Tensor) -> R:
            stand_ins = dict(zip(map(id, tensors), traced, strict=True))
            given, named = map_leaves(Tensor, lambda tensor: stand_ins[id(tensor)], (args, kwargs), Reach.FIELDS)
            with reads.watching(self._function, _objects(*_flat(given, named))):
                return self._function(*given, **named)

        flat.__name__ = name_of(self._function)
        graph = trace(flat, *tensors).optimize()
        if any(node.is_high_level for node in graph.nodes):
            graph = graph.lower().optimize()
        return _CachedGraph(graph, list(reads.guards()), next(_clock))


def _flat(args: Args, kwargs: Kwargs) -> tuple[list[Any], list[Branch]]:
    return flatten((*args, kwargs) if kwargs else args, Reach.FIELDS, Tensor)


def _objects(found: list[Any], branches: list[Branch]) -> list[Any]:
    return [value for value in (*found, *[value for value, _, _ in branches]) if is_object(value)]


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Trace `function` once for each set of input specs, optimise and lower the graph, and replay that.

    Tensors may be nested in containers and in dataclass fields. Any other argument is fixed in the graph, so a new
    value of it traces again, and so does a new value of an attribute that `function` reads from one. Python code in
    `function` runs only while it is traced.
    """
    if not callable(function):
        raise ArgumentTypeError(f"compile takes a function, got {type_name(function)}")
    return Compiled(function)
