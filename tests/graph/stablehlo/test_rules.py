"""Each op in its general form, on drawn arguments."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax import lax

from opreg.graph import from_stablehlo
from tests.graph.looking import bits
from tests.graph.stablehlo.comparing import assert_like_jax, lowered, put

few = settings(max_examples=int(os.environ.get("OPREG_TEST_EXAMPLES", "4")))
NUMBERS = st.sampled_from([np.float32, np.int32, jnp.bfloat16, np.uint32, np.int8])


def ints(draw, count, low, high):
    return [draw(st.integers(low, high)) for _ in range(count)]


def order(draw, rank):
    return tuple(draw(st.permutations(range(rank))))


def small(shape, dtype=np.float32, low=-3, high=4):
    """Whole numbers, with many ties, whose sums are exact in every type."""
    return np.random.default_rng([len(shape), *shape]).integers(low, high, shape).astype(dtype)


@few
@given(st.data(), st.integers(0, 5), NUMBERS, st.booleans())
def test_pad(device, data, rank, dtype, is_known):
    x = small(ints(data.draw, rank, 0, 4), dtype)
    config = [(*ints(data.draw, 2, -2, 3), *ints(data.draw, 1, 0, 2)) for _ in range(rank)]
    assume(all(n + max(n - 1, 0) * gap + low + high >= 0 for n, (low, high, gap) in zip(x.shape, config, strict=True)))
    value = np.array(-(2**31) + 77).astype(dtype)
    assert_like_jax(device, lambda x, given: lax.pad(x, value if is_known else given, config), x, value)


@few
@given(st.data(), st.integers(0, 3), st.sampled_from([np.float32, np.int32]))
def test_convolution(device, data, rank, dtype):
    draw = data.draw
    features, batches = draw(st.sampled_from([(1, 1), (2, 1), (3, 1), (1, 2)]))
    size, inputs, outputs = ints(draw, 3, 1, 2)
    axes = lax.ConvDimensionNumbers(*(order(draw, rank + 2) for _ in range(3)))
    x = small([size * batches, inputs * features, *ints(draw, rank, 1, 7)], dtype).transpose(np.argsort(axes[0]))
    w = small([outputs * features * batches, inputs, *ints(draw, rank, 1, 6)], dtype).transpose(np.argsort(axes[1]))
    strides, spread, dilation = (ints(draw, rank, 1, most) for most in (3, 3, 2))
    padding = [(draw(st.integers(-1, 4)), draw(st.integers(0, 4))) for _ in range(rank)]
    options = strides, padding, spread, dilation, axes, features, batches
    assert_like_jax(device, lambda x, w: lax.conv_general_dilated(x, w, *options), x, w)


@few
@given(st.data(), st.integers(1, 4), NUMBERS, st.sampled_from([lax.add, lax.max, lax.min]))
def test_reduce_window(device, data, rank, dtype, combine):
    x = small(ints(data.draw, rank, 1, 6), dtype, -1, 2)
    size, strides, spread, dilation = (ints(data.draw, rank, 1, most) for most in (3, 3, 2, 2))
    info = jnp.iinfo(dtype) if jnp.issubdtype(dtype, np.integer) else jnp.finfo(dtype)
    start = np.array({lax.add: 0, lax.max: info.min, lax.min: info.max}[combine], dtype)
    options = size, strides, [tuple(ints(data.draw, 2, 0, 2)) for _ in range(rank)], spread, dilation
    assert_like_jax(device, lambda x: lax.reduce_window(x, start, combine, *options), x)


@few
@given(st.data(), st.integers(1, 4), st.sampled_from([np.float32, jnp.bfloat16]), st.sampled_from(["SAME", "VALID"]))
def test_max_pool_and_its_derivatives(device, data, rank, dtype, padding):
    x = small(ints(data.draw, rank, 3, 6), dtype)
    size, strides = ([*ints(data.draw, min(rank, 2), 1, 3), 1, 1][:rank] for _ in range(2))

    def both(x):
        y, back = jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, size, strides, padding), x)
        return y, back(y + 5)

    assert_like_jax(device, both, x)


def windows(draw):
    """An operand's shape, index vectors, the size of a window, and the dimension numbers that go with them."""
    dims = ints(draw, draw(st.integers(1, 4)), 1, 5)
    roles = [draw(st.sampled_from(["window", "collapsed", "batch"])) for _ in dims]
    window, collapsed, batch = (
        tuple(axis for axis, role in enumerate(roles) if role == wanted) for wanted in ("window", "collapsed", "batch")
    )
    indexed = tuple(draw(st.permutations(window + collapsed))[draw(st.integers(0, 2)) :])
    sizes = [draw(st.integers(1, size)) if axis in window else 1 for axis, size in enumerate(dims)]
    lead = [*(dims[axis] for axis in batch), *ints(draw, draw(st.integers(0, 2)), 1, 3)]
    places = order(draw, len(lead))
    indices = small([*(lead[place] for place in places), len(indexed)], np.int32, -1, 4)
    inside = tuple(sorted(order(draw, len(lead) + len(window))[: len(window)]))
    return dims, indices, sizes, (inside, collapsed, indexed, batch, tuple(map(places.index, range(len(batch)))))


