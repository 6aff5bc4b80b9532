"""`Eltwise`: the verifier, the output rule and the launch that every elementwise op shares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack, cast

import numpy as np

from opreg.api import Operation, cached_rule, launch_op
from opreg.device import Chip, Kernel
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.eltwise.operands import (
    chip_of,
    scalar,
)
from opreg.ops.rules import checks, placement, shapes
from opreg.ops.rules.formulas import Formula
from opreg.ops.rules.mapping import NARROW, Activation, to_bfloat16
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    """The keywords of `Eltwise`, which its subclasses pass on."""

    dtypes: Collection[DataType]
    layouts: Collection[Layout]
    verify: Callable[..., object] | None
    golden: Callable[..., Any] | None
    pure: bool
    doc: str | None


class Eltwise(Operation):
    """An op that computes each element of its one result from the same element of each operand.

    Args:
        dtypes: What the card takes for each operand; by default, all. The same goes for `layouts`.
        verify: Further checks, run after those of `Eltwise.verify`. It takes one `TensorSpec` per operand, and raises
            `OpError` to refuse them.
        doc: The op's docstring.
    """

    def __init__(
        self,
        name: str,
        body: Callable[..., Any],
        *,
        dtypes: Collection[DataType] = tuple(DataType),
        layouts: Collection[Layout] = tuple(Layout),
        verify: Callable[..., object] | None = None,
        golden: Callable[..., Any] | None = None,
        pure: bool = True,
        doc: str | None = None,
    ) -> None:
        self.dtypes, self.layouts, self._verify_more = tuple(dtypes), tuple(layouts), verify
        super().__init__(name, body, golden=golden, pure=pure)
        self.__doc__ = doc or self.__doc__

    def verify(self, operands: Sequence[TensorSpec], output: TensorSpec | None = None) -> None:
        """Refuse operands that do not broadcast or that the op does not take, and an `output` that does not fit.

        A scalar is described as a tensor of rank 0. This runs once for each set of specs, so it must depend on nothing
        else. That all the tensors are on one device is checked at every launch.
        """
        dims = shapes.broadcast(*(each.dims for each in operands))
        for place, operand in enumerate(operands):
            name = f"operand {place}" if len(operands) > 1 else "the input"
            checks.require_dtype(name, operand, self.dtypes)
            if operand.layout not in self.layouts:
                checks.require_layout(name, operand, self.layouts[0])
        if output is not None:
            if shapes.without_leading_ones(output.dims) != shapes.without_leading_ones(dims):
                raise OpError(f"output_tensor has shape {list(output.dims)}, and the result has shape {list(dims)}")
            checks.require_layout("output_tensor", output, placement.joint_layout(operands))
        if self._verify_more is not None:
            self._verify_more(*operands)

    def result_spec(
        self,
        operands: Sequence[TensorSpec],
        like: TensorSpec,
        dtype: DataType | None,
        memory_config: MemoryConfig | None,
        chip: Chip | None,
    ) -> TensorSpec:
        """The spec of a new result, which takes after the operand `like` wherever it is not told otherwise."""
        dtype = dtype or like.dtype
        result = like.replace(
            shape=shapes.broadcast(*(each.dims for each in operands)),
            dtype=dtype,
            layout=Layout.TILE if dtype.is_block_float else placement.joint_layout(operands),
            memory_config=DRAM_MEMORY_CONFIG if like.memory_config.is_sharded() else None,
        )
        if len(operands) == 2 and not isinstance(self, EndsInWhere):
            memory_config = placement.binary_config(operands, memory_config)
        return placement.elementwise_spec(result, operands, memory_config, chip)

    def launch(
        self,
        formula: Formula,
        operands: Sequence[Tensor | float],
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        *,
        dtype: DataType | None = None,
        like: Tensor | None = None,
    ) -> Tensor:
        """Verify a call and queue `formula` of its operands. The result takes after `like`, or the first tensor."""
        inputs = [each for each in operands if isinstance(each, Tensor)]
        if not inputs:
            raise ArgumentTypeError(f"one operand must be a ttnn.Tensor, got {', '.join(map(type_name, operands))}")
        like = inputs[0] if like is None else like
        scalars = [None if isinstance(each, Tensor) else scalar(each, like.dtype) for each in operands]
        specs = tuple(each.spec if isinstance(each, Tensor) else None for each in operands)
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(like)
        spec = verified_spec(self, specs, like.spec, dtype, memory_config, output, chip)
        return launch_op(functools.partial(evaluate, formula, scalars, spec), inputs, spec, out=output_tensor)

    def map(
        self,
        activation: Activation,
        tensor: Tensor,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        dtype: DataType | None = None,
    ) -> Tensor:
        """Verify a call and queue a function of one operand, which on bfloat16 becomes a table."""
        if sub_core_grids is not None:
            checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(tensor)
        kernel, spec, rounded = _map_plan(self, activation, tensor.spec, dtype, memory_config, output, chip)
        return launch_op(kernel, (tensor,), spec, out=output_tensor, rounded=rounded)


class EndsInWhere(Eltwise):
    """An op of two operands whose last step on the card is `where`, which places the result by its own rule."""


def eltwise(
    name: str, kind: type[Eltwise] = Eltwise, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[Eltwise, P], Tensor]], Callable[P, Tensor]]:
    """Register a function with a signature of its own as an `Eltwise`. Like a method, it is given the op first."""

    def register(body: Callable[Concatenate[Eltwise, P], Tensor]) -> Callable[P, Tensor]:
        op = kind.__new__(kind)
        kind.__init__(op, name, MethodType(body, op), **options)
        return cast(Callable[P, Tensor], op)

    return register


def typed_as(method: F) -> Callable[[object], F]:
    """Show type checkers an op's body as its `__call__`. A real override would cost every call a frame."""
    return lambda _: method


