"""Input that could be read two ways is refused, and its near neighbours are not."""

import numpy as np
import pytest

from rulkit.data import Folder
from rulkit.errors import InputError

NOISE = np.random.default_rng(0).normal(size=512)


def write(folder, stems, columns=(NOISE,), header=""):
    folder.mkdir()
    for stem in stems:
        np.savetxt(
            folder / f"{stem}.csv",
            np.column_stack(columns),
            "%.4f",
            ",",
            header=header,
            comments="",
        )


@pytest.mark.parametrize(
    ("name", "cell"), [("Failed (yes/no)", "no"), ("has_failed", "0"), ("Ausgefallen", "nein")]
)
def test_a_verdict_under_another_name_in_runs_csv(tmp_path, name, cell):
    write(tmp_path / "a", [1, 2])
    (tmp_path / "runs.csv").write_text(f"bearing,{name}\na,{cell}\n")
    assert not Folder(tmp_path, interval_s=1, failed="all").open("a").bearing.failed


@pytest.mark.parametrize(
    "stems", [["1040", "1050", "1100", "1110"], ["0330", "0331", "0401", "0402"]]
)
def test_numbers_that_may_be_times(tmp_path, stems):
    write(tmp_path / "a", stems)
    write(tmp_path / "b", [1098, 1099, 1100, 1150])
    with pytest.raises(InputError, match="may be a count or a time"):
        Folder(tmp_path, interval_s=1).open("a")
    assert Folder(tmp_path, interval_s=1).open("b").age_s[-1] == 1150


@pytest.mark.parametrize("header", ["", "Relative Time (s),a", "X_Value,a", "time,a"])
def test_any_time_column_checks_the_sample_rate(tmp_path, header):
    write(tmp_path / "a", [1, 2], (np.arange(512) / 12800, NOISE), header)
    assert Folder(tmp_path, 12800, 1).open("a").read([0]).shape == (1, 1, 512)
    with pytest.raises(InputError, match=r"sample rate is 128\d\d"):
        Folder(tmp_path, 25600, 1).open("a").read([0])
