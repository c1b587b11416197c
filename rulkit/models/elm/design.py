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
    """Activations H with their targets y. Without a layer, ``x`` is H itself.

    All that it gives is float64, since float32 cannot factorise real features past C = 2⁶.
    ``dtype`` is only that of the products summed into ``gram``.
    """

    x: Tensor
    y: Tensor
    layer: Tensor | None = None
    dtype: torch.dtype = torch.float64
    # Not cached_property: before Python 3.12, it lets only one thread compute at a time.
    _whole: tuple[Tensor, Tensor] | None = field(default=None, init=False)
    _gram: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def width(self) -> int:
        return self.x.shape[1] if self.layer is None else len(self.layer)

    @property
    def whole(self) -> tuple[Tensor, Tensor]:
        """H and y."""
        if self._whole is None:
            h = self.x if self.layer is None else activations(self.x, self.layer)
            self._whole = h.double(), self.y.double()
        return self._whole

    @property
    def gram(self) -> tuple[Tensor, Tensor]:
        """The upper triangle of HᵀH, with zeros below it, and Hᵀy."""
        self._gram = self._gram or self._summed()
        return self._gram

    def _summed(self) -> tuple[Tensor, Tensor]:
        """In float32, each chunk is centred to keep its rounding small, and its mean added back."""
        layer = None if self.layer is None else self.layer.to(self.dtype)
        scatter = self.x.new_zeros(self.width, self.width, dtype=self.dtype)
        moment, means = scatter.new_zeros(self.width, dtype=torch.float64), []
        size = max(512, batch_size(self.x.device, scatter[0].nbytes, CHUNK_BYTES))
        for x, y in zip(self.x.split(size), self.y.double().split(size), strict=True):
            h = x.to(self.dtype) if layer is None else activations(x, layer)
            if self.dtype != torch.float64:
                mean = h.mean(0)
                moment += y.sum() * mean.double()
                means.append(mean.double() * len(h) ** 0.5)
                h, y = h - mean, y - y.mean()
            for block in blocks(self.width, h.is_cpu):
                scatter[block, block.start :].addmm_(h[:, block].T, h[:, block.start :])
            moment += y.to(self.dtype) @ h
        if means:
            between = torch.stack(means)
            scatter = scatter.double().addmm_(between.T, between)
        return scatter.triu_(), moment
