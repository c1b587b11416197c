"""Feature sets for networks: log spectra, and the waveform itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rulkit.core import Bearing
from rulkit.errors import InputError, check_count
from rulkit.extraction.feature_set import Features
from rulkit.features.spectral import power_spectrum

SILENCE = 1e-12
"""The RMS of a band that holds nothing, so that its logarithm is finite."""


@dataclass(frozen=True)
class LogSpectrum(Features):
    """log₁₀ of the RMS in ``bands`` equal bands from above 0 Hz to half the sample rate.

    >>> tone = torch.tensor([10.0, -10.0]).repeat(1, 1, 32)
    >>> LogSpectrum(bands=2)(tone, Bearing("fan"))[1][0, 1].item()
    1.0
    """

    bands: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("features.bands", self.bands)

    @property
    def any_length(self) -> bool:
        return True

    def role(self, name: str) -> str:
        return "feature"

    def measure(self, x: Tensor, bearing: Bearing) -> tuple[Sequence[str], Tensor]:
        samples = x.shape[-1]
        if (lines := samples // 2) < self.bands:
            raise InputError(
                f"features.bands={self.bands}: {bearing.name}'s snapshots of {samples} samples "
                f"have only {lines} spectral lines"
            )
        edges = [lines * band // self.bands for band in range(1, self.bands)]
        bands = torch.stack(
            [part.sum(-1) for part in power_spectrum(x).tensor_split(edges, -1)], -1
        )
        names = [f"spectrum{band}" for band in range(self.bands)]
        return names, bands.clamp_min(SILENCE**2).log10() / 2


@dataclass(frozen=True)
class RawSnapshots(Features):
    """The first ``samples`` of each snapshot less their mean, or all of a shorter one.

    A table takes 8 bytes for each sample that it keeps.
    """

    samples: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("features.samples", self.samples)

    def role(self, name: str) -> str:
        return "feature"

    def measure(self, x: Tensor, bearing: Bearing) -> tuple[Sequence[str], Tensor]:
        x = x[..., : self.samples]
        return [f"sample{place}" for place in range(x.shape[-1])], x - x.mean(-1, keepdim=True)


def is_waveform(names: Sequence[str]) -> bool:
    """Whether these are the columns of :class:`RawSnapshots`."""
    return all(re.fullmatch(r"ch\d+_sample\d+", name) for name in names)


def is_log_spectrum(names: Sequence[str]) -> bool:
    """Whether these are the columns of :class:`LogSpectrum`."""
    return all(re.fullmatch(r"ch\d+_spectrum\d+", name) for name in names)
