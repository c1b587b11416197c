"""Which of a sweep's jobs repeat one experiment, and what to call it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rulkit.report.overrides import spelt
from rulkit.report.sweep.jobs import Job, digest


@dataclass(frozen=True)
class Group:
    """Jobs with the same settings, data and code."""

    label: str
    jobs: list[Job]
    """One per seed. Of two with the same seed, the newer counts."""
    shares_settings: bool
    """Whether another group has the same settings, but other data or code."""


def grouped(jobs: Sequence[Job]) -> list[Group]:
    """Sort jobs into groups, in the order of their labels."""
    by_settings: dict[str, dict[tuple[str, str], dict[str, Job]]] = {}
    settings = {}
    for job in sorted(jobs, key=lambda job: job.finished_at):
        key = digest(job.settings)
        settings[key] = job.settings
        versions = by_settings.setdefault(key, {})
        versions.setdefault((job.fingerprint, job.code), {})[job.seed] = job
    groups = []
    for versions, label in zip(by_settings.values(), labels(list(settings.values())), strict=True):
        for (data, code), by_seed in versions.items():
            words = [label]
            if any(other != data for other, _ in versions):
                words.append(f"data#{data[:8]}")
            if any(other != code for _, other in versions):
                words.append(f"code#{code[:8]}")
            own = [by_seed[seed] for seed in sorted(by_seed, key=_natural)]
            groups.append(Group(" ".join(words).strip() or "base", own, len(versions) > 1))
    return sorted(groups, key=lambda group: _natural(group.label))


def _natural(label: str) -> list[Any]:
    """Sort k=5 before k=10."""
    parts = re.split(r"(\d+\.?\d*)", label)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _as_overrides(settings: dict[str, Any]) -> dict[str, str]:
    """Put a section's class under the section's own name, as one chooses it on the command line.

    >>> _as_overrides({"model._target_": "rulkit.models.SVRGrid", "data.name": "xjtu", "trials": 3})
    {'model': 'svr', 'data': 'xjtu', 'trials': '3'}
    """
    overrides = {}
    for key, value in settings.items():
        section, _, last = key.rpartition(".")
        if last == "_target_":
            kind = str(value).rpartition(".")[2].removesuffix("Grid")
            value = re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        overrides[section if section and last in ("_target_", "name") else key] = spelt(value)
    return overrides


def labels(settings: Sequence[dict[str, Any]]) -> list[str]:
    """Name each by those of its settings that differ in another with the same class of section.

    >>> labels([{"model": "elm", "model.C": "1"}, {"model": "svr", "model.C": "2"}])
    ['model=elm', 'model=svr']
    """
    experiments = list(map(_as_overrides, settings))
    keys = dict.fromkeys(key for own in experiments for key in own)
    words: list[list[str]] = [[] for _ in experiments]
    shown = []
    for key in sorted(keys, key=lambda key: key.count(".")):
        values = [own.get(key) for own in experiments]
        # A key such as method.trials, which merely follows trials, is not named again.
        if (column := (key.rpartition(".")[2], values)) in shown or len(set(values)) == 1:
            continue
        shown.append(column)
        section = max((k for k in keys if key.startswith(f"{k}.")), key=len, default="")
        for own, label in zip(experiments, words, strict=True):
            peers = (other for other in experiments if other.get(section) == own.get(section))
            if key in own and any(other.get(key) != own[key] for other in peers):
                label.append(f"{key}={own[key]}")
    return list(map(" ".join, words))
