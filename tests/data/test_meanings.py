"""Snapshots are read by what their names, units, rates and times mean."""

import numpy as np
import pandas as pd
import pytest

import rulkit
from rulkit.core import SPEED, Channel
from rulkit.data import Folder
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, cut_at_20g, extract
from rulkit.methods import Clock
from rulkit.serving.model import Model

RATE = 2000
TIME = np.arange(400) / RATE
FRONT = (0.4 * np.sin(2 * np.pi * 310 * TIME)).round(4)
REAR = (0.1 * np.sin(2 * np.pi * 170 * TIME)).round(4)
RPM = 1480 + np.arange(400) % 7


def text(header, *columns):
    return header + "\n" + "".join(",".join(map(str, r)) + "\n" for r in zip(*columns, strict=True))


PLAIN = text("front,rear", FRONT, REAR)


def write(root, contents, name="fan", stems=None):
    (root / name).mkdir(exist_ok=True)
    for stem, content in zip(stems or range(1, len(contents) + 1), contents, strict=True):
        (root / name / f"{stem}.csv").write_text(content, "utf-8")


def tables(root, **settings):
    source = Folder(root, **{"sample_rate": RATE, "interval_s": 60} | settings)
    return extract([source.open(name) for name in source.names()], FeatureSet("time"), "cpu")


def table(root, contents, **settings):
    write(root, contents)
    return tables(root, **settings)[0]


def levels(found):
    return pytest.approx(found.signal["std"].numpy(), rel=1e-3)


def messages(found):
    return "\n".join(skipped.message for skipped in found.skipped)


@pytest.mark.parametrize(
    "header", ["front [m/s2]", "Front (M/S^2)", "front_ms2", "front\nm/s²", "Unit: m/s2\nfront"]
)
def test_a_unit_that_changes_is_converted(tmp_path, header):
    found = table(tmp_path, [text("front [g]", FRONT)] * 2 + [text(header, FRONT * 9.80665)])
    assert np.full((3, 1), 0.2828) == levels(found)
    assert found.channels == (Channel("front", "g"),)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (text("gearbox,rear", 5 * FRONT, REAR), "has the channels gearbox, rear, but"),
        (text("front [mm/s],rear [g]", FRONT, REAR), "has front in mm/s, but"),
        (text("t,front,rear", 4 * TIME, FRONT, REAR), "500 Hz, but 2000 Hz"),
        ("Sample rate: 0.5 kHz\n" + PLAIN, "500 Hz, but 2000 Hz"),
        (text("front,rear", FRONT[:300], REAR[:300]), "300 samples, not the usual 400"),
        (PLAIN[:-20], "cut short"),
        ("", "is empty"),
        ("\0" * 500, "not text"),
    ],
)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_an_odd_file_costs_only_itself(tmp_path, odd, message, place):
    contents = [text("front [g],rear [g]", FRONT, REAR)] * 4
    contents[place] = odd
    found = table(tmp_path, contents, failed="all")
    assert found.age_s.tolist() == [60 * (i + 1) for i in range(4) if i != place]
    assert np.array([[0.2828, 0.0707]] * 3) == levels(found)
    ((note, count, age_s),) = found.skipped
    assert f"{place + 1}.csv" in note
    assert message in note
    assert (count, age_s, found.end_s) == (1, 60 * (place + 1), 240)


def test_units_that_are_stated_late_need_that_of_the_earlier_files(tmp_path):
    later = [text("front [g]", FRONT), text("front [m/s2]", FRONT * 9.80665)]
    found = table(tmp_path, [text("front", FRONT)] * 5 + later)
    assert (len(found), 'unit = "g"' in messages(found)) == (5, True)
    assert np.full((7, 1), 0.2828) == levels(tables(tmp_path, unit="g")[0])


def test_trial_recordings_at_the_start_do_not_define_a_bearing(tmp_path):
    found = table(tmp_path, [text("front,rear", FRONT[:100], REAR[:100])] * 3 + [PLAIN] * 6)
    assert found.signal["length"][:, 0].tolist() == [400] * 6


def test_many_broken_files_at_the_start_do_not_stop_a_bearing(tmp_path):
    assert len(table(tmp_path, ["x\n"] * 12 + [PLAIN] * 8)) == 8


