from dataclasses import replace

import numpy as np
import pytest
import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.data import Simulated
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, extract
from rulkit.features import run_features
from rulkit.methods.clock import Clock
from rulkit.methods.health_states import local_models
from rulkit.methods.health_states.method import READINGS, HealthStates

QUICK = {"C": [1, 16], "gamma": [0.25], "max_rows": 75}
FIELDS = ("state", "rul_s", "life_fraction")


def run(seed, lengths=(60, 40, 25), device="cpu"):
    """Ready-made columns: a step per state, wear that tells the RUL, noise and a constant."""
    rng, rows = np.random.default_rng(seed), sum(lengths)
    level = np.repeat(np.arange(len(lengths)), lengths) * 3.0
    wear = np.maximum(0, 70 - np.arange(rows)[::-1]) / 20
    values = np.stack([level + 1, -level - 2, level + 5, wear + 1, 0 * level + 4], 1)
    values = np.c_[values + rng.normal(0, 0.03, values.shape), np.ones(rows)]
    age_s = 10 * torch.arange(1, rows + 1, device=device).double()
    bearing = Bearing(f"pump{seed}")
    return FeatureTable(bearing, age_s, tuple("abcdef"), torch.tensor(values, device=device))


@pytest.fixture(scope="module")
def simulated():
    source = Simulated(conditions=1, min_snapshots=150, max_snapshots=180, samples=256)
    return extract([source.open(name) for name in source.names()], FeatureSet("health"), "cpu")


@pytest.fixture(scope="module")
def fitted(simulated):
    return HealthStates(**QUICK).fit(simulated[1:])


def without_faults(table):
    names = tuple(n for n in table.names if not n.endswith(("bpfo", "bpfi", "ftf", "bsf")))
    return replace(table, names=names, values=table.columns(names))


def test_learns_the_states_and_the_rul_of_an_unseen_bearing(device):
    method = HealthStates(window=1, **QUICK)
    method.fit([run(seed, (60 + 30 * seed, 40, 25), device) for seed in range(3)])
    test = run(9, (200, 40, 25), device)
    prediction = method.predict(test)
    assert prediction.state.tolist() == [0] * 200 + [1] * 40 + [2] * 25
    assert prediction.rul_s[:200].isnan().all()
    assert prediction.life_fraction[:200].isnan().all()
    assert (prediction.rul_s - test.rul_s)[200:].abs().mean() < 20
    assert (prediction.life_fraction - test.life_fraction)[200:].abs().mean() < 0.01


def test_the_validation_error_is_that_of_fits_without_each_bearing():
    tables, plain = [run(seed) for seed in range(3)], HealthStates(window=1, **QUICK)
    errors = []
    for held in tables:
        fit = replace(plain).fit([table for table in tables if table is not held])
        error = fit.predict(held).life_fraction - held.life_fraction
        errors.append(float(error[error.isfinite()].square().mean().sqrt()))
    validated = replace(plain, validate=True).fit(tables)
    assert validated.validation_error == pytest.approx(np.mean(errors))
    assert plain.fit(tables).validation_error is None
    assert validated.chosen == plain.chosen


def test_keeps_the_papers_numbers_of_features(fitted):
    assert len(fitted.feature_names) == 136
    counts = {k: len(v.split()) for k, v in fitted.chosen.items() if k.endswith("features")}
    assert counts == {"classifier_features": 11, "degradation_features": 14, "failure_features": 4}


@pytest.mark.parametrize("size", [1, 7, 50])
def test_steps_equal_the_batch_so_no_row_sees_the_future(fitted, simulated, size):
    table, state, parts = simulated[0], {}, []
    for start in range(0, len(table), size):
        part, state = fitted.step(state, table[start : start + size])
        parts.append(part)
        assert sum(tensor.numel() for tensor in state.values()) <= 10 * 136 + 2
    whole = fitted.predict(table)
    assert whole.rul_s.isfinite().any()
    for name in FIELDS:
        joined = torch.cat([getattr(part, name) for part in parts])
        torch.testing.assert_close(joined, getattr(whole, name), equal_nan=True)


def test_selection_in_an_inner_fold_never_sees_the_held_out_bearing(monkeypatch):
    tables = [run(seed) for seed in range(3)]
    for number, table in enumerate(tables):
        table.values[:, 5] = number
    seen = []
    for name in ("separability", "rrelieff"):

        def spy(x, y, real=getattr(local_models, name)):  # noqa: B008
            seen.append(x[:, 5].round().unique().tolist())
            return real(x, y)

        monkeypatch.setattr(local_models, name, spy)
    HealthStates(**QUICK).fit(tables)
    assert seen == [[1, 2], [0, 2], [0, 1], [0, 1, 2]] * 3


