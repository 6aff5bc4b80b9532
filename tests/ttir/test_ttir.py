import numpy as np
import pytest

import opreg
from opreg import ContractError, OpError, Tensor, register_operation, ttir, ttnn
from opreg import register_operation_with_auto_launch_op as auto_launched
from tests.graph.looking import bits, names
from tests.samples import Maker, all_samples

SAMPLES = {name: samples for name, samples in all_samples().items() if name.startswith("ttir.")}


@pytest.mark.filterwarnings("ignore:ttir.transpose")
def test_each_op_stays_whole_and_lowers_to_ttnn_ops_with_the_same_result(device):
    ops = {each.name: each for each in vars(ttir).values() if isinstance(each, opreg.Operation)}
    assert sorted(ops) == sorted(SAMPLES)
    for name, op in ops.items():
        for sample in SAMPLES[name]:
            args, _ = sample(Maker(device))
            graph = opreg.trace(lambda op=op, args=args: op(*args))
            assert names(graph) == [name.replace("transpose", "permute")]
            assert all(each.startswith("ttnn.") for each in names(graph.lower()))
            assert bits(graph.lower()()) == bits(graph()) == bits(op(*args))


@pytest.mark.parametrize(
    ("dims", "expected"), [((0, 1, 2), []), ((2, 1, 0), ["ttnn.transpose"]), ((1, 2, 0), ["ttnn.permute"])]
)
def test_permute_lowers_to_the_cheapest_call(t, dims, expected):
    x = t(2, 3, 4)
    graph = opreg.trace(lambda x: ttir.permute(x, dims), x).lower()
    assert names(graph) == expected
    np.testing.assert_array_equal(graph(x).to_numpy(), x.to_numpy().transpose(dims))


def test_lowering_adds_layout_changes_and_optimising_shares_them(t):
    graph = opreg.trace(lambda x: ttir.matmul(x, x), t(4, 4, layout=ttnn.ROW_MAJOR_LAYOUT)).lower()
    assert names(graph) == ["ttnn.to_layout", "ttnn.to_layout", "ttnn.matmul"]
    assert names(graph.optimize()) == ["ttnn.to_layout", "ttnn.matmul"]


def test_both_levels_share_the_elementwise_verifier(t):
    assert isinstance(ttir.add, opreg.EltwiseBinary) and isinstance(ttir.exp, opreg.EltwiseUnary)
    messages = []
    for add in (ttir.add, ttnn.add):
        with pytest.raises(OpError) as caught:
            add(t(2, 3), t(2, 4))
        messages.append(str(caught.value).removeprefix(add.name))
    assert messages[0] == messages[1]


def test_a_users_ttir_op_lowers_to_its_body(t):
    @register_operation("ttir.my.swish", pure=True)
    def swish(x: Tensor) -> Tensor:
        return ttir.multiply(x, ttir.sigmoid(x))

    graph = opreg.trace(ttir.my.swish, t(2))
    assert (names(graph), names(graph.lower())) == (["ttir.my.swish"], ["ttnn.sigmoid", "ttnn.multiply"])


def test_bad_axes_and_shapes_are_refused(t):
    with pytest.raises(OpError, match=r"ttir\.permute: dims must name each"):
        ttir.permute(t(2, 3), (0, 0))
    with pytest.raises(OpError, match="does not broadcast"):
        ttir.broadcast_to(t(2, 3), (4, 3))


def test_transpose_warns_at_the_callers_line_and_names_permute(t):
    def caller(x):
        return ttir.transpose(x, 0, 1)

    with pytest.warns(DeprecationWarning, match=r"ttir\.transpose is deprecated: use ttir\.permute") as caught:
        assert caller(t.of([[1.0, 2.0]])).to_list() == [[1], [2]]
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, caller.__code__.co_firstlineno + 1)]


def test_any_op_can_be_deprecated(t):
    @opreg.deprecated("use ttnn.neg")
    @auto_launched("ttnn.my.old")
    def old(x: Tensor) -> Tensor:
        return -x

    with pytest.warns(DeprecationWarning, match=r"ttnn\.my\.old is deprecated: use ttnn\.neg") as caught:
        assert ttnn.my.old(t.of([1.0])).item() == -1
    assert (caught[0].filename, old.__deprecated__) == (__file__, "use ttnn.neg")
    with pytest.raises(ContractError, match="above the op's decorator"):
        opreg.deprecated("use ttnn.neg")(lambda x: x)
