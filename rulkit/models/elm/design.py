"""The hidden layer, and its activations on a set of rows."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size

CHUNK_BYTES = 4 << 20


def hidden_layer(features: int, hidden: int, seed: int) -> Tensor:
    """Draw ``(hidden, features + 1)``: weights in U(−1, 1), then a bias in U(0, 1).

    The draw is on the CPU, so a seed gives the same layer on every device, and unit by unit, so
    a narrow layer is the start of a wide one.
    """
    generator = torch.Generator("cpu").manual_seed(seed)
    layer = torch.rand(hidden, features + 1, generator=generator, dtype=torch.float64, device="cpu")
    layer[:, :-1].mul_(2).sub_(1)
    return layer


def activations(x: Tensor, layer: Tensor) -> Tensor:
    """H = sigmoid(XW + b), in the layer's dtype."""
    return nn.functional.linear(x.to(layer.dtype), layer[:, :-1], layer[:, -1]).sigmoid_()


def is_lost_in_rounding(ridge: Tensor | float, trace: Tensor) -> Tensor:
    """Whether a ridge is below the rounding of a Gram matrix. It may factorise, but is wrong."""
    return ridge < 4 * torch.finfo(trace.dtype).eps * trace


def blocks(width: int, device_is_cpu: bool) -> list[slice]:
    """Cut columns into blocks: narrow to skip a triangle's zeros, or wide for few launches."""
    size = 128 if device_is_cpu else 512
    return [slice(start, min(start + size, width)) for start in range(0, width, size)]


@dataclass(eq=False)
class Design:
    """The design matrix H, which holds the activations, with its targets y.

    Without a layer, ``x`` is H itself, and has no weights. With weights, each row of H and y is
    multiplied by the square root of its weight. All results are float64, since float32 cannot
    factorise real features past C = 2⁶. ``dtype`` is only that of the products that are summed
    into ``gram``.
    """

    x: Tensor
    y: Tensor
    layer: Tensor | None = None
    dtype: torch.dtype = torch.float64
    weight: Tensor | None = None
    total_weight: int = 0
    """How many rows these stand for."""
    # Not cached_property: before Python 3.12, it lets only one thread compute at a time.
    _whole: tuple[Tensor, Tensor] | None = field(default=None, init=False)
    _gram: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.y = self.y.double() if self.weight is None else self.y * self.weight.sqrt()
        self.total_weight = self.total_weight or len(self.x)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def width(self) -> int:
        return self.x.shape[1] if self.layer is None else len(self.layer)

    @property
    def whole(self) -> tuple[Tensor, Tensor]:
        """H and y."""
        self._whole = self._whole or (self._rows(slice(None), torch.float64), self.y)
        return self._whole

    @property
    def gram(self) -> tuple[Tensor, Tensor]:
        """The upper triangle of HᵀH, with zeros below it, and Hᵀy."""
        self._gram = self._gram or self._summed()
        return self._gram

    def _rows(self, rows: slice, dtype: torch.dtype) -> Tensor:
        x = self.x[rows]
        h = x.to(dtype) if self.layer is None else activations(x, self.layer.to(dtype))
        return h if self.weight is None else h.mul_(self.weight[rows, None].sqrt().to(dtype))

    def _summed(self) -> tuple[Tensor, Tensor]:
        """Sum HᵀH and Hᵀy over chunks of rows.

        Most of a sigmoid's output is its mean, whose products would use up float32's digits. So
        in float32 each chunk's mean is taken out first, and its share is added back in float64.
        """
        gram = self.x.new_zeros(self.width, self.width, dtype=self.dtype)
        moment = gram.new_zeros(self.width, dtype=torch.float64)
        means = []
        size = max(512, batch_size(self.x.device, gram[0].nbytes, CHUNK_BYTES))
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            h = self._rows(rows, self.dtype)
            y = self.y[rows]
            if self.dtype != torch.float64:
                constant = torch.ones_like(y) if self.weight is None else self.weight[rows].sqrt()
                constant /= constant.norm()
                mean = constant.to(self.dtype) @ h
                moment += (constant @ y) * mean.double()
                means.append(mean.double())
                h.addr_(constant.to(self.dtype), mean, alpha=-1)
                y = y - constant * (constant @ y)
            for block in blocks(self.width, h.is_cpu):
                gram[block, block.start :].addmm_(h[:, block].T, h[:, block.start :])
            moment += y.to(self.dtype) @ h
        if means:
            stacked = torch.stack(means)
            gram = gram.double().addmm_(stacked.T, stacked)
        return gram.triu_(), moment
