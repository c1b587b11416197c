from dataclasses import dataclass, field, replace
from typing import ClassVar

import pytest

from rulkit.core import Method, Prediction
from rulkit.errors import InputError
from rulkit.evaluation.transfer import transfer
from rulkit.methods import Clock

SOURCE = ["simulated1_1", "simulated1_2", "simulated1_3"]
TARGET = ["simulated2_1", "simulated2_2", "simulated2_3"]


@dataclass
class Spy(Method):
    """A baseline that would take runs that have not failed."""

    uses_censored: ClassVar[bool] = True
    labelled: list = field(init=False, default_factory=list)
    unlabelled: list = field(init=False, default_factory=list)

    def fit(self, tables):
        self.labelled = [t.bearing.name for t in tables if t.bearing.failed]
        self.unlabelled = [t.bearing.name for t in tables if not (t.bearing.failed or t.life_s)]
        return self

    def step(self, state, rows):
        return Prediction(0 * rows.age_s + 0.5, rows.age_s), state


class Adapting(Spy):
    uses_unlabelled = True


def test_only_a_method_that_adapts_sees_the_other_target_bearings(fleet):
    result = transfer([Adapting(), Spy()], fleet("trend"), source=1, target=2)
    for name, adapting, baseline in zip(
        TARGET, result.of("Adapting"), result.of("Spy"), strict=True
    ):
        assert adapting.table.bearing.name == name
        assert adapting.fit.labelled == baseline.fit.labelled == SOURCE
        assert adapting.fit.unlabelled == [other for other in TARGET if other != name]
        assert baseline.fit.unlabelled == []
    assert result.final["Adapting"].unlabelled == TARGET
    assert result.remark.startswith("From condition 1 to condition 2. Methods that adapt also see")
    assert result.of("clock")[0].fit.lives == Clock().fit(fleet("trend")[:3]).lives


def test_with_none_no_method_sees_the_target(fleet):
    result = transfer([Adapting()], fleet("trend"), target="1", unlabelled="none")
    fits = [outcome.fit for outcome in result.of("Adapting")] + [result.final["Adapting"]]
    assert [(fit.labelled, fit.unlabelled) for fit in fits] == [(TARGET, [])] * 4
    assert (
        result.remark
        == "From condition 2 to condition 1. No run of the target is seen in training."
    )


def test_a_shaft_mate_of_the_test_bearing_is_not_seen_even_without_labels(fleet):
    tables = fleet("trend")
    tables[3:5] = [replace(t, bearing=replace(t.bearing, group="shaft")) for t in tables[3:5]]
    result = transfer([Adapting()], tables, target=[2])
    seen = [outcome.fit.unlabelled for outcome in result.of("Adapting")]
    assert seen == [TARGET[2:], TARGET[2:], TARGET[:2]]


def test_to_another_data_set_whose_bearings_have_the_same_names(fleet):
    tables = fleet("trend")
    pairs = zip(tables[3:], tables[:3], strict=True)
    namesakes = [replace(table, bearing=other.bearing) for table, other in pairs]
    result = transfer([Adapting()], tables[:3], namesakes)
    first = result.of("Adapting")[0].fit
    assert (first.labelled, first.unlabelled) == (SOURCE, SOURCE[1:])
    assert "to condition 1 of another data set" in result.remark


def test_a_condition_of_the_target_is_never_a_source(fleet):
    result = transfer([Adapting()], fleet("trend"), source=[1, 2], target=2)
    assert all(outcome.fit.labelled == SOURCE for outcome in result.of("Adapting"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "protocol.target=None: .* The data has conditions 1, 2"),
        ({"target": 3}, "protocol.target=3: the data has conditions 1, 2"),
        ({"target": 2, "source": []}, r"protocol.source=\[\]"),
        ({"target": 2, "source": 2}, "no source bearing outside the target"),
        ({"target": [1, 2]}, "no source bearing outside the target has failed"),
        ({"target": 2, "unlabelled": "all"}, "expected none or others"),
    ],
)
def test_bad_settings(fleet, settings, message):
    with pytest.raises(InputError, match=message):
        transfer([Spy()], fleet("trend"), **settings)
