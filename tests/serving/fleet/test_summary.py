"""The summary of a fleet, from trends made up to show one thing each."""

import math
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import lognorm

import rulkit
from rulkit.core import SPEED, Bearing, FeatureTable, Method, Prediction, Skipped
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet
from rulkit.serving.fleet import survey
from rulkit.serving.fleet.schedule import failure_chance
from rulkit.serving.model import Model

DAY = 86400.0
NOW = datetime(2024, 6, 3, 12)


@dataclass
class Fixed(Method):
    """Stands still at 0, alarms above 5, and gives 10 days, or 4 to 25."""

    takes_missing = True

    def fit(self, tables):
        return self

    def step(self, state, rows):
        level, rul = rows.values[:, 0], torch.full_like(rows.age_s, 10 * DAY)
        bounds = 0.4 * rul, 2.5 * rul
        return Prediction(level / 10, rul, *bounds, alarm=level > 5, running=level != 0), state


@dataclass
class Listed:
    tables: list

    def names(self):
        return [t if isinstance(t, str) else t.bearing.name for t in self.tables]

    def open(self, name):
        if isinstance(table := self.tables[self.names().index(name)], str):
            raise InputError(f"{name}/7.csv: is empty")
        return table


def trend(name, levels, days_ago=0.0, days=None, **fields):
    """Four rows a day, or at these days, with a little noise."""
    levels = torch.tensor(np.array(levels, float))
    age = DAY * (torch.arange(1.0, len(levels) + 1) / 4 if days is None else torch.tensor(days))
    end = NOW.replace(tzinfo=UTC).timestamp() - days_ago * DAY
    noise = np.random.default_rng(list(name.encode())).lognormal(0, 0.02, len(levels))
    bearing = Bearing(name, failed=False, **fields)
    age, values = age.double(), (levels * torch.tensor(noise))[:, None]
    return FeatureTable(bearing, age, ("rms",), values, time_s=end + age - age[-1])


def summaries(*tables, model=None, as_of=NOW, **options):
    model = model or Model(Fixed(), FeatureSet("trend"))
    fleet = survey(model, Listed(list(tables)), as_of=as_of, **options)
    return {summary.bearing: summary for summary in fleet.standings}


def test_dates_and_chances_allow_for_the_time_that_a_machine_stands():
    always, half = trend("always", [1] * 200), trend("half", [0, 0, 1, 1] * 50)
    parked = trend("parked", [1] * 100 + [0] * 200)
    found = summaries(always, half, parked, next_stop=NOW + timedelta(days=10))
    assert [(s.bearing, (s.replace_by - NOW.date()).days) for s in found.values()] == [
        ("always", 4),
        ("parked", 4),
        ("half", 8),
    ]
    life = lognorm(math.log(2.5) / 1.6448536, scale=10)
    chances = [found[name].chance_before_stop for name in ("always", "half")]
    assert chances == pytest.approx(life.cdf([10, 5]))
    with pytest.raises(InputError, match="is before 2024-06-03"):
        summaries(always, next_stop=NOW - timedelta(days=1))


@given(st.lists(st.floats(0, 1e9), min_size=5, max_size=5))
def test_the_chance_of_failing_grows_with_time(numbers):
    (sooner, later), quantiles = sorted(numbers[:2]), sorted(numbers[2:])
    assert 0 <= failure_chance(sooner, *quantiles) <= failure_chance(later, *quantiles) <= 1


def test_data_that_stopped_is_never_ok_and_keeps_its_alarm():
    calm, loud = trend("calm", [1] * 40, days_ago=90), trend("loud", [1] * 39 + [9], days_ago=90)
    found = summaries(calm, loud)
    assert [(s.status, s.rul_s is None) for s in found.values()] == [
        ("alarm", False),
        ("no data", True),
    ]
    assert all("No data for 90 days" in s.reason and "--as-of" in s.reason for s in found.values())
    assert "Last known: ok" in found["calm"].reason and found["calm"].replace_by is None
    assert summaries(calm, as_of="newest")["calm"].status == "ok"


