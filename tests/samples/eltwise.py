from opreg import ttnn
from tests.samples import call

RELU, GELU = ttnn.UnaryOpType.RELU, ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, True)
F32, I32, U32, U16 = ttnn.float32, ttnn.int32, ttnn.uint32, ttnn.uint16


def unary(*args, low=-2, high=2, **kwargs):
    return [
        lambda t: call(t(2, 3, 33, low=low, high=high), *args, **kwargs),
        lambda t: call(t(7, dtype=F32, low=low, high=high, layout=ttnn.ROW_MAJOR_LAYOUT), *args, **kwargs),
        lambda t: call(t(low=low, high=high), *args, **kwargs),
        lambda t: call(t(3, 0), *args, **kwargs),
    ]


def pairs(*args, **kwargs):
    return [
        lambda t: call(t(2, 3, 33), t(2, 3, 33, low=0.1), *args, **kwargs),
        lambda t: call(t(3, 33, dtype=F32), t(3, 1, dtype=F32, low=0.1), *args, **kwargs),
        lambda t: call(t(), t(low=0.1), *args, **kwargs),
        lambda t: call(t(0, 5), t(5), *args, **kwargs),
    ]


def binary(**kwargs):
    return [*pairs(**kwargs), lambda t: call(t(3, 33), 0.375, **kwargs), lambda t: call(t(), 2, **kwargs)]


def fused():
    return [
        lambda t: call(t(3, 33), t(33), activations=[RELU], input_tensor_b_activations=[ttnn.UnaryOpType.ABS]),
        lambda t: call(t(3, 33, dtype=F32), 1.5, activations=[GELU], input_tensor_a_activations=[RELU]),
    ]


def whole(*dtypes):
    return [lambda t, dtype=dtype: call(t(3, 33, dtype=dtype), t(33, dtype=dtype, high=8)) for dtype in dtypes]


def triples(**kwargs):
    return [
        lambda t: call(t(2, 3, 33), t(3, 1), t(33, low=0.1), **kwargs),
        lambda t: call(t(dtype=F32), t(dtype=F32), t(dtype=F32, low=0.1), **kwargs),
    ]


def complex_input(t):
    return call(ttnn.complex_tensor(t(3, 33, dtype=F32), t(3, 33, dtype=F32)))


def channels(t):
    return t(5, dtype=F32, low=0.01, high=0.1), t(5, dtype=I32)


def each(names, samples):
    return {f"ttnn.{name}": samples for name in names.split()}


