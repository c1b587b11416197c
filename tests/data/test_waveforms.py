"""Snapshots that are a line each, or folded into several columns; and lengths that change."""

import numpy as np
import pandas as pd
import pytest

from rulkit.core import SPEED, Channel
from rulkit.data import Folder
from rulkit.data.choice import source_for
from rulkit.data.description import Description
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, extract

LINES = np.random.default_rng(0).normal(0, 0.1, (12, 256)).round(2)
UNIX = 1740787200 + 3600 * np.arange(12)
DATES = pd.to_datetime(UNIX, unit="s")
WAVE = (0.5 * np.sin(np.arange(1024) * 0.3) + 0.05 * np.cos(np.arange(1024))).round(3)


def opened(folder, description="", **settings):
    stated = Description.from_toml(description)
    return Folder(folder, description=stated, failed="none", **settings).open(folder.name)


def lines(*before, rows=slice(None), **options):
    frame = pd.concat([*before, pd.DataFrame(LINES).add_prefix("s")], axis=1)
    return frame[rows].to_csv(**{"index": False, "header": False} | options)


def named(name, values):
    return pd.Series(values, name=name)


TIMED = {
    "unix": lines(named("t", UNIX)),
    "milliseconds": lines(named("t", 1000 * UNIX)),
    "header": lines(named("timestamp", DATES), header=True),
    "semicolons": lines(named("t", DATES), sep=";", decimal=",", lineterminator="\r\n"),
    "spaces": lines(named("t", DATES), sep="\t").replace("\t", " "),
    "sensor first": lines(named("sensor", ["A7"] * 12), named("time", DATES), header=True),
    "small facts": lines(named("t", DATES), named("gain", 12 * [0.1]), header=True),
    "no last line end": lines(named("t", UNIX)).rstrip(),
    "empty lines": lines(named("t", UNIX)).replace("\n", "\n\n"),
}


@pytest.mark.parametrize("form", TIMED)
def test_a_snapshot_on_each_line(tmp_path, form):
    (tmp_path / "1.csv").write_text(TIMED[form], newline="")
    run = opened(tmp_path, sample_rate=2560)
    assert run.time_s.tolist() == UNIX.tolist()
    np.testing.assert_array_equal(run.read(range(12)), np.float32(LINES[:, None]))


@pytest.mark.parametrize("written", [24, 300])
def test_lines_run_on_over_files_and_keep_their_stamps(tmp_path, written):
    facts = named("time", DATES), named("rpm", 1480 + np.arange(12))
    (tmp_path / "day1.csv").write_text(lines(*facts, rows=slice(5), header=True))
    (tmp_path / "day2.csv").write_text(lines(*facts, rows=slice(5, 9), header=True))
    before = opened(tmp_path)
    last = lines(*facts, rows=slice(11, 12))[:written]
    (tmp_path / "day2.csv").write_text(lines(*facts, rows=slice(5, 11), header=True) + last)
    after = opened(tmp_path)
    assert (after.stamps[:9], after.origin) == (before.stamps, before.origin)
    (table,) = extract([after], FeatureSet("trend"), "cpu")
    assert table.operating[SPEED].tolist() == list(range(1480, 1491))
    assert ["day2.csv, line 8" in note.message for note in table.skipped] == [True]


def test_each_file_of_lines_is_read_by_its_own_titles_and_headings(tmp_path):
    def write(day, rate, unit, gain, *facts):
        samples = pd.DataFrame(gain * LINES).add_prefix("s").add_suffix(f" [{unit}]")
        frame = pd.concat([named("time", DATES), *facts, samples], axis=1)[3 * day : 3 * day + 3]
        (tmp_path / f"{day}.csv").write_text(f"Fs = {rate}\n{frame.to_csv(index=False)}")

    write(0, 2560, "g", 1)
    write(1, 2560, "mg", 1000)
    write(2, 2560, "g", 1, named("rpm", [1480] * 12))
    write(3, 5120, "g", 1)
    found = opened(tmp_path).each(range(12))
    np.testing.assert_allclose([one.samples[0] for one in found[:9]], LINES[:9], rtol=1e-6)
    assert found[8].operating == {SPEED: 1480}
    assert all("its sample rate is 5120 Hz" in str(error) for error in found[9:])


