"""The envelope spectrum: how often something strikes, whichever resonance it rings."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError, positive_number
from rulkit.tensors import at_least_float32, check_signals, in_batches, root, squared_magnitude

HARMONICS = 5
"""How many harmonics of each fault frequency the spectrum reaches."""
STEPS = 2
"""Points of the envelope spectrum per bin, so that no line is lost between two bins."""
MIN_SAMPLES = 64
_BLOCK = 32
"""The fewest bins that a noise level is taken from."""
_MAX_BANDS = 16
_TONE_LIMIT = 4.0
"""The power at which a tone is cut off, as a multiple of its neighbours' geometric mean."""
_PURE_LINE_POWER = 300.0
"""The most that a line of tones can stand above the noise, if the envelope holds nothing else."""
_SILENT = 1e-6
"""An envelope spectrum this weak, where whitened noise gives 0.1, holds only rounding errors."""
_POWER_FLOOR = 1e-25
"""A power below that of any signal in real units, whose gradient is still finite."""
_CPU_BYTES = 32 << 20


def envelope_spectrum(
    x: Tensor, sample_rate: float, fault_hz: Sequence[float] | Tensor
) -> tuple[Tensor, Tensor]:
    """Return frequencies in Hz ``(points,)``, and amplitudes ``(..., points)`` over the noise.

    The signal is whitened and split into bands, and each point comes from the band in which it
    stands highest above its neighbours. Noise gives about 1 to 3. ``fault_hz`` only sets the
    reach: the fifth harmonic of the fastest fault, or a quarter of the sample rate.

    >>> t = torch.arange(8192) / 8192
    >>> bursts = torch.randn(8192) * (50 * t % 1 < 0.5)
    >>> hz, amplitude = envelope_spectrum(bursts, 8192, (50, 70, 6, 30))
    >>> hz[amplitude.argmax()].item()
    50.0
    """
    signals, fault_bins = checked(x, sample_rate, fault_hz)
    power = line_power(signals, int(bins_needed(fault_bins, x.shape[-1]).max(initial=1)))
    points = torch.arange(power.shape[1], dtype=power.dtype, device=x.device)
    hz = points * (sample_rate / x.shape[-1] / STEPS)
    return hz, root(power).view(*x.shape[:-1], len(hz))


def checked(
    x: Tensor, sample_rate: float, fault_hz: Sequence[float] | Tensor
) -> tuple[Tensor, np.ndarray]:
    """Return float ``(signals, samples)``, and the frequencies in bins, ``(1 or signals, 4)``."""
    check_signals(x, MIN_SAMPLES)
    positive_number("sample_rate", sample_rate)
    hz = np.array(
        fault_hz.double().numpy(force=True) if isinstance(fault_hz, Tensor) else fault_hz, float
    )
    if hz.shape[-1:] != (4,) or not ((hz > 0) & (hz < math.inf)).all():
        raise InputError("fault_hz: expected positive BPFO, BPFI, FTF and BSF along its last axis")
    if hz.ndim > 1:
        try:
            hz = np.broadcast_to(hz, (*x.shape[:-1], 4))
        except ValueError:
            raise InputError(f"fault_hz: the shape {hz.shape} does not fit the signals") from None
    signals = at_least_float32(x.reshape(-1, x.shape[-1]))
    return signals, hz.reshape(-1, 4) * (x.shape[-1] / sample_rate)


