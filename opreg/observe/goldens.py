"""An op's golden as a function of PyTorch tensors or NumPy arrays, the way that TT-NN's tests call it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from opreg.decorators import registry, rules
from opreg.decorators.golden import golden_of, run_golden
from opreg.decorators.operation import Args, Kwargs, Operation
from opreg.errors import ArgumentTypeError
from opreg.observe.golden_forms import FORMS, PLAIN, SYNONYMS, GoldenForm
from opreg.ops.eltwise.complex import ComplexTensor
from opreg.ops.host.conversion import as_array, from_torch, is_torch
from opreg.tensor import Array, DataType, Tensor, quantize
from opreg.trees import leaves, map_leaves
from opreg.trees.forms import torch_name

__all__ = ["attach_golden_function", "get_fallback_function", "get_golden_function"]

Function = Callable[..., Any]

# Keywords that TT-NN's tests pass to goldens to no effect. No value given by position or by another name is for one.
_PLACEMENT = ("device", "memory_config", "output_tensor", "optional_output_tensor", "sub_core_grids", "queue_id")


def get_golden_function(operation: Function) -> Function:
    """The reference that `operation` is tested against. It takes what TT-NN's golden takes, or the op's arguments.

    PyTorch tensors give PyTorch tensors, and NumPy arrays give arrays, of the inputs' dtype unless the call names one.
    As in TT-NN, masks are boolean, indices are int64, and keywords that the op lacks, such as `device`, are ignored.
    """
    operation = _registered(operation, "get_golden_function")
    return golden_function_of(operation) or golden_of(operation)


def attach_golden_function(
    operation: Function,
    golden_function: Function | None,
    *,
    preprocess_golden_function_inputs: Function | None = None,
    postprocess_golden_function_outputs: Function | None = None,
) -> None:
    """Make a function of PyTorch tensors the golden of `operation`, in comparison mode too.

    The other two serve `get_fallback_function`. One turns `(args, kwargs)` into those of the golden, and the other
    turns `(result, args, kwargs)` into the op's result.
    """
    operation = _registered(operation, "attach_golden_function")
    operation.golden_function = golden_function
    operation.preprocess_golden_function_inputs = preprocess_golden_function_inputs
    operation.postprocess_golden_function_outputs = postprocess_golden_function_outputs


def get_fallback_function(operation: Function) -> Function:
    """`operation`, computed on the host by its golden. Results take the first tensor's dtype, layout and device."""
    op = _registered(operation, "get_fallback_function")
    golden = op.golden or golden_of(op)

    def fallback(*args: Any, **kwargs: Any) -> Any:
        before, after = op.preprocess_golden_function_inputs, op.postprocess_golden_function_outputs
        if before is not None:
            given, named = before(args, kwargs)
            result = get_golden_function(op)(*given, **named)
        else:
            result = _call(op, golden, PLAIN, args, kwargs, _to_torch if after else np.asarray)
        return (after or _on_device)(result, args, kwargs)

    return fallback


@attrs.frozen
class _TorchGolden:
    """A golden of arrays, as a function in TT-NN's form."""

    operation: Operation
    golden: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        operation, golden = self.operation, self.golden
        form = FORMS.get(operation.name, PLAIN)
        if ComplexTensor in operation.overloads and any(map(_is_complex, (*args, *kwargs.values()))):
            return get_golden_function(operation.overloads[ComplexTensor])(*args, **kwargs)
        if form.same_as and all(each is None or _is_array(each) for each in args):
            return get_golden_function(registry.find(form.same_as))(*args, **kwargs)
        arrays = _arrays_in((args, kwargs))
        wants_torch = any(map(is_torch, arrays)) if arrays else "torch" in sys.modules
        return _call(operation, golden, form, args, kwargs, _to_torch if wants_torch else np.asarray)


@attrs.frozen
class _ArrayGolden:
    """A function of PyTorch tensors, as a golden of arrays."""

    function: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(np.ndarray, _to_torch, (args, kwargs))
        return _as_arrays(self.function(*args, **kwargs))


def golden_function_of(operation: Operation) -> Function | None:
    """What `operation.golden_function` reads."""
    golden = operation.golden or FORMS.get(operation.name, PLAIN).golden
    return golden.function if isinstance(golden, _ArrayGolden) else golden and _TorchGolden(operation, golden)


def as_golden(operation: Operation, function: Function | None) -> Function | None:
    """The golden of arrays that an assignment to `operation.golden_function` stands for."""
    if isinstance(function, _TorchGolden) and function.operation is operation:  # the op's own, put back
        return None if function.golden is FORMS.get(operation.name, PLAIN).golden else function.golden
    if function is not None and not callable(function):
        raise ArgumentTypeError(f"the golden of {operation.name} must be a function or None, got {function!r}")
    return function and _ArrayGolden(function)


def _registered(operation: Function, caller: str) -> Operation:
    if not isinstance(operation, Operation):
        raise ArgumentTypeError(f"ttnn.{caller} takes a registered op, got {operation!r}")
    return operation


