"""One snapshot, saved in many ways, gives the same samples or a message."""

import io
import wave

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import wavfile

from rulkit.data import Folder
from rulkit.errors import InputError

X = np.random.default_rng(0).normal(size=(2, 40)).round(4)
FRAME = pd.DataFrame({"x": X[0], "y": X[1]})
TIME = np.arange(40) / 25600
DATES = pd.Timestamp("2024-03-01") + pd.to_timedelta(TIME, "s")
CLEAN = FRAME.to_csv(index=False)


def rows(form):
    return "".join(form.format(x=x, y=y, i=i, t=TIME[i]) + "\n" for i, (x, y) in enumerate(X.T))


def read(folder, contents, suffix=".csv", indices=None, **settings):
    for number, content in enumerate(contents, 1):
        data = content.encode() if isinstance(content, str) else content
        (folder / f"{number}{suffix}").write_bytes(data)
    run = Folder(folder, interval_s=1, **settings).open(folder.name)
    return run.read(indices or range(len(contents)))


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


SPELLINGS = {
    "no header": rows("{x},{y}"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs and decimal commas": FRAME.to_csv(index=False, sep="\t", decimal=","),
    "spaces and decimal commas": rows("{x} {y}").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "aligned": rows("  {x:12.4e} {y:+12.4f}"),
    "quotes": rows('"{x}","{y}"'),
    "spaces after commas": rows("{x}, {y}"),
    "plus signs": rows("{x:+}|{y:+.6E}"),
    "Swedish minus signs": rows("{x};{y}").replace(".", ",").replace("-", "−"),
    "full-width first row": CLEAN.replace(".", "．", 2),
    "trailing delimiter": "x;y;\n" + rows("{x};{y};"),
    "title": "Rig 3; pump, north\nSample rate,25600\n\n" + CLEAN,
    "title alone": "Recorded 2024-03-01\n" + rows("{x},{y}"),
    "units": "Time,x,y\n[s],[g],[g]\n" + rows("{t},{x},{y}"),
    "latin header": "x m/s²,y m/s²\n".encode("latin-1") + rows("{x},{y}").encode(),
    "title in accents": ("ÄÖÜ äöü " * 50 + "\n" + CLEAN).encode("cp1252"),
    "title in signs": "+-" * 300 + "\n" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "bom and crlf": "\ufeff" + rows("{x},{y}\r"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n", 5) + ",\n  \n,\n",
    "unnamed time": rows("{t},{x},{y}"),
    "coarse time": rows("{x},{y},{t:.4f}"),
    "milliseconds": FRAME.assign(time_ms=1000 * TIME).to_csv(index=False),
    "dates": FRAME.set_index(DATES).to_csv(header=False),
    "clock in four columns": rows("9,39,0,{i},{x},{y}"),
    "pandas index": FRAME.to_csv(),
    "pandas positions": pd.DataFrame(X.T).to_csv(),
    "pandas positions alone": pd.DataFrame(X.T).to_csv(index=False),
    "title among empty cells": "Monthly report,\n,\n" + rows("{x},{y}"),
    "names with spaces": "Time [s]  x [g]  y [g]\n" + rows("{t:.8f}  {x:9.4f}  {y:9.4f}"),
    "settings below the names": "Channel,x,y\nUnit,g,g\nGain,1,2\n" + rows("{t},{x},{y}"),
    "labelled rows": "Legend\tx\ty\nVolts\t1\t1\nData\t\t\n" + rows("{x}\t{y}"),
    "events above": "1,started,0\n\nData\nt,x,y\n" + rows("{t},{x},{y}"),
    "gyroscope": FRAME.assign(gyro_x=X[1], q0=X[0]).to_csv(index=False),
    "labels": FRAME.assign(RUL=120.5, note="ok").to_csv(index=False),
    "sparse speed": FRAME.assign(RPM=pd.Series([1800])).to_csv(index=False),
    "gauges": FRAME.assign(RPM=1800 + X[0], temp=61.5).to_csv(index=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("odd", [[2], [0, 1, 2, 3]])
def test_every_spelling_gives_the_same_samples(tmp_path, spelling, odd):
    contents = [SPELLINGS[spelling] if i in odd else CLEAN for i in range(4)]
    found = read(tmp_path, contents, sample_rate=25600, unit="m/s²" if "latin" in spelling else "g")
    np.testing.assert_array_equal(found, np.float32([X] * 4))


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".npy", saved(np.save, X)),
        (".NPY", saved(np.save, X.T.astype(">f8"))),
        (".npy", saved(np.save, np.c_[TIME, X.T][None])),
        (".parquet", FRAME.set_index(DATES).to_parquet()),
        (".parquet", FRAME.assign(t=TIME).to_parquet()),
        (".wav", saved(wavfile.write, 25600, X.T.astype(np.float32))),
        (".xlsx", saved(FRAME.set_index(DATES).to_excel)),
    ],
    ids=range(7),
)
def test_binary_formats(tmp_path, suffix, content):
    np.testing.assert_array_equal(read(tmp_path, [content] * 2, suffix), np.float32([X] * 2))


@pytest.mark.parametrize("spelling", ["utf-16", "bom and crlf", "dates", "sparse speed"])
def test_ordinary_files_are_parsed_together(tmp_path, monkeypatch, spelling):
    read(tmp_path, [SPELLINGS[spelling]] * 4)
    run = Folder(tmp_path, interval_s=1).open(tmp_path.name)
    monkeypatch.setattr(run.read, "opener", None)
    np.testing.assert_array_equal(run.read(range(4)), np.float32([X] * 4))


def test_a_last_line_end_is_needed_only_where_the_other_files_have_one(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, [CLEAN.rstrip()] * 3), np.float32([X] * 3))
    with pytest.raises(InputError, match=r"1\.csv: .* or lacks its line end"):
        read(tmp_path, [CLEAN.rstrip(), CLEAN, CLEAN])


