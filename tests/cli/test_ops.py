import pytest

from opreg import Tensor, register_operation_with_auto_launch_op
from opreg.cli import main


def test_an_op_is_listed_with_its_signature_and_contract(capsys):
    @register_operation_with_auto_launch_op("ttnn.my.op", create_async_output_tensors=lambda x, *, n: [], pure=True)
    def op(x: Tensor, *, n: "int" = 2) -> list[Tensor | None]: ...

    assert main(["ops", "my.*"]) == 0
    assert capsys.readouterr().out == (
        "ttnn.my.op(x: Tensor, *, n: int = 2) -> list[Tensor | None]\n"
        "    auto-launched with a hook, returns list[Tensor | None], pure\n"
    )


@pytest.mark.parametrize("pattern", [[], ["multipl"], ["ttnn.mul"], ["*ply"], ["mu?"]])
def test_a_pattern_is_a_part_or_a_glob_of_a_name_or_an_alias(capsys, pattern):
    assert main(["ops", *pattern]) == 0
    out = capsys.readouterr().out
    assert "ttnn.multiply(" in out and ("ttnn.relu(" in out) == (not pattern)


def test_no_match_and_no_module_are_failures(capsys, monkeypatch):
    monkeypatch.syspath_prepend("")
    assert main(["ops", "nothing_like_it"]) == 1
    with pytest.raises(SystemExit):
        main(["ops", "--import", "no_such_module"])
    assert "there is no module 'no_such_module'" in capsys.readouterr().err
