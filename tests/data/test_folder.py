import os

import numpy as np
import pytest

from rulkit.data import Folder
from rulkit.errors import InputError

X = np.random.default_rng(0).normal(size=(20, 4)).round(3)


def write(folder, names=("1.csv", "2.csv", "3.csv")):
    """Each file's first sample is its place in ``names``."""
    folder.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(names):
        np.savetxt(folder / name, np.r_[[[place] * 4], X], "%.3f", "\t")
    return folder


@pytest.mark.parametrize(
    ("stems", "settings", "ages"),
    [
        (["1", "2", "10"], {"interval_s": 60}, [60, 120, 600]),
        (["0", "1", "3"], {"interval_s": 60}, [60, 120, 240]),
        (["p2_9_ch1", "P2_10_CH1", "p2_12_ch1"], {"interval_s": 1}, [9, 10, 12]),
        (["20240301_0001", "20240301_0002", "20240301_0004"], {"interval_s": 5}, [5, 10, 20]),
        (["2024-03-01_9", "2024-03-01_10", "2024-03-01_12"], {"interval_s": 1}, [9, 10, 12]),
        (["20240229_235000", "20240301_000000", "20240301_010000"], {}, [1, 601, 4201]),
        (["p1_202402292350", "p1_202403010000"], {"interval_s": 60}, [60, 660]),
        (["2024-03-01T10-00-00.5Z", "2024-03-01T10-00-02.0Z"], {}, [1.0, 2.5]),
        (["2024-03-31T01-50+0100", "2024-03-31T03-00+0200"], {}, [1, 601]),
        (
            ["2024-03-01 11.50 AM", "2024-03-01 12.00 PM", "2024-03-01 1.00 PM"],
            {},
            [1, 601, 4201],
        ),
        (["1709287200", "1709287800"], {"interval_s": 7}, [7, 607]),
        (["1709287200000", "1709287800000"], {}, [1, 601]),
        (["31.01.2024", "01.02.2024"], {}, [1, 86401]),
        (["12-31-2023", "01-02-2024"], {}, [1, 172801]),
        (["01-02-2024", "02-02-2024"], {"day_first": False}, [1, 1 + 31 * 86400]),
        (["29Feb24", "01Mar24"], {"time_format": "%d%b%y"}, [1, 86401]),
    ],
)
def test_order_and_age_come_from_the_names(tmp_path, stems, settings, ages):
    write(tmp_path / "pump", [f"{stem}.csv" for stem in stems])
    run = Folder(tmp_path, **settings).open("pump")
    assert run.age_s.tolist() == ages
    assert run.read(range(len(ages)))[:, 0, 0].tolist() == list(range(len(ages)))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["01-02-2024.csv", "02-02-2024.csv"], "01-02-2024 may start with the day or the month"),
        (["1.csv", "01.csv", "2.csv"], r"1\.csv: has the same time or number as .*01\.csv"),
        (["1.csv", "2.csv", "new_3.csv"], r"new_3\.csv: is not named like the others"),
        (["ch1_1.csv", "ch2_1.csv", "ch1_2.csv"], "more than one number changes"),
        (["240301_101500.csv", "240301_102500.csv"], "101500 may be a count or a time"),
        (["1.png"], "holds no snapshots"),
    ],
)
def test_unclear_names_are_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        Folder(write(tmp_path / "pump", names), interval_s=1).open("pump")


@pytest.mark.parametrize(
    ("names", "odd"),
    [
        (["1.csv", "2.csv"], "2 - Copy.csv"),
        (["1.csv", "2.csv"], "1 (2).csv"),
        (["2024-02-28.csv", "2024-02-29.csv"], "2024-02-30.csv"),
        (["1.csv", "2.csv", "3.csv"], "calibration 2024.csv"),
        (["1.csv", "2.csv", "3.csv"], "2024-03-01.csv"),
        (["2024-03-01.csv", "2024-03-02.csv", "2024-03-03.csv"], "1.csv"),
    ],
)
def test_an_odd_name_costs_only_its_file(tmp_path, names, odd):
    run = Folder(write(tmp_path / "pump", [*names, odd]), interval_s=1).open("pump")
    assert run.read(range(len(run.age_s)))[:, 0, 0].tolist() == list(range(len(names)))
    assert [odd in skipped.message for skipped in run.skipped] == [True]


