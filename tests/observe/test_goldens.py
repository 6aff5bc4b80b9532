import math

import numpy as np
import pytest
import torch

from opreg import OpError, Tensor, register_operation, ttnn


def golden_function(golden):
    @register_operation("ttnn.my.op", golden=golden)
    def op(x: Tensor, y: Tensor | float, *, memory_config: None = None, scale: float = 1.0) -> Tensor:
        return x

    return ttnn.get_golden_function(op)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int32])
def test_torch_tensors_come_back_in_their_dtype(dtype):
    x = torch.arange(6).reshape(2, 3).to(dtype)
    result = golden_function(lambda x, y: x.astype(np.int64 if x.dtype.kind == "i" else np.float64) + y)(x, x)
    assert result.dtype == dtype
    assert torch.equal(result, x + x)


def test_a_dtype_that_the_call_names_is_the_one_returned():
    result = ttnn.get_golden_function(ttnn.typecast)(torch.tensor([1.75]), ttnn.int32)
    assert (result.dtype, result.tolist()) == (torch.int32, [1])


def test_arrays_give_arrays():
    result = ttnn.get_golden_function(ttnn.matmul)(np.eye(2, dtype=np.float32), np.ones((2, 3), np.float32))
    assert (type(result), result.dtype, result.tolist()) == (np.ndarray, np.float32, [[1, 1, 1]] * 2)


def test_masks_indices_and_absent_outputs_keep_their_kind():
    x = torch.tensor([1.0, 3.0], dtype=torch.bfloat16, requires_grad=True)
    mask, index, absent = golden_function(lambda x, y: [x > y, x.argmax(), None])(x, 2.0)
    assert (mask.dtype, mask.tolist(), index.dtype, index.item()) == (torch.bool, [False, True], torch.int64, 1)
    assert absent is None


def test_arguments_are_taken_as_loosely_as_ttnn_goldens_take_them():
    golden, x = golden_function(lambda x, y, scale: (x + y) * scale), torch.ones(1)
    assert golden(x, 2.0, device="ignored").item() == 3
    assert golden(x, 2.0, 5.0).item() == 15
    assert golden(x, scalar=2.0, scale=2.0, device=None).item() == 6


def test_a_golden_may_be_a_ufunc_or_a_c_function():
    assert golden_function(np.negative)(torch.ones(1), 2.0).item() == -1
    assert golden_function(math.hypot)(3.0, 4.0) == 5


def test_what_is_missing_is_named():
    with pytest.raises(OpError, match=r"ttnn\.my\.op has no golden"):
        golden_function(None)
    with pytest.raises(TypeError, match="needs 'y'"):
        golden_function(lambda x, y: x)(torch.ones(1))
    with pytest.raises(TypeError, match="takes a registered op"):
        ttnn.get_golden_function(print)


def test_an_attached_golden_is_returned_compared_and_can_be_put_back(device):
    x = ttnn.from_torch(torch.ones(32, 32), layout=ttnn.TILE_LAYOUT, device=device)
    own = ttnn.neg.golden_function
    ttnn.attach_golden_function(ttnn.neg, doubled := lambda x, **_: 2 * own(x))
    try:
        assert ttnn.get_golden_function(ttnn.neg) is doubled
        assert ttnn.get_fallback_function(ttnn.neg)(x).to_numpy().min() == -2
        with ttnn.manage_config("enable_comparison_mode", True), pytest.warns(UserWarning, match="strays"):
            ttnn.neg(x)
    finally:
        ttnn.neg.golden_function = own
    assert ttnn.get_golden_function(ttnn.neg)(np.ones(1)).tolist() == [-1]


def test_an_op_says_what_ttnn_ops_say():
    assert ttnn.deallocate.golden_function is None
    assert (ttnn.add.is_experimental, ttnn.experimental.typecast.is_experimental) == (False, True)


def test_softshrinks_golden_subtracts_the_float32_that_pytorch_does():
    x = torch.tensor([0.6501, -0.6502, 0.3])
    assert ttnn.get_golden_function(ttnn.softshrink)(x, lambd=0.65).tolist() == torch.nn.Softshrink(0.65)(x).tolist()
