"""A folder is described once, the user can correct that, and reading follows it."""

import numpy as np
import pandas as pd
import pytest

from rulkit.core import SPEED, Channel
from rulkit.data import Folder
from rulkit.data.description import Column, Description
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, extract

X = np.random.default_rng(0).normal(size=(3, 400)).round(3)
FRAME = pd.DataFrame(
    {"time": np.arange(400) / 2000, "de [g]": X[0], "aux": X[1], "RPM": 1480, "Temp (°C)": 61}
)


def write(root, frame=FRAME, name="fan", **options):
    (root / name).mkdir()
    for number in (1, 2, 3):
        frame.to_csv(root / name / f"{number}.csv", index=False, **options)


def table(root, **settings):
    return extract([Folder(root, **settings).open("fan")], FeatureSet("trend"), "cpu")[0]


def test_each_column_gets_a_role_and_a_reason(tmp_path, caplog):
    write(tmp_path, sep=";", decimal=",")
    found = Folder(tmp_path, interval_s=60).describe()
    assert found.waveform == "columns"
    roles = [column.role for column in found.columns.values()]
    assert list(found.columns) == list(FRAME)
    assert roles == ["time", "vibration", "feature", "speed", "feature"]
    assert found.columns["de [g]"].reason == "its unit is g"
    result = table(tmp_path, interval_s=60)
    assert result.channels == (Channel("de", "g"),)
    assert set(result.ignored) == {"time", "aux", "Temp (°C)"}
    assert (result.roles[SPEED], result.roles["ch0_band5_rms"]) == ("speed", "vibration")
    assert result.units["ch0_band5_rms"] == "g"


def test_a_saved_description_changes_nothing_until_it_is_edited(tmp_path):
    write(tmp_path)
    source = Folder(tmp_path, interval_s=60)
    before, text = table(tmp_path, interval_s=60), source.describe().to_toml()
    (tmp_path / "rulkit.toml").write_text(text, "utf-8")
    after = table(tmp_path)
    assert (after.channels, after.ignored.keys()) == (before.channels, before.ignored.keys())
    np.testing.assert_array_equal(after.values, before.values)
    edited = text.replace('aux = { role = "feature"', 'aux = { role = "vibration", unit = "mm/s"')
    (tmp_path / "rulkit.toml").write_text(edited, "utf-8")
    assert source.open("fan").channels == (Channel("de", "g"), Channel("aux", "mm/s"))


def test_the_order_of_precedence(tmp_path):
    write(tmp_path, FRAME[["aux"]])
    remembered = Description(interval_s=1, sample_rate=1000, unit="g", scale=5, delimiter=".")
    (tmp_path / "rulkit.toml").write_text("interval_s = 2\nsample_rate = 2000\nscale = 2")
    (tmp_path / "runs.csv").write_text("bearing,sample_rate\nfan,4000\n")
    run = Folder(tmp_path, 3000, 3, remembered=remembered).open("fan")
    assert (run.bearing.sample_rate, run.age_s[0], run.channels[0].unit) == (4000, 3, "g")
    np.testing.assert_array_equal(run.read([0])[0, 0], np.float32(2 * X[1]))


def test_remembering_a_description_keeps_stored_rows_valid(tmp_path):
    write(tmp_path)
    first = Folder(tmp_path, interval_s=60)
    again = Folder(tmp_path, remembered=Description.from_toml(first.describe().to_toml()))
    assert again.open("fan").origin == first.open("fan").origin


def test_a_saved_description_does_not_hide_a_change_of_unit(tmp_path):
    (tmp_path / "fan").mkdir()
    texts = {
        unit: f"de\n{unit}\n" + "\n".join(map(str, gain * X[0])) + "\n"
        for unit, gain in [("g", 1), ("mg", 1000)]
    }
    (tmp_path / "fan/1.csv").write_text(texts["g"])
    (tmp_path / "rulkit.toml").write_text(Folder(tmp_path, interval_s=1).describe().to_toml())
    (tmp_path / "fan/2.csv").write_text(texts["mg"])
    np.testing.assert_allclose(Folder(tmp_path).open("fan").read([0, 1])[:, 0], X[[0, 0]], 1e-6)


def test_a_guess_on_which_bearings_differ_is_not_saved(tmp_path):
    write(tmp_path, FRAME[["time", "aux"]], header=False)
    write(tmp_path, FRAME[["de [g]", "aux"]], "pump", header=False, sep=";")
    found = Folder(tmp_path, interval_s=1).describe()
    assert found.columns == {"2": Column("vibration")}


@pytest.mark.parametrize(("header", "name"), [(False, "column_1"), (True, "ch1")])
def test_nameless_pulses_are_settled_by_the_description(tmp_path, header, name):
    pulses = (5 * (np.arange(400) % 80 < 8) - 0.7 + X[2] / 20).round(3)
    write(tmp_path, pd.DataFrame({"ch1": pulses, "ch2": X[0]}), header=header)
    with pytest.raises(InputError, match="may be a tachometer's pulses") as caught:
        table(tmp_path, interval_s=1)
    (tmp_path / "rulkit.toml").write_text(f"[columns]\n{caught.value.line}")
    found = table(tmp_path, interval_s=1, sample_rate=2000)
    assert (len(found.channels), found.operating[name].tolist()) == (1, [25] * 3)


def test_a_flag_can_be_inverted(tmp_path):
    write(tmp_path, FRAME[["de [g]"]].assign(halt=1))
    (tmp_path / "rulkit.toml").write_text('columns.halt = { role = "running", inverted = true }')
    assert table(tmp_path, interval_s=1).operating["running"].tolist() == [0] * 3


@pytest.mark.parametrize("place", [".", "fan"])
def test_records_and_outputs_in_the_folder_are_no_snapshots(tmp_path, place):
    write(tmp_path)
    for name in ("events.csv", "events_2025.csv", "fleet1.db", "fleet1.db-wal", "summary 1.csv"):
        (tmp_path / place / name).write_text("time,bearing,event\n2025-03-01,fan,repaired\n")
    source = Folder(tmp_path, interval_s=1)
    assert source.names() == ["fan"]
    assert (len((run := source.open("fan")).age_s), run.skipped) == (3, ())
