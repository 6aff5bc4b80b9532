"""What a card runs for elementwise calls, and the calls that it refuses. `tests/footprints` has recorded figures."""

import numpy as np
import pytest
import ttnn

from opreg import CardLimitWarning, Eltwise, EltwiseBinary, EltwiseUnary
from opreg.device import admission
from tests.footprints.measure import Scope


@pytest.fixture
def call(device):
    return lambda text: eval(text, Scope(device).names)


@pytest.fixture
def runs(monkeypatch):
    seen = []
    monkeypatch.setattr(admission, "watchers", [lambda ran: seen.append(ran.step.run)])
    return seen


def test_a_users_op_gets_the_plain_programs_buffers(call, runs):
    x = call("T([64, 64])")
    runs.clear()
    EltwiseUnary("ttnn.my.logit", np.abs)(x), EltwiseBinary("ttnn.my.hypot", np.hypot)(x, x)
    assert [sum(buffer.size for buffer in run.buffers) for run in runs] == [8192, 12288]


def test_an_op_of_four_operands_is_not_modelled(call, runs):
    def body(x: ttnn.Tensor) -> ttnn.Tensor:
        return op.launch(lambda *each: sum(each), [x] * 4)

    op = Eltwise("ttnn.my.four", body, writes=())
    op(call("T([64, 64])"))
    assert runs[-1].buffers is None


def test_a_chain_can_run_out_of_l1_where_its_result_would_fit(call):
    x = call("T([4096, 3584], place='l1')")
    with pytest.warns(CardLimitWarning, match="does not fit"):
        ttnn.nextafter(x, x)


ROWS = "place=S('HEIGHT', cores(2), [32, 64])"
COLUMNS = "place=S('WIDTH', cores(2), [64, 32])"
BCAST = "ttnn.BcastOpMath.ADD, ttnn.BcastOpDim"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ttnn.add(T([64, 64], place=S('HEIGHT', cores(2), [32, 64], memory='DRAM')), 1.0)", "only in L1"),
        ("ttnn.div(T([32, 32], 'int32'), 2, fast_and_approximate_mode=True)", "divides int32 only without it"),
        ("ttnn.lerp(T([64, 64], 'bfloat8_b'), T([64, 64], 'bfloat8_b'), T([64, 1]))", "the dtypes differ"),
        ("ttnn.typecast(T([4, 8], layout='rm'), ttnn.float32, sub_core_grids=cores(2))", "only for TILE"),
        ("ttnn.typecast(T([4, 6], 'int32', 'rm', S('HEIGHT', cores(2), [2, 6])), ttnn.float32)", "rows of 24 bytes"),
        ("ttnn.experimental.typecast(T([32, 32]), ttnn.uint8)", "ttnn.typecast can"),
        (f"ttnn.bcast(T([64, 64], {ROWS}), T([64, 1]), {BCAST}.W)", "only over interleaved"),
        (f"ttnn.bcast(T([64, 64], {COLUMNS}), T([1, 1]), {BCAST}.HW)", "interleaved or HEIGHT_SHARDED"),
        (f"ttnn.bcast(T([64, 64], {COLUMNS}), T([1, 64]), {BCAST}.H, memory_config=DRAM)", "keeps the kind"),
        (f"ttnn.gelu_bw(T([64, 64], {ROWS}), T([64, 64], {ROWS}))", "takes it interleaved"),
    ],
)
def test_a_call_that_the_card_refuses_warns_and_goes_on(call, text, message):
    with pytest.warns(CardLimitWarning, match=message):
        assert call(text) is not None
