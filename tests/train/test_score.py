"""``python -m rulkit.score``."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rulkit.report.sweep.jobs import read_job
from rulkit.score import main

BOARD = ["+experiment=leaderboard", "only=[forecast,threshold]"]
BY_STATUS = ["flagged", "cost_ratio", "unplanned"]
"""The forecaster gets these from its status and action, for which a file has no column."""


@pytest.fixture
def run(train, tiny_job):
    return train(*BOARD, *tiny_job[:3])


def rows_of(run, model="forecast"):
    rows = pd.read_csv(run / "predictions.csv")
    return rows[rows.model == model].drop(columns="model").reset_index(drop=True)


def score(run, rows, *options, **spelling):
    rows.to_csv(file := run.parent / "mine.csv", index=False, **spelling)
    main([str(run), str(file), *options])
    return read_job(run).scores


def assert_same(ours, theirs, but=()):
    assert set(ours) == set(theirs)
    for name in sorted(set(ours) - {"cost_ratio_hindsight", *but}):
        assert ours[name] == pytest.approx(theirs[name]), name


def test_our_own_predictions_get_our_own_scores(run):
    markup = "=<img src=x> *a|b*"
    before = (run / "metrics.csv").read_bytes()
    rows = rows_of(run).sample(frac=1, random_state=0).rename(columns=str.upper)
    scores = score(run, rows.assign(ALARM=rows.ALARM > 0), sep=";", decimal=",")
    assert_same(scores["mine"], scores["forecast"], but=BY_STATUS)
    scores = score(run, rows_of(run, "threshold"), "--name", markup)
    assert_same(scores[markup], scores["threshold"])
    table = (run / "summary.md").read_text()
    assert "| mine‡ |" in table and "‡: outside predictions" in table and "<img" not in table
    assert "mine‡" in (run / "comparisons.md").read_text()
    assert (run / "metrics.csv").read_bytes() == before


def test_stops_and_running_bearings_are_scored_as_ours_are(train, tmp_path):
    hours = np.arange(1, 201)
    fleet = pd.concat(
        pd.DataFrame({"bearing": f"b{i}", "age_s": 3600 * hours, "failed": int(i < 3)})
        .assign(speed_rpm=1500 * (hours % 24 < 16), rms=1 + np.maximum(0, hours - 130 - 9 * i) / 9)
        .assign(rms=lambda t: (t.rms + 0.02 * np.sin(t.age_s)).where(t.speed_rpm > 0, 0.01))
        for i in range(4)
    )
    fleet.to_csv(tmp_path / "fleet.csv", index=False)
    run = train(*BOARD, "data=table", f"data.root={tmp_path}/fleet.csv")
    scores = score(run, rows_of(run))
    assert_same(scores["mine"], scores["forecast"], but=[*BY_STATUS, "answered"])
    assert len(scores["mine"]["episodes"]) == 4
    assert pd.read_csv(run / "costs.csv").life_s.to_numpy() == pytest.approx(136 * 3600, rel=0.02)


def test_numbered_bearings_keep_their_names(train, tmp_path, caplog):
    lives = {"001": 30, "002": 40, "010": 50}
    cells = [(name, 60 * row, 1, row / n) for name, n in lives.items() for row in range(1, n + 1)]
    table = pd.DataFrame(cells, columns=["bearing", "age_s", "failed", "rms"])
    table.to_csv(tmp_path / "fleet.csv", index=False)
    run = train(BOARD[0], "only=[pooled_clock]", "data=table", f"data.root={tmp_path}/fleet.csv")
    rows = rows_of(run, "pooled_clock")
    with pytest.raises(SystemExit, match="line 2: the run tests no bearing '1'"):
        score(run, rows)  # Pandas has dropped the zeros.
    rows["bearing"] = rows.bearing.map("{:03}".format)
    scores = score(run, rows)
    assert_same(scores["mine"], scores["pooled_clock"])
    assert "falls" not in caplog.text
    score(run, rows.assign(life_fraction=1 - rows.life_fraction))
    assert "the life fraction falls as the bearings age" in caplog.text


def test_either_estimate_gives_the_other(run):
    rows = rows_of(run)
    for column in "rul_s", "life_fraction":
        truth = rows[["bearing", "age_s"]].assign(**{column: rows[f"true_{column}"]})
        found = score(run, truth)["mine"]
        assert max(*found["rmse"].values(), *found["rul_mae_life"].values()) < 1e-9


def test_skipping_is_refused_unless_told_and_then_gains_nothing(run):
    rows, clock = rows_of(run), read_job(run).scores["clock"]
    some = rows[rows.bearing != "simulated2_1"].drop(index=[0, 1])
    with pytest.raises(SystemExit, match=r"skips 2 of simulated1_1's .* the first at 600 s"):
        score(run, some)
    assert not (run / "outside").exists()
    found = score(run, some, "--allow-missing")["mine"]
    assert found["rmse"]["simulated2_1"] == pytest.approx(clock["rmse"]["simulated2_1"])
    assert not found["answered"]["simulated2_1"]
    assert "Answered" in (run / "summary.md").read_text()


def test_bad_files_are_named(run):
    rows = rows_of(run)[["bearing", "age_s", "life_fraction"]]
    for bad, options, message in [
        (rows.drop(columns="age_s"), [], "needs the columns bearing, age_s"),
        (
            rows.assign(age_s=rows.age_s - 600),
            [],
            "line 2: the bearing has no snapshot at this age_s",
        ),
        (pd.concat([rows, rows[:1]]), [], "line 2: this snapshot is repeated"),
        (rows.replace("simulated1_2", "pump"), [], "tests no bearing 'pump'"),
        (rows.assign(life_fraction=100 * rows.life_fraction), [], "far outside 0 to 1"),
        (rows.assign(rul_s=["soon", *rows.age_s[1:]]), [], "line 2: rul_s is 'soon'"),
        (rows.assign(rul_s=float("inf")), [], "expected a finite number"),
        (rows.assign(rul_low_s=1), [], "needs both"),
        (rows.assign(alarm=2), [], "line 2: alarm is neither 0 nor 1"),
        (rows.assign(rul_low_s=2, rul_high_s=1), [], "rul_low_s is above rul_high_s"),
        (rows.assign(age_s=None), [], "line 2: the bearing has no snapshot"),
        (rows.assign(life_fraction=None), ["--allow-missing"], "gives no time left"),
        (rows.assign(model=rows.bearing), [], "pick one of its models"),
        (rows, ["--name", "forecast"], "has a forecast of its own"),
    ]:
        with pytest.raises(SystemExit, match=message):
            score(run, bad, *options)


def test_the_row_outlasts_a_rerun_but_not_other_data(run, train, tiny_job):
    score(run, rows_of(run))
    train(BOARD[0], "only=[pooled_clock]", *tiny_job[:3])
    assert "| mine‡ |" in (run / "summary.md").read_text()
    assert "Forecaster" not in (run / "summary.html").read_text()
    train(BOARD[0], "only=[pooled_clock]", *tiny_job[:3], "data.seed=1")
    assert "Not run: mine (its outside" in (run / "summary.md").read_text()


def test_a_job_that_scores_some_snapshots_scores_those_of_the_file(train, tiny_job):
    run = train("+experiment=health_states", "method.C=[1]", "method.gamma=[1]", *tiny_job[:3])
    scores = score(run, rows_of(run, "clock"))
    assert max(scores["clock"]["answered"].values()) < 1
    assert scores["mine"]["rmse"] == pytest.approx(scores["clock"]["rmse"])


def test_the_challenge_needs_the_last_snapshots_alone(train, tiny_job, tiny, monkeypatch):
    def challenge(source):
        runs = [source.open(name) for name in source.names()]
        cut = [replace(r.subset(range(10)), bearing=replace(r.bearing, failed=False)) for r in runs]
        return runs[:3], cut[3:], {r.bearing.name: r.age_s[-1] - r.age_s[9] for r in runs}

    monkeypatch.setattr(type(tiny), "challenge", challenge, raising=False)
    run = train(*BOARD, *tiny_job[:3], "protocol=challenge")
    last = rows_of(run).query("age_s == 6000")
    found = score(run, last[["bearing", "age_s"]].assign(rul_s=0.8 * last.true_rul_s))["mine"]
    assert list(found["challenge_score"].values()) == pytest.approx([0.5] * 3)


def test_the_capped_label_is_scored_with_the_runs_own_cap(train, tiny_job):
    run = train(*BOARD, *tiny_job[:3], "cap_s=6000")
    (run / "predictions.csv").rename(run.parent / "predictions.csv")  # The truth is not in there.
    scores = score(run, rows_of(run.parent))
    assert scores["mine"]["rmse_capped"] == pytest.approx(scores["forecast"]["rmse_capped"])
    train(*BOARD, *tiny_job[:3], "cap_s=3000")
    assert "Not run: mine (its outside" in (run / "summary.md").read_text()
