import importlib
import os
import re
from pathlib import Path

import pytest

from opreg import ops, ttnn
from opreg.decorators import registry
from opreg.launch import kernels
from opreg.testing import check_operation
from opreg.testing.operations import SKIPPABLE
from tests.samples import Maker, all_samples

SAMPLES = all_samples()

pytestmark = pytest.mark.filterwarnings("ignore:the card (needs two or more devices|sends to another device)")


def test_every_built_in_op_has_samples():
    built_in = {op.name for op in ttnn.query_registered_operations() if registry.origins[op.name].is_built_in}
    assert sorted(name for name in built_in if not SAMPLES.get(name)) == []


def test_every_built_in_op_is_exported_under_its_name():
    def is_exported(name):
        *path, last = name.split(".")
        return last in vars(importlib.import_module(".".join(["opreg", *path])))

    assert [name for name in SAMPLES if name.startswith("ttnn.") and not is_exported(name)] == []


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_op_passes_check_operation(name, device):
    """Only an op's first sample gets the slow checks, unless `OPREG_TEST_CHECK_ALL` is set."""
    for place, sample in enumerate(SAMPLES[name]):
        args, kwargs = sample(Maker(device))
        slow = SKIPPABLE if place and not os.environ.get("OPREG_TEST_CHECK_ALL") else ()
        check_operation(registry.find(name), *args, **{"check_skip": slow} | kwargs)


@pytest.mark.parametrize("device_params", [{"l1_small_size": 16384}], indirect=True, ids=[""])
@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_op_declares_its_writes_and_launches_cached_plans_that_name_their_work(name, device, monkeypatch):
    plans = []
    monkeypatch.setattr(kernels, "watchers", [lambda plan, call: plans.append(plan)])

    def launched(sample):
        args, kwargs = sample(Maker(device))
        ttnn.synchronize_device(device)
        plans.clear()
        registry.find(name)(*args, **{key: each for key, each in kwargs.items() if not key.startswith("check_")})
        ttnn.synchronize_device(device)
        return plans.copy()

    assert registry.find(name).writes is not None, "register it with writes=, which is () if it writes nothing"
    for sample in SAMPLES[name]:
        first = launched(sample)
        assert all(plan.steps for plan in first), "give each Plan its kind of work, and use launch_plan"
        assert launched(sample) == first, "make each Plan in a cached_rule, from specs and options alone"


def test_no_built_in_op_launches_without_a_plan():
    sources = Path(ops.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"\blaunch_op\(", path.read_text("utf-8"))] == []
