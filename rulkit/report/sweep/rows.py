"""From groups of jobs to tables of results: who may stand in one table, and under which name."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rulkit.evaluation import BY_STAGE, OPTIMISTIC
from rulkit.report import wording
from rulkit.report.results import Results, Row
from rulkit.report.sweep.choice import chosen_row
from rulkit.report.sweep.groups import Group, labels
from rulkit.report.sweep.jobs import Job, digest

BASELINES = ("clock", "fixed_age", "run_to_failure")
"""Every job has these rows, and they come last."""
OUTSIDE_MARK = "‡"
TASK_KEYS = ("data.", "test_data.", "protocol.", "cost.", "cap_s")
SAME_TASK_KEYS = (".root", ".columns", ".operating", ".folds", "protocol.name", "protocol._target_")


def results_of(groups: Sequence[Group], models: Sequence[str] | None = None) -> list[Results]:
    """One table per task, so that all its rows were scored on the same snapshots."""
    by_task: dict[str, list[Group]] = {}
    for group in groups:
        job = group.jobs[0]
        tasks = sorted({job.task for job in group.jobs})  # Each seed may answer other snapshots.
        key = digest([tasks, _task_settings(job), job.record.get("remark") or ""])
        by_task.setdefault(key, []).append(group)
    titles = [_title(own[0].jobs[0]) for own in by_task.values()]
    differences = labels([_task_settings(own[0].jobs[0]) for own in by_task.values()])
    tables = []
    headings = list(zip(titles, differences, strict=True))
    for own, (title, difference) in zip(by_task.values(), headings, strict=True):
        if difference or headings.count((title, difference)) > 1:
            title += f" ({difference or own[0].label})"
        jobs = [job for group in own for job in group.jobs]
        scored = dict.fromkeys(model for job in jobs for model in job.scores)
        order = models or sorted(scored, key=lambda m: BASELINES.index(m) if m in BASELINES else -1)
        rows = [row for model in order if model in scored for row in _rows(model, own, scored)]
        first = jobs[0]
        tables.append(
            Results(
                title,
                rows,
                first.record.get("groups", {}),
                _notes(jobs, rows),
                _cost_note(first.record.get("cost")),
                first.protocol,
                bool(first.record.get("simulated")),
                unranked=BY_STAGE if _stages_differ(jobs) else (),
            )
        )
    return tables


def short_name(model: str) -> str:
    """Name a model as a paper would. Users' names stay as they are.

    >>> short_name("mlp (optimistic)"), short_name("my_net")
    ('ANN (optimistic)', 'my_net')
    """
    return re.sub(r"^\S+", lambda word: wording.NAMES.get(word[0], word[0]), model)


def _task_settings(job: Job) -> dict[str, object]:
    """The settings that make the task, beyond those that ``job.task`` covers.

    The same lives may be read from another place or for other columns, and ``protocol=auto`` is
    the same as the protocol that it picks. Training on another label is another task, since its
    errors, those of validation included, do not compare with errors in the life fraction.
    """
    target = job.settings.get("method.target")
    other_label = {"target": target} if target in ("onset", "capped") else {}
    return other_label | {
        key: value
        for key, value in job.settings.items()
        if key.startswith(TASK_KEYS) and not key.endswith(SAME_TASK_KEYS) and value is not None
    }


def _rows(model: str, groups: Sequence[Group], all_models: dict[str, None]) -> Iterator[Row]:
    """A row for each of a model's settings, and one that stands for them all."""
    # Every job repeats the baselines, and a leaderboard the methods that a setting does not touch.
    distinct: dict[object, Group] = {}
    for group in groups:
        if scores := [job.scores[model] for job in group.jobs if model in job.scores]:
            repeats = model in BASELINES or "only" in group.jobs[0].config
            distinct.setdefault(frozenset(map(repr, scores)) if repeats else id(group), group)
    groups, several = list(distinct.values()), len(distinct) > 1
    # A user's own "GRU" may stand beside our "gru".
    name = model if short_name(model) in all_models else short_name(model)
    if any(model in job.outside for group in groups for job in group.jobs):
        name += OUTSIDE_MARK
    rows = [
        Row(
            f"{name} ({group.label})" if several else name,
            model,
            [job.scores[model] for job in group.jobs if model in job.scores],
            group.label,
            group.jobs[0].fingerprint,
            optimistic=model.endswith(OPTIMISTIC),
            one_of_several=several,
        )
        for group in groups
    ]
    yield from rows
    if several and not rows[0].optimistic and (chosen := chosen_row(name, rows, groups)):
        yield chosen


def _stages_differ(jobs: Sequence[Job]) -> bool:
    """A job finds the stages of life in its own features, so jobs may disagree about them."""
    return len({job.stages for job in jobs}) > 1


def _title(job: Job) -> str:
    def data_name(section: str) -> str:
        name = str(job.config.get(f"{section}.name") or job.config.get(f"{section}._target_", ""))
        file = Path(str(job.config.get(f"{section}.root") or "")).stem
        return wording.NAMES.get(name) or file or name.rpartition(".")[2]

    data = ", tested on ".join(filter(None, map(data_name, ("data", "test_data"))))
    return f"{data}. {wording.protocol(job.protocol, job.record.get('folds'))}".strip(". ")


def _cost_note(cost: dict[str, Any] | None) -> str:
    if not cost:
        return ""
    seconds, share = cost["notice_s"], cost["notice"]
    notice = f"{100 * share:g}% of the median life" if seconds is None else f"{seconds:g} s"
    return (
        f"A failure costs {cost['failure']:g} planned replacements, and a replacement needs "
        f"{notice} as notice."
    )


def _notes(jobs: Sequence[Job], rows: Sequence[Row]) -> list[str]:
    first = jobs[0]
    chosen = [row for row in rows if row.chosen_by_validation]
    by_sweeper = any(job.record.get("sweeper") for job in jobs)
    applies = {
        first.record.get("remark"): first.record.get("remark"),
        wording.SIMULATED: first.record.get("simulated"),
        wording.OPTIMISTIC: first.protocol == "paper",
        wording.OFFICIAL: first.protocol == "challenge",
        wording.PARTIAL: any(job.is_partial for job in jobs),
        wording.FILLED: any(row.get("note") for job in jobs for row in job.metrics),
        wording.OUTSIDE: any(job.outside for job in jobs),
        wording.OTHER_STAGES: _stages_differ(jobs),
        wording.SEVERAL_SETTINGS: any(row.one_of_several for row in rows),
        wording.CHOSEN: chosen and not by_sweeper,
        wording.WINNER: chosen and by_sweeper,
        wording.OPTIMISTIC_WINNER: any(row.optimistic for row in chosen),
    }
    absent = {model: why for job in jobs for model, why in job.absent.items()}
    notes = [str(text) for text, holds in applies.items() if holds]
    return notes + [f"Not run: {short_name(model)} ({why})." for model, why in absent.items()]
