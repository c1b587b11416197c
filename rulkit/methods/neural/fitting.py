"""Fitting plain networks: which folds train together, and the search for a learning rate."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from rulkit.errors import InputError
from rulkit.methods.neural.building import NetworkBuilder, seeded
from rulkit.methods.neural.checks import check_network
from rulkit.methods.neural.lightning_fit import fit_module
from rulkit.methods.neural.regression import FoldTraining, Regression
from rulkit.methods.neural.sampling import Sampling, Trained, TrainingSet
from rulkit.models.neural.ensemble import Looped, Stacked, can_stack
from rulkit.models.neural.objective import DomainClassifier, MaximumMeanDiscrepancy, Objective

FOLDS_AT_ONCE = {"cpu": 6, "cuda": 32}
"""More would gain little, and a killed job would lose more."""
STACK_BYTES = 256 << 20
"""No more folds join a batch once its series and held-out windows are this large."""


@dataclass(frozen=True)
class NetworkTraining:
    """Trains an ensemble for each fold. :class:`~rulkit.methods.Neural` explains the settings."""

    builder: NetworkBuilder
    sampling: Sampling
    options: Mapping[str, Any]
    """Keyword arguments of the ``Trainer``."""
    lr: Sequence[float]
    weight_decay: float
    patience: int
    adaptation: str
    adaptation_weight: float

    def train(self, folds: Iterable[TrainingSet]) -> Iterator[Trained]:
        """Yield each fold's result as soon as its batch of folds is done."""
        batch: list[TrainingSet] = []
        stackable = False
        for fold in folds:
            if batch and not (stackable and self._can_join(fold, batch)):
                yield from self._search(batch, stackable)
                batch = []
            if not batch:
                stackable = self._try_network(fold)
            batch.append(fold)
        if batch:
            yield from self._search(batch, stackable)

    def _can_join(self, fold: TrainingSet, batch: Sequence[TrainingSet]) -> bool:
        return (
            # Clipping and callbacks would couple the folds, and a log should describe one.
            self.options.keys() <= {"max_epochs"}
            and fold.inputs.features == batch[0].inputs.features
            and len(batch) < FOLDS_AT_ONCE[fold.device.type]
            and sum(each.nbytes for each in (fold, *batch)) < STACK_BYTES
        )

    def _try_network(self, fold: TrainingSet) -> bool:
        """Check a new network, and return whether its copies can train as one stack."""
        (network,) = self.builder.build(fold.inputs, 1)
        has_codes = hasattr(network, "encode") and hasattr(network, "head")
        if self.adaptation != "none" and not has_codes:
            raise InputError(
                f"adaptation={self.adaptation} aligns codes, so {type(network).__name__} "
                "needs `encode` and `head`, with forward(x) = head(encode(x))"
            )
        with seeded(self.builder.seed, fold.device):
            check_network(network, fold.sample, self.builder.label)
            return can_stack(network, fold.sample)

    def _search(self, folds: Sequence[TrainingSet], stackable: bool) -> Iterator[Trained]:
        """Train at every learning rate, and keep each fold's best."""
        by_rate = [self._train_at(lr, folds, stackable) for lr in self.lr]
        for trainings in zip(*by_rate, strict=True):
            best = min(trainings, key=lambda training: training.error)
            yield Trained(best.fold, best.weights, {"lr": best.lr, "epochs": best.epoch})

    def _train_at(
        self, lr: float, folds: Sequence[TrainingSet], stackable: bool
    ) -> list[FoldTraining]:
        # Every fold starts from the same members, whichever others share its batch.
        first = self._objectives(folds[0], max(fold.members for fold in folds))
        members: list[nn.Module] = []
        trainings = []
        for fold in folds:
            trainings.append(FoldTraining(fold, self.sampling, lr, start=len(members)))
            members += first[: fold.members]
        with seeded(self.builder.seed, folds[0].device):
            objectives = (Stacked(members) if stackable else Looped(members)).train()
            module = Regression(objectives, trainings, self.weight_decay, self.patience)
            epochs = fit_module(module, folds[0], self.options, lr=lr)
        for own in trainings:
            if not own.weights:  # The Trainer's limits allowed no validation, or none was finite.
                own.keep(objectives, math.inf, epochs)
        return trainings

    def _objectives(self, fold: TrainingSet, count: int) -> list[Objective]:
        networks: list[Any] = self.builder.build(fold.inputs, count)
        penalties: Sequence[nn.Module | None] = [None] * count
        if self.adaptation == "mmd":
            penalties = [MaximumMeanDiscrepancy()] * count
        elif self.adaptation == "dann":
            with seeded(self.builder.seed, fold.device), torch.device("cpu"):
                width = networks[0].eval().encode(fold.sample)[0].numel()
                penalties = [DomainClassifier(width).to(fold.device) for _ in networks]
        pairs = zip(networks, penalties, strict=True)
        return [Objective(network, penalty, self.adaptation_weight) for network, penalty in pairs]
