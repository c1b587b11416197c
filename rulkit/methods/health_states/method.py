"""Health states with a local RUL model for each (Liu, Zuo and Zhang, 2014)."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import torch

from rulkit.core import FeatureTable, Method, Prediction, State, clone
from rulkit.errors import InputError, check_count
from rulkit.features.health import run_feature_names, run_features
from rulkit.features.spectral import FAULT_FEATURES
from rulkit.methods.clock import Clock
from rulkit.methods.folds import held_out_rmse, inner_folds, shared_columns, thinned
from rulkit.methods.health_states.labelling import Labelling, label_run
from rulkit.methods.health_states.local_models import (
    LocalModel,
    RegressorRecipe,
    TrainingRows,
    fit_classifier,
)
from rulkit.models.checks import positive_numbers

log = logging.getLogger(__name__)

DEFAULT_C = tuple(4.0**power for power in range(-2, 4))
DEFAULT_GAMMA = tuple(4.0**power for power in range(-3, 2))
READINGS = {
    "beyond": ("edge", "bias"),
    "weights": ("late", "even"),
    "scaling": ("state", "all", "range"),
    "selector": ("rrelieff", "separability"),
    "width": ("grid", "analytic"),
}
"""The settings that choose between interpretations of the paper's text, and their values."""
MOST_ROWS = 3000
"""Of all training bearings together, because a kernel matrix grows as its square."""
LATE_IMFS = re.compile(r"_imf[6-9]_rms$")
"""EMD amplifies rounding, so these late IMFs differ between a CPU and a GPU. No SVM uses them."""
_Labelled = dict[tuple[int, tuple[str, ...]], Labelling]


