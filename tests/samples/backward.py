from opreg import ttnn
from tests.ops.backward.forwards import CASES
from tests.samples import call
from tests.samples.products import FULL

ROWS = ttnn.ROW_MAJOR_LAYOUT
ALL = [True, True, True]


def elementwise(case):
    return lambda t: call(*(t(3, 33) for _ in range(case.tensors + 1)), *case.args, **case.kwargs)


def pair(t):
    return ttnn.complex_tensor(t(3, 33), t(3, 33))


def targets(t, *shape):
    return t(*shape, dtype=ttnn.int32, high=5)


def adam(t, **options):
    return call(t(3, 33), t(3, 33), t(3, 33), t(3, 33, low=0), lr=0.5, weight_decay=0.1, step=3, **options)


def norm_backward(t, p):
    x = t(3, 33)
    return call(x, ttnn.moreh_norm(x, p, dim=1), t(3, 1), p, dim=1)


SOFTMAX = [lambda t: call(t(2, 3, 33), 2), lambda t: call(t(2, 3, 33), 0, output_tensor=t(2, 3, 33))]
SOFTMAX_BACKWARD = [lambda t: call(t(2, 3, 33), t(2, 3, 33), 1)]
ADAM = [adam, lambda t: adam(t, amsgrad=True, max_exp_avg_sq_in=t(3, 33, low=0), param_out=t(3, 33))]

