"""Ops of one or two operands, each made from a name and a NumPy function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from opreg import tuned
from opreg.api import cached_rule, launch_op
from opreg.device import Chip, Kernel, SubDeviceId
from opreg.errors import ContractError, type_name
from opreg.ops.eltwise.interface import Eltwise, Options, evaluate, typed_as, verified_spec
from opreg.ops.eltwise.operands import (
    chip_of,
    nearest_bfloat16,
    scalar,
)
from opreg.ops.rules import checks, shapes
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.formulas import Formula
from opreg.ops.rules.mapping import NARROW, WORTH_SHARING, Activation
from opreg.tensor import Array, CoreRangeSet, DataType, Dims, MemoryConfig, Tensor, TensorSpec


class EltwiseUnary(Eltwise):
    """Register `function` of one array as an op: `cube = EltwiseUnary("ttnn.my.cube", lambda x: x**3)`.

    The function gets what a kernel does, and may return any real or boolean NumPy type. It must treat each element on
    its own, because on bfloat16 it may be run once on all 65,536 values and looked up from then on. It is also the
    default golden. The keywords are those of `Eltwise`.
    """

    def __init__(self, name: str, function: Callable[[Array], Any], **options: Unpack[Options]) -> None:
        self.function = _checked(name, function)
        self._activation = Activation.of(functools.partial(function))  # hashable, whatever `function` is
        options["golden"] = options.get("golden") or function
        options["doc"] = f"{options.get('doc') or 'An elementwise function.'}\n\n{self.call.__doc__}"
        super().__init__(name, self.call, **options)

    def call(
        self,
        input_tensor: Tensor,
        *,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        sub_core_grids: CoreRangeSet | None = None,
    ) -> Tensor:
        """`sub_core_grids` is a speed hint."""
        return self.map(self._activation, input_tensor, memory_config, output_tensor, sub_core_grids)

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...


class EltwiseBinary(Eltwise):
    """Register `function` of two arrays as an op: `hypot = EltwiseBinary("ttnn.my.hypot", np.hypot)`.

    The function gets what a kernel does, in shapes that broadcast, and a NumPy number for a scalar second operand. It
    may return any real or boolean NumPy type, and is also the default golden. The keywords are those of `Eltwise`.
    """

    takes_number_first = False

    def __init__(self, name: str, function: Callable[[Array, Array], Any], **options: Unpack[Options]) -> None:
        self.function = _checked(name, function)
        self._compares = function in _COMPARISONS
        options["golden"] = with_activations(options.get("golden") or function)
        options["doc"] = f"{options.get('doc') or 'An elementwise function.'}\n\n{self.call.__doc__}"
        super().__init__(name, self.call, **options)

    def call(
        self,
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        dtype: DataType | None = None,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        activations: ActivationLike = None,
        input_tensor_a_activations: ActivationLike = None,
        input_tensor_b_activations: ActivationLike = None,
        use_legacy: bool | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        sub_device_id: SubDeviceId | None = None,
    ) -> Tensor:
        """`use_legacy`, `sub_core_grids` and `sub_device_id` are speed hints."""
        return self.combine(
            input_tensor_a, input_tensor_b, dtype, memory_config, output_tensor,
            (input_tensor_a_activations, input_tensor_b_activations, activations),
            (use_legacy, sub_core_grids, sub_device_id),
        )  # fmt: skip

    if TYPE_CHECKING:

        @typed_as(call)
        def __call__(self) -> None: ...

    def combine(
        self,
        a: Tensor,
        b: Tensor | float,
        dtype: DataType | None,
        memory_config: MemoryConfig | None,
        output_tensor: Tensor | None,
        activations: tuple[ActivationLike, ActivationLike, ActivationLike] = (None, None, None),
        hints: tuple[object, object, object] = (None, None, None),
        function: Formula | None = None,
    ) -> Tensor:
        """Verify a call and queue it. `activations` are for `a`, `b` and the result; `function` replaces the op's."""
        bare = dtype is None and memory_config is None and output_tensor is None and function is None
        if bare and activations == hints == _UNSET and type(a) is type(b) is Tensor:
            kernel, spec, rounded = _usual_plan(self, a.spec, b.spec)
            return launch_op(kernel, (a, b), spec, rounded=rounded)
        if self.takes_number_first and isinstance(b, Tensor) and isinstance(a, Real):
            function = f.swapped(self.formula_for(function or self.function, b.dtype, b.dtype, dtype or b.dtype))
            a, b, activations = b, a, (activations[1], activations[0], activations[2])
        if hints != _UNSET:
            for (name, kind), value in zip(_HINTS.items(), hints, strict=True):
                checks.hint(name, value, kind)
        fused = None if activations == _UNSET else tuple(map(fused_activation, activations))
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(a)
        if isinstance(b, Tensor):
            kernel, spec, rounded = _plan(self, function, a.spec, b.spec, dtype, memory_config, output, chip, fused)
            return launch_op(kernel, (a, b), spec, out=output_tensor, rounded=rounded)
        kernel, spec, rounded = _plan(self, function, a.spec, None, dtype, memory_config, output, chip, fused)
        kernel = functools.partial(_with_scalar, kernel, self.scalar_beside(a.spec.dtype, b))
        return launch_op(kernel, (a,), spec, out=output_tensor, rounded=rounded)

    def scalar_beside(self, dtype: DataType, value: object) -> Any:
        """The NumPy number that the function gets for a scalar operand."""
        exact = scalar(value, dtype)
        if self._compares and dtype in NARROW:
            return scalar(nearest_bfloat16(float(exact)), dtype)  # or no element would equal 0.1
        return exact

    def formula_for(self, function: Formula, a: DataType, b: DataType, result: DataType) -> Formula:
        """What computes `function` for operands and a result of these dtypes."""
        return function