def test_an_export_beside_its_original_is_settled_by_a_pattern(tmp_path):
    write(tmp_path / "pump", ["1.csv", "2.csv", "1.mat", "2.mat", "1.xlsx"])
    with pytest.raises(InputError, match=r"has the same time or number as .* pattern = "):
        Folder(tmp_path, interval_s=1).open("pump")
    assert Folder(tmp_path, interval_s=1, pattern="*.csv").open("pump").age_s.tolist() == [1, 2]


def test_two_rows_for_one_folder_need_their_dates(tmp_path):
    write(tmp_path / "a")
    (tmp_path / "runs.csv").write_text("bearing,folder\na,a\nb,a\n")
    with pytest.raises(InputError, match=r"line 3: this life overlaps that of .*line 2"):
        Folder(tmp_path, interval_s=1).open("b")


def test_numbered_files_need_an_interval(tmp_path):
    with pytest.raises(InputError, match=r"pump: its files are numbered, .* interval_s = "):
        Folder(write(tmp_path / "pump")).open("pump")


def test_stray_files_and_folders_are_passed_over(tmp_path):
    for name in ("pump10", "pump2"):
        write(tmp_path / name, ["1.csv", "2.CSV", "3.csv"])
    for stray in (".DS_Store", "._1.csv", "~$1.csv", "Thumbs.db", "readme.txt", "4.csv.part"):
        (tmp_path / "pump2" / stray).write_text("stray")
    for stray in ("pump2/temp_1.csv", "pump2/calibration 2024.txt", "pump2/1.png", "log 1.csv"):
        (tmp_path / stray).write_text("stray")
    write(tmp_path / "__MACOSX/pump2")
    write(tmp_path / "pump2/backup")
    source = Folder(tmp_path, interval_s=1)
    assert source.names() == ["pump2", "pump10"]
    assert source.open("pump2").age_s.tolist() == [1, 2, 3]
    assert Folder(tmp_path / "pump2").names() == ["pump2"]


def test_a_folder_without_snapshots_is_mentioned(tmp_path, caplog):
    write(tmp_path / "pump")
    write(tmp_path / "fan", ["1.png"])
    assert Folder(tmp_path).names() == ["pump"]
    assert "no snapshots in fan" in caplog.text


def test_a_pattern_picks_one_series(tmp_path):
    write(tmp_path / "pump", ["x_1.csv", "y_1.csv", "x_2.csv", "y_2.csv"])
    run = Folder(tmp_path, interval_s=1, pattern="Y_*").open("pump")
    assert run.read([0, 1])[:, 0, 0].tolist() == [1, 3]


def test_nested_bearings_of_one_name_are_told_apart(tmp_path):
    for name in ("north/pump", "south/pump", "south/fan [2]"):
        write(tmp_path / name)
    source = Folder(tmp_path, interval_s=1)
    assert source.names() == ["north/pump", "fan [2]", "south/pump"]
    assert len({source.open(name).origin for name in source.names()}) == 3


def test_the_ims_layout(tmp_path):
    names = ["2004.02.12.10.32.39", "2004.02.12.10.42.39", "2004.02.13.00.02.39"]
    write(tmp_path / "IMS/2nd_test", names)
    (tmp_path / "IMS/Runs.csv").write_text(
        "\ufeffTest rig\r\n\r\nBearing;Folder;Columns;Condition;Shaft RPM;Start;Failed;Notes\r\n"
        "b1;2nd_test;1;1,0;2000;12.02.2004 10:00:39;Yes;outer race\r\n;;;;;;;\r\n"
        "b2;.\\2ND_TEST;3-4;1;1999,5;;no;\r\n"
    )
    for root in (tmp_path, tmp_path / "IMS", tmp_path / "IMS/2nd_test"):
        source = Folder(root, sample_rate=20480, day_first=True, geometry=[16, 8.4, 71.5])
        assert source.names() == ["b1", "b2"]
        first, second = source.open("b1"), source.open("b2")
        assert first.age_s.tolist() == [1920, 2520, 50520]
        assert second.age_s.tolist() == [1, 601, 48601]
        assert (first.bearing.failed, second.bearing.failed) == (True, False)
        assert first.bearing.condition == second.bearing.condition == "1"
        assert (second.bearing.shaft_hz, second.bearing.geometry) == (
            1999.5 / 60,
            (16, 8.4, 71.5, 0),
        )
        assert first.origin != second.origin
        np.testing.assert_array_equal(second.read([1])[0, :, 1:], np.float32(X.T[2:]))