@pytest.mark.parametrize("rate", [RATE, None])
@pytest.mark.parametrize(
    "written",
    [
        lambda slow: text("time,front", slow * TIME, FRONT),
        lambda slow: text("Time (ms),front", 1000 * slow * TIME, FRONT),
        lambda slow: text("when,front", pd.to_datetime(slow * TIME, unit="s").map(stamp), FRONT),
        lambda slow: text(f"Pump 3\nFs = {RATE // slow} Hz\nfront", FRONT),
        lambda slow: text(f"dt,{slow / RATE}\nfront,rear", FRONT, REAR),
    ],
)
def test_the_rate_of_every_file_is_checked(tmp_path, written, rate):
    found = table(tmp_path, [written(1)] * 3 + [written(4), written(1)], sample_rate=rate)
    assert (len(found), found.bearing.sample_rate) == (4, pytest.approx(RATE))
    assert "4.csv" in messages(found)
    assert "500 Hz, but 2000 Hz" in messages(found)


def stamp(moment):
    return moment.strftime("%Y-%m-%d %H:%M:%S.%f")


def test_a_rate_that_every_file_contradicts_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"1\.csv: .* 500 Hz, but 2000 Hz"):
        table(tmp_path, ["Sample rate: 500 Hz\n\n" + PLAIN] * 3)
    (typed := tmp_path / "typed").mkdir()
    pd.DataFrame({"time": pd.to_timedelta(4 * TIME, "s"), "x": FRONT}).to_parquet(typed / "1.pq")
    with pytest.raises(InputError, match=r"1\.pq: .* 500 Hz, but 2000 Hz"):
        tables(typed)


@pytest.mark.parametrize(
    ("header", "name", "value"),
    [
        ("time,speed,front\ns,1/min,g", SPEED, 1483),
        ("time,n [rpm],front", SPEED, 1483),
        ("time,shaft_hz,front", SPEED, 60 * 1483),
        ("time,tacho,front,comment", "tacho", 1483),
        ("time,Load [kN],front", "load", 1483),
        ("time,drive_hz,front", "drive_hz", 1483),
    ],
)
def test_speed_and_load_are_operating_data(tmp_path, header, name, value):
    found = table(tmp_path, [text(header, TIME, RPM, FRONT)] * 3)
    assert found.channel_labels == ["front"]
    assert np.full((3, 1), 0.2828) == levels(found)
    assert {k: v.tolist() for k, v in found.operating.items()} == {name: [value] * 3}


def test_operating_data_from_titles_pulses_and_the_users_choice(tmp_path):
    pulses = 5 * (TIME * 25 % 1 < 0.1)
    contents = [
        text(f"Speed: {rpm} rpm\nfront,valve,tacho", FRONT, FRONT * 0 + 40, pulses * bool(rpm))
        for rpm in (1500, 1500, 0)
    ]
    found = table(tmp_path, contents, operating=["Valve"])
    assert found.channel_labels == ["front"]
    assert found.operating[SPEED].tolist() == [1500, 1500, 0]
    assert found.operating["tacho"].tolist() == pytest.approx([25, 25, 0], rel=0.01)
    assert found.operating["valve"].tolist() == [40] * 3
    with pytest.raises(InputError, match="have no column vane"):
        tables(tmp_path, operating=["vane"])


@pytest.mark.parametrize(
    "other", ["GyroX", "gx (deg/s)", "Mag Z [uT]", "AngleX(°)", "roll", "Mic [Pa]", "total"]
)
def test_what_is_plainly_no_vibration_is_no_channel(tmp_path, other):
    third = np.hypot(FRONT, REAR).round(4) if other == "total" else FRONT
    found = table(tmp_path, [text(f"ax [g],ay [g],{other}", FRONT, REAR, third)])
    assert found.channel_labels == ["ax", "ay"]


@pytest.mark.parametrize("other", ["Mic", "acoustic", "Temp", "gyro_z", "magnitude"])
def test_other_sensors_are_no_channels_beside_unknown_ones(tmp_path, other):
    found = table(tmp_path, [text(f"ch1,ch2,{other}", FRONT, REAR, FRONT)])
    assert (found.channel_labels, list(found.ignored)) == (["ch1", "ch2"], [other])


@pytest.mark.parametrize("other", ["GyX", "hx", "Tmp", "Acoustic", "enc1", "Quaternions 0()"])
def test_other_sensors_without_units_are_no_channels(tmp_path, other):
    found = table(tmp_path, [text(f"AcX,AcY,{other}", FRONT, REAR, FRONT)])
    assert found.channel_labels == ["AcX", "AcY"]


