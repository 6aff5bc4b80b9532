"""Training: the gradients of ops, and the moreh family."""

from opreg.ops.backward.activations import *
from opreg.ops.backward.binary import *
from opreg.ops.backward.complex import *
from opreg.ops.backward.moreh.losses import *
from opreg.ops.backward.moreh.movement import *
from opreg.ops.backward.moreh.norms import *
from opreg.ops.backward.moreh.optimizers import *
from opreg.ops.backward.moreh.products import *
from opreg.ops.backward.moreh.reductions import *
from opreg.ops.backward.moreh.softmax import *
from opreg.ops.backward.optional_outputs import *
from opreg.ops.backward.structural import *
from opreg.ops.backward.unary import *

__all__ = [
    "abs_bw", "acos_bw", "acosh_bw", "add_bw", "addalpha_bw", "addcdiv_bw", "addcmul_bw", "angle_bw", "asin_bw",
    "asinh_bw", "assign_bw", "atan2_bw", "atan_bw", "atanh_bw", "bias_gelu_bw", "ceil_bw", "celu_bw", "clamp_bw",
    "clip_bw", "composite_example", "composite_example_multiple_return", "concat_bw", "conj_bw", "cos_bw", "cosh_bw",
    "deg2rad_bw", "digamma_bw", "div_bw", "div_no_nan_bw", "elu_bw", "embedding_bw", "erf_bw", "erfc_bw", "erfinv_bw",
    "exp2_bw", "exp_bw", "expm1_bw", "fill_bw", "fill_zero_bw", "floor_bw", "fmod_bw", "frac_bw", "gelu_bw",
    "hardshrink_bw", "hardsigmoid_bw", "hardswish_bw", "hardtanh_bw", "hypot_bw", "i0_bw", "imag_bw", "ldexp_bw",
    "leaky_relu_bw", "lerp_bw", "lgamma_bw", "log1p_bw", "log2_bw", "log10_bw", "log_bw", "log_sigmoid_bw",
    "logaddexp2_bw", "logaddexp_bw", "logit_bw", "logiteps_bw", "max_bw", "min_bw", "moreh_abs_pow", "moreh_adam",
    "moreh_adamw", "moreh_bmm", "moreh_bmm_backward", "moreh_clip_grad_norm", "moreh_cumsum", "moreh_cumsum_backward",
    "moreh_dot", "moreh_dot_backward", "moreh_fold", "moreh_getitem", "moreh_group_norm", "moreh_group_norm_backward",
    "moreh_layer_norm", "moreh_layer_norm_backward", "moreh_linear", "moreh_linear_backward", "moreh_logsoftmax",
    "moreh_logsoftmax_backward", "moreh_matmul", "moreh_matmul_backward", "moreh_mean", "moreh_mean_backward",
    "moreh_nll_loss", "moreh_nll_loss_backward", "moreh_nll_loss_unreduced_backward", "moreh_norm",
    "moreh_norm_backward", "moreh_sgd", "moreh_softmax", "moreh_softmax_backward", "moreh_softmin",
    "moreh_softmin_backward", "moreh_sum", "moreh_sum_backward", "mul_bw", "multigammaln_bw", "neg_bw", "polar_bw",
    "polygamma_bw", "pow_bw", "prod_bw", "rad2deg_bw", "rdiv_bw", "real_bw", "reciprocal_bw", "relu6_bw", "relu_bw",
    "remainder_bw", "repeat_bw", "round_bw", "rpow_bw", "rsqrt_bw", "rsub_bw", "selu_bw", "sigmoid_bw", "sign_bw",
    "silu_bw", "sin_bw", "sinh_bw", "softplus_bw", "softshrink_bw", "softsign_bw", "sqrt_bw", "square_bw",
    "squared_difference_bw", "sub_bw", "subalpha_bw", "tan_bw", "tanh_bw", "tanhshrink_bw", "threshold_bw", "trunc_bw",
    "where_bw", "xlogy_bw",
]  # fmt: skip
