"""Noting the calls that one thread's program makes, while they run as usual."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import Any
from weakref import finalize

from opreg.calls import Call, thread
from opreg.decorators import Operation
from opreg.decorators.operation import Args, Kwargs, Proceed, observers
from opreg.errors import OpError
from opreg.observe.tracer import nodes
from opreg.observe.tracer.nodes import Node, Output
from opreg.ops.host.conversion import is_torch
from opreg.tensor import Tensor
from opreg.trees import leaves, map_leaves
from opreg.trees.forms import torch_name

_ids = itertools.count()
_makers: dict[int, Output] = {}  # by the id of each live tensor, of either library
_active: list[ExitStack] = []


class _History:
    def __init__(self) -> None:
        self.thread, self.outer, self.first_id = threading.get_ident(), thread.call, next(_ids)
        self.modules: tuple[Node, ...] = ()  # the module calls that are under way
        self.paths: dict[int, str] = {}  # of modules and parameters within the outermost module, by id
        self.outside: dict[int, Output] = {}  # by id: PyTorch's inputs, which their nodes keep alive

    def is_program(self, call: Call | None) -> bool:
        """Whether code inside `call` is the traced program's, and not an op's body or another thread."""
        return threading.get_ident() == self.thread and call is self.outer

    def on_operation(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        if thread.call is None or not self.is_program(thread.call.parent):
            return proceed(args, kwargs)
        return self.record(operation.name, nodes.TTNNOperation, operation, args, kwargs, lambda: proceed(args, kwargs))

    def record(self, name: str, kind: type, function: Any, args: Args, kwargs: Kwargs, run: Callable[[], Any]) -> Any:
        given: list[Any] = []
        named = [*((nodes.PositionalArgumentName(place), each) for place, each in enumerate(args)), *kwargs.items()]
        operation = kind(function, [(key, _numbered(value, given)) for key, value in named])
        sources, start = tuple(map(self.source, given)), perf_counter()
        result = run()
        made = given[:1] if name.endswith(".__setitem__") else tensors_of(result)
        node = Node(name, next(_ids), operation, sources, self.modules, duration=perf_counter() - start)
        node.gives_sequence = isinstance(result, list | tuple)
        self._mark(node, made)
        return result

    def enter(self, module: Any, args: Args) -> None:
        if self.is_program(thread.call):
            if not self.modules:
                self.paths |= {id(each): path for path, each in (*module.named_modules(), *module.named_parameters())}
            name = self.paths.get(id(module)) or type(module).__name__
            sources = tuple(map(self.source, tensors_of(args)))
            self.modules += (Node(name, next(_ids), nodes.TorchModule(module), sources, self.modules),)

    def leave(self, module: Any, args: Args, result: Any) -> None:
        if self.is_program(thread.call) and self.modules and self.modules[-1].operation.module is module:
            _describe(self.modules[-1], tensors_of(result))
            self.modules = self.modules[:-1]

    def source(self, tensor: Any) -> Output:
        known = self.outside.get(id(tensor)) or _makers.get(id(tensor))
        if known is not None and known.node.unique_id > self.first_id:
            return known
        if not is_torch(tensor):
            node = Node("input", next(_ids), nodes.TTNNTensor())
        elif isinstance(tensor, sys.modules["torch"].nn.Parameter):
            name = self.paths.get(id(tensor), "parameter")
            node = Node(name, next(_ids), nodes.TorchParameter(tensor), modules=self.modules)
        else:
            node = Node("input", next(_ids), nodes.TorchTensor(tensor))
        if is_torch(tensor):
            self.outside[id(tensor)] = Output(node, 0)
        self._mark(node, [tensor])
        return Output(node, 0)

    def _mark(self, node: Node, made: list[Any]) -> None:
        _describe(node, made)
        for slot, tensor in enumerate(made):
            if id(tensor) in self.outside:
                self.outside[id(tensor)] = Output(node, slot)
            else:
                _remember(tensor, Output(node, slot))


def _remember(tensor: Any, output: Output) -> None:
    if id(tensor) not in _makers:
        finalize(tensor, _makers.pop, id(tensor))
    _makers[id(tensor)] = output


class _NodeOfTensor:
    """Gives PyTorch's tensors a `node`, as TT-NN's traced ones have. One kept on the tensor would be saved with it."""

    def __get__(self, tensor: Any, kind: type) -> Node | None:
        if tensor is None:  # PyTorch reads every attribute of the class
            return None
        if id(tensor) not in _makers:
            raise AttributeError("the tensor has no node, since it was not made under ttnn.tracer.trace()")
        return _makers[id(tensor)].node


def _describe(node: Node, made: list[Any]) -> None:
    node.shapes, node.dtypes = tuple(tuple(each.shape) for each in made), tuple(each.dtype for each in made)


def _numbered(value: Any, found: list[Any]) -> Any:
    """`value` with an `InputTensorIndex` for each tensor, which is added to `found`."""

    def number(tensor: Any) -> nodes.InputTensorIndex:
        found.append(tensor)
        return nodes.InputTensorIndex(len(found) - 1)

    return map_leaves((Tensor, torch_name("Tensor")), number, value) if tensors_of(value) else value


def tensors_of(tree: Any) -> list[Any]:
    """The tensors of both libraries in `tree`."""
    return leaves((Tensor, torch_name("Tensor")), tree)


def traced(caller: str, tree: Any) -> list[Output]:
    """Where in a trace each tensor of `tree` was made."""
    found = [output for tensor in tensors_of(tree) if (output := _makers.get(id(tensor)))]
    if not found:
        raise OpError(f"ttnn.tracer.{caller}: no tensor among its arguments was made under ttnn.tracer.trace()")
    return found


def _watch_torch(torch: Any, history: _History, undo: ExitStack) -> None:
    class Calls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
            run = functools.partial(function, *args, **(kwargs or {}))
            if history.is_program(thread.call):
                name = torch.overrides.resolve_name(function) or f"torch.{function.__name__}"
                return history.record(name, nodes.TorchFunction, function, args, kwargs or {}, run)
            result = run()
            if function is torch.Tensor.clone:  # an observed op is handed copies, which stand for the originals
                _remember(result, history.source(args[0]))
            return result

    torch.Tensor.node = _NodeOfTensor()
    hooks = torch.nn.modules.module
    undo.enter_context(hooks.register_module_forward_pre_hook(history.enter))
    undo.enter_context(hooks.register_module_forward_hook(history.leave, always_call=True))
    undo.enter_context(Calls())


def enable_tracing() -> None:
    """Start to note each op that this thread calls, and each PyTorch function if PyTorch has been imported."""
    if _active:
        raise OpError("ttnn.tracer: tracing is already enabled")
    history, undo = _History(), ExitStack()
    _active.append(undo)
    observers.append(history.on_operation)
    undo.callback(observers.remove, history.on_operation)
    if "torch" in sys.modules:
        _watch_torch(sys.modules["torch"], history, undo)


def disable_tracing() -> None:
    """Stop noting calls."""
    if _active:
        _active.pop().close()


def is_tracing_enabled() -> bool:
    return bool(_active)


@contextmanager
def trace() -> Iterator[None]:
    """Note the calls that the block makes, for `visualize`, `get_graph` and `codegen`."""
    enable_tracing()
    try:
        yield
    finally:
        disable_tracing()