@pytest.mark.parametrize(
    "signal",
    [
        np.clip(200 * FRONT, -8, 8),
        9.8 + 20 * FRONT,
        2048 + REAR + 900 * (RPM == 1480) * (TIME < 0.002),
    ],
    ids=["clipped", "with gravity", "one spike"],
)
def test_vibration_is_not_taken_for_pulses(tmp_path, signal):
    assert table(tmp_path, [text("a,b", signal, REAR)]).channel_labels == ["a", "b"]


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("RPM", {SPEED: 24.5}),
        ("shaft speed (Hz)", {SPEED: 1470}),
        ("load (kN)", {"load": 24.5}),
        ("temp", {}),
    ],
)
def test_a_gauge_that_rises_is_no_clock(tmp_path, heading, expected):
    found = table(
        tmp_path, [text(f"x,{heading}", FRONT, np.linspace(24, 25, 400))], sample_rate=None
    )
    assert {name: one.item() for name, one in found.operating.items()} == pytest.approx(expected)
    assert (found.channel_labels, found.bearing.sample_rate) == (["x"], None)


def test_unix_times_a_millisecond_apart_are_no_index(tmp_path):
    contents = [text("timestamp,x", 1_700_000_000_000 + np.arange(400), FRONT)]
    assert table(tmp_path, contents, sample_rate=None).bearing.sample_rate == 1000


def test_a_speed_that_the_first_file_lacks_is_read_from_the_others(tmp_path):
    found = table(tmp_path, [text("x,RPM", FRONT, [rpm] * 400) for rpm in ("", 1480, 1490)])
    assert found.operating[SPEED].nan_to_num(-1).tolist() == [-1, 1480, 1490]


def test_a_speed_in_the_first_row_above_zeros_is_no_standstill(tmp_path):
    found = table(tmp_path, [text("x,RPM", FRONT, [1796] + [0] * 399)] * 3)
    assert found.operating[SPEED].tolist() == [1796] * 3


@pytest.mark.parametrize("header", ["Frequency (Hz),Amplitude (g)", "freq,x", "f [Hz],x"])
def test_a_spectrum_is_no_snapshot(tmp_path, header):
    with pytest.raises(InputError, match="holds a spectrum"):
        table(tmp_path, [text(header, 2.5 * np.arange(400), abs(FRONT))] * 3)


