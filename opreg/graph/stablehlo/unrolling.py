"""Making one straight line of a program: calls are inlined, loops unrolled, and both sides of a branch computed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

import attrs
import numpy as np

from opreg.errors import OpError
from opreg.graph.stablehlo.folding import fold, known_term
from opreg.graph.stablehlo.program import BOOLEAN, ELEMENTS, Block, Kind, Op, Var
from opreg.limits import MAX_ITERATIONS, MAX_NESTING, MAX_UNROLLED

Scope = dict[Var, Var]  # for each value of the text, what stands for it at present

_FLAG = Kind((), BOOLEAN, "tensor<i1>")
_HINTS = {"stablehlo.optimization_barrier", "sdy.sharding_constraint", "stablehlo.custom_call @Sharding"}
_RETYPING = {"stablehlo.convert", "stablehlo.reshape", "stablehlo.bitcast_convert"}
_INDEXING = {"stablehlo.dynamic_slice", "stablehlo.dynamic_update_slice", "stablehlo.gather", "stablehlo.scatter"}


class Unroller:
    """Copies the ops that a function would run. One that cannot be unrolled is copied with its `fault`."""

    def __init__(self, functions: Mapping[str, Block], rules: Collection[str]) -> None:
        self._functions, self._rules = functions, rules
        self._ops: list[Op] = []
        self._room = MAX_UNROLLED + sum(1 for block in functions.values() for _ in block.walk())
        self._depth = 0
        self._callers: list[Block] = []
        self._inlined: set[Block] = set()
        self.is_too_long = False  # from then on, each op is visited only to be listed if it is not supported

    def unrolled(self, block: Block, scope: Scope) -> Block:
        outer, self._ops = self._ops, []
        arguments = _unknown(block.arguments)
        results = self._inline(block, arguments, scope)
        ops, self._ops = self._ops, outer
        return Block(arguments, ops, results, block.location)

    def _inline(self, block: Block, arguments: Sequence[Var], scope: Scope) -> list[Var]:
        self._depth += 1
        scope.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            self._room -= 1
            if self._depth > MAX_NESTING:
                raise OpError(
                    f"from_stablehlo: at {op.location} calls and regions are nested more than {MAX_NESTING} levels "
                    "deep, which is the limit"
                )
            operands = [scope.get(each, each) for each in op.operands]
            results = _CONTROL.get(op.name, Unroller._copy)(self, op, operands, scope)
            # A body that ends in a jump has no results. The jump is listed as not supported.
            scope.update(zip(op.results, results or _unknown(op.results), strict=False))
        self._depth -= 1
        return [scope.get(each, each) for each in block.results]

    def _copy(self, op: Op, operands: list[Var], scope: Scope) -> Sequence[Var]:
        name = op.name + (f" @{op.attributes['call_target_name']}" if op.name == "stablehlo.custom_call" else "")
        is_plain = name in _RETYPING or (name == "stablehlo.broadcast_in_dim" and not operands[0].kind.dims)
        if name in _HINTS or (is_plain and operands[0].kind == op.results[0].kind):
            return operands
        operands = list(map(_as_index, operands)) if name in _INDEXING else operands
        copy = Op(name, operands, _unknown(op.results), op.location, op.attributes, op.regions)
        if (known := fold(copy)) is not None:
            return [Var(op.results[0].kind, known)]
        copy.regions = list(map(functools.partial(self.unrolled, scope=scope), op.regions))
        self._ops.append(copy)
        return copy.results

    def _refuse(self, op: Op, fault: str) -> Sequence[Var]:
        self._ops.append(Op(op.name, (), _unknown(op.results), op.location, fault=fault))
        return self._ops[-1].results

    def _give_up(self, op: Op, fault: str | None = None) -> Sequence[Var]:
        is_first, self.is_too_long = not self.is_too_long, True
        too_many = f"unrolling loops and calls adds more than {MAX_UNROLLED:,} ops, which is the limit"
        return self._refuse(op, fault or too_many) if fault or is_first else _unknown(op.results)

    def _new(self, name: str, like: Op, kind: Kind, *operands: Var, **attributes: str) -> Var:
        """Add an op that is not in the text."""
        self._room -= 1
        op = Op(f"stablehlo.{name}", (), [Var(kind)], like.location, attributes)
        return self._copy(op, list(operands), {})[0]

    def _either(self, op: Op, flag: Var, if_true: Sequence[Var], if_false: Sequence[Var]) -> list[Var]:
        if flag.known is not None:
            return list(if_true if flag.number else if_false)
        pairs = zip(if_true, if_false, strict=True)
        return [a if a is b else self._new("select", op, a.kind, flag, a, b) for a, b in pairs]

    def _call(self, op: Op, operands: list[Var], scope: Scope) -> Sequence[Var]:
        composed = op.attributes.get("name", "")
        if op.name == "stablehlo.composite" and composed.startswith("chlo.") and composed in self._rules:
            attributes = op.attributes.get("composite_attributes", {})
            return self._copy(attrs.evolve(op, name=composed, attributes=attributes), operands, scope)
        name = op.attributes["callee" if op.name == "func.call" else "decomposition"]
        body = self._functions.get(name)
        if body is None or body in self._callers:
            return self._refuse(op, f"the function @{name} {'calls itself' if body else 'has no body'}")
        if body in self._inlined and (self.is_too_long or self._room < 0):
            return self._give_up(op)
        self._inlined.add(body)
        self._callers.append(body)
        results = self._inline(body, operands, {})
        self._callers.pop()
        return results

    def _while(self, op: Op, state: list[Var], scope: Scope) -> Sequence[Var]:
        """Unroll it until the condition is known to be false. If the data can end it sooner, keep the state of then."""
        (condition, body), result, is_running = op.regions, state, Var(_FLAG, np.array(True))
        for _ in range(MAX_ITERATIONS + 1):
            result, first = self._either(op, is_running, state, result), len(self._ops)
            (goes_on,) = self._inline(condition, state, scope)
            if goes_on.number is False:
                return result
            is_bounded = goes_on.number or any(known_term(each) is not None for each in self._ops[first:])
            is_running = goes_on if is_running.number else self._new("and", op, _FLAG, is_running, goes_on)
            state = self._inline(body, state, scope)
            if not is_bounded:
                return self._refuse(op, "its length depends on the inputs; bound it by a counter with constant ends")
            if self.is_too_long or self._room < 0:
                return self._give_up(op)
        return self._give_up(op, f"it runs more than {MAX_ITERATIONS:,} times, which is the limit")

    def _branch(self, op: Op, operands: list[Var], scope: Scope) -> Sequence[Var]:
        """`if` and `case`. An index that is out of range picks the last branch."""
        (chooser,), (*others, last) = operands, op.regions
        flags = [chooser]
        if op.name == "stablehlo.case":
            places = (Var(chooser.kind, np.array(place, np.int32)) for place in range(len(others)))
            flags = [self._new("compare", op, _FLAG, chooser, place, comparison_direction="EQ") for place in places]
        if chooser.known is not None:
            taken = next((branch for flag, branch in zip(flags, others, strict=True) if flag.number), last)
            return self._inline(taken, (), scope)
        results = self._inline(last, (), scope)
        for flag, branch in zip(flags, others, strict=True):
            results = self._either(op, flag, self._inline(branch, (), scope), results)
        return results


_CONTROL: dict[str, Callable[[Unroller, Op, list[Var], Scope], Sequence[Var]]] = {
    "func.call": Unroller._call,
    "stablehlo.composite": Unroller._call,
    "stablehlo.while": Unroller._while,
    "stablehlo.case": Unroller._branch,
    "stablehlo.if": Unroller._branch,
}


def _unknown(like: Sequence[Var]) -> list[Var]:
    return [Var(each.kind) for each in like]


def _as_index(var: Var) -> Var:
    """A known 64-bit index as int32. One that does not fit is out of range either way."""
    if var.known is None or var.kind.element.name not in ("i64", "ui64"):
        return var
    narrowed = np.clip(var.known.astype(float), *ELEMENTS["i32"].bounds).astype(np.int32)
    return Var(attrs.evolve(var.kind, element=ELEMENTS["i32"]), np.asarray(narrowed))