def test_silence_is_judged_by_the_bearings_own_rhythm():
    weekdays = [day for day in range(1, 34) if day % 7 < 5]
    found = summaries(
        trend("monthly", [1] * 9, 45, [30.0 * month for month in range(1, 10)]),
        trend("weekdays", [1] * len(weekdays), 3.2, weekdays),
        trend("once away", [1] * 20, 5, [*range(1, 11), *range(50, 60)]),
    )
    assert {name: s.status for name, s in found.items()} == {
        "monthly": "ok",
        "weekdays": "ok",
        "once away": "no data",
    }


def test_an_earlier_date_shows_what_was_known_then():
    table, later = trend("pump", [1] * 32 + [9] * 8), trend("later", [1] * 3)
    found = summaries(table, later, as_of=NOW - timedelta(days=2))
    assert [(s.status, s.last_seen) for s in found.values()] == [("ok", NOW - timedelta(days=2))]
    failed = replace(table, bearing=Bearing("pump"), skipped=(Skipped("9.csv", 1, 9.9 * DAY),))
    assert (
        summaries(failed, as_of=NOW - timedelta(days=2))["pump"].record() == found["pump"].record()
    )
    with pytest.raises(InputError, match="nothing was recorded"):
        summaries(later, as_of=NOW - timedelta(days=2))


def test_a_bearing_that_has_failed_comes_after_those_that_can_be_saved():
    dead = replace(trend("dead", [9] * 9), bearing=Bearing("dead", failed=True))
    found = summaries(dead, trend("alive", [9] * 9))
    assert list(found) == ["alive", "dead"] and "recorded as failed" in found["dead"].reason
    assert (found["dead"].rul_s, found["dead"].replace_by) == (None, None)


def test_a_watch_gives_no_date_and_no_chance_of_failing():
    loss = Skipped("7.csv: is cut short", 20, DAY)
    (found,) = summaries(replace(trend("a", [1] * 40), skipped=(loss,)), next_stop=NOW).values()
    assert (found.status, found.action) == ("watch", "inspect")
    assert (found.rul_s, found.replace_by, found.chance_before_stop) == (None, None, None)


def test_a_position_has_one_row_for_its_current_life():
    old = trend("pump life 1", [1] * 30 + [9], days_ago=20, position="pump")
    (pump,) = summaries(old, trend("pump", [1] * 30, position="pump")).values()
    assert (pump.bearing, pump.status, len(pump.lives)) == ("pump", "ok", 2)
    torn = summaries(old, "pump")
    assert [(name, s.status) for name, s in torn.items()] == [("pump", "no data")]


@pytest.mark.parametrize(
    ("level", "lost", "age_days", "status", "words"),
    [
        (1, 1, 2, "ok", "% of its life"),
        (1, 20, 2, "watch", "20 of 60 snapshots were passed over"),
        (1, 1, 11, "no data", "newest data was passed over: 7.csv: is cut short"),
        (9, 1, 11, "alarm", "newest data was passed over"),
    ],
)
def test_lost_data_is_counted_and_may_set_the_status(level, lost, age_days, status, words):
    loss = Skipped("7.csv: is cut short", lost, age_days * DAY)
    (found,) = summaries(replace(trend("a", [level] * 40, 1.5), skipped=(loss,))).values()
    assert (found.status, found.skipped, found.passed_over) == (status, lost, [loss.message])
    assert words in found.reason


def test_changes_since_the_last_summary():
    before = {"the same": "alarm", "worse": "ok", "torn": "alarm", "sold": "ok"}
    tables = [trend(name, [9] * 9) for name in ("the  same", "worse", "fresh")]
    previous = {name: {"status": status} for name, status in before.items()}
    model = Model(Fixed(), FeatureSet("trend"))
    fleet = survey(model, Listed([*tables, "torn"]), as_of=NOW, previous=previous)
    assert {s.bearing: (s.status, s.change) for s in fleet.standings} == {
        "the  same": ("alarm", None),
        "worse": ("alarm", "was ok"),
        "fresh": ("alarm", "new bearing"),
        "torn": ("alarm", None),
    }
    assert {s.bearing for s in fleet.new_alarms} == {"worse", "fresh"} and fleet.gone == ["sold"]
    assert fleet.failures == {"torn": "torn/7.csv: is empty"}


