import os

import pytest
from hypothesis import HealthCheck, settings

from opreg import ttnn
from opreg.decorators import registry
from opreg.tensor import packed

settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if os.environ.get("OPREG_TEST_PACK_ALL"):  # every test of values must then pass too
    packed.SMALLEST = 1


@pytest.fixture(autouse=True)
def forget_ops_that_a_test_registers():
    before = set(registry.operations)
    yield
    for name in set(registry.operations) - before:
        if not registry.origins[name].is_built_in:
            registry.remove(name)


@pytest.fixture(autouse=True)
def give_meshes_a_fabric():
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D_RING)
    yield
    ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)
