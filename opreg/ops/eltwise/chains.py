"""A notation for ops that the card runs as a chain of elementwise programs, such as `"t = exp(a); t / (t + 1)"`.

A chain is Python text that says which programs run, on what, and how long their results live. It gives no values, so
any number stands for every other. Each operator, and each call of one, two or three operands, is one program.

- A result with no name is freed at the end of its statement, as in C++. One with a name lives until that is rebound
  or deleted.
- Each bare expression is the op's next output. `out = ...` writes into that output on the way, and `last` is the
  output before it. `x and y` computes `x` only to drop it.
- `f` is the op's own function. `full(x)` is a constant like `x`. `cast(x, y)` is `x` in the dtype of `y`, or in a
  dtype by name, and `match(x, y)` is the same if the dtypes differ.
- Results go where the call's `memory_config` says, except within `plain(...)`. That of `early(...)` goes into
  the output, if this exists already.
- A name with a capital is a program of its own, with two tiles of buffer for each tensor.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.errors import OpError
from opreg.ops.programs import elementwise, layouts, memory, shapes
from opreg.ops.programs.elementwise import Out, result_of, spec_of
from opreg.ops.rules import placement
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import CoreRangeSet, DataType, Dims, Layout, MemoryConfig, TensorSpec
from opreg.tensor.cores import rectangle

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "div", ast.Pow: "pow",
    ast.BitAnd: "logical_and", ast.BitOr: "logical_or",
    ast.Eq: "eq", ast.Gt: "gt", ast.GtE: "ge", ast.Lt: "lt", ast.LtE: "le",
}  # fmt: skip
_DTYPES = {dtype.label: dtype for dtype in DataType}
_parsed = functools.lru_cache(maxsize=256)(ast.parse)


@attrs.frozen
class Chain:
    """A plan's steps, from the text of a chain.

    Attributes:
        inputs: What the text calls each input of the launch. A name that is none of these stands for a number.
        outputs: With `None` for one that is not wanted.
        function: What `f` is.
        activations: Those of its first operand, its second and its result.
        allocates_first: The outputs are allocated before any program runs.
        others: Further functions that the text may call, with the card first.
    """

    text: str
    inputs: Sequence[str]
    outputs: Sequence[TensorSpec | None]
    memory_config: MemoryConfig | None = None
    function: str = ""
    activations: tuple[Hashable, ...] = ()
    cores: CoreRangeSet | None = None
    approximate: bool = False
    allocates_first: bool = False
    others: Mapping[str, Callable[..., CardTensor]] = {}

    def __call__(self, card: Card, *inputs: CardTensor | None) -> list[Any]:
        names: dict[str, Any] = {**_DTYPES, **dict(zip(self.inputs, inputs, strict=True))}
        outputs: list[Any] = [card.allocate(each) if each and self.allocates_first else each for each in self.outputs]
        done = 0
        for statement in _parsed(self.text).body:
            if done == len(outputs):  # a number has no gradient, so the text may go on
                break
            evaluate = _Statement(self, card, names).evaluate
            names["out"], names["last"] = outputs[done], outputs[done - 1]
            match statement:
                case ast.Delete(targets):
                    for target in targets:
                        del names[ast.unparse(target)]
                case ast.Assign([ast.Name(name)], value) if name != "out":
                    names[name] = evaluate(value, self.memory_config)
                case ast.Assign(value=value) | ast.Expr(value):
                    outputs[done] = outputs[done] and evaluate(value, self.memory_config, outputs[done])
                    done += isinstance(statement, ast.Expr)
        return outputs


@attrs.frozen
class _Statement:
    """One statement being run. It keeps its results alive."""

    chain: Chain
    card: Card
    names: Mapping[str, Any]
    results: list[CardTensor] = attrs.Factory(list)

    def evaluate(self, node: ast.expr, config: MemoryConfig | None, out: Out | None = None) -> Any:
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Call(ast.Name("plain"), [inner]):
                return self.evaluate(inner, None, out)
            case ast.Call(ast.Name("early"), [inner]):
                return self.evaluate(inner, config, self.names["out"] if self.chain.allocates_first else None)
            case ast.Call(ast.Name(function), nodes):
                pass
            case ast.BoolOp(ast.And(), nodes):
                return [self.evaluate(each, config) for each in nodes][-1]
            case ast.UnaryOp(operand=operand):
                function, nodes = "neg", [operand]
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                function, nodes = _OPERATORS[type(operator)], [left, right]
            case _:
                return None
        operands = [self.evaluate(each, config) for each in nodes]
        if not any(operands[:1] if function in ("cast", "match") else operands):
            return None
        self.results.append(self.apply(function, operands, config, out))
        return self.results[-1]

    def apply(self, function: str, operands: list[Any], config: MemoryConfig | None, out: Out | None) -> CardTensor:
        chain, card = self.chain, self.card
        how: dict[str, Any] = {"function": function, "cores": chain.cores, "approximate": chain.approximate}
        activated = ""
        if function == "f":
            how |= {"function": chain.function, "config": chain.activations or None}
            activated = "".join(name for name, each in zip("ab", chain.activations, strict=False) if each)
        match function, operands:
            case _ if function in chain.others:
                return chain.others[function](card, *operands)
            case _ if function[0].isupper():
                return _streamed(card, function, operands, out or result_of(card, *operands, memory_config=config))
            case "cast" | "match", [x, like]:
                dtype = like if isinstance(like, DataType) else spec_of(like).dtype
                is_needed = function == "cast" or dtype is not x.spec.dtype
                return elementwise.typecast(card, x, dtype, out, cores=chain.cores) if is_needed else x
            case "copy", [x]:
                return memory.copy(card, x, out or x.spec)
            case "plus_one", [x]:
                return _plus_one(card, x, out or x, chain.cores)
            case "full", [x]:
                return _full(card, x, out or result_of(card, x, memory_config=config))
            case "where", [predicate, if_true, if_false]:
                return _where(card, predicate, if_true, if_false, out, config, how)
            case _, [x]:
                return elementwise.unary(card, x, out or result_of(card, x, memory_config=config), **how)
            case _, [None, b]:
                return self.apply("rsub" if function == "subtract" else function, [b, None], config, out)
            case _, [a, b]:
                return binary_in_any_layout(card, a, b, out, config, how | {"activated": activated})
        a, b, c = operands
        return elementwise.ternary(card, a, b, c, out or result_of(card, a, b, c, memory_config=config), **how)


def reshaped(card: Card, x: CardTensor, dims: Dims) -> CardTensor:
    return x if dims == x.spec.dims else shapes.reshape(card, x, dims)


def _streamed(card: Card, name: str, inputs: Sequence[CardTensor], out: Out) -> CardTensor:
    """A program with two tiles of buffer for each tensor."""
    buffers = {f"input {place}": 2 * tile_bytes(each.spec.dtype) for place, each in enumerate(inputs)}
    buffers["output"] = 2 * tile_bytes(spec_of(out).dtype)
    return card.run(Run("map", f"{name}DeviceOperation", buffers), inputs, out)


def _plus_one(card: Card, x: CardTensor, out: Out, cores: CoreRangeSet | None) -> CardTensor:
    """It works in place, on one core, a row at a time."""
    row = 0 if x.spec.memory_config.is_sharded() else memory.aligned_page(card, x.spec)
    return card.run(Run("map", "PlusOneDeviceOperation", {"row": row}, cores=cores or rectangle(1, 1)), [x], out)


def _full(card: Card, x: CardTensor, out: Out) -> CardTensor:
    """Tiles of floats are filled by a program, and anything else is sent from the host."""
    if x.spec.layout is Layout.TILE and x.spec.dtype in (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B):
        return elementwise.unary(card, x, out, function="fill")
    return out if isinstance(out, CardTensor) else card.allocate(out)


def binary_in_any_layout(
    card: Card, a: CardTensor, b: CardTensor | None, out: Out | None, config: MemoryConfig | None, how: dict[str, Any]
) -> CardTensor:
    """The program takes rows only if both operands are in rows and interleaved. Otherwise they go through tiles."""
    specs = [each.spec for each in (a, b) if each]
    if out is None and how["function"] == "div" and all(each.dtype is DataType.INT32 for each in specs):
        out = result_of(card, a, b, memory_config=config).replace(dtype=DataType.FLOAT32)
    in_rows = all(each.layout is Layout.ROW_MAJOR for each in specs)
    if in_rows and not any(each.memory_config.is_sharded() for each in specs):
        return elementwise.binary(card, a, b, out or result_of(card, a, b, memory_config=config), **how)
    try:
        x, y = layouts.to_layout(card, a, Layout.TILE), b and layouts.to_layout(card, b, Layout.TILE)
        usual = result_of(card, x, y, memory_config=config)
    except OpError as error:
        card_warning(f"the card first turns a sharded ROW_MAJOR operand into tiles, but {error}")
        return elementwise.binary(card, a, b, out or result_of(card, a, b, memory_config=config), **how)
    if not in_rows:
        return elementwise.binary(card, x, y, out or usual, **how)
    result = elementwise.binary(card, x, y, usual.replace(dtype=spec_of(out or usual).dtype), **how)
    return layouts.to_layout(card, result, Layout.ROW_MAJOR)


def _where(
    card: Card, predicate: CardTensor, if_true: CardTensor | None, if_false: CardTensor | None,
    out: Out | None, config: MemoryConfig | None, how: dict[str, Any],
) -> CardTensor:  # fmt: skip
    """Numbers make it a binary or a unary program. A predicate of integers is cast to choose among floats."""
    values = [each for each in (if_true, if_false) if each]
    is_word = predicate.spec.dtype in (DataType.INT32, DataType.UINT32)
    if values and not predicate.spec.dtype.is_float and all(each.spec.dtype.is_float for each in values):
        predicate = elementwise.typecast(card, predicate, values[0].spec.dtype)
    elif not values and is_word and (out is None or spec_of(out).dtype is not DataType.UINT32):
        predicate = elementwise.typecast(card, predicate, DataType.FLOAT32)
    config = config or placement.unless_sharded((values or [predicate])[0].spec)
    out = out or result_of(card, *values, predicate, memory_config=config)
    if len(values) == 2:
        return elementwise.ternary(card, predicate, if_true, if_false, out, **how)
    if values:
        return elementwise.binary(card, predicate, values[0], out, **how)
    return elementwise.unary(card, predicate, out, **how)