def test_text_with_a_row_per_channel_is_settled_by_the_description(tmp_path):
    long = np.tile(X, 2)
    with pytest.raises(InputError, match="may be a snapshot, a channel"):
        read(tmp_path, [saved(np.savetxt, long)])
    (tmp_path / "rulkit.toml").write_text('waveform = "rows"')
    np.testing.assert_array_equal(read(tmp_path, [saved(np.savetxt, long)])[0], np.float32(long))


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_integer_wav_has_a_full_scale_of_one(tmp_path, width):
    half = 1 << 8 * width - 2
    counts = [count + 128 * (width == 1) for count in (0, half, -2 * half, -half)]
    with wave.open(str(tmp_path / "1.wav"), "wb") as file:
        file.setparams((1, width, 48000, 0, "NONE", ""))
        file.writeframes(b"".join(c.to_bytes(width, "little", signed=width > 1) for c in counts))
    run = Folder(tmp_path, interval_s=1, scale=50).open(tmp_path.name)
    assert run.bearing.sample_rate == 48000
    assert run.read([0]).tolist() == [[[0, 25, -50, -25]]]


def test_channels_follow_their_names_and_the_users_choice(tmp_path):
    swapped = FRAME[["y", "x"]].rename(columns=str.upper).to_csv(index=False)
    contents = [CLEAN, swapped, CLEAN]
    np.testing.assert_array_equal(read(tmp_path, contents), np.float32([X] * 3))
    np.testing.assert_array_equal(read(tmp_path, contents, columns=["Y"]), np.float32([X[1:]] * 3))
    doubled = read(tmp_path, [CLEAN] * 3, columns=[2, 1], scale=2)
    np.testing.assert_array_equal(doubled, np.float32([2 * X[::-1]] * 3))
    for columns, message in [([0], "columns 0, but has x, y"), (["z"], "but has x, y")]:
        with pytest.raises(InputError, match=message):
            read(tmp_path, [CLEAN] * 3, columns=columns)


@pytest.mark.parametrize(
    "name",
    ["Shaft speed [1/min]", "MotorSpeed", "Temp. (°C)", "temp_2_bearing", "Tacho1", "Load (kN)"],
)
def test_a_gauge_is_left_out_unless_it_is_chosen(tmp_path, caplog, name):
    contents = [FRAME.rename(columns={"x": name}).to_csv(index=False)] * 3
    np.testing.assert_array_equal(read(tmp_path, contents), np.float32([X[1:]] * 3))
    assert (f"{name} is left out" in caplog.text) == name.lower().startswith("temp")
    chosen = read(tmp_path, contents, columns=[name, "y"])
    np.testing.assert_array_equal(chosen, np.float32([X] * 3))


