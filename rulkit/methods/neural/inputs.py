"""What a network sees of each snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from rulkit.core import FeatureTable, State
from rulkit.errors import InputError
from rulkit.extraction.spectra import is_log_spectrum, is_waveform
from rulkit.methods.folds import shared_columns, thinned

KINDS = ("level", "change", "age")
SCALING_ROWS = 100
"""Each training bearing gives this many rows to the scaling, however long it lived."""
KNEE = 1e-5
"""A positive column's logarithm turns linear at this share of its median, so 0 stays finite."""


@dataclass
class Inputs:
    """Turns rows into float32 inputs of about unit spread, each from its own past alone.

    ``level`` is each column, or its logarithm if it was positive in training. ``change`` is that
    less its mean over the bearing's life so far. ``age`` is one more input, the last: log age.
    Raw snapshots keep their shape: they are only divided by one number, and have no ``change``.
    """

    kinds: Sequence[str] = ("change", "age")
    names: tuple[str, ...] = field(init=False, default=())
    raw: bool = field(init=False, default=False)
    knee: Tensor = field(init=False, repr=False)
    """0 for a column that takes no logarithm."""
    centre: Tensor = field(init=False, repr=False)
    spread: Tensor = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.kinds or not set(self.kinds) <= set(KINDS):
            raise InputError(f"inputs={self.kinds}: expected a list from {', '.join(KINDS)}")

    @property
    def features(self) -> int:
        """The number of inputs."""
        return len(self.centre)

    @property
    def reads_levels(self) -> bool:
        """Whether a gain shows in the inputs. It drops out of the change of a logarithm."""
        logarithms = is_log_spectrum(self.names) or bool((self.knee > 0).all())
        return self.raw or "level" in self.kinds or ("change" in self.kinds and not logarithms)

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        """Learn the scaling from these training bearings, for the columns that all of them have."""
        self.names = shared_columns(tables)
        self.raw = is_waveform(self.names)
        picks = [thinned(len(t), SCALING_ROWS, t.values.device) for t in tables]
        values = torch.cat([t[at].columns(self.names) for t, at in zip(tables, picks, strict=True)])
        takes_log = (values >= 0).all(0) & (not is_log_spectrum(self.names))
        self.knee = KNEE * values.median(0).values * takes_log
        sample = torch.cat(
            [self._unscaled(t, {})[0][at] for t, at in zip(tables, picks, strict=True)]
        )
        self.centre = sample.median(0).values
        self.spread = (sample - self.centre).abs().mean(0)
        if self.raw:
            samples = slice(len(self.names))
            self.centre[samples], self.spread[samples] = 0, self.spread[samples].mean()
        # An input that was constant in training becomes 0, whatever it holds later.
        self.spread[self.spread <= 1e-9 * self.centre.abs().clamp_min(1e-3)] = torch.inf
        return self

    def __call__(self, rows: FeatureTable, state: State) -> tuple[Tensor, State]:
        """Return ``(rows, features)`` for a bearing's next rows, and what to pass with the next."""
        unscaled, state = self._unscaled(rows, state)
        scaled = ((unscaled - self.centre) / self.spread).float()
        # A failing bearing strays by tens of spreads. Without asinh, that would dwarf the small
        # changes at the start of the damage.
        return scaled if self.raw else scaled.asinh(), state

    def _unscaled(self, rows: FeatureTable, state: State) -> tuple[Tensor, State]:
        level = rows.columns(self.names)
        age = rows.age_s.log()[:, None]
        if self.raw:
            return torch.cat([level, age], 1) if "age" in self.kinds else level, {}
        logged = self.knee > 0
        level[:, logged] = (level[:, logged] / self.knee[logged]).asinh()
        # The first column counts the rows.
        counted = torch.cat([torch.ones_like(age), level], 1)
        before = state.get("totals", counted.new_zeros(1, counted.shape[1]))
        totals = torch.cat([before, counted]).cumsum(0)
        parts = {"level": level, "change": level - totals[1:, 1:] / totals[1:, :1], "age": age}
        chosen = [parts[kind] for kind in KINDS if kind in self.kinds]
        return torch.cat(chosen, 1), {"totals": totals[-1:].clone()}
