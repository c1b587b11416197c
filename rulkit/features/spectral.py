"""Features of a snapshot's spectrum and of its Hilbert envelope."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rulkit.errors import InputError, positive_number
from rulkit.tensors import at_least_float32, root, squared_magnitude

SPECTRAL_FEATURES = (
    "spectrum_mean",
    "frequency_centre",
    "rms_frequency",
    "frequency_std",
    "spectrum_entropy",
    "envelope_entropy",
)
FAULT_FEATURES = ("bpfo", "bpfi", "ftf", "bsf")


def amplitude_spectrum(x: Tensor) -> Tensor:
    """One-sided amplitudes, ``(..., samples) -> (..., samples // 2 + 1)``.

    Bin k lies at k·sample_rate/samples, and a sinusoid on a bin shows its own amplitude there.

    >>> amplitude_spectrum(torch.tensor([4.0, 1.0, -2.0, 1.0])).tolist()
    [1.0, 3.0, 0.0]
    """
    amplitude = root(squared_magnitude(torch.fft.rfft(at_least_float32(x), norm="forward")))
    amplitude[..., 1 : (x.shape[-1] + 1) // 2] *= 2
    return amplitude


def power_spectrum(x: Tensor) -> Tensor:
    """Each line's mean square, without the line at 0 Hz. A constant signal gives exact zeros."""
    x = at_least_float32(x)
    power = amplitude_spectrum(x - x[..., :1]).square_()
    power[..., : (x.shape[-1] + 1) // 2] /= 2  # The line at half the sample rate needs no halving.
    return power[..., 1:]


def hilbert_envelope(x: Tensor) -> Tensor:
    """The magnitude of the analytic signal, ``|x + i·H(x)|``, in the shape of ``x``.

    >>> hilbert_envelope(torch.tensor([3.0, 0.0, -3.0, 0.0])).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """
    x = at_least_float32(x)
    samples = x.shape[-1]
    shifted = torch.fft.rfft(x) * -1j
    shifted[..., 0] = 0
    shifted[..., (samples + 1) // 2 :] = 0
    return _magnitude(x, torch.fft.irfft(shifted, samples))


def spectral_features(x: Tensor, sample_rate: float) -> Tensor:
    """Six features, ``(..., samples) -> (..., 6)``, named by ``SPECTRAL_FEATURES``.

    With S the amplitude spectrum, f its frequencies in Hz and p = S/ΣS: mean(S), the centre
    FC = Σ f p, √(Σ f² p), √(Σ (f − FC)² p), −Σ p ln p, and that entropy for the spectrum of the
    Hilbert envelope. Silence gives zeros.

    >>> spectral_features(torch.tensor([3.0, 0.0, -3.0, 0.0]), sample_rate=400).tolist()
    [1.0, 100.0, 100.0, 0.0, 0.0, 0.0]
    """
    positive_number("sample_rate", sample_rate)
    spectrum = amplitude_spectrum(x)
    hz = torch.fft.rfftfreq(x.shape[-1], 1 / sample_rate, dtype=spectrum.dtype, device=x.device)
    share = _shares(spectrum)
    centre = (share * hz).sum(-1)
    spread = root((hz - centre[..., None]).square_().mul_(share).sum(-1))
    envelope_share = _shares(amplitude_spectrum(hilbert_envelope(x)))
    columns = [spectrum.mean(-1), centre, _magnitude(centre, spread), spread]
    return torch.stack([*columns, _entropy(share), _entropy(envelope_share)], -1)


def check_geometry(geometry: Sequence[float], where: str) -> None:
    """Require a ball count, two diameters and, if there is one, a contact angle."""
    count, ball, pitch, angle = [*geometry, 0, 0, 0, 0][:4]
    is_sized = count >= 1 and count % 1 == 0 and 0 < ball < pitch < math.inf
    if len(geometry) > 4 or not (is_sized and 0 <= angle <= 90):
        raise InputError(
            f"{where} is {list(geometry)}: expected [ball count, ball diameter, pitch diameter,"
            " contact angle in degrees], such as [8,7.92,34.55,0], with the ball's diameter below"
            " the pitch diameter"
        )


def fault_frequencies(
    shaft_hz: float,
    balls: float,
    ball_diameter: float,
    pitch_diameter: float,
    contact_degrees: float = 0.0,
) -> tuple[float, float, float, float]:
    """BPFO, BPFI, FTF and BSF in Hz, for a turning inner ring and a fixed outer one.

    With r = (d/D)·cos φ: FTF = f(1 − r)/2, BPFO = n·FTF, BPFI = n·f(1 + r)/2 and
    BSF = f·D(1 − r²)/(2d).

    >>> [round(hz, 4) for hz in fault_frequencies(1, 13, 3.5, 25.6)]
    [5.6113, 7.3887, 0.4316, 3.5888]
    """
    positive_number("shaft_hz", shaft_hz)
    check_geometry((balls, ball_diameter, pitch_diameter, contact_degrees), "geometry")
    ratio = ball_diameter / pitch_diameter * math.cos(math.radians(contact_degrees))
    cage = shaft_hz * (1 - ratio) / 2
    spin = shaft_hz * pitch_diameter * (1 - ratio**2) / (2 * ball_diameter)
    return balls * cage, balls * (shaft_hz - cage), cage, spin


def checked_orders(orders: Sequence[float], where: str) -> Sequence[float]:
    """Return BPFO, BPFI, FTF and BSF as they are, or refuse them if they are in another order."""
    # The cage turns slower than the shaft, and the balls pass the inner race the more often.
    if len(orders) != 4 or not (0 < orders[2] < 1 < orders[0] <= orders[1] and orders[3] > 0):
        raise InputError(
            f"{where} is {list(orders)}: expected BPFO, BPFI, FTF and BSF in this order, as"
            " multiples of the shaft rate, such as 3.58 5.42 0.40 2.36"
        )
    return orders


def fault_orders(
    geometry: Sequence[float] | None, catalogue: Sequence[float] | None
) -> tuple[float, float, float, float] | None:
    """BPFO, BPFI, FTF and BSF per turn of the shaft, from a catalogue or else from the geometry.

    Catalogues round the FTF to two digits, so it is worked out from the races' orders.

    >>> round(fault_orders(None, (3.585, 5.415, 0.4, 2.357))[2], 4)
    0.3983
    """
    if not catalogue:
        return fault_frequencies(1, *geometry) if geometry else None
    outer, inner, _, spin = checked_orders(catalogue, "fault_orders")
    return outer, inner, outer / (outer + inner), spin


def fault_amplitudes(x: Tensor, sample_rate: float, fault_hz: Sequence[float]) -> Tensor:
    """The largest amplitude within one bin of each frequency, ``(..., len(fault_hz))``.

    The bin at 0 Hz never counts: in a short snapshot it lies next to the cage frequency, and it
    holds the sensor's offset.

    >>> fault_amplitudes(torch.tensor([3.0, 0.0, -3.0, 0.0]), 400, [120]).tolist()
    [3.0]
    """
    positive_number("sample_rate", sample_rate)
    spectrum = amplitude_spectrum(x)
    amplitudes = []
    for hz in fault_hz:
        if not 0 < hz <= sample_rate / 2:
            raise InputError(
                f"fault frequency {hz:g} Hz: sample_rate={sample_rate:g} shows only those above 0 "
                f"and up to {sample_rate / 2:g} Hz"
            )
        at = hz * x.shape[-1] / sample_rate
        amplitudes.append(spectrum[..., max(1, math.ceil(at - 1)) : math.floor(at) + 2].amax(-1))
    return torch.stack(amplitudes, -1)


def _magnitude(real: Tensor, imaginary: Tensor) -> Tensor:
    # Several times faster on a CPU than hypot, which guards against overflow.
    return root(real.square().addcmul_(imaginary, imaginary))


def _shares(spectrum: Tensor) -> Tensor:
    return spectrum / spectrum.sum(-1, keepdim=True).clamp_min(torch.finfo(spectrum.dtype).tiny)


def _entropy(share: Tensor) -> Tensor:
    return share.clamp_min(torch.finfo(share.dtype).tiny).log_().mul_(share).sum(-1).abs()
