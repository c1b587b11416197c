"""Run the jobs behind docs/results.md, and write their tables into that page.

Only the jobs whose data is given run. Leaderboards keep their features and fits in the cache, so a
second call repeats no finished work. Every table whose job has a folder is written.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rulkit.report import markup, tables
from rulkit.report.page import TextTable
from rulkit.report.sweep.rows import short_name
from rulkit.report.sweep.jobs import read_job, read_rows
from rulkit.report.sweep.summary import Summary
from rulkit.report.wording import MEASURES, measure

PAGE = Path(__file__).parents[1] / "docs/results.md"
READERS = {"pronostia": "pronostia", "xjtu": "xjtu", "xjtu_table": "table", "paderborn": "table"}
BOARD = "+experiment=leaderboard"
JOBS = {
    "pronostia": ([BOARD], "pronostia"),
    "challenge": ([BOARD, "protocol=challenge"], "pronostia"),
    "xjtu_table": ([BOARD], "xjtu_table"),
    "paderborn": ([BOARD], "paderborn"),
    "pronostia_to_xjtu": ([BOARD], "pronostia", "xjtu"),
    "xjtu_table_to_paderborn": ([BOARD], "xjtu_table", "paderborn"),
    "paderborn_to_xjtu_table": ([BOARD], "paderborn", "xjtu_table"),
    "paper_pronostia": (["+experiment=compare", "protocol=paper"], "pronostia"),
    "paper_xjtu": (["+experiment=compare", "protocol=paper", "data.end_of_life=20g"], "xjtu"),
}
"""By name: the overrides, the data, and any data to test on."""


def _means(*measures: str) -> Callable[[Path], TextTable]:
    def table(run: Path) -> TextTable:
        (board,) = Summary([read_job(run)]).shown
        shares = board.ranking("answered").means.values()
        partial = ["answered"] * (any(0 < s.mean < 1 for s in shares) and "rmse" in measures)
        return tables.means(board, [*filter(board.has, measures), *partial])

    return table


def _differences(run: Path) -> TextTable:
    (board,) = Summary([read_job(run)]).shown
    return replace(tables.differences(board, board.measures[0]), caption="Paired by bearing.")


def _by_bearing(name: str, *truth: str) -> Callable[[Path], TextTable]:
    def table(run: Path) -> TextTable:
        rows = [row for row in read_rows(run / "metrics.csv") if row.get(name, "") != ""]
        lines: dict[str, list[str]] = {}
        for row in rows:
            start = [row["bearing"], *(measure(key, float(row[key])) for key in truth)]
            filled = "°" * bool(truth and row.get("note"))
            lines.setdefault(row["bearing"], start).append(measure(name, float(row[name])) + filled)
        models = map(short_name, dict.fromkeys(row["model"] for row in rows))
        header = ["Bearing", *(MEASURES[key] for key in truth), *models]
        caption = "°: the method had no answer, so this is the clock's." * bool(truth)
        return TextTable(
            f"{MEASURES[name]} by bearing", header, list(lines.values()), caption=caption
        )

    return table


VIEWS = {
    "errors": _means("rmse", "r2", "rul_mae_life", "rul_factor", "coverage", "interval_score"),
    "alarms": _means("silent", "warned", "false_alarms", "false_share", "episodes"),
    "cost": _means("cost_ratio", "unplanned", "cost_ratio_hindsight"),
    "rigs": _means("rmse", "rul_factor", "warned", "false_alarms", "cost_ratio"),
    "paper": _means("mae", "rmse", "r2"),
    "score": _means("challenge_score", "rul_mae_s", "answered"),
    "differences": _differences,
    "bearings": _by_bearing("rmse"),
    "predictions": _by_bearing("predicted_rul_s", "true_rul_s"),
}


def rewritten(page: str, runs: Path) -> str:
    """Replace what stands between ``<!-- JOB VIEW -->`` and ``<!-- end -->``."""

    def block(found: re.Match[str]) -> str:
        if not (runs / found[1] / "run.json").is_file():
            return found[0]
        table = markup.markdown(VIEWS[found[2]](runs / found[1]))
        return f"<!-- {found[1]} {found[2]} -->\n{table}<!-- end -->"

    return re.sub(r"<!-- (\w+) (\w+) -->\n.*?<!-- end -->", block, page, flags=re.DOTALL)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    add = parser.add_argument
    for name, reader in READERS.items():
        add(
            f"--{name.replace('_', '-')}", type=Path, metavar="FILE" if reader == "table" else "DIR"
        )
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="by default, all")
    add("--runs", type=Path, default=Path("outputs/results"), help="for the jobs' folders")
    add("--page", type=Path, default=PAGE)
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for every job")
    options = parser.parse_args(arguments)
    failed = []
    for name in options.jobs:
        overrides, *sources = JOBS[name]
        if all(roots := [getattr(options, source) for source in sources]):
            line = [*overrides, *options.set, f"hydra.run.dir='{options.runs / name}'"]
            for key, source, root in zip(("data", "+test_data"), sources, roots, strict=False):
                line += [f"{key}={READERS[source]}", f"{key.lstrip('+')}.root='{root}'"]
            print(f"== {name}", flush=True)
            if subprocess.run([sys.executable, "-m", "rulkit.train", *line]).returncode:
                failed.append(name)
    options.page.write_text(rewritten(options.page.read_text("utf-8"), options.runs), "utf-8")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