@cached_rule
def verified_spec(
    op: Eltwise,
    operands: tuple[TensorSpec | None, ...],
    like: TensorSpec,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output: TensorSpec | None,
    chip: Chip | None,
) -> TensorSpec:
    """The spec that a call writes. `None` among the operands is a scalar."""
    checks.hint("dtype", dtype, DataType)
    checks.hint("memory_config", memory_config, MemoryConfig)
    specs = [each or like.replace(shape=(), memory_config=DRAM_MEMORY_CONFIG) for each in operands]
    op.verify(specs, output)
    if output is None:
        return op.result_spec(specs, like, dtype, memory_config, chip)
    if dtype not in (None, output.dtype):
        raise OpError(f"dtype is {dtype.label}, and output_tensor has dtype {output.dtype.label}")
    return output


@cached_rule
def _map_plan(
    op: Eltwise,
    activation: Activation,
    source: TensorSpec,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output: TensorSpec | None,
    chip: Chip | None,
) -> tuple[Kernel, TensorSpec, bool]:
    spec = verified_spec(op, (source,), source, dtype, memory_config, output, chip)
    if source.dtype in NARROW and spec.dtype in NARROW and spec.dims == source.dims:
        return functools.partial(activation, dtype=spec.dtype), spec, bool(activation)
    return functools.partial(evaluate, activation.unrounded, [None], spec), spec, False


def evaluate(formula: Formula, scalars: Sequence[Any], spec: TensorSpec, *arrays: Array) -> Any:
    """The kernel of any elementwise op: `formula` of `scalars`, with one of `arrays` in place of each `None`."""
    remaining = iter(arrays)
    result = formula(*[next(remaining) if each is None else each for each in scalars])
    if type(result) is not np.ndarray and not isinstance(result, np.generic):
        return result
    if result.dtype == np.float64 and spec.dtype in NARROW:
        result = to_bfloat16(result)
    if result.ndim != len(spec.dims) and result.size == spec.volume:  # an `output_tensor` with other leading ones
        result = result.reshape(spec.dims)
    return result
