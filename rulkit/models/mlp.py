"""A back-propagation network with one sigmoid hidden layer, and its search over widths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from rulkit.errors import InputError, check_count, positive_number
from rulkit.models.checks import check_width, positive_numbers
from rulkit.models.fitted import Fitted
from rulkit.models.grid import Fold
from rulkit.models.neural.widths import Weights
from rulkit.tensors import floating

MAX_UNITS = 100_000
"""The most hidden units trained at once, summed over the widths."""


def _check_settings(widths: Sequence[int], epochs: int, lr: float) -> None:
    for width in widths:
        check_count("hidden", width)
    if sum(widths) > MAX_UNITS:
        raise InputError(f"hidden: {sum(widths):,} units in all, but the limit is {MAX_UNITS:,}")
    check_count("epochs", epochs)
    positive_number("lr", lr)


class MLP(Fitted):
    """ŷ = sigmoid(xW + b)·v + c, trained by full-batch Adam on the squared error.

    ``x`` is ``(rows, features)`` and ``y`` is ``(rows,)``, both scaled to about [0, 1]. Training is
    in float32. Prediction takes ``(..., features)`` and answers in its input's dtype.

    >>> x = torch.linspace(0, 1, 50)[:, None]
    >>> model = MLP(hidden=5, epochs=500).fit(x, x[:, 0] ** 2)
    >>> round(model(torch.tensor([[0.7]])).item(), 1)
    0.5
    """

    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    output_bias: Tensor

    def __init__(
        self, hidden: int = 20, epochs: int = 10_000, lr: float = 0.01, seed: int = 0
    ) -> None:
        super().__init__(*Weights._fields, trainable=True)
        _check_settings([hidden], epochs, lr)
        self.hidden, self.epochs, self.lr, self.seed = hidden, epochs, lr, seed

    def fit(
        self,
        x: Tensor,
        y: Tensor,
        trainer: Mapping[str, Any] | None = None,
        checkpoint_dir: str | Path | None = None,
    ) -> Self:
        """Train for exactly ``epochs``. The last two arguments are as in :class:`MLPGrid`."""
        from rulkit.models.neural.search import Recipe, train  # Only training needs Lightning.

        recipe = Recipe([self.hidden], [self.epochs], None, self.lr, self.seed)
        (group,) = train([Fold(x, y, [])], recipe, trainer or {}, checkpoint_dir)
        for name, values in group.networks.weights(lane=0, index=0)._asdict().items():
            setattr(self, name, nn.Parameter(values.clone(memory_format=torch.contiguous_format)))
        return self

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x := floating(x), len(self.hidden_weight))
        activations = torch.sigmoid(x @ self.hidden_weight.to(x) + self.hidden_bias.to(x))
        return activations @ self.output_weight.to(x) + self.output_bias.to(x)


@dataclass(frozen=True)
class MLPGrid:
    """Widths by stopping epochs. One training per fold scores them all.

    All widths and folds train together, as independent networks. The widths and the limit of epochs
    are those of paper 1, and the optimiser and the early stopping are our choice.

    >>> x = torch.linspace(0, 1, 50)[:, None]
    >>> grid = MLPGrid(hidden=[5, 10], epochs=30)
    >>> grid.axes
    {'hidden': [5, 10], 'epochs': [10, 20, 30]}
    >>> next(grid.search([Fold(x[::2], x[::2, 0], [(x[1::2], x[1::2, 0])])], seed=0)).shape
    torch.Size([1, 2, 3])
    """

    hidden: Sequence[int] = tuple(range(5, 31))
    epochs: int = 10_000
    """The most epochs to train."""
    patience: int | None = 1000
    """A validation set keeps its latest scores once no width has beaten its best RMSE for this
    many epochs, and a fold stops when all its sets do. None scores the last epoch only."""
    lr: float = 0.01
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of Lightning's ``Trainer``, for which a step is one epoch. Half precision,
    clipping and accumulation are refused."""
    checkpoint_dir: str | None = None
    """Where unfinished trainings are saved every 5 seconds. The same call resumes from there, and
    ends with the same numbers as an unbroken run."""

    def __post_init__(self) -> None:
        # Ranges and Hydra's containers become plain JSON values, which can be saved.
        object.__setattr__(self, "hidden", positive_numbers("hidden", self.hidden))
        object.__setattr__(self, "trainer", dict(self.trainer))
        _check_settings(self.hidden, self.epochs, self.lr)
        if self.patience is not None:
            check_count("patience", self.patience)

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        """Validation is scored every 10 epochs up to 100, then every 100, and at the limit."""
        early = [*range(10, min(100, self.epochs), 10), *range(100, self.epochs, 100)]
        return {"hidden": self.hidden, "epochs": [*(early if self.patience else []), self.epochs]}

    def search(self, folds: Iterable[Fold], seed: int) -> Iterator[Tensor]:
        """Yield each fold's RMSE, ``(validation sets, widths, epochs)``, once all are trained."""
        from rulkit.models.neural.search import Recipe, train  # Only training needs Lightning.

        folds = list(folds)
        widths, epochs = map(list, self.axes.values())
        recipe = Recipe(widths, epochs, self.patience, self.lr, seed)
        scores: dict[int, Tensor] = {}
        for group in train(folds, recipe, self.trainer, self.checkpoint_dir) if folds else ():
            scores |= group.scores_by_fold()
        for index, fold in enumerate(folds):
            yield scores[index].to(floating(fold.x))

    def fit(self, x: Tensor, y: Tensor, point: dict[str, Any], seed: int) -> MLP:
        """Train the network that :meth:`search` scored at ``point``, without validation."""
        model = MLP(point["hidden"], point["epochs"], self.lr, seed)
        return model.fit(x, y, self.trainer, self.checkpoint_dir)
