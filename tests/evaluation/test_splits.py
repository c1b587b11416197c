"""Grouped k-fold, and training on one data set to test on another."""

from collections import Counter
from dataclasses import dataclass, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.engine import without_leaks
from rulkit.evaluation.protocols import automatic, cross_dataset, k_fold, k_fold_splits
from rulkit.methods import Clock, PooledClock


def run(name, life, **bearing):
    age = torch.linspace(life / 12, life, 12, dtype=torch.double)
    return FeatureTable(Bearing(name, **bearing), age, ("rms",), 1 + age[:, None] / (life + 1))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["", "", "a", "b"])), max_size=30))
def test_folds_keep_groups_whole_and_share_out_the_failures(kinds):
    kinds = [(True, "")] * 4 + kinds
    tables = [run(f"b{i}", 10 + i, failed=f, group=g) for i, (f, g) in enumerate(kinds)]
    splits = k_fold_splits(tables, 4)
    assert [split.test for split in splits] == tables
    folds = {tuple(map(id, split.others)): split.others for split in splits}
    assert Counter(t.bearing.name for own in folds.values() for t in own) == {
        table.bearing.name: 3 for table in tables
    }
    for split, safe in zip(splits, without_leaks(splits)[0], strict=True):
        assert len(safe.others) == len(split.others)
    failures = [
        len({t.bearing.group or id(t) for t in f if t.bearing.failed}) for f in folds.values()
    ]
    assert max(failures) - min(failures) <= 1


@pytest.mark.parametrize(
    ("count", "protocol", "fits"), [(20, "leave_one_out", 21), (60, "k_fold", 6)]
)
def test_a_large_fleet_gets_a_fixed_number_of_fits(count, protocol, fits):
    sizes = []

    @dataclass
    class Counting(PooledClock):
        def fit(self, tables):
            sizes.append(len(tables))
            return super().fit(tables)

    result = automatic([Counting()], [run(f"b{i}", 10 + i) for i in range(count)])
    assert (result.protocol, len(sizes), len(result.metrics())) == (protocol, fits, 2 * count)
    assert not any(o.table.bearing.name in o.trained_on for o in result.outcomes)


def test_too_many_folds():
    with pytest.raises(InputError, match="folds=5: there are only 3"):
        k_fold([Clock()], [run(f"b{i}", 10 + i) for i in range(3)])


def test_equal_names_in_two_data_sets_mean_nothing():
    training = [run("b1", 10, condition="1", group="b1"), run("b2", 1000, condition="2")]
    alike = [run("b1", 50, condition="1", group="b1")]
    other = [replace(alike[0], bearing=Bearing("x", "y"))]
    ours, theirs = (cross_dataset([PooledClock()], training, test) for test in (alike, other))
    for one, two in zip(ours.outcomes, theirs.outcomes, strict=True):
        assert one.trained_on == ("b1", "b2")
        torch.testing.assert_close(one.prediction.rul_s, two.prediction.rul_s)


def test_a_test_bearing_that_also_trains_is_refused():
    training = [run("a", 10), run("b", 20)]
    with pytest.raises(InputError, match="test_data renamed has the recordings of data b"):
        cross_dataset([Clock()], training, [run("c", 30), run("renamed", 20)])
