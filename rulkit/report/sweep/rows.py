"""From jobs to tables of results: who may stand in one table, and under which name."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rulkit.evaluation import BASELINES, BY_STAGE, OPTIMISTIC
from rulkit.report import wording
from rulkit.report.overrides import labels
from rulkit.report.results import Results, Row
from rulkit.report.sweep.choice import VALIDATION, Repeats, chosen_by_validation, winner
from rulkit.report.sweep.jobs import Job, digest


def results_of(jobs: Sequence[Job], models: Sequence[str] | None = None) -> Iterator[Results]:
    """One table per task, so that all its rows were scored on the same snapshots."""
    experiments: dict[str, Repeats] = {digest(job.settings): {} for job in jobs}
    for job in sorted(jobs, key=lambda job: job.finished_at):  # Of one seed, the newer counts.
        experiments[digest(job.settings)][job.seed] = job
    by_task: dict[frozenset, list[Repeats]] = {}
    for repeats in experiments.values():
        # Each seed may answer other snapshots.
        by_task.setdefault(frozenset(job.task for job in repeats.values()), []).append(repeats)
    firsts = [_any(own[0]) for own in by_task.values()]
    titles = list(map(_title, firsts))
    differences = labels([job.settings for job in firsts])
    for own, title, difference in zip(by_task.values(), titles, differences, strict=True):
        if titles.count(title) > 1:
            title += f" ({difference})"
        jobs = [job for repeats in own for job in repeats.values()]
        scored = dict.fromkeys(model for job in jobs for model in job.scores)
        order = models or sorted(scored, key=lambda m: BASELINES.index(m) if m in BASELINES else -1)
        rows = [row for model in order for row in _rows(model, own, scored)]
        notes = _notes(jobs, rows)
        yield Results(title, rows, jobs[0].record, notes, BY_STAGE if _stages_differ(jobs) else ())


def short_name(model: str) -> str:
    """Name a model as a paper would. Users' names stay as they are.

    >>> short_name("mlp (optimistic)"), short_name("my_net")
    ('ANN (optimistic)', 'my_net')
    """
    return re.sub(r"^\S+", lambda word: wording.NAMES.get(word[0], word[0]), model)


def _any(repeats: Repeats) -> Job:
    return next(iter(repeats.values()))


def _rows(model: str, experiments: Sequence[Repeats], scored: Collection[str]) -> list[Row]:
    """A row for each of a model's settings, and one that stands for them all."""
    distinct: dict[object, Repeats] = {}
    for every_seed in experiments:
        if repeats := {seed: job for seed, job in every_seed.items() if model in job.scores}:
            # Every job repeats the baselines, and a leaderboard the methods that a setting does
            # not touch. Equal scores are then shown once.
            is_repeated = model in BASELINES or "only" in _any(repeats).settings
            scores = frozenset(repr(job.scores[model]) for job in repeats.values())
            distinct.setdefault(scores if is_repeated else id(every_seed), repeats)
    experiments = list(distinct.values())
    jobs = [job for repeats in experiments for job in repeats.values()]
    # A user's own "GRU" may stand beside our "gru".
    name = model if short_name(model) in scored else short_name(model)
    if any(model in job.outside for job in jobs):
        name += "‡"
    optimistic = model.endswith(OPTIMISTIC)
    settings = labels([_any(repeats).settings for repeats in experiments])
    rows = [
        Row(
            f"{name} ({label})" if label else name,
            model,
            [job.scores[model] for job in repeats.values()],
            label,
            optimistic,
        )
        for repeats, label in zip(experiments, settings, strict=True)
    ]
    if len(rows) < 2 or optimistic or not all(VALIDATION in job.scores[model] for job in jobs):
        return rows
    if _by_sweeper(jobs):
        return [*rows, winner(name, rows, jobs[0].record["tests_train"])]
    return [*rows, chosen_by_validation(name, model, experiments)]


def _by_sweeper(jobs: Sequence[Job]) -> bool:
    return any(job.record.get("sweeper") for job in jobs)


def _stages_differ(jobs: Sequence[Job]) -> bool:
    """A job finds the stages of life in its own features, so jobs may disagree about them."""
    return len({job.stages for job in jobs}) > 1


def _title(job: Job) -> str:
    """Name the data and the protocol."""
    names = [
        wording.NAMES.get(own.get("name")) or Path(str(own.get("root", ""))).stem or "Own data"
        for key in ("data", "test_data")
        if (own := job.record["config"].get(key))
    ]
    protocol = wording.PROTOCOLS.get(job.record["protocol"], "Protocol {protocol}")
    return f"{', tested on '.join(names)}. {protocol.format_map(job.record)}".strip(". ")


def _notes(jobs: Sequence[Job], rows: Sequence[Row]) -> list[str]:
    record = jobs[0].record
    chosen = [row for row in rows if row.chosen_by_validation and row.seeds]
    applies = {
        record["remark"]: record["remark"],
        wording.SIMULATED: record["simulated"],
        wording.OPTIMISTIC: record["protocol"] == "paper",
        wording.OFFICIAL: record["protocol"] == "challenge",
        wording.PARTIAL: any(job.partial for job in jobs),
        wording.FILLED: any(row.get("note") for job in jobs for row in job.metrics),
        wording.OUTSIDE: any(job.outside for job in jobs),
        wording.OTHER_STAGES: _stages_differ(jobs),
        wording.OTHER_CODE: len({job.settings["code"] for job in jobs}) > 1,
        wording.SEVERAL_SETTINGS: any(row.one_of_several for row in rows),
        wording.WINNER if _by_sweeper(jobs) else wording.CHOSEN: chosen,
        wording.OPTIMISTIC_WINNER: any(row.optimistic for row in chosen),
    }
    absent = {model: why for job in jobs for model, why in job.absent.items()}
    notes = [text for text, holds in applies.items() if holds]
    return notes + [f"Not run: {short_name(model)} ({why})." for model, why in absent.items()]
