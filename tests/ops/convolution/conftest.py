import pytest

from tests.samples import Maker


@pytest.fixture
def device_params(request):
    return getattr(request, "param", {"l1_small_size": 16384})


@pytest.fixture
def t(device):
    return Maker(device)
