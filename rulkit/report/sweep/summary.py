"""The tables of one job or of many, as files and in the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulkit.errors import InputError
from rulkit.evaluation.comparison import compare
from rulkit.report import markup, tables
from rulkit.report.page import BEST, write_page
from rulkit.report.results import Results
from rulkit.report.spreadsheet import write_rows
from rulkit.report.sweep.jobs import Job
from rulkit.report.sweep.rows import results_of
from rulkit.report.terminal import print_lines, print_table

if TYPE_CHECKING:
    from rulkit.evaluation.results import Evaluation

MOST_COLUMNS = 4
"""So many measures fit into a terminal of 80 characters, with their spreads."""


class Summary:
    """The tables of some finished jobs.

    ``missing`` has a line for each other job, ``measures`` picks the columns and ``models`` the
    rows.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        missing: Sequence[str] = (),
        measures: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
    ) -> None:
        self.results = list(results_of(jobs, models))
        self.missing = missing
        known = {row.model for results in self.results for row in results.rows}
        known.update(*(results.rankings for results in self.results))
        for name in *(models or ()), *(measures or ()):
            if name not in known:
                raise InputError(f"{name}: no job has it in its metrics.csv")
        for results in self.results:
            wanted = measures or tables.usual(results)
            results.measures = [name for name in wanted if name in results.rankings]
            if missing:
                results.notes.append(f"Missing jobs: {len(missing)}.")
        self.shown = [results for results in self.results if results.measures]

    @classmethod
    def of_results(cls, *seeds: "Evaluation", measures: Sequence[str] | None = None) -> "Summary":
        """Sum up an evaluation, or its repeats with other seeds, without a job's folder."""
        jobs = []
        for seed, result in enumerate(seeds):
            record = {"config": {"seed": seed}, "data_fingerprint": "", **result.about()}
            jobs.append(Job(record, result.metrics(), result.costs))
        return cls(jobs, measures=measures)

    def markdown(self) -> str:
        """Return the tables of means as Markdown."""
        return "\n".join(markup.markdown(tables.means(r, r.measures)) for r in self.shown)

    def write(self, folder: Path | str) -> None:
        """Write ``summary`` and ``comparisons`` as CSV, Markdown and LaTeX, and one page."""
        folder = Path(folder)
        write_rows(folder / "summary.csv", [row for own in self.results for row in _means(own)])
        pairs = [
            {"table": results.title, "measure": name, **vars(pair), "clear": int(pair.clear)}
            for results in self.shown
            for name in results.measures
            for pair in results.rankings[name].pairs
        ]
        write_rows(folder / "comparisons.csv", pairs)
        means = [tables.means(results, results.measures) for results in self.shown]
        differences = [table for table in map(tables.differences, self.shown) if table.rows]
        for name, own in ("summary", means), ("comparisons", differences):
            labels = [name, *(f"{name}-{number}" for number in range(2, len(own) + 1))]
            latex = [markup.PREAMBLE, *map(markup.latex, own, labels)]
            (folder / f"{name}.tex").write_text("\n".join(latex), "utf-8")
            (folder / f"{name}.md").write_text("\n".join(map(markup.markdown, own)), "utf-8")
        page = folder / "summary.html"
        write_page(page, "sweep.html", summary=self, tables=tables, caveats=self.missing)

    def print(self) -> None:
        """Print the tables of means, and the missing jobs."""
        for results in self.shown:
            print_lines(results.title)
            for first in range(0, len(results.measures), MOST_COLUMNS):
                table = tables.means(results, results.measures[first : first + MOST_COLUMNS])
                print_table("", table.header, table.rows, table.left)
            print_lines(tables.legend(results, results.measures, BEST), *results.notes)
        print_lines(*self.missing)


def _means(results: Results) -> Iterator[dict[str, Any]]:
    """The rows of ``summary.csv`` for one table."""
    for measure, ranking in results.rankings.items():
        pairs = compare(ranking.scores, ranking.groups, results.clock) if results.clock else []
        to_clock = {pair.first: vars(pair) for pair in pairs}
        for row in results.rows:
            if mean := ranking.means.get(row.name):
                pair = to_clock.get(row.name, {})
                yield {
                    "settings": row.settings,
                    "model": row.model,
                    "measure": measure,
                    **vars(mean),
                    **{f"minus_clock_{key}": pair.get(key) for key in ("mean", "low", "high")},
                    "protocol": results.record["protocol"],
                    "simulated": int(results.record["simulated"]),
                    "table": results.title,
                }
