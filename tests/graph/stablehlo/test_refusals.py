import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from opreg import OpError
from opreg.graph import from_stablehlo
from opreg.graph.stablehlo import unrolling
from opreg.limits import MAX_NESTING
from tests.graph.stablehlo.comparing import lowered

X, T = np.ones((2, 2), np.float32), "tensor<f32>"


def refusal(text):
    with pytest.raises(OpError) as caught:
        from_stablehlo(text)
    return str(caught.value)


def function(body="", name="main", result="%x", attribute="1"):
    head = f"func.func @{name}(%x: {T}) -> {T} attributes {{my.note = {attribute}}}"
    return f"{head} {{\n{body}\nreturn {result} : {T}\n}}\n"


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("2x2xf32", "stablehlo.cholesky %x", r"stablehlo\.cholesky at loc\(.*:2:\d+\): the op is not supported"),
        ("4xf64", "stablehlo.abs %x", "tensor<4xf64> is not supported"),
        ("?xf32", "stablehlo.abs %x", "static shape"),
        ("4xf32", "stablehlo.nonsense %x", "stablehlo.nonsense"),
    ],
)
def test_anything_else_is_refused_by_name_and_location(kind, line, message):
    text = f"func.func @f(%x: tensor<{kind}>) -> tensor<{kind}> {{\n%0 = {line} : tensor<{kind}>\n"
    assert re.search(message, refusal(f"{text}return %0 : tensor<{kind}>\n}}"))


def test_one_message_lists_everything_once_from_calls_and_regions_too():
    def program(x):
        x = lax.fori_loop(0, 3, lambda _, x: jnp.fft.fft(x).real, x)
        x = lax.cond(x.sum() > 0, jax.jit(lax.linalg.cholesky), lambda x: x.astype("f2").astype("f4"), x)
        x = lax.while_loop(lambda x: x.sum() > 1, lambda x: lax.zeta(x, x), x)
        return lax.reduce(x, 0.0, lambda a, b: lax.complex(a, b).imag, [0])

    message = refusal(lowered(program, X).as_text())
    for wanted in (
        "stablehlo.fft",
        "custom_call @lapack_spotrf",
        "chlo.zeta",
        "stablehlo.complex",
        "2x2xf16",
        "depends on",
    ):
        assert message.count(wanted) == 1, wanted


def test_a_rank_that_no_tensor_has_and_text_that_has_no_encoding_are_refused():
    for op in "constant dense<1>", "iota dim = 0":
        assert "rank 32 or less" in refusal(function(f"%0 = stablehlo.{op} : tensor<{'1x' * 70}i32>"))
    assert "Unable to parse" in refusal(function("\ud800"))


def test_a_comparator_that_has_no_key_is_refused():
    text = lowered(jnp.sort, np.int32([1, 2])).as_text()
    assert "its comparator must" in refusal(text.replace("compare LT", "compare NE"))


def test_a_loop_that_is_too_long_is_refused():
    text = lowered(lambda x: lax.fori_loop(0, 10**9, lambda _, x: x + 1, x), X).as_text()
    assert re.search("stablehlo.while at .* more than 4,096 times", refusal(text))


def test_loops_and_calls_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr(unrolling, "MAX_UNROLLED", 1000)

    def repeated(step):
        return lambda x: lax.fori_loop(0, 1000, lambda _, x: step(x), x)

    twice = "%0 = call @f{0}(%x) : ({1}) -> {1}\n%1 = call @f{0}(%0) : ({1}) -> {1}"
    calls = [function(twice.format(n + 1, T), f"f{n}" if n else "main", "%1") for n in range(60)]
    for text in lowered(repeated(repeated(repeated(jnp.sin))), X).as_text(), "".join(calls) + function(name="f60"):
        assert refusal(text).count("more than 1,000 ops") == 1


def chain(depth, last=None):
    names = ["main", *(f"f{n}" for n in range(depth))]
    calls = [function(f"%0 = call @{b}(%x) : ({T}) -> {T}", a, "%0") for a, b in itertools.pairwise(names)]
    return "".join(calls) + function(last or "", names[-1])


def regions(depth):
    opening, closing = '%0 = "stablehlo.case"(%i) ({\n', f"stablehlo.return %x : {T}\n}}) : (tensor<i32>) -> {T}\n"
    return function(f"%i = stablehlo.constant dense<0> : tensor<i32>\n{opening * depth}{closing * depth}")


def aliases(depth, first, form):
    return f"#a0 = {first}\n" + "".join(f"#a{n + 1} = {form.format(f'#a{n}')}\n" for n in range(depth)) + function()


NESTED = {
    "regions": regions,
    "modules": lambda n: function() + "module {" * n + "}" * n,
    "attributes": lambda n: function(attribute="[" * n + "]" * n),
    "types": lambda n: function(attribute="tuple<" * n + "f32" + ">" * n),
    "function types": lambda n: function(attribute="() -> (" * n + ")" * n),
    "locations": lambda n: function(attribute="loc(" + '"a)"(' * n + "unknown" + ")" * n + ")"),
    "signs": lambda n: function(attribute=f"affine_map<(d) -> ({'- ' * n}d)>"),
    "location aliases": lambda n: aliases(n, "loc(unknown)", 'loc("a"({}))'),
    "attribute aliases": lambda n: aliases(n, "1", "[{}]"),
}


@pytest.mark.parametrize("kind", NESTED)
def test_deep_nesting_is_refused_before_it_can_overflow_the_stack(kind):
    assert from_stablehlo(NESTED[kind](MAX_NESTING // 2 - 5)).nodes == ()
    assert f"more than {MAX_NESTING} levels" in refusal(NESTED[kind](20_000))


def test_deep_and_recursive_calls_are_refused():
    assert from_stablehlo(chain(MAX_NESTING - 1)).nodes == ()
    assert f"more than {MAX_NESTING} levels" in refusal(chain(MAX_NESTING + 1))
    assert "@f0 calls itself" in refusal(chain(3, f"%0 = call @f0(%x) : ({T}) -> {T}"))


def test_regions_up_to_the_limit_fit_in_pythons_stack():
    depth = MAX_NESTING - 2
    assert "builtin.module" in refusal(function("builtin.module {" * depth + "}" * depth))


def test_aliases_that_double_are_refused():
    assert "expands to more than" in refusal(aliases(60, "1", "[{0}, {0}]"))


def test_brackets_in_strings_and_comments_do_not_count():
    assert from_stablehlo(function("// " + "(" * 999, attribute='"\\"' + "{" * 999 + '"')).nodes == ()
