"""The short cut for an op on two small tensors, whose kernel takes a tenth of the time that its launch would.

It does what `launch_plan` does, for the one case with nothing to decide or report: the same call has been made before
and drew no warning, its plan is brief, no work precedes it, no tool watches, and its operands are sound and whole. Any
other call takes the usual path, so the program cannot tell the two apart.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy import ndarray

from opreg.calls import Call, thread
from opreg.config import in_force
from opreg.device.admission import admit_again
from opreg.launch import kernels, worker
from opreg.launch.operands import own
from opreg.launch.queue import collect
from opreg.launch.taps import taps
from opreg.tensor import Tensor
from opreg.tensor.storage import Storage

Shortcut: TypeAlias = Callable[[Call, Any, Any], Tensor | None]  # gives `None` for a call that it does not serve


def shortcut(op: object, rule: Any) -> Shortcut:
    """For an op that launches the cached `rule(op, a.spec, b.spec)`. A brief kernel must give a new, rounded array."""
    recall = rule.recall

    def launch(call: Call, a: Any, b: Any) -> Tensor | None:
        if type(a) is not Tensor or type(b) is not Tensor or taps or kernels.watchers or worker.watchers:
            return None
        left, right = a._storage, b._storage
        if in_force.settings.card_arithmetic or (device := left.whole_on) is None or right.whole_on is not device:
            return None
        queue = device.queue
        is_body = thread.queue is queue
        if not (is_body or queue.worker.latest is None) or not ((plan := recall(op, a.spec, b.spec)) and plan.brief):
            return None
        with queue.allocators() if is_body else queue.lock:
            if not is_body and (queue.worker.latest is not None or queue.stamp > queue.settled or device.closed):
                return None
            x = left.value if left.base is None else left.load()
            y = right.value if right.base is None else right.load()
            if type(x) is not ndarray or type(y) is not ndarray:
                return None
            if queue.body_drops:
                collect(queue.body_drops)
            if not is_body:
                collect(queue.drops)
            result = own(target := Storage(plan.specs, device, None, None, call))
            if not admit_again(device, (plan._token, a.spec, b.spec), (target,)):
                return None
            target.value = values = plan.kernel(x, y)
            values.setflags(False)
            return result

    return launch
