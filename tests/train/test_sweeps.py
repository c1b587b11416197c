"""Sweeps through the real launchers."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

from rulkit.data import write_fleet

SMALL = ["model.C=[1]", "model.hidden=[10]", "method.feature_counts=[5]"]


@pytest.fixture
def sweep(tmp_path, tiny):
    """The arguments of a sweep over files, with an empty cache."""
    write_fleet(tmp_path / "fleet", tiny)
    data = ["data=folder", f"data.root={tmp_path}/fleet", "data.interval_s=600"]
    return ["-m", *SMALL, *data, f"cache_dir={tmp_path}/cache", f"hydra.sweep.dir={tmp_path}/sweep"]


def finished(tmp_path):
    """When each finished job, named by its seed and k, was written."""
    jobs = {}
    for path in tmp_path.glob("sweep/*/run.json"):
        config = json.loads(path.read_text())["config"]
        jobs[config["seed"], config["method"]["k"]] = path.stat().st_mtime_ns
    return jobs


def extractions(tmp_path):
    logs = "".join(path.read_text() for path in tmp_path.glob("sweep/*/train.log"))
    return sorted(re.findall(r"(\w+): extracted \d+ snapshots", logs))


def test_a_second_sweep_does_only_what_is_left(sweep, command, tmp_path, tiny):
    done = command("rulkit.train", *sweep, "seed=0,1", "method.k=999,5", status=1)
    assert "k=999" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    first = finished(tmp_path)
    assert set(first) == {(0, 5), (1, 5)}
    assert "k=999" in command("rulkit.report", tmp_path / "sweep").stdout

    next(tmp_path.glob("sweep/*k=5*seed=1*/metrics.csv")).unlink()
    command("rulkit.train", *sweep, "method.k=5", "seed=2,1,0")
    second = finished(tmp_path)
    assert [job for job in sorted(second) if second[job] != first.get(job)] == [(1, 5), (2, 5)]
    assert extractions(tmp_path) == tiny.names()

    max((tmp_path / "fleet/simulated1_1").iterdir()).unlink()
    command("rulkit.train", *sweep, "method.k=5", "seed=0")
    assert finished(tmp_path)[0, 5] != second[0, 5]


def test_local_jobs_share_the_cores_and_the_cache(sweep, command, tmp_path, tiny):
    command("rulkit.train", *sweep, "seed=0,1", "hydra/launcher=local")
    assert set(finished(tmp_path)) == {(0, 10), (1, 10)}
    assert {json.loads(p.read_text())["threads"] for p in tmp_path.glob("sweep/*/run.json")} == {1}
    assert extractions(tmp_path) == tiny.names()


def test_a_local_job_waits_for_free_cores(tmp_path, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor, wait

    from omegaconf import OmegaConf

    from rulkit.train.sweep import share_of_cores

    monkeypatch.setenv("SUBMITIT_EXECUTOR", "local")
    hydra = OmegaConf.create({"sweep": {"dir": str(tmp_path)}, "launcher": {"cpus_per_task": 9999}})

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("RULKIT_ALLOWED_GPUS", "5,7")

    def job():
        with share_of_cores(hydra) as threads:
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"
            return threads

    with ThreadPoolExecutor() as pool:
        with share_of_cores(hydra) as every_core:
            second = pool.submit(job)
            assert not wait([second], timeout=0.3).done
        assert second.result() == every_core <= os.cpu_count()


@pytest.mark.skipif("RULKIT_TEST_SLURM" not in os.environ, reason="needs the cluster of .ci/slurm")
def test_a_killed_slurm_sweep_is_completed(sweep, command, tmp_path, tiny):
    name = f"rulkit-test-{os.getpid()}"
    sweep = [*sweep, "seed=0,1,2", "hydra/launcher=slurm_gpu", "hydra.launcher.cpus_per_task=1"]
    sweep.append(f"hydra.launcher.name={name}")
    launcher = subprocess.Popen([sys.executable, "-m", "rulkit.train", *sweep])
    deadline = time.monotonic() + 240
    while not finished(tmp_path) and launcher.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    launcher.kill()
    launcher.wait()
    subprocess.run(["scancel", "--signal=KILL", "--full", f"--name={name}"], check=False)
    subprocess.run(["scancel", f"--name={name}"], check=True)
    while subprocess.check_output(["squeue", "--noheader", f"--name={name}"]):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    first = finished(tmp_path)
    assert 0 < len(first) < 3

    command("rulkit.train", *sweep)
    second = finished(tmp_path)
    assert len(second) == 3
    assert first.items() <= second.items()
    assert extractions(tmp_path) == tiny.names()
    assert "--gpus-per-node=1" in next(tmp_path.glob("sweep/.submitit/*/*.sh")).read_text()
