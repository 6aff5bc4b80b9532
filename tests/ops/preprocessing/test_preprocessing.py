import copy

import pytest
import torch
import ttnn
from torch import nn
from ttnn.model_preprocessing import (
    Conv2dArgs,
    ParameterList,
    fold_batch_norm2d_into_conv2d,
    infer_ttnn_module_args,
    preprocess_model,
    preprocess_model_parameters,
)


def model():
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.Linear(4, 8), nn.ReLU(), nn.LayerNorm(8)])
    head = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.ReLU(), nn.MaxPool2d(2))
    return nn.ModuleDict({"table": nn.Embedding(5, 4), "layers": layers, "head": head})


def test_each_kind_of_layer_gets_the_form_that_its_op_takes(device):
    tree = preprocess_model_parameters(initialize_model=model, device=device)
    assert str(tree.table.weight.spec) == "[5, 4] bfloat16 ROW_MAJOR DRAM"
    assert isinstance(tree.layers, ParameterList) and tree.layers[1] == {} and list(tree.head) == [0]
    assert str(tree.layers[0].bias.spec) == str(tree.layers[2].weight.spec) == "[1, 8] bfloat16 TILE DRAM"
    assert tree.layers[0].weight.device() is device
    assert torch.equal(ttnn.to_torch(tree.layers[0].weight), model().layers[0].weight.T.bfloat16())


def test_unconverted_parameters_stay_pytorchs_with_linear_weights_transposed():
    tree = preprocess_model_parameters(initialize_model=model, convert_to_ttnn=lambda module, name: name == "table")
    assert isinstance(tree.table.weight, ttnn.Tensor)
    assert torch.equal(tree.layers[0].weight, model().layers[0].weight.T)


def test_a_custom_preprocessor_replaces_the_modules_that_it_answers_for():
    def custom(module, name, ttnn_module_args):
        return {"sizes": {"height": ttnn_module_args.input_height}} if name == "net.head.0" else {}

    def run(net):
        return net.head(torch.ones(1, 3, 9, 9))

    tree = preprocess_model(initialize_model=model, custom_preprocessor=custom, prefix="net", run_model=run)
    assert tree.head[0].sizes.height == 9 and not hasattr(tree.head[0], "weight")
    assert copy.deepcopy(tree).table.weight.shape == [5, 4]
    with pytest.raises(RuntimeError, match="may take ttnn_module_args and convert_to_ttnn"):
        preprocess_model_parameters(initialize_model=model, custom_preprocessor=lambda module, name, other: {})


def test_module_args_have_the_sizes_that_each_layer_saw():
    args = infer_ttnn_module_args(model=model(), run_model=lambda net: net.head(torch.ones(2, 3, 9, 11)), device=None)
    convolution, pool = args.head[0], args.head["2"]
    assert list(args) == ["head"] and isinstance(convolution, Conv2dArgs)
    assert (convolution.batch_size, convolution.input_width, convolution.stride) == (2, 11, (2, 2))
    assert (pool.input_channels, pool.input_height, pool.input_width, pool.kernel_size) == (4, 4, 5, 2)


@pytest.mark.parametrize("bias", [False, True])
def test_a_folded_convolution_equals_the_convolution_and_its_norm(bias):
    torch.manual_seed(0)
    convolution, norm, x = nn.Conv2d(3, 4, 3, bias=bias), nn.BatchNorm2d(4).eval(), torch.randn(1, 3, 5, 5)
    for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
        values.uniform_(0.5, 2)
    folded = nn.functional.conv2d(x, *fold_batch_norm2d_into_conv2d(convolution, norm))
    torch.testing.assert_close(folded, norm(convolution(x)))


def test_the_layers_of_a_module_list_are_found_under_the_module_that_calls_them():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.MaxPool2d(2), nn.Conv2d(3, 4, 1)])

        def forward(self, x):
            return self.layers[1](self.layers[0](x))

    args = infer_ttnn_module_args(model=Net(), run_model=lambda net: net(torch.ones(1, 3, 8, 8)), device=None)
    assert args[1] is args["1"] is args.layers[1] and args[1].input_height == 4
