"""The two decorators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from opreg.decorators import rules
from opreg.decorators.operation import Operation
from opreg.errors import ContractError
from opreg.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Decorator(Protocol):
    """Gives back an op that is typed as the function. The mypy plugin knows one by this type, wherever it is kept."""

    def __call__(self, body: F, /) -> F: ...


if TYPE_CHECKING:

    class RegisteredFunction(function):  # type: ignore[misc]  # noqa: F821
        """The attributes that the mypy plugin gives to a decorated function."""

        vjp: Callable[..., list[Tensor | None]] | None


def register_operation(
    name: str,
    *,
    golden: Callable[..., Any] | None = None,
    pure: bool = False,
    writes: str | Iterable[str] | None = None,
    vjp: Callable[..., Any] | None = None,
) -> Decorator:
    """Register a function as the op `name`. Its body runs on the caller's thread, and queues work by launching it.

    Args:
        name: Such as `"ttnn.my.op"`, which makes `ttnn.my.op` callable.
        golden: An independent reference. It gets those of the op's arguments that it has parameters for, with each
            tensor as a NumPy array.
        pure: The result depends on the arguments alone, so a call that writes to no tensor may be merged with an equal
            one, moved or dropped. On a mesh, devices with the same inputs then share one run of each kernel.
        writes: The parameter, or parameters, whose tensors it may change or free; `()` for none. If left out, they are
            guessed from the names of the op and its parameters.
        vjp: Its gradient. It takes each output's cotangent and then the op's arguments, and returns a
            `list[Tensor | None]` with the cotangent of each tensor argument, in order. `None` stands for zeros.
    """
    _check_name(name)
    return functools.partial(_register, name, golden=golden, pure=pure, writes=writes, vjp=vjp)


def register_operation_with_auto_launch_op(
    name: str,
    *,
    create_async_output_tensors: Callable[..., Any] | None = None,
    golden: Callable[..., Any] | None = None,
    pure: bool = False,
    writes: str | Iterable[str] | None = None,
    vjp: Callable[..., Any] | None = None,
) -> Decorator:
    """Register a function as the op `name`. Its whole body runs on the worker, and a call returns at once.

    Args:
        create_async_output_tensors: The hook, needed unless the op returns `Tensor` or a fixed tuple of them. It takes
            the op's arguments on the caller's thread, and returns what the op will: `pending()` for each output that
            will exist and `None` for each that will not.

    The other arguments are those of `register_operation`.
    """
    _check_name(name)
    hook = create_async_output_tensors
    return functools.partial(
        _register, name, auto_launched=True, hook=hook, golden=golden, pure=pure, writes=writes, vjp=vjp
    )


def _register(name: str, body: F, **options: Any) -> F:
    return cast(F, Operation(name, body, **options))


def _check_name(name: object) -> None:
    if fault := rules.name_fault(name):  # at once, so that a decorator used with no name is caught
        raise ContractError(fault)
