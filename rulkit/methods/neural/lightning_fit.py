"""One call of ``Trainer.fit``, for our ``LightningModule`` and a user's alike."""

import copy
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Trainer

from rulkit.methods.neural.building import lightning_package
from rulkit.methods.neural.sampling import Batches, TrainingSet
from rulkit.models.neural.trainer import quiet_trainer


def fit_module(
    module: Any, fold: TrainingSet, options: Mapping[str, Any], *loaders: Batches, **logged: float
) -> Trainer:
    """Train a module in place. A logger also gets the fold's bearings, and the ``logged`` values."""
    # The options are copied because a logger or a callback serves one training only.
    with quiet_trainer(
        copy.deepcopy(options), fold.device, str(lightning_package(type(module)))
    ) as trainer:
        for logger in trainer.loggers:
            logger.log_hyperparams(
                {**logged, "train": " ".join(t.bearing.name for t in fold.tables)}
            )
        trainer.fit(module, *loaders)
    return trainer
