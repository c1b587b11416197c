"""The adapter for scikit-learn's regressors, and for others with their interface, as XGBoost's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from rulkit.core import FeatureTable, Method, Prediction, State
from rulkit.core.method import Tables
from rulkit.core.targets import Target
from rulkit.errors import InputError, check_count
from rulkit.methods.folds import held_out_rmse, thinned
from rulkit.methods.neural.inputs import Inputs


@dataclass
class Estimator(Method):
    """Regresses the label of each snapshot on the inputs that a network would get for it.

    The estimator runs on the CPU. It is left unfitted: each fit gets a clone of it.
    """

    estimator: Any
    """A regressor with scikit-learn's interface, such as ``Ridge()`` or a ``Pipeline``."""
    inputs: Sequence[str] = Inputs.kinds
    """From ``level``, ``change`` and ``age``: see :class:`~rulkit.methods.neural.Inputs`."""
    target: str = "life_fraction"
    cap_s: float | None = None
    """The label: see :class:`~rulkit.core.targets.Target`."""
    max_rows: int | None = 200
    """Thin each training bearing to this many snapshots, so that long lives do not dominate."""
    validate: bool = True
    """Also fit each inner fold, for the validation error that a fair sweep chooses by."""
    seed: int = 0
    """For every ``random_state`` of the estimator that is None."""

    scaling: Inputs = field(init=False, repr=False)
    labelling: Target = field(init=False, repr=False)
    fitted: Any = field(init=False, repr=False, default=None)
    validation_rmse: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "predict"):
            raise InputError(f"estimator={self.estimator!r}: expected a regressor, such as Ridge()")
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, least=2)
        self.scaling = Inputs(self.inputs)
        self.labelling = Target(self.target, self.cap_s)

    @property
    def label(self) -> str:
        return type(self.estimator).__name__

    @property
    def validation_error(self) -> float | None:
        return self.validation_rmse

    @property
    def reads_levels(self) -> bool:
        return self.fitted is None or self.scaling.reads_levels

    def fit(self, tables: Tables) -> Self:
        from sklearn.base import clone  # It is optional, and slow to import.

        self.scaling = Inputs(self.inputs).fit(tables)
        self.labelling = self.labelling.fit(tables)
        x = []
        y = []
        for table in tables:  # An input depends on the rows before it, so thin after scaling.
            rows = thinned(len(table), self.max_rows, table.values.device)
            x.append(self.scaling(table, {})[0][rows])
            y.append(self.labelling.labels(table)[rows])
        estimator = clone(self.estimator)
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.seed})
        estimator.fit(torch.cat(x).double().numpy(force=True), torch.cat(y).numpy(force=True))
        self.fitted = estimator
        if self.validate:
            plain = replace(self, validate=False)
            self.validation_rmse = held_out_rmse(plain, tables, self.labelling.labels)
        return self

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        if self.fitted is None:
            raise InputError(f"this {self.label} is not fitted: call fit first")
        if not len(rows):
            return Prediction(rows.age_s, rows.age_s), state
        x, state = self.scaling(rows, state)
        answers = self.fitted.predict(x.double().numpy(force=True))
        output = rows.age_s.new_tensor(np.ravel(answers)).clamp(0, 1)
        return Prediction(output, self.labelling.rul_s(rows.age_s, output)), state
