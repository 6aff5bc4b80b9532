"""What holds for every built-in rule: it does only what is wanted, refuses what it cannot do, and runs anywhere."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

import opreg
from opreg import OpError, Tensor, ttnn
from opreg.decorators import registry
from opreg.testing.strategies import broadcastable_shapes
from tests.gradients.cases import case, compare

PAGE = (Path(__file__).parents[2] / "docs" / "gradients.md").read_text(encoding="utf-8")
BUILT_IN = {name: op for name, op in registry.operations.items() if op.origin.is_built_in and op.vjp}


@pytest.fixture
def put(device):
    def put(*shape, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT):
        values = np.random.default_rng(shape).standard_normal(shape)
        return ttnn.from_torch(values, dtype, layout=layout, device=device)

    return put


def total(function):
    return lambda *operands: ttnn.sum(function(*operands))


def calls_of(function, *operands):
    calls = Counter()
    with ttnn.register_pre_operation_hook(lambda op, args, kwargs: calls.update([op.name.removeprefix("ttnn.")])):
        function(*operands)
    return calls


def table(heading):
    """The rows of the page's table under a heading, each cell as the names in it."""
    rows = re.findall(r"^\|(.*)\|$", PAGE.split(f"# {heading}\n")[1].split("\n#")[0], re.MULTILINE)[2:]
    return [[re.findall(r"`([\w.]+)`", cell) for cell in row.split("|")] for row in rows]


def test_the_page_lists_the_ops_that_have_rules():
    listed = [f"ttnn.{name}" for _, names in table("Ops that have gradients") for name in names]
    assert sorted(listed) == sorted(name for name in BUILT_IN if not name.endswith("_bw"))


def test_the_page_lists_the_keywords_that_are_refused():
    listed = {(f"ttnn.{op}", name) for ops, names, _ in table("What is refused") for op in ops for name in names}
    assert listed == {(name, keyword) for name, op in BUILT_IN.items() for keyword in op.vjp.refused}


def test_each_rule_meets_the_contract_of_a_vjp():
    for op in BUILT_IN.values():
        if op.contract.is_slotted:
            spreads, op.vjp = op.spreads_cotangents, op.vjp
            assert op.spreads_cotangents == spreads


def test_a_built_in_rule_can_be_called_and_wrapped(put, monkeypatch):
    g, a, b, own = put(2, 3), put(2, 3), put(3, dtype=ttnn.int32), ttnn.multiply.vjp
    by_a, by_b = own(g, a, b)
    assert (by_a.to_list(), by_b) == ((g * b).to_list(), None)

    def reversed_rule(g, *args, rule=ttnn.exp.vjp, **kwargs):
        return rule(-g, *args, **kwargs)

    monkeypatch.setattr(ttnn.exp, "_vjp", reversed_rule)
    assert opreg.grad(total(ttnn.exp))(a).to_list() == (-ttnn.exp(a)).to_list()


@pytest.mark.parametrize("linear", [partial(ttnn.linear, transpose_b=True), ttnn.moreh_linear])
@pytest.mark.parametrize(("wanted", "products", "sums"), [(0, 1, 0), (1, 1, 0), (2, 0, 1), ((0, 1, 2), 2, 1)])
def test_a_linear_layer_computes_only_the_gradients_that_are_wanted(put, linear, wanted, products, sums):
    gradient = opreg.grad(total(lambda x, w, b: linear(x, w, bias=b)), wanted)
    calls = calls_of(gradient, put(2, 32, 64), put(96, 64), put(1, 96))
    assert (calls["matmul"], calls["sum"], calls["linear"], calls["moreh_linear"]) == (products, sums, 0, 0)


@pytest.mark.parametrize(("wanted", "products"), [(0, 3), (2, 2), ((0, 1, 2), 5)])
def test_attention_computes_only_the_gradients_that_are_wanted(put, wanted, products):
    gradient = opreg.grad(total(ttnn.transformer.scaled_dot_product_attention), wanted)
    assert calls_of(gradient, *[put(1, 1, 32, 32)] * 3)["matmul"] == products


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_backward_op_in_a_users_rule_computes_only_what_is_wanted(put, wanted):
    @opreg.register_operation("ttnn.my.times", vjp=lambda g, a, b: ttnn.mul_bw(g, a, b))
    def times(a: Tensor, b: Tensor) -> Tensor:
        return opreg.launch_op(np.multiply, [a, b], a.spec)

    operands, results = (put(2, 3), put(2, 3) + 1), {}
    with ttnn.register_post_operation_hook(lambda op, args, kwargs, result: results.update({op: result})):
        assert opreg.grad(total(times), wanted)(*operands).to_list() == operands[1 - wanted].to_list()
    assert results[ttnn.mul_bw][1 - wanted] is None


