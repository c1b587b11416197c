"""Starts, stops and sudden failures, which look alike where no speed is logged. All simulated."""

from dataclasses import replace

import numpy as np
import pytest

from rulkit.core import Limit

DAMAGE = np.concatenate([np.ones(900), np.geomspace(1, 8, 100)])
HOURS = np.arange(1000)


def with_facts(table, **facts):
    return replace(table, bearing=replace(table.bearing, **facts))


@pytest.mark.parametrize("units", [True, False])
def test_a_standby_pump_whose_log_opens_at_standstill_is_sound(judge, machine, units):
    said = judge(machine(np.tile(np.repeat([0.07, 0.6], [400, 600]), 3), units=units))
    assert not said.alarm.any() and set(said.status[1500:]) == {"ok"}
    assert not said.running[2000:2400].any() and said.running[2400:].all()


def test_a_start_that_the_unit_makes_plausible_is_soon_trusted(judge, machine):
    said = judge(machine(np.repeat([0.07, 0.6], [400, 600])))
    assert set(said.status[400:435]) == {"watch"} and set(said.status[445:]) == {"ok"}


def test_a_neighbour_that_shakes_a_standing_pump_raises_no_alarm(judge, machine):
    table = machine(np.outer(np.repeat([0.05, 0.09, 0.14, 0.2], 200), [1, np.nan, np.nan]))
    assert not judge(table).alarm.any()


def test_a_batch_machine_with_three_levels_raises_no_alarm_until_it_is_damaged(judge, machine):
    day = np.repeat([0.06, 1, 0.12, 1, 0.06], [40, 12, 4, 12, 28])
    rng = np.random.default_rng(0)
    gain = np.concatenate([np.where(day == 1, rng.lognormal(0, 0.2), day) for _ in range(100)])
    damage = np.where(gain > 0.2, 6 ** np.linspace(-4, 1, len(gain)).clip(0), 1)
    said = judge(machine(gain * damage, noise=0.15, hours=0.25, units=False))
    assert not said.alarm[:7700].any() and said.alarm[-1]


@pytest.mark.parametrize("leap", [5, 25])
def test_a_leap_is_an_alarm_where_the_unit_says_that_the_machine_ran(judge, machine, leap):
    alarm = judge(machine(np.repeat([1, leap], [100, 50]))).alarm
    assert not alarm[:100].any() and alarm[102:].all()


def test_a_leap_that_may_be_a_start_stays_under_watch_and_names_the_setting(judge, machine):
    table = machine(np.repeat([1, 18], [100, 2000]), units=False)
    said = judge(table)
    assert set(said.status[100:]) == {"watch"} and "stopped_below" in said.reason[-1]
    assert said.action[-1] == "inspect" and said.rul_s[-1].isnan()
    assert judge(with_facts(table, stopped_below=Limit(0.1))).alarm[102:].all()
    started = judge(with_facts(table, stopped_below=Limit(3)))
    assert set(started.status[115:]) == {"ok"} and not started.running[:100].any()


def test_a_leap_after_a_stop_is_an_alarm(judge, machine):
    alarm = judge(machine(np.repeat([1, 0.05, 1, 30], [50, 10, 10, 30]), units=False)).alarm
    assert not alarm[:70].any() and alarm[72:].all()


@pytest.mark.parametrize("units", [True, False])
@pytest.mark.parametrize("rows", [24, 100])
def test_a_loose_cable_destroys_no_baseline(judge, machine, units, rows):
    gain = DAMAGE.copy()
    gain[300 : 300 + rows] = 100
    said, plain = (judge(machine(g, units=units)) for g in (gain, DAMAGE))
    assert set(said.status[500:900]) == {"ok"} and said.running[500:].all()
    assert (said.alarm != plain.alarm)[500:].sum() <= 1 and said.alarm[-1]


@pytest.mark.parametrize("flag", ["speed_rpm", "running"])
def test_a_sensor_that_has_fallen_off_a_running_machine_is_no_data(judge, machine, flag):
    said = judge(machine(np.repeat([1, 0.02], [100, 900]), **{flag: np.full(1000, 1480)}))
    assert set(said.status[103:]) == {"no data"} and said.action[-1] == "check data"
    assert "stands still" not in said.reason[-1] and said.running.all()


def test_a_dead_tachometer_is_not_taken_for_a_long_stop(judge, machine):
    said = judge(machine(np.ones(200), speed=np.repeat([900, 0], 100)))
    assert said.status[-1] == "no data" and "speed" in said.reason[-1]


def test_the_speed_outranks_stopped_below(judge, machine):
    table = machine(np.ones(50), speed_rpm=np.full(50, 1480))
    assert judge(with_facts(table, stopped_below=Limit(5, "mm/s"))).running.all()


@pytest.mark.parametrize(("off", "on"), [(20, 4), (20, 3), (8, 16), (2, 1), (1, 1)])
@pytest.mark.parametrize("still", [0.02, 0.1])
def test_a_machine_that_seldom_runs_is_learned(judge, machine, still, off, on):
    running = HOURS % (off + on) >= off
    said = judge(machine(np.where(running, DAMAGE, still), units=False))
    assert said.running[400:].tolist() == running[400:].tolist()
    assert not said.alarm[:900].any() and said.alarm[-1]


