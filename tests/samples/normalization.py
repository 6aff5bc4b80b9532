from opreg import ttnn
from tests.samples import call

RM = ttnn.ROW_MAJOR_LAYOUT
NORMS = [
    lambda t: call(t(3, 33)),
    lambda t: call(t(2, 3, 40), weight=t(40), bias=t(1, 40), residual_input_tensor=t(2, 3, 40), epsilon=0.1),
    lambda t: call(t(3, 64, dtype=ttnn.float32), weight=t(1, 1, 2, 32, layout=RM)),
    lambda t: call(t(3, 64, dtype=ttnn.bfloat8_b), bias=t(64)),
]

SAMPLES = {
    "ttnn.softmax": [
        lambda t: call(t(3, 33)),
        lambda t: call(t(3, 5, 33, dtype=ttnn.float32), 0),
        lambda t: call(t(3, 0)),
    ],
    "ttnn.layer_norm": NORMS,
    "ttnn.rms_norm": [*NORMS, lambda t: call(t(3, 33), eps=0.5), lambda t: call(t())],
}