def test_a_moreh_backward_op_in_a_users_rule_computes_only_what_is_wanted(put):
    def rule(g, a, b):
        return ttnn.moreh_bmm_backward(g, a, b, input_grad=ttnn.empty_like(a), mat2_grad=ttnn.empty_like(b))

    @opreg.register_operation("ttnn.my.bmm", vjp=rule)
    def bmm(a: Tensor, b: Tensor) -> Tensor:
        return opreg.launch_op(np.matmul, [a, b], a.spec)

    operands, results = (put(1, 2, 2), put(1, 2, 2) + 1), {}
    both = opreg.grad(total(bmm), (0, 1))(*operands)
    with ttnn.register_post_operation_hook(lambda op, args, kwargs, result: results.update({op: result})):
        assert opreg.grad(total(bmm), 1)(*operands).to_list() == both[1].to_list()
    assert results[ttnn.moreh_bmm_backward][0] is None


def test_a_gradient_uses_the_forward_result(put):
    calls = calls_of(opreg.value_and_grad(total(lambda x: ttnn.softmax(ttnn.exp(x)))), put(2, 3))
    assert (calls["exp"], calls["softmax"], calls["moreh_softmax_backward"]) == (1, 1, 1)


def test_what_has_no_gradient_is_refused_by_name(put, device):
    x, labels = put(2, 64), put(2, 64, dtype=ttnn.uint16)
    target = ttnn.zeros([2], ttnn.int32, ttnn.TILE_LAYOUT, device)
    for function, message in [
        (lambda x: ttnn.topk(x, 2, indices_tensor=labels)[0], r"ttnn\.topk .*with indices_tensor="),
        (lambda x: ttnn.moreh_nll_loss(x, target, "sum", weight_tensor=x[0]), "no gradient by weight_tensor"),
        (lambda x: ttnn.scatter(x, 1, labels, x, reduce="multiply"), "reduce='multiply'"),
        (lambda x: ttnn.reshape(x, [2, 40], [32, 64]), "drops elements"),
        (lambda x: ttnn.nextafter(x, x), r"ttnn\.nextafter .*has no gradient"),
        (opreg.grad(total(ttnn.multigammaln)), r"ttnn\.multigammaln_bw .*has no gradient"),
    ]:
        with pytest.raises(OpError, match=message):
            opreg.grad(total(function))(x)


def test_an_op_with_no_rule_may_follow_one_that_is_flat(put):
    x = put(2, 3)
    found = opreg.grad(total(lambda x: x * ttnn.nextafter(ttnn.ones_like(x), x > 9)))(x)
    assert found.to_list() == [[1 - 2**-8] * 3] * 2


