"""scikit-learn's network, started from given weights."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor


def sklearn_mlp(
    x: np.ndarray, y: np.ndarray, start: Sequence[np.ndarray], epochs: int, lr: float = 0.01
) -> MLPRegressor:
    """Run exactly ``epochs`` of full-batch Adam from ``start``: W, b, v and c."""
    model = MLPRegressor(
        hidden_layer_sizes=(len(start[1]),),
        activation="logistic",
        alpha=0,
        batch_size=len(x),
        learning_rate_init=lr,
        max_iter=epochs,
        n_iter_no_change=epochs,
        shuffle=False,
    )
    w, b, v, c = (part.astype(x.dtype) for part in start)
    layers = [(w, b), (v[:, None], c[None])]
    model._init_coef = lambda *_: layers.pop(0)  # There is no public way to set initial weights.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, y)
    del model._init_coef
    return model
