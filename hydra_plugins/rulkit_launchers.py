"""Submitit's SLURM launcher, made to see every job to its end. Hydra finds plugins only here.

Every Hydra application imports this file, so it must load nothing heavy, and work without the
extra ``cluster``.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

with suppress(ImportError):
    from hydra_plugins.hydra_submitit_launcher.submitit_launcher import BaseSubmititLauncher

    class Slurm(BaseSubmititLauncher):
        _EXECUTOR = "slurm"

        def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Any:
            from rulkit.train.launching import launch

            return launch(self, job_overrides, initial_job_idx)