def test_a_start_may_be_a_file_number(tmp_path):
    write(tmp_path / "pump", ["500001.csv", "500003.csv"])
    (tmp_path / "runs.csv").write_text("bearing,start,interval_s\npump,500000,10\n")
    assert Folder(tmp_path, interval_s=99).open("pump").age_s.tolist() == [10, 30]


def test_conditions_and_speeds_as_typed(tmp_path):
    for name in "abc":
        write(tmp_path / name)
    rows = "a;HIGH;1 800\nb;high;1.800,0\nc;high;1800\n"
    (tmp_path / "runs.csv").write_text(f"bearing;condition;rpm\n{rows}")
    bearings = [Folder(tmp_path, interval_s=1).open(name).bearing for name in "abc"]
    assert {(bearing.condition, bearing.shaft_hz) for bearing in bearings} == {("high", 30)}


def test_a_bearing_that_runs_csv_omits_is_still_running(tmp_path, caplog):
    write(tmp_path / "old")
    write(tmp_path / "new")
    (tmp_path / "runs.csv").write_text("folder,failed\nold,yes\n")
    source = Folder(tmp_path, interval_s=1)
    assert [source.open(name).bearing.failed for name in source.names()] == [True, False]
    assert "still running: new" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,b,,,maybe", "line 3: failed is 'maybe'"),
        ("b,b,1.800,,no", "line 3: shaft_rpm is '1.800'"),
        ("b,b,,spring,no", "line 3: start is 'spring'"),
        ("b,b,,2024-03-03,no", "before the life's start"),
        ("b,gone,,,no", "gone: cannot be read"),
        ("b,b,,,no\nb,c,,,no", "two bearings are named b"),
    ],
)
def test_a_bad_row_stops_its_bearing_alone(tmp_path, row, message):
    for name in "ab":
        write(tmp_path / name, ["2024-03-01.csv", "2024-03-02.csv"])
    (tmp_path / "runs.csv").write_text(f"bearing,folder,shaft_rpm,start,failed\na,,,,1\n{row}\n")
    source = Folder(tmp_path)
    assert source.names()[:2] == ["a", "b"]
    assert source.open("a").bearing.failed
    with pytest.raises(InputError, match=message):
        source.open("b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bearing,faild\na,no\n", "'faild': is it failed"),
        ("bearing,speed\na,30\n", "speed has no unit"),
        ("bearing,columns\na,1,2\n", "line 2 has more than 2 cells"),
        ("condition\n1\n", "no name under a heading bearing or folder"),
    ],
)
def test_an_unclear_runs_csv_is_refused(tmp_path, text, message):
    write(tmp_path / "a")
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(InputError, match=rf"runs\.csv: .*{message}"):
        Folder(tmp_path).names()


def test_growth_changes_no_old_age_or_stamp_but_an_edit_does(tmp_path):
    folder = write(tmp_path / "pump", ["2024-03-01.csv", "2024-03-02.csv"])
    before = Folder(tmp_path).open("pump")
    write(folder, ["2024-03-09.csv", "2024-03-16.csv", "2024-03-23.csv"])
    after = Folder(folder).open("pump")
    assert (after.origin, after.stamps[:2]) == (before.origin, before.stamps)
    assert after.age_s[:2].tolist() == before.age_s.tolist()
    os.utime(folder / "2024-03-02.csv", (1, 1))
    stamps = Folder(folder).open("pump").stamps
    assert [i for i in range(5) if stamps[i] != after.stamps[i]] == [1]
    assert Folder(folder, scale=2).open("pump").origin != after.origin


@pytest.mark.parametrize(
    "setting",
    [{"sample_rate": "25.6k"}, {"decimal": "x"}, {"day_first": "no"}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))}"):
        Folder(".", **setting)


@pytest.mark.parametrize("geometry", [[8, 35, 8], ["eight", 8, 35], [8, 8]])
def test_a_bad_geometry_is_named(tmp_path, geometry):
    write(tmp_path / "pump", ["2024-03-09.csv", "2024-03-16.csv"])
    with pytest.raises(InputError, match="geometry is"):
        Folder(tmp_path, geometry=geometry).open("pump")
