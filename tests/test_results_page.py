"""The script that writes the pages of docs/results."""

import pandas as pd

from benchmarks.results import JOBS, PAGES, write_pages


def test_every_job_has_a_page_that_the_results_link_to():
    overview = PAGES.with_suffix(".md").read_text("utf-8")
    assert not [name for name in JOBS if f"(results/{name}.md)" not in overview]


def test_only_finished_jobs_get_a_page(train, tiny_job, tmp_path):
    run = train("+experiment=leaderboard", "only=[forecast]", *tiny_job[:3], folder="pronostia")
    write_pages(tmp_path, tmp_path)
    (page,) = tmp_path.glob("*.md")
    text = page.read_text("utf-8")
    rmse = pd.read_csv(run / "metrics.csv").query("model == 'forecast'").rmse
    assert f"{rmse.mean():.3f}" in text and f"| simulated1_1 | {rmse[0]:.3f} |" in text
