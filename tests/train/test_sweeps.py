"""Sweeps through the real launchers."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
import torch

from rulkit.data import write_fleet
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.methods import LifeFraction
from rulkit.train.sweep import job_folder, share_of_cores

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


def test_a_job_of_another_release_is_not_taken_as_done(train, tiny_job, capsys):
    record = train(*tiny_job) / "run.json"
    train(*tiny_job, resume=True)
    assert capsys.readouterr().out.count("Already done") == 1
    stored = json.loads(record.read_text())
    for older in (
        stored | {"code": {"rulkit": "0"}},
        {k: stored[k] for k in stored.keys() - {"code"}},
    ):
        record.write_text(json.dumps(older))
        train(*tiny_job, resume=True)
        assert "Already done" not in capsys.readouterr().out


def test_refit_runs_a_finished_job_again(train, tiny_job, capsys):
    job = [*tiny_job[:3], "method=pooled_clock"]
    for refit in "true", "false", "true":
        train(*job, f"refit={refit}", resume=True)
        assert ("Already done" in capsys.readouterr().out) == (refit == "false")
    assert job_folder([*job, "refit=true"]) == job_folder(job)


def test_jobs_on_a_hidden_partition_are_not_submitted_twice(tmp_path, monkeypatch):
    from rulkit.train.launching import still_queued

    squeue = tmp_path / "squeue"
    squeue.write_text('#!/bin/sh\necho 7_0\ncase " $* " in *" --all "*) echo 7_1;; esac\n')
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    id_files = [tmp_path / name for name in ("visible", "hidden", "ended")]
    for number, file in enumerate(id_files):
        file.write_text(f"7_{number}")
    assert list(still_queued(tmp_path, id_files)) == [0, 1]


def test_a_killed_job_resumes_from_its_finished_folds(train, tiny_job, monkeypatch, tmp_path):
    fitted, fit_each = [], LifeFraction.fit_each

    def counted(self, sets, *more):
        for fit in fit_each(self, sets, *more):
            if len(fitted) == limit:
                raise KeyboardInterrupt
            fitted.append(fit)
            yield fit

    monkeypatch.setattr(LifeFraction, "fit_each", counted)
    job, limit = [*tiny_job, f"cache_dir={tmp_path}/cache"], None
    expected, every = (train(*job, folder="whole") / "predictions.csv").read_text(), len(fitted)
    fitted.clear()
    limit = 4
    with pytest.raises(KeyboardInterrupt):
        train(*job)
    limit = None
    assert (train(*job) / "predictions.csv").read_text() == expected
    assert len(fitted) == every > 4
    assert not list(tmp_path.glob("cache/fits/*"))


def test_threads_do_not_outnumber_the_cores_that_a_step_got(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3}, raising=False)
    with share_of_cores(None) as threads:
        assert threads == 1


@pytest.mark.parametrize(
    ("built", "driver", "advice"),
    [
        ("13.0", "12.4", "CUDA 13.0, and the driver has 12.4: .*/cu126"),
        (None, "13.1", "built without CUDA: .*/cu130"),
        ("12.6", "11.8", "update the driver"),
        ("12.6", None, "no NVIDIA driver"),
    ],
)
def test_an_allocated_gpu_is_not_left_idle(monkeypatch, built, driver, advice):
    report = subprocess.CompletedProcess([], 0, f"| CUDA Version: {driver} |")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: report)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", built)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(InputError, match=advice):
        resolve_device("auto")
    assert resolve_device("cpu").type == "cpu"


def queued(name):
    listed = ["squeue", "--noheader", "--array", "--format=%i", f"--name={name}"]
    return subprocess.check_output(listed, text=True).split()


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.skipif("RULKIT_TEST_SLURM" not in os.environ, reason="needs the cluster of .ci/slurm")
def test_a_slurm_sweep_outlives_its_launcher_and_a_killed_job(sweep, command, tmp_path, tiny):
    name = f"rulkit-test-{os.getpid()}"
    sweep = [*sweep, "seed=0,1,2", "device=cpu", "hydra/launcher=slurm_gpu"]
    sweep += ["hydra.launcher.cpus_per_task=2", f"hydra.launcher.name={name}"]
    # Held jobs stay in the queue for as long as the test needs.
    held = [sys.executable, "-m", "rulkit.train", *sweep]
    held.append("+hydra.launcher.additional_parameters.hold=true")
    first = subprocess.Popen(held)
    wait_for(lambda: len(list(tmp_path.glob("sweep/.submitit/submitted/*"))) == 3)
    time.sleep(0.2)
    first.kill()
    first.wait()
    jobs = queued(name)
    assert len({job.partition("_")[0] for job in jobs}) == 2  # Three jobs need two arrays there.

    second = subprocess.Popen(held, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert "Submitting 0 jobs" in second.stdout.readline()
    subprocess.run(["scancel", jobs[0]], check=True)
    subprocess.run(["scontrol", "release", ",".join(jobs[1:])], check=True)
    assert "No job is left running" in second.communicate(timeout=240)[0]
    assert second.returncode == 1
    before = finished(tmp_path)
    assert len(before) == 2

    wait_for(lambda: not queued(name))
    command("rulkit.train", *sweep)
    assert len(finished(tmp_path)) == 3
    assert before.items() <= finished(tmp_path).items()
    assert extractions(tmp_path) == tiny.names()
    script = next(tmp_path.glob("sweep/.submitit/*/*.sh")).read_text()
    assert "--gpus-per-node=1" in script
    assert "export SRUN_CPUS_PER_TASK" in script
