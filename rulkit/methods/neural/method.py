"""The method around a network: its settings, its ensemble and its answers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from rulkit.core import FeatureTable, Method, Prediction, State, clone
from rulkit.core.method import Tables
from rulkit.core.targets import Target
from rulkit.devices import batch_size
from rulkit.errors import InputError, check_count
from rulkit.methods.neural import checks
from rulkit.methods.neural.building import NetworkBuilder, check_class, lightning_package, seeded
from rulkit.methods.neural.inputs import Inputs
from rulkit.methods.neural.interval import Interval
from rulkit.methods.neural.sampling import Sampling, Trained, TrainingSet
from rulkit.methods.neural.windows import check_window, padded
from rulkit.models.checks import positive_numbers
from rulkit.models.neural.ensemble import Looped
from rulkit.progress import progress

EPOCHS = 20
ADAPTATIONS = ("none", "dann", "mmd")
SETTINGS_OF_OUR_LOOP = ("lr", "weight_decay", "patience", "adaptation", "adaptation_weight")
"""These apply to a plain network, and not to a ``LightningModule``."""


@dataclass
class Neural(Method):
    """Any ``nn.Module`` class with ``network(features=n)``: ``(batch, window, n) -> (batch,)``.

    It learns the life fraction at each window's newest snapshot. One copy is trained for each
    inner fold of the training bearings, and their mean answers. The bearings that each copy never
    saw choose the learning rate and the epoch, and calibrate the interval.

    Several folds train at once under ``torch.vmap``. Dropout, batch norm, ``nn.LSTM``, a logger or
    a further ``Trainer`` argument makes them train in turn, which is slower.

    A ``LightningModule`` is trained as it is written instead, and may predict its own interval.

    If an argument names a file, such as a checkpoint, the built network is saved whole. The classes
    within it must then be trusted too.
    """

    network: Any
    """The class, or a ``functools.partial`` of it, whose keywords become ``arguments``."""
    window: int = 32
    arguments: dict[str, Any] = field(default_factory=dict)
    """Further keywords of the network's constructor. One that takes ``window`` is given it."""
    inputs: Sequence[str] = Inputs.kinds
    """What the network sees: see :class:`Inputs`."""
    lr: Sequence[float] = (0.005, 0.02)
    """The learning rates to search."""
    weight_decay: float = 0.1
    jitter: float | None = None
    """The spread of the random shift that each input gets in training, the same over a window.
    None is 0.5, or 0 for a ``LightningModule``."""
    batch_size: int = 32
    patience: int = 4
    """In epochs."""
    trials: int = 1
    """Ensembles with different random numbers, which train as one batch."""
    seed: int = 0
    trainer: dict[str, Any] = field(default_factory=dict, metadata={"saved": False})
    """Keyword arguments of Lightning's ``Trainer``."""
    batches_per_epoch: int = 16
    target: str = "life_fraction"
    cap_s: float | None = None
    """These two choose the label: see :class:`~rulkit.core.targets.Target`."""
    adaptation: str = "none"
    """``dann`` or ``mmd`` also aligns the network's codes with those of the unlabelled runs."""
    adaptation_weight: float = 0.1
    """Of the domain penalty, which is added to the mean squared error."""

    trained_with: dict[str, Any] = field(init=False, repr=False)
    """What a file can hold of ``trainer``. It tells one job's unfinished fits from another's."""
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
        if isinstance(self.network, partial):
            self.network, self.arguments = self.network.func, self.network.keywords | self.arguments
        check_class(self.network, self.window, self.arguments)
        if self.jitter is None:
            self.jitter = 0.0 if lightning_package(self.network) else 0.5
        self.lr = positive_numbers("lr", self.lr)
        self.inputs = list(Inputs(self.inputs).kinds)
        self._check_settings()
        self.trainer = {key: value for key, value in self.trainer.items() if value is not None}
        self.trained_with = {
            key: value if isinstance(value, str | int | float) else type(value).__name__
            for key, value in self.trainer.items()
        }
        vars(self).pop("members", None)

    def _check_settings(self) -> None:
        for key in ("batch_size", "batches_per_epoch", "patience", "trials"):
            check_count(key, getattr(self, key))
        check_window(self.window)
        Target(self.target, self.cap_s)
        for key in ("weight_decay", "jitter", "adaptation_weight"):
            if not 0 <= getattr(self, key) < math.inf:
                raise InputError(f"{key}={getattr(self, key)}: expected 0 or more")
        if self.adaptation not in ADAPTATIONS:
            raise InputError(f"adaptation={self.adaptation}: expected {', '.join(ADAPTATIONS)}")

    @property
    def label(self) -> str:
        name = vars(self.network).get("name")
        name = name if isinstance(name, str) else self.network.__name__
        return name if self.adaptation == "none" else f"{name}_{self.adaptation}"

    @property
    def uses_unlabelled(self) -> bool:  # type: ignore[override]
        asks = "unlabelled" in getattr(self.network, "batch_extras", ())
        return asks or self.adaptation != "none"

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
        members = Looped(self._builder.build(self.scaling, count, self.template))
        members.load_weights(self.weights)
        return members.eval()

    @property
    def _builder(self) -> NetworkBuilder:
        return NetworkBuilder(self.network, self.window, self.arguments, self.seed, self.label)

    def fit(self, tables: Tables) -> Self:
        (fitted,) = self.fit_each([tables])
        vars(self).update(vars(fitted))
        return self

    def fit_each(self, sets: Sequence[Tables]) -> Iterator[Self]:
        """Train neighbouring folds as one batch, where that changes nothing that they learn."""
        # These two import Lightning, which serving does not need.
        from rulkit.methods.neural.fitting import NetworkTraining
        from rulkit.methods.neural.own_training import train_modules

        assert self.jitter is not None
        sampling = Sampling(self.batch_size, self.batches_per_epoch, self.jitter, self.seed)
        common = self._builder, sampling, {"max_epochs": EPOCHS} | self.trainer
        folds = map(self._training_set, sets)
        if lightning_package(self.network):
            self._refuse_settings_of_our_loop()
            trained: Iterator[Trained] = (train_modules(fold, *common) for fold in folds)
        else:
            ours = {key: getattr(self, key) for key in SETTINGS_OF_OUR_LOOP}
            trained = NetworkTraining(*common, **ours).train(folds)
        with progress(f"Training {self.label}", len(sets)) as advance:
            for result in trained:
                yield clone(self)._adopt(result)
                advance(1)

    def _refuse_settings_of_our_loop(self) -> None:
        defaults = Neural(self.network, self.window, self.arguments)
        for key in SETTINGS_OF_OUR_LOOP:
            if getattr(self, key) != getattr(defaults, key):
                raise InputError(
                    f"{key}={getattr(self, key)} would have no effect: {self.network.__name__} is "
                    "a LightningModule, which has its own loss, optimiser and stopping rule"
                )

    def _training_set(self, tables: Tables) -> TrainingSet:
        labelled = [table for table in tables if table.bearing.failed]
        unlabelled = [t for t in tables if self.uses_unlabelled and not t.bearing.failed]
        if self.uses_unlabelled and not unlabelled:
            raise InputError(
                f"{self.label} needs unlabelled runs of the target, which the transfer protocol "
                "gives with unlabelled=others if the target has two bearings or more"
            )
        inputs = Inputs(self.inputs).fit(labelled)
        target = Target(self.target, self.cap_s).fit(labelled)
        return TrainingSet(labelled, inputs, self.window, self.trials, target, unlabelled)

    def _adopt(self, trained: Trained) -> Self:
        """Take over the weights, check them, and calibrate the interval on the held-out rows."""
        fold = trained.fold
        self.scaling, self.fitted_target = fold.inputs, fold.target
        self.weights = {name: stack.to(fold.device) for name, stack in trained.weights.items()}
        if self._builder.reads_a_file:
            (self.template,) = self._builder.build(fold.inputs, 1)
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
        return in_order[..., [levels.index(level) for level in checks.QUANTILES]].movedim(-1, 0)

    @torch.no_grad()
    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        members, age_s = self.members, rows.age_s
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
            low, high = rul_s(most_used.mean(0)), rul_s(least_used.mean(0))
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