def with_activations(reference: Formula) -> Formula:
    """The golden of a binary op, from one that knows nothing of fused activations."""

    def golden(a: Array, b: Array, **given: Any) -> Any:
        def activated(x: Any, *keywords: str) -> Any:
            activation = fused_activation([given.get(keyword) for keyword in keywords])
            return activation.unrounded(np.asarray(x)) if activation else x

        a = activated(a, "input_tensor_a_activations", "input_tensor_a_activation")
        b = activated(b, "input_tensor_b_activations")
        options = {keyword: given[keyword] for keyword in ("alpha", "rounding_mode") if keyword in given}
        return activated(reference(a, b, **options), "activations", "fused_activations")

    return golden


_FLOAT32 = np.dtype(np.float32)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_LOOPS = (np.add, np.subtract, np.multiply, np.divide, f.card_product, f.card_quotient)  # as `tuned` numbers them
_UNSET = (None, None, None)
_HINTS = {"use_legacy": bool, "sub_core_grids": CoreRangeSet, "sub_device_id": SubDeviceId}


def _checked(name: str, function: Formula) -> Formula:
    if not callable(function):
        raise ContractError(f"{name}: function must be a function of NumPy arrays, got {type_name(function)}")
    return function


@cached_rule
def _usual_plan(op: EltwiseBinary, a: TensorSpec, b: TensorSpec) -> tuple[Kernel, TensorSpec, bool]:
    """`_plan` for two tensors and no options, under a key that is quicker to look up."""
    return _plan(op, None, a, b, None, None, None, None, None)


@cached_rule
def _plan(
    op: EltwiseBinary,
    function: Formula | None,
    a: TensorSpec,
    b: TensorSpec | None,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output: TensorSpec | None,
    chip: Chip | None,
    fused: tuple[Activation, ...] | None,
) -> tuple[Kernel, TensorSpec, bool]:
    """The kernel of a binary call, the spec that it writes, and whether it rounds. `b` is `None` for a scalar."""
    spec = verified_spec(op, (a, b), a, dtype, memory_config, output, chip)
    function = op.formula_for(function or op.function, a.dtype, (b or a).dtype, spec.dtype)
    loop = _one_pass(function, a, b, spec)
    if fused is None or not any(fused):
        return loop or functools.partial(evaluate, function, [None, None], spec), spec, loop is not None
    (on_a, on_b, after), inner, b_dtype = fused, loop or function, (b or a).dtype

    def activated(x: Array, y: Array) -> Any:
        result = np.asarray(inner(on_a(x, a.dtype), on_b(np.asarray(y), b_dtype)))
        return after(result.astype(spec.dtype.numpy) if result.dtype == bool else result, spec.dtype)

    return functools.partial(evaluate, activated, [None, None], spec), spec, loop is not None


def _one_pass(function: Formula, a: TensorSpec, b: TensorSpec | None, spec: TensorSpec) -> Kernel | None:
    """A compiled kernel, if this is plain arithmetic into bfloat16 and `b` is a scalar, a row or the shape of `a`."""
    row = () if b is None else shapes.without_leading_ones(b.dims)
    if not (
        function in _LOOPS
        and spec.dtype in NARROW
        and a.dtype.is_float
        and (b or a).dtype.is_float
        and a.volume == spec.volume > 0
        and a.dims[len(a.dims) - len(row) :] == row
    ):
        return None
    return functools.partial(
        _combine if spec.volume < WORTH_SHARING else _combine_shared, _LOOPS.index(function), spec.dims
    )


def _combine(operator: int, dims: Dims, a: Array, b: Array) -> Array:
    out, loops = np.empty(dims, _FLOAT32), tuned.elementwise
    loops.combine(operator, a.ravel(), b.ravel(), out.ravel())
    return out


def _combine_shared(operator: int, dims: Dims, a: Array, b: Array) -> Array:
    out, loops = np.empty(dims, _FLOAT32), tuned.elementwise
    left, right, flat, unit = a.ravel(), b.ravel(), out.ravel(), 1 if b.size == a.size else b.size

    def part(start: int, stop: int) -> None:
        span = slice(start * unit, stop * unit)
        loops.combine(operator, left[span], right[span] if b.size == a.size else right, flat[span])

    tuned.threads.split(part, a.size // unit, a.size)
    return out


def _with_scalar(kernel: Kernel, value: Any, x: Array) -> Any:
    return kernel(x, value)
