"""Ops of one or two operands, each made from a name and a NumPy function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import attrs
import numpy as np

from opreg.api import Plan, Run, cached_rule, launch_plan
from opreg.device import Chip, Kernel, SubDeviceId
from opreg.errors import ContractError, type_name
from opreg.ops.eltwise.chains import Chain
from opreg.ops.eltwise.interface import Eltwise, Options, eltwise_plan
from opreg.ops.eltwise.kernels import evaluate, evaluate_fused, evaluate_narrow, is_worth_fusing, with_scalars
from opreg.ops.eltwise.operands import chip_of, nearest_bfloat16, scalar
from opreg.ops.eltwise.small import SMALL, is_plain_arithmetic, small_plan
from opreg.ops.rules import card_elementwise, checks
from opreg.ops.rules import formulas as f
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.formulas import Formula
from opreg.ops.rules.fusion import as_array
from opreg.ops.rules.mapping import NARROW, Activation
from opreg.ops.rules.members import typed_as
from opreg.tensor import Array, CoreRangeSet, DataType, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.packed import widened

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
Activations: TypeAlias = tuple[ActivationLike, ActivationLike, ActivationLike]  # for a, for b and for the result
Hints: TypeAlias = tuple[Any, ...]  # use_legacy, sub_core_grids and sub_device_id; then `FAST`, if that is asked for
FAST = (True,)
_UNSET = (None, None, None)


@attrs.frozen
class _Swapped:
    """A formula for a call that puts the number first."""

    formula: Formula

    def __call__(self, a: Array, b: Array) -> Any:
        return self.formula(b, a)


_NUMBER_FIRST: dict[Formula, str] = {  # the card's function that does the same with the number second
    _Swapped(np.add): "add",
    _Swapped(np.subtract): "rsub",
    _Swapped(np.multiply): "multiply",
    _Swapped(f.card_product): "multiply",
}


class EltwiseUnary(Eltwise):
    """Register `function` of one array as an op: `cube = EltwiseUnary("ttnn.my.cube", lambda x: x**3)`.

    The function gets what a kernel does, and may return any real or boolean NumPy type. It must treat each element on
    its own, because on bfloat16 it may be run once on all 65,536 values and looked up from then on. It is also the
    default golden. The keywords are those of `Eltwise`.
    """

    def __init__(self, name: str, function: Callable[[Array], Any], **options: Unpack[Options]) -> None:
        options, self.function = _with_defaults(options, name, function, self.call), function
        self._activation = Activation.of(function if self.fuses else functools.partial(function))  # which is hashable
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

    if TYPE_CHECKING:  # a real override would cost every call a frame

        @typed_as(call)
        def __call__(self) -> None: ...


class EltwiseBinary(Eltwise):
    """Register `function` of two arrays as an op: `hypot = EltwiseBinary("ttnn.my.hypot", np.hypot)`.

    The function gets what a kernel does, in shapes that broadcast, and a NumPy number for a scalar second operand. It
    may return any real or boolean NumPy type, and is also the default golden. The keywords are those of `Eltwise`.
    """

    takes_number_first = False
    _has_plain_call = False  # whether `call`, given two tensors and no keyword, only combines them

    def __init__(self, name: str, function: Callable[[Array, Array], Any], **options: Unpack[Options]) -> None:
        options, self.function = _with_defaults(options, name, function, self.call), function
        options["golden"] = with_activations(options["golden"] or function)
        super().__init__(name, self.call, **options)
        if self._has_plain_call:
            self._add_shortcut(binary_plan)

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
        activations: Activations = _UNSET,
        hints: Hints = _UNSET,
        function: Formula | None = None,
    ) -> Tensor:
        """Verify a call and queue it. `activations` are for `a`, `b` and the result; `function` replaces the op's."""
        is_bare = dtype is None and memory_config is None and output_tensor is None and function is None
        if is_bare and activations == hints == _UNSET and type(a) is type(b) is Tensor:  # a short key is quicker
            return launch_plan(binary_plan(self, a.spec, b.spec), (a, b))
        if type(a) is not Tensor and self.takes_number_first and isinstance(b, Tensor) and isinstance(a, Real):
            function = _Swapped(self.formula_for(function or self.function, b.dtype, b.dtype, dtype or b.dtype))
            a, b, activations = b, a, (activations[1], activations[0], activations[2])
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(a)
        extras = () if activations == hints == _UNSET else (activations, hints)  # a flat key is quicker
        if isinstance(b, Tensor):
            plan = binary_plan(self, a.spec, b.spec, function, dtype, memory_config, output, chip, *extras)
            return launch_plan(plan, (a, b), out=output_tensor)
        plan = binary_plan(self, a.spec, None, function, dtype, memory_config, output, chip, *extras)
        return launch_plan(plan, (a,), out=output_tensor, args=(self.scalar_beside(a.spec.dtype, b),))

    def scalar_beside(self, dtype: DataType, value: object) -> Any:
        """The NumPy number that the function gets for a scalar operand."""
        exact = scalar(value, dtype)
        if dtype in NARROW and self.function in _COMPARISONS:
            return scalar(nearest_bfloat16(float(exact)), dtype)  # or no element would equal 0.1
        return exact

    def chain_of(self, function: Formula, a: TensorSpec, b: TensorSpec | None) -> str | None:
        """The card's programs, if a `function` that replaces the op's changes them."""
        return None

    def formula_for(self, function: Formula, a: DataType, b: DataType, result: DataType) -> Formula:
        """What computes `function` for operands and a result of these dtypes."""
        return function


