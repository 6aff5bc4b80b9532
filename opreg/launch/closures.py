"""Taking a kernel as it is now.

`lambda a: a * i / x.shape[0]` is natural to write. Queued as it stands, it would see whatever `i` had become by the
time it ran, and would keep `x` allocated until then.
"""

from __future__ import annotations

import dis
import functools
from types import CellType, CodeType, FunctionType
from typing import Any

from opreg.launch.arguments import map_tensors
from opreg.tensor import Tensor

MAX_DEPTH = 2  # of functions that a kernel captures; they may refer to one another


def frozen(function: FunctionType, depth: int = 0) -> FunctionType:
    """A copy whose captured names keep their present values, and whose captured tensors own no memory."""
    code, cells = function.__code__, list(function.__closure__ or ())
    for place in _only_read(code):
        try:
            cells[place] = CellType(_detached(cells[place].cell_contents, depth))
        except ValueError:  # a name that is not bound yet
            continue
    defaults = function.__defaults__ and tuple(_detached(each, depth) for each in function.__defaults__)
    copy = FunctionType(code, function.__globals__, function.__name__, defaults, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _detached(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is FunctionType and value.__closure__ and depth < MAX_DEPTH and not value.__dict__:
        return frozen(value, depth + 1)
    first = value[0] if (kind is list or kind is tuple) and value else value
    return map_tensors(_ownerless, value) if isinstance(first, Tensor) else value


def _ownerless(tensor: Tensor) -> Tensor:
    twin = object.__new__(type(tensor))
    twin._drops, twin._storage = None, tensor._storage
    if type(tensor) is Tensor:
        twin.spec = tensor.spec
    return twin


@functools.lru_cache(maxsize=1024)
def _only_read(code: CodeType) -> tuple[int, ...]:
    """The places of the captured names that `code` never assigns, as it would with `nonlocal`."""
    written = _written(code)
    return tuple(place for place, name in enumerate(code.co_freevars) if name not in written)


def _written(code: CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_DEREF", "DELETE_DEREF")}
    return names.union(*(_written(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
