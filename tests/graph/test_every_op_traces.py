import pytest

import opreg
from opreg import OpError, ttnn
from opreg.decorators import registry
from opreg.launch import tensors_in
from tests.graph.looking import bits
from tests.samples import Maker, all_samples


@pytest.mark.filterwarnings("ignore:ttir.transpose")
@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
def test_every_built_in_op_compiles_to_its_eager_result_or_says_that_it_reads_values(device):
    def outcome(function, sample):
        args, kwargs = sample(Maker(device))
        ttnn.manual_seed(1, device=device)
        result = function(*args, **{name: each for name, each in kwargs.items() if not name.startswith("check_")})
        return [each.is_allocated() and bits(each) for each in tensors_in([result, args, kwargs])]

    for name, (sample, *_) in all_samples().items():
        op = registry.find(name)
        try:
            replayed = outcome(opreg.compile(op), sample)
        except OpError as error:
            assert "cannot be read while tracing" in str(error), name
        else:
            assert replayed == outcome(op, sample), name
