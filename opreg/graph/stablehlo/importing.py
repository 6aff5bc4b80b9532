"""Tracing a straight line of StableHLO ops, each by its rule, and listing all that stands in the way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.graph import passes
from opreg.graph.portable import PortableGraph
from opreg.graph.stablehlo import elementwise, indexing, movement, products, reductions, sites, windows
from opreg.graph.stablehlo.program import DTYPES, Block, Op, Var
from opreg.graph.stablehlo.reading import read
from opreg.graph.stablehlo.sites import Rule, Site, stretched, wrapped
from opreg.graph.stablehlo.unrolling import Unroller
from opreg.tensor import DataType, Dims, Layout, Tensor, TensorSpec
from opreg.tensor.shape import MAX_RANK

CONVERTERS: dict[str, Rule] = {
    **elementwise.RULES,
    **indexing.RULES,
    **movement.RULES,
    **products.RULES,
    **reductions.RULES,
    **windows.RULES,
}
_KEEP_RANGE = {*movement.RULES, *indexing.RULES, "stablehlo.sort", "stablehlo.select"} - {"stablehlo.scatter"}


class _Faults:
    """What cannot be imported: for each op and reason, the places."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[object, None]] = {}
        self._types: dict[str, str] = {}  # the first that was met of those that differ only in their sizes

    def add(self, what: str, location: object, reason: str) -> None:
        self._places.setdefault((what, reason), {})[location] = None

    def check_types(self, location: object, values: Sequence[Var]) -> bool:
        """Whether all are supported."""
        kinds = [each.kind for each in values if not each.kind.is_supported]
        for kind in kinds:
            text = self._types.setdefault(re.sub(r"\d+x", "", kind.text), kind.text)
            self.add("a value", location, f"the type {text} is not supported")
        return not kinds

    def check(self, op: Op, *, in_region: bool = False) -> bool:
        """Whether there is a rule for `op`, for its types and for all that its regions do."""
        fault = op.fault or (None if op.name in CONVERTERS else "the op is not supported")
        if in_region and not fault and op.name not in elementwise.RULES:
            fault = "the region of a reduction, scatter or sort may have only elementwise ops"
        if fault:
            self.add(op.name, op.location, fault)
        is_fine = self.check_types(op.location, [*op.operands, *op.results]) and not fault
        for region in op.regions:
            for each in region.ops:
                is_fine &= self.check(each, in_region=op.name in CONVERTERS)
        return is_fine

    def raise_any(self) -> None:
        lines = [
            f"{what} at {next(iter(places))}{f' and {len(places) - 1} more' * (len(places) > 1)}: {reason}"
            for (what, reason), places in self._places.items()
        ]
        if self._types:
            lines[-1] += f"\nA tensor needs a static shape of rank {MAX_RANK} or less, and one of {', '.join(DTYPES)}"
        if lines:
            heading = [f"{len(lines)} things cannot be imported:"] * (len(lines) > 1)
            raise OpError("from_stablehlo: " + "\n  ".join(heading + lines))


class _Translator:
    """Keeps the tensor for each value while a graph is traced."""

    def __init__(self, device: MeshDevice, faults: _Faults) -> None:
        self._device, self._faults = device, faults
        self._tensors: dict[Var, Tensor] = {}

    def run(self, main: Block, arguments: Sequence[Tensor]) -> Any:
        for var, x in zip(main.arguments, arguments, strict=True):
            if var.kind.is_supported:
                self._tensors[var] = sites.cast(x, var.kind.element.dtype)
        for op in main.ops:
            try:
                if self._faults.check(op):
                    self._translate(op)
            except OpError as error:
                self._faults.add(op.name, op.location, str(error))
        self._faults.check_types(main.location, [var for var in main.results if var.known is not None])
        self._faults.raise_any()
        results = tuple(sites.cast(self._tensor(var), DTYPES[var.kind.element.name]) for var in main.results)
        return results[0] if len(results) == 1 else results

    def _tensor(self, var: Var, *, may_broadcast: bool = False) -> Tensor:
        """A known value is made when it is first needed. Zeros stand for that of an op that was refused."""
        if may_broadcast and var.number is not None:
            return self._constant(var, var.number, ())
        if var not in self._tensors:
            self._tensors[var] = self._constant(var, 0 if var.known is None else var.known, var.kind.dims)
        return self._tensors[var]

    def _constant(self, var: Var, values: Any, dims: Dims) -> Tensor:
        return Site(Op("", (), [var], None), self._device, self._region).constant(values, dims=dims)

    def _translate(self, op: Op) -> None:
        if all(0 in var.kind.dims for var in op.results):
            return
        broadcasts = op.name in elementwise.RULES and op.name != "stablehlo.bitcast_convert"
        operands = [self._tensor(var, may_broadcast=broadcasts) for var in op.operands]
        given = CONVERTERS[op.name](Site(op, self._device, self._region), *operands)
        for var, x in zip(op.results, [given] if isinstance(given, Tensor) else given, strict=True):
            x = x if op.name in _KEEP_RANGE else wrapped(x, var.kind.element)
            self._tensors[var] = stretched(x, var.kind.dims) if var.kind.dims else x

    def _region(self, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        self._tensors.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            self._translate(op)
        return [self._tensor(var) for var in block.results]


def from_stablehlo(text: str) -> PortableGraph:
    """The graph of a module's `main` function, or of its only one, as from `jax.jit(f).lower(...).as_text()`.

    It takes device tensors with the shapes and dtypes of the arguments, and returns a tensor or a tuple of them.
    """
    if not isinstance(text, str):
        raise ArgumentTypeError(f"from_stablehlo takes the text of a module, got {type_name(text)}")
    functions = read(text)
    name = next(iter(functions)) if len(functions) == 1 else "main"
    if name not in functions:
        raise OpError(f"from_stablehlo: the module needs a function @main, and has {sorted(functions) or 'none'}")
    faults, unroller = _Faults(), Unroller(functions, CONVERTERS)
    faults.check_types(functions[name].location, functions[name].arguments)
    main = unroller.unrolled(functions[name], {})
    if unroller.is_too_long:
        for op in main.ops:
            faults.check(op)
        faults.raise_any()
    kinds = [var.kind for var in main.arguments]
    specs = [TensorSpec(kind.dims, DTYPES.get(kind.element.name, DataType.FLOAT32), Layout.TILE) for kind in kinds]
    graph = PortableGraph.of(name, lambda device, *tensors: _Translator(device, faults).run(main, tensors), specs)
    return cast(PortableGraph, passes.drop_dead_code(graph))
