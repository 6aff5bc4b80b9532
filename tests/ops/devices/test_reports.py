import csv

from opreg import ttnn
from opreg.ops.devices import reports


def test_device_info_leaves_the_small_region_out_of_a_bank():
    device = ttnn.open_device(device_id=0, l1_small_size=1024)
    info = reports.get_device_info(device)
    ttnn.close_device(device)
    assert (info.l1_bank_size, info.cb_limit, info.total_l1_memory) == (1_394_368, 1_395_392, 95_944_704)


def test_memory_reports_log_only_while_they_are_enabled(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reports.EnableMemoryReports()
    tensor = ttnn.ones([32, 32], layout=ttnn.TILE_LAYOUT, device=device)
    reports.DisableMemoryReports()
    ttnn.deallocate(tensor)
    with open("generated/reports/program_memory_usage_summary.csv") as file:
        assert [(row["op"], row["size"]) for row in csv.DictReader(file)] == [("ttnn.ones", "2048")]
