import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from rulkit.data import Pronostia, Xjtu
from rulkit.data.public import pronostia
from rulkit.errors import InputError


def signal(number, samples=2560):
    return np.random.default_rng(number).normal(size=(2, samples)).round(3)


@cache
def acc_text(number):
    return "".join(f"9,38,46,8.6566e+005,{x:.3f},{y:.3f}\n" for x, y in signal(number).T)


def write_bearing(folder, count=3, delimiter=","):
    folder.mkdir(parents=True)
    for number in range(1, count + 1):
        (folder / f"acc_{number:05d}.csv").write_text(acc_text(number).replace(",", delimiter))
    (folder / "temp_00001.csv").write_text("9,40,47,5,70.378\n")
    (folder / "._acc_00001.csv").write_bytes(b"\0\5")
    return folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setitem(Pronostia.LENGTHS, "Bearing1_5", 4)
    for name in ("Bearing1_5", "Bearing2_7"):
        monkeypatch.setitem(pronostia.TEST_SET_LENGTHS, name, 2)
    root = tmp_path / "PHM [2012] (copy)"
    write_bearing(root / "Learning_set/Bearing1_9")
    write_bearing(root / "Full_Test_Set/Bearing1_5", 4, ";")
    write_bearing(root / "Test_set/Bearing1_5", 2)
    write_bearing(root / "Test_set/Bearing2_7", 2)
    return root


def test_whole_lives_are_preferred_and_the_rest_are_censored(root):
    source = Pronostia(root.parent)
    assert source.names() == ["Bearing1_5", "Bearing1_9", "Bearing2_7"]
    whole, cut = source.open("Bearing1_5"), source.open("Bearing2_7")
    assert whole.bearing.failed
    assert whole.age_s.tolist() == [10, 20, 30, 40]
    np.testing.assert_array_equal(whole.read([3, 0]), np.float32([signal(4), signal(1)]))
    assert (cut.bearing.failed, cut.bearing.condition, cut.bearing.shaft_hz) == (False, "2", 27.5)


def test_a_root_inside_the_test_set_is_censored(root, monkeypatch):
    monkeypatch.chdir(root / "Test_set/Bearing1_5")
    assert not Pronostia(".").open("Bearing1_5").bearing.failed
    monkeypatch.setenv("HOME", str(root))
    assert not Pronostia("~/Test_set").open("Bearing1_5").bearing.failed


def test_a_part_of_a_known_life_is_censored(tmp_path, caplog):
    assert not Pronostia(write_bearing(tmp_path / "Bearing1_1")).open("Bearing1_1").bearing.failed
    assert "3 of its 2803 files" in caplog.text


def test_a_moved_test_set_is_censored(tmp_path):
    folder = write_bearing(tmp_path / "mine/Bearing2_7", 172)
    assert not Pronostia(folder).open("Bearing2_7").bearing.failed
    lengths = Pronostia.LENGTHS
    assert (len(lengths), sum(lengths.values())) == (17, 24_889)
    for name, length in pronostia.TEST_SET_LENGTHS.items():
        assert (
            name == "Bearing1_4" or 10 * (lengths[name] - length) == pronostia.OFFICIAL_RUL_S[name]
        )


def test_a_renamed_folder_has_no_condition(tmp_path):
    bearing = Pronostia(write_bearing(tmp_path / "Pump (3)")).open("Pump (3)").bearing
    assert (bearing.condition, bearing.shaft_hz, bearing.sample_rate) == ("", None, 25600)


def test_bearings_can_be_picked(root):
    assert Pronostia(root, bearings="Bearing1_9").names() == ["Bearing1_9"]
    with pytest.raises(
        InputError, match=r"data\.bearings.*no bearing Bearing3_1; it has Bearing1_5"
    ):
        Pronostia(root, bearings=["Bearing3_1"]).names()


def test_a_bad_bearing_fails_alone(root):
    (root / "Learning_set/Bearing1_9/acc_00002.csv").unlink()
    shutil.copytree(root / "Test_set/Bearing2_7", root / "old/Test_set/Bearing2_7")
    source = Pronostia(root)
    assert len(source.names()) == 3
    assert len(source.open("Bearing1_5").age_s) == 4
    for name, message in [
        ("Bearing1_9", "file 2 is missing"),
        ("Bearing2_7", "narrow data.root"),
    ]:
        with pytest.raises(InputError, match=message):
            source.open(name)


@pytest.mark.parametrize("number", [1, 3])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "<html>Not found</html>", "holds no rows of numbers"),
        (lambda text: "".join(text.splitlines(True)[:-1]), "has 2559 samples.*cut short"),
        (lambda text: text[:-12], "is cut short"),
        (lambda text: text[:-2], "is cut short in its last number"),
        (lambda text: text + text, "has 5120 samples"),
        (lambda text: text[:-6] + "x\n", "is damaged.*sample 2560 is no finite"),
        (lambda text: text.rpartition(",")[0] + ",nan\n", "is damaged.*sample 2560 is no finite"),
        (lambda text: text.rpartition(",")[0] + ",1e60\n", "is damaged.*sample 2560 is no finite"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, number, damage, message):
    folder = write_bearing(tmp_path / "Bearing1_9", 4)
    (folder / f"acc_0000{number}.csv").write_text(damage(acc_text(number)))
    for indices in ([number - 1], range(4)):
        with pytest.raises(InputError, match=rf"acc_0000{number}\.csv: {message}"):
            Pronostia(folder).open("Bearing1_9").read(indices)
    assert Pronostia(folder).open("Bearing1_9").read([1]).shape == (1, 2, 2560)