@dataclass
class Bare(Fixed):
    def step(self, state, rows):
        return Prediction(rows.values[:, 0] / 10, rows.age_s), state


@dataclass
class Staged(Fixed):
    state_names = ("normal", "degradation", "failure")

    def step(self, state, rows):
        return Prediction(rows.age_s * 0, rows.age_s, state=(rows.values[:, 0] / 4).long()), state


@pytest.mark.parametrize(
    ("method", "statuses", "actions"),
    [
        (Bare(), ["ok", "ok", "watch"], ["none", "none", "inspect"]),
        (Staged(), ["ok", "watch", "alarm"], ["none", "inspect", "plan replacement"]),
    ],
)
def test_a_method_without_an_alarm_has_a_status_too(method, statuses, actions):
    model = Model(method, FeatureSet("trend"))
    found = [summaries(trend("a", [level] * 9), model=model)["a"] for level in (1, 5, 9)]
    assert [s.status for s in found] == statuses and all(s.reason for s in found)
    assert [s.action for s in found] == actions
    stuck = replace(trend("a", [1] * 9), values=torch.ones(9, 1, dtype=torch.double))
    assert summaries(stuck, model=model)["a"].status == "no data"


def watched(tables, speed_is_logged=True):
    if speed_is_logged:
        tables = [replace(t, operating={SPEED: 0 * t.age_s + 1480, **t.operating}) for t in tables]
    found = summaries(*tables, model=rulkit.load("builtin", "cpu"), as_of="newest")
    return {name for name, s in found.items() if "sister" in s.reason and s.status != "ok"}


def test_a_bearing_that_starts_far_louder_than_its_sisters_is_pointed_out():
    pumps = [trend(f"pump {i}", [level] * 60) for i, level in enumerate([1, 1.2, 0.9, 1.1])]
    assert watched([*pumps, trend("pump 9", [3] * 60)]) == {"pump 9"}
    assert watched([pumps[0], trend("pump 9", [5] * 60)]) == {"pump 9"}
    others = [
        *(trend(f"crusher {i}", [5] * 60) for i in (1, 2)),
        trend("pump 7", [5] * 60, condition="high"),
        trend("pump 8", [4] * 12 + [1] * 48),
    ]
    assert not watched([*pumps, *others])
    assert not watched([trend(name, [2**i] * 60) for i, name in enumerate("abcdef")])


def test_a_running_pump_is_not_compared_with_a_standing_one():
    duty, standby = trend("pump 1", [2] * 60), trend("pump 2", [0.3] * 60)
    assert not watched([duty, standby], speed_is_logged=False)
    assert not watched([duty, replace(standby, operating={SPEED: 0 * standby.age_s})])


@pytest.mark.parametrize("rig", ["xjtu", "paderborn"])
def test_sisters_on_real_lives(shared_data, rig):
    source = rulkit.load("builtin", "cpu").source(shared_data / f"trends/{rig}.csv")
    lives = {name: source.open(name) for name in source.names()}
    healthy = {name: life[: max(20, len(life) // 5)] for name, life in lives.items()}
    assert not watched(healthy.values())
    if rig == "xjtu":
        late = {"Bearing1_2": lives["Bearing1_2"][100:130]}
        assert watched((healthy | late).values()) == set(late)


def test_only_a_wholly_silent_fleet_may_be_an_old_export():
    old, fresh = trend("old", [1] * 40, days_ago=30), trend("fresh", [1] * 40)
    assert "--as-of newest" in summaries(old)["old"].reason
    assert "--as-of" not in summaries(old, fresh)["old"].reason


@pytest.mark.parametrize(("days", "is_kept"), [(-1, False), (0.2, True), (1, False), (None, True)])
def test_only_a_run_for_today_changes_the_store(monkeypatch, tmp_path, days, is_kept):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls.combine(NOW, NOW.time())

    monkeypatch.setattr(sys.modules[survey.__module__], "datetime", Clock)
    as_of, store = days and Clock.now() + timedelta(days=days), tmp_path / "fleet.db"
    found = summaries(trend("calm", [1] * 40, days_ago=90), as_of=as_of, store=store)
    assert (found["calm"].status, store.exists()) == ("no data", is_kept)
