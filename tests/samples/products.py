from tests.samples import call

SAMPLES = {
    "ttnn.matmul": [lambda t: call(t(2, 5, 33), t(33, 7), check_atol=0.2)],
    "ttnn.linear": [lambda t: call(t(2, 5, 33), t(33, 7), bias=t(1, 7), check_atol=0.2)],
}
