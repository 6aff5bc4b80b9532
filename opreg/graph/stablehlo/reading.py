"""From a module's text to its functions. Only this file knows MLIR's Python bindings."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.graph.stablehlo.nesting import check_nesting
from opreg.graph.stablehlo.program import ELEMENTS, OTHER, Block, Kind, Op, Var
from opreg.tensor import Array
from opreg.tensor.shape import MAX_RANK


def read(text: str) -> dict[str, Block]:
    """The functions that have a body, by name."""
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    check_nesting(text)
    try:
        from jaxlib.mlir import ir
        from jaxlib.mlir._mlir_libs import _jax_mlir_ext
        from jaxlib.mlir.dialects import chlo, sdy, stablehlo
    except ImportError as error:
        raise ImportError("from_stablehlo needs jaxlib: pip install 'opreg[stablehlo]'") from error
    context, dialects = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(dialects)  # the only way to the `func` dialect
    context.append_dialect_registry(dialects)
    for dialect in stablehlo, chlo, sdy:
        dialect.register_dialect(context)
    context.allow_unregistered_dialects = True  # so that their ops are listed with the others that are not supported
    try:
        module = ir.Module.parse(text.encode(errors="replace"), context)
    except ir.MLIRError as error:
        raise OpError(f"from_stablehlo: {error}") from None
    reader = _Reader(ir, stablehlo)
    return {
        each.attributes["sym_name"].value: reader.block(each.regions[0])
        for each in module.body.operations
        if each.operation.name == "func.func" and len(each.regions[0].blocks)
    }


class _Reader:
    def __init__(self, ir: Any, stablehlo: Any) -> None:
        self._ir, self._hlo = ir, stablehlo
        self._vars: dict[Any, Var] = {}
        self._kinds: dict[Any, Kind] = {}

    def block(self, region: Any) -> Block:
        block = region.blocks[0]
        arguments = list(map(self._var, block.arguments))
        ops = list(map(self._op, [each.operation for each in block.operations]))  # `map` adds no frame to the stack
        returns = ops and ops[-1].name in ("func.return", "stablehlo.return")
        results = ops.pop().operands if returns else ()
        return Block(arguments, ops, results, region.owner.location)

    def _op(self, op: Any) -> Op:
        operands, results = list(map(self._var, op.operands)), list(map(self._var, op.results))
        attributes = {name: self._attribute(op.attributes[name]) for name in op.attributes}
        regions = list(map(self.block, [region for region in op.regions if len(region.blocks)]))
        return Op(op.name, operands, results, op.location, attributes, regions)

    def _var(self, value: Any) -> Var:
        if value not in self._vars:
            self._vars[value] = Var(self._kind(value.type))
        return self._vars[value]

    def _kind(self, of: Any) -> Kind:
        if of not in self._kinds:
            is_plain = isinstance(of, self._ir.RankedTensorType) and of.has_static_shape and of.rank <= MAX_RANK
            element = ELEMENTS.get(str(of.element_type), OTHER) if is_plain else OTHER
            self._kinds[of] = Kind(tuple(of.shape) if is_plain else (), element, str(of))
        return self._kinds[of]

    def _attribute(self, attribute: Any) -> Any:
        """A Python value, or `None` for a sort of attribute that no rule reads."""
        ir, hlo = self._ir, self._hlo
        if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr | ir.FlatSymbolRefAttr):
            return attribute.value
        if isinstance(attribute, ir.StringAttr):
            return attribute.value_bytes.decode(errors="replace")
        if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
            return list(attribute)
        if isinstance(attribute, ir.DenseElementsAttr):
            return _elements(attribute, self._kind(attribute.type))
        if isinstance(attribute, ir.DictAttr):
            return {each.name: self._attribute(each.attr) for each in attribute}
        for choice in hlo.ComparisonDirectionAttr, hlo.ComparisonTypeAttr:
            if choice.isinstance(attribute):
                return choice(attribute).value
        records = hlo.DotDimensionNumbers, hlo.ConvDimensionNumbers
        for record in *records, hlo.GatherDimensionNumbers, hlo.ScatterDimensionNumbers:
            if record.isinstance(attribute):
                return record(attribute)
        return None


def _elements(dense: Any, kind: Kind) -> Array | None:
    """A constant's values. MLIR lends NumPy only its own types, so the others are read from what MLIR prints."""
    numpy = kind.element.numpy
    if kind.element is OTHER or 0 in kind.dims:
        return None if kind.element is OTHER else np.empty(kind.dims, numpy)
    if numpy.kind == "b" and not dense.is_splat:
        return np.reshape(list(dense), kind.dims)
    if kind.element.name not in ("bf16", "i4", "ui4") and not dense.is_splat:
        return np.array(dense).reshape(kind.dims)

    def number(word: str) -> Any:
        if word.startswith("0x"):
            return np.array(int(word, 16), f"u{numpy.itemsize}").view(numpy)
        return word == "true" if numpy.kind == "b" else float(word) if kind.element.is_float else int(word)

    text = str(dense).partition("<")[2].partition(">")[0]
    if text.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), numpy).reshape(kind.dims)
    values = np.array([number(word) for word in re.findall(r"[^][, ]+", text)], numpy)
    return values.reshape((1,) * len(kind.dims) if dense.is_splat else kind.dims)
