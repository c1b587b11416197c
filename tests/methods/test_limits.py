"""The limits that the user states count for every method."""

import pytest
import torch

from rulkit.core import STATUSES, Bearing, FeatureTable, Limit, Prediction
from rulkit.methods import Forecast, inspection
from rulkit.serving.fleet.statuses import missing_checks


def table_of(name, unit, **limits):
    values = torch.tensor([[40.0], [60.0], [80.0]]).double()
    age_s, bearing = torch.arange(1.0, 4).double(), Bearing("pump", failed=False, **limits)
    return FeatureTable(bearing, age_s, (name,), values, units={name: unit} if unit else {})


def bare_prediction(table):
    return Prediction(table.age_s / 100, 100 - table.age_s)


@pytest.mark.parametrize(
    ("name", "unit", "watch_above", "alarm_above"),
    [
        ("peak", "m/s²", Limit(5, "g"), Limit(7, "g")),
        ("peak", "", Limit(50, "g"), Limit(70, "g")),
        ("peak", "g", Limit(50), Limit(70)),
        ("bearing_temperature", "°C", Limit(122, "°F"), Limit(343, "K")),
        ("x7", "", Limit(50), Limit(70)),
    ],
)
@pytest.mark.parametrize("predict", [bare_prediction, Forecast().fit([]).predict])
def test_limits_count_in_any_unit(predict, name, unit, watch_above, alarm_above):
    table = table_of(name, unit, watch_above=watch_above, alarm_above=alarm_above)
    said, _ = inspection.step({}, table, predict(table))
    assert [STATUSES[status] for status in said.status[1:]] == ["watch", "alarm"]
    assert said.alarm.tolist() == [False, False, True]
    assert ["stated limit" in reason for reason in said.reason] == [False, True, True]
    assert missing_checks(table, said) == ""


@pytest.mark.parametrize(("unit", "limit"), [("g", Limit(7.1, "mm/s")), ("", Limit(50, "°C"))])
def test_a_limit_that_fits_no_column_is_pointed_out(unit, limit):
    table = table_of("peak", unit, alarm_above=limit)
    said = Forecast().fit([]).predict(table)
    assert not said.alarm.any()
    assert f"alarm_above of {limit.value} {limit.unit} is not applied" in missing_checks(
        table, said
    )
