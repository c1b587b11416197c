"""Small networks from ``(batch, window, features)`` to the life fraction at the newest snapshot.

They are written in operations that ``torch.vmap`` batches, so that many copies train as one.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from rulkit.errors import InputError


class EncoderAndHead(nn.Module):
    """A network in two parts. Transfer learning aligns the codes that pass between them."""

    head: nn.Module

    def encode(self, x: Tensor) -> Tensor:
        """Map ``(batch, window, features)`` to codes, ``(batch, hidden)``."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(x))


def _head(hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(hidden, 1), nn.Sigmoid(), nn.Flatten(0))


def _patches(x: Tensor, size: int) -> Tensor:
    """Join each ``size`` neighbouring steps into one, counting back from the newest."""
    if missing := -x.shape[1] % size:
        x = pad(x, (0, 0, missing, 0))
    return x.unflatten(1, (-1, size)).flatten(2)


class GRU(EncoderAndHead):
    """A gated recurrent unit with the equations of ``nn.GRU``, which ``vmap`` cannot batch.

    >>> GRU(features=3)(torch.zeros(5, 32, 3)).shape
    torch.Size([5])
    """

    name = "gru"

    def __init__(self, features: int, hidden: int = 16) -> None:
        super().__init__()
        self.features = features
        self.hidden = hidden
        self.from_input = nn.Linear(features, 3 * hidden)
        self.from_state = nn.Linear(hidden, 3 * hidden)
        self.head = _head(hidden)

    def encode(self, x: Tensor) -> Tensor:
        state = x.new_zeros(x.shape[0], self.hidden)
        sizes = [2 * self.hidden, self.hidden]
        for step in x.unbind(1):
            gates, candidate = self.from_input(step).split(sizes, -1)
            recalled_gates, recalled = self.from_state(state).split(sizes, -1)
            reset, keep = (gates + recalled_gates).sigmoid().chunk(2, -1)
            state = torch.lerp((candidate + reset * recalled).tanh(), state, keep)
        return state


class TCN(EncoderAndHead):
    """Residual causal convolutions of kernel 2, with dilations 1, 2, 4 and so on.

    Only the newest output is needed, so each level computes just the half of its steps on which
    that depends. A window longer than ``2**levels`` is averaged over stretches of that length.

    >>> TCN(features=3)(torch.zeros(5, 32, 3)).shape
    torch.Size([5])
    """

    name = "tcn"

    def __init__(self, features: int, hidden: int = 16, levels: int = 5) -> None:
        super().__init__()
        self.features = features
        self.hidden = hidden
        self.levels = levels
        self.embed = nn.Linear(features, hidden)
        self.kernels = nn.ModuleList(nn.Linear(2 * hidden, hidden) for _ in range(levels))
        self.head = _head(hidden)

    def encode(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        for kernel in self.kernels:
            pairs = _patches(x, 2)
            x = pairs[..., self.hidden :] + gelu(kernel(pairs))
        return x.mean(1)


class _EncoderLayer(nn.Module):
    """Pre-norm self-attention and a feed-forward layer, for the newest ``outputs`` tokens."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(hidden)
        self.query, self.key, self.value, self.mix = (nn.Linear(hidden, hidden) for _ in range(4))
        self.feed = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, 2 * hidden),
            nn.GELU(),
            nn.Linear(2 * hidden, hidden),
        )

    def forward(self, x: Tensor, outputs: int) -> Tensor:
        normed = self.norm(x)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed[:, -outputs:]), self.key(normed), self.value(normed))
        )
        attention = (query @ key.mT * key.shape[-1] ** -0.5).softmax(-1)
        x = x[:, -outputs:] + self.mix((attention @ value).transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Transformer(EncoderAndHead):
    """An encoder whose tokens are ``patch`` snapshots each, read at the newest token.

    >>> Transformer(features=3)(torch.zeros(5, 32, 3)).shape
    torch.Size([5])
    """

    name = "transformer"

    def __init__(
        self, features: int, hidden: int = 16, layers: int = 2, heads: int = 2, patch: int = 4
    ) -> None:
        super().__init__()
        if hidden % heads:
            raise InputError(f"hidden={hidden}: expected a multiple of heads={heads}")
        self.features = features
        self.hidden = hidden
        self.layers = layers
        self.heads = heads
        self.patch = patch
        self.embed = nn.Linear(patch * features, hidden)
        self.encoder = nn.ModuleList(_EncoderLayer(hidden, heads) for _ in range(layers))
        self.head = _head(hidden)

    def encode(self, x: Tensor) -> Tensor:
        x = self.embed(_patches(x, self.patch))
        tokens = x.shape[1]
        back = torch.arange(tokens - 1, -1, -1, device=x.device, dtype=x.dtype)
        unit = torch.arange(self.hidden, device=x.device, dtype=x.dtype)
        # Sines and cosines of each token's distance from the newest tell it its position.
        x = x + (back[:, None] * 100 ** (-unit / self.hidden) + unit % 2 * torch.pi / 2).sin()
        for depth, layer in enumerate(self.encoder, 1):
            x = layer(x, 1 if depth == self.layers else tokens)
        return x[:, -1]


class Waveform(EncoderAndHead):
    """Learned filters over each raw snapshot, whose log energies go through a :class:`GRU`.

    The last feature is the age, which bypasses the filters.

    >>> Waveform(features=2049)(torch.zeros(5, 4, 2049)).shape
    torch.Size([5])
    """

    name = "waveform"

    def __init__(self, features: int, hidden: int = 16, filters: int = 8, taps: int = 32) -> None:
        super().__init__()
        if features <= 2 * taps:
            raise InputError(
                f"the waveform network needs at least {2 * taps} samples of each snapshot, and got "
                f"{features - 1} values; use features=raw"
            )
        self.features, self.hidden, self.filters, self.taps = features, hidden, filters, taps
        self.bank = nn.Linear(taps, filters, bias=False)
        self.recurrent = GRU(2 * filters + 1, hidden)

    @property
    def head(self) -> nn.Module:  # type: ignore[override]
        return self.recurrent.head

    def encode(self, x: Tensor) -> Tensor:
        samples = x[..., :-1]
        age = x[..., -1:]
        power = self.bank(samples.unfold(-1, self.taps, self.taps // 2)).square()
        # The mean follows wear, and the mean square follows impacts.
        energies = torch.cat([power.mean(-2), power.square().mean(-2)], -1)
        return self.recurrent.encode(torch.cat([(energies + 1e-6).log() / 4, age], -1))
