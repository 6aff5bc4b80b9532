from tests.names.coverage import COMMON, NEWER, PAGE, TTNN_OPERATIONS, incomplete, missing, missing_keywords, page


def test_every_op_of_ttnn_exists_with_its_newer_keywords_unless_it_runs_cpp():
    assert missing(TTNN_OPERATIONS) == incomplete(NEWER) == ["ttnn.generic_op", "ttnn.test_hang_device_operation"]


def test_every_commonly_used_name_exists():
    assert missing(row["name"] for row in COMMON) == []


def test_every_keyword_of_a_commonly_used_name_is_taken():
    assert missing_keywords(COMMON) == []


def test_the_op_reference_is_fresh():
    is_fresh = PAGE.read_text("utf-8") == page()
    assert is_fresh, "Run `python -m tests.names.coverage`."