def test_many_long_lines_without_times_are_settled_by_the_description(tmp_path):
    (tmp_path / "1.csv").write_text(lines())
    with pytest.raises(InputError, match="may be a snapshot, a channel") as caught:
        opened(tmp_path, interval_s=60)
    run = opened(tmp_path, caught.value.line, interval_s=60)
    assert run.age_s.tolist() == list(range(60, 721, 60))
    np.testing.assert_array_equal(run.read(range(12)), np.float32(LINES[:, None]))
    assert opened(tmp_path, 'waveform = "rows"').read([0]).shape == (1, 12, 256)


def test_a_nameless_number_before_the_samples_is_not_taken_for_one(tmp_path):
    (tmp_path / "1.csv").write_text(lines(named("t", UNIX), named("n", [1480] * 12)))
    with pytest.raises(InputError, match=r"column 2 swings to one side only.* 2 = "):
        opened(tmp_path)
    (snapshot,) = opened(tmp_path, 'columns.2 = { role = "speed", unit = "rpm" }').each([3])
    assert snapshot.operating == {SPEED: 1480}
    np.testing.assert_array_equal(snapshot.samples, np.float32(LINES[[3]]))


def test_the_headings_tell_the_axes_and_the_facts_after_them(tmp_path):
    axes = pd.DataFrame(LINES).add_prefix("x_"), pd.DataFrame(-LINES).add_prefix("y_")
    frame = pd.concat([named("time", DATES), *axes], axis=1).assign(rpm=1480, label=1)
    frame.to_csv(tmp_path / "1.csv", index=False)
    run = opened(tmp_path)
    (snapshot,) = run.each([5])
    assert (run.channels, snapshot.operating) == ((Channel("x"), Channel("y")), {SPEED: 1480})
    np.testing.assert_array_equal(snapshot.samples, np.float32([LINES[5], -LINES[5]]))


@pytest.mark.parametrize("header", [True, False])
def test_the_lines_of_several_sensors_are_not_mixed(tmp_path, header):
    text = lines(named("time", DATES), named("Sensor ID", ["A", "B"] * 6), header=header)
    (tmp_path / "1.csv").write_text(text)
    with pytest.raises(InputError, match="may name several sensors") as caught:
        opened(tmp_path)
    assert len(opened(tmp_path, f"[columns]\n{caught.value.line}").age_s) == 12


@pytest.mark.parametrize("heading", ["Pump {} RMS", "VT-{}", "sensor_{}_avg"])
def test_a_wide_table_of_trends_holds_no_snapshots(tmp_path, heading):
    frame = pd.DataFrame(2 + LINES, DATES).rename(columns=heading.format)
    frame.to_csv(path := tmp_path / "plant_2025.csv", index_label="time")
    assert source_for(tmp_path) == source_for(path) == "table"


def test_one_file_is_a_bearing(tmp_path):
    (path := tmp_path / "fan [2].csv").write_text(TIMED["header"])
    (tmp_path / "fan 3.csv").write_text(TIMED["unix"])
    assert source_for(path) == "folder"
    assert Folder(path, failed="none").open("fan [2]").time_s.tolist() == UNIX.tolist()


def test_a_bearing_for_a_channel_is_not_silently_ignored(tmp_path):
    (tmp_path / "1.csv").write_text(TIMED["unix"])
    with pytest.raises(InputError, match=r"give each bearing a row in runs\.csv"):
        opened(tmp_path, 'columns.2 = { bearing = "motor" }')


def test_a_file_that_has_just_been_begun_costs_nothing(tmp_path):
    (tmp_path / "1.csv").write_text(TIMED["unix"])
    (tmp_path / "2.csv").touch()
    assert len(opened(tmp_path).age_s) == 12


