"""An op's golden as a function of PyTorch tensors or NumPy arrays, the way that TT-NN's tests call it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opreg.decorators.golden import golden_of, run_golden
from opreg.decorators.operation import Args, Kwargs, Operation
from opreg.errors import ArgumentTypeError
from opreg.launch.kernels import like
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.host.conversion import as_array, from_torch, is_torch
from opreg.tensor import Array, DataType, Tensor, quantize

__all__ = ["get_fallback_function", "get_golden_function"]

# These say where an op runs or puts its result, so a value given by position or by another name is never meant for one.
_PLACEMENT = ("device", "memory_config", "output_tensor", "optional_output_tensor", "sub_core_grids", "queue_id")


def get_golden_function(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The reference that `operation` is tested against. It takes the op's arguments, with host tensors for tensors.

    PyTorch tensors give PyTorch tensors, and NumPy arrays give arrays, of the inputs' dtype unless the call names one.
    As in TT-NN, masks are boolean, indices are int64, and keywords that the op lacks, such as `device`, are ignored.
    """
    if not isinstance(operation, Operation):
        raise ArgumentTypeError(f"ttnn.get_golden_function takes a registered op, got {operation!r}")
    golden_of(operation)
    return functools.partial(_call, operation)


def get_fallback_function(operation: Callable[..., Any]) -> Callable[..., Any]:
    """`operation`, computed on the host by its golden. Results take the first tensor's dtype, layout and device."""
    golden = get_golden_function(operation)

    def fallback(*args: Any, **kwargs: Any) -> Any:
        tensors: list[Tensor] = []
        _map(lambda each: tensors.append(each) if isinstance(each, Tensor) else None, [*args, *kwargs.values()])
        if not tensors:
            raise ArgumentTypeError("a fallback function needs a ttnn.Tensor among its arguments, and got none")
        first = tensors[0]

        def to_tensor(result: Any) -> Any:
            if not isinstance(result, np.ndarray):
                return result
            is_index = first.dtype.is_float and result.dtype.kind in "iu"
            dtype = kwargs.get("dtype") or (DataType.UINT32 if is_index else first.dtype)
            return from_torch(result, dtype, layout=first.layout, device=first.device())

        return _map(to_tensor, golden(*args, **kwargs))

    return fallback


def _call(operation: Operation, /, *args: Any, **kwargs: Any) -> Any:
    operands: list[Any] = []

    def to_array(value: Any) -> Any:
        if not (is_torch(value) or isinstance(value, np.ndarray | Tensor)):
            return value
        operands.append(value)
        array = as_array(value)
        return array.astype(np.float32 if array.dtype.name in ("bfloat16", "float16") else array.dtype)

    if ComplexTensor in operation.overloads and any(map(_is_complex, (*args, *kwargs.values()))):
        operation = operation.overloads[ComplexTensor]
    args, kwargs = _fit(operation, args, operation.unaliased(kwargs))
    result = run_golden(operation, _map(to_array, args), {key: _map(to_array, each) for key, each in kwargs.items()})
    dtypes = [as_array(each).real.dtype for each in operands]
    asked = next((each for each in reversed([*args, *kwargs.values()]) if isinstance(each, DataType)), None)
    convert = _to_torch if any(map(is_torch, operands)) else np.asarray
    return _map(
        lambda each: convert(_narrowed(each, dtypes, asked)) if isinstance(each, np.ndarray | np.generic) else each,
        result,
    )


def _fit(operation: Operation, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """TT-NN's goldens take by position some values that their ops take by keyword, and rename a few others."""
    parameters = operation.signature.parameters
    if any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        return args, {key: value for key, value in kwargs.items() if key in parameters}
    count = sum(each.kind < each.VAR_POSITIONAL for each in parameters.values())
    rest = list(parameters)[min(count, len(args)) :]
    known = {key: value for key, value in kwargs.items() if key in rest or (key in parameters and key != "device")}
    free = [name for name in rest if name not in (*known, *_PLACEMENT)]
    known |= zip(free, args[count:], strict=False)
    needed = [name for name in free if name not in known and parameters[name].default is parameters[name].empty]
    renamed = [value for key, value in kwargs.items() if key not in (*parameters, *_PLACEMENT)]
    return args[:count], known | dict(zip(needed, renamed, strict=False))


def _is_complex(value: Any) -> bool:
    return bool(value.is_complex() if is_torch(value) else isinstance(value, np.ndarray) and value.dtype.kind == "c")


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    return like(value, [_map(function, each) for each in value]) if isinstance(value, list | tuple) else function(value)


def _narrowed(result: Array | np.generic, dtypes: list[np.dtype[Any]], asked: DataType | None) -> Array:
    """`result` in the dtype that the call asked for, or else in the widest of its kind among the operands."""
    import ml_dtypes

    array = np.asarray(result)
    is_integer = array.dtype.kind in "iu"
    alike = [each for each in dtypes if each.kind != "b" and (each.kind in "iu") == is_integer]
    if array.dtype.kind == "b":
        return array
    if array.dtype.kind == "c":
        return array.astype(np.complex128 if np.dtype(np.float64) in alike else np.complex64)
    if asked is not None:
        return quantize(array, asked).astype(ml_dtypes.bfloat16 if asked is DataType.BFLOAT16 else asked.numpy)
    fallback = np.dtype(np.int64 if is_integer else np.float32)
    with np.errstate(all="ignore"):
        return array.astype(max(alike, key=lambda each: each.itemsize, default=fallback), order="C")


def _to_torch(array: Array) -> Any:
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.copy())
