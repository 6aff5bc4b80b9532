import pytest

from opreg import ttnn
from tests.card.calls import Names


@pytest.fixture
def names():
    """Card arithmetic is on while a test has these."""
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    with ttnn.manage_config("card_arithmetic", True):
        yield Names(ttnn, device)
    ttnn.close_device(device)
