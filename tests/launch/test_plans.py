import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opreg import (
    ArgumentTypeError,
    ContractError,
    MeshKernel,
    OpError,
    Plan,
    Run,
    Tensor,
    cached_rule,
    launch_op,
    launch_plan,
    register_operation,
    ttnn,
)
from opreg.device import admission


def test_a_plan_is_launched_on_any_inputs_and_rounds_its_result(kit):
    plan = Plan(kit.full(0).spec, np.divide, "map")
    assert kit.value(launch_plan(plan, [kit.full(1), kit.full(3)])) == 0.333984375
    assert kit.value(launch_plan(plan, [kit.full(6), kit.full(3)])) == 2


def test_a_kind_of_work_stands_for_one_step(kit):
    spec, halo = kit.full(0).spec, Run("move", "halo")
    with pytest.raises(ContractError, match="config must be hashable, got list"):
        Run("map", config=[1])
    assert Plan(spec, np.abs, "map").steps == (Run("map"),)
    assert Plan(spec, np.abs, halo).steps == (halo,)
    assert Plan(spec, np.abs, [halo, "product"]).steps == (halo, Run("product"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda spec: Plan(spec, np.abs, "mapping"), "a kind of work is one of 'map', .* got 'mapping'"),
        (lambda spec: Plan([32, 32], np.abs), "takes a TensorSpec"),
        (lambda spec: Plan(None, np.abs), "takes a TensorSpec"),
        (lambda spec: Plan(spec, 3), "as its kernel, got int"),
        (lambda spec: Plan([spec, spec], None), "as its kernel, got None"),
        (lambda spec: launch_plan(Plan(spec, np.abs), [], args=0), "takes args as a list, got int"),
        (lambda spec: launch_plan(np.abs, []), "takes a Plan, got numpy.ufunc"),
        (lambda spec: launch_plan(Plan(spec, None), []), "a view of its first input"),
    ],
)
def test_a_malformed_plan_is_refused(kit, make, message):
    with pytest.raises(ContractError, match=message):
        make(kit.full(0).spec)


def test_outputs_come_in_the_form_of_the_specs_as_they_were_when_the_plan_was_made(kit):
    x = kit.full(2)
    specs = [x.spec, None, x.spec]
    plan = Plan(specs, lambda a: (a + 1, None, -a), "map")
    specs.clear()
    first, absent, last = result = launch_plan(plan, [x])
    assert (type(result), kit.value(first), absent, kit.value(last)) == (list, 3, None, -2)


def test_args_come_before_the_arrays(kit):
    x = kit.full(2)
    plan = Plan(x.spec, lambda scale, shift, a: scale * a + shift, "map")
    kit.hold()
    results = [launch_plan(plan, [x], args=[scale, 1]) for scale in (3, 4)]
    kit.gate.set()
    assert [kit.value(each) for each in results] == [7, 9]


@given(present=st.lists(st.booleans(), max_size=4), in_place=st.booleans(), across=st.booleans())
def test_an_absent_input_reaches_the_kernel_as_none(kit, present, in_place, across):
    x, seen = kit.full(0), []
    inputs = [kit.full(place) if flag else None for place, flag in enumerate(present)]

    def kernel(*arrays):
        seen.extend(a if a is None else np.max(list(a.values()) if across else a) for a in arrays[:-1])
        return arrays[-1]

    result = launch_op(MeshKernel(kernel) if across else kernel, [*inputs, x], x.spec, out=x if in_place else None)
    assert kit.value(result) == 0
    assert seen == [place if flag else None for place, flag in enumerate(present)]


def test_a_launch_whose_inputs_are_all_absent_is_refused(kit):
    with pytest.raises(ArgumentTypeError, match="got None"):
        launch_op(np.abs, [None], kit.full(0).spec)


def test_a_plan_with_no_kernel_is_a_view_or_a_copy_into_out(kit):
    x, out = kit.full(5, (64, 32)), kit.full(0, (2, 32, 32))
    plan = Plan(out.spec, None)
    assert launch_plan(plan, [x]).buffer_address() == x.buffer_address()
    assert launch_plan(plan, [x], out=out) is out and kit.value(out) == 5


def test_a_host_input_is_refused_wherever_it_stands(kit):
    x = kit.full(1)
    for inputs in ([x.cpu(), x], [x, x.cpu()]):
        with pytest.raises(OpError, match="is a host tensor"):
            launch_plan(Plan(x.spec, np.add, "map"), inputs)


def test_each_step_is_one_entry_of_the_program_cache(kit):
    @cached_rule
    def plan(spec, blocks):
        return Plan(spec, np.abs, [Run("move", "gather"), Run("map", config=blocks)])

    @register_operation("ttnn.my.blocked", writes=())
    def blocked(x: Tensor, blocks: int) -> Tensor:
        return launch_plan(plan(x.spec, blocks), [x])

    x, counts = kit.full(1), []
    for blocks in (1, 1, 2, 1):
        blocked(x, blocks)
        counts.append(kit.device.num_program_cache_entries())
    kit.device.clear_program_cache()
    blocked(x, 1)
    assert [*counts, kit.device.num_program_cache_entries()] == [2, 2, 3, 3, 2]


def test_a_matmul_keeps_its_division_over_cores(kit, monkeypatch):
    runs, x = [], kit.full(1, (64, 64))
    monkeypatch.setattr(admission, "watchers", [lambda ran: runs.append(ran.step.run)])
    config = ttnn.MatmulMultiCoreReuseProgramConfig(
        compute_with_storage_grid_size=(2, 1),
        in0_block_w=2,
        out_subblock_h=1,
        out_subblock_w=1,
        per_core_M=1,
        per_core_N=2,
    )
    assert kit.value(ttnn.matmul(x, x, program_config=config)) == 64
    assert [(run.work, run.name) for run in runs] == [("product", "MatmulDeviceOperation")]
    assert "in0_block_w=2" in repr(runs[0].config)
