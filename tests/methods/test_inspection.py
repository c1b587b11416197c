"""Faults, velocities and zones on top of a method's answer."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rulkit.core import SPEED, STATUSES, Bearing, Channel, FeatureTable, Prediction
from rulkit.core.bearing import Limit
from rulkit.core.prediction import ACTIONS
from rulkit.core.units import G
from rulkit.data.simulated import GEOMETRY, race_ringing
from rulkit.evaluation.answering import Screen, answer
from rulkit.extraction import FeatureSet
from rulkit.extraction.gauges import gauges
from rulkit.features import FAULTS, fault_frequencies
from rulkit.methods import Threshold, inspection
from rulkit.serving.model import Model

RATE, SAMPLES = 6400, 4096
PUMP = Bearing("pump", "", False, RATE, 24.7, GEOMETRY, machine_group=2, mounting="rigid")
OK, WATCH, ALARM, LEARNING, NO_DATA = range(5)


def snapshots(rows, mm_s=0.5, outer=0.0, inner=0.0, hz=24.7, samples=SAMPLES):
    """One channel in g. Each setting is a number, or one per row."""
    random, found = np.random.default_rng(0), []
    for mm, out, inn, shaft in np.broadcast(mm_s, outer, inner, np.full(rows, hz)):
        turns = shaft * np.arange(samples) / RATE + random.random()
        x = 0.1 * random.standard_normal(samples)
        x += mm / 1000 * math.sqrt(2) * 2 * math.pi * shaft / G * np.sin(2 * np.pi * turns)
        for size, is_inner in ((out, False), (inn, True)):
            x += size and size * race_ringing(turns, RATE, shaft, is_inner, 0.3, random)
        found.append(x if shaft else x / 50)
    return torch.tensor(np.array(found)[:, None], dtype=torch.float32, device="cpu")


def recorded(x, bearing=PUMP, unit="g", rpm=None):
    rpm = None if rpm is None else torch.tensor(rpm, dtype=torch.float64, device=x.device)
    signal = gauges(x, bearing, (Channel("de", unit),), rpm, inspect=True)
    age_s = torch.arange(1, len(x) + 1, dtype=torch.float64, device=x.device) * 3600
    operating = {} if rpm is None else {SPEED: rpm}
    return FeatureTable(bearing, age_s, ("std",), signal["std"], signal, operating=operating)


def trended(columns, units=None, bearing=PUMP, **operating):
    values = torch.tensor(list(columns.values()), dtype=torch.float64).T
    age_s = torch.arange(1.0, len(values) + 1).double()
    operating = {name: torch.tensor(column).double() for name, column in operating.items()}
    units = units or dict.fromkeys(columns, "mm/s")
    return FeatureTable(bearing, age_s, (*columns,), values, units=units, operating=operating)


def said(table, status=OK, damage=1.0):
    """What a method with a status of its own might say of every row."""
    ones = torch.ones_like(table.age_s)
    statuses = torch.as_tensor(status, device=ones.device).expand(len(table))
    reason = [STATUSES[s] for s in statuses.tolist()]
    action = torch.tensor([0, 2, 4, 0, 1], device=ones.device)[statuses]
    told = {"alarm": statuses == ALARM, "status": statuses, "reason": reason, "action": action}
    return Prediction(ones, ones, damage=damage * ones, **told)


def inspected(table, status=OK, damage=1.0):
    return inspection.step({}, table, said(table, status, damage))[0]


def actions(prediction):
    return [ACTIONS[action] for action in prediction.action.tolist()]


@pytest.mark.parametrize("part", ["outer", "inner"])
def test_clear_lines_ask_for_a_watch_from_the_first_row(part, device):
    found = inspected(recorded(snapshots(3, **{part: 1.0}).to(device)), LEARNING)
    assert found.fault.tolist() == [FAULTS.index(part)] * 3
    assert found.status.tolist() == [WATCH] * 3 and not found.alarm.any()
    assert found.reason[0] == f"The envelope spectrum shows a fault of the {part} race. learning"


def test_a_healthy_bearing_keeps_its_answer():
    found = inspected(recorded(snapshots(30)))
    assert (found.fault == -1).all() and (found.status == OK).all() and (found.zone == 0).all()
    assert set(found.reason) == {"ok"}


def test_evidence_adds_up_over_snapshots():
    table = recorded(snapshots(12))
    faint = replace(table, signal=table.signal | {"inner": torch.full((12, 1), 5.0).double()})
    assert inspected(faint).fault.tolist() == [-1] * 3 + [1] * 9
    both = replace(faint, signal=faint.signal | {"outer": faint.signal["inner"]})
    assert inspected(both).fault[-1] == -1 and inspected(both).status[-1] == WATCH


def test_a_fault_outlasts_its_lines_only_while_the_alarm_is_on():
    table = recorded(snapshots(30, outer=[1.0] * 5 + [0.0] * 25))
    assert inspected(table, ALARM).fault[-1] == 0
    assert inspected(table, OK).fault[-1] == -1


def test_each_row_is_read_at_its_own_speed_and_stops_do_not_count():
    hz = np.array([20, 30, 0, 0, 0, 0, 0, 0, 0, 0, 0, 25])
    table = recorded(snapshots(12, outer=1.0 * (hz > 0), hz=hz), rpm=60.0 * hz)
    found = inspected(table)
    assert (found.fault == 0).all() and (found.status == WATCH).all()
    assert found.velocity[2:11].tolist() == pytest.approx([float(found.velocity[1])] * 9)


def test_short_snapshots_are_said_to_be_so():
    found = inspected(recorded(snapshots(3, samples=256)))
    assert found.reason[-1] == "ok. Snapshots of 1.0 shaft turns are too short to tell a fault"
    assert found.velocity.isnan().all() and (found.status == OK).all()
    unknown = inspected(recorded(snapshots(3, samples=256), replace(PUMP, geometry=None)))
    assert unknown.reason[-1] == "ok"


@pytest.mark.parametrize(("unit", "factor"), [("g", 1), ("m/s²", G), ("mg", 1000)])
def test_zones_raise_the_status(unit, factor):
    mm_s = [1.0, 2.0, 3.5, 6.0]
    found = inspected(recorded(snapshots(4, mm_s) * factor, unit=unit))
    assert found.velocity.tolist() == pytest.approx(mm_s, rel=0.15)
    assert found.zone.tolist() == [0, 1, 2, 3]
    assert found.status.tolist() == [OK, OK, WATCH, ALARM]
    assert found.alarm.tolist() == [False, False, False, True]
    assert actions(found) == ["none", "none", "inspect", "inspect"]
    assert "mostly at the shaft frequency, is in zone D" in found.reason[-1]


@pytest.mark.parametrize("heard", [WATCH, ALARM])
@pytest.mark.parametrize("unit", ["g", ""])
def test_unbalance_is_not_bearing_damage(unit, heard):
    growing = np.concatenate([np.full(10, 1.0), np.linspace(1, 20, 20)])
    table = recorded(snapshots(30, growing), replace(PUMP, machine_group=None), unit)
    found = inspected(table, [OK] * 25 + [heard] * 5)
    assert found.status[-1] == WATCH and not found.alarm[-1] and found.rul_s[-1].isnan()
    assert actions(found)[-1] == "inspect"
    assert "at the shaft frequency alone" in found.reason[-1] and "alarm" not in found.reason[-1]
    assert (found.fault == -1).all() and (found.status[:11] == OK).all()


@pytest.mark.parametrize("row", [1, 10])
def test_one_loud_snapshot_is_no_unbalance(row):
    mm_s = np.where(np.arange(12) == row, 4.0, 0.3)
    found = inspected(recorded(snapshots(12, mm_s), replace(PUMP, machine_group=1)))
    assert not any("unbalance" in reason for reason in found.reason)


def test_damage_beside_an_unbalance_keeps_its_alarm():
    x = snapshots(20, [0.5] * 10 + [4.0] * 10)
    x[10:] += 0.2 * torch.randn(10, 1, SAMPLES, generator=torch.Generator().manual_seed(0))
    found = inspected(recorded(x, replace(PUMP, machine_group=None)), ALARM)
    assert found.alarm.all() and "alone" not in found.reason[-1]


def test_a_higher_speed_is_no_unbalance():
    hz = np.array([20.0] * 10 + [30.0] * 10)
    table = recorded(snapshots(20, 0.6 * (hz / 20) ** 3, hz=hz), rpm=60 * hz)
    assert (inspected(table).status == OK).all()


@pytest.mark.parametrize(
    ("name", "unit", "mm_s"),
    [
        ("rms", "mm/s", 5),
        ("de", "in/s", 127),
        ("Outside RMS", "mm/s", 5),
        ("velocity", "", None),
        ("acc_mm_s2", "", None),
        ("rms", "g", None),
        ("velocity_peak", "mm/s pk", None),
        ("de", "mm/s pk", None),
        ("line", "m/s", None),
    ],
)
def test_velocity_columns_count(name, unit, mm_s):
    found = inspected(trended({name: [5.0]}, {name: unit}))
    if mm_s is None:
        assert found.velocity is None and found.status[0] == OK
    else:
        assert found.velocity.item() == pytest.approx(mm_s) and found.status[0] == ALARM


def test_gaps_stops_and_error_codes_change_no_zone():
    nan = math.nan
    columns = {"x_mm_s": [5, nan, 0, 1, 9999], "y_mm_s": [nan, 1, 0, 1, 1]}
    found = inspected(trended(columns, running=[1, 1, 0, 1, 1]))
    assert found.zone.tolist() == [3, 3, 3, 0, 0]


def test_a_velocity_just_past_a_limit_is_not_rounded_onto_it():
    found = inspected(trended({"v_mm_s": [4.5, 4.51]}))
    assert found.reason[0].startswith("4.50 mm/s is in zone C")
    assert found.reason[1].startswith("4.51 mm/s is in zone D")


def test_without_a_group_only_the_highest_limit_counts():
    found = inspected(trended({"v_mm_s": [10, 12]}, bearing=Bearing("fan")))
    assert found.status.tolist() == [OK, WATCH] and found.zone.tolist() == [-1, -1]


def test_the_role_decides_which_columns_are_velocities():
    table = trended({"belt": [50.0], "anything": [3.0]})
    found = inspected(replace(table, roles={"belt": "feature", "anything": "vibration"}))
    assert found.velocity.tolist() == [3.0]


def test_a_small_rise_with_fault_lines_is_an_alarm_until_the_level_is_back():
    table = recorded(snapshots(24, outer=[1.0] * 6 + [0.0] * 18))
    found = inspected(table, [OK] * 2 + [WATCH] * 20 + [OK] * 2, damage=1.4)
    assert found.status.tolist() == [WATCH] * 2 + [ALARM] * 20 + [OK] * 2
    assert found.alarm.tolist() == (found.status == ALARM).tolist()
    assert actions(found) == ["inspect"] * 2 + ["plan replacement"] * 20 + ["none"] * 2
    assert found.fault[21] == FAULTS.index("outer") and "outer race" in found.reason[21]
    assert (inspected(table, WATCH, damage=1.2).status == WATCH).all()
    assert (inspected(recorded(snapshots(3)), WATCH, damage=1.4).status == WATCH).all()
    assert set(actions(inspected(table, ALARM, damage=5.0))) == {"replace now"}


def test_old_fault_lines_do_not_hide_a_lost_sensor():
    found = inspected(recorded(snapshots(3, outer=[1.0, 1.0, 0.0])), [OK, OK, NO_DATA])
    assert found.status[-1] == NO_DATA and actions(found)[-1] == "check data"


def test_a_repair_clears_the_fault_at_once():
    table = recorded(snapshots(6, outer=[1.0] * 5 + [0.0]))
    _, state = inspection.step({"theirs": torch.ones(1)}, table[:5], said(table[:5]))
    assert inspection.step(state, table[5:], said(table[5:]))[0].status == WATCH
    state = inspection.after_event(state, "repaired")
    assert inspection.step(state, table[5:], said(table[5:]))[0].status == OK
    assert list(inspection.after_event(state, "remounted")) == ["theirs"]


def test_fault_orders_stand_for_the_geometry():
    orders = tuple(round(order, 2) for order in fault_frequencies(1, *GEOMETRY))
    bearing = replace(PUMP, geometry=None, fault_orders=orders)
    assert inspected(recorded(snapshots(1, inner=1.0), bearing)).fault == FAULTS.index("inner")


def test_unbalance_does_not_withdraw_an_alarm_where_the_user_has_stated_a_limit():
    bearing = replace(PUMP, machine_group=None, alarm_above=Limit(5, "mm/s"))
    found = inspected(recorded(snapshots(20, [1.0] * 10 + [8.0] * 10), bearing), ALARM)
    assert found.status[-1] == ALARM and actions(found)[-1] == "inspect"
    assert found.rul_s[-1].isnan()


@pytest.mark.parametrize("rpm", [90, 300, 580, 600, 640])
def test_a_slow_machine_keeps_its_shaft_line_in_the_velocity(rpm):
    bearing = replace(PUMP, shaft_hz=rpm / 60)
    found = inspected(recorded(snapshots(1, 8.0, hz=0.97 * rpm / 60, samples=3 * RATE), bearing))
    assert found.velocity.item() == pytest.approx(8, rel=0.1) and found.zone == 3


@pytest.mark.parametrize(("rpm", "mm_s"), [(480, 5), (1500, 3)])
def test_the_band_starts_at_2_hz_below_600_rpm(rpm, mm_s):
    t = torch.arange(4 * RATE) / RATE
    x = math.sqrt(2) * (4 * (2 * math.pi * 4 * t).sin() + 3 * (2 * math.pi * 80 * t).sin())
    found = inspected(recorded(x[None, None], unit="mm/s", rpm=[rpm]))
    assert found.velocity.item() == pytest.approx(mm_s, rel=0.01)


def test_a_snapshot_too_short_for_the_slow_band_gets_no_zone():
    found = inspected(recorded(snapshots(1, 8.0, hz=8.0, samples=int(0.4 * RATE)), rpm=[480]))
    assert found.velocity.isnan() and found.zone == -1


def test_a_long_recording_gives_what_a_short_one_does():
    found = inspected(recorded(snapshots(1, 4.0, outer=1.0, samples=25 * RATE)))
    assert found.fault == 0 and found.velocity.item() == pytest.approx(4, rel=0.03)


@pytest.fixture(scope="module")
def eventful():
    hz = np.array([0, 25] * 2 + [25] * 20 + [0] * 3 + [30] * 13)
    x = snapshots(40, np.linspace(0.2, 7, 40), outer=(np.arange(40) > 28) * (hz > 0), hz=hz)
    return x, recorded(x, rpm=60.0 * hz)


@given(cuts=st.sets(st.integers(1, 39), max_size=6))
def test_pieces_give_the_whole(cuts, eventful, assert_same):
    table, method = eventful[1], Threshold().fit([])
    whole, last = answer(method, Screen(), {}, table)
    state, edges = {}, [0, *sorted(cuts), 40]
    for rows in map(slice, edges, edges[1:]):
        piece, state = answer(method, Screen(), state, table[rows])
        assert_same(piece.prediction, whole.prediction, rows)
    assert {k: v.shape for k, v in state.items()} == {k: v.shape for k, v in last.items()}


def test_a_monitor_inspects(eventful):
    x, table = eventful
    known = {"sample_rate": RATE, "geometry": GEOMETRY, "machine_group": 2, "mounting": "rigid"}
    monitor = Model(Threshold().fit([]), FeatureSet("trend")).monitor("pump", unit="g", **known)
    for row in (1, 39):
        operating = {SPEED: table.operating[SPEED][row]}
        last = monitor.update(x[row], row + 1.0, operating=operating)
    assert (last["fault"], last["status"], last["alarm"]) == ("outer", "alarm", 1)
