from tests.names.coverage import COMMON, PAGE, TTNN_OPERATIONS, missing, missing_keywords, page


def test_at_least_350_of_ttnns_operations_exist():
    assert len(TTNN_OPERATIONS) - len(missing(TTNN_OPERATIONS)) >= 350


def test_every_commonly_used_name_exists():
    assert missing(row["name"] for row in COMMON) == []


def test_every_keyword_of_a_commonly_used_name_is_taken():
    assert missing_keywords(COMMON) == []


def test_the_op_reference_is_fresh():
    is_fresh = PAGE.read_text("utf-8") == page()
    assert is_fresh, "Run `python -m tests.names.coverage`."
