"""Support vector regression and classification with the kernel exp(−γ‖x − x′‖²)."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError, positive_number
from rulkit.models.checks import check_finite, check_fold, check_width, positive_numbers
from rulkit.models.fitted import Fitted
from rulkit.models.grid import Fold
from rulkit.models.svm.dual import solve_dual
from rulkit.tensors import floating, in_batches

PAPER_C = tuple(2.0**power for power in range(-4, 11))
PAPER_GAMMA = tuple(2.0**power for power in range(-1, 14))
MOST_ROWS = 8_000
"""Memory grows with the square of the training rows, and time with their cube."""


def _check_epsilon(epsilon: float) -> None:
    if not isinstance(epsilon, Real) or not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon={epsilon!r}: expected a finite number, 0 or more")


def _check_rows(x: Tensor, y: Tensor, validation: Sequence[tuple[Tensor, Tensor]] = ()) -> None:
    check_fold(x, y, validation)
    if len(x) > MOST_ROWS:
        raise InputError(
            f"an SVM trains on at most {MOST_ROWS:,} rows, not {len(x):,}; "
            "thin each bearing, for example with method.max_rows=100"
        )


def rbf(squared_distance: Tensor, gamma: Tensor) -> Tensor:
    """Return exp(−γd²) as ``(len(gamma), *squared_distance.shape)``."""
    # The floor is below rounding, and keeps products clear of denormals, which slow a CPU.
    return (-gamma[:, None, None] * squared_distance).clamp_(min=-40).exp_()


def _regression(y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the dual's targets and signs: one target, whose rows can pull both ways."""
    up = torch.ones_like(y, dtype=torch.float64)
    return y.double()[None], torch.stack([up, -up])[None]


