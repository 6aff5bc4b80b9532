import re
from pathlib import Path


def test_each_example_in_the_manual_prints_what_is_shown_under_it(capsys):
    page, names = (Path(__file__).parents[2] / "docs" / "graphs.md").read_text(encoding="utf-8"), {}
    examples = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)
    assert examples
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
