"""Many independent networks of one hidden layer, as one module.

The hidden units of all widths lie side by side, so one matrix product serves every width. On a GPU,
folds of one padded shape are also stacked along a leading dimension. A place in it is a lane.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

_GPU_LANES = 16
_GPU_ACTIVATIONS = 1 << 23


class Weights(NamedTuple):
    """One network: ŷ = sigmoid(x·hidden_weight + hidden_bias)·output_weight + output_bias."""

    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    output_bias: Tensor


class PaddedShape(NamedTuple):
    """The shape in which a fold is trained. Folds of equal shape can share a :class:`Widths`."""

    lanes: int
    rows: int
    columns: int


class PaddedRows(NamedTuple):
    """A set of rows for each lane."""

    x: Tensor
    """``(lanes, rows, columns)``. The first column is 1, for the hidden bias."""
    y: Tensor
    share: Tensor
    """Each row's weight in a mean, which is 0 for padding. Both are ``(lanes, 1, rows)``."""

    def mean_square(self, errors: Tensor) -> Tensor:
        """Reduce ``(lanes, widths, rows)`` to ``(lanes, widths)``."""
        return (errors.square() * self.share).sum(-1)


def padded_shape(rows: int, features: int, units: int, device: torch.device) -> PaddedShape:
    """Choose how to pad a fold, from its own shape alone.

    Rounding follows the shapes of the matrix products, and Adam amplifies it. Padding to the
    longest fold, or to the number of folds, would let one fold's length move another's scores.

    So spare lanes stay empty. That costs a GPU little, as it waits for launches: it gets coarse
    shapes that many folds share. A CPU would pay in full, so it gets one lane, and pads only to
    whole vectors.
    """
    if device.type == "cpu":
        return PaddedShape(1, 8 * math.ceil(rows / 8), 8 * math.ceil((features + 1) / 8))
    rows = 1024 * math.ceil(rows / 1024)
    lanes = min(max(_GPU_ACTIVATIONS // (rows * units), 1), _GPU_LANES)
    return PaddedShape(lanes, rows, 64 * math.ceil((features + 1) / 64))


def initial_weights(features: int, width: int, seed: int) -> Weights:
    """Draw from U(−1/√inputs, 1/√inputs) per layer, as ``nn.Linear`` does. Float32, on the CPU."""
    generator = torch.Generator("cpu").manual_seed((seed * 1_000_003 + width) % 2**63)

    def draw(inputs: int, *shape: int) -> Tensor:
        values = torch.empty(shape, dtype=torch.float32, device="cpu")
        return values.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)

    hidden = draw(features, features, width), draw(features, width)
    return Weights(*hidden, draw(width, width), draw(width))


class Widths(nn.Module):
    """A network for each width in each lane: ``(lanes, rows, columns) -> (lanes, widths, rows)``.

    ``features`` has a count for each lane in use.
    """

    units: Tensor
    first_units: Tensor
    network_of_unit: Tensor

    def __init__(
        self, features: Sequence[int], widths: Sequence[int], seed: int, shape: PaddedShape
    ) -> None:
        super().__init__()
        self.features = features
        self.widths = widths
        self.shape = shape
        with torch.device("cpu"):
            self.hidden = nn.Parameter(torch.zeros(shape.lanes, sum(widths), shape.columns))
            self.output = nn.Parameter(torch.zeros(shape.lanes, sum(widths)))
            self.bias = nn.Parameter(torch.zeros(shape.lanes, len(widths)))
            counts = torch.tensor(widths).repeat(shape.lanes)
            self.register_buffer("units", torch.arange(self.output.numel()))
            self.register_buffer("first_units", counts.cumsum(0) - counts)
            self.register_buffer("network_of_unit", torch.repeat_interleave(counts))
        for lane, count in enumerate(features):
            for index, width in enumerate(widths):
                drawn = initial_weights(count, width, seed)
                for view, values in zip(self.weights(lane, index), drawn, strict=True):
                    view.copy_(values)

    def weights(self, lane: int, index: int) -> Weights:
        """Return views of the network of width ``widths[index]``."""
        units = slice(sum(self.widths[:index]), sum(self.widths[: index + 1]))
        hidden = self.hidden.detach()[lane, units]
        return Weights(
            hidden[:, 1 : 1 + self.features[lane]].T,
            hidden[:, 0],
            self.output.detach()[lane, units],
            self.bias.detach()[lane, index],
        )

    def padded(self, sets: Sequence[tuple[Tensor, Tensor]], rows: int) -> PaddedRows:
        """Pad a set ``(x, y)`` for each lane to this many rows."""
        inputs = self.hidden.new_zeros(self.shape.lanes, rows, self.shape.columns)
        target, share = self.hidden.new_zeros(2, self.shape.lanes, 1, rows)
        for lane, (x, y) in enumerate(sets):
            inputs[lane, : len(x), : 1 + x.shape[1]] = pad(x.detach(), (1, 0), value=1)
            target[lane, 0, : len(x)] = y.detach()
            share[lane, 0, : len(x)] = 1 / len(x)
        return PaddedRows(inputs, target, share)

    def forward(self, x: Tensor) -> Tensor:
        return self._outputs(self._activations(x))

    def _activations(self, x: Tensor) -> Tensor:
        """Of every hidden unit for every row, ``(lanes, units, rows)``."""
        return torch.bmm(self.hidden, x.mT).sigmoid_()

    def _outputs(self, activations: Tensor) -> Tensor:
        # A bag's sum reads each unit once, where a masked product would read it once per width.
        sums = embedding_bag(
            self.units,
            activations.flatten(0, 1),
            self.first_units,
            mode="sum",
            per_sample_weights=self.output.flatten(),
        )
        return sums.view(*self.bias.shape, -1).add_(self.bias.unsqueeze(2))

    @torch.no_grad()
    def backpropagate(self, rows: PaddedRows) -> Tensor:
        """Set the gradient of every network's ½·MSE, and return the errors ŷ − y.

        With a = sigmoid(Wx) and ŷ = v·a + c, a row of weight s has δ = s·(ŷ − y), and adds
        δ to ∂c, δ·a to ∂v, and v·δ·a·(1 − a)·xᵀ to ∂W. For networks this small, autograd's
        bookkeeping would take as long as the arithmetic.
        """
        activations = self._activations(rows.x)
        errors = self._outputs(activations).sub_(rows.y)
        delta = errors * rows.share
        self.bias.grad = delta.sum(2)
        by_unit = delta.flatten(0, 1).index_select(0, self.network_of_unit)
        by_unit = by_unit.view_as(activations).mul_(activations)
        self.output.grad = by_unit.sum(2)
        by_unit.addcmul_(by_unit, activations, value=-1)
        self.hidden.grad = torch.bmm(by_unit, rows.x).mul_(self.output.unsqueeze(2))
        return errors