def test_the_samples_of_very_many_channels_are_not_snapshots(tmp_path):
    times = UNIX[0] + np.arange(12) / 1000
    np.savetxt(tmp_path / "1.csv", np.c_[times, LINES[:, :96]], "%.3f", ",")
    with pytest.raises(InputError, match="one sample of many channels"):
        opened(tmp_path)
    samples = opened(tmp_path, 'waveform = "columns"', columns=[2, 3]).read([0])
    np.testing.assert_array_equal(samples[0], np.float32(LINES.T[:2]))


def test_one_file_without_a_number_can_be_named_outright(tmp_path):
    (tmp_path / "waveforms.csv").write_text(TIMED["unix"])
    assert len(opened(tmp_path, 'pattern = "waveforms.csv"').age_s) == 12


def listing(values, day=3, pairs=4):
    """Four significant digits, no zero before the point, and no e before an exponent."""
    cells = [
        f"{i / 2.56:10.4g}" + (f"{x:.3f}".replace("0.", ".") if x != 5.9e-5 else "5.9-5").rjust(10)
        for i, x in enumerate(values)
    ]
    height = -(-len(cells) // pairs)
    return "\n".join(
        [
            "          Waveform listing",
            "   Meas. Point:  FP-2 -M1H",
            f"   Date/Time:  {day:02d}-Mar-26 09:15:00   Amplitude:  Acceleration in G-s\n",
            " Time (mS) Amplitude" * pairs,
            " ---------" * 2 * pairs,
            *("".join(cells[row::height]) for row in range(height)),
            "",
        ]
    )


@pytest.mark.parametrize(("samples", "pairs"), [(1024, 4), (1024, 3), (1022, 4)])
def test_a_folded_listing_is_one_channel(tmp_path, samples, pairs):
    values = WAVE[:samples].copy()
    values[[700, -2]] = 5.9e-5
    (tmp_path / "1.txt").write_text(listing(values, pairs=pairs))
    run = opened(tmp_path)
    assert (run.channels, run.bearing.sample_rate) == ((Channel("Amplitude", "g"),), 2560)
    assert run.time_s.tolist() == [pd.Timestamp("2026-03-03 09:15").timestamp()]
    np.testing.assert_array_equal(run.read([0]), np.float32([[values]]))


@pytest.mark.parametrize("header", ["", "time1,a1,time2,a2,time3,a3,time4,a4"])
@pytest.mark.parametrize("line_end", ["\n", ",\n"])
def test_a_listing_is_known_by_times_that_continue(tmp_path, header, line_end):
    table = np.hstack(np.split(np.c_[np.arange(1024) / 2560, WAVE], 4))
    np.savetxt(tmp_path / "1.csv", table, "%.6f", ",", line_end, header)
    run = opened(tmp_path)
    assert run.bearing.sample_rate == 2560
    np.testing.assert_array_equal(run.read([0]), np.float32([[WAVE]]))


def test_the_magnitude_of_three_axes_is_known_by_its_name(tmp_path):
    header = "ax (g),ay (g),az (g),aT (g)"
    axes = np.c_[WAVE, WAVE[::-1], 1 + np.roll(WAVE, 7)]
    table = np.c_[axes, np.linalg.norm(axes, axis=1)]
    np.savetxt(tmp_path / "1.csv", table, "%.3f", ",", header=header)
    np.testing.assert_allclose(opened(tmp_path).read([0])[0], axes.T, atol=1e-6)


@pytest.mark.parametrize("axis", ["CPM", "Order", "Fréquence", "f"])
def test_a_spectrum_over_any_axis_is_refused(tmp_path, axis):
    pd.DataFrame({axis: np.arange(1024) / 8, "Amplitude": abs(WAVE)}).to_csv(tmp_path / "1.csv")
    with pytest.raises(InputError, match="holds a spectrum"):
        opened(tmp_path)


@pytest.mark.parametrize("with_axis", [True, False])
def test_a_spectrum_without_headings_is_not_taken_for_a_waveform(tmp_path, with_axis):
    signal = WAVE + np.random.default_rng(0).normal(0, 0.2, 1024)
    table = np.c_[np.fft.rfftfreq(1024, 1 / 2560), np.abs(np.fft.rfft(signal))]
    np.savetxt(tmp_path / "1.csv", table[:, 1 - with_axis :], "%.4f", ",")
    with pytest.raises(InputError, match=r"swings to one side only, .* or be a spectrum"):
        opened(tmp_path)


def test_an_offset_does_not_make_vibration_one_sided(tmp_path):
    np.savetxt(tmp_path / "1.csv", counts := (2048 + 1000 * WAVE).round(), "%d")
    np.testing.assert_array_equal(opened(tmp_path).read([0]), [[counts]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("2026-03-03_09-15.csv", "\n".join(map(str, WAVE))),
        ("2026-03-03 09-15 CST.csv", "\n".join(map(str, WAVE))),
        ("1.txt", listing(WAVE)),
        ("1.csv", lines(named("t", ["2026-03-03 09:15"]), rows=slice(1))),
        ("1.csv", "".join(f"2026-03-03 09:15:00.{i:03d},{WAVE[i]}\n" for i in range(99))),
    ],
    ids=["name", "abbreviation", "title", "line", "column"],
)
def test_a_stated_zone_holds_wherever_the_time_stands(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    run = opened(tmp_path, 'time.zone = "Asia/Shanghai"')
    assert run.time_s.tolist() == [pd.Timestamp("2026-03-03 01:15Z").timestamp()]


def test_a_listing_without_one_of_its_columns_is_refused(tmp_path):
    (tmp_path / "1.csv").write_text("".join(f"{i},,{i + 50},0.{i}\n" for i in range(50)))
    with pytest.raises(InputError, match="a column of its listing holds no numbers"):
        opened(tmp_path)


def test_channels_with_a_column_of_times_each_are_not_folded(tmp_path):
    times = np.arange(1024) / 2560
    table = np.c_[times, WAVE, times, -WAVE]
    np.savetxt(tmp_path / "1.csv", table, "%.6f", ",", header="time,de,time,de", comments="")
    np.testing.assert_array_equal(opened(tmp_path).read([0]), np.float32([[WAVE, -WAVE]]))


@pytest.mark.parametrize("suffix", [".txt", ".npy"])
def test_a_new_record_length_costs_the_forecaster_no_snapshots(tmp_path, suffix):
    lengths = [1024, 1024, 4096, 512, 1024, 100]
    for day, length in enumerate(lengths, 1):
        path, values = tmp_path / f"{day}{suffix}", np.resize(WAVE, length)
        path.write_text(listing(values, day)) if suffix == ".txt" else np.save(path, values)
    run = opened(tmp_path, interval_s=60).matched([Channel("", "m/s²")], "the model")
    (trend,), (time,) = (extract([run], FeatureSet(name), "cpu") for name in ("trend", "time"))
    assert trend.signal["length"][:, 0].tolist() == lengths[:5]
    in_si = WAVE.std() * (9.80665 if suffix == ".txt" else 1)
    np.testing.assert_allclose(trend.values.square().sum(1).sqrt(), in_si, rtol=0.01)
    assert [f"6{suffix}: has 100 samples" in note.message for note in trend.skipped] == [True]
    assert time.age_s.tolist() == [60, 120, 300]


def test_the_shared_cases(shared_data):
    cases = shared_data.parent / "cases/files"
    run = Folder(cases / "row_per_snapshot", 2560, 3600).open("fan")
    assert run.read(range(len(run.age_s))).shape == (12, 1, 256)
    run = Folder(cases / "folded_waveform", interval_s=60).open("pump")
    samples = run.read([0])
    assert (samples.shape, run.bearing.sample_rate) == ((1, 1, 1024), 2560)
    assert (samples.std(), run.channels[0].unit) == (pytest.approx(0.364, abs=5e-4), "g")
