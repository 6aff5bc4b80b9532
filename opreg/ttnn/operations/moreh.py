"""The moreh ops, without their prefix."""

from opreg.ops import backward as _backward
from opreg.ops import creation as _creation
from opreg.ops.backward.moreh import softmax as _softmax

SoftmaxOp = _softmax.SoftmaxOp
SoftmaxBackwardOp = _softmax.SoftmaxOp
SoftmaxOpParallelizationStrategy = _softmax.Strategy
SoftmaxBackwardOpParallelizationStrategy = _softmax.Strategy

abs = _backward.moreh_abs_pow
arange = _creation.moreh_arange
adam = _backward.moreh_adam
adamw = _backward.moreh_adamw
bmm = _backward.moreh_bmm
bmm_backward = _backward.moreh_bmm_backward
clip_grad_norm = _backward.moreh_clip_grad_norm
cumsum = _backward.moreh_cumsum
cumsum_backward = _backward.moreh_cumsum_backward
dot = _backward.moreh_dot
dot_backward = _backward.moreh_dot_backward
fold = _backward.moreh_fold
getitem = _backward.moreh_getitem
group_norm = _backward.moreh_group_norm
group_norm_backward = _backward.moreh_group_norm_backward
layer_norm = _backward.moreh_layer_norm
layer_norm_backward = _backward.moreh_layer_norm_backward
linear = _backward.moreh_linear
linear_backward = _backward.moreh_linear_backward
logsoftmax = _backward.moreh_logsoftmax
logsoftmax_backward = _backward.moreh_logsoftmax_backward
matmul = _backward.moreh_matmul
matmul_backward = _backward.moreh_matmul_backward
mean = _backward.moreh_mean
mean_backward = _backward.moreh_mean_backward
nll_loss = _backward.moreh_nll_loss
nll_loss_backward = _backward.moreh_nll_loss_backward
nll_loss_unreduced_backward = _backward.moreh_nll_loss_unreduced_backward
norm = _backward.moreh_norm
norm_backward = _backward.moreh_norm_backward
sgd = _backward.moreh_sgd
softmax = _backward.moreh_softmax
softmax_backward = _backward.moreh_softmax_backward
softmin = _backward.moreh_softmin
softmin_backward = _backward.moreh_softmin_backward
sum = _backward.moreh_sum
sum_backward = _backward.moreh_sum_backward
