from opreg import ttnn
from tests.samples import call

RM = ttnn.ROW_MAJOR_LAYOUT
GENERIC = [
    lambda t: call(t(3, 33)),
    lambda t: call(t(2, 3, 5, 33), dim=[0, -2], keepdim=True, scalar=-2.0),
    lambda t: call(t(5, 7, dtype=ttnn.float32, layout=RM), 0),
    lambda t: call(t(2, 5, 40, dtype=ttnn.bfloat8_b), -1),
]

SAMPLES = {
    **{
        f"ttnn.{name}": [*GENERIC, lambda t: call(t(5, 7, dtype=ttnn.uint32, high=2**32), 1), lambda t: call(t())]
        for name in ("sum", "mean", "max", "min")
    },
    **{f"ttnn.{name}": [*GENERIC, lambda t: call(t(3, 33), 1, correction=False)] for name in ("var", "std")},
    "ttnn.argmax": [lambda t: call(t(3, 33), -1), lambda t: call(t(3, 33, dtype=ttnn.int32, layout=RM), keepdim=True)],
}
