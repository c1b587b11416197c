import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from rulkit.core import Bearing, FeatureTable, Prediction
from rulkit.evaluation.metrics import score
from rulkit.evaluation.stages import Stages, find_stages, stage_measures
from rulkit.methods import Forecast


def life(gain=1.0, device="cpu", **operating):
    """Simulated: healthy for 200 rows, and then 2% louder in each of 100."""
    noise = np.random.default_rng(0).normal(0, 0.005, (300, 3))
    level = np.exp(0.02 * (np.arange(1, 301) - 200).clip(0)) * gain
    age, values = (
        torch.tensor(v, device=device)
        for v in (np.arange(1.0, 301), level[:, None] * np.exp(noise))
    )
    operating = {name: torch.tensor(v, device=device) for name, v in operating.items()}
    return FeatureTable(Bearing("b"), age, ("rms", "peak", "band"), values, operating=operating)


CROSSINGS = [200 + math.log(times) / 0.02 for times in (1.2, 1.4, 3)]


def test_stages_lie_where_the_level_crosses(device):
    assert find_stages(life(device=device))[:3] == pytest.approx(CROSSINGS, abs=1.5)


def test_speed_is_taken_out():
    speed = np.random.default_rng(1).uniform(1000, 3000, 300)
    stages = find_stages(life((speed / 2000) ** 1.5, speed_rpm=speed))
    assert stages[:3] == pytest.approx(CROSSINGS, abs=3)


def test_stops_are_no_stage_and_use_no_life():
    running = np.arange(300) % 40 < 30
    table = life(np.where(running, 1, 0.01))
    stages = find_stages(table)
    assert stages.running.tolist() == running.tolist()
    assert stages[:3] == pytest.approx(CROSSINGS, abs=1.5)
    left = torch.tensor(running[::-1].cumsum()[::-1] - running * 1.0)
    perfect = Prediction(1 - left / running.sum(), left, running=torch.tensor(running))
    measures = score(table, perfect)
    assert (measures["rul_factor"], measures["rul_mae_s"]) == pytest.approx((1, 0))
    with_stops = score(table, Prediction(table.life_fraction, *[table.rul_s] * 3))
    assert (with_stops["rul_factor"], with_stops["cover_damaged"]) == pytest.approx((1, 1))


def test_measures_by_hand():
    table = life()[:12]
    alarm = torch.tensor([0, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 1]).bool()
    guess = 2 * (table.rul_s + 1) - 1
    guess[0] = torch.nan
    status = torch.tensor([0, 2, 1, 0, 0, 0, 1, 2, 2, 2, 0, 2])
    prediction = Prediction(guess, guess, guess - 3, guess + 3, alarm=alarm, status=status)
    expected = {"silent": 1 / 3, "warned": 4 / 7, "false_share": 1 / 4, "false_alarms": 1}
    expected |= {"episodes": 3, "rul_factor": 2, "too_late": 3 / 7, "cover_damaged": 4 / 7}
    measures = stage_measures(table, prediction, Stages(4, 6, 7))
    assert measures == pytest.approx(expected | {"cover_healthy": 0, "flagged": 5 / 7})


def test_no_answer_is_a_guess_of_the_age_unless_the_method_only_warns():
    table = life()[:3]
    blank, stages = table.age_s * math.nan, Stages(1, 3, math.nan)
    timed = stage_measures(table, Prediction(blank, blank, blank, blank), stages)
    assert timed["rul_factor"] == pytest.approx(4) and math.isnan(timed["warned"])
    assert math.isnan(stage_measures(table, Prediction(blank, blank), stages)["rul_factor"])


def test_a_running_bearing_gets_the_measures_of_its_alarm():
    table = replace(life(), bearing=Bearing("b", failed=False))
    measures = score(table, Forecast().fit([]).predict(table))
    assert "rul_factor" not in measures and measures["episodes"] == 1
    assert measures["flagged"] == 1 and 0.5 < measures["warned"] < 0.8


@pytest.mark.parametrize(("gain", "stopped"), [(0.02, 50), (0.25, 0)])
def test_a_quiet_opening_is_a_stop_only_if_it_ends_in_a_large_leap(gain, stopped):
    running = find_stages(life(np.where(np.arange(300) < 50, gain, 1))).running
    assert (0 if running is None else (~running).sum()) == stopped


def test_onsets_agree_with_the_reference_stages(trend_lives, shared_data):
    reference = pd.read_csv(shared_data / "trends/stages.csv").set_index(["rig", "bearing"])
    for (rig, name), table in trend_lives.items():
        onset_s = reference.onset_s[rig, name]
        assert find_stages(table).onset_s == pytest.approx(
            onset_s, abs=0.03 * table.end_s, nan_ok=True
        )


def test_a_method_without_an_alarm_flags_nothing_even_if_the_inspection_asks_for_a_watch():
    table = life()[:3]
    watched = Prediction(table.life_fraction, table.rul_s, status=torch.ones(3).long())
    assert math.isnan(stage_measures(table, watched, Stages(1, 2, 3))["flagged"])