@dataclass
class HealthStates(Method):
    """Label the training runs by clustering, classify each row's state, and regress its RUL there.

    Rows in the normal state get no life fraction and no RUL. The age-only baseline answers for a
    state with fewer than 12 training rows.
    """

    name: ClassVar[str] = "health_states"
    per_condition: ClassVar[bool] = True

    states: int = 3
    window: int = 11
    """Snapshots in the trailing mean."""
    variance: float = 0.98
    """The share of the variance that PCA keeps."""
    classifier_features: int = 11
    degradation_features: int = 14
    failure_features: int = 4
    """The number of features that this SVM keeps, as do the two settings above."""
    C: Sequence[float] | None = None
    """The grid of C, by default 4⁻² ... 4³."""
    gamma: Sequence[float] | None = None
    """The SVRs' grid of γ, by default 4⁻³ ... 4¹. Each is divided by the number of features."""
    epsilon: float = 0.01
    """The SVRs' margin, as a share of the state's longest training RUL."""
    max_rows: int = 300
    """Training rows per bearing, shared equally between its states, within 3,000 in all."""
    seed: int = 0
    weights: str = "late"
    """``late`` makes the clustering weigh the end of a life more, and ``even`` does not."""
    scaling: str = "state"
    """An SVR's inputs are z-scored within its ``state`` or over ``all`` states, or scaled by their
    ``range``."""
    selector: str = "rrelieff"
    """What picks an SVR's features: ``rrelieff``, or the paper's ``separability`` with the RUL's
    thirds as classes."""
    width: str = "grid"
    """Whether an SVR's γ comes from the ``grid``, or is ``analytic`` as in the paper."""
    beyond: str = "edge"
    """``edge`` clips an SVR's inputs to its training range. With ``bias``, far inputs all get the
    SVR's bias."""
    validate: bool = False
    """Also fit each inner fold, for the validation error that a fair sweep and Optuna choose by."""

    inputs: tuple[str, ...] = field(init=False, default=())
    """The columns that every training table had."""
    labellings: list[Labelling] = field(init=False, default_factory=list)
    classifier: LocalModel = field(init=False, default=cast(LocalModel, None))
    regressors: dict[str, LocalModel] = field(init=False, default_factory=dict)
    """By state name. The clock answers for a state that is missing here."""
    clock: Clock = field(init=False, default_factory=Clock)
    validation_rmse: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        check_count("method.states", self.states, 2)
        check_count("method.max_rows", self.max_rows, self.states)
        for key in ("window", "classifier_features", "degradation_features", "failure_features"):
            check_count(f"method.{key}", getattr(self, key))
        for key, allowed in READINGS.items():
            if (value := getattr(self, key)) not in allowed:
                raise InputError(f"method.{key}={value}: expected {' or '.join(allowed)}")

    @property
    def state_names(self) -> tuple[str, ...]:
        middle = [f"degradation_{number}" for number in range(1, self.states - 1)]
        return ("normal", *(["degradation"] if self.states == 3 else middle), "failure")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The 136 features, for two channels and a known geometry."""
        return run_feature_names(self.inputs)

    @property
    def chosen(self) -> dict[str, Any]:
        chosen: dict[str, Any] = {}
        for name, local in {"classifier": self.classifier, **self.regressors}.items():
            features = " ".join(self.feature_names[column] for column in local.columns.tolist())
            point = {"C": local.machine.C, "gamma": local.machine.gamma, "features": features}
            chosen |= {f"{name}_{key}": value for key, value in point.items()}
        return chosen

    @property
    def validation_error(self) -> float | None:
        return self.validation_rmse

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        return self._fit(tables, {})

    def fit_each(self, sets: Sequence[Sequence[FeatureTable]]) -> Iterator[Self]:
        """A run's labels depend on that run alone, so each is labelled once."""
        labelled: _Labelled = {}
        return (clone(self)._fit(tables, labelled) for tables in sets)

    def _fit(self, tables: Sequence[FeatureTable], labelled: _Labelled) -> Self:
        C = positive_numbers("method.C", DEFAULT_C if self.C is None else self.C)
        gamma = positive_numbers(
            "method.gamma", DEFAULT_GAMMA if self.gamma is None else self.gamma
        )
        self.inputs = _shared_columns(tables)
        if self.validate:
            plain = replace(self, validate=False)
            self.validation_rmse = held_out_rmse(plain, tables, lambda table: table.life_fraction)
        self.labellings = [self._labelling(table, labelled) for table in tables]
        rows = self._training_rows(tables)
        self.classifier = fit_classifier(rows, self.classifier_features, C)
        choices = self.scaling, self.selector, self.width, self.beyond
        recipe = RegressorRecipe(*choices, C, gamma, self.epsilon)
        self.regressors = {}
        for state, name in enumerate(self.state_names[1:], 1):
            count = self.failure_features if name == "failure" else self.degradation_features
            if rows.in_state(state).can_regress():
                self.regressors[name] = recipe.fit(rows, state, count)
            else:
                log.warning("The %s state has too few rows for an SVR, so the clock answers", name)
        self.clock = Clock().fit(tables)
        return self

    def _labelling(self, table: FeatureTable, labelled: _Labelled) -> Labelling:
        if (key := (id(table), self.inputs)) not in labelled:
            settings = self.states, self.variance, self.window, self.seed, self.weights
            shared = replace(table, names=self.inputs, values=table.columns(self.inputs))
            labelled[key] = label_run(shared, *settings)
        return labelled[key]

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        x, state = run_features(rows.columns(self.inputs), self.inputs, self.window, state)
        labels = self.classifier(x)
        rul_s = torch.full_like(rows.age_s, torch.nan)
        for label, name in enumerate(self.state_names[1:], 1):
            if name in self.regressors:
                local = self.regressors[name](x).clamp_min(0)
            else:
                local = self.clock.predict(rows).rul_s
            rul_s = torch.where(labels == label, local, rul_s)
        return Prediction(rows.age_s / (rows.age_s + rul_s), rul_s, state=labels), state

    def _training_rows(self, tables: Sequence[FeatureTable]) -> TrainingRows:
        """Thin each state of each run apart, so that a brief failure keeps all its rows."""
        most = max(1, min(self.max_rows, MOST_ROWS // len(tables)) // self.states)
        late_imfs = [
            place for place, name in enumerate(self.feature_names) if LATE_IMFS.search(name)
        ]
        held_out_in = [torch.empty_like(table.age_s) for table in tables]
        for number, fold in enumerate(inner_folds(tables)):
            for piece in fold.validation:
                held_out_in[piece.run][piece.rows] = number
        parts = []
        for table, labelling, folds in zip(tables, self.labellings, held_out_in, strict=True):
            x, _ = run_features(table.columns(self.inputs), self.inputs, self.window)
            x[:, late_imfs] = 0  # A constant column is chosen last, and then scaled to 0.
            states = labelling.states_at(table.age_s)
            spans = torch.arange(len(x), device=x.device).split(states.bincount().tolist())
            row = torch.cat([span[thinned(len(span), most, x.device)] for span in spans])
            parts.append((x[row], states[row], table.rul_s[row], folds[row]))
        return TrainingRows(*map(torch.cat, zip(*parts, strict=True)))


def _shared_columns(tables: Sequence[FeatureTable]) -> tuple[str, ...]:
    shared = shared_columns(tables)
    from_snapshots = any(name.endswith("_imf1_rms") for name in shared)
    if from_snapshots and not any(name.endswith(FAULT_FEATURES) for name in shared):
        log.warning(
            "Leaving out the amplitudes at BPFO, BPFI, FTF and BSF: "
            "a training bearing's geometry or shaft rate is unknown"
        )
    return shared
