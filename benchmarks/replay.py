"""A chain of small ops, run eagerly and replayed: python benchmarks/replay.py.

`eager` and `replayed` each take a device, check the chain's result, and give a function that runs `OPS` ops and waits.
"""

import functools
import timeit
from collections.abc import Callable

import numpy as np

import opreg
from opreg import Tensor, ttnn

LENGTH, REPEATS = 100, 20
OPS = LENGTH * REPEATS


def chain(x: Tensor, y: Tensor) -> Tensor:
    for _ in range(LENGTH // 2):
        x = ttnn.subtract(ttnn.add(x, y), 1.0)
    return x


def _checked(function: Callable[[Tensor, Tensor], Tensor], device: ttnn.MeshDevice) -> Callable[[], Tensor]:
    steps = np.random.default_rng(0).integers(0, 3, (32, 32))  # small whole numbers, which bfloat16 holds exactly
    y = ttnn.from_torch(steps, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)

    def run() -> Tensor:
        for _ in range(REPEATS):
            result = function(y, y)
        return ttnn.from_device(result)

    np.testing.assert_array_equal(run().to_numpy(), steps + (steps - 1) * (LENGTH // 2))
    return run


eager = functools.partial(_checked, chain)
replayed = functools.partial(_checked, opreg.compile(chain))


def main() -> None:
    device = ttnn.open_device(device_id=0)
    slow, fast = (min(timeit.repeat(make(device), number=1, repeat=20)) / OPS for make in (eager, replayed))
    print(f"eager {slow * 1e6:.2f} µs an op, replayed {fast * 1e6:.2f} µs: {fast / slow:.2f}×")
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
