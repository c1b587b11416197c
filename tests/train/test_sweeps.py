"""Sweeps through the real launchers."""

import json
import logging
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace
from uuid import uuid4

import pytest
import torch
from omegaconf import OmegaConf

from rulkit.data import write_fleet
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.methods import LifeFraction
from rulkit.report.__main__ import main as report
from rulkit.train.__main__ import main
from rulkit.train.sweep import job_folder, share_of_cores

SMALL = ["model.C=[1]", "model.hidden=[10]", "method.feature_counts=[5]"]


@pytest.fixture
def sweep(tmp_path, tiny, monkeypatch):
    """The arguments of a sweep over files, with an empty cache."""
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # Hydra replaces them.
    monkeypatch.setattr(root, "level", root.level)
    write_fleet(tmp_path / "fleet", tiny)
    data = ["data=folder", f"data.root={tmp_path}/fleet", "data.interval_s=600"]
    return ["-m", *SMALL, *data, f"cache_dir={tmp_path}/cache", f"hydra.sweep.dir={tmp_path}/sweep"]


def finished(tmp_path):
    """The finished jobs by their seed and k, each with a mark that running it again removes."""
    jobs = {}
    for path in tmp_path.glob("sweep/*/run.json"):
        record = {"mark": uuid4().hex} | json.loads(path.read_text())
        path.write_text(json.dumps(record))
        jobs[record["config"]["seed"], record["config"]["method"]["k"]] = record["mark"]
    return jobs


def extractions(tmp_path):
    logs = "".join(path.read_text() for path in tmp_path.glob("sweep/*/train.log"))
    return sorted(re.findall(r"(\w+): extracted \d+ snapshots", logs))


def test_a_second_sweep_does_only_what_is_left(sweep, tmp_path, tiny, capsys):
    with pytest.raises(SystemExit, match="k=999"):
        main([*sweep, "seed=0,1", "method.k=999,5"])
    assert "Traceback" not in "".join(capsys.readouterr())
    first = finished(tmp_path)
    assert set(first) == {(0, 5), (1, 5)}
    report([f"{tmp_path}/sweep"])
    assert "last failed with: " in (printed := capsys.readouterr().out) and "k=999" in printed

    next(tmp_path.glob("sweep/*k=5*seed=1*/metrics.csv")).unlink()
    main([*sweep, "method.k=5", "seed=2,1,0"])
    second = finished(tmp_path)
    assert [job for job in sorted(second) if second[job] != first.get(job)] == [(1, 5), (2, 5)]
    assert extractions(tmp_path) == tiny.names()

    max((tmp_path / "fleet/simulated1_1").iterdir()).unlink()
    main([*sweep, "method.k=5", "seed=0"])
    assert finished(tmp_path)[0, 5] != second[0, 5]