def bins_needed(fault_bins: np.ndarray, samples: int) -> np.ndarray:
    """How many bins each signal's spectrum needs. It is rounded, so like speeds share a batch."""
    fastest = np.maximum(fault_bins[:, 1], 2 * fault_bins[:, 3])
    needed = np.maximum(1.05 * HARMONICS * fastest, _BLOCK)
    return np.minimum(_fast_length(needed), _fast_length(samples // 4, np.floor)).astype(int)


def _fast_length(length: np.ndarray | float, rounding: np.ufunc = np.ceil) -> np.ndarray:
    """Round to 4, 5, 6 or 7 times a power of two."""
    unit = 2 ** np.floor(np.log2(length) - 2)
    return rounding(length / unit) * unit


def line_power(signals: Tensor, bins: int) -> Tensor:
    """``(signals, samples) -> (signals, STEPS·bins)``: power as a multiple of the local mean."""
    if not torch.compiler.is_compiling() and not len(signals):
        return signals.new_empty(0, STEPS * bins)
    size = batch_size(signals.device, 12 * signals.shape[1] * signals.element_size(), _CPU_BYTES)
    return in_batches(lambda batch: _line_power(batch, bins), signals, size)


def _line_power(x: Tensor, bins: int) -> Tensor:
    total = x.shape[1] // 2 // _BLOCK * _BLOCK
    # Differences keep a strong, slow swing from leaking into every bin.
    spectrum = torch.fft.rfft(x.diff(), x.shape[1], norm="ortho")[:, 1 : total + 1]
    power = squared_magnitude(spectrum)
    rounding = 1e-12 * power.detach().amax(1, keepdim=True) + _POWER_FLOOR
    power = power.add_(rounding).unflatten(1, (-1, _BLOCK))
    limit = _TONE_LIMIT * _geometric_mean(power)
    spectrum = spectrum.unflatten(1, (-1, _BLOCK))
    # Whiten the spectrum and clip its tones, so that all resonances count alike and gear tones
    # cannot beat with each other. What remains in the envelope comes from impacts.
    bands = _envelopes(spectrum * torch.maximum(power, limit).rsqrt(), bins)
    # A resonance may be of any width, so the bands are also summed in fours, and all together.
    wider = [group.sum(1, keepdim=True) for group in (*bands.split(4, 1), bands)]
    # Perfectly regular impacts look like tones and were clipped above, so one more envelope is made
    # with the tones left in.
    tonal = _envelopes(spectrum * limit.rsqrt(), bins, without_lowest=True).sum(1, keepdim=True)
    power = _envelope_power(torch.cat([bands, *wider, tonal], 1), bins)
    lines = _over_noise(power)
    # A line of that envelope counts only if it holds a large share of its power. This rules out the
    # many weak beats between a machine's tones.
    share = STEPS * power[:, -1] / power[:, -1].sum(1, keepdim=True)
    return lines[:, :-1].amax(1).maximum(lines[:, -1].minimum(_PURE_LINE_POWER * share))


def _geometric_mean(blocks: Tensor) -> Tensor:
    return blocks.log().mean(-1, keepdim=True).exp()


def _envelopes(blocks: Tensor, bins: int, without_lowest: bool = False) -> Tensor:
    """A spectrum in blocks -> the squared envelope of each band, ``(signals, bands, width)``.

    Bands overlap by half under a sine taper, so the sum of neighbours is a wider band's envelope.
    """
    spectrum = blocks.flatten(1)
    total = spectrum.shape[1]
    width = min(2 * max(bins, int(_fast_length(total / _MAX_BANDS))), total)
    bands = -(-2 * total // width) - 1
    hop = (total - width) // (bands - 1) if bands > 1 else 1
    places = torch.arange(0.5, width, dtype=spectrum.real.dtype, device=spectrum.device)
    overlapping = spectrum.unfold(1, width, hop)[:, int(without_lowest and bands > 1) : bands]
    return squared_magnitude(
        torch.fft.ifft(overlapping * (places * (math.pi / width)).sin(), norm="ortho")
    )


def _envelope_power(envelopes: Tensor, bins: int) -> Tensor:
    """The power spectra of envelopes, which are centred in place."""
    centred = envelopes.sub_(envelopes.mean(-1, keepdim=True))
    spectra = torch.fft.rfft(centred, STEPS * centred.shape[-1], norm="ortho")
    return squared_magnitude(spectra[..., : STEPS * bins]).add_(_SILENT)


def _over_noise(power: Tensor) -> Tensor:
    """Divide by the local mean of the noise, which the lines must not lift."""
    count = 1 << min(5, max(0, (power.shape[-1] // (STEPS * _BLOCK)).bit_length() - 1))
    blocks = power.unflatten(-1, (count, -1))
    # The geometric mean of noise power lies below its mean, by Euler's constant in logarithms.
    means = _geometric_mean(blocks) * math.exp(np.euler_gamma)
    means = torch.cat([means[:, :, :1], means, means[:, :, -1:]], 2)
    edges = (means[:, :, 1:] * means[:, :, :-1]).rsqrt()
    ramp = torch.linspace(0, 1, blocks.shape[-1], dtype=power.dtype, device=power.device)
    gain = torch.addcmul(edges[:, :, :-1], edges.diff(dim=2), ramp)
    return gain.mul_(blocks).flatten(-2)
