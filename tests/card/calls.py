"""The calls in `recorded/*.txt`, and what TT-NN 0.71.2 gave for them on ttsim, Tenstorrent's simulator of a Wormhole.

A line is `CALL => DIGEST` where opreg must give the same bits, or `CALL ;; TWIN => ERROR` where it must be about as far
from the twin, which is the same result in float64. A line that starts with `!` defines a name for later calls.

To record again, run this file with a Python whose `ttnn` is TT-NN on a simulator or a card.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

FILES = sorted(Path(__file__).with_name("recorded").glob("*.txt"))


class Case(NamedTuple):
    call: str
    twin: str
    recorded: str
    definitions: str


def cases_in(path):
    lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
    definitions = "\n".join(line[1:].strip() for line in lines if line[0] == "!")
    for line in lines:
        if line[0] != "!":
            text, _, recorded = line.partition(" => ")
            call, _, twin = text.partition(" ;; ")
            yield Case(call, twin, recorded, definitions)


class Names(dict):
    """What a call may name. `R` is normal noise on the device, `H` the same on the host, and `V` given values."""

    def __init__(self, ttnn, device):
        self.ttnn, self.device = ttnn, device
        self.update(np=np, torch=torch, F=torch.nn.functional, ttnn=ttnn, device=device, H=self.noise)
        self.update(kernel=self.kernel, blocks=self.blocks, conv=self.conv, every=self.every)
        self["R"] = lambda *given, **named: ttnn.to_device(self.noise(*given, **named), device)
        self["V"] = lambda *given, **named: ttnn.to_device(self.tensor(*given, **named), device)

    def tensor(self, values, dtype="bfloat16", layout="TILE"):
        ttnn, values = self.ttnn, torch.tensor(np.asarray(values), dtype=torch.int32 if "int" in dtype else torch.float)
        return ttnn.from_torch(values, dtype=getattr(ttnn, dtype), layout=getattr(ttnn, f"{layout}_LAYOUT"))

    def noise(self, seed, shape, dtype="bfloat16", mean=0.0, deviation=1.0, layout="TILE"):
        return self.tensor(np.random.RandomState(seed).standard_normal(shape) * deviation + mean, dtype, layout)

    def every(self, dtype="bfloat16"):
        return self["V"]((np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).reshape(256, 256), dtype)

    def kernel(self, fidelity, fp32=False, l1=False, approx=False):
        flags = {"fp32_dest_acc_en": fp32, "packer_l1_acc": l1, "math_approx_mode": approx}
        return self.ttnn.WormholeComputeKernelConfig(math_fidelity=getattr(self.ttnn.MathFidelity, fidelity), **flags)

    def blocks(self, width, **changes):
        fields = {"out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 1, "per_core_N": 1, "in0_block_w": width}
        fields |= {"compute_with_storage_grid_size": (1, 1), "fused_activation": None, "transpose_mcast": False}
        return self.ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(**fields | changes)

    def conv(self, image, weight, config, dtype="bfloat16"):
        """A padded 3×3 convolution of one NHWC image."""
        ttnn, (_, height, width, channels) = self.ttnn, image.shape
        x, filters = (ttnn.to_layout(each, ttnn.ROW_MAJOR_LAYOUT) for each in (image, weight.cpu()))
        return ttnn.conv2d(
            input_tensor=x, weight_tensor=filters, device=self.device, batch_size=1, input_height=height,
            input_width=width, in_channels=channels, out_channels=weight.shape[0], kernel_size=(3, 3), stride=(1, 1),
            padding=(1, 1), compute_config=config, conv_config=ttnn.Conv2dConfig(weights_dtype=getattr(ttnn, dtype)),
        )  # fmt: skip

    def values_of(self, call, definitions=""):
        exec(definitions, names := dict(self))
        result = eval(call, names)
        tensors = [each for each in result if hasattr(each, "cpu")] if isinstance(result, list | tuple) else [result]
        return np.concatenate([self.ttnn.to_torch(each.cpu()).double().numpy().ravel() for each in tensors])

    def ideal(self, twin):
        def wide(make):
            return lambda *given, **named: self.ttnn.to_torch(make(*given, **named)).double()

        return eval(twin, self | {"R": wide(self.noise), "H": wide(self.noise), "V": wide(self.tensor)}).numpy().ravel()


def digest(values):
    """Of every element. It tells no zero from another, nor any NaN."""
    return hashlib.sha256(np.where(np.isnan(values), np.nan, values + 0.0).tobytes()).hexdigest()[:12]


def error(values, ideal):
    return float(np.linalg.norm(values - ideal) / np.linalg.norm(ideal))


def line_for(case, values, names):
    if case.twin:
        return f"{case.call} ;; {case.twin} => {error(values, names.ideal(case.twin)):.3g}"
    return f"{case.call} => {digest(values)}"


if __name__ == "__main__":
    import ttnn

    names = Names(ttnn, ttnn.open_device(device_id=0, l1_small_size=16384))
    for path in FILES:
        cases, lines = cases_in(path), path.read_text().splitlines()
        for number, line in enumerate(lines):
            if line and line[0] not in "#!":
                case = next(cases)
                lines[number] = line_for(case, names.values_of(case.call, case.definitions), names)
        path.write_text("\n".join(lines) + "\n")
