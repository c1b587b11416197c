"""Run the jobs behind docs/results.md, and write a page of tables for each into docs/results.

Only the jobs whose data is given run. Leaderboards keep their features and fits in the cache, so a
second call repeats no finished work. A page is written for every job that has a finished folder.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rulkit.report import markup, tables
from rulkit.report.page import TextTable
from rulkit.report.sweep.jobs import read_job, read_rows
from rulkit.report.sweep.rows import short_name
from rulkit.report.sweep.summary import Summary
from rulkit.report.wording import MEASURES, measure

PAGES = Path(__file__).parents[1] / "docs/results"
READERS = {"pronostia": "pronostia", "xjtu": "xjtu", "xjtu_table": "table", "paderborn": "table"}
BOARD = "+experiment=leaderboard"
PAPER = "+experiment=compare protocol=paper"
ONE_RIG = ("errors", "differences", "alarms", "cost", "bearings")


class Job(NamedTuple):
    title: str
    overrides: str
    sources: tuple[str, ...]
    """The data, and any other data to test on."""
    views: tuple[str, ...] = ("rigs",)


JOBS = {
    "pronostia": Job("PRONOSTIA", BOARD, ("pronostia",), ONE_RIG),
    "challenge": Job(
        "The PHM 2012 challenge",
        f"{BOARD} protocol=challenge",
        ("pronostia",),
        ("score", "predictions"),
    ),
    "xjtu_table": Job("XJTU-SY trends", BOARD, ("xjtu_table",), ONE_RIG),
    "paderborn": Job("Paderborn trends", BOARD, ("paderborn",), ONE_RIG),
    "pronostia_to_xjtu": Job("From PRONOSTIA to XJTU-SY", BOARD, ("pronostia", "xjtu")),
    "xjtu_table_to_paderborn": Job("From XJTU-SY to Paderborn", BOARD, ("xjtu_table", "paderborn")),
    "paderborn_to_xjtu_table": Job("From Paderborn to XJTU-SY", BOARD, ("paderborn", "xjtu_table")),
    "paper_pronostia": Job("Paper 1's protocol on PRONOSTIA", PAPER, ("pronostia",), ("paper",)),
    "paper_xjtu": Job(
        "Paper 1's protocol on XJTU-SY", f"{PAPER} data.end_of_life=20g", ("xjtu",), ("paper",)
    ),
}


def _means(*measures: str) -> Callable[[Path], TextTable]:
    def table(run: Path) -> TextTable:
        (board,) = Summary([read_job(run)]).shown
        shares = board.rankings["answered"].means.values()
        partial = ["answered"] if "rmse" in measures and any(0 < s.mean < 1 for s in shares) else []
        return tables.means(board, [*filter(board.rankings.get, measures), *partial])

    return table


def _differences(run: Path) -> TextTable:
    (board,) = Summary([read_job(run)]).shown
    return replace(tables.differences(board), caption="Paired by bearing.")


def _by_bearing(name: str, *truth: str) -> Callable[[Path], TextTable]:
    def table(run: Path) -> TextTable:
        rows = [row for row in read_rows(run / "metrics.csv") if row.get(name) is not None]
        lines: dict[str, list[str]] = {}
        for row in rows:
            start = [row["bearing"], *(measure(key, float(row[key])) for key in truth)]
            filled = "°" if truth and row.get("note") else ""
            lines.setdefault(row["bearing"], start).append(measure(name, float(row[name])) + filled)
        models = map(short_name, dict.fromkeys(row["model"] for row in rows))
        header = ["Bearing", *(MEASURES[key] for key in truth), *models]
        caption = "°: the method had no answer, so this is the clock's." if truth else ""
        return TextTable(
            f"{MEASURES[name]} by bearing", header, list(lines.values()), caption=caption
        )

    return table


VIEWS = {
    "errors": _means("rmse", "r2", "rul_mae_life", "rul_factor", "coverage", "interval_score"),
    "alarms": _means("silent", "warned", "flagged", "false_alarms", "false_share", "episodes"),
    "cost": _means("cost_ratio", "unplanned", "cost_ratio_hindsight"),
    "rigs": _means("rmse", "rul_factor", "warned", "false_alarms", "cost_ratio"),
    "paper": _means("mae", "rmse", "r2"),
    "score": _means("challenge_score", "rul_mae_s", "answered"),
    "differences": _differences,
    "bearings": _by_bearing("rmse"),
    "predictions": _by_bearing("predicted_rul_s", "true_rul_s"),
}


def write_pages(runs: Path, pages: Path) -> None:
    """Write the page of each job that has finished in ``runs``. The others stay as they are."""
    for name, job in JOBS.items():
        if (runs / name / "run.json").is_file():
            head = (
                f"# {job.title}\n\nThis page is written by `python -m benchmarks.results --jobs "
                f"{name}`, which runs `rulkit train {job.overrides}`.\n"
            )
            found = [markup.markdown(VIEWS[view](runs / name)) for view in job.views]
            (pages / f"{name}.md").write_text("\n".join([head, *found]), "utf-8")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    add = parser.add_argument
    for name, reader in READERS.items():
        add(
            f"--{name.replace('_', '-')}", type=Path, metavar="FILE" if reader == "table" else "DIR"
        )
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="by default, all")
    add("--runs", type=Path, default=Path("outputs/results"), help="for the jobs' folders")
    add("--pages", type=Path, default=PAGES, help="the folder for the pages")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for every job")
    options = parser.parse_args(arguments)
    failed = []
    for name in options.jobs:
        _, overrides, sources, _ = JOBS[name]
        if all(roots := [getattr(options, source) for source in sources]):
            line = [*overrides.split(), *options.set, f"hydra.run.dir='{options.runs / name}'"]
            for key, source, root in zip(("data", "+test_data"), sources, roots, strict=False):
                line += [f"{key}={READERS[source]}", f"{key.lstrip('+')}.root='{root}'"]
            print(f"== {name}", flush=True)
            if subprocess.run([sys.executable, "-m", "rulkit.train", *line]).returncode:
                failed.append(name)
    write_pages(options.runs, options.pages)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
