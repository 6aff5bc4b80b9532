import numpy as np

from opreg import ttnn
from tests.samples import call

ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}
UNARY = "abs cos erf erfc exp expm1 gelu log log1p neg reciprocal relu rsqrt sigmoid silu sin sqrt tanh"
BINARY = "add subtract multiply divide pow maximum minimum eq ne gt ge lt le"

SAMPLES = {
    **{
        f"ttir.{name}": [lambda t: call(t(3, 33, low=0.1)), lambda t: call(t(5, low=0.1, dtype=ttnn.float32, **ROWS))]
        for name in UNARY.split()
    },
    **{
        f"ttir.{name}": [
            lambda t: call(t(3, 33, low=0.1), t(33, low=0.1, **ROWS)),
            lambda t: call(t(3, 33, low=0.1, **ROWS), t(3, 33, low=0.1, **ROWS)),
            lambda t: call(t(3, 33, low=0.1), 1.5),
        ]
        for name in BINARY.split()
    },
    **{
        f"ttir.{name}": [lambda t: call(t(2, 3, 33, **ROWS), [0, 2], True), lambda t: call(t(3, 33))]
        for name in ("sum", "mean", "max", "min")
    },
    "ttir.where": [lambda t: call(t.of([[0, 1, 0]], **ROWS), t(2, 3), 2.0)],
    "ttir.typecast": [lambda t: call(t(3, 33, **ROWS), ttnn.float32), lambda t: call(t(3, 33), ttnn.int32)],
    "ttir.matmul": [lambda t: call(t(2, 3, 33, **ROWS), t(33, 5))],
    "ttir.softmax": [lambda t: call(t(3, 33, **ROWS), 0)],
    "ttir.permute": [lambda t, dims=dims: call(t(2, 3, 4), dims) for dims in [(0, 1, 2), (0, -1, 1), (2, 0, 1)]],
    "ttir.transpose": [lambda t: call(t(2, 3, 4), 0, -1)],
    "ttir.reshape": [lambda t: call(t(2, 3, 4), (6, -1))],
    "ttir.broadcast_to": [lambda t: call(t(3, 1), (2, 3, 4)), lambda t: call(t(), (5,))],
    "ttir.concat": [lambda t: call([t(3, 33), t(2, 33, **ROWS)], 0)],
    "ttir.pad": [
        lambda t: call(t(3, 33), [(1, 2), (3, 0)], 7.0),
        lambda t: call(t(3, 33), [(0, 2)]),
        lambda t: call(t(3), [(0, 40)]),
    ],
    "ttir.slice": [lambda t: call(t(5, 33), (1, 2), (4, 30), (1, 3))],
    "ttir.constant": [
        lambda t: call(np.arange(6.0).reshape(2, 3), ttnn.bfloat16, t.device),
        lambda t: call(2.5, ttnn.float32, t.device),
    ],
}
