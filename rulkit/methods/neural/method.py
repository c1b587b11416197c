"""The method around a network: its ensemble and its answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from rulkit.core import FeatureTable, Prediction, State, clone
from rulkit.core.method import Tables
from rulkit.core.targets import Target
from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.methods.clock import LEVELS
from rulkit.methods.neural import checks
from rulkit.methods.neural.building import build, reads_a_file, seeded
from rulkit.methods.neural.inputs import Inputs
from rulkit.methods.neural.interval import Interval
from rulkit.methods.neural.sampling import Trained, TrainingSet
from rulkit.methods.neural.settings import NeuralSettings, lightning_package
from rulkit.methods.neural.windows import padded
from rulkit.models.neural.ensemble import Looped
from rulkit.progress import progress


@dataclass
class Neural(NeuralSettings):
    """Any ``nn.Module`` class with ``network(features=n)``: ``(batch, window, n) -> (batch,)``.

    Its arguments are those of :class:`~rulkit.methods.neural.settings.NeuralSettings`.

    It learns the life fraction at each window's newest snapshot. One copy is trained for each
    inner fold of the training bearings, and their mean answers. The bearings that each copy never
    saw choose the learning rate and the epoch, and calibrate the interval.

    Several folds train at once under ``torch.vmap``. Dropout, batch norm, ``nn.LSTM``, a logger or
    a further ``Trainer`` argument makes them train in turn, which is slower.

    A ``LightningModule`` is trained as it is written instead, and may predict its own interval.

    If an argument names a file, such as a checkpoint, the built network is saved whole. The classes
    within it must then be trusted too.
    """

    scaling: Inputs = field(init=False, repr=False)
    fitted_target: Target = field(init=False, repr=False, default_factory=Target)
    interval: Interval | None = field(init=False, repr=False, default=None)
    """None if the network predicts quantiles."""
    weights: dict[str, Tensor] = field(init=False, repr=False, default_factory=dict)
    """The network's parameters and buffers, with the members along the first dimension."""
    template: nn.Module | None = field(init=False, repr=False, default=None)
    """A built network, kept if an argument names a file. The members are then copies of it, so
    that the constructor never has to read that file again."""
    found: dict[str, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).pop("members", None)  # A clone must not answer with its original's networks.

    @property
    def chosen(self) -> dict[str, Any]:
        return self.found

    @property
    def validation_error(self) -> float | None:
        return self.found.get("validation_rmse")

    @property
    def reads_levels(self) -> bool:
        return not self.weights or self.scaling.reads_levels

    @cached_property
    def members(self) -> Looped:
        """The trained networks."""
        if not self.weights:
            raise InputError(f"this {self.label} is not fitted: call fit first")
        count = len(next(iter(self.weights.values())))
        members = Looped(build(self, self.scaling, count, self.template))
        members.load_weights(self.weights)
        return members.eval()

    def fit(self, tables: Tables) -> Self:
        (fitted,) = self.fit_each([tables])
        vars(self).update(vars(fitted))
        return self

    def fit_each(self, sets: Sequence[Tables]) -> Iterator[Self]:
        """Train neighbouring folds as one batch, where that changes nothing that they learn."""
        # These two import Lightning, which serving does not need.
        from rulkit.methods.neural.fitting import train_networks
        from rulkit.methods.neural.own_training import train_modules

        train = train_modules if lightning_package(self.network) else train_networks
        with progress(f"Training {self.label}", len(sets)) as advance:
            for result in train(self, map(self._training_set, sets)):
                yield clone(self)._adopt(result)
                advance(1)

    def _training_set(self, tables: Tables) -> TrainingSet:
        labelled = [table for table in tables if table.bearing.failed]
        unlabelled = [t for t in tables if self.uses_unlabelled and not t.bearing.failed]
        if self.uses_unlabelled and not unlabelled:
            raise InputError(
                f"{self.label} needs unlabelled runs of the target, which the transfer protocol "
                "gives with unlabelled=others if the target has two bearings or more"
            )
        return TrainingSet(self, labelled, unlabelled)

    def _adopt(self, trained: Trained) -> Self:
        """Take over the weights, check them, and calibrate the interval on the held-out rows."""
        fold = trained.fold
        self.scaling = fold.inputs
        self.fitted_target = fold.target
        self.weights = {name: stack.to(fold.device) for name, stack in trained.weights.items()}
        if reads_a_file(self):
            (self.template,) = build(self, fold.inputs, 1)
        x, labels = fold.windows[fold.held_out_items]
        first = self.members[0]
        checks.check_windows_are_independent(first, fold.sample, self.label)
        if trained.first_member is not None:
            checks.check_rebuilt(trained.first_member, first, fold.sample, self.label)
        with seeded(self.seed, fold.device), torch.no_grad():
            predicted = self.members(x).clamp(0, 1)
        if not predicted.isfinite().all():
            raise InputError(f"{self.label} predicts NaN after training; try a lower learning rate")
        if checks.quantiles_of(first):
            predicted = self._quantiles(predicted)[1]
        else:
            self.interval = self._calibrated(fold, predicted)
        rmse = float((predicted - labels).square().mean().sqrt())
        self.found = trained.chosen | {"validation_rmse": rmse}
        return self

    def _calibrated(self, fold: TrainingSet, predicted: Tensor) -> Interval:
        items = fold.held_out_items
        truth = torch.cat([table.life_fraction for table in fold.tables])[items]
        fraction = self._life_fraction(fold.age_s[items], predicted)
        return Interval.of(fraction, truth, len(fold.tables))

    def _life_fraction(self, age_s: Tensor, output: Tensor) -> Tensor:
        """The life fraction that an output stands for, whatever label it was trained on."""
        if self.target == "life_fraction":
            return output
        return age_s / (age_s + self.fitted_target.rul_s(age_s, output))

    def _quantiles(self, answers: Tensor) -> Tensor:
        """Pick the interval's three levels from the last axis, and move them to the first."""
        levels = checks.quantiles_of(self.members[0])
        in_order = answers.sort(-1).values  # Predicted quantiles can cross.
        return in_order[..., [levels.index(level) for level in LEVELS]].movedim(-1, 0)

    @torch.no_grad()
    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        members = self.members
        age_s = rows.age_s
        if not len(rows):
            return Prediction(age_s, age_s, age_s, age_s), state
        series, remembered = self.scaling(rows, state)
        series = padded(series, self.window, state.get("window"))
        windows = series.unfold(0, self.window, 1).mT
        size = batch_size(series.device, 64 * windows[0].numel(), 64 << 20)
        batches = (x.contiguous() for x in windows.split(size))
        answers = [torch.stack([net(x).reshape(len(x), -1) for net in members]) for x in batches]
        prediction = self._prediction(age_s, torch.cat(answers, 1).double().clamp(0, 1))
        return prediction, remembered | {"window": series[len(rows) :].clone()}

    def _prediction(self, age_s: Tensor, answers: Tensor) -> Prediction:
        """Average ``(members, rows, outputs)`` over the members, and turn that into a RUL."""
        answers = answers.unflatten(0, (self.trials, -1))
        rul_s = partial(self.fitted_target.rul_s, age_s)
        if self.interval is None:
            least_used, trials, most_used = self._quantiles(answers).mean(2)
            output = trials.mean(0)
            low = rul_s(most_used.mean(0))
            high = rul_s(least_used.mean(0))
        else:
            trials = answers[..., 0].mean(1)
            output = trials.mean(0)
            low, high = self.interval.bounds(age_s, self._life_fraction(age_s, output))
        median = rul_s(output)
        return Prediction(
            output,
            median,
            low.minimum(median),
            high.maximum(median),
            trials=trials if self.trials > 1 else None,
        )
