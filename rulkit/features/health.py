"""The health-state method's features (Liu, Zuo and Zhang, 2014): 136 for two channels."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from rulkit.errors import InputError
from rulkit.features.emd import imf_rms
from rulkit.features.history import floored_log, history_index, trailing_mean
from rulkit.features.spectral import (
    FAULT_FEATURES,
    SPECTRAL_FEATURES,
    fault_amplitudes,
    spectral_features,
)
from rulkit.features.time import time_features

_TIME = (
    "peak",
    "mean_abs",
    "peak_to_peak",
    "rms",
    "std",
    "skewness",
    "kurtosis",
    "variance",
    "shape_factor",
    "crest_factor",
    "clearance_factor",
    "impulse_factor",
    "energy_operator",
    "histogram_entropy",
)
_IMFS = tuple(f"imf{number}_rms" for number in range(1, 10))
HEALTH_FEATURES = (*_TIME, *_IMFS, *SPECTRAL_FEATURES, *FAULT_FEATURES)


def health_features(
    x: Tensor, sample_rate: float, fault_hz: Sequence[float] | None = None
) -> Tensor:
    """The paper's table 1, ``(..., samples)`` -> float64 ``(..., 33)``, see ``HEALTH_FEATURES``.

    The paper names the features but gives no formulas, so those are our choice. Fourteen come from
    :func:`time_features`, nine are :func:`imf_rms`, six are :func:`spectral_features`, and four
    are :func:`fault_amplitudes`.

    ``fault_hz`` comes from :func:`rulkit.features.spectral.fault_frequencies`. Without it, the
    last four features, the amplitudes at those frequencies, are left out.

    >>> health_features(torch.arange(64.0).sin(), sample_rate=64).shape
    torch.Size([29])
    """
    if fault_hz is not None and len(fault_hz) != len(FAULT_FEATURES):
        raise InputError(f"fault_hz={fault_hz}: expected BPFO, BPFI, FTF and BSF")
    in_time = time_features(x, _TIME)
    if not x.numel():
        missing = len(FAULT_FEATURES) if fault_hz is None else 0
        return in_time.new_empty(*x.shape[:-1], len(HEALTH_FEATURES) - missing)
    parts = [in_time, imf_rms(x, len(_IMFS)), spectral_features(x, sample_rate)]
    if fault_hz is not None:
        parts.append(fault_amplitudes(x, sample_rate, fault_hz))
    return torch.cat(parts, -1)


def run_feature_names(names: Sequence[str]) -> tuple[str, ...]:
    """Name the columns of :func:`run_features`.

    >>> run_feature_names(["ch0_peak"])[:4]
    ('ch0_peak', 'overall_peak', 'history_index', 'log_ch0_peak')
    """
    plain = (*names, "overall_peak", "history_index") if _peak_columns(names) else tuple(names)
    return (*plain, *(f"log_{name}" for name in plain))


def run_features(
    values: Tensor, names: Sequence[str], window: int = 11, past: dict[str, Tensor] | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """Complete a run's ``(rows, len(names))`` snapshot features, each row from its past alone.

    Append the largest of the columns named like ``ch0_peak`` and its history index, if there are
    such columns. Then append every column's logarithm, and take the mean of the last ``window``
    rows. Two channels of 33 features become 136. Pass the returned ``past`` with the next rows.
    The logarithm's floor of 10⁻⁹ and the trailing mean are our choice.

    >>> peaks = torch.tensor([[1.0, 2.0], [6.0, 3.0]])
    >>> run_features(peaks, ["ch0_peak", "ch1_peak"], window=2)[0][:, :4].tolist()
    [[1.0, 2.0, 2.0, 1.0], [3.5, 2.5, 4.0, 2.0]]
    """
    if values.ndim != 2 or values.shape[1] != len(names):
        raise InputError(f"values: expected (rows, {len(names)}), got {tuple(values.shape)}")
    past = dict(past or {})
    if columns := _peak_columns(names):
        peak = values[:, columns].amax(1, keepdim=True)
        index, past["peaks"] = history_index(peak, past.get("peaks"))
        values = torch.cat([values, peak, index], 1)
    values = torch.cat([values, floored_log(values)], 1)
    smooth, past["window"] = trailing_mean(values, window, past.get("window"))
    return smooth, past


def _peak_columns(names: Sequence[str]) -> list[int]:
    return [column for column, name in enumerate(names) if re.fullmatch(r"ch\d+_peak", name)]
