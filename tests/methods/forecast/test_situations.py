"""What plants do to a monitor, each laid over whole lives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rulkit.core import STATUSES
from rulkit.evaluation.stages import find_stages, stage_measures


def spliced(table, rows, gain=1.0, noise=0.0):
    """These rows of a life, a usual interval apart, with a gain on the amplitudes and speed."""
    rows = torch.as_tensor(rows)
    gain = torch.as_tensor(gain, dtype=torch.double).expand(len(rows))
    amplitude = torch.tensor(["kurtosis" not in name for name in table.names])
    scatter = np.random.default_rng(0).lognormal(0, noise, (len(rows), len(table.names)))
    cut = table[rows]
    values = cut.values * gain[:, None] ** amplitude * torch.tensor(scatter)
    age_s = table.age_s.diff().median() * torch.arange(1, len(rows) + 1)
    return replace(cut, age_s=age_s, values=values, signal=None, time_s=None, life_s=None)


def with_stops(table, stops, speed=False):
    """Put standstill at a thirtieth of healthy before each row in ``stops``, for so many rows."""
    rows = [r for row in range(len(table)) for r in [-1] * stops.get(row, 0) + [row]]
    running = torch.tensor(rows + [-1] * stops.get(len(table), 0))
    rows, running = running.clamp(min=0), running >= 0
    still = spliced(table, rows, 1 / 30, noise=0.1)
    moving = spliced(table, rows)
    operating = {name: v * running for name, v in moving.operating.items()}
    if speed and not operating:
        operating = {"speed_rpm": 1500.0 * running.double()}
    values = moving.values.where(running[:, None], still.values)
    return replace(moving, values=values, operating=operating), running


def healthy_part(table, prediction):
    """The rows before anything has risen."""
    damage = prediction.damage[: int((prediction.damage > 1.3).byte().argmax())]
    return table[: int((~(damage > 1.1)).nonzero()[-1])]


def statuses(prediction):
    return [STATUSES[status] for status in prediction.status.tolist()]


def episodes(alarm):
    return int(alarm.int().diff(prepend=torch.zeros(1)).relu().sum())


def test_damage_that_lasts_raises_one_alarm_which_holds(builtin, lives):
    for table in lives:
        longer = spliced(table, [*range(len(table)), *[-3, -2, -1] * 1000], noise=0.02)
        prediction, stages = builtin.predict(longer), find_stages(table)
        assert prediction.alarm[len(table) :].all()
        assert episodes(prediction.alarm[: len(table)][table.age_s > stages.severe_s]) <= 1
        assert not stage_measures(table, builtin.predict(table), stages)["silent"] > 0.01


@pytest.mark.parametrize("speed", [False, True])
def test_a_failing_machine_keeps_its_alarm_and_estimate_while_stopped(builtin, lives, speed):
    for table in lives:
        stopped, _ = with_stops(table, {len(table): 500}, speed)
        prediction, held = builtin.predict(stopped), slice(len(table) - 1, None)
        assert set(statuses(prediction)[held]) == {"alarm"} and not prediction.running[-500:].any()
        for estimate in (prediction.rul_s, prediction.rul_low_s, prediction.life_fraction):
            torch.testing.assert_close(estimate[held], estimate[len(table) - 1].expand(501))


@pytest.mark.parametrize("speed", [False, True])
@pytest.mark.parametrize("at_first", [0, 2, 40])
def test_nights_and_weekends_change_nothing(builtin, lives, speed, at_first):
    for table in lives:
        stops = {row: 60 if row % 80 == 0 else 8 for row in range(16, len(table), 16)}
        stopping, running = with_stops(table, stops | {0: at_first}, speed)
        ours, plain = builtin.predict(stopping), builtin.predict(table)
        if len(healthy_part(table, plain)) < 40 and at_first and not speed:
            continue  # Its damage comes before the running level is trusted.
        # Without a speed, standstill is known for what it is once the machine has run.
        known = 0 if stopping.operating else at_first + 100
        assert (ours.running != running)[known:].sum() <= (~plain.running).sum(), table.bearing
        alarm = ours.alarm[running]
        assert not alarm[: len(healthy_part(table, plain))].any(), table.bearing
        assert (plain.alarm & ~alarm).sum() <= 0.1 * len(table) and alarm[-1], table.bearing
        torch.testing.assert_close(ours.damage[-1], plain.damage[-1], rtol=0.4, atol=0)


def test_standstill_uses_up_no_life(builtin, machine):
    table = machine(np.ones(200))
    table = replace(table, bearing=replace(table.bearing, expected_life_s=1e6))
    stopping, running = with_stops(table, {50: 100, 120: 300})
    ours, plain = builtin.predict(stopping), builtin.predict(table)
    torch.testing.assert_close(ours.rul_s[running], plain.rul_s)
    torch.testing.assert_close(
        ours.baseline[:, running], plain.baseline, rtol=1e-2, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(("name", "power"), [("speed_rpm", 1), ("speed_rpm", 2.5), ("load", 1)])
def test_the_level_is_judged_at_its_operating_point(builtin, lives, name, power):
    for table in (t for t in lives if not t.operating):
        rows, plain = torch.arange(len(table)), builtin.predict(table)
        if len(healthy_part(table, plain)) < 24:
            continue  # Damage that begins in the very rows of a new load passes for its effect.
        period = max(8, len(healthy_part(table, plain)) // 5)
        point = torch.tensor([1, 1.5, 0.7]).double()[rows // period % 3]
        changing = replace(spliced(table, rows, point**power), operating={name: 900 * point})
        ours = builtin.predict(changing)
        assert ours.running.sum() >= len(table) - 2
        assert (ours.alarm & ~plain.alarm).sum() <= 0.1 * len(table), table.bearing
        assert ours.alarm[-1], table.bearing


def test_damage_is_not_learned_as_normal_at_a_new_speed(builtin, machine):
    speed = np.repeat([1000, 1000, 600], 200)
    prediction = builtin.predict(machine(np.repeat([1, 4, 4], 200) * speed / 1000, speed=speed))
    assert prediction.alarm[203:].all()
    assert prediction.damage[-50:].mean() == pytest.approx(4, rel=0.15)


def test_without_operating_data_a_level_that_was_normal_is_normal(builtin, lives):
    for table in (t for t in lives if not t.operating):
        healthy = healthy_part(table, builtin.predict(table))
        if len(healthy) >= 100:
            rows = torch.arange(len(healthy))
            gain = torch.where((rows < 0.25 * len(rows)) | (rows > 0.75 * len(rows)), 1, 0.5)
            assert not builtin.predict(spliced(healthy, rows, gain)).alarm.any(), table.bearing


@pytest.mark.parametrize("high", [1.5, 2, 3.5])
@pytest.mark.parametrize(("low_rows", "high_rows"), [(12, 12), (8, 16), (48, 120), (200, 200)])
def test_a_load_that_comes_and_goes_is_learned(builtin, machine, high, low_rows, high_rows):
    gain = np.resize([1] * low_rows + [high] * high_rows, 2000)
    alarm = builtin.predict(machine([*gain, *np.full(50, 5 * high)])).alarm
    assert episodes(alarm[:2000]) <= (high > 1.5) + (high > 2) and alarm[-10:].all()
    assert not alarm[2 * (low_rows + high_rows) + 150 : 2000].any()


def test_a_longer_healthy_past_leaves_the_time_left_alone(builtin, lives):
    for table in lives:
        prediction = builtin.predict(table)
        healthy = torch.arange(len(healthy_part(table, prediction)))
        if len(healthy) < 30 or prediction.rul_s[healthy].isfinite().any():
            continue
        past = torch.cat([healthy, healthy.flip(0)] * 5)
        young, old = (spliced(table, [*before, *range(len(table))]) for before in ([], past))
        ratio = builtin.predict(old).rul_s[-1] / builtin.predict(young).rul_s[-1]
        assert 1 / 1.5 < ratio < 1.5, table.bearing


def test_a_fault_in_one_column_is_named(builtin, lives):
    for table in lives:
        healthy = healthy_part(table, builtin.predict(table))
        if len(healthy) >= 30:
            values = healthy.values[:, :3].clone()
            values[-10:, 1] *= 18
            prediction = builtin.predict(
                replace(healthy, names=table.names[:3], values=values, signal=None)
            )
            assert statuses(prediction)[-1] in ("watch", "alarm"), table.bearing
            assert table.names[1] in prediction.reason[-1]


@pytest.mark.parametrize("fault", ["repeats", "zeros", "missing"])
def test_a_broken_logger_is_never_ok_and_ends_no_alarm(builtin, lives, fault):
    for table in lives:
        healthy = healthy_part(table, builtin.predict(table))
        for part, expected in (healthy, "no data"), (table, "alarm"):
            if len(part) >= 30:
                broken = spliced(part, [*range(len(part)), *[-1] * 100])
                tails = {"zeros": 0, "missing": torch.nan}
                broken.values[-100:] = tails.get(fault, part.values[-1])
                assert set(statuses(builtin.predict(broken))[-90:]) == {expected}, table.bearing


@pytest.mark.parametrize("gain", [0, 1e-3, torch.nan])
def test_the_columns_that_still_work_answer(builtin, lives, gain):
    for table in lives:
        if (healthy := len(healthy_part(table, builtin.predict(table)))) >= 40:
            values = table.values.clone()
            values[healthy - 12 :, table.names.index(max(table.names))] *= gain
            prediction = builtin.predict(replace(table, values=values))
            assert statuses(prediction)[healthy - 1] != "ok" and prediction.alarm[-1], table.bearing


def test_a_replacement_that_nobody_recorded_is_pointed_out(builtin, lives):
    for table in lives:
        healthy = healthy_part(table, plain := builtin.predict(table))
        if len(healthy) >= 120 and plain.damage.nan_to_num().max() > 3:
            twice = builtin.predict(spliced(table, [*range(len(table))] * 2))
            new = len(table) + len(healthy) - 1
            assert twice.alarm[len(table) + 20] and not twice.alarm[new], table.bearing
            assert "replaced" in twice.reason[len(table) + 30]
            assert twice.alarm[-1], table.bearing
