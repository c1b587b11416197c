"""The ANN in scikit-learn and in plain PyTorch, started from given weights."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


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


def padded_torch_mlps(
    x: Tensor, y: Tensor, starts: Sequence[Sequence[Tensor]], epochs: int, lr: float = 0.01
) -> Callable[[Tensor], Tensor]:
    """Train all widths at once in a bare loop, padded to the widest. Return their predictor."""

    def padded(parts: list[Tensor]) -> Tensor:
        return pad_sequence(parts, batch_first=True).to(x.device)

    hidden = padded([torch.column_stack([b, w.T]) for w, b, _, _ in starts]).requires_grad_()
    output = padded([v for _, _, v, _ in starts])[:, None].requires_grad_()
    bias = torch.stack([c for *_, c in starts]).view(-1, 1, 1).to(x.device).requires_grad_()
    used = output.detach() != 0

    def columns(x: Tensor) -> Tensor:
        return torch.cat([x.new_ones(1, len(x)), x.T])

    def predict(inputs: Tensor) -> Tensor:
        activations = (hidden.flatten(0, 1) @ inputs).sigmoid_().view(*hidden.shape[:2], -1)
        return torch.baddbmm(bias, output * used, activations).squeeze(1)

    optimizer, inputs = torch.optim.Adam([hidden, output, bias], lr, fused=True), columns(x)
    for _ in range(epochs):
        optimizer.zero_grad()
        ((predict(inputs) - y).square().mean(1).sum() / 2).backward()
        optimizer.step()
    return lambda x: predict(columns(x))