def test_jobs_that_an_interrupted_sweep_never_reached_are_listed(sweep, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rulkit.train.experiment.train", interrupt)
    with pytest.raises(SystemExit, match="130"):
        main([*sweep, "seed=0,1"])
    with pytest.raises(SystemExit, match=r"seed=0-\w+, started but .*\n.*seed=1-\w+, not started"):
        report([f"{tmp_path}/sweep"])


def test_a_machine_without_slurm_gets_one_message(sweep, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"error: .*srun"):
        main([*sweep, "hydra/launcher=slurm_gpu"])


def test_local_jobs_share_the_cores_and_the_cache(sweep, command, tmp_path, tiny):
    command("rulkit.train", *sweep, "seed=0,1", "hydra/launcher=local")
    assert set(finished(tmp_path)) == {(0, 10), (1, 10)}
    assert {json.loads(p.read_text())["threads"] for p in tmp_path.glob("sweep/*/run.json")} == {1}
    assert extractions(tmp_path) == tiny.names()


def test_a_local_job_waits_for_free_cores(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "local")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("RULKIT_ALLOWED_GPUS", "5,7")
    hydra = OmegaConf.create({"sweep": {"dir": str(tmp_path)}, "launcher": {"cpus_per_task": 9999}})
    first_job, pauses = ExitStack(), []

    def pause(seconds):
        """The first job ends during the second one's third pause."""
        pauses.append(seconds)
        if len(pauses) == 3:
            first_job.close()

    monkeypatch.setattr("rulkit.train.sweep.time", SimpleNamespace(sleep=pause))
    every_core = first_job.enter_context(share_of_cores(hydra))
    with share_of_cores(hydra) as threads:
        assert len(pauses) == 3 and threads == every_core <= os.cpu_count()
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"


def test_a_job_of_another_release_is_not_taken_as_done(train, tiny_job, capsys):
    job = [*tiny_job[:3], "method=pooled_clock"]
    record = train(*job) / "run.json"
    train(*job, resume=True)
    assert capsys.readouterr().out.count("Already done") == 1
    stored = json.loads(record.read_text())
    for older in (
        stored | {"code": {"rulkit": "0"}},
        {k: stored[k] for k in stored.keys() - {"code"}},
    ):
        record.write_text(json.dumps(older))
        train(*job, resume=True)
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


def test_an_allocated_gpu_is_not_left_idle(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(InputError, match=r"built for CUDA: 13.0\) cannot use it.*/cu126"):
        resolve_device("auto")
    assert resolve_device("cpu").type == "cpu"


def test_the_launcher_waits_for_a_result_that_the_file_system_shows_late(tmp_path, monkeypatch):
    from rulkit.train import launching

    now = [0.0]

    def sleep(seconds):
        now[0] += seconds
        if now[0] > 110:
            (tmp_path / "late").touch()

    def queue():
        """The controller is silent at first. Both jobs leave its queue after 100 seconds."""
        if now[0] < 50:
            return None
        return {"late", "killed"} if now[0] < 100 else set()

    monkeypatch.setattr(launching, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(launching, "_queue", queue)
    jobs = [
        SimpleNamespace(job_id=name, paths=SimpleNamespace(result_pickle=tmp_path / name))
        for name in ("late", "killed")
    ]
    launching._wait(jobs)
    assert (tmp_path / "late").exists() and now[0] < 200


def queued(name):
    listed = ["squeue", "--noheader", "--array", "--format=%i", f"--name={name}"]
    return subprocess.check_output(listed, text=True).split()


def launched(line):
    """Start a launcher. Return it once its jobs are in the queue, with what it says of them."""
    launcher = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return launcher, next(said for said in launcher.stdout if "Submitted" in said)


@pytest.mark.skipif("RULKIT_TEST_SLURM" not in os.environ, reason="needs the cluster of .ci/slurm")
def test_a_slurm_sweep_outlives_its_launcher_and_a_killed_job(sweep, command, tmp_path, tiny):
    name = f"rulkit-test-{os.getpid()}"
    sweep = [*sweep, "seed=0,1,2", "device=cpu", "hydra/launcher=slurm_gpu"]
    sweep += ["hydra.launcher.cpus_per_task=2", f"hydra.launcher.name={name}"]
    # Held jobs stay in the queue for as long as the test needs.
    held = [sys.executable, "-m", "rulkit.train", *sweep]
    held.append("+hydra.launcher.additional_parameters.hold=true")
    first, said = launched(held)
    assert "Submitted 3 jobs" in said
    first.kill()
    first.communicate()
    jobs = queued(name)
    assert len({job.partition("_")[0] for job in jobs}) == 2  # Three jobs need two arrays there.

    second, said = launched(held)
    assert "Submitted 0 jobs" in said
    subprocess.run(["scancel", jobs[0]], check=True)
    subprocess.run(["scontrol", "release", ",".join(jobs[1:])], check=True)
    assert "No job is left running" in second.stdout.read()
    assert second.wait() == 1
    before = finished(tmp_path)
    assert len(before) == 2

    command("rulkit.train", *sweep)
    assert len(finished(tmp_path)) == 3
    assert before.items() <= finished(tmp_path).items()
    assert extractions(tmp_path) == tiny.names()
    script = next(tmp_path.glob("sweep/.submitit/*/*.sh")).read_text()
    assert "--gpus-per-node=1" in script
    assert "export SRUN_CPUS_PER_TASK" in script


def test_moved_data_is_the_same_data(train, tiny, tmp_path):
    def fingerprint(root):
        job = "method=pooled_clock", "data=folder", f"data.root={root}", "data.interval_s=600"
        return json.loads((train(*job) / "run.json").read_text())["data_fingerprint"]

    root = write_fleet(tmp_path / "fleet", tiny)
    sorted((root / "simulated1_1").iterdir())[3].write_bytes(b"")  # Its path is in a message.
    assert fingerprint(root) == fingerprint(root.rename(tmp_path / "moved"))
