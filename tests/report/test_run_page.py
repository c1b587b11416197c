from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from scipy import stats

from rulkit.evaluation.challenge import challenge
from rulkit.evaluation.paper import paper
from rulkit.evaluation.protocols import cross_condition, leave_one_out
from rulkit.methods import Forecast, HealthStates, LifeFraction, PooledClock
from rulkit.models import SVRGrid
from rulkit.report import wording
from rulkit.report.charts import Chart
from rulkit.report.run.curves import bearing_charts
from rulkit.report.run.page import write_run_page
from rulkit.report.sweep.jobs import Job
from rulkit.report.sweep.summary import Summary
from tests.report.test_charts import unpacked

RECORD = {
    "config": {"seed": 7, "data": {"name": "folder"}},
    "versions": {"torch": "2.99"},
    "device": "cpu",
    "data_fingerprint": "c0ffee",
    "simulated": True,
}


@pytest.fixture
def page_of(tmp_path, read_page):
    def page(result, **record):
        record = result.about() | RECORD | record
        (results,) = Summary([Job(record, result.metrics(), result.costs)]).results
        write_run_page(tmp_path / "report.html", result, results)
        return read_page(tmp_path / "report.html")

    return page


def main_table(page):
    """Its rows, by method."""
    table = next(page.root.iter("table"))
    header, *rows = ([page.words(cell) for cell in row] for row in table.iter("tr"))
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def changed(table, **bearing):
    return replace(table, bearing=replace(table.bearing, **bearing))


def test_the_page_of_a_job_agrees_with_its_files(train, tiny_job, read_page, read_csv):
    folder = train(*tiny_job, "trials=3")
    page, metrics = read_page(folder / "report.html"), read_csv(folder / "metrics.csv")
    shown = {(row["Bearing"], row["Model"]): row for row in page.table("Each test bearing")}
    for name, title in ("mae", "MAE"), ("rmse", "RMSE"), ("r2", "R²"):
        for row in metrics:
            assert shown[row["bearing"], row["model"]][title] == f"{float(row[name]):.3f}"
    mean = f"{sum(float(row['r2']) for row in metrics if row['model'] == 'elm') / 6:.3f}"
    assert shown["mean", "elm"]["R²"] == main_table(page)["ELM"]["R² ↑"].strip("†") == mean
    chosen = read_csv(folder / "parameters.csv")
    for row, figure in zip(
        chosen, page.figures("elm: Validation RMSE over the grid"), strict=False
    ):
        point = f"C = {float(row['C']):g}, hidden = {row['hidden']}"
        assert page.legend(figure)[-1] == f"chosen: {point}"
        assert f"elm, trained on {row['train'].replace(' ', ', ')}" in page.text
    for title in "over the grid", "by feature count", "RReliefF weights":
        assert len(page.figures(title)) == 6
    assert wording.SIMULATED in page.text and "optimistic" not in page.text


@pytest.mark.parametrize(
    ("gains", "words"), [([3, -2, 1], "but not significantly"), ([3, 3.1, 2.9], "significantly so")]
)
def test_a_win_says_whether_it_is_significant(fleet, page_of, gains, words):
    result = leave_one_out([PooledClock()], fleet("trend")[:3])
    for ours, clock, gain in zip(result.of("pooled_clock"), result.of("clock"), gains, strict=True):
        ours.metrics["rmse"] = clock.metrics["rmse"] - gain / 100
    page, p = page_of(result), stats.ttest_1samp(gains, 0).pvalue
    (sentence,) = (line.text for line in page.root.iter("p") if "is better than" in line.text)
    assert sentence.startswith("RMSE: Pooled clock") and words in sentence
    assert main_table(page)["Clock"]["RMSE ↓"].endswith("†") == (p > 0.05)


