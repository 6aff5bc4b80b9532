"""`Eltwise`: the verifier, the output rule and the launch that every elementwise op shares."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypedDict, Unpack, cast

import attrs

from opreg.api import Operation, Plan, Run, cached_rule, launch_plan
from opreg.device import Chip
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.eltwise.chains import Chain
from opreg.ops.eltwise.kernels import card_kernel_for, kernel_for, with_scalars
from opreg.ops.eltwise.operands import chip_of, scalar
from opreg.ops.rules import checks, placement, shapes
from opreg.ops.rules.formulas import Formula
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.members import spelled_out
from opreg.tensor import DRAM_MEMORY_CONFIG, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

P = ParamSpec("P")
OnCard: TypeAlias = str | Callable[..., str] | None
PROGRAMS = {1: "f(a)", 2: "f(a, b)", 3: "f(a, b, c)"}  # the plain one for each number of operands
UNKNOWN = ""


class Options(TypedDict, total=False):
    """The keywords of `Eltwise`, which its subclasses pass on."""

    dtypes: Collection[DataType]
    layouts: Collection[Layout]
    verify: Callable[..., object] | None
    golden: Callable[..., Any] | None
    pure: bool
    writes: str | Iterable[str] | None
    doc: str | None
    on_card: OnCard


class Eltwise(Operation):
    """An op that computes each element of its one result from the same element of each operand.

    Args:
        dtypes: What the card takes for each operand; by default, all. The same goes for `layouts`.
        verify: Further checks, run after those of `Eltwise.verify`. It takes one `TensorSpec` per operand, and raises
            `OpError` to refuse them.
        writes: The parameters whose tensors it may change, as in `register_operation`.
        doc: The op's docstring.
        on_card: What a card runs, if not its one program for so many operands: the text of a `Chain` over `a`, `b` and
            `c`, or a function that gives it from their specs, with `None` for a number. No text means not modelled.
    """

    fuses = False  # whether its formulas may be given symbols for arrays, and be run only once: see `rules.fusion`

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
        writes: str | Iterable[str] | None = None,
        doc: str | None = None,
        on_card: OnCard = None,
    ) -> None:
        self._on_card = on_card
        self.dtypes, self.layouts, self._verify_more = tuple(dtypes), tuple(layouts), verify
        super().__init__(name, body, golden=golden, pure=pure, writes=writes)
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

    def chain_for(self, *operands: TensorSpec | None) -> str:
        """The programs that a card runs for these operands."""
        if self._on_card is None:
            return PROGRAMS.get(len(operands), UNKNOWN)
        return self._on_card if isinstance(self._on_card, str) else self._on_card(*operands)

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
        sub_core_grids: CoreRangeSet | None = None,
        approximate: bool = False,
        on_card: str | None = None,
    ) -> Tensor:
        """Verify a call and queue `formula` of its operands. The result takes after `like`, or the first tensor."""
        inputs = [each for each in operands if isinstance(each, Tensor)]
        if not inputs:
            raise ArgumentTypeError(f"one operand must be a ttnn.Tensor, got {', '.join(map(type_name, operands))}")
        like = inputs[0] if like is None else like
        scalars = [None if isinstance(each, Tensor) else scalar(each, like.dtype) for each in operands]
        specs = [each.spec if isinstance(each, Tensor) else None for each in operands]
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(like)
        plan = eltwise_plan(
            self, with_scalars, approximate or None, on_card,
            like.spec, dtype, memory_config, output, chip, sub_core_grids, *specs,
        )  # fmt: skip
        return launch_plan(plan, inputs, out=output_tensor, args=(formula, scalars))

    def map(
        self,
        activation: Activation,
        tensor: Tensor,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        sub_core_grids: CoreRangeSet | None = None,
        dtype: DataType | None = None,
        on_card: str | None = None,
    ) -> Tensor:
        """Verify a call and queue a function of one operand, which on bfloat16 becomes a table."""
        output = None if output_tensor is None else output_tensor.spec
        chip = None if memory_config is None else chip_of(tensor)
        spec, approximate = tensor.spec, activation.is_approximate or None
        plan = eltwise_plan(
            self, Activation.unrounded, approximate, on_card,
            spec, dtype, memory_config, output, chip, sub_core_grids, spec,
        )  # fmt: skip
        return launch_plan(plan, (tensor,), out=output_tensor, args=(activation,))


class EndsInWhere(Eltwise):
    """An op of two operands whose last step on the card is `where`, which places the result by its own rule."""


def eltwise(
    name: str, kind: type[Eltwise] = Eltwise, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[Eltwise, P], Tensor]], Callable[P, Tensor]]:
    """Register a function with a signature of its own as an `Eltwise`. Like a method, it is given the op first.

    Unless `writes` says otherwise, it has a parameter `output_tensor` and writes to nothing else.
    """
    options.setdefault("writes", "output_tensor")

    def register(body: Callable[Concatenate[Eltwise, P], Tensor]) -> Callable[P, Tensor]:
        op = kind.__new__(kind)
        op.fuses = True
        kind.__init__(op, name, MethodType(spelled_out(body), op), **options)
        return cast(Callable[P, Tensor], op)

    return register


@cached_rule
def eltwise_plan(
    op: Eltwise,
    formula: Formula,
    approximate: bool | None,
    on_card: str | None,
    like: TensorSpec,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
    output: TensorSpec | None,
    chip: Chip | None,
    sub_core_grids: CoreRangeSet | None,
    *operands: TensorSpec | None,
) -> Plan:
    """The plan of any elementwise call. `formula` gets the launch's `args`, and then an array for each tensor.

    `None` among the operands is a scalar. Callers also say `None` for "not approximate", as it is quicker to look up.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    checks.hint("dtype", dtype, DataType)
    checks.hint("memory_config", memory_config, MemoryConfig)
    specs = [each or like.replace(shape=(), memory_config=DRAM_MEMORY_CONFIG) for each in operands]
    op.verify(specs, output)
    if output is not None and dtype not in (None, output.dtype):
        raise OpError(f"dtype is {dtype.label}, and output_tensor has dtype {output.dtype.label}")
    spec = output or op.result_spec(specs, like, dtype, memory_config, chip)
    is_rough = bool(approximate)
    steps: Chain | Run = Run("map", approximate=is_rough)
    if text := on_card or op.chain_for(*operands):
        names, function = (
            [name for name, each in zip("abc", operands, strict=False) if each],
            op.name.removeprefix("ttnn."),
        )
        steps = Chain(
            text,
            names,
            [spec],
            memory_config,
            function,
            cores=sub_core_grids,
            approximate=is_rough,
            allocates_first=output is not None,
        )
    card_kernel = card_kernel_for(formula, operands, spec)
    return attrs.evolve(kernel_for(formula, operands, spec, op.fuses), steps=steps, card_kernel=card_kernel)
