"""The command line. PyTorch loads only once a job starts, so that ``--help`` is quick."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rulkit.errors import InputError, one_message
from rulkit.files import cache_folder, locked
from rulkit.train.composing import CONFIG_FOLDER, resolved
from rulkit.train.sweep import job_folder, share_of_cores


@contextmanager
def _in_sweep(folder: Path) -> Iterator[None]:
    """Run a sweep's job alone in its folder, and leave the cause there if it fails.

    A sweep that is started twice then runs each job once: the second finds it done. Hydra goes on
    with the other jobs after a failure, but reports only the first.
    """
    with locked(folder / ".lock"):
        (failure := folder / "failure.txt").unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            expected = isinstance(error, InputError | OSError)
            logging.getLogger(__name__).error("Job failed: %s", error, exc_info=not expected)
            failure.write_text(str(error).partition("\n")[0], "utf-8", "backslashreplace")
            raise


def _import_libraries() -> None:
    """Keep the garbage collector off the libraries' objects, which live as long as the process.

    Searching them again and again, during the imports and at exit, takes half a second.
    """
    gc.disable()
    try:
        import rulkit.train.experiment  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def job(config: DictConfig) -> float | None:
    """Run one job, and return the validation error, which a sweeper such as Optuna minimises."""
    run = HydraConfig.get()
    in_sweep = run.mode == RunMode.MULTIRUN
    folder = Path(run.runtime.output_dir)
    sweeper = run.runtime.choices["hydra/sweeper"]
    if sweeper == "basic" or not in_sweep:
        sweeper = None
    with _in_sweep(folder) if in_sweep else one_message(), share_of_cores(run) as threads:
        if "torch" not in sys.modules:
            _import_libraries()
        import torch

        from rulkit.train.experiment import train

        if threads:
            torch.set_num_threads(threads)
        error = train(resolved(config, run), folder, in_sweep, sweeper)
    if sweeper and error is None:
        raise InputError(
            f"hydra/sweeper={sweeper} tunes one method by its validation error, and this job has "
            "none. Give your method a validation_error, or list the values for a plain sweep"
        )
    return error


def register_resolvers() -> None:
    """Define the ``${job_folder:...}`` and ``${cache:...}`` that our configs use."""
    OmegaConf.register_new_resolver("job_folder", job_folder, replace=True)
    OmegaConf.register_new_resolver(
        "cache", lambda name, cache_dir: str(cache_folder(cache_dir) / name), replace=True
    )


def main(arguments: list[str] | None = None) -> None:
    """Run the command with these arguments, or else with those of the process."""
    register_resolvers()
    # This makes Hydra pass errors on to us, where it would otherwise print a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # A _target_ may name a module in the working folder, as it can under python -m.
    sys.path.insert(0, str(Path.cwd()))
    if arguments is not None:  # Hydra takes its arguments only from sys.argv.
        sys.argv[1:] = arguments
    with one_message(HydraException, OmegaConfBaseException):
        hydra.main(str(CONFIG_FOLDER), "config", version_base="1.3")(job)()


if __name__ == "__main__":
    main()
