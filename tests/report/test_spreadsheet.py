import math

import pytest

from rulkit.report.spreadsheet import write_columns, write_rows


@pytest.mark.parametrize("text", ["a,b", 'say "hi"', "two\nlines", "cr\rhere", "x;=1", " ä ", ""])
def test_text_and_numbers_come_back_as_written(text, tmp_path, read_csv):
    part = {text or "name": [text, None], "value": [0.1 + 0.2, math.nan], "count": [-3, 0]}
    write_columns(tmp_path / "a.csv", [part, {name: [] for name in part}, part])
    rows = [list(row.values()) for row in read_csv(tmp_path / "a.csv")]
    assert rows == 2 * [[text, "0.30000000000000004", "-3"], ["", "", "0"]]


def test_no_name_runs_as_a_formula_or_fails_to_encode(tmp_path, read_csv):
    write_rows(tmp_path / "a.csv", [{"=a": "@b"}, {"=a": "-1+2", "c": "\udcff"}])
    assert read_csv(tmp_path / "a.csv") == [
        {"'=a": "'@b", "c": ""},
        {"'=a": "'-1+2", "c": r"\udcff"},
    ]
