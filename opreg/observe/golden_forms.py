"""How TT-NN's goldens are called and what they return, wherever that differs from the op itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg.config import in_force
from opreg.ops.host.conversion import as_array
from opreg.ops.host.files import load_tensor
from opreg.tensor import Array, DataType


@attrs.frozen
class GoldenForm:
    """What sets one golden apart. All names are those of the op's parameters, except the keys of `keywords`.

    Attributes:
        order: The parameters that it takes by position, where that order is not the op's.
        keywords: Its own names for parameters.
        defaults: Values for parameters that a call leaves out.
        like: The parameter whose dtype a float result has. It is float32 if the call has no such tensor.
        gives_int64: Whether an integer result is int64, whatever the operands are.
        in_place: Whether it writes the result into its first tensor, and returns that.
        finish: A function of the result and the arguments by name, which gives what is returned.
        golden: A reference for an op that has none of its own, since its result is not a function of its tensors.
        flattens: Whether it gives `[1, 1, N × H × W, C]` even where the op, run in slices, gives `[N, H, W, C]`.
        same_as: The op whose golden takes a call that gives no argument by position but tensors.
    """

    order: tuple[str, ...] = ()
    keywords: Mapping[str, str] = {}
    defaults: Mapping[str, Any] = {}
    like: str | None = None
    gives_int64: bool = False
    in_place: bool = False
    finish: Callable[[Any, Mapping[str, Any]], Any] | None = None
    golden: Callable[..., Any] | None = None
    flattens: bool = False
    same_as: str | None = None


# The parameters that a keyword stands for, best first, in any golden whose op has no parameter of that name.
SYNONYMS = {
    keyword: tuple(parameters.split())
    for keyword, parameters in {
        "grad": "grad_tensor",
        "a": "input_tensor_a input_tensor",
        "b": "input_tensor_b other_tensor",
        "x": "input_tensor",
        "input": "input_tensor",
        "tensor": "input_tensor input",
        "input_tensor": "input_tensor_a tensor input",
        "input_tensor_a": "input_tensor input_a input",
        "input_tensor_b": "other_tensor input_b",
        "input_tensor_c": "input_c",
        "input_shape": "shape",
        "shift_amt": "input_tensor_b",
    }.items()
}


class Ranked(NamedTuple):
    """What `torch.topk` and `torch.sort` return."""

    values: Any
    indices: Any


def _squeezed(tensor: Array, torch_rank: int | None) -> Array:
    return tensor if torch_rank is None else tensor.squeeze(tuple(range(tensor.ndim - torch_rank)))


def _next_bfloat16(result: Array, given: Mapping[str, Any]) -> Array:
    """The op's own golden sees bfloat16 as float32, whose steps are finer."""
    a, b = as_array(given["input_tensor_a"]), as_array(given["input_tensor_b"])
    return np.nextafter(a, b.astype(a.dtype)) if a.dtype.name == "bfloat16" else result


def _infinite_outside(result: Array, given: Mapping[str, Any]) -> Array:
    """TT-NN's goldens expect the infinity that a card stores for a bfloat16 NaN. Here only card arithmetic does so."""
    is_stored = in_force.settings.card_arithmetic and as_array(given["input_tensor"]).dtype.name == "bfloat16"
    return np.where(np.isnan(result), np.inf, result) if is_stored else result


def _uniform(shape: Any, low: float = 0.0, high: float = 1.0) -> Array:
    return np.random.default_rng().uniform(low, high, tuple(shape))


def _unset(shape: Any, tensor_spec: Any = None) -> Array:
    return np.zeros(tuple(getattr(tensor_spec or shape, "shape", shape)), np.float32)


def _order(names: str, **more: Any) -> GoldenForm:
    return GoldenForm(order=tuple(names.split()), **more)


def _renames(**keywords: str) -> GoldenForm:
    return GoldenForm(keywords=keywords)


_FLOAT32 = ""  # as `like`: no parameter has this name
_BFLOAT16 = {"dtype": DataType.BFLOAT16}
_REDUCTION = "input_tensor dim keepdim correction scalar"

