"""Where a sweep's jobs write, and how they share a machine."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from rulkit.files import locked

LONGEST_NAME = 150
"""Of a job's folder, without its digest. File systems limit a name's length."""
ALLOWED_GPUS = "RULKIT_ALLOWED_GPUS"
"""Carries CUDA_VISIBLE_DEVICES past submitit, which would give every local job GPU 0."""


def job_folder(overrides: Iterable[str]) -> str:
    """Name a job by its overrides, in any order.

    >>> job_folder(["seed=1", "+experiment=elm_grid", "data.root=/a/b", "cache_dir=/c"])[:-7]
    'experiment=elm_grid,seed=1'
    """
    without_effect = "cache_dir=", "refit="
    kept = sorted(text.lstrip("+") for text in overrides if not text.startswith(without_effect))
    shown = [re.sub(r"[^\w.=-]+", "_", t, flags=re.ASCII) for t in kept if "data.root=" not in t]
    digest = hashlib.sha256("\n".join(kept).encode()).hexdigest()[:6]
    return f"{','.join(shown)[:LONGEST_NAME]}-{digest}".lstrip("-.")


class Plan(Callback):
    """Make every job's folder and log first, so that a report sees the jobs that never started."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            os.environ[ALLOWED_GPUS] = os.environ["CUDA_VISIBLE_DEVICES"]
        hydra = config.hydra
        if "BasicSweeper" not in hydra.sweeper._target_ or "job_folder" not in str(hydra.sweep):
            return
        listed = [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()]
        parser = OverridesParser.create(config_loader=GlobalHydra.instance().config_loader())
        choices = {}
        for override in parser.parse_overrides([*listed, *hydra.overrides.task]):
            key = override.get_key_element()
            is_swept = override.is_sweep_override()
            values = (
                override.sweep_string_iterator()
                if is_swept
                else [override.get_value_element_as_str()]
            )
            choices[key] = [f"{key}={value}" for value in values]
        for job in product(*choices.values()):
            (folder := Path(hydra.sweep.dir, job_folder(job))).mkdir(parents=True, exist_ok=True)
            (folder / "train.log").touch()


@contextmanager
def share_of_cores(hydra: Any) -> Iterator[int | None]:
    """Yield a job's thread count, or None for all cores.

    Submitit starts all local jobs at once, so each waits here for its share of the machine.
    """
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if os.environ.get("SUBMITIT_EXECUTOR") != "local":
        # A step may be bound to fewer cores than its job was promised.
        yield min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", 0))) or None
        return
    threads = min(cores, hydra.launcher.get("cpus_per_task") or 1)
    slots = cores // threads
    for slot in cycle(range(slots)):
        with locked(Path(hydra.sweep.dir) / ".submitit" / f"cores{slot}.lock", wait=False) as free:
            if free:
                if os.environ.get("CUDA_VISIBLE_DEVICES") and ALLOWED_GPUS in os.environ:
                    gpus = os.environ[ALLOWED_GPUS].split(",")
                    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
                yield threads
                return
        time.sleep(0.5 / slots)
