"""Grades, actions, the user's own limits, events and the spacing of readings. All simulated."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from rulkit.core import STATUSES, Channel, FeatureTable, Limit
from rulkit.methods import Forecast

RAMP = np.r_[np.ones(300), np.geomspace(1, 8, 100)]


def with_facts(table, **facts):
    return replace(table, bearing=replace(table.bearing, **facts))


def export(table, columns, **units):
    values = torch.tensor(np.column_stack(list(columns.values()))).double()
    return FeatureTable(table.bearing, table.age_s, tuple(columns), values, units=units)


@pytest.mark.parametrize(
    ("times", "status", "action"),
    [
        (1.1, "ok", "none"),
        (1.35, "watch", "inspect"),
        (2, "watch", "inspect"),
        (2.7, "alarm", "plan replacement"),
        (4.5, "alarm", "replace now"),
    ],
)
@pytest.mark.parametrize("column", range(3))
def test_any_one_indicator_gives_each_grade(judge, machine, column, times, status, action):
    gain = np.ones((330, 3))
    gain[300:, column] = times
    said = judge(machine(gain, noise=0.02))
    assert set(said.status[10:300]) == {"ok"} and set(said.status[310:]) == {status}
    assert said.action[-1] == action and said.indicator[-1] == column
    assert said.damage[-1] == pytest.approx(times, rel=0.05)


def test_a_subtle_rise_in_kurtosis_is_noticed_but_not_one_within_its_scatter(judge, machine):
    table, rng = machine(np.ones(120), hours=24), np.random.default_rng(0)
    for scatter, status in (0.02, "watch"), (0.3, "ok"):
        kurtosis = 3 * np.repeat([1, 1.35], [110, 10]) * rng.lognormal(0, scatter, 120)
        said = judge(export(table, {"rms": table.values[:, 0], "kurtosis": kurtosis}))
        assert said.status[-1] == status


def test_an_envelope_beside_three_flat_velocities_is_an_alarm(judge, machine):
    table = machine(np.ones(200))
    columns = {f"velocity_{axis}": table.values[:, place] for place, axis in enumerate("xyz")}
    envelope = np.repeat([0.1, 10], [150, 50]) * machine(np.ones(200), 1).values[:, 0].numpy() / 2
    said = judge(export(table, columns | {"Envelope": envelope}, Envelope="gE"))
    assert set(said.status[152:]) == {"alarm"}
    damage, baseline = float(said.damage[-1]), float(said.baseline[3, -1])
    assert damage == pytest.approx(100, rel=0.1) and said.reason[-1] == (
        f"Envelope is {damage * baseline:.3g} gE, {damage:.1f} times its baseline of "
        f"{baseline:.3g} gE."
    )


def test_the_limits_are_those_that_decide(judge, machine):
    table = machine(RAMP, noise=0.01)
    said = judge(table)
    for limit, statuses in (said.watch_limit, ["watch", "alarm"]), (said.alarm_limit, ["alarm"]):
        crossing = int((limit < table.values.T).any(0).byte().argmax())
        assert 0 < np.isin(said.status, statuses).argmax() - crossing <= 6
    assert (said.alarm_limit / said.baseline)[:, -1].tolist() == pytest.approx([2.4] * 3)


@pytest.mark.parametrize(("unit", "size", "zero"), [("°C", 1, 0), ("°F", 1.8, 32)])
@pytest.mark.parametrize(("last", "status"), [(120, "alarm"), (75, "watch"), (60, "ok"), (5, "ok")])
def test_a_temperature_is_judged_in_degrees_upwards(judge, machine, unit, size, zero, last, status):
    table = machine(np.ones(300))
    celsius = np.r_[np.full(250, 55), np.linspace(55, last, 40), np.full(10, last)]
    columns = {"rms": table.values[:, 0], "bearing_temp": size * celsius + zero}
    said = judge(export(table, columns, bearing_temp=unit))
    assert said.status[-1] == status and said.rul_s[-1].isnan()
    if status != "ok":
        assert f"{size * (last - 55):.0f} degrees above" in said.reason[-1]


def test_a_cold_machine_that_warms_up_raises_no_alarm(judge, machine):
    columns = {"bearing_temp": np.r_[np.full(50, 15), np.linspace(15, 60, 10), np.full(240, 60)]}
    said = judge(export(machine(np.ones(300)), columns, bearing_temp="°C"))
    assert not said.alarm.any() and said.status[-1] == "ok"


@pytest.mark.parametrize("month", range(12))
def test_a_seasonal_swing_raises_no_alarm(judge, machine, month):
    season = 1 - 0.3 * np.cos(2 * np.pi * (np.arange(4380) / 2190 + month / 12))
    assert not judge(machine(season, month, hours=4)).alarm.any()


def test_a_slow_rise_is_not_learned_away(judge, machine):
    said = judge(machine(1.01 ** np.arange(200), hours=24))
    assert set(said.status[60:]) <= {"watch", "alarm"} and said.alarm[140:].all()


@pytest.mark.parametrize(
    ("hours", "learning", "confirm"), [(1, 10, 2), (24, 10, 2), (168, 3, 1), (720, 3, 1)]
)
def test_sparser_readings_need_fewer_rows(judge, machine, hours, learning, confirm):
    said = judge(machine(np.repeat([1, 4.5], [learning + 2, 3]), hours=hours))
    assert said.status.tolist().index("ok") == learning
    assert said.status.tolist().index("alarm") == learning + 1 + confirm


def test_a_monthly_reading_that_goes_from_2_to_9_mm_s_is_an_alarm(judge, machine):
    columns = {"rms": [2, 2.1, 2, 2.6, 4, 9]}
    assert judge(export(machine(np.ones(6), hours=720), columns, rms="mm/s")).status[-1] == "alarm"


def test_one_raised_reading_gives_no_status_and_no_date(judge, machine):
    said = judge(machine(np.r_[np.ones(100), 3]))
    assert said.status[-1] == "ok" and said.rul_s[-1].isnan()


def test_after_a_step_the_time_left_grows_with_the_flat_time(judge, machine):
    said = judge(machine(np.repeat([1, 3], [500, 19 * 24])))
    days = torch.stack([said.rul_low_s, said.rul_s])[:, [524, 620, -1]] / 86400
    assert (days.diff(dim=1) > 0).all() and days[0, -1] > 2 and days[1, -1] > 9


def test_the_users_limits_count_from_the_first_row_in_any_unit(judge, machine):
    table = machine(np.repeat([1, 1.15, 1], [3, 3, 100]), noise=0.001)
    said = judge(
        with_facts(table, watch_above=Limit(0.075, "in/s"), alarm_above=Limit(2.2, "mm/s"))
    )
    assert said.status[:7].tolist() == ["watch"] * 3 + ["alarm"] * 4 and said.status[-1] == "watch"
    assert "above the stated limit of 2.2 mm/s" in said.reason[3] and said.indicator[3] == 0
    assert said.alarm_limit[0].tolist() == [2.2] * 106 and said.rul_s.isnan().all()


def test_the_users_limits_apply_to_the_overall_level_of_snapshots(judge, machine):
    table = machine(np.repeat([0.01, 1, 1.1], 20), noise=0.001)
    table = replace(table, signal={"std": table.values[:, :1]}, channels=(Channel("x", "g"),))
    said = judge(with_facts(table, stopped_below=Limit(1, "m/s²"), alarm_above=Limit(2.1, "g")))
    assert said.running.tolist() == [False] * 20 + [True] * 40
    assert said.alarm.tolist() == [False] * 40 + [True] * 20 and "2.1 g" in said.reason[-1]


def test_one_band_of_a_snapshot_alone_is_only_a_watch(judge, machine):
    gain = np.ones((200, 3))
    gain[100:, 1] = 18
    names = tuple(f"ch{channel}_band0_rms" for channel in range(3))
    channels = tuple(map(Channel, ("front", "rear", "axial")))
    table = machine(gain)
    said = judge(replace(table, names=names, channels=channels, signal={"std": table.values}))
    assert (said.status[-1], said.action[-1]) == ("watch", "inspect") and "rear" in said.reason[-1]


def test_alarm_at_and_window(judge, builtin, machine):
    table = machine(np.repeat([1, 1.8, 1, 6, 1], [100, 30, 100, 3, 20]))
    assert judge(table, builtin.with_alarm_at(1.5)).alarm[110] and not judge(table).alarm[110]
    assert judge(table).alarm[-1] and not judge(table, Forecast(window=7)).alarm.any()


def after(builtin, machine, event, gain):
    """The statuses of these rows after a first fault and the event."""
    table = machine(np.r_[RAMP, gain], noise=0.01)
    state = builtin.after_event(builtin.step({}, table[:400])[1] | {"other.key": 1}, event)
    assert state["other.key"] == 1
    return [STATUSES[status] for status in builtin.step(state, table[400:])[0].status]


def test_a_repair_clears_the_alarm_at_once_and_the_next_fault_is_as_early(builtin, judge, machine):
    first = judge(machine(RAMP, noise=0.01)).status.tolist()
    second = after(builtin, machine, "repaired", RAMP)
    assert set(second[:300]) == {"ok"}
    assert second.index("alarm") == pytest.approx(first.index("alarm"), abs=1)
    assert after(builtin, machine, "acknowledged", RAMP)[:30] == ["alarm"] * 30


def test_a_repair_that_did_not_help_clears_nothing(builtin, machine):
    assert set(after(builtin, machine, "repaired", np.full(100, 3))) == {"alarm"}


def test_a_remounted_sensor_learns_a_new_baseline(builtin, machine):
    statuses = after(builtin, machine, "remounted", 5 * RAMP)
    assert (statuses[0], set(statuses[10:300]), statuses[-1]) == ("learning", {"ok"}, "alarm")


def test_importing_the_methods_does_not_import_numba():
    code = "import sys, rulkit.methods; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_leap_that_returns_after_a_repair_is_no_second_start(builtin, machine):
    table = machine(np.repeat([1, 6, 1, 6], [300, 50, 100, 20]), units=False)
    _, state = builtin.step({}, table[:350])
    said, _ = builtin.step(builtin.after_event(state, "repaired"), table[350:])
    assert {STATUSES[status] for status in said.status[100:]} == {"watch"}


def test_a_reason_names_its_column_as_the_user_typed_it(judge, machine):
    table = replace(machine(RAMP), headings={"velocity_rms": "Outside RMS"})
    table = replace(table, names=table.names[:1], values=table.values[:, :1])
    assert judge(table).reason[-1].startswith("Outside RMS is ")


def test_an_alarm_that_holds_while_learning_blames_no_other_column(judge, machine):
    said = judge(with_facts(machine([3, 1, 1]), alarm_above=Limit(4, "mm/s")))
    assert said.alarm.all() and said.reason[-1].startswith("The alarm holds")


MONTH_H = 720


@pytest.mark.parametrize("flat", [3, 6])
def test_a_monthly_route_does_not_learn_a_slow_rise_as_scatter(judge, machine, flat):
    said = judge(machine(np.r_[np.ones(flat), 1.2 ** np.arange(1, 10)], hours=MONTH_H, noise=0.02))
    assert "ok" not in said.status[flat + 2 :] and said.alarm[-4:].all()


def test_the_spacing_follows_a_change_from_a_logger_to_a_route(judge, machine):
    table = machine(np.r_[np.ones(1005), 4.5])
    hours = np.r_[np.ones(1000), np.full(6, MONTH_H)].cumsum()
    assert judge(replace(table, age_s=torch.tensor(3600 * hours))).alarm[-1]


def test_one_early_gap_makes_no_route(judge, machine):
    table = machine(np.repeat([0.04, 1], [5, 300]))
    said = judge(replace(table, age_s=table.age_s + 1e7 * (torch.arange(305) >= 5)))
    assert not said.alarm.any()


def test_a_monthly_column_beside_daily_ones_is_judged_after_a_few_readings(judge, machine):
    table, days = machine(np.ones(240), hours=24), np.arange(240)
    route = np.where(days % 30, np.nan, np.where(days < 150, 2, 9) + days / 1000)
    said = judge(export(table, {"rms": table.values[:, 0], "route": route}, route="mm/s"))
    assert not said.alarm[:150].any() and said.alarm[-1]


def test_a_new_speed_does_not_excuse_any_rise(judge, machine):
    table = machine([1, 1, 1, 1, 1, 4.5], hours=MONTH_H, speed_rpm=[1200] * 5 + [1000])
    assert judge(table).alarm[-1]


@pytest.mark.parametrize("operating", [{}, {"speed_rpm": np.full(400, 1480)}])
def test_quiet_columns_hide_no_other_that_is_far_over_its_limit(judge, machine, operating):
    gain = np.repeat([[1, 1, 1], [0.02, 0.02, 1], [0.02, 0.02, 4.5]], [300, 50, 50], 0)
    said = judge(machine(gain, **operating))
    assert not said.alarm[:350].any() and said.alarm[-1]


def test_a_shaft_may_turn_either_way(judge, machine):
    said = judge(machine(RAMP, speed_rpm=np.repeat([1480, -1480], 200)))
    assert said.running.all() and not said.alarm[:300].any() and said.alarm[-1]


def test_a_repeated_level_at_standstill_is_no_start(judge, machine):
    running = np.arange(700) % 24 < 16
    table = machine(np.ones(700))
    columns = {
        "rms": np.where(running, table.values[:, 0], 0.1),
        "kurtosis": np.where(running, 7.5, 30) * table.values[:, 1].numpy(),
    }
    assert not judge(export(table, columns, rms="mm/s")).alarm.any()
