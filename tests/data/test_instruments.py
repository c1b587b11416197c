"""Instruments' own formats, as their libraries write them and as real ones came."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from rulkit.core import SPEED, Channel
from rulkit.data import Folder, Pronostia, Xjtu
from rulkit.data.folder import file_times
from rulkit.errors import InputError

h5py, nptdms, pyuff = map(pytest.importorskip, ("h5py", "nptdms", "pyuff"))

X = np.random.default_rng(0).normal(size=(2, 120)).round(4)
NAMED = (Channel("de", "g"), Channel("nde", "g"))


def tdms(path, hour):
    start = np.datetime64(f"2025-03-01T{hour:02d}:00:00")
    about = {"unit_string": "g", "wf_increment": 1 / 5120, "wf_start_time": start}
    channels = [nptdms.ChannelObject("g", c.name, x, about) for c, x in zip(NAMED, X, strict=True)]
    slow = nptdms.ChannelObject("g", "Speed", np.full(3, 1480.0), {"unit_string": "rpm"})
    with nptdms.TdmsWriter(str(path)) as writer:
        writer.write_segment([slow, *channels])


def mat(path, hour):
    channels = np.array([(c.name, "g", x) for c, x in zip(NAMED, X, strict=True)], "O,O,O")
    channels.dtype.names = "Name", "Unit", "Data"
    about = {"SamplingFrequency": 5120, "rpm": 1480, "timestamp": 739677 + hour / 24}
    savemat(path, {f"run{hour}": {"Y": channels, "info": about}})


def mat_matrix(path, hour):
    names, start = np.array(["de", "nde"], object), f"01-Mar-2025 {hour}:00:00"
    content = {"t": np.arange(120) / 5120, "data": X.T, "channel_names": names, "units": "g"}
    savemat(path, content | {"date": start, "speed_rpm": np.full(120, 1480)})


def mat_73(path, hour):
    def put(group, name, value, kind="double"):
        group.create_dataset(name, data=np.atleast_2d(value)).attrs["MATLAB_class"] = np.bytes_(
            kind
        )

    with h5py.File(path, "w", userblock_size=512) as file:
        for channel, x in zip(NAMED, X, strict=True):
            group = file.create_group(channel.name)
            group.attrs["MATLAB_class"] = np.bytes_("struct")
            put(group, "values", x)
            put(group, "unit", np.uint16([ord("g")]), "char")
        for name, value in {"fs": 5120.0, "RPM": 1480.0, "time": 739677 + hour / 24}.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def uff(path, hour, binary=0):
    same = {"type": 58, "binary": binary, "func_type": 1, "ref_node": 0, "ref_dir": 0}
    same |= {"id3": f"01-Mar-25 {hour}:00:00", "id4": "Speed 1480 rpm", "rsp_node": 1, "rsp_dir": 0}
    same |= {"x": np.arange(120) / 5120, "abscissa_spacing": 1, "abscissa_spec_data_type": 17}
    same |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}
    for channel, x in zip(NAMED, X, strict=True):
        own = {"rsp_ent_name": channel.name, "ordinate_axis_units_lab": "g", "data": x}
        pyuff.UFF(str(path)).write_sets(same | own, mode="add")


def uff_binary(path, hour):
    uff(path, hour, binary=1)


def lvm(path, hour):
    """Two segments, with decimal commas and a column of times."""
    text = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\n***End_of_Header***\t\n"
    for first in (0, 60):
        text += (
            f"\t\nChannels\t3\t\t\nSamples\t60\t60\t60\nDate\t2025/03/01\nTime\t{hour}:00:00,0\n"
        )
        text += "Y_Unit_Label\tg\tg\tRPM\nDelta_X\t0,0001953\n***End_of_Header***\t\t\n"
        text += "X_Value\tde\tnde\tn\tComment\n"
        rows = (f"{i / 5120:f}\t{X[0, i]}\t{X[1, i]}\t1480\n" for i in range(first, first + 60))
        text += "".join(rows).replace(".", ",")
    path.write_text(text, newline="\r\n")


WRITERS = [tdms, mat, mat_matrix, mat_73, uff, uff_binary, lvm]


def folder_of(writer, root):
    suffix = writer.__name__.partition("_")[0]
    for name, hour in {"c": 10, "a": 11, "b": 15}.items():
        writer(root / f"{name}.{suffix}", hour)
    return root / f"b.{suffix}"


@pytest.mark.parametrize("writer", WRITERS)
def test_rate_unit_time_and_speed_come_from_the_file(tmp_path, writer):
    folder_of(writer, tmp_path)
    run = Folder(tmp_path).open(tmp_path.name)
    assert (run.channels, run.bearing.sample_rate) == (NAMED, pytest.approx(5120))
    start = pd.Timestamp("2025-03-01").timestamp()
    assert (run.time_s - start).tolist() == pytest.approx([36000, 39600, 54000])
    np.testing.assert_allclose(run.read(range(3)), [X] * 3, rtol=1e-6)
    assert run.each([2])[0].operating == {SPEED: pytest.approx(1480)}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_cut_file_is_read_as_a_whole_one(tmp_path, writer):
    last = folder_of(writer, tmp_path)
    data, run = last.read_bytes(), Folder(tmp_path).open(tmp_path.name)
    for length in np.linspace(1, len(data) - 12, 25).astype(int):
        last.write_bytes(data[:length])
        with pytest.raises(InputError, match=last.name):
            run.read([2])


def opened(folder, **settings):
    run = Folder(folder, interval_s=60, **settings).open(folder.name)
    return run, run.each([0])[0]


def test_signals_at_several_rates_as_paderborn_has_them(tmp_path):
    fast, slow = np.arange(120) / 64000, np.arange(30) / 16000
    current = 2 * np.sqrt(2) * np.sin(np.arange(120) * np.pi / 10)
    signals = {"force": slow * 0 + 1000, "phase_current_1": current, "vibration_1": X[0]}
    fields = [("Name", object), ("Data", object)]
    axes = np.array([("", slow), ("", fast)], fields)
    savemat(tmp_path / "1.mat", {"K001_1": {"X": axes, "Y": np.array([*signals.items()], fields)}})
    run, snapshot = opened(tmp_path)
    assert (run.channels, run.bearing.sample_rate) == ((Channel("vibration_1"),), 64000)
    assert snapshot.operating == pytest.approx({"force": 1000, "phase_current_1": 2})


def test_the_times_of_a_tachometers_pulses_are_no_channel_and_no_speed(tmp_path):
    content = {"vibration": X[0], "tach": np.arange(20) / 60, "x_values": {"increment": 1 / 5120}}
    savemat(tmp_path / "1.mat", content)
    run, snapshot = opened(tmp_path)
    assert run.bearing.sample_rate == pytest.approx(5120)
    assert (len(run.channels), snapshot.operating, list(run.ignored)) == (1, {}, ["tach"])


@pytest.mark.parametrize("lengths", [[120] * 8, [120] * 100, range(100, 120)])
def test_many_recordings_in_one_file_are_not_channels(tmp_path, lengths):
    rows = np.array([X[0, :n] for n in lengths], float if len(set(lengths)) == 1 else object)
    savemat(tmp_path / "1.mat", {"DS": {"rawData": rows, "RPM": np.full(len(rows), 1100.0)}})
    with pytest.raises(InputError, match=f" {len(rows)} (recordings|columns)"):
        opened(tmp_path)


def test_a_tdms_file_with_a_channel_of_times_and_a_spectrum(tmp_path):
    times = np.datetime64("2025-03-01T10:00") + np.arange(120) * np.timedelta64(500, "us")
    parts = [("Time", times, {}), ("de", X[0], {}), ("FFT", X[1], {"wf_xunit_string": "Hz"})]
    with nptdms.TdmsWriter(str(tmp_path / "1.tdms")) as writer:
        writer.write_segment([nptdms.ChannelObject("g", *part) for part in parts])
    run, _ = opened(tmp_path)
    assert (run.channels, run.bearing.sample_rate) == ((Channel("de"),), 2000)
    assert run.time_s.tolist() == [pd.Timestamp("2025-03-01 10:00").timestamp()]


@pytest.mark.parametrize(
    ("rate", "has_times", "given"), [(25600, 0, None), (51200, 1, None), (51200, 0, 51200)]
)
def test_labview_rounds_its_step_to_a_microsecond(tmp_path, rate, has_times, given):
    text = "LabVIEW Measurement\t\n***End_of_Header***\t\nChannels\t1\nSamples\t120\n"
    text += f"Delta_X\t{1 / rate:f}\n***End_of_Header***\t\nX_Value\tde\tComment\n"
    text += "".join(f"{i / rate:f}" * has_times + f"\t{x}\n" for i, x in enumerate(X[0]))
    (tmp_path / "1.lvm").write_text(text)
    assert opened(tmp_path, sample_rate=given)[0].bearing.sample_rate == pytest.approx(rate)


@pytest.mark.parametrize(("step", "unit"), [(1 / 51.2, "ms"), (1 / 51200, "s"), (19.53125, "µs")])
def test_a_tdms_step_is_in_the_unit_of_its_x_axis(tmp_path, step, unit):
    parts = [("de", X[0], {"wf_increment": step, "wf_xunit_string": unit})]
    parts += [(axis, X[1], {"wf_xunit_string": axis}) for axis in ("CPM", "orders")]
    with nptdms.TdmsWriter(str(tmp_path / "1.tdms")) as writer:
        writer.write_segment([nptdms.ChannelObject("g", *part) for part in parts])
    run, _ = opened(tmp_path)
    assert (run.channels, run.bearing.sample_rate) == ((Channel("de"),), 51200)


def uff_record(node, data, ordinate, abscissa=17, **fields):
    record = {"type": 58, "binary": 0, "func_type": 0, "ref_node": 0, "ref_dir": 0, "rsp_dir": 0}
    record |= {"x": np.arange(120) / 5120, "abscissa_spacing": 1, "orddenom_spec_data_type": 0}
    types = {"abscissa_spec_data_type": abscissa, "ordinate_spec_data_type": ordinate}
    return record | types | {"rsp_node": node, "data": data} | fields


def test_a_universal_file_states_each_quantity(tmp_path):
    records = [
        uff_record(1, 1480 + X[1], 19),
        uff_record(2, 60 + X[1], 5),
        uff_record(3, X[0], 12),
        uff_record(4, X[1], 12, abscissa=18),
    ]
    pyuff.UFF(str(tmp_path / "1.uff")).write_sets(records, mode="add")
    run, snapshot = opened(tmp_path)
    assert (run.channels, run.bearing.sample_rate) == ((Channel(),), 5120)
    np.testing.assert_allclose(snapshot.samples, X[:1], rtol=1e-6)
    assert snapshot.operating == {SPEED: pytest.approx(1480, abs=1)}


def test_a_faster_tachometer_does_not_set_the_rate(tmp_path):
    fast = uff_record(1, np.full(480, 1480.0), 19, x=np.arange(480) / 20480)
    records = [fast, uff_record(2, X[0], 12, ordinate_axis_units_lab="g")]
    pyuff.UFF(str(tmp_path / "1.uff")).write_sets(records, mode="add")
    assert opened(tmp_path)[0].bearing.sample_rate == 5120
    content = {"tach": {"rpm": fast["data"], "fs": 20480}, "de": {"data": X[0], "fs": 5120}}
    savemat(tmp_path / "1.mat", content)
    assert opened(tmp_path, pattern="*.mat")[0].bearing.sample_rate is None


def test_a_spectrum_in_a_universal_file_is_no_signal(tmp_path):
    pyuff.UFF(str(tmp_path / "1.uff")).write_sets(uff_record(1, X[0], 12, abscissa=18), mode="add")
    with pytest.raises(InputError, match="holds no time record"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("ordinate", "label", "unit", "factor"),
    [(12, "NONE", "m/s²", 0.0254), (11, "NONE", "m/s", 0.0254), (12, "g", "g", 1)],
)
def test_data_set_164_gives_the_unit_that_a_record_lacks(tmp_path, ordinate, label, unit, factor):
    inches = {"type": 164, "units_code": 7, "length": 1 / 0.0254, "force": 0.2248}
    record = uff_record(1, X[0], ordinate, ordinate_axis_units_lab=label)
    sets = [inches | {"temp": 1.8, "temp_offset": 459.67}, record]
    pyuff.UFF(str(tmp_path / "1.uff")).write_sets(sets, mode="add")
    run, snapshot = opened(tmp_path)
    assert run.channels[0].unit == unit
    np.testing.assert_allclose(snapshot.samples, factor * X[:1], rtol=1e-6)


def test_a_labview_spectrum_is_no_signal(tmp_path):
    lvm(path := tmp_path / "1.lvm", 10)
    path.write_text(path.read_text().replace("Delta_X", "X_Dimension\tFrequency\nDelta_X"))
    with pytest.raises(InputError, match="holds a spectrum"):
        opened(tmp_path)


def test_a_copy_does_not_hide_the_times_inside_the_others(tmp_path):
    shutil.copy(folder_of(tdms, tmp_path), tmp_path / "b - Copy.tdms")
    run, _ = opened(tmp_path)
    assert np.diff(run.age_s).tolist() == [3600, 14400]
    assert ["b - Copy.tdms" in note.message for note in run.skipped] == [True]


def test_the_times_inside_files_are_read_once(tmp_path, monkeypatch):
    (folder := tmp_path / "pump").mkdir()
    folder_of(tdms, folder)
    source = Folder(folder, cache_dir=tmp_path)
    before = source.open("pump").time_s
    monkeypatch.setattr(file_times, "open_recording", None)
    np.testing.assert_array_equal(source.open("pump").time_s, before)


def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    tdms(tmp_path / "1.tdms", 10)
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(InputError, match=r"needs nptdms: pip install 'rulkit\[formats\]'"):
        Folder(tmp_path, interval_s=1).open(tmp_path.name)


@pytest.mark.parametrize(
    ("name", "channels", "shape", "rate", "rpm", "std"),
    [
        ("pump.tdms", "MIH g,MIA g,MIV g", 10000, 5000, 3600, [0.1893, 0.1515, 0.1830]),
        ("microphone.uff", "Mic 01 Pa", 79292, 65536, None, [0.01434]),
        ("labview.lvm", "F g,m_1 m/s²,m_2 m/s²", 8192, 1024, None, None),
        (
            "cwru_105.mat",
            "DE_time ,FE_time ,BA_time ",
            121265,
            None,
            1797,
            [0.2912, 0.2434, 0.0904],
        ),
    ],
)
def test_real_files(shared_data, tmp_path, name, channels, shape, rate, rpm, std):
    path = shutil.copy(shared_data / "formats" / name, tmp_path)
    run = Folder(tmp_path, interval_s=60).open(tmp_path.name)
    (snapshot,) = run.each([0])
    assert ",".join(f"{c.name} {c.unit}" for c in run.channels) == channels
    assert (run.bearing.sample_rate, snapshot.operating.get(SPEED)) == pytest.approx((rate, rpm))
    assert (snapshot.samples.shape[1], run.time_s is None) == (shape, rate is None)
    std = std or pd.read_csv(path, sep="\t", skiprows=21, nrows=8192).iloc[:, 1:4].std(ddof=0)
    np.testing.assert_allclose(snapshot.samples.std(1), std, rtol=5e-4)


def test_original_files_of_the_public_sets(shared_data, tmp_path):
    paths = [p for p in (shared_data / "originals").rglob("*.csv") if "temp" not in p.name]
    assert len(paths) == 4
    for number, path in enumerate(paths):
        (folder := tmp_path / str(number) / "pump").mkdir(parents=True)
        is_xjtu = "xjtu" in path.parts
        for copy in (1, 2):
            shutil.copy(path, folder / (f"{copy}.csv" if is_xjtu else f"acc_{copy:05d}.csv"))
        table = pd.read_csv(path, sep="[,;]", header=0 if is_xjtu else None, engine="python")
        for source in ((Xjtu if is_xjtu else Pronostia)(folder), Folder(folder, 25600, 10)):
            expected = [table.to_numpy().T[-2:]] * 2
            np.testing.assert_allclose(source.open("pump").read([0, 1]), expected, rtol=1e-7)
