"""One call of ``Trainer.fit``, for our ``LightningModule`` and a user's alike."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from rulkit.methods.neural.sampling import Batches, TrainingSet
from rulkit.methods.neural.settings import lightning_package
from rulkit.models.neural.trainer import quiet_trainer

EPOCHS = 20


def fit_module(
    module: Any,
    fold: TrainingSet,
    loaders: Sequence[Batches] = (),
    **logged: float,
) -> int:
    """Train a module in place, and return the number of epochs that it ran.

    It keeps its last weights, or the best of its ``ModelCheckpoint``. A logger also gets the fold's
    bearings, and the ``logged`` values.
    """
    # The options are copied because a logger or a callback serves one training only.
    options = {"max_epochs": EPOCHS} | copy.deepcopy(fold.settings.trainer)
    with quiet_trainer(options, fold.device, lightning_package(type(module))) as trainer:
        for logger in trainer.loggers:
            bearings = " ".join(table.bearing.name for table in fold.tables)
            logger.log_hyperparams({**logged, "train": bearings})
        trainer.fit(module, *loaders)  # type: ignore[arg-type]
        # The checkpoint may lie in a temporary folder, which is removed with the trainer.
        if best := getattr(trainer.checkpoint_callback, "best_model_path", ""):
            # This training has just written the file, so its pickles are the user's own.
            module.load_state_dict(torch.load(best, "cpu", weights_only=False)["state_dict"])
    return trainer.current_epoch
