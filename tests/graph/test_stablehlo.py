import numpy as np
import pytest

from opreg import OpError, ttnn
from opreg.graph import from_stablehlo
from tests.graph.looking import bits, names

jax = pytest.importorskip("jax")
jnp = jax.numpy


def mlp(x, w1, b1, w2):
    hidden = jax.nn.standardize(x @ w1 + b1)
    return (jax.nn.relu(hidden) + jax.nn.gelu(hidden) + jax.nn.gelu(hidden, False) + jax.nn.silu(hidden)) @ w2


def attention(x, wq, wk):
    q, k = ((x @ w).reshape(2, 5, 2, 4).transpose(0, 2, 1, 3) for w in (wq, wk))
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k) / jnp.sqrt(4.0)
    weights = jax.nn.softmax(jnp.where(jnp.tril(jnp.ones((5, 5), bool)), scores, -jnp.inf))
    return (weights @ k).transpose(0, 2, 1, 3).reshape(x.shape), weights


def library_attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def odds_and_ends(x):
    left, right = jnp.split(x, 2, 1)
    mask = (left > 0) | ~(right < 0) & np.array([True, False, True])
    joined = jnp.concatenate([jax.nn.log_softmax(left), jax.nn.softplus(right) * mask, jax.nn.elu(x[:, ::2])], 0)
    return joined + np.arange(3.0), x.min(), jnp.var(x, 0), x[0] @ x[1], jnp.clip(x, -0.5, 0.5).astype(jnp.int32)


def load(function, *arrays):
    return from_stablehlo(jax.jit(function).lower(*arrays).as_text())


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (mlp, [(5, 8), (8, 16), (16,), (16, 3)]),
        (attention, [(2, 5, 8), (8, 8), (8, 8)]),
        (library_attention, [(2, 5, 2, 4)] * 3),
        (odds_and_ends, [(4, 6)]),
    ],
)
def test_results_match_jax(t, function, shapes):
    arrays = [t.random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
    graph, tensors = load(function, *arrays), [t.of(array, ttnn.float32) for array in arrays]
    graph.verify()
    result, lowered = graph(*tensors), graph.optimize().lower().optimize()
    for ours, theirs in zip(jax.tree.leaves(result), jax.tree.leaves(jax.jit(function)(*arrays)), strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs, rtol=1e-2, atol=1e-2, strict=True)
    assert {name[:5] for name in names(graph)} == {"ttir."} and {name[:5] for name in names(lowered)} == {"ttnn."}
    assert bits(lowered(*tensors)) == bits(result)


@pytest.mark.parametrize("size", [3, 200])
def test_bfloat16_constants_are_read_exactly(t, size):
    values = jnp.linspace(-2, 2, size, dtype=jnp.bfloat16).at[1].set(jnp.inf)
    result = load(lambda x: x * values, values)(t.of(np.ones(size)))
    assert result.to_list() == values.tolist()


def test_transpose_becomes_permute_and_inputs_may_have_any_layout(t):
    graph = load(lambda x: x.transpose(2, 0, 1), np.zeros((2, 3, 4), np.float32))
    x = t(2, 3, 4, dtype=ttnn.float32, layout=ttnn.ROW_MAJOR_LAYOUT, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert names(graph) == ["ttir.permute"]
    np.testing.assert_array_equal(graph(x).to_numpy(), x.to_numpy().transpose(2, 0, 1))
    with pytest.raises(OpError, match=r"input 0 is \[2, 3, 5\]"):
        graph(t(2, 3, 5, dtype=ttnn.float32))


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        (
            "4xf32",
            "stablehlo.reverse %x, dims = [0]",
            r"stablehlo\.reverse at loc\(.*:2:\d+\): the op is not supported",
        ),
        ("4xi32", "stablehlo.and %x, %x", r"stablehlo\.and at .* booleans"),
        ("4xf64", "stablehlo.abs %x", "tensor<4xf64> is not supported"),
        ("?xf32", "stablehlo.abs %x", "static shape"),
        ("4xf32", "stablehlo.nonsense %x", "stablehlo.nonsense"),
    ],
)
def test_anything_else_is_refused_by_name_and_location(kind, line, message):
    text = f"func.func @f(%x: tensor<{kind}>) -> tensor<{kind}> {{\n%0 = {line} : tensor<{kind}>\n"
    with pytest.raises(OpError, match=message):
        from_stablehlo(f"{text}return %0 : tensor<{kind}>\n}}")