@pytest.mark.parametrize(
    "name",
    ["High speed shaft", "Accel 1800 rpm", "Load zone", "Speed (mm/s)", "Attached", "Voltage"],
)
def test_a_channel_may_be_named_after_its_place(tmp_path, name):
    contents = [FRAME.rename(columns={"x": name, "y": f"B {name}"}).to_csv(index=False)]
    np.testing.assert_array_equal(read(tmp_path, contents), np.float32([X]))


def test_a_dead_channel_stays_a_channel(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, [rows("0,{y}")])[0], np.float32([0 * X[0], X[1]]))


def test_one_column_with_decimal_commas_is_not_two_columns(tmp_path):
    assert read(tmp_path, ["1,5\n-0,25\n2,5\n"]).tolist() == [[[1.5, -0.25, 2.5]]]
    assert read(tmp_path, ["1,5\n3,-25\n2,5\n"]).tolist() == [[[1, 3, 2], [5, -25, 5]]]
    doubtful = ["1,5\n3,25\n2,5\n"]
    with pytest.raises(InputError, match=r"1\.csv: '2,5' may be one number or two"):
        read(tmp_path, doubtful)
    assert read(tmp_path, doubtful, decimal="comma").tolist() == [[[1.5, 3.25, 2.5]]]
    assert read(tmp_path, doubtful, decimal="point").shape == (1, 2, 3)


NPY, WAV = saved(np.save, X), saved(wavfile.write, 25600, X.T.astype(np.float32))
PARQUET = FRAME.to_parquet()
DAMAGE = [
    (".csv", rows("{x},{y}")[:-300].rpartition("\n")[0] + "\n", "samples, not the usual 40"),
    (".csv", rows("{x},{y},{x}"), "has 3 channels, but the usual file has 2"),
    (".csv", CLEAN[:-3], "is cut short in its last number"),
    (".csv", CLEAN.replace(f"\n{X[0, 0]}", "\nn/a"), "sample 1 is no finite"),
    (".csv", CLEAN.replace(f",{X[1, 9]}", ","), "sample 10 is no finite"),
    (".csv", CLEAN.replace(f",{X[1, 9]}", ",1,2"), "a row has more cells"),
    (".csv", rows("{x},{y}").replace(".", ","), "commas mark both columns and decimals"),
    (".csv", "1,234\t2,345\n" * 40, "decimals or thousands"),
    (".csv", FRAME.assign(time=2 * TIME).to_csv(index=False), "12800 Hz, but 25600 Hz"),
    (".npy", NPY[:-8], "cut short"),
    (".npy", saved(np.save, np.array([{}, {}])), "no .npy file"),
    (".npy", saved(np.save, X + 0j), "holds complex128"),
    (".npy", saved(np.save, np.ones((3, 2, 40))), r"has the shape \(3, 2, 40\)"),
    (".npy", saved(np.save, np.where(X[1, 4] == X, np.nan, X)), "sample 5 is no finite"),
    (".wav", WAV[:-8], "cut short"),
    (".wav", b"not a sound", "no .wav file"),
    (".wav", saved(wavfile.write, 48000, X.T.astype(np.float32)), "48000 Hz, but 25600 Hz"),
    (".parquet", PARQUET[:-8], "cut short"),
    (".parquet", FRAME.mask(FRAME > 1).to_parquet(), "sample \\d+ is no finite"),
]


@pytest.mark.parametrize(("suffix", "content", "message"), DAMAGE, ids=range(len(DAMAGE)))
@pytest.mark.parametrize("odd", [0, 3])
def test_the_odd_file_is_named_even_when_read_alone(tmp_path, suffix, content, message, odd):
    contents = [{".csv": CLEAN, ".npy": NPY, ".wav": WAV, ".parquet": PARQUET}[suffix]] * 4
    contents[odd] = content
    for indices in ([odd], None):
        with pytest.raises(InputError, match=rf"{odd + 1}\{suffix}: .*{message}"):
            read(tmp_path, contents, suffix, indices, sample_rate=25600)


