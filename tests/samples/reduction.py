from opreg import ttnn
from tests.samples import call

RM = ttnn.ROW_MAJOR_LAYOUT
GENERIC = [
    lambda t: call(t(3, 33)),
    lambda t: call(t(2, 3, 5, 33), dim=[0, -2], keepdim=True, scalar=-2.0),
    lambda t: call(t(5, 7, dtype=ttnn.float32, layout=RM), 0),
    lambda t: call(t(2, 5, 40, dtype=ttnn.bfloat8_b), -1),
]
SCANS = [
    lambda t: call(t(3, 9), -1),
    lambda t: call(t(5, 3, dtype=ttnn.int32, low=-(2**31), high=2**31), 0, reverse_order=True),
    lambda t: call(t(3, 9, high=5), 1, dtype=ttnn.int32),
    lambda t: call(t(), 0),
]

SAMPLES = {
    **{
        f"ttnn.{name}": [*GENERIC, lambda t: call(t(5, 7, dtype=ttnn.uint32, high=2**32), 1), lambda t: call(t())]
        for name in ("sum", "mean", "max", "min")
    },
    **{f"ttnn.{name}": [*GENERIC, lambda t: call(t(3, 33), 1, correction=False)] for name in ("var", "std")},
    "ttnn.prod": [
        lambda t: call(t(2, 3, layout=RM)),
        lambda t: call(t(2, 3, 5), -1, True),
        lambda t: call(t(2, 3, 5, 7), t(1, 1, 5, 7), dims=[0, 1]),
    ],
    "ttnn.var_hw": [lambda t: call(t(2, 3, 5, 33))],
    "ttnn.std_hw": [lambda t: call(t(2, 3, 5, 33))],
    "ttnn.experimental.fast_reduce_nc": [
        lambda t: call(t(2, 3, 5, 33), dims=[0, 1], output=t(1, 1, 5, 33)),
        lambda t: call(t(2, 5, 33), dims=[0]),
    ],
    "ttnn.experimental.intimg": [lambda t: call(t(1, 5, 7, 3))],
    "ttnn.experimental.deepseek_grouped_gate": [lambda t: call(t(1, 1, 3, 256), t(1, 1, 3, 256), route_scale=2.5)],
    "ttnn.experimental.deepseek_moe_fast_reduce_nc": [lambda t: call(t(3, 1, 5, 64), 0, split_size=32)],
    "ttnn.experimental.topk_router_gpt": [
        lambda t: call(t(32, 32), weight_tensor=t(32, 128), bias_tensor=t(32, 128), k=3)
    ],
    "ttnn.topk": [
        lambda t: call(t(3, 70), 5),
        lambda t: call(t(7, 3), 2, 0, False, indices_tensor=t(7, 3, dtype=ttnn.uint16)),
        lambda t: call(t(3, 7), 0),
        lambda t: call(t(), 1),
    ],
    "ttnn.sort": [
        lambda t: call(t(3, 70), descending=True),
        lambda t: call(t(9, 3, dtype=ttnn.uint16), 0, out=(t(9, 3, dtype=ttnn.uint16), t(9, 3, dtype=ttnn.uint32))),
    ],
    "ttnn.cumsum": SCANS,
    "ttnn.cumprod": SCANS,
    "ttnn.ema": [lambda t: call(t(1, 2, 3, 40), 0.25)],
    "ttnn.moe": [lambda t: call(t(1, 1, 5, 64), t(1, 1, 1, 64), t(1, 1, 1, 32))],
    "ttnn.sampling": [
        lambda t: call(
            t(1, 1, 32, 64),
            t(1, 1, 32, 64, dtype=ttnn.int32, layout=RM),
            t(32, dtype=ttnn.uint32, low=1, high=33, layout=RM),
            t(32, low=0, high=1, layout=RM),
            t(32, low=0, high=1, layout=RM),
            seed=3,
        )
    ],
    "ttnn.argmax": [lambda t: call(t(3, 33), -1), lambda t: call(t(3, 33, dtype=ttnn.int32, layout=RM), keepdim=True)],
}