@pytest.mark.parametrize("register", [opreg.register_operation, opreg.register_operation_with_auto_launch_op])
def test_a_users_op_needs_a_rule_only_if_it_has_a_kernel(device, put, register):
    @register("ttnn.my.gated")
    def gated(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        return ttnn.silu(x @ w), x

    @register("ttnn.my.doubled")
    def doubled(x: Tensor) -> Tensor:
        return ttnn.exp(opreg.launch_op(lambda x: 2 * x, [x], x.spec))

    cube = opreg.EltwiseUnary("ttnn.my.cube", lambda x: x**3)
    compare(device, case("gated", gated, lambda x, w: (F.silu(x @ w), x), (2, 3), (3, 4)))
    for op in (doubled, cube):
        with pytest.raises(OpError, match=f"{op.name} .*has no gradient"):
            opreg.grad(total(op))(put(2, 3))


def test_a_gradient_passes_an_op_that_overwrites_a_whole_tensor(device):
    def ours(a, b):
        buffer = ttnn.exp(b)
        before = buffer + a
        ttnn.multiply(a, b, output_tensor=buffer)
        return ttnn.subtract_(ttnn.add_(buffer, before), b)

    compare(device, case("overwritten", ours, lambda a, b: a * b + b.exp() + a - b, (2, 3), (2, 3)), order=2)


def test_what_a_gradient_needs_is_saved_from_writes_and_moves(device):
    def ours(a, b):
        gate = a * b
        ttnn.silu(gate, output_tensor=gate)
        ttnn.multiply_(ttnn.multiply_(gate, gate), a)
        weights = ttnn.reallocate(ttnn.softmax(gate))
        return ttnn.add_(weights, weights * b, activations=[ttnn.UnaryWithParam(ttnn.UnaryOpType.TANH)])

    def theirs(a, b):
        return ((F.silu(a * b) ** 2 * a).softmax(-1) * (1 + b)).tanh()

    compare(device, case("in place", ours, theirs, (2, 3), (2, 3)), order=2)


def test_nothing_is_saved_that_no_gradient_reads(put):
    graph = opreg.trace(opreg.grad(total(lambda x: ttnn.multiply_(ttnn.add_(x * 2, x), 3))), put(2, 3))
    assert "ttnn.clone" not in [node.name for node in graph.nodes]


def test_a_convolution_may_return_its_prepared_weights_but_they_have_no_gradient(put):
    x, weight = put(1, 4, 4, 8, layout=ttnn.ROW_MAJOR_LAYOUT), put(8, 8, 1, 1, layout=ttnn.ROW_MAJOR_LAYOUT)
    sizes = {"in_channels": 8, "out_channels": 8, "batch_size": 1, "input_height": 4, "input_width": 4}
    conv = partial(ttnn.conv2d, input_tensor=x, device=x.device(), kernel_size=(1, 1), **sizes)
    found = opreg.grad(total(lambda w: conv(weight_tensor=w, return_weights_and_bias=True)[0]))(weight)
    assert found.to_list() == opreg.grad(total(lambda w: conv(weight_tensor=w)))(weight).to_list()
    with pytest.raises(OpError, match=r"ttnn\.conv2d .*no gradient through output 1"):
        opreg.grad(total(lambda w: conv(weight_tensor=w, return_weights_and_bias=True)[1][0]))(weight)


def test_a_write_is_refused_if_a_view_would_carry_its_gradient(put):
    def function(x):
        flat = (y := x * 2).reshape(1, 2, 3)
        ttnn.add_(y, x)
        return flat

    with pytest.raises(OpError, match=r"ttnn\.add_ .*write in place"):
        opreg.grad(total(function))(put(2, 3))


@given(broadcastable_shapes(2, max_rank=4))
def test_any_broadcast_is_summed(device, shapes):
    compare(device, case("", lambda a, b: a * b - b, None, *map(tuple, shapes)))


def block(x, w):
    return ttnn.softmax(ttnn.layer_norm(ttnn.to_layout(x, ttnn.TILE_LAYOUT)) @ ttnn.gelu(w)) * x


def test_a_compiled_gradient_has_the_same_bits(put):
    gradient, operands = opreg.grad(total(block), (0, 1)), (put(3, 40), put(40, 40))
    eager, compiled = gradient(*operands), opreg.compile(gradient)(*operands)
    assert [each.to_list() for each in eager] == [each.to_list() for each in compiled]


def test_a_large_step_is_planned_without_computing(device):
    with ttnn.manage_config("compute", False):
        x, w = (ttnn.zeros(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device) for shape in ([8, 2048, 4096], [4096, 4096]))
        assert opreg.grad(total(block), 1)(x, w).spec is w.spec
        huge = ttnn.zeros([160, 2048, 4096], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
        with pytest.raises(opreg.OutOfMemoryError):
            opreg.grad(total(block))(huge, w)


def test_a_weight_that_is_used_often_has_one_gradient_in_memory(device):
    def recurrent(w, x):
        for _ in range(12):
            x = x @ w
        return x

    with ttnn.manage_config("compute", False):
        w, x = (ttnn.zeros([rows, 24576], ttnn.bfloat16, ttnn.TILE_LAYOUT, device) for rows in (24576, 32))  # 1.1 GiB
        assert opreg.grad(total(recurrent))(w, x).spec is w.spec


def test_a_block_float_weight_is_not_copied(put):
    x, w = put(32, 64), put(64, 32, dtype=ttnn.bfloat8_b)
    assert calls_of(opreg.grad(total(ttnn.linear)), x, w)["typecast"] == 0
    found = opreg.grad(total(ttnn.linear), 1)(x, w)
    assert found.spec is w.spec
    np.testing.assert_allclose(found.to_numpy()[:, 0], x.to_numpy().sum(0), rtol=0.04, atol=0.1)


def test_sharded_heads_are_joined_in_their_groups(device):
    grid = ttnn.CoreGrid(y=1, x=2)
    shards = ttnn.create_sharded_memory_config([1, 32, 256], grid, ttnn.ShardStrategy.BLOCK)

    def ours(x):
        return ttnn.transformer.split_query_key_value_and_split_heads(
            ttnn.to_memory_config(x, shards), num_heads=4, num_kv_heads=2, transpose_key=False,
            memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG,
        )  # fmt: skip

    def theirs(x):
        return [each.flatten(2, 3).transpose(1, 2) for each in x.reshape(1, 32, 2, 4, 32).split([2, 1, 1], 3)]

    compare(device, case("", ours, theirs, (1, 32, 256), narrow=True))


@pytest.fixture
def mesh():
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(2, 2))
    yield mesh
    ttnn.close_mesh_device(mesh)


def across(mesh, values):
    """Each device gets its own element of the first two dimensions."""
    mapper = ttnn.ShardTensor2dMesh(mesh, mesh_shape=(2, 2), dims=(0, 1))
    return ttnn.from_torch(values, ttnn.float32, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)


def from_each(tensor):
    return np.concatenate([each.to_numpy() for each in ttnn.get_device_tensors(tensor)]).reshape(
        2, 2, *tensor.spec.dims[2:]
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (partial(ttnn.all_reduce, cluster_axis=0), lambda x: x.sum(0).expand(x.shape)),
        (
            partial(ttnn.all_gather, dim=3, cluster_axis=1),
            lambda x: torch.cat([*x.unbind(1)], -1)[:, None].repeat(1, 2, 1, 1),
        ),
        (partial(ttnn.reduce_scatter, dim=-2, cluster_axis=1), lambda x: x.sum(1).unflatten(1, (2, 32))),
        (partial(ttnn.mesh_partition, dim=2, cluster_axis=0), lambda x: torch.stack([x[0, :, :32], x[1, :, 32:]])),
    ],
)
def test_a_collective_is_transposed(mesh, ours, theirs):
    random = np.random.default_rng(0)
    x = torch.tensor(random.standard_normal((2, 2, 64, 5)), requires_grad=True)
    (y := theirs(x)).backward(seed := torch.tensor(random.standard_normal(y.shape)))
    result, pull_back = opreg.vjp(ours, across(mesh, x.detach()))
    np.testing.assert_allclose(from_each(result), y.detach(), atol=1e-5)
    np.testing.assert_allclose(from_each(pull_back(across(mesh, seed))[0]), x.grad, atol=1e-5)


