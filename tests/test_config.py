"""Who sees a change of the settings, and when."""

import copy
import pickle
import threading
from unittest import mock

import numpy as np
import pytest

from opreg import Tensor, launch_op, register_operation, ttnn
from opreg import register_operation_with_auto_launch_op as auto
from opreg.config import CONFIG, in_force
from opreg.observe.comparison import ComparisonWarning


@pytest.fixture
def x(device):
    return ttnn.from_torch(np.full((1, 1), 3.0), ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device)


@pytest.fixture
def gate(x):
    """Holds the worker until it is set."""
    gate = threading.Event()
    launch_op(lambda a: (gate.wait(), a)[1], [x], x.spec)
    yield gate
    gate.set()


@pytest.fixture
def on_worker():
    @auto("ttnn.my.on_worker")
    def on_worker(x: Tensor, function: object) -> Tensor:
        return function(x)

    return on_worker


def test_a_body_and_a_kernel_see_the_settings_of_their_call(x, gate, on_worker):
    seen = []

    def look():
        on_worker(x, lambda x: seen.append(CONFIG.exact) or x)
        return launch_op(lambda a: seen.append(CONFIG.exact) or a, [x], x.spec)

    look()
    with ttnn.manage_config("exact", True):
        look()
    last = look()
    with ttnn.manage_config("exact", True):
        gate.set()
        last.item()
    assert seen == [False, False, True, True, False, False]


def test_a_later_block_without_compute_leaves_an_earlier_call_alone(x, gate, on_worker):
    square = on_worker(x, lambda x: x * x)
    with ttnn.manage_config("compute", False):
        gate.set()
        ttnn.synchronize_device(x.device())
    assert square.item() == 9


@pytest.mark.parametrize("synchronous", [False, True])
def test_what_a_body_or_a_kernel_sets_ends_with_it(x, on_worker, synchronous):
    seen = []

    def change(value):
        seen.append(CONFIG.lenient)
        CONFIG.lenient = True
        with ttnn.manage_config("lenient", False):
            seen.append(CONFIG.lenient)
        seen.append(CONFIG.lenient)
        return value

    with ttnn.manage_config("synchronous", synchronous):
        on_worker(launch_op(change, [on_worker(x, change).reshape(1, 1)], x.spec), change).item()
    assert seen == [False, False, True] * 3 and not CONFIG.lenient and not CONFIG.synchronous


@pytest.mark.parametrize(("first_to_end", "between"), [(0, "second"), (1, "first")])
def test_overlapping_blocks_restore_the_setting_in_either_order(first_to_end, between):
    before = in_force.settings
    blocks = [ttnn.manage_config("report_name", name) for name in ("first", "second")]
    blocks[0].__enter__()
    (other := threading.Thread(target=blocks[1].__enter__)).start()
    other.join()
    blocks.pop(first_to_end).__exit__(None, None, None)
    assert CONFIG.report_name == between
    blocks.pop().__exit__(None, None, None)
    assert in_force.settings is before


def test_comparison_mode_covers_the_ops_of_a_body_that_was_called_under_it(x, gate, on_worker):
    @register_operation("ttnn.my.wrong", golden=lambda x: x + 1)
    def wrong(x: Tensor) -> Tensor:
        return launch_op(np.negative, [x], x.spec)

    on_worker(x, wrong)
    with ttnn.manage_config("enable_comparison_mode", True):
        on_worker(x, wrong)
    with pytest.warns(ComparisonWarning, match="ttnn.my.wrong") as caught:
        gate.set()
        ttnn.synchronize_device(x.device())
    assert len(caught) == 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda config: pickle.loads(pickle.dumps(config))])
def test_a_duplicate_has_the_settings_of_its_moment_and_is_independent(x, on_worker, duplicate):
    made = []
    with ttnn.manage_config("exact", True):
        made.append(duplicate(CONFIG))
        gate = threading.Event()
        y = on_worker(x, lambda x: (gate.wait(), made.append(duplicate(CONFIG)), x)[-1])
    gate.set()
    y.item()
    for each in made:
        each.lenient = True
        assert each.exact and each.lenient and type(each) is ttnn.Config
    assert len(made) == 2 and not CONFIG.exact and not CONFIG.lenient


def test_mock_patches_a_setting_and_restores_it():
    with mock.patch.object(ttnn.CONFIG, "exact", True), mock.patch.multiple(ttnn.CONFIG, lenient=True):
        assert in_force.settings.exact and in_force.settings.lenient
    assert not CONFIG.exact and not CONFIG.lenient
