import threading

import numpy as np
import pytest

from opreg import Tensor, launch_op, pending, register_operation, register_operation_with_auto_launch_op, ttnn


class Kit:
    """Small ops, and a gate that holds the worker until the test opens it."""

    def __init__(self, device):
        self.device = device
        self.gate = threading.Event()

        @register_operation("ttnn.kit.plus", pure=True)
        def plus(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
            return launch_op(np.add, [a, b], a.spec, out=out)

        @register_operation("ttnn.kit.broken")
        def broken(x: Tensor, text: str = "boom") -> Tensor:
            def kernel(a):
                raise ValueError(text)

            return launch_op(kernel, [x], x.spec)

        @register_operation_with_auto_launch_op("ttnn.kit.triple")
        def triple(x: Tensor) -> Tensor:
            return plus(plus(x, x), x)

        @register_operation_with_auto_launch_op("ttnn.kit.known", create_async_output_tensors=lambda x: pending(x.spec))
        def known_triple(x: Tensor) -> Tensor:
            return triple(x)

        @register_operation_with_auto_launch_op(
            "ttnn.kit.double", create_async_output_tensors=lambda x: pending(x.spec)
        )
        def double(x: Tensor) -> Tensor:
            return x + x

        self.double = double
        self.plus, self.broken, self.triple, self.known_triple = plus, broken, triple, known_triple

    def full(self, value, shape=(32, 32), **options):
        values = np.full(shape, value, np.float32)
        return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=self.device, **options)

    def hold(self):
        launch_op(lambda: [] if self.gate.wait(30) else None, [], [], device=self.device)

    def allocated(self):
        self.device.queue.settle(self.device)
        return len(self.device.memory.live)

    @staticmethod
    def value(tensor):
        (only,) = np.unique(tensor.to_numpy())
        return only


@pytest.fixture
def kit(device):
    made = Kit(device)
    yield made
    made.gate.set()


@pytest.fixture(params=[False, True], ids=["worker", "synchronous"])
def either_mode(request):
    with ttnn.manage_config("synchronous", request.param):
        yield
