"""Running a NumPy formula in one pass over memory, on all cores, with operands and result as they are stored.

The formula is called once with a `Symbol` for each array, which records the steps that `tuned.fused` then runs. Only
what gives the very bits that the formula would is recorded. Anything else, such as float64, is left to NumPy.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias, final

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opreg import tuned
from opreg.calls import thread
from opreg.tensor import Array, DataType, Dims, Held, Packed, packed

Formula: TypeAlias = Callable[..., Any]
_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(bool)
_ON_TRUTHS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}


class _Node(NamedTuple):
    """A step and the numbers of the nodes that it reads. An "operand" or a "constant" has only a `detail`."""

    step: str
    reads: tuple[int, ...] = ()
    detail: int = 0  # an operand's place, a constant's bits, or a table's address


class _Tape(dict[_Node, int]):
    """Numbers the nodes in order. What a formula computes twice is one node."""

    def __init__(self) -> None:
        self.tables: list[Array] = []

    def add(self, node: _Node) -> int:
        return self.setdefault(node, len(self))

    def number(self, value: Any) -> int:
        if type(value) is Symbol:
            return value.number
        return self.add(_Node("constant", detail=np.asarray(value, _FLOAT32).view(np.uint32).item()))


@final
class Symbol(NDArrayOperatorsMixin):
    """Stands for an array of float32 or of truths. `is_narrow` says that it holds only values of bfloat16."""

    def __init__(self, tape: _Tape, node: _Node, dtype: np.dtype[Any] = _FLOAT32, is_narrow: bool = False) -> None:
        self.tape, self.number, self.dtype, self.is_narrow = tape, tape.add(node), dtype, is_narrow

    def step(self, name: str, *operands: Any, dtype: np.dtype[Any] = _FLOAT32) -> Symbol:
        return Symbol(self.tape, _Node(name, tuple(map(self.tape.number, operands))), dtype)

    def rounded(self) -> Symbol:
        """To bfloat16."""
        return self if self.is_narrow else Symbol(self.tape, _Node("bfloat16", (self.number,)), is_narrow=True)

    def looked_up(self, table: Array) -> Symbol:
        """In a table that has a bfloat16 for each bfloat16."""
        self.tape.tables.append(table)
        return Symbol(self.tape, _Node("look_up", (self.rounded().number,), table.ctypes.data), is_narrow=True)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        if dtype != _FLOAT32:
            self._refuse()
        return Symbol(self.tape, list(self.tape)[self.number], is_narrow=self.is_narrow)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **keywords: Any) -> Symbol:
        return self._like(function, _ON_TRUTHS.get(function.__name__), inputs, method == "__call__" and not keywords)

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Symbol:
        return self._like(function, None, inputs, function is np.where)

    def _like(self, function: Any, name: str | None, inputs: Sequence[Any], is_plain: bool) -> Symbol:
        """NumPy tells the result's dtype, from empty arrays."""
        name = name or function.__name__
        if not is_plain or name not in tuned.steps.EXACT:
            self._refuse()
        samples = [np.empty(0, each.dtype) if type(each) is Symbol else each for each in inputs]
        dtype = function(*samples).dtype
        is_logic = name.startswith("logical") or name == "where"
        if dtype not in (_FLOAT32, _BOOL) or not (is_logic or np.result_type(*samples) == _FLOAT32):
            self._refuse()
        return self.step(name, *inputs, dtype=dtype)

    def __pow__(self, exponent: Any) -> Symbol:
        return self.step("square", self) if type(exponent) is int and exponent == 2 else self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this cannot be fused")

    __array__ = __bool__ = _refuse


def is_single(*operands: Any) -> bool:
    """Whether NumPy would compute with these in float32."""
    dtypes = [each.dtype for each in operands if hasattr(each, "dtype")]
    return bool(dtypes) and dtypes.count(_FLOAT32) == len(dtypes)


def symbol_among(operands: Sequence[Any]) -> Symbol | None:
    return next((each for each in operands if type(each) is Symbol), None)


def as_array(values: Any) -> Any:
    """`np.asarray`, for a formula that may be fused."""
    return values if type(values) is Symbol else np.asarray(values)


def is_large(elements: int) -> bool:
    """Whether to fuse a formula that NumPy can compute. It starts sooner, and so wins on small arrays."""
    return elements >= packed.SMALLEST // 8


def fused(
    formula: Formula, operands: Sequence[Any], dims: Dims | None = None, dtype: DataType = DataType.FLOAT32,
    narrow: bool = False,
) -> Held | None:  # fmt: skip
    """`formula(*operands)` as a tensor of `dtype` stores it, or `None` if NumPy has to compute that.

    The formula must depend on nothing but the operands, and those that are no arrays must be hashable. The result is
    stretched to `dims`, if given. With `narrow` it is first rounded to bfloat16. A block float that is too small to be
    packed is still to be rounded to its blocks.
    """
    if isinstance(formula, functools.partial) and not formula.keywords:  # which is new at each call
        operands, formula = (*formula.args, *operands), formula.func
    keys: list[Any] = []  # an array's `_Form`, or three things that tell 1 from 1.0, and 0.0 from -0.0
    for each in operands:
        if type(each) is Packed:
            keys.append((each.shape, each.format.bits))
        elif type(each) is not np.ndarray:
            keys.append((each, type(each), each == 0 and math.copysign(1, each)))
        elif each.dtype == _FLOAT32:
            keys.append((each.shape, 32))
        else:
            return None
    form = (DataType.FLOAT32, False, None) if thread.is_ideal else (dtype, narrow, packed.SMALLEST)
    loop = _loop_for(formula, dims, *form, *keys)
    return None if loop is None else loop(operands)


