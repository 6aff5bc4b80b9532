"""What a card does for one call: the programs that it runs, and the tensors that it allocates and frees on the way."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args

import attrs

from opreg.device.allocator import Allocator
from opreg.errors import ContractError, type_name
from opreg.tensor import BufferType, CoreRangeSet, TensorSpec, round_up

if TYPE_CHECKING:
    from opreg.device.chips import Chip
    from opreg.device.memory import Memory
    from opreg.tensor.storage import Storage

Work: TypeAlias = Literal["map", "move", "reduce", "product", "collective"]
# What steps rest on, each with those before it. The addresses are those of the call's inputs.
Dependence: TypeAlias = Literal["specs", "free L1", "addresses", "all memory"]
Buffers: TypeAlias = Mapping[str, int | tuple[int, CoreRangeSet]]


ON_HOST = -1  # the place of a result that takes no memory


class Buffer(NamedTuple):
    """A circular buffer."""

    name: str
    size: int
    cores: CoreRangeSet | None  # if not all of its program's


def _as_buffers(buffers: Buffers | tuple[Buffer, ...] | None) -> tuple[Buffer, ...] | None:
    if buffers is None or isinstance(buffers, tuple):
        return buffers
    if not isinstance(buffers, Mapping):
        raise ContractError(f"buffers must map each name to a size in bytes, got {type_name(buffers)}")
    found = [
        Buffer(name, *each) if isinstance(each, tuple) else Buffer(name, each, None) for name, each in buffers.items()
    ]
    for name, size, cores in found:
        if not isinstance(size, int) or size < 0 or not isinstance(cores, CoreRangeSet | None):
            raise ContractError(f"buffer {name!r} must be a size in bytes, or (size, cores), got {buffers[name]!r}")
    return tuple(each for each in found if each.size and not (each.cores and each.cores.empty()))


@attrs.frozen
class Run:
    """One program that a card runs.

    Attributes:
        work: What limits it. A "map" computes each element from its like; a "move" copies or rearranges elements; a
            "reduce" combines many into few; a "product" uses the matrix unit; a "collective" involves other devices.
        name: The program's name, if not the op's.
        buffers: The bytes of each circular buffer on a core, by name and in order, or `(bytes, cores)` for one that
            only some cores have. One that lies on a tensor's own memory takes none. `None` means not modelled.
        cores: Where it runs, if not on the whole grid.
        tables: Tensors that it needs beside its operands. They live for as long as the program cache holds it.
        advice: Which argument governs the buffers' size. A function gets the bytes that there is room for.
        config: How the work is divided among cores, and whatever else but specs makes a card compile it anew.
        approximate: Its results may be a few percent off, by design. A product's always may.
    """

    work: Work
    name: str = ""
    buffers: tuple[Buffer, ...] | None = attrs.field(default=None, converter=_as_buffers)
    cores: CoreRangeSet | None = attrs.field(default=None, kw_only=True)
    tables: tuple[TensorSpec, ...] = attrs.field(default=(), converter=tuple[TensorSpec, ...], kw_only=True)
    advice: str | Callable[[int], str] = attrs.field(default="", kw_only=True, eq=False)
    config: Hashable = attrs.field(default=None, kw_only=True)
    approximate: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.work not in get_args(Work):
            raise ContractError(f"a kind of work is one of {', '.join(map(repr, get_args(Work)))}, got {self.work!r}")
        if not isinstance(self.config, Hashable):
            raise ContractError(f"a step's config must be hashable, got {type_name(self.config)}")

    def offsets(self, alignment: int) -> list[int]:
        """Where each buffer starts. It has one address on all its cores, after every earlier buffer on any of them."""
        starts: list[int] = []
        ends: dict[CoreRangeSet | None, int] = {}
        for _, size, cores in self.buffers or ():
            below = [end for other, end in ends.items() if not (cores and other) or cores.intersects(other)]
            starts.append(round_up(max(below, default=0), alignment))
            ends[cores] = starts[-1] + size
        return starts

    def buffer_count(self) -> int:
        """On the core that has the most."""
        places = [buffer.cores for buffer in self.buffers or ()]
        on_some = Counter(core for cores in places if cores is not None for core in cores.cores())
        return places.count(None) + max(on_some.values(), default=0)

    def extent(self, chip: Chip) -> int:
        """The bytes of L1 that its buffers take on the fullest core."""
        placed = zip(self.offsets(chip.dram_alignment), self.buffers or (), strict=True)
        return max((start + buffer.size for start, buffer in placed), default=0)


class Operand(NamedTuple):
    """A tensor in a schedule. Places count the call's inputs, and then each allocation. A view has its base's place."""

    place: int
    spec: TensorSpec


class Allocate(NamedTuple):
    place: int
    spec: TensorSpec


class Free(NamedTuple):
    place: int


class Execute(NamedTuple):
    run: Run
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    extent: int


class Schedule(NamedTuple):
    """A plan's steps on one card, with every choice made."""

    steps: tuple[Allocate | Free | Execute, ...]
    results: tuple[int, ...]  # the place of each output
    depends_on: Dependence = "specs"


