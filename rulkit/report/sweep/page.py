"""``summary.html``."""

from pathlib import Path

import numpy as np

from rulkit.evaluation import GEOMETRIC
from rulkit.report import tables
from rulkit.report.charts import GREY, INK, RED, Axis, Chart
from rulkit.report.page import TextTable, write_page
from rulkit.report.results import Ranking, Results
from rulkit.report.sweep.summary import Summary
from rulkit.report.wording import MEASURES, SCORES


def write_summary_page(path: Path, summary: Summary) -> None:
    """Write one self-contained page."""
    groups = summary.groups
    header = ["Settings", "Seed", "Folder", "Data", "Code", "Device and versions"]
    jobs = [
        [group.label, job.seed, job.name, job.fingerprint[:8], job.code[:8], job.environment]
        for group in groups
        for job in group.jobs
    ]
    write_page(
        path,
        "sweep.html",
        caveats=[],
        sections=list(map(section, summary.shown)),
        missing=TextTable("Missing jobs", ["Folder", "Why"], list(summary.missing.items()), 2),
        jobs=TextTable("Jobs", header, jobs, len(header)),
    )


def section(results: Results) -> dict[str, object]:
    """One table of results for a page: all its means, and the differences from the best."""
    others = [name for name in SCORES if name not in results.measures and results.has(name)]
    rankings = map(results.ranking, results.measures)
    return {
        "means": tables.means(results, results.measures),
        "others": others and tables.means(results, others),
        "differences": tables.differences(results, results.measures[0]),
        "charts": [_differences(ranking) for ranking in rankings if ranking.best],
    }


def _differences(ranking: Ranking) -> Chart:
    best = ranking.best[0]
    pairs = ranking.against(best)
    scale = ", in logs," if ranking.measure in GEOMETRIC else ""
    title = f"{MEASURES[ranking.measure]}{scale} minus {best}"
    caption = "Bars are 95% intervals that hold for all pairs of methods together."
    chart = Chart(title, Axis(), Axis(labels=[pair.first for pair in pairs]), caption)
    chart.rule(0, INK)
    ends = np.array([[pair.joint_low, pair.mean, pair.joint_high] for pair in pairs])
    for significant, shade, label in (True, RED, "significant"), (False, GREY, "not significant"):
        if cells := [cell for cell, pair in enumerate(pairs) if pair.clear == significant]:
            chart.intervals(cells, ends[cells], shade, label)
    return chart