class _Form(NamedTuple):
    dims: Dims
    bits: int


@functools.lru_cache(maxsize=256)
def _loop_for(
    formula: Formula, dims: Dims | None, dtype: DataType, narrow: bool, _: int | None, *keys: Any
) -> Callable[[Sequence[Any]], Held] | None:
    """A function of the operands. It is also kept by the size from which results are packed, if any are."""
    forms = {place: _Form(*key) for place, key in enumerate(keys) if len(key) == 2}
    shape = np.broadcast_shapes(*(form.dims for form in forms.values()))
    dims = shape if dims is None else dims
    tape, whole = _Tape(), _Form(dims, dtype.bits if packed.is_packed(dims, dtype) else 32)
    operands = [
        Symbol(tape, _Node("operand", detail=place), is_narrow=key[1] < 32) if place in forms else key[0]
        for place, key in enumerate(keys)
    ]
    try:
        with np.errstate(all="ignore"):
            result = formula(*operands)
            last = tape.number(result)
    except Exception:  # NumPy will raise it again, if it is the formula's own
        return None
    if 0 in dims or not (type(result) is Symbol or (forms and result == 0)):  # a gradient may be just 0
        return None

    nodes = list(tape)
    narrow |= dtype is DataType.BFLOAT16
    if nodes[last].step == "bfloat16":  # which is done as it is written
        narrow, last = True, nodes[last].reads[0]
    if nodes[last].step == "operand" and forms[nodes[last].detail] == whole and (whole.bits < 32 or not narrow):
        return operator.itemgetter(nodes[last].detail)
    if len(nodes) == 2 and nodes[last].step == "look_up" and forms == dict.fromkeys(forms, whole) and whole.bits == 16:
        pairs, odd = divmod(math.prod(dims), 2)
        if not odd:  # as float32s they are neither widened nor rounded
            whole, narrow, nodes[last] = _Form((pairs,), 32), False, nodes[last]._replace(step="look_up_pairs")
            forms = dict.fromkeys(forms, whole)
    places, constants, program, registers = _assembled(nodes, last)
    layout = _layout([*(forms[place] for place in places), whole])
    height, down, across = tuned.fused.strips(layout[-1, 1::-1].tolist())
    count, work = down * across * math.prod(layout[-1, 2:].tolist()), math.prod(dims) * min(len(program) + 1, 4)
    sources = [
        (place, np.ascontiguousarray if bits == tuned.fused.SPREAD else packed.dense)
        for place, bits in zip(places, layout[:, 0], strict=False)
    ]

    def loop(operands: Sequence[Any], tables: list[Array] = tape.tables) -> Held:  # which keeps the tables alive
        held = [prepare(operands[place]) for place, prepare in sources]
        held.append(out := packed.new(dims, dtype))
        addresses = np.array([packed.rows_of(each, 1).address for each in held], np.int64)
        team = tuned.threads.team_for(work)
        tuned.fused.run(program, constants, layout, addresses, registers, +narrow, height, down, across, 0, count, team)
        return out

    return loop


def _assembled(nodes: list[_Node], last: int) -> tuple[list[int], Array, Array, int]:
    """What node `last` needs: the operands' places, the constants, the program and the number of registers."""
    if not nodes[last].reads:
        nodes, last = [*nodes, _Node("positive", (last,))], len(nodes)
    last_reader = {last: last}
    for number in range(last, -1, -1):
        for read in nodes[number].reads if number in last_reader else ():
            last_reader.setdefault(read, number)
    needed = sorted(last_reader)
    operands, constants = ([each for each in needed if nodes[each].step == kind] for kind in ("operand", "constant"))
    register = {number: place for place, number in enumerate([*operands, last, *constants])}
    count, program = len(register), []
    free: list[int] = []
    for number in needed:
        step, reads, table = nodes[number]
        if not reads:
            continue
        free += {register[read] for read in reads if nodes[read].reads and last_reader[read] == number}
        if number != last:
            register[number], count = (free.pop(), count) if free else (count, count + 1)
        program.append([tuned.fused.CODES[step], table, *(register[each] for each in (number, *reads * 3)[:4])])
    values = np.array([nodes[each].detail for each in constants], np.uint32).view(_FLOAT32)
    return [nodes[each].detail for each in operands], values, np.array(program, np.int64), count


def _layout(forms: list[_Form]) -> Array:
    """As `tuned.fused` takes it, for operands that broadcast to the last. Axes that broadcast alike become one."""
    sizes: list[int] = []
    patterns: list[list[bool]] = []  # for each axis, from the last: which operands have it
    has_blocks = any(form.bits < 16 for form in forms)  # whose rows stay as they are
    for axis, size in enumerate(forms[-1].dims[::-1] or (1,)):
        pattern = [(form.dims[::-1][axis:] or (1,))[0] == size for form in forms]
        if patterns[-1:] == [pattern] and not (has_blocks and len(sizes) == 1):
            sizes[-1] *= size
        elif sizes == [1] and not has_blocks:
            sizes, patterns = [size], [pattern]
        elif size > 1 or not sizes:
            sizes.append(size)
            patterns.append(pattern)
    if len(sizes) == 1:
        sizes.append(1)
        patterns.append(patterns[0])
    layout = []
    for (_, bits), (has_width, *has_axes) in zip(forms, zip(*patterns, strict=True), strict=True):
        width = packed.row_size(sizes[0], bits)
        row, stride = ([bits], width) if has_width else ([tuned.fused.SPREAD], 4)
        for size, has_axis in zip(sizes[1:], has_axes, strict=True):
            row.append(stride * has_axis)
            stride *= size if has_axis else 1
        layout.append(row)
    return np.array([*layout, sizes], np.int64)
