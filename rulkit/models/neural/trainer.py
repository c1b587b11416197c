"""A Lightning ``Trainer`` that prints nothing, and leaves the process as it found it."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning.pytorch import Trainer

from rulkit.errors import InputError

_LOGGERS = ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric")
_QUIET = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
}


@contextmanager
def quiet_trainer(
    options: Mapping[str, Any], device: torch.device, package: str = "lightning.pytorch"
) -> Iterator[Trainer]:
    """Yield a ``Trainer`` for one device that prints and keeps nothing unless ``options`` ask.

    Lightning is also published as ``pytorch_lightning``, and the classes of the two do not mix.
    ``package`` names the one that the module to be trained comes from.
    """
    lightning = import_module(package)
    ours: dict[str, Any] = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "strategy": "auto",
        # Not SLURM's environment, which would requeue the job on a signal.
        "plugins": [import_module(f"{package}.plugins.environments").LightningEnvironment()],
    }
    if taken := sorted(ours.keys() & options.keys()):
        raise InputError(
            f"trainer.{taken[0]} cannot be set: networks train in one process, on the `device` "
            "of their input"
        )
    with _contained(options, device, package), TemporaryDirectory() as scratch:
        # Under SLURM, Lightning would load any hpc_ckpt_* file that lies in its root folder.
        writes = options.get("logger") or options.get("enable_checkpointing")
        defaults = _QUIET | {"default_root_dir": None if writes else scratch}
        try:
            trainer = lightning.Trainer(**{**defaults, **options, **ours})
        except (TypeError, ValueError) as error:
            raise InputError(f"trainer: {error}") from error
        if threading.current_thread() is threading.main_thread():
            # Lightning takes SIGTERM over, to answer it with exit status 0. Give it back.
            on_sigterm = signal.getsignal(signal.SIGTERM)
            trainer.callbacks.append(
                lightning.callbacks.LambdaCallback(
                    on_train_start=lambda *_: signal.signal(signal.SIGTERM, on_sigterm)
                )
            )
        yield trainer


@contextmanager
def _contained(options: Mapping[str, Any], device: torch.device, package: str) -> Iterator[None]:
    """Silence Lightning, undo what it sets for the whole process, and stop in the usual ways."""
    exceptions = import_module(f"{package}.utilities.exceptions")
    with ExitStack() as stack:
        for name in _LOGGERS:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        # Lightning leaves deterministic mode on, in which median raises an error on CUDA.
        if "deterministic" in options:
            stack.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="(pytorch_)?lightning")
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.cuda.device(device if device.type == "cuda" else -1))
        on_sigint = signal.getsignal(signal.SIGINT)
        try:
            yield
        except exceptions.MisconfigurationException as error:
            raise InputError(f"trainer: {error}") from error
        except exceptions.SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as stop:
            # Lightning answers Ctrl-C by exiting, which would end a notebook's kernel.
            if not isinstance(stop.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, on_sigint)
            raise KeyboardInterrupt from None