class _Block:
    """The memory behind a `CardTensor` and its views."""

    def __init__(self, place: int, steps: list[Any] | None) -> None:
        self.place, self.steps = place, steps  # `steps` is `None` if dropping it frees nothing

    def __del__(self) -> None:
        if self.steps is not None:
            self.steps.append(Free(self.place))


@attrs.frozen(eq=False)
class CardTensor:
    """A tensor while a call runs on the card. Like a `Tensor`, it is freed when nothing refers to it or to a view."""

    spec: TensorSpec
    _block: _Block = attrs.field(repr=False)

    def view(self, spec: TensorSpec) -> CardTensor:
        """The same memory, seen with another spec."""
        return CardTensor(spec, self._block)

    def shares_memory(self, other: CardTensor) -> bool:
        return self._block is other._block


class Card:
    """What a plan's steps are written against. It notes what they do, and tells them what TT-NN's choices rest on.

    Attributes:
        chip: Its `arch`, `dram_banks` and `dram_alignment`, and `l1_size`, the bytes of L1 on a core.
        grid: The size of its grid of cores.
        l1: The bytes of each core's L1 that tensors and circular buffers share.
        l1_small: The bytes of each core's L1_SMALL.
    """

    def __init__(self, memory: Memory, inputs: Sequence[Storage]) -> None:
        self.chip, self.grid = memory.chip, memory.chip.grid
        self.l1, self.l1_small = (memory.allocators[kind].capacity for kind in (BufferType.L1, BufferType.L1_SMALL))
        self._memory, self._inputs = memory, inputs
        self._steps: list[Allocate | Free | Execute] = []
        self._places = itertools.count(len(inputs))
        self._depends_on: Dependence = "specs"

    def allocate(self, spec: TensorSpec) -> CardTensor:
        """A new tensor. It is a temporary, unless the steps return it."""
        if type(spec) is not TensorSpec:
            raise ContractError(f"a card allocates a TensorSpec, got {type_name(spec)}")
        self._memory.footprint(spec)
        self._steps.append(Allocate(place := next(self._places), spec))
        return CardTensor(spec, _Block(place, self._steps))

    def on_host(self, spec: TensorSpec) -> CardTensor:
        """A result that TT-NN makes on the host. It takes no memory here until a later call's steps `place` it."""
        return CardTensor(spec, _Block(ON_HOST, None))

    def place(self, tensor: CardTensor, spec: TensorSpec) -> CardTensor:
        """Give an input that was made `on_host` the memory of `spec`, which it keeps after the call."""
        self._steps.append(Allocate(tensor._block.place, spec))
        return tensor.view(spec)

    def run(self, run: Run, inputs: Iterable[CardTensor | None], *outputs: CardTensor | TensorSpec) -> CardTensor:
        """Run a program, and give its first output, or else its first input. Outputs given as specs are allocated."""
        read = [each for each in inputs if each is not None]
        written = [each if isinstance(each, CardTensor) else self.allocate(each) for each in outputs]
        self._execute(run, read, written)
        return (written or read)[0]

    def free(self, tensor: CardTensor) -> None:
        """Free a tensor now, whatever refers to it. If it is the call's input, the op must deallocate that too."""
        self._steps.append(Free(tensor._block.place))
        tensor._block.steps = None

    @property
    def free_l1(self) -> int:
        """The bytes of each core's L1 that lie below the lowest tensor at this step."""
        allocator, _ = self._replayed(BufferType.L1)
        return allocator.floor() - allocator.start

    @property
    def unused_l1(self) -> int:
        """`free_l1`, and the gaps between tensors."""
        return self._replayed(BufferType.L1)[0].free

    def could_hold(self, *specs: TensorSpec) -> bool:
        """Whether these tensors would fit together, if the card's memories were empty."""
        footprints = [self._memory.footprint(spec) for spec in specs]
        return all(sum(size for other, size in footprints if other is each) <= each.capacity for each, _ in footprints)

    def address_of(self, tensor: CardTensor) -> int:
        kind = tensor.spec.memory_config.buffer_type
        if tensor._block.place < len(self._inputs):
            self._depend_on("addresses")
        _, ranges = self._replayed(kind)
        return ranges.get(tensor._block.place, (0, 0))[0]

    def _execute(self, run: Run, *tensors: Iterable[CardTensor | None]) -> None:
        inputs, outputs = (tuple(Operand(x._block.place, x.spec) for x in group if x) for group in tensors)
        self._steps.append(Execute(run, inputs, outputs, run.extent(self.chip)))

    def _depend_on(self, what: Dependence) -> None:
        self._depends_on = max(self._depends_on, what, key=get_args(Dependence).index)

    def _replayed(self, kind: BufferType) -> tuple[Allocator, dict[int, tuple[int, int]]]:
        """A copy of one allocator after the steps so far, and the address and size of each live place in it."""
        memory, original = self._memory, self._memory.allocators[kind]
        allocator, roots = original.copy(), enumerate(each.root for each in self._inputs)
        ranges = {place: (root.address, root.size) for place, root in roots if memory.live.get(root) is original}
        self._depend_on("free L1" if kind is BufferType.L1 else "all memory")
        for step in self._steps:
            if type(step) is Free and step.place in ranges:
                allocator.give_back(*(freed := ranges[step.place]))
                ranges = {place: each for place, each in ranges.items() if each != freed}
                self._depend_on("addresses" if step.place < len(self._inputs) else "specs")
            elif type(step) is Allocate and step.spec.memory_config.buffer_type is kind and not memory.is_pretending:
                _, size = memory.footprint(step.spec)
                if size and (address := allocator.take(size)) is not None:
                    ranges[step.place] = address, size
        return allocator, ranges