def _call(
    operation: Operation, golden: Function, form: GoldenForm, args: Args, kwargs: Kwargs, convert: Function
) -> Any:
    args, kwargs = _as_op_call(operation, form, args, _renamed(operation, form, kwargs))
    placed = dict(zip(operation.signature.parameters, args, strict=False))
    kwargs = {key: value for key, value in form.defaults.items() if key not in placed} | kwargs
    given = placed | kwargs
    result = run_golden(operation, _as_arrays(args), _as_arrays(kwargs), golden)
    if form.finish is not None:
        result = form.finish(result, given)

    operands = _arrays_in((args, [value for key, value in kwargs.items() if key not in _PLACEMENT]))
    deciding = operands if form.like is None else _arrays_in(given.get(form.like))
    dtypes = _dtypes(deciding) + [np.dtype(np.int64)] * form.gives_int64
    asked = next((each for each in reversed([*args, *kwargs.values()]) if isinstance(each, DataType)), None)
    result = map_leaves((np.ndarray, np.generic), lambda each: convert(_narrowed(each, dtypes, asked)), result)
    if form.in_place and is_torch(target := given[next(iter(operation.signature.parameters))]):
        target.detach().copy_(result)
        return target
    return result


def _renamed(operation: Operation, form: GoldenForm, kwargs: Kwargs) -> Kwargs:
    """`kwargs` under the names of the op's parameters, as far as they have such a name."""
    parameters = operation.signature.parameters

    def name_of(keyword: str) -> str:
        names = (form.keywords.get(keyword), keyword, operation.aliases.get(keyword), *SYNONYMS.get(keyword, ()))
        return next((name for name in names if name and name in parameters), keyword)

    renamed = {name_of(keyword): value for keyword, value in kwargs.items()}
    if len(renamed) < len(kwargs):
        raise ArgumentTypeError(f"two of the keywords {', '.join(kwargs)} are names for one parameter")
    return renamed


def _as_op_call(operation: Operation, form: GoldenForm, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """The call as one of the op. Values beyond the op's positional parameters go to its keywords, in their order."""
    parameters = operation.signature.parameters
    if any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        return args, {key: value for key, value in kwargs.items() if key in parameters}
    if 0 < len(args) <= len(form.order) and _tensors_line_up(operation, form.order, args):
        args, kwargs = (), dict(zip(form.order, args, strict=False)) | kwargs
    count = sum(each.kind < each.VAR_POSITIONAL for each in parameters.values())
    rest = list(parameters)[min(count, len(args)) :]
    known = {key: value for key, value in kwargs.items() if key in rest or (key in parameters and key != "device")}
    free = [name for name in rest if name not in (*known, *_PLACEMENT)]
    known |= zip(free, args[count:], strict=False)
    # A required parameter that is still missing takes a keyword of any other name.
    needed = [name for name in free if name not in known and parameters[name].default is parameters[name].empty]
    known |= zip(
        needed, (value for key, value in kwargs.items() if key not in (*parameters, *_PLACEMENT)), strict=False
    )

    def or_default(name: str, value: Any) -> Any:  # many of TT-NN's goldens have None where the op has a value
        default = parameters[name].default
        return default if value is None and default is not parameters[name].empty else value

    return tuple(map(or_default, parameters, args[:count])), {key: or_default(key, v) for key, v in known.items()}


def _tensors_line_up(operation: Operation, names: Sequence[str], args: Args) -> bool:
    """Whether the tensors among `args` fall on the parameters that take tensors, and only they do."""
    for name, value in zip(names, args, strict=False):
        form = operation.parameter_form(name)
        if form and value is not None and (rules.TENSOR not in form.walk() if _is_array(value) else form.is_slotted):
            return False
    return True


def _on_device(result: Any, args: Args, kwargs: Kwargs) -> Any:
    tensors = leaves(Tensor, (args, kwargs))
    if not tensors:
        raise ArgumentTypeError("a fallback function needs a ttnn.Tensor among its arguments, and got none")
    first = tensors[0]

    def to_tensor(value: Any) -> Any:
        is_index = first.dtype.is_float and as_array(value).dtype.kind in "iu"
        dtype = kwargs.get("dtype") or (DataType.UINT32 if is_index else first.dtype)
        return from_torch(value, dtype, layout=first.layout, device=first.device())

    return map_leaves(_array_types(), to_tensor, result)


def _array_types() -> tuple[type, ...]:
    return np.ndarray, Tensor, torch_name("Tensor")


def _is_array(value: Any) -> bool:
    return isinstance(value, _array_types())


def _is_complex(value: Any) -> bool:
    return bool(value.is_complex() if is_torch(value) else isinstance(value, np.ndarray) and value.dtype.kind == "c")


def _arrays_in(tree: Any) -> list[Any]:
    return leaves(_array_types(), tree)


def _as_arrays(tree: Any) -> Any:
    """`tree` with a NumPy array of its own for each tensor or array, in float32 where that has 16-bit floats."""

    def widened(value: Any) -> Array:
        array = as_array(value.resolve_conj() if is_torch(value) else value)
        return array.astype(np.float32 if array.dtype.name in ("bfloat16", "float16") else array.dtype)

    return map_leaves(_array_types(), widened, tree)


def _dtypes(operands: Sequence[Any]) -> list[np.dtype[Any]]:
    """The dtypes that decide the result's. As in PyTorch, a rank-0 operand yields to any other of its kind."""
    arrays = [as_array(each.real if _is_complex(each) else each) for each in operands]
    ranked = {each.dtype.kind in "iub" for each in arrays if each.ndim}
    return [each.dtype for each in arrays if each.ndim or (each.dtype.kind in "iub") not in ranked]


def _narrowed(result: Any, dtypes: list[np.dtype[Any]], asked: DataType | None) -> Array:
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
