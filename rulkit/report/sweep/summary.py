"""The tables of one job or of many, as files and in the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulkit.errors import InputError
from rulkit.evaluation.comparison import compare
from rulkit.files import replacing
from rulkit.report import markup, tables
from rulkit.report.printing import print_means
from rulkit.report.results import Results
from rulkit.report.spreadsheet import write_rows
from rulkit.report.sweep.groups import grouped
from rulkit.report.sweep.jobs import Job
from rulkit.report.sweep.rows import results_of
from rulkit.report.wording import SCORES, listing

if TYPE_CHECKING:
    from rulkit.evaluation.results import Evaluation


class Summary:
    """The tables of some finished jobs.

    ``missing`` says why other jobs have no results, ``measures`` picks the columns and ``models``
    the rows.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        missing: Mapping[str, str] | None = None,
        measures: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
    ) -> None:
        self.groups, self.missing = grouped(jobs), missing or {}
        known = dict.fromkeys(model for job in jobs for model in job.scores)
        if unknown := [model for model in models or () if model not in known]:
            raise InputError(f"--models {unknown[0]}: no job has it; there are {', '.join(known)}")
        self.results = results_of(self.groups, models)
        for name in measures or ():
            if not any(results.has(name) for results in self.results):
                raise InputError(f"--measures {name}: no job has this measure")
        for results in self.results:
            results.measures = list(filter(results.has, measures or tables.usual(results)))
            results.notes += self._caveats(jobs)
        self.shown = [results for results in self.results if results.measures]

    @classmethod
    def of_results(cls, *seeds: "Evaluation", measures: Sequence[str] | None = None) -> "Summary":
        """Sum up an evaluation, or its repeats with other seeds, without a job's folder."""
        jobs = []
        for seed, result in enumerate(seeds):
            simulated = any(outcome.table.bearing.simulated for outcome in result.outcomes)
            record = {"config": {"seed": seed}, "data_fingerprint": "", "simulated": simulated}
            record |= {"versions": {}, "device": "", **result.about()}
            jobs.append(Job(record, result.metrics(), result.costs))
        return cls(jobs, measures=measures)

    def markdown(self) -> str:
        """Return the tables of means as Markdown."""
        return "\n".join(markup.markdown(tables.means(r, r.measures)) for r in self.shown)

    def write(self, folder: Path | str) -> None:
        """Write ``summary`` and ``comparisons``, each as ``.csv``, ``.md`` and ``.tex``."""
        folder = Path(folder)
        means = [tables.means(results, results.measures) for results in self.shown]
        differences = [tables.differences(results, results.measures[0]) for results in self.shown]
        for name, own in ("summary", means), ("comparisons", [d for d in differences if d.rows]):
            labels = [name, *(f"{name}-{number}" for number in range(2, len(own) + 1))]
            _write(folder / f"{name}.tex", [markup.PREAMBLE, *map(markup.latex, own, labels)])
            _write(folder / f"{name}.md", list(map(markup.markdown, own)))
        rows = [row for name in SCORES for results in self.results for row in _means(results, name)]
        write_rows(folder / "summary.csv", rows)
        pairs = [
            {"table": results.title, "measure": name, **asdict(pair), "clear": int(pair.clear)}
            for results in self.shown
            for name in results.measures
            for pair in results.ranking(name).pairs
        ]
        write_rows(folder / "comparisons.csv", pairs)

    def print(self) -> None:
        """Print the tables of means."""
        for results in self.shown:
            print_means(results)

    def _caveats(self, jobs: Sequence[Job]) -> Iterator[str]:
        groups = self.groups
        if self.missing:
            yield f"{len(self.missing)} of {len(self.missing) + len(jobs)} jobs are missing."
        if split := [group.label for group in groups if group.shares_settings]:
            yield f"Equal settings met other data or code, and are kept apart: {listing(split)}."
        counted = {job for group in groups for job in group.jobs}
        if repeats := [job.name for job in jobs if job not in counted]:
            yield f"Left out, as a later job has their settings and seed: {listing(repeats)}."
        if mixed := [g.label for g in groups if len({job.environment for job in g.jobs}) > 1]:
            yield f"The seeds ran on different devices or versions in: {listing(mixed)}."


def _write(path: Path, parts: Sequence[str]) -> None:
    with replacing(path) as scratch:
        scratch.write_text("\n".join(parts), "utf-8")


def _means(results: Results, measure: str) -> Iterator[dict[str, Any]]:
    """The rows of ``summary.csv`` for one table and one measure."""
    ranking = results.ranking(measure)
    pairs = compare(ranking.scores, results.groups, against=results.name_of("clock"))
    to_clock = {pair.first: pair for pair in pairs}
    for row in results.rows:
        if mean := ranking.means.get(row.name):
            pair = to_clock.get(row.name)
            yield {
                "settings": row.settings,
                "model": row.model,
                "measure": measure,
                **vars(mean),
                **{f"minus_clock_{k}": pair and getattr(pair, k) for k in ("mean", "low", "high")},
                "protocol": results.protocol,
                "simulated": int(results.simulated),
                "data_fingerprint": row.data_fingerprint,
            }