def test_a_long_foreign_file_does_not_oust_a_single_snapshot(tmp_path):
    found = table(tmp_path, [text("cost", np.tile(REAR, 2)), text("x [g]", FRONT)])
    assert found.channel_labels == ["x"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_titles_that_change_are_read_in_any_encoding(tmp_path, encoding):
    for number, rate in enumerate([RATE, RATE, RATE, 500], 1):
        header = f"Lüfter {number}\nFs = {rate} Hz\nDrehzahl: {number}00 rpm\nx [m/s²]"
        (tmp_path / f"{number}.csv").write_text(text(header, FRONT), encoding)
    (found,) = tables(tmp_path)
    assert found.channels == (Channel("x", "m/s²"),)
    assert found.operating[SPEED].tolist() == [100, 200, 300]


def test_empty_rows_beside_a_column_of_times(tmp_path):
    timed = text("time,front", TIME, FRONT)
    found = table(tmp_path, [timed, timed + "\n,\n", timed, timed.replace("\n", "\n\n", 1)])
    assert np.full((4, 1), 0.2828) == levels(found)


def test_comments_and_uneven_lengths(tmp_path):
    ends = ["; stopped by operator\n", "", "Mean,0.0\n\n", "# end\n"]
    lengths = [399, 400, 397, 400]
    contents = [text("front,rear", FRONT[:n], REAR[:n]) for n in lengths]
    found = table(tmp_path, [content + end for content, end in zip(contents, ends, strict=True)])
    assert found.signal["length"][:, 0].tolist() == lengths
    assert Folder(tmp_path, interval_s=1).open("fan").read(range(4)).shape == (4, 2, 397)


def test_bearings_are_matched_by_name_and_unit(tmp_path):
    write(tmp_path, [text("fan front [g],fan rear [g]", FRONT, REAR)])
    write(tmp_path, [text("Rear (mg),Front (mg)", 1e3 * REAR, 1e3 * FRONT)], "pump")
    fan, pump = tables(tmp_path)
    assert fan.signal["std"].numpy() == levels(pump)
    assert [channel.unit for channel in pump.channels] == ["g", "g"]
    write(tmp_path, [text("a,b", FRONT, REAR)], "pump")
    with pytest.raises(
        InputError, match=r"pump has the channels a, b, but fan .* columns in runs\.csv"
    ):
        tables(tmp_path)
    assert fan.signal["std"].numpy() == levels(tables(tmp_path, columns=[1, 2])[1])


def test_a_saved_model_matches_channels_by_name_and_unit(tmp_path):
    gains = np.linspace(1, 4, 8)
    for name in ("fan", "pump"):
        write(
            tmp_path,
            [text("front [g],rear [g]", g * FRONT, REAR + g * (name == "fan")) for g in gains],
            name,
        )
    fitted = tables(tmp_path, failed="all")
    Model.of(Clock().fit(fitted), FeatureSet("time"), Folder(tmp_path, RATE, 60), fitted).save(
        tmp_path / "model"
    )
    model = rulkit.load(tmp_path / "model", "cpu")
    write(
        tmp_path, [text("rear [mg],front [mg]", 1e3 * REAR, 1e3 * g * FRONT) for g in gains], "new"
    )
    seen = model.predict(model.source(tmp_path).open("new")).table
    assert fitted[1].signal["std"].numpy() == levels(seen)
    write(tmp_path, [text("gearbox,rear", FRONT, REAR)], "odd")
    with pytest.raises(InputError, match="channels gearbox, rear, but the model has front, rear"):
        model.predict(model.source(tmp_path).open("odd"))


def test_the_unit_follows_the_scale(tmp_path):
    contents = [text("x [m/s2]", gain * FRONT) for gain in (10, 100, 600)]
    assert len(cut_at_20g(table(tmp_path, contents))) == 2
    for settings, unit in [
        ({"scale": 0.1, "unit": "g"}, "g"),
        ({"scale": 3}, ""),
        ({"unit": "g"}, "m/s²"),
    ]:
        assert tables(tmp_path, **settings)[0].channels[0].unit == unit
    assert table(tmp_path, [text("x", FRONT)] * 3, unit="MM/S").channels[0].unit == "mm/s"


def test_a_stray_time_is_named_and_left_out(tmp_path):
    times = pd.date_range("2025-03-01", periods=30, freq="h").strftime("%Y-%m-%d_%H-%M-%S")
    write(tmp_path, [PLAIN] * 31, stems=[*times, "2000-01-01_00-00-09"])
    (found,) = tables(tmp_path, interval_s=3600)
    assert found.age_s[-1] == 30 * 3600
    assert found.time_s[0] == pd.Timestamp("2025-03-01").timestamp()
    assert "2000-01-01_00-00-09.csv" in messages(found)


def test_an_offset_west_of_greenwich(tmp_path):
    write(tmp_path, [PLAIN] * 2, stems=["2025-03-09T00-30-00-0500", "2025-03-09T03-30-00-0400"])
    (found,) = tables(tmp_path)
    assert (found.age_s.diff().item(), found.zoned) == (7200, True)


def test_numbered_files_may_state_their_times(tmp_path):
    write(tmp_path, [f"Recorded 2025-03-01 {hour}:00:00\n{PLAIN}" for hour in (10, 11, 15)])
    assert tables(tmp_path, interval_s=None)[0].age_s.diff().tolist() == [3600, 14400]
    assert tables(tmp_path)[0].age_s.tolist() == [60, 120, 180]


def test_lives_in_one_folder_are_not_held_out_together(tmp_path):
    noise = np.random.default_rng(0).normal(size=(4, 400)).round(3)
    write(tmp_path, [text("x", row) for row in noise], stems=[f"2025-03-0{d}" for d in "1256"])
    (tmp_path / "runs.csv").write_text("bearing,failure_date\nfan,2025-03-03\n")
    old, new = tables(tmp_path)
    assert [(t.bearing.name, t.bearing.failed, len(t)) for t in (old, new)] == [
        ("fan life 1", True, 2),
        ("fan", False, 2),
    ]
    assert not old.bearing.group or old.bearing.group != new.bearing.group


def test_training_needs_to_know_who_failed(tmp_path):
    write(tmp_path, [PLAIN])
    with pytest.raises(InputError, match=r"data\.failed=all"):
        Folder(tmp_path).check_outcomes()
    for failed in ("all", "none"):
        Folder(tmp_path, failed=failed).check_outcomes()
        assert tables(tmp_path, failed=failed)[0].bearing.failed == (failed == "all")
