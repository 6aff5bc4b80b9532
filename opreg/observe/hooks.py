"""TT-NN's hooks, which run before and after each op that the program calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opreg.calls import thread
from opreg.decorators.operation import Args, Kwargs, Operation, Proceed, observers
from opreg.errors import ArgumentTypeError, OpError

__all__ = ["register_post_operation_hook", "register_pre_operation_hook"]


def register_pre_operation_hook(hook: Callable[[Operation, Args, Kwargs], None]) -> AbstractContextManager[None]:
    """Until the `with` block ends, call `hook(operation, args, kwargs)` before each op that the program calls.

    Ops that another op or a hook calls are not reported. Hooks run in the order that they were registered.
    """
    return _registered(hook, _before)


def register_post_operation_hook(hook: Callable[[Operation, Args, Kwargs, Any], None]) -> AbstractContextManager[None]:
    """Until the `with` block ends, call `hook(operation, args, kwargs, output)` after each op that the program calls.

    The output's work may still be queued; reading it waits.
    """
    return _registered(hook, _after)


_before: list[Callable[..., object]] = []
_after: list[Callable[..., object]] = []


@contextmanager
def _registered(hook: Callable[..., object], hooks: list[Callable[..., object]]) -> Iterator[None]:
    if not callable(hook):
        raise ArgumentTypeError(f"an operation hook must be a function, got {hook!r}")
    hooks.append(hook)
    if _observe not in observers:
        observers.insert(0, _observe)
    try:
        yield
    finally:
        hooks.remove(hook)
        if not _before and not _after:
            observers.remove(_observe)


def _observe(operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
    if thread.call is not None and thread.call.parent is not None:
        return proceed(args, kwargs)
    _run(_before, operation, args, kwargs)
    output = proceed(args, kwargs)
    _run(_after, operation, args, kwargs, output)
    return output


def _run(hooks: list[Callable[..., object]], *arguments: object) -> None:
    for hook in tuple(hooks):
        if (returned := hook(*arguments)) is not None:
            raise OpError(f"an operation hook must return None, and {hook!r} returned {type(returned).__name__}")
