"""A job's bearings: opened once, and extracted for each method's features."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rulkit.core import FeatureTable, Method, Run, Snapshot, Source
from rulkit.core.run import Reader
from rulkit.core.source import open_checked
from rulkit.errors import InputError
from rulkit.evaluation.results import Evaluation
from rulkit.extraction import Features, cut_at_20g, extract
from rulkit.train import building

log = logging.getLogger(__name__)

Runs = Sequence[Run | FeatureTable]


class Task(NamedTuple):
    """The bearings with one set of features."""

    tables: list[FeatureTable]
    tested: list[FeatureTable]
    """The bearings of ``test_data`` or of the challenge's test set, which never train."""
    evaluate: Callable[..., Evaluation]
    """The protocol, as a function of the methods alone."""


class Data:
    """The runs that a job's config names, and its protocol."""

    def __init__(self, config: building.Config, device: torch.device, cache_dir: Path) -> None:
        self.config, self.device, self.cache_dir = config, device, cache_dir
        self.protocol = building.protocol(config)
        self.source = building.source(config, str(cache_dir))
        self.test: Runs = []
        self.truth: dict[str, Any] = {}
        if building.takes(self.protocol, "true_rul_s"):
            if not hasattr(self.source, "challenge"):
                raise InputError("protocol=challenge needs data=pronostia")
            self.runs, self.test, self.truth["true_rul_s"] = self.source.challenge()
        else:
            if config.get("test_data"):
                self.test = _opened(building.source(config, str(cache_dir), "test_data"))
            self.runs = _opened(self.source)
        for runs in self.runs, self.test:
            rated = [run for run in runs if run.bearing.sample_rate]
            _check_alike([run.bearing.sample_rate or 0 for run in rated], rated, "sample rate")

    def task(self, features: Features) -> Task:
        """Extract these features, or take them from the cache."""
        tables, test = self._extracted("data", self.runs, features), self.test
        if not self.truth:
            test = [_like_training(tables, run, features) for run in test]
        tested = self._extracted("test_data", test, features)
        lengths = _lengths([*tables, *tested])
        if lengths and lengths[-1] > 1.1 * lengths[0] and not features.any_length:
            log.warning("Snapshots have %s samples, which shifts the features", lengths)

        def evaluate(methods: Sequence[Method], refit: bool = True) -> Evaluation:
            arguments = self.truth | ({"test": tested} if tested else {})
            if not refit and building.takes(self.protocol, "refit"):
                arguments["refit"] = False
            if not isinstance(result := self.protocol(methods, tables, **arguments), Evaluation):
                raise InputError("protocol: must return an Evaluation, as engine.evaluate does")
            return result

        return Task(tables, tested, evaluate)

    def _extracted(self, key: str, runs: Runs, features: Features) -> list[FeatureTable]:
        # The trend features get their diagnosis too, so that predict finds them in the cache.
        inspect = getattr(features, "name", "") == "trend"
        # Zone D raises any method's alarm when it is served, so it must when it is scored.
        inspect |= any(run.bearing.machine_group and run.bearing.mounting for run in runs)
        tables = extract(runs, features, self.device, self.cache_dir, inspect) if runs else []
        if signals := [table.signal for table in tables if table.signal is not None]:
            _check_alike([signal["std"].shape[1] for signal in signals], tables, "channel count")
        if self.config.get(key, {}).get("end_of_life") == "20g":
            return [cut_at_20g(table) for table in tables]
        return tables


def _opened(source: Source) -> Runs:
    if not (names := source.names()):
        raise InputError(f"{type(source).__name__} has no bearings")
    if hasattr(source, "check_outcomes"):
        source.check_outcomes()
    return [open_checked(source, name) for name in names]


def _lengths(tables: Sequence[FeatureTable]) -> list[int]:
    return sorted({int(t.signal["length"][0, 0]) for t in tables if t.signal is not None})


class _Shortened(Reader):
    """Reads the first ``samples`` of each of a run's snapshots."""

    def __init__(self, run: Run, samples: int) -> None:
        self.run, self.samples, self.__wrapped__ = run, samples, run.read

    def each(self, indices: Sequence[int]) -> list[Snapshot | InputError]:
        return [
            one._replace(samples=one.samples[:, : self.samples].copy())
            if isinstance(one, Snapshot)
            else one
            for one in self.run.each(indices)
        ]


def _like_training(
    training: Sequence[FeatureTable], run: Run | FeatureTable, features: Features
) -> Run | FeatureTable:
    """Give another rig's run the training runs' channels and units.

    If the features depend on a snapshot's length, its snapshots are also cut to theirs.
    """
    if isinstance(run, FeatureTable):
        return run
    first = training[0]
    run = run.matched(first.channels, "the training data", first.bearing.name)
    if features.any_length or not (lengths := _lengths(training)):
        return run
    return replace(run, origin=f"{run.origin} :{lengths[-1]}", read=_Shortened(run, lengths[-1]))


def _check_alike(values: Sequence[float], runs: Runs, what: str) -> None:
    for value, run in zip(values, runs, strict=True):
        if abs(value - values[0]) > 0.01 * value:  # A rate from a column of times is not exact.
            raise InputError(
                f"{run.bearing.name} has a {what} of {value}, but {runs[0].bearing.name} has "
                f"{values[0]}; train a model for each kind, picking with data.bearings"
            )