@pytest.mark.parametrize(("factor", "axis"), [(1, "linear"), (50, "log")])
def test_neither_the_truth_nor_the_estimate_is_flattened(fleet, factor, axis):
    outcome = leave_one_out([PooledClock()], fleet("trend"), refit=False).outcomes[0]
    truth = outcome.table.rul_s
    outcome.prediction = replace(outcome.prediction, rul_s=factor * truth, rul_high_s=900 * truth)
    y = bearing_charts([outcome])[1].y
    low, high = y.span
    assert y.layout()["type"] == axis
    assert low < truth[0] / 10 and factor * truth.median() < high < 3 * factor * truth[0]


def test_weights_are_named_best_first(fleet, elm, page_of, device):
    result = cross_condition([elm], fleet(device=device))
    page, fit = page_of(result, simulated=False), result.outcomes[0].fit
    names = page.plot(page.figures("RReliefF")[0])["data"][0]["x"]
    weights = dict(zip(fit.names, fit.weights.tolist(), strict=True))
    assert names == sorted(weights, key=lambda name: -weights[name])[: fit.n_features]
    assert "elm, trained on simulated2_1" in page.text
    assert wording.SIMULATED not in page.text
    assert all(fact in page.text for fact in ("'seed': 7", "'torch': '2.99'", "c0ffee"))


def test_the_grid_and_the_feature_counts_show_the_errors_of_the_search(fleet, elm, page_of):
    result = cross_condition([elm], fleet())
    page, fit = page_of(result), result.outcomes[0].fit
    heatmap, chosen = page.plot(page.figures("over the grid")[0])["data"]
    (errors,) = unpacked(heatmap, "z")
    assert errors == pytest.approx(fit.scores[str(fit.n_features)].T.flatten(), nan_ok=True)
    assert (chosen["x"], chosen["y"]) == ([f"{fit.point['C']:g}"], [str(fit.point["hidden"])])
    (counts,) = page.plot(page.figures("by feature count")[0])["data"]
    least = dict(zip(counts["x"], *unpacked(counts, "y"), strict=True))
    assert list(least) == ["5", "20"]
    assert least[str(fit.n_features)] == pytest.approx(fit.validation_error)


def test_whatever_was_chosen_on_the_test_bearing_says_so(fleet, elm, page_of):
    result = paper([elm, LifeFraction(SVRGrid([1.0], [0.5, 2.0]), [5], max_rows=15)], fleet()[:4])
    page = page_of(result)
    assert wording.OPTIMISTIC in page.text
    assert list(main_table(page)) == ["ELM (optimistic)", "SVR (optimistic)", "ELM", "SVR", "Clock"]
    assert len(page.figures("Test RMSE by")) == len(page.figures("(optimistic): Test RMSE")) == 6
    assert "elm (optimistic)" in page.legend(page.figures("Life fraction")[0])
    assert not page.root.findall(".//tr[@class='optimistic']/td[@class='best']")
    assert page.root.findall(".//td[@class='best']")


def test_health_states_show_their_timelines(fleet, page_of):
    page = page_of(leave_one_out([HealthStates(C=[4.0], gamma=[1.0])], fleet("health")[:3]))
    states = ["normal", "degradation", "failure"]
    shaded = {name for figure in page.figures("Life fraction") for name in page.legend(figure)}
    assert shaded > set(states)
    assert wording.PARTIAL in page.text
    assert len({row["Answered"] for row in main_table(page).values()}) == 1


def test_the_challenge_marks_the_clocks_answers(fleet, page_of):
    tables = fleet("health")
    test = changed(tables[2][:3], failed=False)
    method = HealthStates(C=[4.0], gamma=[1.0])
    result = challenge([method], tables[:2], [test], {test.bearing.name: 12_345.0})
    ours, clock, *_ = page_of(result).table("Each test bearing")
    assert (ours["Model"], clock["Model"]) == ("health_states (the clock's)", "clock")
    assert ours["True RUL"] == "12,345 s"
    assert ours["Score"] == f"{result.outcomes[1].metrics['challenge_score']:.3f}"


