"""The chain of programs that a card runs for each elementwise backward op, in the notation of `eltwise.chains`.

`g` is the result's gradient, and `a`, `b` and `c` are the operands. A function chooses by the operands' specs, with
`None` for a number, and then the op's options. Much of a long chain only mends the result at a pole.
"""

from __future__ import annotations

from collections.abc import Callable

from opreg.api import card_warning
from opreg.ops.rules.activations import GeluVariant
from opreg.tensor import TensorSpec

_INFINITE = "sign(g) * inf"
_LOGIT = "r = g * reciprocal(a * (1 - a)); "
_AT_ZERO = "r = where(eqz(a) & ltz(g), inf, r); where(eqz(a) & gtz(g), inf, r)"
_AT_ONE = "r = where((a < -1) | (a > 1), nan, r); where(a == -1, t, where(a == 1, t, r))"
_LOG_TO_BASE = (
    "t = where(ltz(g), -inf, inf); r = g * reciprocal(a * k); where(eqz(a) & eqz(g), nan, where(eqz(a), t, r))"
)
_CAPPED = "where(r >= k, inf, where(r <= -k, -inf, r))"
_EXTREME = "h = g * k; d = b - a; p = gtz(d); z = eqz(d); n = ltz(d); n * g + z * h; p * g + z * h"
_LOGADDEXP = "t = {0}(b - a) + 1; g * reciprocal(t); t = {0}(a - b) + 1; g * reciprocal(t)"
_GELU_TANH = (
    "s = a * a; u = s * a; v = (a + u * k) * k; t = tanh(v); h = a * k; p = t + 1; q = p * k; d = -(t * t - 1); "
    "e = (s * k * k + 1) * k; r = d * h * e; g * (q + r)"
)


def _gelu(a: TensorSpec, *given: object) -> str:
    if "tanh" in given or GeluVariant.Tanh in given:
        return _GELU_TANH
    if a.memory_config.is_sharded():
        card_warning("the input is sharded; the card takes it interleaved, unless approximate is 'tanh'")
    return "GeluBw(g, a)"


def _clamp(a: object, low: object, high: object, *given: bool) -> str:
    if all(given):
        return "s = a >= b; t = a <= c; r = s & t; g * r"
    return "g * (a >= b)" if given[0] else "g * (a <= c)"


def _div(a: object, b: object, rounding_mode: str | None) -> str:
    if rounding_mode or not b:
        return "full(g); full(g)" if rounding_mode else "g * k"
    return (
        f"out = g * reciprocal(b); where(eqz(b), where(eqz(g), nan, {_INFINITE}), out) and out; "
        "out = -g * (a * reciprocal(square(b))); "
        "where(eqz(b), where(eqz(g), nan, where(eqz(a), nan, sign(a) * inf * sign(g))), out) and out"
    )


