"""Recorded TT-NN 0.71.2 calls, and what opreg makes of them.

A case is a JSON line with a `group`, a `call` (an expression over `ttnn` and the names in `Scope`) and the `result`
on a mock Wormhole card. To list mismatches: python -m tests.parity.replay FILE [TEXT], for calls that contain TEXT.
"""

import collections
import hashlib
import json
import sys
from pathlib import Path

import numpy as np

from opreg import OpError, ttnn

LAYOUTS = {"tile": ttnn.TILE_LAYOUT, "rm": ttnn.ROW_MAJOR_LAYOUT}
PLACES = {"dram": ttnn.DRAM_MEMORY_CONFIG, "l1": ttnn.L1_MEMORY_CONFIG}


class Scope:
    def __init__(self, device):
        self.device = device
        self.names = {"ttnn": ttnn, "device": device}
        self.names |= {name: getattr(self, name) for name in ("T", "sharded", "rounded", "addresses")}

    def T(self, shape, dtype="bfloat16", layout="tile", place="dram"):
        host = ttnn.from_torch(np.ones(shape, np.float32), getattr(ttnn, dtype), layout=LAYOUTS[layout])
        return ttnn.to_device(host, self.device, PLACES.get(place, place))

    def sharded(self, shape, y, x, strategy):
        return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(y=y, x=x), ttnn.ShardStrategy[strategy])

    def rounded(self, shape, dtype, seed, spread):
        draw = np.random.RandomState(seed)
        normal = draw.standard_normal(shape)
        values = np.ldexp(normal, draw.randint(-spread, spread + 1, shape)).astype(np.float32)
        kept = ttnn.from_torch(values, getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT).to_numpy()
        return hashlib.sha256(np.where(kept == 0, np.float32(0), kept).tobytes()).hexdigest()[:16]

    def addresses(self, *steps):
        made = []
        for step in steps:
            if not isinstance(step, int):
                made.append(self._allocate(*step))
            elif made[step][0] is not None:
                ttnn.deallocate(made[step][0])
        return [address for _, address in made]

    def _allocate(self, shape, dtype, layout, place):
        try:
            arguments = ttnn.Shape(shape), getattr(ttnn, dtype), LAYOUTS[layout], self.device, PLACES[place]
            tensor = ttnn.allocate_tensor_on_device(*arguments)
        except OpError:
            return None, "full"
        return tensor, tensor.buffer_address()

    def outcome(self, call):
        """The result in the recorded notation, and the error if there was one."""
        try:
            result = summary(eval(call, self.names))
        except OpError as error:
            return "refused", str(error)
        except Exception as error:
            return "crashed", repr(error)
        try:
            ttnn.synchronize_device(self.device)
        except OpError as error:
            return "failed on the worker", str(error)
        return result, ""


def summary(value):
    if isinstance(value, list | tuple):
        return [summary(item) for item in value]
    if not isinstance(value, ttnn.Tensor):
        return value
    config = value.memory_config()
    text = f"{list(value.shape)} {list(value.padded_shape)} {value.dtype.name} {value.layout.name}"
    text += f" {config.buffer_type.name}"
    return f"{text} {config.memory_layout.name} {config.shard_spec.shape}" if config.is_sharded() else text


def load(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def mismatches(cases, device):
    scope = Scope(device)
    outcomes = [(case, *scope.outcome(case["call"])) for case in cases]
    return [(case, got, message) for case, got, message in outcomes if got != case["result"]]


if __name__ == "__main__":
    cases = [case for case in load(sys.argv[1]) if "".join(sys.argv[2:]) in f"{case['group']} {case['call']}"]
    wrong = mismatches(cases, ttnn.open_device(device_id=0))
    for case, got, message in wrong:
        print(f"{case['call']}\n  want {case['result']} {case.get('why', '')}\n  got  {got} {message[:200]}")
    missed = collections.Counter(case["group"] for case, _, _ in wrong)
    for group, count in collections.Counter(case["group"] for case in cases).items():
        print(f"{group}: {count - missed[group]}/{count}")