@pytest.mark.parametrize("first", [0, 8, 60, 200])
@pytest.mark.parametrize("still", [0.1, 0.2, 0.3])
def test_a_loud_standstill_is_recognised(judge, machine, still, first):
    running = (first <= HOURS) & ((HOURS - first) % 168 < 120)
    table = machine(np.outer(np.where(running, DAMAGE, still), [1, np.nan, np.nan]), noise=0.02)
    said = judge(table)
    assert said.running[600:].tolist() == running[600:].tolist()
    assert not said.alarm[:900].any() and said.alarm[-1]


def test_a_log_may_open_with_a_transient(judge, machine):
    said = judge(machine(np.r_[np.full(5, 20), DAMAGE]))
    assert said.running[100:].all() and not said.alarm[:900].any() and said.alarm[-1]


@pytest.mark.parametrize(("idle", "first"), [(0, 50), (2, 10), (2, 200), (10, 200), (np.nan, 10)])
def test_the_speed_at_a_first_standstill_need_not_be_zero(judge, machine, idle, first):
    running = (first <= HOURS) & ((HOURS - first) % 24 < 16)
    speed = np.where(running, 1480, idle * np.random.default_rng(0).random(1000))
    said = judge(machine(np.where(running, DAMAGE, 0.05), speed_rpm=speed))
    assert said.running[first + 24 :].tolist() == running[first + 24 :].tolist()
    assert not said.alarm[:900].any() and said.alarm[-1]


@pytest.mark.parametrize("still", [0.03, 0.1])
def test_a_history_may_open_at_standstill_with_only_a_load(judge, machine, still):
    running = HOURS % 168 >= 48
    alarm = judge(machine(np.where(running, DAMAGE, still), load=60.0 * running)).alarm
    assert not alarm[:900].any() and alarm[-1]


@pytest.mark.parametrize("step", [0.3, 2, 3])
def test_vibration_may_go_with_the_cube_of_the_speed(judge, machine, step):
    speed = np.repeat([1.0, step], 200)
    assert set(judge(machine(speed**3, speed=1000 * speed)).status[10:]) == {"ok"}


def test_a_failure_at_a_new_speed_is_not_learned(judge, machine):
    speed = np.repeat([1.0, 1.3], [200, 60])
    table = machine(speed * np.repeat([1, 10], [200, 60]), speed=1000 * speed)
    assert judge(table).alarm[203:].all()


@pytest.mark.parametrize("minutes", [5, 10, 30])
@pytest.mark.parametrize("ramp", [np.linspace, np.geomspace])
def test_a_run_up_over_many_rows_is_a_start(judge, machine, ramp, minutes):
    gain = np.r_[np.full(200, 0.03), ramp(0.03, 1, minutes), DAMAGE]
    said = judge(machine(gain, hours=1 / 60))
    assert not said.alarm[:-100].any() and said.status[-101] == "ok" and said.alarm[-1]


def test_starts_that_span_several_rows_confirm_the_running_level(judge, machine):
    running = np.convolve(np.arange(1000) // 100 % 2, np.ones(5) / 5, "same")
    said = judge(machine(running.clip(0.03), hours=1 / 60, units=False))
    assert not said.alarm.any() and set(said.status[400:]) == {"ok"}


def test_a_stop_soon_after_the_log_opens_does_not_become_the_running_level(judge, machine):
    said = judge(machine(np.repeat([1, 0.05, 1], [20, 600, 300])))
    assert not said.alarm.any() and said.status[-1] == "ok"


def test_a_coast_down_does_not_prove_that_the_opening_level_ran(judge, machine):
    gain = np.repeat([0.03, 1, 0.2, 0.03, 1], [100, 20, 5, 100, 200])
    assert not judge(machine(gain, units=False)).alarm.any()


@pytest.mark.parametrize(("hours", "rows"), [(24, 15), (168, 4)])
def test_sparse_readings_trust_a_start_after_as_many_days(judge, machine, hours, rows):
    said = judge(machine(np.repeat([0.05, 1], [12, rows + 1]), hours=hours))
    assert said.status[12] == "watch" and said.status[-1] == "ok"


def test_weekly_damage_on_a_smooth_machine_is_not_one_start_after_another(judge, machine):
    gain = np.r_[np.full(20, 0.25), 0.25 * 2.5 ** np.arange(1, 6)]
    assert judge(machine(np.outer(gain, [1, np.nan, np.nan]), noise=0.01, hours=168)).alarm[-1]


def test_a_leap_after_lasting_damage_keeps_the_alarm(judge, machine):
    gain = np.r_[np.ones(60), np.geomspace(1, 3, 20), np.full(30, 3), np.full(20, 30)]
    said = judge(machine(gain, hours=12, units=False))
    assert said.alarm[85:].all() and said.action[-1] == "replace now"