@few
@given(st.data(), NUMBERS)
def test_gather(device, data, dtype):
    dims, indices, sizes, axes = windows(data.draw)
    axes, x = lax.GatherDimensionNumbers(*axes), small(dims, dtype, -99, 99)
    assert_like_jax(device, lambda x, at: lax.gather(x, at, axes, sizes, mode="promise_in_bounds"), x, indices)


@few
@given(st.data(), NUMBERS, st.sampled_from(["", "_add", "_sub", "_mul", "_max", "_min"]))
def test_scatter(device, data, dtype, kind):
    dims, indices, sizes, axes = windows(data.draw)
    x, scatter = small(dims, dtype), getattr(lax, f"scatter{kind}")
    shape = jax.eval_shape(lambda: lax.gather(x, indices, lax.GatherDimensionNumbers(*axes), sizes)).shape
    updates = small(shape, dtype, -2, 3)
    assert_like_jax(device, lambda *args: scatter(*args, lax.ScatterDimensionNumbers(*axes)), x, indices, updates)


@few
@given(st.data(), st.integers(1, 4), NUMBERS)
def test_dynamic_slices(device, data, rank, dtype):
    x = small(ints(data.draw, rank, 1, 5), dtype, -99, 99)
    update = small([data.draw(st.integers(1, size)) for size in x.shape], dtype)
    starts, are_known = np.int32(ints(data.draw, rank, -7, 7)), ints(data.draw, rank, 0, 1)

    def both(x, update, given):
        at = [starts[axis] if is_known else given[axis] for axis, is_known in enumerate(are_known)]
        return lax.dynamic_slice(x, at, update.shape), lax.dynamic_update_slice(x, update, at)

    assert_like_jax(device, both, x, update, starts)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int8, np.uint16])
