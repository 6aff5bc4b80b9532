"""Rules for reductions and sorts, whose regions say how two elements combine or compare."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from opreg import ttir
from opreg.errors import OpError
from opreg.graph.stablehlo.elementwise import converted, in_total_order
from opreg.graph.stablehlo.program import Block, Var
from opreg.graph.stablehlo.sites import (
    Rule,
    Site,
    joined,
    other_axes,
    permuted,
    reshaped,
    sliced,
    stretched,
    unpermuted,
)
from opreg.tensor import Tensor

_REDUCTIONS: dict[str | None, Callable[..., Tensor]] = {"add": ttir.sum, "maximum": ttir.max, "minimum": ttir.min}
# How JAX writes argmax and argmin, and the key by which it sorts floats.
_WINS = "or({0}(a, b), NE(a, a))"
_ARGMAX = f"select({_WINS}, a, b); select(or({_WINS}, and(EQ(a, b), LT(i, j))), i, j)"
_FLOAT_KEY = "select(NE({0}, {0}), nan, select(EQ({0}, 0.0), 0.0, {0}))"


def promoted(site: Site, operands: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """A reduction's inputs and initial values, in the types that its region takes."""
    kinds = zip(operands, site.op.operands, site.op.regions[0].arguments, strict=True)
    tensors = [converted(x, given.kind.element, taken.kind.element) for x, given, taken in kinds]
    return tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :]


def identity(site: Site) -> float | None:
    """The value that the region's one op leaves others unchanged by."""
    low, high = site.element.bounds
    return {"add": 0, "multiply": 1, "maximum": low, "minimum": high}.get(site.combiner() or "")


def started(site: Site, starts: Sequence[Tensor], xs: list[Tensor]) -> list[Tensor]:
    """Combine the initial values with what a reduction gave."""
    start = site.op.operands[-1].number
    return xs if start is not None and start == identity(site) else site.combine()(starts, xs)


def reduced(site: Site, xs: list[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """Reduce by the card's op if the region is one, and otherwise by combining neighbours until one is left."""
    if axes and (reduce := _REDUCTIONS.get(site.combiner())):
        return [reduce(xs[0], list(axes))]
    dims = [xs[0].shape[axis] for axis in other_axes(len(xs[0].shape), axes)]
    for axis in sorted(axes, reverse=True):
        while (size := xs[0].shape[axis]) > 1:
            evens, odds = ([sliced(x, {axis: slice(first, size // 2 * 2, 2)}) for x in xs] for first in (0, 1))
            pairs = zip(site.combine()(evens, odds), xs, strict=True)
            xs = [joined([y, sliced(x, {axis: slice(-1, None)})], axis) if size % 2 else y for y, x in pairs]
    return [reshaped(x, dims) for x in xs]


def _extreme_sought(site: Site, axes: Sequence[int]) -> str | None:
    """`GT` for an argmax and `LT` for an argmin."""
    if len(site.op.operands) != 4 or len(axes) != 1:
        return None
    x, places, start, first = site.op.operands
    counted = np.arange(x.kind.dims[axes[0]]).reshape(-1, *[1] * (len(x.kind.dims) - axes[0] - 1))
    if places.known is None or first.number != 0 or not (places.known == counted).all():
        return None
    formula, ends = site.op.regions[0].formula("aibj"), zip(("GT", "LT"), x.kind.element.bounds, strict=True)
    return next((way for way, end in ends if start.number == end and formula == _ARGMAX.format(way)), None)


def _reduce(site: Site, *operands: Tensor) -> list[Tensor]:
    (xs, starts), axes = promoted(site, operands), site("dimensions")
    if not xs[0].spec.volume:
        return [stretched(start, site.spec.dims) for start in starts]
    if (way := _extreme_sought(site, axes)) == "GT":
        return [ttir.max(xs[0], axes), ttir.argmax(xs[0], axes[0])]
    if way == "LT":
        mirrored = ttir.neg(xs[0]) if xs[0].dtype.is_float else ttir.bitwise_not(xs[0])
        return [ttir.min(xs[0], axes), ttir.argmax(mirrored, axes[0])]
    return started(site, starts, reduced(site, xs, axes))


def _sort_keys(site: Site, xs: Sequence[Tensor]) -> list[tuple[Tensor, bool]]:
    """What a comparator sorts by, most significant first, and whether each key descends.

    It must have the form `k(a) < k(b) or (k(a) == k(b) and ...)`, with either direction for each key.
    """
    block = site.op.regions[0]
    makers = {var: op for op in block.ops for var in op.results}
    texts = block.formulas([f"{side}{place}" for place in range(len(xs)) for side in "<>"])
    refusal = OpError(
        "its comparator must compare a key of one element with the same key of the other, or several in turn"
    )

    def parts(var: Var, name: str) -> Sequence[Var]:
        return makers[var].operands if var in makers and makers[var].name == f"stablehlo.{name}" else ()

    def key(var: Var) -> tuple[Tensor, bool]:
        way, sides = texts[var].partition("(")[0], sorted(parts(var, "compare"), key=lambda side: ">" in texts[side])
        if not sides or way[:2] in ("EQ", "NE") or texts[sides[0]].replace("<", ">") != texts[sides[1]]:
            raise refusal
        descends, text = (way[0] == "G") == (sides[0] is makers[var].operands[0]), texts[sides[0]]
        if ">" in text:
            raise refusal
        for place, x in enumerate(xs):
            if text == _FLOAT_KEY.format(f"<{place}"):  # the card's own order
                return x, descends
        (x,) = site.trace(Block(block.arguments, block.ops, sides[:1]), [x for x in xs for _ in "<>"])
        x = stretched(x, xs[0].spec.dims)
        return in_total_order(x) if way.endswith("total") else x, descends

    keys, (var,) = [], block.results
    while terms := parts(var, "or"):
        decides, tied = sorted(terms, key=lambda term: bool(parts(term, "and")))
        compared = set(map(texts.get, parts(decides, "compare")))
        ties = [each for each in parts(tied, "and") if set(map(texts.get, parts(each, "compare"))) == compared]
        if len(ties) != 1 or not texts[ties[0]].startswith("EQ"):
            raise refusal
        keys.append(key(decides))
        (var,) = (each for each in parts(tied, "and") if each is not ties[0])
    return [*keys, key(var)]


def _sort(site: Site, *operands: Tensor) -> list[Tensor]:
    rank = len(operands[0].shape)
    axes = [*other_axes(rank, last := [site("dimension", -1) % rank]), *last]
    xs = [permuted(x, axes) for x in operands]
    *keys, least = _sort_keys(site, xs)
    order = ttir.argsort(*least)
    for key, descends in reversed(keys):
        order = ttir.take(order, ttir.argsort(ttir.take(key, order, -1), descends), -1)
    return [unpermuted(ttir.take(x, order, -1), axes) for x in xs]


def _top_k(site: Site, x: Tensor) -> list[Tensor]:
    best = sliced(ttir.argsort(in_total_order(x), True), {len(x.shape) - 1: slice(site("k"))})
    return [ttir.take(x, best, -1), best]


RULES: dict[str, Rule] = {"stablehlo.reduce": _reduce, "stablehlo.sort": _sort, "chlo.top_k": _top_k}
