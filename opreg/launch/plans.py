"""What a call does, worked out from specs alone: on the host, and on a card."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeAlias

import attrs
from typing_extensions import TypeVar

from opreg.device import Kernel, MeshKernel, Program
from opreg.device.steps import Run, Steps, Work
from opreg.errors import ContractError, type_name
from opreg.tensor import TensorSpec

AnyKernel: TypeAlias = Kernel | Program | MeshKernel
Specs: TypeAlias = TensorSpec | Sequence[TensorSpec | None]
S_co = TypeVar("S_co", bound=Specs, default=TensorSpec, covariant=True)


def _as_steps(steps: Work | Run | Iterable[Work | Run] | Steps) -> tuple[Run, ...] | Steps:
    if callable(steps):
        return steps
    each = steps if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    return tuple(step if isinstance(step, Run) else Run(step) for step in each)


@attrs.frozen(eq=False)
class Plan(Generic[S_co]):
    """What a call does. Make it in a `cached_rule`, and carry it out with `launch_plan`.

    Attributes:
        specs: The outputs: a spec, or a tuple or list of specs with `None` for an absent output.
        kernel: Computes all the outputs' values on the host. With `None` the output is a view of the first input.
        steps: What a card does. Either the programs that it runs once the outputs are allocated, where a kind of work
            alone, such as `"map"`, stands for one. Or a function of a `Card` and a `CardTensor` for each input, which
            returns the outputs as `CardTensor`s. It must depend on nothing else that may change.
        rounded: The kernel promises to return only values that the outputs' dtypes have, as one that merely moves
            elements does. This saves a pass over them.
        packed: The kernel takes a large `bfloat16` or block-float input as it is stored, as a `Packed`, and may return
            one. Otherwise such an input is widened to a float32 array for each call.
        brief: The kernel takes a few microseconds, and cannot fail, warn or wait. The caller may then run it, if the
            worker has nothing to do first.
        card_kernel: Takes the place of `kernel` under card arithmetic, unless a tensor is empty. Before the same
            arguments it gets the `Run` of each program in the steps, so that it can follow the card's choices.
    """

    specs: S_co
    kernel: AnyKernel | None
    steps: tuple[Run, ...] | Steps = attrs.field(default=(), converter=_as_steps)
    rounded: bool = attrs.field(default=False, kw_only=True)
    packed: bool = attrs.field(default=False, kw_only=True)
    brief: bool = attrs.field(default=False, kw_only=True)
    card_kernel: Kernel | None = attrs.field(default=None, kw_only=True)

    # Worked out once, so that no launch has to.
    _slots: tuple[TensorSpec | None, ...] | None = attrs.field(init=False, repr=False)  # `None` for a lone spec
    _bytes: int = attrs.field(init=False, repr=False)  # that one device's outputs take as the kernel gives them
    _token: Hashable = attrs.field(init=False, repr=False)  # stands for it in a program cache, and holds no kernel
    _work: set[str] = attrs.field(init=False, repr=False, factory=set)  # of its steps, once a card has taken them

    def __attrs_post_init__(self) -> None:
        slots = tuple(self.specs) if isinstance(self.specs, list | tuple) else None
        present = [self.specs] if slots is None else [spec for spec in slots if spec is not None]
        if not all(type(spec) is TensorSpec for spec in present):
            raise ContractError(
                f"a launch takes a TensorSpec, or a tuple or list of specs and Nones, got {self.specs!r}"
            )
        if self.kernel is not None or slots is not None:
            check_kernel(self.kernel)
        if self.card_kernel is not None and not callable(self.card_kernel):
            raise ContractError(f"a plan takes a function as its card_kernel, got {type_name(self.card_kernel)}")
        object.__setattr__(self, "_slots", slots)
        object.__setattr__(self, "_token", object() if self.steps else tuple(present))
        specs = [spec for spec in present if isinstance(spec, TensorSpec)]
        sizes = (spec.host_bytes if self.packed else spec.volume * spec.dtype.numpy.itemsize for spec in specs)
        object.__setattr__(self, "_bytes", sum(sizes))


def check_kernel(kernel: object) -> None:
    if not callable(kernel) and not isinstance(kernel, MeshKernel | Program):
        raise ContractError(f"a launch takes a function or a program as its kernel, got {type_name(kernel)}")
