"""Reading StableHLO into a graph of `ttir` calls."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg import ttir
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.graph.portable import PortableGraph
from opreg.tensor import Array, DataType, Layout, Tensor, TensorSpec

# The card has no booleans: they are 0.0 and 1.0.
DTYPES = {
    "f32": DataType.FLOAT32,
    "bf16": DataType.BFLOAT16,
    "i32": DataType.INT32,
    "ui32": DataType.UINT32,
    "i1": DataType.FLOAT32,
}


class Site(NamedTuple):
    """One StableHLO op, and the device that its constants go on."""

    op: Any
    device: MeshDevice

    @property
    def spec(self) -> TensorSpec:
        return _spec(self.op.results[0].type)

    @property
    def is_boolean(self) -> bool:
        return str(self.op.results[0].type.element_type) == "i1"

    def __call__(self, attribute: str) -> list[int]:
        return list(self.op.attributes[attribute])

    def constant(self, values: Array) -> Tensor:
        return ttir.constant(np.broadcast_to(values, self.spec.dims), self.spec.dtype, self.device)


def _spec(kind: Any) -> TensorSpec:
    if not getattr(kind, "has_static_shape", False) or str(kind.element_type) not in DTYPES:
        raise OpError(f"the type {kind} is not supported; a tensor needs a static shape and one of {', '.join(DTYPES)}")
    return TensorSpec(kind.shape, DTYPES[str(kind.element_type)], Layout.TILE)


def _permuted(x: Tensor, order: Iterable[int]) -> Tensor:
    order = list(order)
    return x if order == sorted(order) else ttir.permute(x, order)


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.spec.dims == tuple(shape) else ttir.reshape(x, shape)


def _constant(site: Site) -> Tensor:
    dense = site.op.attributes["value"]
    if dense.is_splat:
        return site.constant(np.asarray(dense.get_splat_value().value))
    if site.spec.dtype is DataType.BFLOAT16:
        return site.constant(_bfloat16_elements(dense).reshape(site.spec.dims))
    return site.constant(np.reshape(list(dense) if site.is_boolean else np.array(dense), site.spec.dims))


def _bfloat16_elements(dense: Any) -> Array:
    """MLIR does not lend bfloat16 to NumPy, so read what it prints: a string of bytes, or nested lists of numbers."""
    text = str(dense).partition("<")[2].partition(">")[0]
    if text.startswith('"0x'):
        return (np.frombuffer(bytes.fromhex(text[3:-1]), "<u2").astype(np.uint32) << 16).view(np.float32)
    words = re.findall(r"[^][, ]+", text)
    return np.array([np.uint32(int(word, 16) << 16).view(np.float32) if "x" in word else float(word) for word in words])


def _iota(site: Site) -> Tensor:
    return site.constant(np.indices(site.spec.dims, sparse=True)[site.op.attributes["iota_dimension"].value])


def _broadcast_in_dim(site: Site, x: Tensor) -> Tensor:
    places, dims = site("broadcast_dimensions"), site.spec.dims
    sizes = dict(zip(places, x.shape, strict=True))
    x = _permuted(x, sorted(range(len(places)), key=places.__getitem__))
    x = _reshaped(x, [sizes.get(axis, 1) for axis in range(len(dims))])
    return x if x.spec.dims == dims else ttir.broadcast_to(x, dims)


def _dot_general(site: Site, a: Tensor, b: Tensor) -> Tensor:
    from jaxlib.mlir.dialects import stablehlo

    axes = stablehlo.DotDimensionNumbers(site.op.attributes["dot_dimension_numbers"])

    def matrices(x: Tensor, batch: list[int], summed: list[int], *, summed_last: bool) -> Tensor:
        free = [axis for axis in range(len(x.shape)) if axis not in batch + summed]
        groups = [batch] * bool(batch) + ([free, summed] if summed_last else [summed, free])
        shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
        x = _cast(x, site.spec.dtype)
        return _reshaped(_permuted(x, (axis for group in groups for axis in group)), shape)

    left = matrices(a, axes.lhs_batching_dimensions, axes.lhs_contracting_dimensions, summed_last=True)
    right = matrices(b, axes.rhs_batching_dimensions, axes.rhs_contracting_dimensions, summed_last=False)
    return _reshaped(ttir.matmul(left, right), site.spec.dims)


_REDUCTIONS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "stablehlo.add": (ttir.sum, ttir.add),
    "stablehlo.maximum": (ttir.max, ttir.maximum),
    "stablehlo.minimum": (ttir.min, ttir.minimum),
}


def _reduce(site: Site, x: Tensor, start: Tensor, *more: Tensor) -> Tensor:
    block = site.op.regions[0].blocks[0]
    step, *rest = (each.operation for each in block.operations)
    plain = len(rest) == 1 and set(step.operands) == set(block.arguments) and rest[0].operands[0] == step.results[0]
    if more or not plain or step.name not in _REDUCTIONS or site.is_boolean:
        raise OpError(f"a reduction must have one numeric input, and apply one of {', '.join(_REDUCTIONS)}")
    reduce, combine = _REDUCTIONS[step.name]
    return combine(reduce(x, site("dimensions")) if site("dimensions") else x, start)


def _compare(site: Site, a: Tensor, b: Tensor) -> Tensor:
    from jaxlib.mlir.dialects import stablehlo

    if "TOTALORDER" in str(site.op.attributes.get("compare_type")):
        raise OpError("a TOTALORDER comparison is not supported")
    direction = stablehlo.ComparisonDirectionAttr(site.op.attributes["comparison_direction"]).value
    compare: Callable[[Tensor, Tensor], Tensor] = getattr(ttir, direction.lower())
    return compare(a, b)


def _cast(x: Tensor, dtype: DataType) -> Tensor:
    return x if x.dtype is dtype else ttir.typecast(x, dtype)


def _logical(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convert(site: Site, *operands: Tensor) -> Tensor:
        if not site.is_boolean:
            raise OpError("only its form on booleans is supported")
        return function(*operands)

    return convert


def _divide(site: Site, a: Tensor, b: Tensor) -> Tensor:
    if not a.dtype.is_float:
        raise OpError("only its form on floats is supported")
    return ttir.divide(a, b)


def _elementwise(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda site, *operands: function(*operands)


_SAME_NAME = ["abs", "add", "log", "maximum", "minimum", "multiply", "rsqrt", "sqrt", "subtract", "tanh"]
_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{f"stablehlo.{name}": getattr(ttir, name) for name in _SAME_NAME},
    "stablehlo.clamp": lambda low, x, high: ttir.minimum(ttir.maximum(x, low), high),
    "stablehlo.cosine": ttir.cos,
    "stablehlo.exponential": ttir.exp,
    "stablehlo.exponential_minus_one": ttir.expm1,
    "stablehlo.log_plus_one": ttir.log1p,
    "stablehlo.logistic": ttir.sigmoid,
    "stablehlo.negate": ttir.neg,
    "stablehlo.power": ttir.pow,
    "stablehlo.select": lambda condition, a, b: ttir.where(_cast(condition, a.dtype), a, b),
    "stablehlo.sine": ttir.sin,
    "chlo.erf": ttir.erf,
    "chlo.erfc": ttir.erfc,
    "chlo.square": lambda x: ttir.multiply(x, x),
}
CONVERTERS: dict[str, Callable[..., Tensor]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "stablehlo.and": _logical(ttir.minimum),
    "stablehlo.broadcast_in_dim": _broadcast_in_dim,
    "stablehlo.compare": _compare,
    "stablehlo.concatenate": lambda site, *parts: ttir.concat(parts, site.op.attributes["dimension"].value),
    "stablehlo.constant": _constant,
    "stablehlo.convert": lambda site, x: ttir.ne(x, 0) if site.is_boolean else x,
    "stablehlo.divide": _divide,
    "stablehlo.dot_general": _dot_general,
    "stablehlo.iota": _iota,
    "stablehlo.not": _logical(lambda x: ttir.eq(x, 0)),
    "stablehlo.or": _logical(ttir.maximum),
    "stablehlo.reduce": _reduce,
    "stablehlo.reshape": lambda site, x: ttir.reshape(x, site.spec.dims),
    "stablehlo.slice": lambda site, x: ttir.slice(x, site("start_indices"), site("limit_indices"), site("strides")),
    "stablehlo.transpose": lambda site, x: ttir.permute(x, site("permutation")),
}


def _call(functions: dict[str, Any], name: str, device: MeshDevice, operands: Sequence[Tensor]) -> list[Tensor]:
    """Trace the body of a function. It is taken out of `functions` meanwhile, so that recursion is refused."""
    if name not in functions:
        raise OpError(f"from_stablehlo: the function @{name} has no body, or calls itself")
    block, others = functions[name], {key: each for key, each in functions.items() if key != name}
    tensors = dict(zip(block.arguments, operands, strict=True))
    *body, last = (each.operation for each in block.operations)
    for op in body:
        given = [tensors[operand] for operand in op.operands]
        if op.name == "func.call":
            tensors.update(zip(op.results, _call(others, op.attributes["callee"].value, device, given), strict=True))
            continue
        try:
            if op.name not in CONVERTERS:
                raise OpError("the op is not supported")
            site = Site(op, device)
            dtype = site.spec.dtype
            tensors[op.results[0]] = _cast(CONVERTERS[op.name](site, *given), dtype)
        except OpError as error:
            raise OpError(f"from_stablehlo: {op.name} at {op.location}: {error}") from None
    if not last.name.endswith(".return"):
        raise OpError(f"from_stablehlo: {last.name} at {last.location}: the op is not supported")
    return [tensors[operand] for operand in last.operands]


def _parse(text: str) -> Any:
    try:
        from jaxlib.mlir import ir
        from jaxlib.mlir._mlir_libs import _jax_mlir_ext
        from jaxlib.mlir.dialects import chlo, stablehlo
    except ImportError as error:
        raise ImportError("from_stablehlo needs jaxlib: pip install 'opreg[stablehlo]'") from error
    context, dialects = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(dialects)  # the only way to the `func` dialect
    context.append_dialect_registry(dialects)
    stablehlo.register_dialect(context)
    chlo.register_dialect(context)
    try:
        return ir.Module.parse(text, context)
    except ir.MLIRError as error:
        raise OpError(f"from_stablehlo: {error}") from None


def _run(functions: dict[str, Any], name: str, device: MeshDevice, *tensors: Tensor) -> Any:
    results = _call(functions, name, device, tensors)
    return results[0] if len(results) == 1 else tuple(results)


def from_stablehlo(text: str) -> PortableGraph:
    """The graph of a module's `main` function, or of its only one, as from `jax.jit(f).lower(...).as_text()`.

    It takes device tensors with the shapes and dtypes of the arguments, and returns a tensor or a tuple of them.
    """
    if not isinstance(text, str):
        raise ArgumentTypeError(f"from_stablehlo takes the text of a module, got {type_name(text)}")
    module = _parse(text)
    functions = {
        each.attributes["sym_name"].value: each.regions[0].blocks[0]
        for each in module.body.operations
        if each.operation.name == "func.func" and len(each.regions[0].blocks)
    }
    name = next(iter(functions)) if len(functions) == 1 else "main"
    if name not in functions:
        raise OpError(f"from_stablehlo: the module needs a function @main, and has {sorted(functions) or 'none'}")
    specs = []
    for argument in functions[name].arguments:
        try:
            specs.append(_spec(argument.type))
        except OpError as error:
            raise OpError(f"from_stablehlo: the argument at {argument.location}: {error}") from None
    return PortableGraph.of(name, functools.partial(_run, functions, name), specs)
