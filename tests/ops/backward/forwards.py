"""Each elementwise backward op, with the PyTorch function whose gradient it is."""

from typing import NamedTuple

import torch
from torch.nn import functional


class Case(NamedTuple):
    name: str
    forward: object
    tensors: int = 1
    args: tuple = ()
    kwargs: dict = {}  # noqa: RUF012

    def __str__(self):
        return "-".join(map(str, [self.name, self.tensors, *self.args, *self.kwargs.values()]))


def named(module, names, tensors=1):
    return [Case(name, getattr(module, name), tensors) for name in names.split()]


CASES = [
    *named(torch, "abs neg square sqrt rsqrt reciprocal deg2rad rad2deg ceil floor round trunc sign frac"),
    *named(torch, "exp exp2 expm1 log log2 log10 log1p logit erf erfc erfinv i0 lgamma digamma sigmoid"),
    *named(torch, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    *named(functional, "relu relu6 selu silu softsign tanhshrink hardsigmoid hardswish gelu"),
    *named(functional, "elu celu leaky_relu hardshrink softshrink softplus hardtanh"),
    Case("log_sigmoid", functional.logsigmoid),
    Case("fill", lambda x: torch.fill(x, 2.0)),
    Case("fill_zero", lambda x: x.clone().zero_()),
    Case("assign", torch.clone),
    Case("multigammaln", lambda x: sum(torch.lgamma(x - k / 2) for k in range(4))),
    Case("gelu", lambda x: functional.gelu(x, approximate="tanh"), kwargs={"approximate": "tanh"}),
    Case("elu", lambda x: functional.elu(x, 2.0), kwargs={"alpha": 2.0}),
    Case("celu", lambda x: functional.celu(x, 2.0), kwargs={"alpha": 2.0}),
    Case("leaky_relu", lambda x: functional.leaky_relu(x, -0.5), kwargs={"negative_slope": -0.5}),
    Case("softshrink", lambda x: functional.softshrink(x, 2.0), kwargs={"lambd": 2.0}),
    Case("softplus", lambda x: functional.softplus(x, 2.0, 1.0), kwargs={"beta": 2.0, "threshold": 1.0}),
    Case("hardtanh", lambda x: functional.hardtanh(x, -3.0, 0.5), kwargs={"min": -3.0, "max": 0.5}),
    Case("threshold", lambda x: functional.threshold(x, 0.5, 9.0), args=(0.5, 9.0)),
    Case("clamp", lambda x: x.clamp(-1, 2), args=(-1.0, 2.0)),
    Case("clamp", lambda x: x.clamp(2, -1), args=(2.0, -1.0)),
    Case("clip", lambda x: x.clamp(max=2), kwargs={"max": 2.0}),
    *[Case("logiteps", lambda x, eps=eps: x.logit(eps), kwargs={"eps": eps}) for eps in (0.0, 0.25, -1.0)],
    *[Case("pow", lambda x, power=power: x**power, args=(power,)) for power in (0.0, 1.0, 0.5, 2.0, 3.0)],
    Case("rpow", lambda x: x**2.5, args=(2.5,)),
    *[Case("polygamma", lambda x, n=n: x.polygamma(n), args=(n,)) for n in (0, 2)],
    Case("rdiv", lambda x: 3 / x, args=(3.0,)),
    Case("rdiv", lambda x: torch.div(3, x, rounding_mode="floor"), args=(3.0,), kwargs={"rounding_mode": "floor"}),
    Case("div_no_nan", lambda x: x / 4, args=(4.0,)),
    Case("div_no_nan", lambda x: x * 0, args=(0.0,)),
    Case("bias_gelu", lambda x: functional.gelu(x + 0.5), args=(0.5,)),
    *[
        case._replace(forward=lambda x, f=case.forward: f(x, 1.5), args=(1.5,))
        for case in named(torch, "add sub mul div fmod remainder")
    ],
    *named(torch, "add sub rsub mul div max min hypot fmod remainder atan2 xlogy logaddexp logaddexp2", 2),
    Case("ldexp", lambda a, b: a * 2**b, 2),
    Case("assign", torch.add, 2),
    Case("squared_difference", lambda a, b: (a - b) ** 2, 2),
    Case("bias_gelu", lambda a, b: functional.gelu(a + b), 2),
    Case("div", lambda a, b: a.div(b, rounding_mode="trunc"), 2, kwargs={"rounding_mode": "trunc"}),
    Case("addalpha", lambda a, b: a + 1.5 * b, 2, (1.5,)),
    Case("subalpha", lambda a, b: a - 1.5 * b, 2, (1.5,)),
    Case("lerp", lambda a, b: a.lerp(b, 0.25), 2, (0.25,)),
    Case("lerp", torch.lerp, 3),
    Case("addcmul", lambda a, b, c: a.addcmul(b, c, value=1.5), 3, (1.5,)),
    Case("addcdiv", lambda a, b, c: a.addcdiv(b, c, value=1.5), 3, (1.5,)),
    Case("where", lambda a, b, c: torch.where(a != 0, b, c), 3),
    Case("clamp", lambda x, low, high: x * ((x >= low) & (x <= high)), 3),
]
