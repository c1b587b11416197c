"""``rulkit inspect``, and the description that it saves."""

import re

import numpy as np
import pytest

from rulkit import inspect, predict
from rulkit.data import Table

TRENDS = "time,Pump 1 RMS [mm/s],Pump 2 RMS [mm/s],Staub,battery\n" + "".join(
    f"2025-03-{day:02} 08:00,2.{day},3.{day},0.5,90\n" for day in range(1, 11)
)


@pytest.fixture
def trends(tmp_path):
    (path := tmp_path / "plant.csv").write_text(TRENDS)
    return path


def test_it_prints_the_bearings_and_the_columns_and_writes_nothing(trends, capsys):
    inspect.main([str(trends)])
    shown = re.sub(" +", " ", capsys.readouterr().out)
    assert "Pump 2 Pump 2 10 2025-03-01 08:00 2025-03-10 08:00 24.0 h rms" in shown
    assert "Pump 1 RMS [mm/s] vibration mm/s Pump 1 its unit is mm/s" in shown
    assert "battery ignore it is" in shown
    assert list(trends.parent.iterdir()) == [trends]


def test_predict_follows_an_edit_of_the_saved_description(trends, tmp_path):
    inspect.main([str(trends), "--write"])
    saved = tmp_path / "plant.rulkit.toml"
    assert "# its unit is mm/s" in saved.read_text("utf-8")
    assert "failed" not in saved.read_text("utf-8")
    saved.write_text(
        saved.read_text("utf-8").replace('bearing = "Pump 2"', 'bearing = "Spare"'), "utf-8"
    )
    with pytest.raises(SystemExit, match="0"):
        predict.main([str(trends), "--summary", str(summary := tmp_path / "out/fleet.csv")])
    assert "Spare" in summary.read_text("utf-8")


@pytest.mark.parametrize(
    "own",
    [
        "# Mine\n",
        '[columns]\nStaub = { role = "ignore" } # Mine\n',
        'columns.Staub.role = "ignore" # Mine\n',
    ],
)
def test_writing_again_keeps_the_users_lines(trends, tmp_path, own):
    (saved := tmp_path / "plant.rulkit.toml").write_text(own)
    before = Table(trends).describe()
    inspect.main([str(trends), "--write"])
    assert own.splitlines()[-1] in saved.read_text("utf-8")
    assert "Pump 1 RMS" in saved.read_text("utf-8")
    assert Table(trends).describe() == before


def test_a_bearing_that_cannot_be_read_stops_no_other(tmp_path, capsys):
    (tmp_path / "fan.csv").write_text("age_h,rms\n1,2\n")
    (tmp_path / "pump.csv").write_text("time,rms\n01/02/2025,2\n")
    with pytest.raises(SystemExit, match=r"pump: .*time\.day_first = true"):
        inspect.main([str(tmp_path)])
    assert re.search(r"fan +1 +age 1\.0 h", capsys.readouterr().out)


def test_a_folder_of_snapshots_needs_its_options_only_once(tmp_path, capsys):
    (tmp_path / "fan").mkdir()
    for number in (1, 2, 3):
        samples = np.random.default_rng(number).normal(size=256)
        np.savetxt(tmp_path / f"fan/{number}.csv", samples, "%.3f", header="front [g]", comments="")
    inspect.main([str(tmp_path), "--interval-s", "60", "--sample-rate", "2000", "--write"])
    capsys.readouterr()
    inspect.main([str(tmp_path)])
    assert re.search(r"fan +3 .* 1\.0 min +front at 2,000 Hz", capsys.readouterr().out)


def test_writing_again_saves_a_new_option(trends, tmp_path):
    for seconds in ("60", "600"):
        inspect.main([str(trends), "--write", "--interval-s", seconds])
    assert Table(trends).describe().interval_s == 600


def test_a_description_can_be_begun_away_from_the_data(trends, tmp_path):
    inspect.main([str(trends), "--write", "--description", str(path := tmp_path / "mine.toml")])
    assert sorted(tmp_path.iterdir()) == [path, trends]
    assert Table(trends, description=path).describe() == Table(trends).describe()


def test_a_mistyped_heading_is_pointed_out(trends, tmp_path, capsys):
    (tmp_path / "plant.rulkit.toml").write_text('columns.Stuab = { role = "ignore" }')
    inspect.main([str(trends)])
    assert re.findall(r"(?m)^(\w+) .*no heading is spelt", capsys.readouterr().out) == ["Stuab"]
