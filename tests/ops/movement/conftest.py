import pytest

from tests.samples import Maker


@pytest.fixture
def t(device):
    return Maker(device)
