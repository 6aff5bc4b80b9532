"""Sample calls of every built-in op, for `tests/test_every_op.py`.

Each module here has `SAMPLES`, a dict from an op's name to a list of functions. Each takes a `Maker` and
returns `call(...)`:

    SAMPLES = {"ttnn.add": [lambda t: call(t(3, 33), t(33)), lambda t: call(t(3, 33), 2.0)]}
"""

import importlib
import pkgutil

import numpy as np

from opreg import ttnn


def call(*args, **kwargs):
    return args, kwargs


class Maker:
    """Makes seeded device tensors: `t(2, 33, dtype=ttnn.float32, low=0.5)`, or `t.of(values)`."""

    def __init__(self, device, seed=0):
        self.device = device
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape, dtype=ttnn.bfloat16, low=None, high=None, **options):
        if dtype.is_float:
            values = self.random.uniform(-2 if low is None else low, 2 if high is None else high, shape)
        else:
            values = self.random.integers(low or 0, 100 if high is None else high, shape)
        return self.of(values, dtype=dtype, **options)

    def of(self, values, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, host=False, **options):
        device = None if host else self.device
        return ttnn.from_torch(np.asarray(values), dtype, layout=layout, device=device, **options)


def all_samples():
    found = {}
    for module in pkgutil.iter_modules(__path__):
        for name, samples in importlib.import_module(f"{__name__}.{module.name}").SAMPLES.items():
            found.setdefault(name, []).extend(samples)
    return found
