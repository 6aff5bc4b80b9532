import jax
import jax.numpy as jnp
import numpy as np
import pytest

from opreg import OpError, ttnn
from opreg.graph import from_stablehlo
from tests.graph.looking import bits, names
from tests.graph.stablehlo.comparing import lowered, put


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
    result, low = graph(*tensors), graph.optimize().lower().optimize()
    for ours, theirs in zip(jax.tree.leaves(result), jax.tree.leaves(jax.jit(function)(*arrays)), strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs, rtol=1e-2, atol=1e-2, strict=True)
    assert {name[:5] for name in names(graph)} == {"ttir."} and {name[:5] for name in names(low)} == {"ttnn."}
    assert bits(low(*tensors)) == bits(result)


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


def run(device, text, *arrays):
    return jax.tree.map(ttnn.Tensor.to_list, from_stablehlo(text).on(device)(*(put_tiled(device, x) for x in arrays)))


def put_tiled(device, array):
    return ttnn.to_layout(put(device, array), ttnn.TILE_LAYOUT)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_may_have_a_byte_order_mark_and_any_line_ends(device, newline):
    text = "\ufeff// saved by an editor\n" + lowered(jnp.negative, x := np.float32([1, 2])).as_text(debug_info=True)
    assert run(device, text.replace("\n", newline), x) == [-1, -2]


def test_an_exported_module_has_composites_and_locations(device):
    function = jax.jit(lambda x: (jax.lax.top_k(x, 2), jax.lax.composite(lambda y: y * 2, "my.twice")(x)))
    text = jax.export.export(function)(x := np.float32([1, 3, 2])).mlir_module()
    assert 'composite "chlo.top_k"' in text and run(device, text, x) == ([3, 2], [1, 2], [2, 6, 4])


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("dtype", [bool, jnp.int4, jnp.uint4, np.int8, np.uint32])
def test_constants_are_read_exactly(device, dtype, size):
    values = (np.arange(size) * 7 % 5 - 2).astype(dtype)
    assert run(device, lowered(lambda: jnp.asarray(values)).as_text()) == values.tolist()


def test_booleans_add_by_or(device):
    text = """
    func.func @main(%a: tensor<2xi1>) -> (tensor<2xi1>, tensor<i1>) {
      %0 = stablehlo.add %a, %a : tensor<2xi1>
      %1 = stablehlo.dot_general %a, %a, contracting_dims = [0] x [0] : (tensor<2xi1>, tensor<2xi1>) -> tensor<i1>
      return %0, %1 : tensor<2xi1>, tensor<i1>
    }"""
    assert run(device, text, np.array([True, True])) == ([1, 1], 1)


def test_a_reduction_has_the_type_of_its_region(device):
    text = """
    func.func @main(%a: tensor<2xbf16>) -> tensor<f32> {
      %zero = stablehlo.constant dense<0.0> : tensor<bf16>
      %0 = "stablehlo.reduce"(%a, %zero) ({
        ^bb0(%x: tensor<f32>, %y: tensor<f32>):
          %sum = stablehlo.add %x, %y : tensor<f32>
          stablehlo.return %sum : tensor<f32>
      }) {dimensions = array<i64: 0>} : (tensor<2xbf16>, tensor<bf16>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    assert run(device, text, np.array([256, 1], jnp.bfloat16)) == 257


def test_a_convolution_may_reverse_its_window(device):
    text = """
    func.func @main(%x: tensor<1x3x1xf32>, %w: tensor<2x1x1xf32>) -> tensor<1x2x1xf32> {
      %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
      return %0 : tensor<1x2x1xf32>
    }"""
    assert run(device, text, np.float32([[[1], [2], [3]]]), np.float32([[[10]], [[1]]])) == [[[21], [32]]]


def test_select_and_scatter_never_selects_padding(device):
    text = """
    func.func @main(%x: tensor<3xf32>, %source: tensor<4xf32>) -> tensor<3xf32> {
      %start = stablehlo.constant dense<0.5> : tensor<f32>
      %0 = "stablehlo.select_and_scatter"(%x, %source, %start) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %keeps = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %keeps : tensor<i1>
      }, {
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %sum = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %sum : tensor<f32>
      }) {window_dimensions = array<i64: 2>, padding = dense<1> : tensor<1x2xi64>}
        : (tensor<3xf32>, tensor<4xf32>, tensor<f32>) -> tensor<3xf32>
      return %0 : tensor<3xf32>
    }"""
    assert run(device, text, np.float32([-2, -1, -3]), np.float32([1, 2, 4, 8])) == [1.5, 6.5, 8.5]


@pytest.mark.parametrize(("flag", "expected"), [(True, [2, 3]), (False, [-2, -3])])
def test_if_picks_a_branch_and_a_constant_index_may_have_64_bits(device, flag, expected):
    text = """
    func.func @main(%flag: tensor<i1>, %x: tensor<3xf32>) -> tensor<2xf32> {
      %far = stablehlo.constant dense<5000000000> : tensor<i64>
      %end = stablehlo.dynamic_slice %x, %far, sizes = [2] : (tensor<3xf32>, tensor<i64>) -> tensor<2xf32>
      %0 = "stablehlo.if"(%flag) ({
        stablehlo.return %end : tensor<2xf32>
      }, {
        %minus = stablehlo.negate %end : tensor<2xf32>
        stablehlo.return %minus : tensor<2xf32>
      }) : (tensor<i1>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    assert run(device, text, np.array(flag), np.float32([1, 2, 3])) == expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, at: jax.lax.conv(x, x, (1, 1), "SAME"), "ttnn.conv2d"),
        (
            lambda x, at: jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
            "ttnn.max_pool2d",
        ),
        (lambda x, at: x[0, 0][at], "ttnn.embedding"),
        (lambda x, at: x.at[at].add(1), "ttnn.scatter"),
        (lambda x, at: x.argmin(1), "ttnn.argmax"),
        (lambda x, at: x.argsort(), "ttnn.sort"),
        (lambda x, at: x.cumsum(2), "ttnn.cumsum"),
    ],
)
def test_the_cards_own_op_is_used(function, expected):
    graph = load(function, np.zeros((2, 4, 4, 3), jnp.bfloat16), np.int32([1, 0]))
    assert names(graph.lower()).count(expected) == 1
