"""A StableHLO program as plain Python values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import ml_dtypes
import numpy as np

from opreg.tensor import Array, DataType, Dims

# The dtype of a graph's input or result, for each element type. The card has no booleans: they are 0.0 and 1.0.
DTYPES = {
    "f32": DataType.FLOAT32,
    "bf16": DataType.BFLOAT16,
    "i1": DataType.FLOAT32,
    **dict.fromkeys(("i4", "i8", "i16", "i32"), DataType.INT32),
    **dict.fromkeys(("ui4", "ui8"), DataType.UINT8),
    "ui16": DataType.UINT16,
    "ui32": DataType.UINT32,
}


@attrs.frozen(eq=False)
class Element:
    """An element type."""

    name: str
    bits: int
    numpy: np.dtype[Any]

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    @property
    def is_unsigned(self) -> bool:
        return self.name.startswith("u")

    @property
    def is_narrow(self) -> bool:
        """Whether it is an integer of fewer than 32 bits."""
        return not self.is_float and 1 < self.bits < 32

    @property
    def dtype(self) -> DataType:
        """What holds it inside a graph. Few of the card's ops take narrow integers."""
        return DataType.INT32 if self.is_narrow else DTYPES[self.name]

    @property
    def bounds(self) -> tuple[float, float]:
        """The least value and the greatest."""
        if self.is_float:
            return -np.inf, np.inf
        low = 0 if self.is_unsigned or self.bits == 1 else -(2 ** (self.bits - 1))
        return low, low + 2**self.bits - 1


# Those that `DTYPES` lacks can be used only for values that are worked out while importing.
ELEMENTS = {
    name: Element(name, int(name.lstrip("bfiu")), np.dtype(kind))
    for name, kind in {
        "i1": np.bool_, "bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32, "f64": np.float64,
        "i4": ml_dtypes.int4, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
        "ui4": ml_dtypes.uint4, "ui8": np.uint8, "ui16": np.uint16, "ui32": np.uint32, "ui64": np.uint64,
    }.items()
}  # fmt: skip
BOOLEAN, OTHER = ELEMENTS["i1"], Element("other", 0, np.dtype(object))


@attrs.frozen
class Kind:
    """A type. All but tensors of a static shape and a known element type have the element `OTHER`."""

    dims: Dims
    element: Element
    text: str

    @property
    def is_supported(self) -> bool:
        return self.element.name in DTYPES


@attrs.define(eq=False)
class Var:
    """A value. `known` holds its elements if no input affects them, with a size of 1 along any axis that repeats."""

    kind: Kind
    known: Array | None = None

    @property
    def number(self) -> Any:
        """The one value of all its elements, if that is known."""
        return self.known.item() if self.known is not None and self.known.size == 1 else None


@attrs.define(eq=False)
class Op:
    """One op. `fault` says why it cannot be imported, if that was found before its rule was looked for."""

    name: str
    operands: Sequence[Var]
    results: Sequence[Var]
    location: object
    attributes: Mapping[str, Any] = attrs.field(factory=dict)
    regions: Sequence[Block] = ()
    fault: str | None = None


@attrs.frozen(eq=False)
class Block:
    """The body of a function or a region."""

    arguments: Sequence[Var]
    ops: Sequence[Op]
    results: Sequence[Var]
    location: object = None

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def formulas(self, names: Sequence[str]) -> dict[Var, str]:
        """Each value as text such as `select(GT(a, 0.0), a, b)`, given the arguments' names, for rules to recognise."""
        texts = dict(zip(self.arguments, names, strict=True))
        for op in self.ops:
            name = op.attributes.get("comparison_direction", op.name.partition(".")[2])
            name += "_total" * (op.attributes.get("compare_type") == "TOTALORDER")
            if name in ("convert", "bitcast_convert", "reduce_precision"):
                name += f"_{op.results[0].kind.element.name}_{list(op.attributes.values())}"
            text = f"{name}({', '.join(texts.setdefault(each, _literal(each)) for each in op.operands)})"
            texts.update((each, _literal(each) if op.regions or len(text) > 4096 else text) for each in op.results)
        return texts | {each: _literal(each) for each in self.results if each not in texts}

    def formula(self, names: Sequence[str]) -> str:
        return "; ".join(map(self.formulas(names).__getitem__, self.results))


def _literal(var: Var) -> str:
    return f"?{id(var)}" if var.number is None else str(var.number)