def test_a_running_bearing_has_no_truth(fleet, page_of):
    *tables, last = fleet("trend")
    result = leave_one_out([Forecast()], [*tables, changed(last[:20], failed=False)])
    first = result.outcomes[0]
    first.prediction = replace(first.prediction, alarm=torch.ones(len(first.table), dtype=bool))
    first.notes[3:5] = ["channel 1 dead"] * 2
    page = page_of(result)
    failed, *_, running = map(page.legend, page.figures("Time left"))
    assert {"forecast", "clock", "90% interval of forecast", "alarm", "true"} == set(failed)
    assert "true" not in running + page.legend(page.figures("Life fraction")[-1])
    assert last.bearing.name not in [
        r["Bearing"] for r in page.table("Each test bearing") if r["RMSE"]
    ]
    assert "channel 1 dead (2 snapshots)" in page.text and "still running" in page.text


def test_a_run_without_failures_has_a_page(fleet, page_of):
    result = leave_one_out([Forecast()], fleet("trend")[:3])
    result.final_tables = [changed(table, failed=False) for table in result.final_tables]
    result.outcomes = [
        replace(o, table=changed(o.table, failed=False), life_s=None, metrics={})
        for o in result.outcomes
        if o.model != "clock"
    ]
    page = page_of(result)
    assert "0 failed, 3 still running" in page.text and "no errors to report" in page.text
    assert "age-only" not in page.text and len(page.figures("Time left")) == 3
    assert "no errors to report" in page_of(replace(result, outcomes=[])).text


def test_users_text_stays_text(fleet, elm, page_of, markup, open_page, tmp_path):
    tables = [
        replace(
            changed(table, name=f"{markup}{index}\x1b\udcff", condition=markup),
            names=(markup, "flat"),
            values=table.values[:, :2] * torch.tensor([1, 0]),
            signal=None,
        )
        for index, table in enumerate(fleet()[:2])
    ]
    page = page_of(paper([elm], tables), config={"seed": 0, "data": {"root": markup}})
    assert page.table("Each test bearing")[0]["Bearing"] == markup + r"0\x1b\udcff"
    assert page.root.findtext("head/title").endswith(Path(markup).stem)
    shown = open_page(tmp_path / "report.html")
    weights = shown.locator("figure", has_text="RReliefF").first
    assert not weights.locator("svg").count()  # Nothing is drawn before it is needed.
    weights.scroll_into_view_if_needed()
    weights.locator(".xtick").first.wait_for()
    assert markup in weights.locator(".xtick text").all_text_contents()


def test_a_leaderboard_draws_its_best_models_interval(train, tiny_job, read_page, open_page):
    run = train("+experiment=leaderboard", "only=[pooled_clock,threshold,forecast]", *tiny_job[:3])
    page = read_page(run / "report.html")
    means = main_table(page)
    assert means["Forecaster"]["RMSE ↓"] < means["Pooled clock"]["RMSE ↓"]
    figure = page.figures("Time left")[0]
    assert "90% interval of forecast" in page.legend(figure)
    shown = open_page(run / "report.html").locator("figure", has_text="Time left").first
    shown.scroll_into_view_if_needed()
    area, legend = (shown.locator(part).bounding_box() for part in (".nsewdrag", ".legend"))
    assert area["height"] > 4 * legend["height"] and area["y"] + area["height"] <= legend["y"]


def test_the_true_time_left_is_drawn_as_it_is_scored(fleet):
    outcome = leave_one_out([Forecast()], fleet("trend"), refit=False).outcomes[0]
    running = torch.arange(len(outcome.table)) % 2 == 0
    outcome.prediction = replace(outcome.prediction, running=running)
    outcome.stages = outcome.stages._replace(running=running)
    with patch.object(Chart, "line") as line:
        bearing_charts([outcome])
    expected = outcome.stages.without_stops(outcome.table).rul_s
    assert line.call_args.args[1] == pytest.approx(expected.numpy())