_FORMS = {
    "bitwise_and bitwise_or bitwise_xor": _renames(value="input_tensor_b"),
    "rpow": _renames(dim="exponent"),
    "lerp": GoldenForm(keywords={"input_tensor_b": "end", "input_tensor_c": "weight"}, like="input"),
    "where": _renames(input_tensor_a="predicate", input_tensor_b="true_value", input_tensor_c="false_value"),
    "prelu": _renames(input_tensor_b="weight"),
    "bcast": _renames(in0="input_a", in1="input_b"),
    "l1_loss mse_loss": _renames(ref_tensor="input_reference", pred_tensor="input_prediction"),
    "mish softcap situ_glu clamped_silu_glu": GoldenForm(like=_FLOAT32),
    "eq_ ne_ gt_ ge_ lt_ le_ logical_and_ logical_or_ logical_xor_ logical_not_": GoldenForm(in_place=True),
    "nextafter": GoldenForm(finish=_next_bfloat16),
    "asin acos acosh atanh": GoldenForm(finish=_infinite_outside),
    "outer": GoldenForm(finish=lambda result, _: result[0, 0]),
    "quantize requantize": GoldenForm(defaults={"dtype": DataType.INT32}),
    "dequantize": GoldenForm(defaults=_BFLOAT16),
    # Gradients.
    "addcmul_bw addcdiv_bw": _renames(tensor1_tensor="input_tensor_b", tensor2_tensor="input_tensor_c", value="alpha"),
    "lerp_bw": _renames(end_tensor="input_tensor_b", weight="input_tensor_c"),
    "where_bw": _renames(
        condition_tensor="input_tensor_a", input_tensor="input_tensor_b", other_tensor="input_tensor_c"
    ),
    "rdiv_bw": _renames(value="scalar"),
    "div_no_nan_bw": _renames(alpha="scalar"),
    "rpow_bw": _renames(alpha="exponent"),
    "repeat_bw": _renames(sizes="shape"),
    "experimental.gelu_bw": GoldenForm(
        keywords={"grad_tensor": "grad_output_tensor"}, finish=lambda result, _: [result]
    ),
    # Products, convolutions and norms.
    "matmul": GoldenForm(like="input_tensor_a"),
    "linear": _order("input_tensor_a input_tensor_b transpose_a transpose_b", like="input_tensor_a"),
    "conv2d": _order(
        "input_tensor weight_tensor in_channels out_channels batch_size input_height input_width kernel_size stride "
        "padding dilation groups bias_tensor conv_config return_output_dim return_weights_and_bias dtype",
        like=_FLOAT32,
    ),
    "max_pool2d": _order(
        "input_tensor batch_size input_h input_w channels kernel_size stride padding dilation ceil_mode return_indices "
        "dtype",
        flattens=True,
    ),
    "avg_pool2d": _order(
        "input_tensor batch_size input_h input_w channels kernel_size stride padding ceil_mode count_include_pad "
        "divisor_override dtype",
        flattens=True,
    ),
    "adaptive_avg_pool2d adaptive_max_pool2d": GoldenForm(flattens=True),
    "grid_sample": GoldenForm(like="input_tensor"),
    "rms_norm": _order("input_tensor weight", like="weight"),
    "layer_norm": GoldenForm(like="input_tensor"),
    "group_norm": GoldenForm(like=_FLOAT32),
    "scale_mask_softmax scale_mask_softmax_in_place scale_causal_mask_hw_dims_softmax_in_place": GoldenForm(
        keywords={"scalar": "scale", "attention_mask": "mask"}, like=_FLOAT32
    ),
    # Attention.
    "transformer.scaled_dot_product_attention_decode": GoldenForm(like="input_tensor_q"),
    "transformer.attention_softmax transformer.attention_softmax_": GoldenForm(defaults={"causal_mask": None}),
    "experimental.rotary_embedding": GoldenForm(
        keywords={"cos_cached": "cos_cache", "sin_cached": "sin_cache", "token_idx": "token_index"},
        finish=lambda result, given: result[..., : given["input_tensor"].shape[-2], :],
    ),
    "experimental.create_qkv_heads_from_separate_tensors": _renames(kv_input_tensor="input_kv"),
    "experimental.split_query_key_value_and_split_heads": GoldenForm(
        same_as="ttnn.transformer.split_query_key_value_and_split_heads"
    ),
    # Movement and reductions.
    "repeat": _renames(shape="repeat_dims"),
    "repeat_interleave": GoldenForm(defaults={"dim": 0}),
    "interleaved_to_sharded_partial": _renames(grid_size="grid", shard_spec="shard_shape", slice="slice_index"),
    "sharded_to_interleaved_partial": _renames(slice="input_tensor", tensor="cache_tensor", slice_id="slice_index"),
    "sum": _order(_REDUCTION, gives_int64=True),
    "mean max min std var": _order(_REDUCTION),
    "topk sort": GoldenForm(gives_int64=True, finish=lambda result, _: Ranked(*result)),
    "prod cumsum cumprod moreh_sum moreh_cumsum moreh_cumsum_backward argmax": GoldenForm(gives_int64=True),
    # To and from the host, and new tensors.
    "from_torch": GoldenForm(golden=lambda tensor: tensor),
    "as_tensor": GoldenForm(golden=lambda tensor, preprocess: tensor if preprocess is None else preprocess(tensor)),
    "to_torch": GoldenForm(golden=_squeezed),
    "load_tensor": GoldenForm(golden=lambda file_name: load_tensor(file_name).to_numpy()),
    "empty allocate_tensor_on_device allocate_tensor_on_host": GoldenForm(golden=_unset),
    "empty_like": GoldenForm(golden=lambda tensor: np.zeros_like(tensor)),
    "rand": GoldenForm(golden=_uniform, defaults=_BFLOAT16),
    "randn": GoldenForm(golden=lambda shape: np.random.default_rng().standard_normal(tuple(shape)), defaults=_BFLOAT16),
    "uniform": GoldenForm(golden=lambda input, from_, to: _uniform(input.shape, from_, to)),
    "bernoulli": GoldenForm(golden=lambda input: (_uniform(input.shape) < input).astype(np.float32)),
}  # fmt: skip

FORMS = {f"ttnn.{name}": form for names, form in _FORMS.items() for name in names.split()}
PLAIN = GoldenForm()
