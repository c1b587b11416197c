"""Labels that are flat until damage begins, or capped: as training targets and as measures."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from rulkit.core import Bearing, FeatureTable, Prediction
from rulkit.core.targets import Target
from rulkit.errors import InputError
from rulkit.evaluation.metrics import add_capped, score
from rulkit.evaluation.protocols import leave_one_out
from rulkit.evaluation.stages import find_stages
from rulkit.methods import Estimator
from rulkit.serving.storage import digest


def life(rows, onset):
    """The level jumps to three times healthy at the age ``onset``."""
    age = torch.arange(1.0, rows + 1).double()
    rms = 1 + 2.0 * (age >= onset) + 0.001 * (age * rows).sin()
    return FeatureTable(Bearing(f"b{rows}"), age, ("rms",), rms[:, None])


def test_the_labels_are_the_papers():
    table = life(100, onset=61)
    age = table.age_s.numpy()
    assert find_stages(table).onset_s == 61
    np.testing.assert_allclose(Target().labels(table), age / 100)
    np.testing.assert_allclose(Target("onset").labels(table), np.interp(age, [61, 100], [0, 1]))
    capped = Target("capped", 25).labels(table)
    np.testing.assert_allclose(1 - capped, np.minimum(100 - age, 25) / 25, atol=1e-12)


def test_a_life_without_visible_damage_has_no_flat_part():
    table = life(100, onset=math.inf)
    torch.testing.assert_close(Target("onset").labels(table), table.life_fraction)
    assert math.isnan(score(table, Prediction(table.life_fraction, table.rul_s))["rmse_onset"])


def test_an_output_becomes_a_rul_by_the_training_bearings_span():
    training = [life(100, 61), life(90, 81), life(80, 61)]
    age, output = torch.tensor([50.0, 50.0, 50.0]), torch.tensor([0.0, 0.5, 1.0])
    assert Target("onset").fit(training).rul_s(age, output).tolist() == [19, 9.5, 0]
    assert Target("capped", 30).fit(training).rul_s(age, output).tolist() == [30, 15, 0]


@pytest.mark.parametrize("name", ["onset", "capped"])
def test_a_perfect_predictor_of_a_label_scores_0_by_that_measure_alone(name):
    table = life(100, onset=61)
    target = Target(name, 25).fit([table])
    label = target.labels(table)
    scores = score(table, Prediction(label, target.rul_s(table.age_s, label)), cap_s=25)
    assert scores[f"rmse_{name}"] == pytest.approx(0, abs=1e-12)
    assert scores["rmse"] > 0.3


def test_the_capped_measure_counts_the_rows_that_the_others_count():
    class Late(Estimator):
        def step(self, state, rows):
            prediction, state = super().step(state, rows)
            return prediction.withheld(rows.age_s < 50), state

    result = leave_one_out([Late(Ridge())], [life(100, 61), life(90, 81), life(80, 61)])
    add_capped(result.outcomes, 60)
    for outcome in result.outcomes:
        ours, truth = (
            rul[49:].clamp(max=60) for rul in (outcome.prediction.rul_s, outcome.table.rul_s)
        )
        expected = float((ours - truth).square().mean().sqrt()) / 60
        assert outcome.metrics["rmse_capped"] == pytest.approx(expected)


def test_a_test_bearings_onset_shapes_only_its_score():
    method, others = Estimator(Ridge(), target="onset"), [life(90, 81), life(80, 61)]
    early, late = (leave_one_out([method], [life(100, onset), *others]) for onset in (41, 71))
    assert digest(early.outcomes[0].fit) == digest(late.outcomes[0].fit)
    assert digest(early.outcomes[1].fit) != digest(late.outcomes[1].fit)
    plain = leave_one_out([replace(method, target="life_fraction")], [life(100, 71), *others])
    assert late.means()["Ridge"]["rmse_onset"] < plain.means()["Ridge"]["rmse_onset"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [(("flat",), "target=flat: expected"), (("capped",), "cap_s=None"), (("capped", 0), "cap_s=0")],
)
def test_a_wrong_target_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Target(*settings)
