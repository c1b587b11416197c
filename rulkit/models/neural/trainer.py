"""A Lightning ``Trainer`` that prints nothing, and leaves the process as it found it."""

import inspect
import logging
import os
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


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse a key that is no argument of the ``Trainer``."""
    if unknown := sorted(options.keys() - inspect.signature(Trainer).parameters.keys()):
        raise InputError(f"trainer.{unknown[0]}: no such argument of Lightning's Trainer")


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
    with _contained(device, package), _torch_flags_restored(), TemporaryDirectory() as scratch:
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
def _contained(device: torch.device, package: str) -> Iterator[None]:
    """Silence Lightning, record gradients, and turn its ways of stopping into the usual ones."""
    exceptions = import_module(f"{package}.utilities.exceptions")
    with ExitStack() as stack:
        for name in _LOGGERS:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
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


@contextmanager
def _torch_flags_restored() -> Iterator[None]:
    """Undo what ``deterministic`` and ``benchmark`` set for the whole process.

    Left on, the first would make operations such as ``median`` raise an error on CUDA.
    """
    deterministic, warn_only = _determinism()
    benchmark, workspace = torch.backends.cudnn.benchmark, os.environ.get("CUBLAS_WORKSPACE_CONFIG")
    try:
        yield
    finally:
        if _determinism() != (deterministic, warn_only):  # Setting it imports the compiler.
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
        torch.backends.cudnn.benchmark = benchmark
        if workspace is None:
            os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)
        else:
            os.environ["CUBLAS_WORKSPACE_CONFIG"] = workspace


def _determinism() -> tuple[bool, bool]:
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
