"""The extreme learning machine: a random sigmoid layer, and ridge regression on top."""

from typing import Any, Self

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError, positive_number
from rulkit.models.checks import check_rows, check_width, positive_numbers
from rulkit.models.elm.design import CHUNK_BYTES, Design, activations, hidden_layer
from rulkit.models.elm.ridge import ridge_weights
from rulkit.models.fitted import Fitted
from rulkit.tensors import floating, in_batches

MOST_HIDDEN = 20_000


def layer_widths(values: Any) -> list[int]:
    """Return some widths of the hidden layer as a list of Python's own numbers."""
    widths = positive_numbers("hidden", values)
    if not all(isinstance(width, int) and width <= MOST_HIDDEN for width in widths):
        raise InputError(f"hidden={widths}: expected whole numbers from 1 to {MOST_HIDDEN}")
    return widths


class ELM(Fitted):
    """f(x) = sigmoid(xW + b)·β, with β = (I/C + HᵀH)⁻¹Hᵀy (paper 1, equations 5 to 12).

    ``fit`` takes ``(rows, features)`` and ``(rows,)``, and always solves in float64. Calling it
    maps ``(..., features)`` to ``(...)``.

    >>> x = torch.linspace(0, 1, 50)[:, None]
    >>> model = ELM(hidden=20, C=1e6).fit(x, x[:, 0] ** 2)
    >>> round(model(torch.tensor([[0.5]])).item(), 2)
    0.25
    """

    layer: Tensor
    beta: Tensor

    def __init__(self, hidden: int = 200, C: float = 1.0, seed: int = 0) -> None:
        super().__init__("layer", "beta")
        (self.hidden,) = layer_widths([hidden])
        self.C = positive_number("C", C)
        self.seed = seed

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor) -> Self:
        check_rows("x", x, y)
        self.layer = hidden_layer(x.shape[1], self.hidden, self.seed).to(x.device)
        self.beta = ridge_weights(Design(x, y, self.layer), 1 / self.C)
        return self

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x, self.layer.shape[1] - 1)
        size = batch_size(x.device, 8 * self.hidden, CHUNK_BYTES)
        y = in_batches(self._predict, x.reshape(-1, x.shape[-1]), size)
        return y.reshape(x.shape[:-1]).to(floating(x).dtype)

    def _predict(self, rows: Tensor) -> Tensor:
        return activations(rows, self.layer) @ self.beta