def test_the_challenge_does_not_touch_the_whole_lives(root):
    (root / "Full_Test_Set/Bearing1_5/acc_00002.csv").unlink()
    learning, test, rul_s = Pronostia(root).challenge()
    assert not any("Full_Test_Set" in run.origin for run in learning + test)
    assert [(run.bearing.name, run.bearing.failed) for run in learning] == [("Bearing1_9", True)]
    assert [(len(run.age_s), run.bearing.failed) for run in test] == [(2, False)] * 2
    assert rul_s == {"Bearing1_5": 1610, "Bearing2_7": 580}


def test_the_challenge_needs_both_sets_in_full(root):
    with pytest.raises(InputError, match="needs a bearing in Test_set"):
        Pronostia(root / "Learning_set").challenge()
    write_bearing(root / "Test_set/Bearing3_3")
    with pytest.raises(InputError, match=r"Bearing3_3 has 3 files.*352"):
        Pronostia(root).challenge()


def test_xjtu_is_in_numeric_order_and_goes_by_its_header(tmp_path):
    folder = tmp_path / "XJTU-SY_Bearing_Datasets/37.5Hz11kN/Bearing2_4"
    folder.mkdir(parents=True)
    names = ["Horizontal_vibration_signals", "Vertical_vibration_signals"]
    for number in range(1, 12):
        header = ",".join(names[::-1] if number == 2 else names)
        (folder / f"{number}.csv").write_bytes(
            f"{header}\r\n".encode() + b"%d,-0.5\r\n" % number * 32768
        )
    run = Xjtu(tmp_path).open("Bearing2_4")
    assert run.read([0, 1, 2, 9, 10])[:, 0, 0].tolist() == [1, -0.5, 3, 10, 11]
    assert (run.age_s[-1], run.bearing.shaft_hz, run.bearing.failed) == (660, 37.5, False)


def test_a_missing_data_set_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"github\.com/WangBiaoXJTU.*data\.root"):
        Xjtu().names()
    with pytest.raises(InputError, match="no XJTU-SY recordings"):
        Xjtu(write_bearing(tmp_path / "Bearing1_1")).names()
    with pytest.raises(InputError, match="nowhere: no such file or folder"):
        Pronostia(tmp_path / "nowhere").names()


@pytest.fixture
def server(monkeypatch):
    """A local server whose archive has a life of three snapshots."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for number in (1, 2, 3):
            packed.writestr(f"top/Learning_set/Bearing1_9/acc_{number:05d}.csv", acc_text(number))
        packed.writestr("top/Test_set/Bearing1_5/acc_00001.csv", acc_text(1))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            body = b"<html>Sign in</html>" if self.path == "/page" else archive.getvalue()
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", len(body) + 9 * (self.path == "/cut"))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_parallel_jobs_download_once(server, tmp_path):
    (tmp_path / ".pronostia.part/left by a killed job").mkdir(parents=True)
    source = Pronostia(cache_dir=tmp_path, url=server.url)
    with ThreadPoolExecutor(3) as pool:
        names = list(pool.map(Pronostia.names, [source] * 3))
    assert names == [["Bearing1_5", "Bearing1_9"]] * 3
    np.testing.assert_array_equal(source.open("Bearing1_9").read([2])[0], np.float32(signal(3)))
    assert server.requests == 1


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/cut", "IncompleteRead"),
        ("/page", "not a zip"),
        ("/gone", "404"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, path, message):
    with pytest.raises(InputError, match=message):
        Pronostia(cache_dir=tmp_path, url=server.url + path).names()
    assert [left for left in tmp_path.iterdir() if left.suffix != ".lock"] == []


def test_real_recordings(real_data):
    run = Xjtu(real_data).open("Bearing1_1")
    rms = np.sqrt(np.square(run.read([0, 122])[:, 0]).mean(-1))
    np.testing.assert_allclose(rms, [0.564, 7.268], atol=5e-4)
    source = Pronostia(real_data)
    assert all(source.open(name).bearing.failed for name in source.names())
    folder = next(real_data.glob("pronostia/**/Full_Test_Set/Bearing1_4"))
    expected = [
        pd.read_csv(folder / f"acc_{number:05d}.csv", sep=";", header=None).to_numpy().T[4:]
        for number in range(1401, 1429)
    ]
    snapshots = source.open("Bearing1_4").read(range(1400, 1428))
    np.testing.assert_array_equal(snapshots, np.float32(expected))
    assert source.challenge()[2]["Bearing1_4"] == 339
