import pytest

from opreg import ttnn
from opreg.decorators import registry
from opreg.testing import check_operation
from tests.samples import Maker, all_samples

SAMPLES = all_samples()


def test_every_built_in_op_has_samples():
    built_in = {op.name for op in ttnn.query_registered_operations() if registry.origins[op.name].is_built_in}
    assert sorted(name for name in built_in if not SAMPLES.get(name)) == []


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_op_passes_check_operation(name, device):
    for sample in SAMPLES[name]:
        args, kwargs = sample(Maker(device))
        check_operation(registry.find(name), *args, **kwargs)