CHAINS: dict[str, str | Callable[..., str]] = {
    **dict.fromkeys(("ceil", "floor", "round", "trunc", "sign", "fill", "fill_zero"), "full(g)"),
    **dict.fromkeys(("deg2rad", "rad2deg"), "g * k"),
    **dict.fromkeys(("atan", "asinh", "softsign"), "g * f(a)"),
    **dict.fromkeys(("erf", "erfc"), "exp(-square(a)) * g * k"),
    **dict.fromkeys(("log2", "log10"), _LOG_TO_BASE),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    **dict.fromkeys(("max", "min"), _EXTREME),
    **dict.fromkeys(("add", "addalpha"), "copy(g); g * k"),
    **dict.fromkeys(("sub", "subalpha"), "copy(g); out = -g; out * k"),
    **dict.fromkeys(("fmod", "remainder"), "g; q = floor(a / b); -g * q"),
    "abs": "g * sign(a)",
    "neg": "-g",
    "frac": "g",
    "square": "g * 2 * a",
    "sqrt": "out = sqrt(a); out = g * reciprocal(out * 2); out = where(lez(a), nan, out); "
    "out = where(eqz(a) & ltz(g), -inf, out); where(eqz(a) & gtz(g), inf, out)",
    "rsqrt": "out = rsqrt(a); out = pow(out); out = g * out * k; out = where(eqz(a), inf, out); "
    "out = where(ltz(a), nan, out); where(eqz(a) & eqz(g), nan, out)",
    "reciprocal": "where(eqz(a), where(eqz(g), nan, -sign(g) * inf), -g * reciprocal(square(a)))",
    "exp": "g * exp(a)",
    "exp2": "t = exp2(a); t = t * k; g * t",
    "expm1": "g * (expm1(a) + 1)",
    "log": f"r = g * reciprocal(a); where(eqz(a), where(eqz(g), nan, {_INFINITE}), r)",
    "log1p": "t = where(ltz(g), -inf, inf); s = a + 1; r = g * reciprocal(s); r = where(a == -1, t, r); "
    "where(eqz(s) & eqz(g), nan, r)",
    "logit": f"{_LOGIT}s = (a >= 0) & (a <= 1); r = where(s == 1, r, nan); where((a == 0) | (a == 1), {_INFINITE}, r)",
    "logiteps": f"{_LOGIT}e = full(a); s = (a < k) | (a > k); "
    f"where(s == 1, where(ltz(e), nan, 0), where((a == 0) | (a == 1), {_INFINITE}, r))",
    "sin": "g * cos(a)",
    "cos": "g * -sin(a)",
    "tan": "g * (square(tan(a)) + 1)",
    "asin": "r = g * f(a); s = a - 1; t = a + 1; "
    f"where(ltz(t), nan, where(gtz(s), nan, where(eqz(t), {_INFINITE}, where(eqz(s), {_INFINITE}, r))))",
    "acos": f"n = -a; s = rsqrt(n * a + 1); s = -s; r = g * s; t = {_INFINITE}; {_AT_ONE}",
    "sinh": f"t = {_INFINITE}; r = where(a > k, t, where(a < -k, t, g * cosh(a))); del t; {_CAPPED}",
    "cosh": f"t = {_INFINITE}; u = {_INFINITE}; "
    f"r = where(a > k, t, where(a < -k, u, g * sinh(a))); del t, u; {_CAPPED}",
    "tanh": "TanhBw(g, a)",
    "acosh": "s = square(a); t = rsqrt(s - 1); r = g * t; n = signbit(g) * k; "
    "where((s < 1) | ((a == 1) & eqz(g)), nan, where((a <= 1) & (a >= -1), (n + eqz(n)) * inf, r))",
    "atanh": "r = g * f(a); r = where(eqz(g), nan, r); r = where(eqz(g) & eqz(a), 0, r); "
    "r = where(((a == 1) | (a == -1)) & nez(g), inf, r); where((r == inf) & ltz(g), -inf, r)",
    "erfinv": f"r = exp(square(erfinv(a))) * g * k * k; t = {_INFINITE}; {_AT_ONE}",
    "i0": "g * i1(a)",
    "lgamma": "g * digamma(a)",
    "digamma": f"r = g * polygamma(a); r = where(eqz(a) & eqz(g), nan, r); {_AT_ZERO}",
    "polygamma": f"r = g * polygamma(a); r = where((a <= 0) & eqz(g), nan, r); {_AT_ZERO}",
    "multigammaln": "s = g * digamma(a); t = g * digamma(a - k); r = s + t; "
    "s = g * digamma(a - k); r = r + s; s = g * digamma(a - k); r + s",
    "pow": "t = pow(a); t = t * k; t = t * g; where(lez(a), inf, t)",
    "rpow": "r = full(a); r = g * (pow(a) * k); where(ltz(a), nan, r)",
    "rdiv": lambda a, b, rounding_mode: (
        "full(g)" if rounding_mode else f"r = where(nez(a), -g * (reciprocal(square(a)) * k), nan); {_AT_ZERO}"
    ),
    "div_no_nan": "where(full(a) == 0, 0, g * k)",
    "relu": "gtz(a) * g",
    "relu6": "r = where(a <= 0, 0, 6); r = where(gtz(a) & (a < 6), g, r); where(a >= 6, 0, r)",
    "leaky_relu": "where(gtz(a), g, g * k)",
    "elu": "where(gtz(a), g, g * (exp(a) * k))",
    "celu": "s = a * k; t = exp(s); where(a > 0, g, g * t)",
    "selu": "t = g * k; where(gtz(a), t, t * k * exp(a))",
    "sigmoid": "s = sigmoid(a); s * (1 - s) * g",
    "log_sigmoid": "m = where(ltz(a), 1, 0); s = where(ltz(a), 1, -1); t = abs(a); z = exp(-t); "
    "q = z * reciprocal(z + 1); g * (m - s * q)",
    "silu": "s = sigmoid(a); t = g * s; u = (1 - s) * a + 1; t * u",
    "softplus": "t = a * k; e = exp(t); s = t - k; r = g * e * reciprocal(e + 1); where(gtz(s), g, r)",
    "tanhshrink": "t = square(tanh(a)); g * t",
    "hardsigmoid": "where((a <= -3) | (a >= 3), 0, plain(g * k))",
    "hardswish": "where(a < -3, 0, where(a <= 3, g * (a * k + k), g))",
    "hardshrink": "where(eqz(hardshrink(a)), 0, g)",
    "softshrink": "where((a < -k) | (a > k), g, 0)",
    "hardtanh": "t = a <= k; u = a >= k; where(t, 0, plain(where(u, 0, g)))",
    "threshold": "where(gtz(a - k), g, 0)",
    "gelu": _gelu,
    "experimental.gelu": "GeluBackward(g, a)",
    "bias_gelu": lambda *given: f"a = a + b; {_gelu(*given)}; last",
    "mul": "g * b; g * a",
    "div": _div,
    "rsub": "-g; copy(g)",
    "assign": "copy(g); copy(g)",
    "hypot": "t = reciprocal(hypot(a, b)); g * (a * t); g * (b * t)",
    "ldexp": "g * rpow(b); a * (last * k)",
    "logaddexp": _LOGADDEXP.format("exp"),
    "logaddexp2": _LOGADDEXP.format("rpow"),
    "squared_difference": "t = plain(a - b); g * t * 2; last * -1",
    "atan2": "t = g * f(hypot(a, b)); r = b * t; z = eqz(a) & eqz(b); where(z, nan, r); "
    "del r; r = plain(-a) * t; where(z, nan, r)",
    "xlogy": "r = log(b); r = where(eqz(a) & (b <= 0), 0, where(ltz(b), nan, r)); r = where(a == nan, nan, r); g * r; "
    f"del r; q = a * reciprocal(b); r = g * q; r = where(eqz(b), {_INFINITE}, r); where(b == nan, nan, r)",
    "addcmul": "g; g * c * k; g * b * k",
    "addcdiv": "g; r = g * k * reciprocal(c); where(eqz(c), where(eqz(g), nan, inf), r); "
    "t = -g * k * b; s = t * reciprocal(square(c)); where(eqz(c), where(eqz(g), nan, -inf), s)",
    "lerp": "g * (1 - c); g * c; g * (b - a)",
    "where": "where(a, g, 0); where(a, 0, g)",
}
