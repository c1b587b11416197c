"""Choosing among settings: the honest row of a sweep, and Optuna as the sweeper."""

import json
import logging

import pandas as pd
import pytest
from omegaconf import OmegaConf

from rulkit.report.__main__ import main as report
from rulkit.train.__main__ import main

SMALL = ["model.C=[1]", "model.hidden=[10]", "method.feature_counts=[5]"]
OPTUNA = ["hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0", "hydra.sweeper.n_jobs=1"]


@pytest.fixture
def sweep(tmp_path, tiny_job, cache_dir, monkeypatch):
    """Run a sweep and its report in this process. Return all jobs' metrics, and the table."""
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # Hydra replaces them.
    monkeypatch.setattr(root, "level", root.level)

    def run(*overrides):
        main(
            [
                "-m",
                *tiny_job[:3],
                *overrides,
                f"cache_dir={cache_dir}",
                f"hydra.sweep.dir={tmp_path}",
            ]
        )
        report([str(tmp_path)])
        frames = [
            pd.read_csv(path.with_name("metrics.csv")).assign(
                job=path.parent.name, seed=json.loads(path.read_text())["config"]["seed"]
            )
            for path in tmp_path.glob("*/run.json")
        ]
        lines = (tmp_path / "summary.md").read_text().splitlines()
        cells = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
        return pd.concat(frames, ignore_index=True), {row[0]: row[1:] for row in cells[1:]}

    return run


def test_each_test_bearing_gets_the_setting_that_validated_best(sweep, tmp_path):
    metrics, table = sweep(*SMALL, "method.k=3,5", "seed=0,1")
    elm = metrics[metrics.model == "elm"]
    chosen = elm.loc[elm.groupby(["seed", "bearing"]).validation_error.idxmin()]
    luckiest = elm.groupby(["seed", "bearing"]).rmse.min()
    assert chosen.job.nunique() > 2 and chosen.rmse.mean() > luckiest.mean()
    means = pd.read_csv(tmp_path / "summary.csv").query("settings == 'chosen by validation'")
    means = means.set_index("measure")
    assert means["mean"]["rmse"] == pytest.approx(chosen.rmse.mean())
    assert means.seed_std["rmse"] == pytest.approx(chosen.groupby("seed").rmse.mean().std())
    assert "ELM (chosen by validation)" in table
    assert "**" not in "".join(table["ELM (method.k=3)"] + table["ELM (method.k=5)"])

    costs = pd.concat(
        pd.read_csv(tmp_path / job / "costs.csv").assign(job=job) for job in set(elm.job)
    ).query("measure == 'cost_ratio'")
    bills = chosen[["job", "seed", "model", "bearing"]].merge(costs)
    sums = bills.assign(cost=1 + 9 * bills.unplanned).groupby("seed").sum(numeric_only=True)
    expected = sums.cost / sums.service_s * sums.life_s / 6
    assert means["mean"]["cost_ratio"] == pytest.approx(expected.mean())


def test_validation_chooses_only_among_settings_that_train_on_one_label(sweep, tmp_path):
    metrics, _ = sweep(
        *SMALL, "data.conditions=1", "method.k=3,5", "method.target=life_fraction,onset"
    )
    elm = metrics[metrics.model == "elm"]
    elm = elm.assign(on_onset=elm.job.str.contains("onset"))
    chosen = elm.loc[elm.groupby(["on_onset", "bearing"]).validation_error.idxmin()]
    means = pd.read_csv(tmp_path / "summary.csv")
    means = means.query("settings == 'chosen by validation' and measure == 'rmse'")["mean"]
    assert sorted(means) == pytest.approx(sorted(chosen.groupby("on_onset").rmse.mean()))
    assert "(method.target=onset)" in (tmp_path / "summary.md").read_text()


def test_jobs_that_disagree_on_the_stages_are_not_compared_by_stage(sweep, tmp_path):
    sweep(*SMALL, "features=time,trend")
    assert len({path.read_text() for path in tmp_path.glob("*/stages.json")}) == 2
    compared = set(pd.read_csv(tmp_path / "comparisons.csv").measure)
    assert "rmse" in compared and "rul_factor" not in compared
    report([str(tmp_path), "--measures", "rul_factor"])
    text = (tmp_path / "summary.md").read_text()
    assert "are not compared" in text and "**" not in text


def test_without_a_validation_error_no_setting_is_called_the_best(sweep, tmp_path):
    sweep("method=threshold", "features=trend", "method.factor=1.2,2")
    report([str(tmp_path), "--measures", "warned", "false_alarms", "alarm_lead_s"])
    text = (tmp_path / "summary.md").read_text()
    assert "method.factor=1.2" in text and "would be optimistic" in text
    assert "**" not in text and "chosen by validation" not in text


@pytest.mark.parametrize("tests_train", [True, False])
def test_optuna_minimises_the_validation_error(sweep, tmp_path, tiny_job, tests_train):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    other = ["+test_data=simulated", "test_data.seed=7", *(f"test_{key}" for key in tiny_job[:3])]
    search = [*OPTUNA, "hydra.sweeper.n_trials=4", "method.k=choice(2,20)"]
    metrics, table = sweep(*SMALL, *search, *([] if tests_train else other))
    means = metrics[metrics.model == "elm"].groupby("job").mean(numeric_only=True)
    best = OmegaConf.load(tmp_path / "optimization_results.yaml")
    assert len(means) == 2  # The other two trials found their jobs done.
    assert best.best_value == pytest.approx(means.validation_error.min())
    name = f"ELM (winner: method.k={best.best_params['method.k']})"
    rmse = table[f"{name} (optimistic)" if tests_train else name][0]
    assert rmse.strip("*†") == f"{means.rmse[means.validation_error.idxmin()]:.3f}"
    assert ("optimistic, because" in (tmp_path / "summary.md").read_text()) == tests_train


def test_optuna_needs_a_validation_error(sweep):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    with pytest.raises(SystemExit, match="tunes one method by its validation error"):
        sweep(*OPTUNA, "method=threshold", "method.factor=interval(1.5,3)")
