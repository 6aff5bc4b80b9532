"""Which kernel a launch runs under card arithmetic."""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from opreg.config import in_force
from opreg.device.executor import Kernel, MeshKernel
from opreg.device.steps import Execute, Run, Schedule
from opreg.launch.plans import Plan
from opreg.tensor import Packed, TensorSpec
from opreg.tensor.packer import pack


class CardKernel:
    """Runs a plan's `card_kernel`. If it has none, runs the plain one and rounds the results as the card's packer does.

    It decides as it is called, so that the same launch can be repeated in another arithmetic.
    """

    def __init__(self, plan: Plan[Any], plain: Kernel | MeshKernel) -> None:
        self._plan, self.plain = plan, plain.function if isinstance(plain, MeshKernel) else plain
        self._runs: tuple[Run, ...] | None = None

    def follow(self, schedule: Schedule) -> None:
        """Learn the card's choices, before the first call. A replay keeps them, as a card's trace does."""
        if self._runs is None:
            self._runs = tuple(step.run for step in schedule.steps if type(step) is Execute)

    def __call__(self, *operands: Any) -> Any:
        plan = self._plan
        if not in_force.settings.card_arithmetic:
            return self.plain(*operands)
        if plan.card_kernel is not None and self._runs is not None:
            return plan.card_kernel(self._runs, *operands)
        results = self.plain(*operands)
        if plan.rounded and type(spec := plan.specs) is TensorSpec and spec.dtype.is_block_float:
            is_loose = type(results) is ndarray or (type(results) is Packed and results.format is not spec.dtype)
            return pack(results, spec.dtype) if is_loose else results  # elements that have moved form new blocks
        if plan.rounded or plan.packed:  # it rounds for itself, or at least its large results
            return results
        if plan._slots is None:
            return _packed(results, plan.specs)
        is_sound = isinstance(results, tuple | list) and len(results) == len(plan._slots)
        return list(map(_packed, results, plan._slots)) if is_sound else results


def _packed(result: Any, spec: TensorSpec | None) -> Any:
    is_floats = spec is not None and type(result) is ndarray and result.dtype.kind == "f"
    return pack(result, spec.dtype) if spec and is_floats else result
