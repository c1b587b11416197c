"""A job's bearings: opened once, and extracted for each method's features."""

import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from rulkit.core import FeatureTable, Method, Run, Source
from rulkit.core.method import Tables
from rulkit.core.source import open_checked
from rulkit.errors import InputError
from rulkit.evaluation.answering import snapshot_lengths
from rulkit.evaluation.protocols import recorded_as
from rulkit.evaluation.results import Evaluation
from rulkit.extraction import Features, cut_at_20g, extract
from rulkit.train import building

log = logging.getLogger(__name__)

Runs = Sequence[Run | FeatureTable]


class Data:
    """The runs that a job's config names, and its protocol."""

    def __init__(self, config: building.Config, device: torch.device, cache_dir: Path) -> None:
        self.config = config
        self.device = device
        self.cache_dir = cache_dir
        self.protocol = building.built("protocol", {**config["protocol"], "_partial_": True})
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

    def tables(self, features: Features) -> tuple[list[FeatureTable], list[FeatureTable]]:
        """Extract these features, or take them from the cache.

        The second list has the bearings of ``test_data`` or of the challenge, which never train.
        """
        tables = self._extracted("data", self.runs, features)
        test = self.test if self.truth else [_like_training(tables, run) for run in self.test]
        tested = self._extracted("test_data", test, features)
        lengths = snapshot_lengths(tables + tested)
        if lengths and lengths[-1] > 1.1 * lengths[0]:
            log.warning("Snapshots have %s samples, which shifts the features", lengths)
        return tables, tested

    def evaluate(self, methods: Sequence[Method], tables: Tables, test: Tables) -> Evaluation:
        """Run the protocol."""
        arguments = self.truth | ({"test": test} if test else {})
        # A leaderboard saves no model, so it needs no fit to all bearings.
        if "methods" in self.config and building.takes(self.protocol, "refit"):
            arguments["refit"] = False
        if not isinstance(result := self.protocol(methods, tables, **arguments), Evaluation):
            raise InputError("protocol: must return an Evaluation, as engine.evaluate does")
        return result

    def _extracted(self, key: str, runs: Runs, features: Features) -> list[FeatureTable]:
        # The trend features get their diagnosis too, so that predict finds them in the cache.
        inspect = getattr(features, "name", "") == "trend"
        # Zone D raises any method's alarm when it is served, so it must when it is scored.
        inspect |= any(run.bearing.machine_group and run.bearing.mounting for run in runs)
        tables = extract(runs, features, self.device, self.cache_dir, inspect) if runs else []
        _check_alike([table for table in tables if table.signal is not None])
        if self.config.get(key, {}).get("end_of_life") == "20g":
            return [cut_at_20g(table) for table in tables]
        return tables


def _opened(source: Source) -> Runs:
    if not (names := source.names()):
        raise InputError(f"{type(source).__name__} has no bearings")
    if hasattr(source, "check_outcomes"):
        source.check_outcomes()
    return [open_checked(source, name) for name in names]


def _like_training(training: Sequence[FeatureTable], run: Run | FeatureTable) -> Run | FeatureTable:
    """Give another rig's run the training runs' channels and units.

    If the features depend on a snapshot's length, its snapshots are also cut to theirs.
    """
    if isinstance(run, FeatureTable):
        return run
    first = training[0]
    run = run.matched(first.channels, "the training data", first.bearing.name)
    if not (lengths := snapshot_lengths(training)):
        return run
    longest = lengths[-1]
    return run.converted(lambda samples: samples[:, :longest].copy(), f":{longest}")


def _check_alike(tables: Sequence[FeatureTable]) -> None:
    """Require one sample rate and one number of channels. A rate from times is not exact."""
    for first, other in pairwise(tables):
        rates = first.bearing.sample_rate or 0, other.bearing.sample_rate or 0
        other_rate = all(rates) and not math.isclose(*rates, rel_tol=0.01)
        if other_rate or len(first.channel_labels) != len(other.channel_labels):
            raise InputError(
                f"{first.bearing.name} has {recorded_as(first)}, but {other.bearing.name} has "
                f"{recorded_as(other)}; train a model for each kind, picking with data.bearings"
            )