def test_an_asynchronous_collective_has_the_gradient_of_the_plain_one(mesh):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (0, 0))])
    semaphores = [ttnn.create_global_semaphore(mesh, cores, 0) for _ in range(3)]
    along = {"dim": 2, "cluster_axis": 1, "topology": ttnn.Topology.Linear}
    x = across(mesh, np.random.default_rng(0).standard_normal((2, 2, 32, 32)))

    def plain(x):
        return ttnn.all_reduce(ttnn.reduce_scatter(ttnn.sin(ttnn.all_gather(x, **along)), **along), cluster_axis=0) ** 2

    def asynchronous(x):
        x = ttnn.sin(ttnn.experimental.all_gather_async(x, multi_device_global_semaphore=semaphores[:2], **along))
        x = ttnn.experimental.reduce_scatter_minimal_async(x, multi_device_global_semaphore=semaphores, **along)
        return ttnn.experimental.all_reduce_async(x, cluster_axis=0, mesh_device=mesh) ** 2

    np.testing.assert_array_equal(*(from_each(opreg.grad(total(each))(x)) for each in (plain, asynchronous)))


def test_each_device_has_the_gradient_of_its_own_batch(mesh):
    values = np.random.default_rng(0).standard_normal((2, 2, 3, 5))
    w = ttnn.ones([1, 1, 1, 5], ttnn.float32, ttnn.TILE_LAYOUT, mesh)
    step = opreg.compile(opreg.grad(lambda w, x: ttnn.sum(ttnn.square(x * w))))
    np.testing.assert_allclose(from_each(step(w, across(mesh, values))), 2 * (values**2).sum(2, keepdims=True), 1e-5)
