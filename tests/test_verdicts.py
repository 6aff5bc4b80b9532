import dataclasses
import sys
import warnings

import numpy as np
import pytest

import opreg
from opreg import CardLimitError, CardLimitWarning, OpError, cached_rule, card_limit, card_warning, ttnn, verdicts


@dataclasses.dataclass(frozen=True)
class Options:
    scale: float


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: [[x]], lambda x: {"a": x}, Options])
def test_a_rule_tells_apart_numbers_that_are_only_equal(wrap):
    calls = []
    rule = cached_rule(lambda *args, **kwargs: calls.append(0) or repr((args, kwargs)))
    numbers = [0, 0.0, -0.0, False, np.float32(0), np.float32(-0.0), float("nan")]
    for value in [wrap(number) for number in numbers * 2]:
        assert (rule(value), rule(x=value)) == (repr(((value,), {})), repr(((), {"x": value})))
    assert len(calls) == 2 * len(numbers)


def test_a_rule_keeps_its_own_copy_of_a_list_or_a_config():
    rule, sizes, config = cached_rule(lambda *args: args), [1], ttnn.WormholeComputeKernelConfig()
    kept = rule(sizes, config)
    sizes.append(2)
    config.fp32_dest_acc_en = True
    assert (kept[0], kept[1].fp32_dest_acc_en) == ([1], False)
    assert rule(sizes, config) == ([1, 2], config)
    assert rule([1], ttnn.WormholeComputeKernelConfig()) is kept


def test_a_rule_runs_again_under_other_settings():
    rule = cached_rule(lambda: ttnn.CONFIG.arch)
    with ttnn.manage_config("arch", "blackhole"):
        assert rule() == "blackhole"
    assert rule() == "wormhole"


@pytest.mark.parametrize(("report", "lenient"), [(card_warning, False), (card_limit, True)])
def test_a_rule_warns_at_every_line_that_calls_it_even_through_another_rule(report, lenient):
    inner = cached_rule(lambda: report("odd"))
    outer = cached_rule(lambda size: (inner(), inner()))
    with warnings.catch_warnings(record=True) as caught, ttnn.manage_config("lenient", lenient):
        warnings.simplefilter("always")
        outer(1)
        outer(1)
        outer(2)
    assert [(each.category, str(each.message), each.filename) for each in caught] == [
        (CardLimitWarning, "odd", __file__)
    ] * 3
    assert len({each.lineno for each in caught}) == 3
    with ttnn.manage_config("strict_card", True), pytest.raises(CardLimitError, match="odd"):
        outer(1)


def test_a_refusal_is_not_remembered_and_leaves_later_warnings_working():
    @cached_rule
    def rule():
        raise OpError("no")

    for _ in range(2):
        with pytest.raises(OpError):
            rule()
    with pytest.warns(CardLimitWarning, match="odd"):
        card_warning("odd")


def test_a_rule_forgets_its_oldest_calls(monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_REMEMBERED", 8)
    rule = cached_rule(lambda number: [number])
    results = [rule(number) for number in range(9)]
    assert rule(8) is results[8] and rule(0) is not results[0]


def test_a_rule_gets_the_very_object_that_it_knows_by_identity_and_counts_its_calls():
    @dataclasses.dataclass(eq=False)
    class Layer:
        width: int

    rule, layer = cached_rule(lambda each: each), Layer(1)
    assert rule(layer) is layer and rule(layer) is layer
    assert rule.cache_info() == (1, 1, 1024, 1)


@pytest.mark.parametrize("synchronous", [False, True])
@pytest.mark.parametrize("hook_warns", [False, True])
def test_an_auto_launched_call_warns_once_and_the_worker_names_the_calling_line(device, hook_warns, synchronous):
    rule = cached_rule(lambda: card_warning("the card refuses this"))

    def hook(x: opreg.Tensor) -> opreg.Tensor:
        if hook_warns:
            rule()
        return opreg.pending()

    @opreg.register_operation_with_auto_launch_op("ttnn.my.warned", create_async_output_tensors=hook)
    def warned(x: opreg.Tensor) -> opreg.Tensor:
        rule()
        return x

    x = ttnn.ones((1, 1), ttnn.float32, device=device)
    with ttnn.manage_config("synchronous", synchronous), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            _, line = warned(x).item(), sys._getframe().f_lineno
    line = hook.__code__.co_firstlineno + 2 if hook_warns else line
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)] * 2


def test_a_line_is_warned_once_of_each_problem_whatever_its_figures():
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("default")
        for message in ("1,024 bytes do not fit", "2,048 bytes do not fit", "the block is too wide"):
            card_warning(message)
    assert [str(each.message) for each in warned] == ["1,024 bytes do not fit", "the block is too wide"]