Steps: TypeAlias = Callable[..., CardTensor | Sequence[CardTensor | None] | None]


def in_turn(runs: Sequence[Run], outputs: Sequence[TensorSpec]) -> Steps:
    """The steps that allocate the outputs, and then run each program."""

    def steps(card: Card, *inputs: CardTensor | None) -> list[CardTensor]:
        results = [card.allocate(spec) for spec in outputs]
        for run in runs:
            card._execute(run, inputs, results)
        return results

    return steps


def schedule_of(steps: Steps, memory: Memory, inputs: Sequence[Storage | None], outputs: int) -> Schedule:
    """What `steps` do with these inputs, and with memory as it is now."""
    card, places = Card(memory, [each for each in inputs if each is not None]), itertools.count()
    returned = steps(card, *[each and CardTensor(each.spec, _Block(next(places), None)) for each in inputs])
    slots: Sequence[Any] = returned if isinstance(returned, list | tuple) else [returned]
    results = [each for each in slots if each is not None]
    if len(results) != outputs or not all(type(each) is CardTensor for each in results):
        raise ContractError(
            f"a plan's steps must return a CardTensor for each of its {outputs} outputs, got {returned!r}"
        )
    kept = tuple(each._block.place for each in results)
    ended = {*kept, *range(len(card._inputs)), *(step.place for step in card._steps if type(step) is Free)}
    left = [Free(step.place) for step in card._steps if type(step) is Allocate and step.place not in ended]
    return Schedule((*card._steps, *left), kept, card._depends_on)
