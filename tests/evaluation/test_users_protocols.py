"""Whatever a user's protocol does to its tables, no test bearing reaches its own training set."""

import copy
from dataclasses import dataclass, field, replace

import pytest
import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.evaluation.engine import Split, evaluate, without_leaks
from rulkit.evaluation.protocols import cross_dataset, k_fold, leave_one_out, splits
from rulkit.extraction.groups import grouped
from rulkit.methods import Clock, PooledClock


@dataclass
class Spy(PooledClock):
    """Keeps the tables that it is fitted on."""

    name = "spy"
    reads_features = True
    seen: list = field(init=False, default_factory=list)

    def fit(self, tables):
        self.seen = list(tables)
        return super().fit([table for table in tables if table.bearing.failed])


class Adapts(Spy):
    name = "adapts"
    uses_unlabelled = True


def names(tables):
    return [table.bearing.name for table in tables]


def known(split):
    (safe,), _ = without_leaks([split])
    return safe.others


def renamed(table):
    return replace(table, bearing=Bearing("alias"))


def rebuilt(table):
    return FeatureTable(table.bearing, table.age_s.clone(), table.names, table.values.clone())


def scaled(table):
    return replace(table, values=table.values / table.values.amax(0))


DISGUISES = {
    "blind": FeatureTable.blind,
    "copy": FeatureTable.copy,
    "deep copy": copy.deepcopy,
    "start": lambda table: table[:20],
    "every third row": lambda table: table[::3],
    "renamed": renamed,
    "renamed slice": lambda table: renamed(table[5:25]).blind(),
    "scaled": scaled,
    "rebuilt and scaled": lambda table: scaled(rebuilt(table)),
    "rebuilt and renamed": lambda table: renamed(rebuilt(table[10:])),
}


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_disguised_test_bearing_does_not_train(fleet, disguise, by_hand):
    test, *others = map(rebuilt, fleet("trend")) if by_hand else fleet("trend")
    alike = DISGUISES[disguise](test)
    for split in Split(test, [alike, *others]), Split(alike, [test, *others]):
        assert names(known(split)) == names(others)
        for outcome in evaluate("mine", [Spy()], [split]).outcomes:
            assert list(outcome.trained_on) == names(others)


def test_extracted_tables_are_known_with_no_row_or_name_in_common(fleet):
    test, *others = fleet("trend")
    rest = renamed(scaled(test[20:]))
    assert names(known(Split(test[:20], [rest, *others]))) == names(others)


def test_a_blind_test_bearing_keeps_its_shaft_mate_out(fleet):
    first, *others = (replace(table, origin="") for table in fleet("trend"))
    tables = [first, renamed(scaled(first)), *others]
    test, mate, *others = grouped(tables, tables)
    assert names(known(Split(test.blind(), [mate, *others]))) == names(others)


def test_the_splits_for_a_loop_of_ones_own_hold_no_shaft_mate(fleet):
    tables = fleet("trend")
    tables[:2] = [replace(t, bearing=replace(t.bearing, group="shaft")) for t in tables[:2]]
    assert names(splits(tables)[0].others) == names(tables[2:])


def test_rounded_trends_that_share_rows_by_chance_stay_apart():
    generator, age = torch.Generator().manual_seed(0), torch.arange(1.0, 101).double()
    levels = torch.randint(4, 7, (200, 100, 1), generator=generator).double() / 10
    tables = [FeatureTable(Bearing(f"b{i}"), age, ("rms",), v) for i, v in enumerate(levels)]
    assert len(known(Split(tables[0], tables))) == 199


def test_blind_runs_do_not_change_the_baselines(fleet):
    source, target = fleet("trend")[:3], fleet("trend")[3:]
    blind = [table.blind() for table in target]
    methods = [Spy(), Spy(min_sigma=0.4)]
    plain = evaluate("mine", methods, [Split(target[0], source)])
    mixed = evaluate("mine", methods, [Split(target[0], source + blind)])
    own, baseline, clock = mixed.outcomes
    assert names(own.fit.seen) == names(source + target[1:])
    assert names(baseline.fit.seen) == names(source)
    assert clock.fit.lives == plain.outcomes[-1].fit.lives


def test_unlabelled_runs_reach_only_a_method_that_asks_and_hide_their_lives(fleet):
    source, target = fleet("trend")[:3], fleet("trend")[3:]
    folds = [Split(test, source, unlabelled=target) for test in target]
    result = evaluate("mine", [Adapts(), Spy()], folds, source, final_unlabelled=target)
    for outcome, test in zip(result.of("adapts"), target, strict=True):
        hidden = outcome.fit.seen[3:]
        assert names(hidden) == names(table for table in target if table is not test)
        assert not any(table.bearing.failed or table.life_s for table in hidden)
    assert all(list(outcome.trained_on) == names(source) for outcome in result.outcomes)
    assert all(names(outcome.fit.seen) == names(source) for outcome in result.of("spy"))
    assert names(result.final["adapts"].seen) == names(source + target)
    assert names(result.final["spy"].seen) == names(source)
    assert not result.tests_train


def test_a_result_says_whether_its_test_bearings_ever_train(fleet):
    tables = fleet("trend")
    assert leave_one_out([Clock()], tables).about()["tests_train"]
    assert k_fold([Clock()], tables, 2).tests_train
    assert not cross_dataset([Clock()], tables[:3], tables[3:]).tests_train
    # A test bearing that is taken out of its only split trains nowhere.
    assert not evaluate("mine", [Clock()], [Split(tables[0], tables)], final=tables).tests_train


def test_each_folds_validation_error_is_in_the_results(fleet):
    class Tuned(Spy):
        @property
        def validation_error(self):
            return sum(map(len, self.seen)) / 1000

    tables = fleet("trend")[:3]
    result = leave_one_out([Tuned()], tables)
    expected = [(sum(map(len, tables)) - len(test)) / 1000 for test in tables]
    assert [row.get("validation_error") for row in result.metrics()] == expected + [None] * 3
    assert result.means()["spy"]["validation_error"] == pytest.approx(sum(expected) / 3)
    assert "validation_error" not in result.means()["clock"]


def test_a_fit_per_condition_is_served_with_the_traits_that_it_was_scored_with(fleet):
    class Relative(Spy):
        per_condition, reads_levels = True, False

        def after_event(self, state, event):
            return state | {"event": event}

    served = leave_one_out([Relative()], fleet("trend")).final["spy"]
    assert len(served.fits) == 3
    assert not served.reads_levels
    assert served.after_event({}, "repaired") == {"event": "repaired"}