def test_rows_far_from_the_training_rows_do_not_all_get_the_bias():
    answers = {}
    for beyond in ("edge", "bias"):
        method = HealthStates(window=1, beyond=beyond, **QUICK).fit([run(0), run(1)])
        local = method.regressors["degradation"]
        x = run_features(run(2).values, method.inputs, 1)[0]
        rows, middle = x[[60, 99]], x[60:100].mean(0)
        answers[beyond] = local(middle + 100 * (rows - middle))
    assert answers["bias"].diff().abs() < 1e-6
    assert answers["edge"].diff() < -100


@pytest.mark.parametrize(
    ("key", "value"), [(key, value) for key, values in READINGS.items() for value in values[1:]]
)
def test_each_other_reading_learns_too(key, value):
    method = HealthStates(window=1, **QUICK, **{key: value}).fit([run(0), run(1, (90, 40, 25))])
    prediction = method.predict(test := run(2))
    assert (prediction.rul_s - test.rul_s)[62:].abs().mean() < 30


def test_folds_share_their_labels_and_equal_fresh_fits():
    tables = [run(seed) for seed in range(3)]
    first, second = HealthStates(**QUICK).fit_each([tables[:2], tables[1:]])
    assert first.labellings[1] is second.labellings[0]
    assert second.chosen == HealthStates(**QUICK).fit(tables[1:]).chosen


def test_answers_ignore_the_imfs_that_rounding_moves(simulated):
    def with_late_imfs(table, values):
        late = [place for place, name in enumerate(table.names) if name.endswith("imf7_rms")]
        changed = replace(table, values=table.values.clone())
        changed.values[:, late] = values[:, None]
        return changed

    method = HealthStates(**QUICK).fit([with_late_imfs(t, t.rul_s) for t in simulated[1:]])
    test = simulated[0]
    ours, other = (method.predict(with_late_imfs(test, v)) for v in (test.rul_s, test.age_s))
    torch.testing.assert_close(ours.rul_s, other.rul_s, equal_nan=True)


def test_rul_is_never_negative():
    method = HealthStates(**QUICK).fit([run(0), run(1)])
    method.regressors["failure"].machine.bias -= 5
    prediction = method.predict(run(2))
    assert prediction.rul_s[prediction.state == 2].unique().tolist() == [0]
    assert prediction.life_fraction[-1] == 1


def test_a_state_with_too_few_rows_uses_the_clock():
    tables = [run(seed, (60, 40, 4)) for seed in range(2)]
    method = HealthStates(window=1, **QUICK).fit(tables)
    prediction, clock = method.predict(tables[0]), Clock().fit(tables).predict(tables[0])
    assert list(method.regressors) == ["degradation"]
    assert torch.equal(prediction.rul_s[-4:], clock.rul_s[-4:])


@pytest.mark.parametrize(
    "names", [("normal", "failure"), ("normal", "degradation_1", "degradation_2", "failure")]
)
def test_other_numbers_of_states_from_a_lone_bearing(names):
    lengths = (60, 40, 30, 20)[: len(names)]
    method = HealthStates(len(names), window=1, **QUICK).fit([run(0, lengths)])
    assert method.state_names == names
    test = run(1, lengths)
    prediction = method.predict(test)
    assert prediction.state.unique().tolist() == list(range(len(names)))
    assert (prediction.state != method.labellings[0].states_at(test.age_s)).sum() <= 4


@pytest.mark.parametrize("constant", [False, True])
def test_one_column_and_a_few_rows_are_enough(constant):
    name = "f" if constant else "b"
    tables = [run(seed, (2, 2, 2)) for seed in range(2)]
    tables = [replace(t, names=(name,), values=t.columns([name])) for t in tables]
    prediction = HealthStates(**QUICK).fit(tables).predict(tables[0])
    assert torch.equal(prediction.rul_s.isfinite(), prediction.state > 0)


def test_unknown_geometry_leaves_out_the_fault_amplitudes_and_says_so(simulated, caplog):
    method = HealthStates(**QUICK).fit([simulated[1], without_faults(simulated[2])])
    assert "Leaving out the amplitudes at BPFO" in caplog.text
    assert len(method.feature_names) == 120
    full, bare = method.predict(simulated[0]), method.predict(without_faults(simulated[0]))
    torch.testing.assert_close(full.rul_s, bare.rul_s, equal_nan=True)


def test_refuses_tables_that_it_cannot_use(fitted, simulated):
    with pytest.raises(InputError, match="simulated1_1 lacks the features ch0_bpfo"):
        fitted.predict(without_faults(simulated[0]))
    with pytest.raises(InputError, match="pump0 lacks the features ch0_peak"):
        fitted.predict(run(0))
    with pytest.raises(InputError, match="no feature in common"):
        HealthStates().fit([run(0), simulated[0]])
    with pytest.raises(InputError, match="needs a bearing that has failed"):
        HealthStates().fit([])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("states", 1),
        ("window", 0.5),
        ("variance", 98),
        ("epsilon", -1),
        ("C", []),
        ("gamma", "x"),
        ("width", 1),
    ],
)
def test_refuses_settings(simulated, key, value):
    with pytest.raises(InputError, match=f"{key}="):
        HealthStates(**QUICK | {key: value}).fit(simulated[1:3])