def test_integers_at_the_ends_of_their_range(device, dtype):
    info = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, -1, -7, info.bits, info.min, info.max, info.max - 1, 2**24 + 1]).astype(dtype)
    binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.lt, lax.eq, lax.bitwise_xor, jnp.matmul]
    binary += [lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
    unary = [lax.neg, lax.sign, lax.bitwise_not, lax.clz, lax.population_count, jnp.abs, jnp.sort, jnp.argmin]
    unary += [jnp.max, jnp.min, lambda x: x.sum(0, dtype), lambda x: x.prod(0, dtype), lambda x: lax.top_k(x, 3)]

    def everything(a, b):
        return [g(a, b) for g in binary], [g(a) for g in unary], [a.astype(to) for to in (bool, "i1", "u2", "i4", "u4")]

    a, b = np.meshgrid(values, values)
    *_, results = assert_like_jax(device, everything, a, b)
    folded = from_stablehlo(lowered(lambda: [g(a, b) for g in binary]).as_text()).on(device)()
    assert bits(list(folded)) == bits(results[: len(binary)])


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_floats_at_the_ends_of_their_range(device, dtype):
    x = np.array([0, -0.0, 0.5, -2.5, 0.49999997, 300, -300, 2**31, -3e9, 5e9, np.inf, -np.inf, np.nan], dtype)
    whole = np.int32 if dtype is np.float32 else np.int16

    def everything(x):
        converted = [x.astype(to) for to in (bool, "i1", "u1", "u2", "i4", "u4")]
        bits = [lax.bitcast_convert_type(y, whole) for y in (x, lax.sign(x[:-1]), lax.round(x[:-1]))]
        parts = lax.bitcast_convert_type(x, np.uint8)
        ranks = jnp.argsort(x), lax.top_k(x[::-1], 13), x.argmax(), x.argmin(), x.max(), x.min(), lax.cummin(x)
        return converted, bits, parts, lax.bitcast_convert_type(parts, dtype), ranks, lax.reduce_precision(x, 5, 2)

    assert_like_jax(device, everything, x)


def test_special_functions(device):
    def everything(x):
        return lax.bessel_i1e(x), lax.polygamma(2.0, abs(x)), lax.nextafter(x, -x).view(np.int32), jnp.arccosh(abs(x))

    assert_like_jax(device, everything, np.float32([1.5, -3, 63, -65, 500]))


def test_booleans(device):
    def everything(a, b):
        return a + b, a * b, a ^ b, a < b, a @ b.T, a.sum(), jnp.sort(a), a.at[jnp.array([0, 0])].max(b), a.cumsum(1)

    assert_like_jax(device, everything, small([2, 5]) > 0, small([2, 5])[::-1] < 1)


def test_regions_of_any_form(device):
    def everything(x, at):
        spans = lax.reduce(
            (x, x), (np.float32(9), np.float32(-9)), lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1])), [0, 1]
        )
        pool = jax.jvp(lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (1, 2), "SAME"), [x], [x * x + at[0]])
        return spans, pool, lax.cumlogsumexp(x, 1), x.at[at].apply(jnp.sin), lax.reduce(at, 5, lax.bitwise_xor, [0])

    assert_like_jax(device, everything, small([3, 5]) + np.linspace(0, 0.5, 5, dtype="f4"), np.int32([2, 0, 2, 7]))


@pytest.mark.parametrize("limit", [0.5, 5, 1000])
def test_a_bounded_loop_may_end_early(device, limit):
    def doubled(x, limit):
        return lax.while_loop(lambda s: (s[0] < 6) & (s[1] < limit), lambda s: (s[0] + 1, s[1] * 2), (0, x))

    assert_like_jax(device, doubled, np.float32(1), np.float32(limit))


CONDITIONS = {
    "neither": lambda i, x: ~((i >= 5) | (x.sum() > 20)),
    "any row": lambda i, x: jnp.any((i < 5) & (x < 20)),
    "all counters": lambda i, x: jnp.all(i + jnp.arange(3) < 5),
    "root": lambda i, x: jnp.floor(jnp.sqrt(i)) < 2,
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_counter_bounds_a_loop_in_any_form(device, name):
    def program(x):
        return lax.while_loop(lambda s: CONDITIONS[name](*s), lambda s: (s[0] + 1, s[1] * 2), (0, x))

    for x in [0.01, 0.02], [6, 9]:
        assert_like_jax(device, program, np.float32(x))


@pytest.mark.parametrize(
    ("line", "dims", "expected"),
    [
        ("dot %a, %b : (tensor<2x3xi32>, tensor<3xi32>)", "2x", [8, 26]),
        ("dot %b, %b : (tensor<3xi32>, tensor<3xi32>)", "", 14),
        ("broadcast %b, sizes = [2] : (tensor<3xi32>)", "2x3x", [[1, 2, 3]] * 2),
    ],
)
def test_the_short_forms_of_a_product_and_a_broadcast(device, line, dims, expected):
    graph = from_stablehlo(
        f"""func.func @main(%a: tensor<2x3xi32>, %b: tensor<3xi32>) -> tensor<{dims}i32> {{
          %0 = stablehlo.{line} -> tensor<{dims}i32>
          return %0 : tensor<{dims}i32>
        }}"""
    )
    assert graph(put(device, np.int32([[0, 1, 2], [3, 4, 5]])), put(device, np.int32([1, 2, 3]))).to_list() == expected