def with_activations(reference: Formula) -> Formula:
    """The golden of a binary op, from one that knows nothing of fused activations."""

    def golden(a: Array, b: Array, **given: Any) -> Any:
        def after(x: Any, *keywords: str) -> Any:
            activation = [given[keyword] for keyword in keywords if given.get(keyword)]
            return activated(x, activation) if activation else x

        a = after(a, "input_tensor_a_activations", "input_tensor_a_activation")
        b = after(b, "input_tensor_b_activations")
        options = {keyword: given[keyword] for keyword in ("alpha", "rounding_mode") if keyword in given}
        return after(reference(a, b, **options), "activations", "fused_activations")

    return golden


def _with_defaults(options: Options, name: str, function: Formula, call: Callable[..., Tensor]) -> Options:
    """`options` with a builder's defaults. A subclass's own `call` may have no `output_tensor` to write to."""
    if not callable(function):
        raise ContractError(f"{name}: function must be a function of NumPy arrays, got {type_name(function)}")
    if "output_tensor" in inspect.signature(call).parameters:
        options.setdefault("writes", "output_tensor")
    doc = f"{options.get('doc') or 'An elementwise function.'}\n\n{inspect.cleandoc(call.__doc__ or '')}"
    return {**options, "golden": options.get("golden") or function, "doc": doc}


@cached_rule
def binary_plan(
    op: EltwiseBinary,
    a: TensorSpec,
    b: TensorSpec | None,
    function: Formula | None = None,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output: TensorSpec | None = None,
    chip: Chip | None = None,
    activations: Activations = _UNSET,
    hints: Hints = _UNSET,
) -> Plan:
    """`eltwise_plan`, with the op's formula for these dtypes and fused activations. `b` is `None` for a scalar."""
    use_legacy, sub_core_grids, sub_device_id, *is_fast = hints
    checks.hint("use_legacy", use_legacy, bool)
    checks.hint("sub_device_id", sub_device_id, SubDeviceId)
    on_a, on_b, after = fused = [fused_activation(each) for each in activations]
    function, approximate = function or op.function, any(each.is_approximate for each in fused)
    bare = eltwise_plan(
        op, with_scalars, approximate or None, op.chain_of(function, a, b),
        a, dtype, memory_config, output, chip, sub_core_grids, a, b,
    )  # fmt: skip
    steps, name = bare.steps, ""
    if isinstance(steps, Chain):
        name = f"fast_{steps.function}" if is_fast and steps.function in ("multiply", "div") else steps.function
        steps = attrs.evolve(steps, function=name, activations=tuple(fused) if any(fused) else ())
    spec, b_dtype = bare.specs, (b or a).dtype
    formula = op.formula_for(function, a.dtype, b_dtype, spec.dtype)
    rounded = is_plain_arithmetic(formula, a, b, spec)
    if function is not op.function:
        name = _NUMBER_FIRST.get(function, "")
    has_recipe = name in card_elementwise.RECIPES and a.dtype.is_float and b_dtype.is_float

    def with_fused(x: Array, y: Array) -> Any:
        result = as_array(formula(on_a(x, a.dtype), on_b(as_array(y), b_dtype)))
        return after(result.astype(spec.dtype.numpy) if result.dtype == bool else result, spec.dtype)

    def on_card(runs: Sequence[Run], *operands: Any) -> Any:
        x, y = operands if b else operands[::-1]
        if has_recipe:
            result = card_elementwise.binary(name, x, a.dtype, y, b_dtype if b else None, spec.dtype, fused)
            return result.reshape(spec.dims)
        return card_elementwise.finished(evaluate(whole, spec, widened(x), widened(y)), spec.dtype, a.dtype, b_dtype)

    whole, is_fused = with_fused if any(fused) else formula, op.fuses and is_worth_fusing(spec, a, b)
    card_kernel = on_card if spec.dtype.is_float else None
    if rounded and spec.volume < SMALL and not any(fused):
        return attrs.evolve(small_plan(formula, spec, steps, takes_scalar=b is None), card_kernel=card_kernel)
    if is_fused:
        kernel: Kernel = functools.partial(evaluate_fused, whole, spec, narrow=rounded)
    else:
        kernel = functools.partial(evaluate_narrow if rounded else evaluate, whole, spec)
    # A launch's `args` come first, and a scalar is the second operand.
    ordered: Kernel = kernel if b else lambda y, x: kernel(x, y)
    return Plan(spec, ordered, steps, rounded=rounded, packed=is_fused, card_kernel=card_kernel)