SAMPLES = {
    "ttnn.composite_example": [lambda t: call(t(3, 33, memory_config=ttnn.L1_MEMORY_CONFIG))],
    "ttnn.composite_example_multiple_return": [lambda t: call(t(3, 33)), lambda t: call(t(0, 3), False)],
    "ttnn.mul_bw": [lambda t: call(t(3), t(3), t(3), are_required_outputs=[False, True], other_grad=t(3))],
    "ttnn.where_bw": [lambda t: call(t(3), t.of([1, 0, -2]), t(3), t(3), are_required_outputs=[False, True])],
    **{
        f"ttnn.{name}_bw": [lambda t: call(t(3, 33), pair(t))]
        for name in ("real", "imag", "angle", "experimental.complex_abs")
    },
    **{
        f"ttnn.{name}_bw": [lambda t: call(pair(t), pair(t))]
        for name in ("conj", "polar", "experimental.complex_reciprocal")
    },
    **{
        f"ttnn.experimental.complex_{name}_bw": [lambda t: call(pair(t), pair(t), pair(t), 2.5)]
        for name in ("add", "sub")
    },
    **{f"ttnn.experimental.complex_{name}_bw": [lambda t: call(pair(t), pair(t), pair(t))] for name in ("mul", "div")},
    "ttnn.experimental.gelu_bw": [lambda t: call(t(3, 33), t(3, 33), approximate="tanh", input_grad=t(3, 33))],
    "ttnn.concat_bw": [lambda t: call(t(1, 5, 3, 3), t(1, 2, 3, 3), t(1, 3, 3, 3), 1)],
    "ttnn.repeat_bw": [lambda t: call(t(4, 3, 3, 33), t(2, 1, 3, 33), [2, 3, 1, 1])],
    "ttnn.prod_bw": [
        lambda t: call(t(1, 1), t(2, 3)),
        lambda t: call(t(1, 1, 2, 1), t.of([[[[0, 2], [3, 4]]]]), dim=3),
    ],
    "ttnn.embedding_bw": [lambda t: call(t(2, 32, dtype=ttnn.uint32, high=9, layout=ROWS), t(9, 33), t(1, 1, 64, 33))],
    "ttnn.moreh_matmul": [
        lambda t: call(t(2, 1, 3, 33), t(4, 33, 7), bias=t(1, 7), **FULL),
        lambda t: call(t(33, 3), t(7, 33), transpose_input=True, transpose_other=True, output=t(1, 3, 7), **FULL),
        lambda t: call(t(1, 1, 1, 33), t(1, 1, 1, 33)),
        lambda t: call(t(3, 0), t(0, 7)),
    ],
    "ttnn.moreh_bmm": [lambda t: call(t(2, 3, 33), t(2, 33, 7), **FULL)],
    "ttnn.moreh_linear": [
        lambda t: call(t(2, 3, 33), t(7, 33), bias=t(1, 1), **FULL),
        lambda t: call(t(33), t(7, 33), **FULL),
    ],
    "ttnn.moreh_dot": [lambda t: call(t(1, 1, 1, 33), t(1, 1, 1, 33))],
    "ttnn.moreh_matmul_backward": [
        lambda t: call(t(2, 3, 7), t(3, 5), t(2, 5, 7), input_a_grad=t(3, 5), input_b_grad=t(2, 5, 7), **FULL)
    ],
    "ttnn.moreh_bmm_backward": [
        lambda t: call(
            t(2, 3, 7), t(2, 3, 5), t(2, 5, 7), are_required_outputs=[False, True], mat2_grad=t(2, 5, 7), **FULL
        )
    ],
    "ttnn.moreh_dot_backward": [lambda t: call(t(1, 1, 1, 1), t(1, 1, 1, 5), t(1, 1, 1, 5), input_grad=t(1, 1, 1, 5))],
    "ttnn.moreh_linear_backward": [
        lambda t: call(t(2, 3, 7), t(2, 3, 5), t(7, 5), input_grad=t(2, 3, 5), weight_grad=t(7, 5), bias_grad=t(1, 7)),
        lambda t: call(t(0, 7), t(0, 5), t(7, 5), are_required_outputs=[False, True, False], weight_grad=t(7, 5)),
    ],
    "ttnn.moreh_softmax": SOFTMAX,
    "ttnn.moreh_softmin": SOFTMAX,
    "ttnn.moreh_logsoftmax": SOFTMAX,
    "ttnn.moreh_softmax_backward": SOFTMAX_BACKWARD,
    "ttnn.moreh_softmin_backward": SOFTMAX_BACKWARD,
    "ttnn.moreh_logsoftmax_backward": SOFTMAX_BACKWARD,
    "ttnn.moreh_sum": [
        lambda t: call(t(2, 3, 33), [0, 2]),
        lambda t: call(t(2, 3, 33, dtype=ttnn.int32), keepdim=True),
    ],
    "ttnn.moreh_mean": [lambda t: call(t(2, 3, 33), dim=1, output=t(2, 1, 33))],
    "ttnn.moreh_norm": [lambda t: call(t(2, 3, 33), 2.5, dim=0), lambda t: call(t(2, 3, 33), 0.0)],
    "ttnn.moreh_abs_pow": [lambda t: call(t(3, 33), 2.5)],
    "ttnn.moreh_sum_backward": [lambda t: call(t(3, 1), dim=[0, 2], input=t(2, 3, 33))],
    "ttnn.moreh_mean_backward": [lambda t: call(t(3, 1), dim=[0, 2], input_grad=t(2, 3, 33))],
    "ttnn.moreh_norm_backward": [lambda t: norm_backward(t, 2.5), lambda t: norm_backward(t, float("inf"))],
    "ttnn.moreh_cumsum": [lambda t: call(t(3, 33), -1)],
    "ttnn.moreh_cumsum_backward": [lambda t: call(t(3, 33, dtype=ttnn.int32), 0)],
    "ttnn.moreh_layer_norm": [
        lambda t: call(t(2, 3, 33), 2),
        lambda t: call(t(2, 3, 33), 1, 0.1, None, t(33), rstd=t(2, 3)),
    ],
    "ttnn.moreh_layer_norm_backward": [
        lambda t: call(t(3, 33), t(3, 33), t(3), t(3), 1, gamma=t(33), input_grad=t(3, 33), gamma_grad=t(1, 33))
    ],
    "ttnn.moreh_group_norm": [lambda t: call(t(2, 4, 3, 5), 2, 0.1, t(1, 1, 1, 4), are_required_outputs=ALL)],
    "ttnn.moreh_group_norm_backward": [
        lambda t: call(t(2, 4, 3, 5), t(2, 4, 3, 5), t(1, 1, 2, 2), t(1, 1, 2, 2), 2, are_required_outputs=ALL)
    ],
    "ttnn.moreh_nll_loss": [
        lambda t: call(t(9, 5), targets(t, 9), "none", weight_tensor=t(5), ignore_index=1),
        lambda t: call(t(9, 5, 3), targets(t, 9, 3), "sum"),
    ],
    "ttnn.moreh_nll_loss_backward": [
        lambda t: call(targets(t, 9), t(1), True, divisor_tensor=t(1), weight_tensor=t(5), input_grad_tensor=t(9, 5))
    ],
    "ttnn.moreh_nll_loss_unreduced_backward": [lambda t: call(targets(t, 9), t(9), input_grad_tensor=t(9, 5))],
    "ttnn.moreh_sgd": [
        lambda t: call(t(32, 64), t(32, 64), lr=0.5, momentum_initialized=False),
        lambda t: call(t(32, 64), t(32, 64), t(32, 64), lr=0.5, momentum=0.9, nesterov=True, momentum_initialized=True),
    ],
    "ttnn.moreh_adam": ADAM,
    "ttnn.moreh_adamw": ADAM,
    "ttnn.moreh_clip_grad_norm": [lambda t: call([t(1, 1, 3, 33), t(1, 2, 1, 5)], 1000.0)],
    "ttnn.moreh_getitem": [lambda t: call(t(2, 5, 33, layout=ROWS), [targets(t, 7)], [1])],
    "ttnn.moreh_fold": [lambda t: call(t(2, 12, 12, layout=ROWS), None, [4, 5], [2, 2])],
}

for case in CASES:
    SAMPLES.setdefault(f"ttnn.{case.name}_bw", []).append(elementwise(case))
