"""What every method is, and what others may ask of it."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rulkit.core.chance import forked
from rulkit.core.prediction import Prediction
from rulkit.core.table import FeatureTable
from rulkit.errors import InputError

State = dict[str, Tensor]
"""What a method remembers of one bearing between steps. Its size is bounded; ``{}`` starts."""
Tables = Sequence[FeatureTable]


class Search(NamedTuple):
    """How a fit ranked its features and chose a point of a grid, for the report."""

    names: Sequence[str]
    weights: Tensor
    """One per name; the highest ``n_features`` were kept."""
    n_features: int
    axes: Mapping[str, Sequence[Any]]
    scores: Mapping[str, Tensor]
    """The validation RMSE over the two axes, by feature count. NaN marks a skipped point."""
    point: Mapping[str, Any]


@dataclass(init=False, eq=False)  # So that a subclass may also be an nn.Module.
class Method(ABC):
    """A whole recipe from feature tables to predictions.

    A method is a dataclass. Its settings are ordinary fields, and what it learns goes into fields
    with ``init=False``. A plain class with its own ``__init__`` works too. The class attributes and
    properties below say what it can do.

    Each fold gets its own copy of the tables' values and of the class's networks and estimators,
    and the same random numbers in PyTorch, NumPy and ``random``. After ``fit``, the modules among
    its attributes are put in ``eval()`` mode. ``step`` may answer in float32, or with NumPy arrays.
    """

    name: ClassVar[str] = ""
    """Its name in tables; by default, its class's. Variants are told apart by their settings."""
    per_condition: ClassVar[bool] = False
    """Whether protocols fit it on each operating condition apart."""
    uses_censored: ClassVar[bool] = False
    """Whether protocols also pass it the runs that have not failed."""
    uses_unlabelled: ClassVar[bool] = False
    """Whether it also gets a split's unlabelled runs. They come last, as runs that have not
    failed, and are never the test bearing."""
    needs_failures: ClassVar[bool] = True
    """If not, it can be fitted on runs none of which has failed, or on none at all."""
    takes_missing: ClassVar[bool] = False
    """Whether its tables may hold NaN and differ in their columns. If not, it gets only the
    columns that all training bearings have, and the rows in which none of those is missing."""
    reads_features: ClassVar[bool] = True
    """If not, it goes by the age alone, and no recording is a reason to withhold its answer."""
    self_referenced: ClassVar[bool] = False
    """Whether its alarm, and its estimates while that is on, rest on the bearing's own past alone.
    Those are then never withheld as outside the training range."""

    @property
    def label(self) -> str:
        """Its name in the ``model`` column."""
        return self.name or type(self).__name__

    @property
    def chosen(self) -> dict[str, Any]:
        """The parameters that ``fit`` chose, for ``parameters.csv``."""
        return {}

    @property
    def validation_error(self) -> float | None:
        """The RMSE on held-out training bearings at the settings that ``fit`` chose, if known."""
        return None

    @property
    def state_names(self) -> tuple[str, ...]:
        """The names of the health states that ``Prediction.state`` indexes."""
        return ()

    @property
    def reads_levels(self) -> bool:
        """If not, a sensor's gain drops out, and no level is outside its training range."""
        return True

    @property
    def findings(self) -> dict[str, Any]:
        """What a report may draw of the fit: a ``search``."""
        return {}

    @abstractmethod
    def fit(self, tables: Tables) -> Self:
        """Learn everything, scaling and tuning included, from these whole runs alone."""

    @abstractmethod
    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        """Predict a bearing's next rows, each from itself and earlier rows only."""

    def after_event(self, state: State, event: str) -> State:
        """Return the state once the bearing has been ``repaired`` or its sensor ``remounted``."""
        return state

    def fit_each(self, sets: Sequence[Tables]) -> Iterable[Self]:
        """Yield a fitted clone per training set, in order. Override it to share work between sets.

        Each must be what ``fit`` gives alone. Yield it as soon as it is done: a killed job resumes
        from the fits that it has got.
        """
        for tables in sets:
            # Every fit starts from the same random state. Otherwise its numbers would depend on
            # how many an earlier fit drew, which may have trained on this one's test bearing.
            gpus = {t.values.device.index for t in tables if t.values.is_cuda}
            with forked(gpus):
                fit = clone(self)
                # Other folds test on these tables, so scaling in place must not reach them.
                returned = fit.fit([table.copy() for table in tables])
            fit = returned if isinstance(returned, Method) else fit
            for held in (fit, *vars(fit).values()):
                if isinstance(held, nn.Module):
                    held.eval()
            yield fit

    def fit_beside(self, leaders: "Sequence[Method]", sets: Sequence[Tables]) -> Iterable[Self]:
        """``fit_each`` as a baseline, which may adopt what another method chose on these sets."""
        return self.fit_each(sets)

    @torch.no_grad()
    def predict(self, table: FeatureTable) -> Prediction:
        """Predict a run from its start."""
        return stepped(self, {}, table.blind())[0]


def stepped(fit: Method, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
    """Call ``step`` on its own copy of the rows, and hold what it returns to the contract."""
    match fit.step(state, rows.copy()):
        case (Prediction() as prediction, dict() | None as after):
            return prediction.checked(rows.age_s, fit.label), after or {}
    raise InputError(f"{fit.label}: step must return a Prediction and a state, which is a dict")


M = TypeVar("M", bound=Method)


def clone(method: M) -> M:
    """Return a deep copy with the same settings, and its ``init=False`` fields as when it was new.

    Nothing is shared, so fitting a network in the clone leaves the original's weights alone.
    """
    fresh = copy.copy(method)
    kind = type(method)
    learned = [f for f in fields(method) if not f.init]
    post_init = getattr(kind, "__post_init__", None)
    if post_init and len(inspect.signature(post_init).parameters) > 1:
        # __post_init__ needs InitVars that were not kept, so it cannot be run again. The fields
        # that it set are therefore left as they are.
        learned = []
    for f in learned:
        with suppress(AttributeError):
            delattr(fresh, f.name)
        default = f.default if f.default_factory is MISSING else f.default_factory()
        if default is not MISSING:
            setattr(fresh, f.name, default)
    for name in _class_attributes(kind):
        vars(fresh).setdefault(name, getattr(kind, name))
    fresh = copy.deepcopy(fresh)
    if learned and post_init:
        post_init(fresh)
    return fresh


def _class_attributes(kind: type) -> list[str]:
    """Name the class attributes that folds must not share, such as ``net = nn.Linear(8, 1)``."""
    held = {name: value for base in kind.__mro__[::-1] for name, value in vars(base).items()}
    return [name for name, value in held.items() if name[:2] != "__" and _can_learn(value)]


def _can_learn(value: Any) -> bool:
    """Whether ``fit`` might change it in place. An empty container may be there to be filled."""
    if isinstance(value, list | dict | set):
        items = value.values() if isinstance(value, dict) else value
        return not value or any(map(_can_learn, items))
    return isinstance(value, nn.Module | Tensor | np.ndarray) or hasattr(type(value), "fit")
