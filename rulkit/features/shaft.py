"""The true shaft speed, and the lines that the shaft and the mains put into an envelope spectrum.

A stated speed is often the nameplate's, and an induction motor runs up to 5% below that. Fault
frequencies lie only a few percent from each other's harmonics, so the true speed is looked for in
the signal. Frequencies are positions in the envelope spectrum, as columns ``(signals or 1, 1)``.
"""

import math

import torch
from torch import Tensor

from rulkit.features.envelope import STEPS
from rulkit.features.lines import harmonics, interpolated, line_evidence, nearest, search_grid
from rulkit.tensors import squared_magnitude

SEARCH_CENTRE, SEARCH_WIDTH = 0.99, 0.05
"""The shaft is looked for from 94% to 104% of its stated speed."""
MAINS_HZ = (50.0, 60.0)


def true_speed(x: Tensor, power: Tensor, noise: Tensor, stated: Tensor) -> tuple[Tensor, Tensor]:
    """Return the true speed over the stated one, and whether the shaft shows at all.

    The envelope spectrum ``power`` goes first, because mains hum can put a tone into the signal
    at exactly the nameplate speed. If the shaft shows in neither, the stated speed stands.
    """
    ratios = SEARCH_CENTRE + SEARCH_WIDTH * search_grid(power, SEARCH_WIDTH)
    candidates = stated * ratios
    in_envelope, is_high, has_run = _best_in_envelope(power, noise, candidates)
    in_signal, has_tone = _best_in_signal(x, power.shape[1], candidates)
    # A tone is more exact than the envelope's first two lines, so it counts if they agree.
    agree = has_tone & ((ratios[in_envelope] - ratios[in_signal]).abs() < 0.01)
    found = has_run | is_high | has_tone
    return ratios[in_envelope.where(has_run | (is_high & ~agree), in_signal)].where(found, 1), found


def _best_in_envelope(power: Tensor, noise: Tensor, candidates: Tensor) -> tuple[Tensor, ...]:
    """Return the best candidate's place, whether its first lines are high, and if it has a run.

    The first two harmonics decide, since a fault's lines may lie beside any higher one. Among the
    speeds that those allow, runs of four harmonics in a row pick the exact one.
    """
    positions = harmonics(candidates, 1, 20)
    first, second = interpolated(power, positions[:, :2]).unbind(1)
    # The second harmonic counts only as far as the first supports it, because the cage's fifth
    # harmonic lies beside it.
    height = first + second.minimum(2 * first)
    highest = height.amax(1, keepdim=True)
    lines = nearest(line_evidence(power, noise), positions)
    pairs = torch.minimum(lines[:, 1:], lines[:, :-1])
    shortfall = highest - height
    runs = torch.minimum(pairs[:, 2:], pairs[:, :-2]).sum(1) - shortfall
    best_run, place = runs.masked_fill_(shortfall > 5, -math.inf).max(1, keepdim=True)
    return place, highest > 20, best_run > 8


def _best_in_signal(x: Tensor, points: int, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Return the best candidate's place by the signal's plain spectrum, and if its tones show."""
    window = torch.hann_window(x.shape[1], dtype=x.dtype, device=x.device)
    spectrum = torch.fft.rfft((x - x.mean(1, keepdim=True)).mul_(window))
    tones = squared_magnitude(spectrum[:, : points // STEPS])
    candidates = candidates / STEPS
    around = harmonics(candidates[:, -1:] / 4, 2, 25)  # From half to 6.5 times the shaft rate.
    noise = nearest(tones, around)[..., 0].median(1, keepdim=True).values
    # In logarithms, the peak that a Hann window makes of a tone is nearly a parabola.
    levels = (tones / noise.clamp_min(torch.finfo(x.dtype).tiny)).log1p_()
    first, second = interpolated(levels, harmonics(candidates, 1, 2)).unbind(1)
    # Twice the nameplate speed is often the mains frequency, so the first tone counts for more.
    place = (2 * first + second).argmax(1, keepdim=True)
    return place, first.maximum(second).gather(1, place) > math.log(30)


def leakage(power: Tensor, noise: Tensor, shaft: Tensor, seconds: float) -> Tensor:
    """The most power that each point can owe to a harmonic of the shaft or of the mains."""
    # A rub or a loose part also strikes at every other turn, which gives half orders.
    has_half_orders = nearest(power, harmonics(shaft, 0.5, 3)).amin(1) > 4 * noise
    spacing = torch.where(has_half_orders, shaft / 2, shaft)
    leaked = _comb_leakage(power, spacing, 0.002 * spacing)
    for hz in MAINS_HZ:
        leaked = torch.maximum(leaked, _mains_leakage(power, noise, STEPS * hz * seconds))
    return leaked


def _comb_leakage(power: Tensor, spacing: Tensor, tolerance: Tensor | float) -> Tensor:
    """The side lobes of the nearest multiple of ``spacing ± tolerance``, which fall as 1/f²."""
    points = torch.arange(power.shape[1], dtype=power.dtype, device=power.device)
    order = (points / spacing).round_().clamp_min_(1)
    line = order * spacing
    distance = (points - line).abs_().sub_(order.mul_(tolerance)).mul_(math.pi / STEPS)
    return nearest(power, line).div_(distance.clamp_min_(1).square_())


def _mains_leakage(power: Tensor, noise: Tensor, nominal: float) -> Tensor:
    """The leakage of a mains frequency that shows at one, two or six times its rate; else 0."""
    candidates = nominal * (1 + 0.002 * search_grid(power, 0.002))
    count = math.ceil(power.shape[1] / nominal)
    lines = nearest(power, harmonics(candidates[None], 1, max(count, 6)))
    place = lines[:, :count].sum(1).argmax(1, keepdim=True)
    shows = lines[:, [0, 1, 5]].amax(1).gather(1, place) > 4 * noise
    return _comb_leakage(power, candidates[place], 0.5 / count).mul_(shows)
