"""Successive halving towards the grid's best point, and the order in which fits are made."""

from dataclasses import dataclass, field, replace

import pytest
import torch

from rulkit.data import Pronostia
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import LifeFraction
from rulkit.methods.life_fraction import halving
from rulkit.models import ELMGrid
from rulkit.serving.storage import digest

GRID = ELMGrid([2.0**power for power in range(-12, 13)], range(10, 401, 10))
HALVED = LifeFraction(GRID, [3, 10, 30])


def leaving_one_out(tables):
    return [[table for table in tables if table is not test] for test in tables]


def stacked(fit):
    return torch.stack(list(fit.scores.values()))


@pytest.mark.parametrize("trials", [1, 2])
def test_halving_skips_points_and_finds_the_best_of_all(fleet, device, trials):
    method, sets = replace(HALVED, trials=trials), leaving_one_out(fleet("time", device)[:3])
    thorough = replace(method, grid=replace(GRID, exhaustive=True))
    for halved, full in zip(method.fit_each(sets), thorough.fit_each(sets), strict=True):
        assert halved.chosen == full.chosen
        scored = stacked(halved).isfinite()
        assert stacked(full).isfinite().all()
        assert scored[..., :10].all()
        assert 0 < scored[..., 10:].sum() < scored[..., 10:].numel()
        torch.testing.assert_close(
            stacked(halved)[scored], stacked(full)[scored], rtol=1e-4, atol=0
        )


def test_a_fit_is_the_same_alone_and_whatever_its_test_bearing_holds(fleet, threads, monkeypatch):
    monkeypatch.setattr(halving, "TRAINING_ROWS", 60)
    monkeypatch.setattr(halving, "VALIDATION_ROWS", 20)
    threads(2)
    test, *others = fleet()
    other_life = replace(test, values=test.values.flip(0) * 3 + 1)
    alone = digest(replace(HALVED).fit(others[:3]))
    for table in test, other_life:
        *_, last = HALVED.fit_each(leaving_one_out([*others[:3], table]))
        assert digest(last) == alone


def test_tables_in_float32_choose_the_same_point(fleet):
    tables = fleet()[:3]
    single = [replace(t, age_s=t.age_s.float(), values=t.values.float()) for t in tables]
    assert replace(HALVED).fit(single).chosen == replace(HALVED).fit(tables).chosen


@pytest.mark.parametrize("target", ["life_fraction", "onset"])
def test_a_training_bearing_that_has_not_failed_is_named(fleet, target):
    first, *others = fleet()[:3]
    running = replace(first, bearing=replace(first.bearing, failed=False))
    with pytest.raises(InputError, match=f"{first.bearing.name}.* has not failed"):
        replace(HALVED, target=target).fit([*others, running])


@pytest.mark.parametrize("exhaustive", [False, True])
def test_too_few_rows_for_the_neighbours_are_counted(fleet, exhaustive):
    method = replace(HALVED, grid=replace(GRID, exhaustive=exhaustive), max_rows=4)
    with pytest.raises(InputError, match=r"k=10: .* below the number of rows, which is 8"):
        method.fit(fleet()[:3])


def test_the_best_candidates_go_on_to_wider_layers():
    scores = torch.full((3, 25, 40), torch.nan)
    scores[:, 10:14, 10:20] = 2.0
    scores[0, 12, 19], scores[0, 10, 11], scores[2, 13, 15], scores[1, 12, 19] = 1, 1.1, 1.2, 1.3
    first, second, third = GRID.next_regions(2, scores)
    assert first == ((10, 12), tuple(range(20, 40)))
    assert second is None
    assert third.rows == (13,)


def test_on_real_bearings_the_choice_is_within_two_percent_of_the_exhaustive_best(real_data):
    source = Pronostia(str(real_data / "pronostia"))
    runs = [source.open(f"Bearing2_{number}") for number in (1, 2, 3, 5)]
    tables = extract(runs, FeatureSet("time", [0]), "cpu")
    assert sum(map(len, tables[1:])) > halving.TRAINING_ROWS
    method = LifeFraction(GRID, [10, 40])
    fit = replace(method).fit(tables)
    full = replace(method, grid=replace(GRID, exhaustive=True)).fit(tables)
    place = GRID.C.index(fit.point["C"]), GRID.hidden.index(fit.point["hidden"])
    assert full.scores[str(fit.n_features)][place] <= 1.02 * full.validation_error


def test_a_capped_target_is_learned_and_read_back_as_a_rul(fleet):
    test, *others = fleet()
    cap_s = test.end_s / 4
    fit = LifeFraction(ELMGrid([1.0, 16.0], [20]), [10], target="capped", cap_s=cap_s).fit(others)
    prediction = fit.predict(test)
    torch.testing.assert_close(prediction.rul_s, (1 - prediction.life_fraction) * cap_s)
    plain = LifeFraction(fit.grid, [10]).fit(others).predict(test)
    half = len(test) // 2
    assert prediction.life_fraction[:half].mean() < plain.life_fraction[:half].mean() / 2


@pytest.mark.parametrize("hidden", [[100, 1000], range(10, 200, 10)])
def test_a_short_or_narrow_grid_is_scored_in_full(hidden):
    assert not ELMGrid(hidden=hidden).rounds(10)


def test_with_hundreds_of_features_every_point_is_scored():
    assert ELMGrid().rounds(120) and not ELMGrid().rounds(200)


@dataclass(frozen=True)
class Watched(ELMGrid):
    rows_seen: list = field(default_factory=list)

    def search(self, folds, seed):
        for fold in folds:
            self.rows_seen.append(len(fold.x))
            yield from super().search([fold], seed)

    def search_regions(self, train, *rest):
        self.rows_seen.append(len(train.x))
        return super().search_regions(train, *rest)


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_fit_is_yielded_before_unrelated_ones_are_searched(fleet, exhaustive):
    a, b, c, d = fleet()[:4]
    grid = Watched(GRID.C[10:14], GRID.hidden, exhaustive)
    fits = LifeFraction(grid, [5]).fit_each([[a[:20], b[:21]], [c[:12], d[:13]]])
    next(fits)
    assert set(grid.rows_seen) == {20, 21}
    next(fits)
    assert set(grid.rows_seen) == {20, 21, 12, 13}