SAMPLES = {
    **each(
        """identity abs neg sign signbit square reciprocal cbrt floor ceil trunc frac exp exp2 expm1 sin cos tan atan
        sinh cosh tanh asinh deg2rad rad2deg erf erfc i0 i1 digamma lgamma relu relu6 gelu silu swish mish softsign
        tanhshrink log_sigmoid hardsigmoid hardswish hardmish eqz nez gtz gez ltz lez isnan isinf isfinite isposinf
        isneginf logical_not logical_not_ sigmoid sigmoid_accurate hardtanh hardshrink softshrink selu xielu tril""",
        unary(),
    ),
    **each("sqrt rsqrt log log2 log10 log1p acosh multigammaln", unary(low=1.6, high=9)),
    **each("asin acos atanh erfinv", unary(low=-0.99, high=0.99)),
    **each("leaky_relu relu_max relu_min heaviside fill rpow softcap", unary(0.3)),
    **each("elu celu", unary(alpha=0.7)),
    **each("glu reglu geglu swiglu", [lambda t: call(t(1, 2, 3, 64)), lambda t: call(t(1, 1, 64, 5), 2)]),
    **each("add subtract rsub multiply add_ subtract_ rsub_ multiply_", [*binary(), *fused(), *whole(I32, U32)]),
    **each("div divide", [*binary(), *binary(rounding_mode="floor"), *binary(rounding_mode="trunc"), *fused()]),
    **each(
        """eq ne gt ge lt le logical_and logical_or logical_xor squared_difference bias_gelu ldexp logaddexp logaddexp2
        eq_ ne_ gt_ ge_ lt_ le_ logical_and_ logical_or_ logical_xor_ squared_difference_ bias_gelu_ ldexp_ logaddexp_
        logaddexp2_ divide_ maximum minimum xlogy fmod remainder floor_div div_no_nan""",
        binary(),
    ),
    **each("atan2 hypot nextafter", pairs()),
    **each("addalpha subalpha clamped_silu_glu", pairs(0.3)),
    **each(
        "l1_loss mse_loss",
        [*pairs(), *pairs(reduction=ttnn.LossReductionMode.SUM), *pairs(reduction=ttnn.LossReductionMode.MEAN)[:3]],
    ),
    **each(
        "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift logical_left_shift",
        [*whole(I32, U32, U16), lambda t: call(t(5, dtype=I32, low=-100), 3)],
    ),
    **each("logical_right_shift gcd lcm", whole(I32)),
    **each("addcmul addcdiv", triples(value=0.3)),
    **each("lerp mac where experimental.where", [*triples(), lambda t: call(t(3, 33), t(33), 0.3)]),
    **each("clamp clip", [*unary(-0.5, 1), *unary(max=0.5), *triples()]),
    **each(
        "real imag is_real is_imag angle conj polar experimental.complex_abs experimental.complex_reciprocal",
        [complex_input],
    ),
    **each("typecast experimental.typecast", [lambda t, to=to: call(t(3, 33, high=99), to) for to in ttnn.DataType]),
    "ttnn.alt_complex_rotate90": [lambda t: call(t(3, 34))],
    "ttnn.bcast": [
        lambda t, math=math, dim=dim, shape=shape: call(t(2, 3, 5, 40), t(*shape), math, dim)
        for math, dim, shape in zip(ttnn.BcastOpMath, ttnn.BcastOpDim, [(32, 40), (2, 3, 5, 1), (4, 4)], strict=True)
    ],
    "ttnn.bitcast": [
        lambda t: call(t(3, 33), U16),
        lambda t: call(t(dtype=U16, low=0x3F00, high=0x4100), ttnn.bfloat16),
        lambda t: call(t(3, 33, dtype=F32), U32),
    ],
    "ttnn.bitwise_not": [lambda t: call(t(3, 33, dtype=I32))],
    "ttnn.complex_tensor": [lambda t: call(t(3, 33), t(3, 33))],
    "ttnn.dequantize": [
        lambda t: call(t(3, 5, dtype=I32), 0.1, 3),
        lambda t: call(t(5, 3, dtype=I32), *channels(t), axis=0),
    ],
    "ttnn.isclose": pairs(rtol=0.5, atol=0.1),
    "ttnn.logit": [*unary(low=0.01, high=0.99), *unary(eps=0.1)],
    "ttnn.outer": [lambda t: call(t(1, 1, 1, 5), t(1, 1, 33, 1))],
    "ttnn.plus_one": [
        lambda t, skip=skip: call(t(9, dtype=I32, low=-50, layout=ttnn.ROW_MAJOR_LAYOUT), skip_negative_entries=skip)
        for skip in (False, True)
    ],
    "ttnn.polygamma": [*unary(1), *unary(10, low=0.5, high=9)],
    "ttnn.polyval": unary([1.5, -2, 0.25]),
    "ttnn.pow": [*unary(3), *unary(0.3, low=0.1), lambda t: call(1.5, t(3, 33)), lambda t: call(t(5, low=0.1), t(5))],
    "ttnn.prelu": [*unary(0.3), *unary([0.3]), lambda t: call(t(2, 3, 4, 5), t(3))],
    "ttnn.quantize": [lambda t: call(t(3, 5), 0.1, 3), lambda t: call(t(3, 5), *channels(t), axis=-1)],
    "ttnn.rdiv": [*unary(3.0), *unary(3.0, rounding_mode="floor")],
    "ttnn.requantize": [lambda t: call(t(3, 5, dtype=I32), *channels(t), 0.3, -4, axis=1)],
    "ttnn.round": [*unary(), *unary(decimals=1)],
    "ttnn.situ_glu": pairs(1.5, 0.75),
    "ttnn.snake_beta": [lambda t: call(t(2, 3, 33), t(33), t(33, low=0.5))],
    "ttnn.softplus": unary(beta=2.0, threshold=1.0),
    "ttnn.threshold": unary(0.3, -7.0),
    "ttnn.triu": unary(diagonal=-1),
    "ttnn.unary_chain": unary([GELU, ttnn.UnaryWithParam(ttnn.UnaryOpType.POWER, 2)]),
}
