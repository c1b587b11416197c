import pytest
import torch

from rulkit.methods.forecast.calibration import interval_tail, more_likely

EVEN = (torch.arange(1000, dtype=torch.double) + 0.5) / 1000


def bearings(low, high, count=200):
    return torch.stack([low, high])[:, None].repeat(1, count, 1), low.new_ones(count)


@pytest.mark.parametrize("spread", [0.5, 1.0, 1.3])
def test_tail_undoes_a_wrong_spread(spread):
    ranks = torch.special.ndtr(spread * torch.special.ndtri(EVEN))
    right = min(0.15, float(torch.special.ndtr(torch.tensor(-1.644854 * spread))))
    assert interval_tail(*bearings(ranks, ranks)) == pytest.approx(right, abs=0.003)


def test_outliving_the_interval_widens_it_and_a_young_run_does_not():
    one = torch.ones_like(EVEN)
    assert interval_tail(*bearings(0 * one, one)) == pytest.approx(0.05, abs=0.003)
    assert interval_tail(*bearings(0.97 * one, one)) == pytest.approx(0.01)


def test_one_lucky_bearing_is_no_clear_gain():
    zero = 0 * EVEN
    plain, weight = bearings(zero, zero + 0.1, 6)
    better, _ = bearings(zero, zero + 0.2, 6)
    assert more_likely(better, plain, weight)
    assert not more_likely(torch.cat([better[:, :1], plain[:, 1:]], 1), plain, weight)
