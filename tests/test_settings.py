import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from opreg import CardLimitError, CardLimitWarning, OpError, ttnn
from opreg.config import CONFIG
from opreg.decorators.operation import active_observers
from opreg.verdicts import card_warning
from tests.processes import python, script


@pytest.fixture(autouse=True)
def restored():
    saved = ttnn.Config(ttnn.CONFIG)
    yield
    ttnn.CONFIG = saved
    assert active_observers() == []


def test_a_copy_of_the_settings_takes_effect_only_once_it_is_assigned():
    copy = ttnn.Config(ttnn.CONFIG)
    copy.enable_comparison_mode = copy.strict_card = True
    with pytest.warns(CardLimitWarning, match="^odd$") as caught:
        card_warning("odd")
    assert (caught[0].filename, active_observers()) == (__file__, [])
    ttnn.CONFIG = copy
    assert ttnn.CONFIG is CONFIG and len(active_observers()) == 1
    with pytest.raises(CardLimitError, match=r"^odd$"):
        card_warning("odd")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_load_from_a_file_however_an_editor_saved_it(tmp_path, encoding):
    text = json.dumps({"enable_model_cache": 1, "cache_path": "café", "later": 1, "report_path": None}, indent=1)
    (tmp_path / "config.json").write_text(text, encoding, newline="\r\n")
    with pytest.warns(UserWarning, match="no setting 'later'"):
        ttnn.load_config_from_json_file(tmp_path / "config.json")
    assert CONFIG.enable_model_cache is True and CONFIG.cache_path == Path("café")


@pytest.mark.parametrize("wrong", [{"nothing": 1}, {"lenient": "false"}, {"comparison_mode_pcc": "high"}])
def test_a_wrong_setting_changes_nothing(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ttnn.load_config_from_dictionary({"exact": True} | wrong)
    assert not CONFIG.exact


def test_the_environment_names_a_file_and_overrides_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TTNN_CONFIG_PATH", str(path := tmp_path / "new" / "config.json"))
    monkeypatch.setenv("TTNN_CONFIG_OVERRIDES", '{"report_name": "My run: 1"}')
    program = "from opreg import ttnn; print(ttnn.CONFIG.report_path.name[:9], ttnn.CONFIG.enable_model_cache)"
    assert python("-c", program).stdout == "my_run_1_ False\n"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"enable_model_cache": True, "report_name": "other"}))
    assert python("-c", program).stdout == "my_run_1_ True\n"


def test_the_log_holds_each_call_with_its_tensors_buffers_and_errors(device, tmp_path):
    settings = dict.fromkeys(["enable_logging", "enable_detailed_buffer_report", "enable_detailed_tensor_report"], True)
    ttnn.load_config_from_dictionary(settings | {"report_name": "it's", "root_report_path": str(tmp_path)})
    x = ttnn.from_torch(np.ones((32, 64)), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    y = ttnn.add(x, 2, memory_config=ttnn.L1_MEMORY_CONFIG)
    ttnn.deallocate(x)
    with pytest.raises(OpError):
        ttnn.exp(x)
    CONFIG.enable_logging, database = False, ttnn.database
    database.SQLITE_CONNECTION.close()
    database.SQLITE_CONNECTION = None

    with closing(sqlite3.connect(CONFIG.report_path / database.SQLITE_DB_PATH)) as log:

        def rows(kind, table):
            return [kind(*row) for row in log.execute(f"SELECT * FROM {table}")]

        calls = [each.name for each in rows(database.Operation, "operations")]
        assert calls == ["ttnn.from_torch", "ttnn.add", "ttnn.deallocate", "ttnn.exp"]
        assert rows(database.OutputTensor, "output_tensors") == [(1, 0, x.tensor_id), (2, 0, y.tensor_id)]
        assert [each.address for each in rows(database.Tensor, "tensors")] == [32, y.buffer_address()]
        assert [each.operation_id for each in rows(database.Buffer, "buffers")] == [1, 2, 2, 3, 4]
        assert [each.page_index for each in rows(database.BufferPage, "buffer_pages")] == [0, 1] * 3
        assert [each[:3] for each in rows(database.ErrorRecord, "errors")] == [(4, "ttnn.exp", "RuntimeError")]
    assert ttnn.load_tensor(CONFIG.report_path / "tensors" / f"{y.tensor_id}.tensorbin").to_list() == [[3] * 64] * 32


def test_options_win_over_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TTNN_CONFIG_OVERRIDES", '{"arch": "wormhole", "enable_comparison_mode": false, "exact": true}')
    path = script(tmp_path, "from ttnn import CONFIG as c; print(c.arch, c.enable_comparison_mode, c.exact)")
    assert python("-m", "opreg", "run", "--arch=blackhole", "--compare", path).stdout == "blackhole True True\n"