def test_each_file_keeps_the_rate_and_speed_of_its_own_titles(tmp_path):
    titles = [(25600, 990), (25600, 1480), (25600, 1490), (12800, 1490), (25600, 0)]
    for number, (rate, rpm) in enumerate(titles, 1):
        (tmp_path / f"{number}.csv").write_text(f"Fs = {rate}\nSpeed: {rpm} rpm\n{CLEAN}")
    found = Folder(tmp_path, interval_s=1).open(tmp_path.name).each(range(5))
    assert "4.csv: its sample rate is 12800 Hz" in str(found.pop(3))
    assert [one.operating["speed_rpm"] for one in found] == [990, 1480, 1490, 0]


def test_numbered_channels_in_another_order_are_not_mixed_up(tmp_path):
    contents = ["ch1,ch2\n" + rows("{x},{y}")] * 3 + ["ch2,ch1\n" + rows("{y},{x}")]
    np.testing.assert_array_equal(read(tmp_path, contents), np.float32([X] * 4))


def test_a_short_file_is_not_made_up_for_by_a_long_one(tmp_path):
    head, _, last = CLEAN.rstrip().rpartition("\n")
    with pytest.raises(InputError, match=r"3\.csv: has 39 samples"):
        read(tmp_path, [CLEAN, CLEAN, head + "\n", CLEAN + last + "\n", *[CLEAN] * 60])


@given(
    arrays(float, (3, 5, 3), elements=st.floats(allow_nan=False, allow_infinity=False, width=32)),
    st.sampled_from([",.", ";,", "\t,", " .", "|."]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_numbers_are_read_exactly(tmp_path_factory, values, marks, line_end):
    delimiter, decimal = marks
    rows = [[delimiter.join(map(repr, row)) for row in file] for file in values.tolist()]
    texts = [line_end.join([delimiter.join("abc"), *file, ""]) for file in rows]
    texts = [text.replace(".", decimal) for text in texts]
    found = read(tmp_path_factory.mktemp("exact"), texts, columns=[3, 1], decimal=decimal)
    np.testing.assert_array_equal(found, np.float32(values[..., [2, 0]].swapaxes(1, 2)))


@given(st.integers(0, len(CLEAN) - 2))
def test_no_cut_passes_unseen(tmp_path_factory, length):
    with pytest.raises(InputError, match=r"3\.csv"):
        read(tmp_path_factory.mktemp("cut"), [CLEAN, CLEAN, CLEAN[:length]])


@pytest.mark.parametrize(
    ("form", "marks"),
    [("{};{:,}", ",."), ("{};{:,}", ".,"), ("{}\t{:,}", " ,"), ("{} {}", " ,"), ("{},{}", ",.")],
)
@pytest.mark.parametrize("offset", [500, 5000])
def test_thousands_marks_are_told_from_delimiters(tmp_path, form, marks, offset):
    x = (X + np.array([[7], [offset]])).round(1)
    text = "".join(form.format(*row) + "\n" for row in x.T.tolist())
    found = read(tmp_path, [text.translate(str.maketrans(",.", marks))] * 2)
    np.testing.assert_array_equal(found[1], np.float32(x))


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_a_thousands_mark_that_may_be_a_delimiter(tmp_path, marks):
    x = (100 * X + 5000).round(1)
    first, second = ([f"{v:,}".translate(str.maketrans(",.", marks)) for v in c] for c in x)
    with pytest.raises(InputError, match="may be one number or two"):
        read(tmp_path, ["\n".join([*first, ""])] * 2)
    quoted = "".join(f'"{a}","{b}"\n' for a, b in zip(first, second, strict=True))
    np.testing.assert_array_equal(read(tmp_path, [quoted] * 2)[1], np.float32(x))


def test_a_snapshot_may_be_asked_for_twice_in_one_call(tmp_path):
    samples = np.random.default_rng(0).normal(size=(3, 300)).round(3)
    (tmp_path / "fan").mkdir()
    for number, values in enumerate(samples, 1):
        np.savetxt(tmp_path / f"fan/{number}.csv", values, "%.3f", header="x", comments="")
    run = Folder(tmp_path, interval_s=60, failed="none").open("fan")
    np.testing.assert_allclose(run.read([2, 0, 2])[:, 0], samples[[2, 0, 2]], rtol=1e-6)