def _one_against_all(labels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the dual's targets and signs: ±1 for each class, or for the second of two."""
    if len(classes) < 2:
        raise InputError(f"labels: every row has class {classes.item()}, but two are needed")
    positive = classes[1:] if len(classes) == 2 else classes
    target = (labels == positive[:, None]).double() * 2 - 1
    return target, target[:, None]


def _predicted_labels(values: Tensor, classes: Tensor) -> Tensor:
    return classes[(values[..., 0] > 0).long() if len(classes) == 2 else values.argmax(-1)]


@torch.no_grad()
def _train(
    x: Tensor, task: tuple[Tensor, Tensor], C: Sequence[float], gamma: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    """Return the weights ``(len(gamma), rows, len(C) × targets)`` and the bias, with 1 for rows."""
    # The matrix-product shortcut would leave the kernel of close rows slightly indefinite.
    distance = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist").square_()
    batches = gamma.split(batch_size(x.device, 32 * len(x) ** 2, 16 * 2**20))
    fits = [solve_dual(rbf(distance, batch), *task, C, epsilon) for batch in batches]
    beta, bias = (torch.cat(part).flatten(1, 2) for part in zip(*fits, strict=True))
    return beta.mT, bias[:, None]


def _decision_values(
    x: Tensor, support: Tensor, gamma: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """Return Σ weight·K(support, x) + bias as ``(len(gamma), len(x), outputs)``."""
    centre = support.mean(0)  # Centring keeps the matrix product below from losing digits.
    support = support - centre

    def values(rows: Tensor) -> Tensor:
        distance = torch.cdist(rows - centre, support, compute_mode="use_mm_for_euclid_dist")
        return torch.baddbmm(bias, rbf(distance.square(), gamma), weight).movedim(1, 0)

    size = batch_size(x.device, 8 * len(support) * (len(gamma) + 1), 8 * 2**20)
    return in_batches(values, x, size).movedim(0, 1)


def _search(
    fold: Fold,
    task: tuple[Tensor, Tensor],
    C: Sequence[float],
    gamma: Sequence[float],
    epsilon: float,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each validation set's values ``(len(C), len(gamma), rows, targets)`` and its truth."""
    x = fold.x.detach().double()
    widths = x.new_tensor(gamma)
    weight, bias = _train(x, task, C, widths, epsilon)
    for x_val, y_val in fold.validation:
        values = _decision_values(x_val.detach(), x, widths, weight, bias)
        yield values.unflatten(2, (len(C), -1)).movedim(2, 0), y_val


class _Machine(Fitted):
    support: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, C: float, gamma: float, *more: str) -> None:
        super().__init__(*more, "support", "weight", "bias")
        self.C = positive_number("C", C)
        self.gamma = positive_number("gamma", gamma)

    def _fit(self, x: Tensor, task: tuple[Tensor, Tensor], epsilon: float) -> Self:
        x = x.detach().double()
        weight, bias = _train(x, task, [self.C], x.new_full((1,), self.gamma), epsilon)
        used = weight[0].any(1)
        self.support = x[used]
        self.weight = weight[0, used]
        self.bias = bias[0, 0]
        return self

    def _values(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x, self.support.shape[1])
        check_finite("x", x)
        rows = x.reshape(-1, x.shape[-1])
        gamma = self.bias.new_full((1,), self.gamma)
        values = _decision_values(rows, self.support, gamma, self.weight[None], self.bias)
        return values.reshape(*x.shape[:-1], len(self.bias)).to(floating(x).dtype)


class SVR(_Machine):
    """ε-support vector regression: f(x) = Σ βᵢ exp(−γ‖x − xᵢ‖²) + b.

    ``fit`` takes ``(rows, features)`` and ``(rows,)``, and minimises
    ``½‖f‖² + CΣ max(0, |y − f| − ε)`` in float64. Calling it maps ``(..., features)`` to ``(...)``.
    Scale the features first. Training takes at most 8,000 rows, because memory grows with their
    square and time with their cube.

    Every solution passes LIBSVM's optimality test at 2e-5 of the target's range, or ``fit`` raises
    ``InputError``. That happens from a C of about 1e10 times that range. Predictions agree with
    scikit-learn's to 1e-3, except on nearly singular kernels, which LIBSVM rounds to float32.

    >>> x = torch.linspace(0, 1, 9)[:, None]
    >>> model = SVR(C=100.0, gamma=1.0, epsilon=0.001).fit(x, x[:, 0] ** 2)
    >>> round(model(torch.tensor([0.3])).item(), 2)
    0.09
    """

    def __init__(self, C: float, gamma: float, epsilon: float = 0.01) -> None:
        super().__init__(C, gamma)
        _check_epsilon(epsilon)
        self.epsilon = epsilon

    def fit(self, x: Tensor, y: Tensor) -> Self:
        _check_rows(x, y)
        return self._fit(x, _regression(y), self.epsilon)

    def forward(self, x: Tensor) -> Tensor:
        return self._values(x)[..., 0]


class SVC(_Machine):
    """Support vector classification: one machine for two classes, else one against all for each.

    ``fit`` takes ``(rows, features)`` and labels ``(rows,)``, and minimises
    ½‖f‖² + CΣ max(0, 1 ∓ f). Calling it maps ``(..., features)`` to labels ``(...)``.
    It has the kernel, the precision and the limits of :class:`SVR`.

    >>> x = torch.arange(6.0)[:, None]
    >>> SVC(C=10.0, gamma=0.5).fit(x, torch.tensor([7, 7, 3, 3, 5, 5]))(x + 0.1).tolist()
    [7, 7, 3, 3, 5, 5]
    """

    classes: Tensor

    def __init__(self, C: float, gamma: float) -> None:
        super().__init__(C, gamma, "classes")

    def fit(self, x: Tensor, labels: Tensor) -> Self:
        _check_rows(x, labels)
        classes = labels.unique()
        self._fit(x, _one_against_all(labels, classes), 0.0)
        self.classes = classes
        return self

    def decision_function(self, x: Tensor) -> Tensor:
        """Return f as ``(..., classes)``, or for two as ``(...)``, positive for the greater."""
        return self._values(x).squeeze(-1)

    def forward(self, x: Tensor) -> Tensor:
        return _predicted_labels(self._values(x), self.classes)


def svr_grid(
    x: Tensor,
    y: Tensor,
    x_val: Tensor,
    y_val: Tensor,
    C: Any = PAPER_C,
    gamma: Any = PAPER_GAMMA,
    epsilon: float = 0.01,
) -> Tensor:
    """Return every ``SVR``'s validation RMSE as float64 ``(len(C), len(gamma))``.

    >>> x = torch.linspace(0, 1, 20)[:, None]
    >>> svr_grid(x[::2], x[::2, 0], x[1::2], x[1::2, 0]).shape
    torch.Size([15, 15])
    """
    return next(SVRGrid(C, gamma, epsilon).search([Fold(x, y, [(x_val, y_val)])], seed=0))[0]


def svc_grid(
    x: Tensor,
    labels: Tensor,
    x_val: Tensor,
    labels_val: Tensor,
    C: Any,
    gamma: Any,
) -> Tensor:
    """Return every ``SVC``'s validation error rate as float64 ``(len(C), len(gamma))``.

    >>> x, labels = torch.arange(4.0)[:, None], torch.tensor([0, 0, 0, 1])
    >>> svc_grid(x, labels, x, labels, C=[0.01, 100.0], gamma=[1.0]).tolist()
    [[0.25], [0.0]]
    """
    fold = Fold(x, labels, [(x_val, labels_val)])
    C = positive_numbers("C", C)
    gamma = positive_numbers("gamma", gamma)
    _check_rows(*fold)
    classes = labels.unique()
    values, truth = next(_search(fold, _one_against_all(labels, classes), C, gamma, 0.0))
    return (_predicted_labels(values, classes) != truth).double().mean(-1)


@dataclass(frozen=True)
class SVRGrid:
    """The SVR's search space, by default the paper's C = 2⁻⁴ ... 2¹⁰ and γ = 2⁻¹ ... 2¹³."""

    C: Sequence[float] = PAPER_C
    gamma: Sequence[float] = PAPER_GAMMA
    epsilon: float = 0.01

    def __post_init__(self) -> None:
        for axis in ("C", "gamma"):
            object.__setattr__(self, axis, positive_numbers(axis, getattr(self, axis)))
        _check_epsilon(self.epsilon)

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        return {"C": self.C, "gamma": self.gamma}

    def search(self, folds: Iterable[Fold], seed: int) -> Iterator[Tensor]:
        for fold in folds:
            _check_rows(*fold)
            results = _search(fold, _regression(fold.y), self.C, self.gamma, self.epsilon)
            yield torch.stack([(f[..., 0] - y).square().mean(-1).sqrt() for f, y in results])

    def fit(self, x: Tensor, y: Tensor, point: dict[str, Any], seed: int) -> SVR:
        return SVR(**point, epsilon=self.epsilon).fit(x, y)
