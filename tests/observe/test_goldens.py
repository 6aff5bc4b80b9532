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
