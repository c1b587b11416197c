"""Submitting a sweep's jobs to SLURM, and waiting until every one has ended, however it does."""

import getpass
import logging
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from rulkit.errors import InputError
from rulkit.files import replacing
from rulkit.train.sweep import job_folder

log = logging.getLogger(__name__)

DEFAULT_ARRAY_SIZE = 1001
LONGEST_POLL_S = 30.0
RESULT_DELAY_S = 15.0
"""How long a shared file system may take to show the result of a job that has ended."""
INHERIT_CORES = 'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"'
"""From SLURM 22.05, srun does not take this from sbatch."""

Job = submitit.Job[JobReturn]


def launch(launcher: Any, overrides: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
    """Run the jobs. One that an earlier launcher left in SLURM's queue is awaited, not repeated."""
    try:
        jobs = _submit(launcher, overrides, first)
    except RuntimeError as error:  # There is no SLURM here, or it refuses the job.
        raise InputError(str(error)) from None
    _wait(jobs)
    return list(map(_result, jobs, map(job_folder, overrides)))


def _submit(launcher: Any, overrides: Sequence[Sequence[str]], first: int) -> list[Job]:
    sweep = launcher.config.hydra.sweep.dir
    executor = _executor(**launcher.params)
    id_files = [Path(sweep, ".submitit/submitted", job_folder(job)) for job in overrides]
    jobs = still_queued(executor.folder, id_files)
    new = [index for index in range(len(overrides)) if index not in jobs]
    size = array_size()
    state = Singleton.get_state()
    for start in range(0, len(new), size):
        part = new[start : start + size]
        calls = [(list(overrides[i]), "hydra.sweep.dir", first + i, "", state) for i in part]
        submitted = executor.map_array(launcher, *zip(*calls, strict=True))
        for index, job in zip(part, submitted, strict=True):
            with replacing(id_files[index]) as scratch:
                scratch.write_text(job.job_id)
            jobs[index] = job
    log.info("Submitted %d jobs into %s, of %d to wait for", len(new), sweep, len(jobs))
    return [jobs[index] for index in sorted(jobs)]


def _executor(submitit_folder: str, max_num_timeout: int, **settings: Any) -> submitit.AutoExecutor:
    if settings["cpus_per_task"]:
        settings["setup"] = [INHERIT_CORES, *(settings["setup"] or ())]
    executor = submitit.AutoExecutor(
        submitit_folder, "slurm", slurm_max_num_timeout=max_num_timeout
    )
    common = vars(BaseQueueConf())
    executor.update_parameters(
        **{key if key in common else f"slurm_{key}": value for key, value in settings.items()}
    )
    return executor


def _ask(*command: str) -> str | None:
    """Return what a SLURM command prints, or None if the controller does not answer."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout


def array_size() -> int:
    """The most jobs that one array may hold at this site."""
    config = _ask("scontrol", "show", "config") or ""
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    return max(1, min(map(int, limits), default=DEFAULT_ARRAY_SIZE))


def _queue() -> set[str] | None:
    """The ids of the user's jobs. Without --all, those on a hidden partition would be left out.

    Unlike sacct, squeue needs no accounting database.
    """
    options = "--all", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"
    listed = _ask("squeue", *options)
    return None if listed is None else set(listed.split())


def still_queued(folder: Path, id_files: Sequence[Path]) -> dict[int, Job]:
    """The jobs that are still in SLURM's queue, by the place of the file that holds their id."""
    earlier = {index: file.read_text() for index, file in enumerate(id_files) if file.is_file()}
    if not earlier:
        return {}
    if (queue := _queue()) is None:
        raise InputError("squeue does not answer, so this sweep's earlier jobs may still run")
    return {
        i: submitit.SlurmJob(folder, job_id) for i, job_id in earlier.items() if job_id in queue
    }


def _wait(jobs: Sequence[Job]) -> None:
    """Return once every job has a result, or has left the queue without one."""
    pause = 0.2
    while waiting := {job.job_id for job in jobs if not job.paths.result_pickle.exists()}:
        if (queue := _queue()) is not None and not waiting & queue:
            time.sleep(RESULT_DELAY_S)
            return
        time.sleep(pause := min(1.2 * pause, LONGEST_POLL_S))


def _result(job: Job, name: str) -> JobReturn:
    with suppress(RuntimeError):
        if job.paths.result_pickle.exists():
            return job.results()[0]
    message = f"the job {name} crashed, or was killed or cancelled; see {job.paths.stderr}"
    log.error("%s", message)
    failure = JobReturn(status=JobStatus.FAILED)
    failure.return_value = InputError(
        f"{message}. No job is left running: run the sweep again to finish it"
    )
    return failure
