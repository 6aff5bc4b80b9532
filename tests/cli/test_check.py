import codecs
import textwrap

import pytest

from opreg.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    def check(**sources):
        for name, source in sources.items():
            data = source if isinstance(source, bytes) else textwrap.dedent(source).encode()
            (tmp_path / f"{name}.py").write_bytes(data)
        status, (out, err) = main(["check", "."]), capsys.readouterr()
        return status, out.splitlines()[:-1], err

    monkeypatch.chdir(tmp_path)
    return check


def test_missing_names_and_keywords_are_listed_with_their_lines_and_nothing_runs(check):
    source = """\
        import ttnn
        raise SystemExit("ran")
        ttnn.nope(ttnn.add(a, b, memory_config=ttnn.L1_MEMORY_CONFIG, queue_id=0, **more))
        ttnn.matmul(a, b,
                    speed=ttnn.DataType.FLOAT128)
        ttnn.CoreGrid(x=1, z=2).num_cores
        ttnn.CONFIG.nope = True
    """
    assert check(model=source)[:2] == (
        1,
        [
            "model.py:3: ttnn.nope is missing",
            "model.py:5: ttnn.DataType.FLOAT128 is missing",
            "model.py:5: ttnn.matmul has no keyword 'speed'",
            "model.py:6: ttnn.CoreGrid has no keyword 'z'",
            "model.py:7: ttnn.CONFIG.nope is missing",
        ],
    )


@pytest.mark.parametrize(
    ("source", "gap"),
    [
        ("import ttnn as t; t.nope", "ttnn.nope is missing"),
        ("from ttnn import nope", "ttnn.nope is missing"),
        ("import ttnn.nope", "ttnn.nope is missing"),
        ("import ttnn.device; ttnn.nope", "ttnn.nope is missing"),
        ("import ttnn.experimental as e; e.nope()", "ttnn.experimental.nope is missing"),
        ("from ttnn.device import nope", "ttnn.device.nope is missing"),
        ("from ttnn import relu as r; r(x, nope=1)", "ttnn.relu has no keyword 'nope'"),
        ("from ttnn import *; relu(x, nope=1)", "ttnn.relu has no keyword 'nope'"),
        ("from opreg import ttnn; ttnn.nope", "ttnn.nope is missing"),
        ("ttnn = pytest.importorskip('ttnn'); ttnn.nope", "ttnn.nope is missing"),
        ("import ttnn; op = ttnn.relu; f = lambda x: op(x, nope=1)", "ttnn.relu has no keyword 'nope'"),
        ("def f(): import ttnn; return [ttnn.nope for _ in ()]", "ttnn.nope is missing"),
        ("try: import ttnn; ttnn.nope\nexcept ImportError: ttnn = None", "ttnn.nope is missing"),
        ("class A: ttnn = 1; f = lambda self: ttnn.nope\nimport ttnn", "ttnn.nope is missing"),
        ("import ttnn; getattr(ttnn, 'nope')", "ttnn.nope is missing"),
    ],
)
def test_aliases_are_followed(check, source, gap):
    assert check(model=source)[:2] == (1, [f"model.py:1: {gap}"])


def test_what_only_looks_like_ttnn_or_is_the_codes_own_is_not_reported(check):
    model = """\
        import ttnn, ttnn as t, ttnn_extras
        from . import ttnn as local
        def f(t): return t.nope, local.nope, ttnn_extras.nope, self.ttnn.nope, "ttnn.nope"  # ttnn.nope
        ttnn.acme.op(x, any=1), ttnn.patched(), getattr(ttnn, "nope", None)
    """
    ops = "import ttnn\nttnn.patched = print\n@register_operation('ttnn.acme.op')\ndef op(): ..."
    assert check(model=model, ops=ops) == (0, [], "")


def test_a_file_is_read_as_python_reads_it_and_a_broken_one_does_not_stop_the_rest(check):
    text = "import ttnn  # é\r\nttnn.nope\r\n"
    status, lines, errors = check(
        a=b"\n\ndef (", b=b"\0", c=codecs.BOM_UTF8 + text.encode(), d=f"# coding: latin-1\n{text}".encode("latin-1")
    )
    assert (status, lines) == (1, ["c.py:2: ttnn.nope is missing", "d.py:3: ttnn.nope is missing"])
    assert "a.py:3: not checked" in errors and "b.py:1: not checked" in errors


def test_an_unreadable_file_is_not_a_pass(check):
    assert check(model="def (")[0] == 2


def test_virtual_environments_are_passed_over(check, tmp_path):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "pyvenv.cfg").touch()
    assert check(**{"env/library": "from ttnn import nope"})[0] == 0


def test_a_path_that_does_not_exist_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["check", "no/such/folder"])
    assert "there is no file or folder" in capsys.readouterr().err
