import numpy as np

from opreg import ttnn
from tests.samples import call

ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}
UNARY = "abs cos erf erfc exp expm1 gelu log log1p neg reciprocal relu rsqrt sigmoid silu sin sqrt tanh"
UNARY += " asinh atan cbrt ceil cosh digamma floor i1 isfinite lgamma round sign sinh tan trunc"
ON_BITS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift logical_right_shift"
INT = {"dtype": ttnn.int32}
BINARY = "add subtract multiply divide pow maximum minimum eq ne gt ge lt le fmod"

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
    **{f"ttir.{name}": [lambda t: call(t(3, 33, low=-0.9, high=0.9))] for name in ("acos", "asin", "atanh", "erfinv")},
    **{
        f"ttir.{name}": [lambda t: call(t(3, 33, low=-99, **INT), t(33, high=20, **INT, **ROWS))]
        for name in ON_BITS.split()
    },
    **{
        f"ttir.{name}": [lambda t: call(t(3, 33, dtype=ttnn.float32), t(3, 33, dtype=ttnn.float32, **ROWS))]
        for name in ("atan2", "nextafter")
    },
    **{
        f"ttir.{name}": [lambda t: call(t(3, 5, **ROWS), 1), lambda t: call(t(3, 5, **INT), 0, True)]
        for name in ("cumsum", "cumprod")
    },
    "ttir.polygamma": [lambda t: call(t(3, 33, low=1), 2)],
    "ttir.acosh": [lambda t: call(t(3, 33, low=1))],
    "ttir.bitwise_not": [lambda t: call(t(3, 33, **INT))],
    "ttir.trunc_divide": [lambda t: call(t(3, 33, low=-99, **INT), t(33, low=1, high=9, **INT, **ROWS))],
    "ttir.bitcast": [lambda t: call(t(3, 33, dtype=ttnn.float32, **ROWS), ttnn.int32)],
    "ttir.argmax": [lambda t: call(t(3, 4, 5), 0), lambda t: call(t(3, 33, **INT))],
    "ttir.argsort": [lambda t: call(t(3, 33, **ROWS), True), lambda t: call(t(3, 33, low=-(2**31), high=2**31, **INT))],
    "ttir.take": [
        lambda t: call(t(5, 33), t(7, high=5, **INT)),
        lambda t: call(t(2, 5, 3, **ROWS), t(2, 7, high=5, **INT), 1),
        lambda t: call(t(2, 5, 3), t(7, high=15, **INT), 1, 2),
    ],
    "ttir.put": [
        lambda t: call(t(5, 33), t.of([3, 0], **INT), t(2, 33)),
        lambda t: call(t(2, 5, 3, **INT), t(7, high=15, **INT), t(2, 7, **INT), 1, 2, "add"),
        lambda t: call(t(2, 3, 30000, **INT), t.of([7, 89999, 30001, 8, 7], **INT), t(2, 5, **INT), 1, 2),
    ],
    "ttir.conv2d": [lambda t: call(t(2, 6, 7, 4, low=0), t(3, 2, 2, 6, low=0), (2, 1), (1, 0, 0, 2), (1, 2), 2)],
    "ttir.max_pool2d": [lambda t: call(t(2, 6, 7, 4), (3, 2), (2, 1), (1, 0, 0, 1))],
    "ttir.dilate": [lambda t: call(t(3, 2, 5), (1, 0, 2), 7.0)],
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
        lambda t: call(t(2, 1, 2, 3, 2), [(1, 0), (0, 2), (0, 0), (1, 1), (0, 1)], 7.0),
    ],
    "ttir.slice": [lambda t: call(t(5, 33), (1, 2), (4, 30), (1, 3))],
    "ttir.constant": [
        lambda t: call(np.arange(6.0).reshape(2, 3), ttnn.bfloat16, t.device),
        lambda t: call(2.5, ttnn.float32, t.device),
    ],
}
