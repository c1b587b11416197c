"""Many methods, each on its own features, scored on the same folds and snapshots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from rulkit.core import FeatureTable, Method, Prediction
from rulkit.core.method import Tables
from rulkit.errors import InputError
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.metrics import score
from rulkit.evaluation.pricing import price
from rulkit.evaluation.protocols import automatic
from rulkit.evaluation.results import FALLBACK, Evaluation, Outcome
from rulkit.evaluation.screening import merged
from rulkit.methods import Clock

RESERVED = ("clock", "fixed_age", "run_to_failure")
"""The rows that every table has."""


def leaderboard(
    methods: Mapping[str, Method | tuple[Method, Tables]],
    tables: Tables,
    protocol: Callable[..., Evaluation] | None = None,
    costs: Costs | None = None,
) -> Evaluation:
    """Evaluate methods by name. One that needs other features comes with its own tables."""
    protocol = protocol or partial(automatic, refit=False)
    board = started(protocol([Clock()], tables))
    for name, entry in methods.items():
        method, own = entry if isinstance(entry, tuple) else (entry, tables)
        enter(board, name, partial(protocol, [method], own))
    price(board, tables, costs or Costs())
    return board


def started(clocks: Evaluation) -> Evaluation:
    """An empty leaderboard, from the protocol's result for the clock."""
    return replace(clocks, outcomes=clocks.of("clock"), final={}, final_tables=[], seconds={})


def enter(board: Evaluation, name: str, evaluate: Callable[[], Evaluation]) -> None:
    """Add the last method of an evaluation, or else the reason why it cannot run here."""
    check_name(name)
    clocks = board.of("clock")
    try:
        result = evaluate()
        *_, (label, seconds) = result.seconds.items()
        own = on_equal_terms(name, result.of(label), clocks)
    except InputError as error:
        board.absent[name] = str(error)
    else:
        board.outcomes[-len(clocks) :] = [*own, *clocks]
        board.seconds[name] = seconds


def check_name(name: str) -> None:
    if name in RESERVED:
        raise InputError(f"{name}: every table has this row; choose another name")


def filled(prediction: Prediction, clock: Prediction) -> tuple[Prediction, Tensor]:
    """Put the clock's answer wherever there is none, and return those rows too.

    Passing over the hard snapshots then gains a method nothing that the clock does not have. The
    same goes for passing over the interval.
    """
    gaps = prediction.life_fraction.isnan() | prediction.rul_s.isnan()
    theirs = {"life_fraction": gaps, "rul_s": gaps, "trials": gaps}
    if prediction.rul_low_s is not None and prediction.rul_high_s is not None:
        no_interval = gaps | (prediction.rul_low_s + prediction.rul_high_s).isnan()
        theirs |= {"rul_low_s": no_interval, "rul_high_s": no_interval}
    stand_ins = vars(clock) | {"trials": clock.life_fraction}
    changed: dict[str, Any] = {
        name: torch.where(rows, stand_ins[name], values)
        for name, rows in theirs.items()
        if (values := getattr(prediction, name)) is not None
    }
    return replace(prediction, **changed), gaps


def on_equal_terms(
    name: str, own: Sequence[Outcome], clocks: Sequence[Outcome], where: Sequence[Tensor] = ()
) -> list[Outcome]:
    """Score a method on all the snapshots that the clock is scored on, against the same truth."""
    for outcome, clock in zip(own, clocks, strict=True):
        if not _same_snapshots(outcome.table, clock.table):
            raise InputError(f"its snapshots of {clock.table.bearing.name} are not the others'")
    timed = any(_answers(outcome) for outcome in own)
    warns = any(o.prediction.alarm is not None and o.table.bearing.failed for o in own)
    if not timed and not warns:
        notes = Counter(note for outcome in own for note in outcome.notes if note != FALLBACK)
        cause = notes.most_common(1)[0][0] if notes else ""
        raise InputError(f"it gives no time left ({cause})" if cause else "it gives no time left")
    rescored = []
    for outcome, clock, rows in zip_longest(own, clocks, where):
        outcome = replace(outcome, model=name, stages=clock.stages, scored_rows=rows)
        if clock.table.bearing.failed:
            _rescore(outcome, clock, timed, rows)
        elif clock.life_s is None and outcome.prediction.alarm is not None:
            outcome.metrics = score(clock.table, outcome.prediction, stages=clock.stages)
        rescored.append(outcome)
    return rescored


def _same_snapshots(ours: FeatureTable, theirs: FeatureTable) -> bool:
    return ours.bearing.name == theirs.bearing.name and torch.equal(ours.age_s, theirs.age_s)


def _answers(outcome: Outcome) -> bool:
    answered = outcome.prediction.rul_s.isfinite().tolist()
    return any(on and note != FALLBACK for on, note in zip(answered, outcome.notes, strict=True))


def _rescore(outcome: Outcome, clock: Outcome, timed: bool, where: Tensor | None) -> None:
    """A rule that only warns is not lent the clock's time left: those cells stay empty."""
    if not timed:
        outcome.metrics = score(clock.table, outcome.prediction, where, clock.stages)
        outcome.metrics["answered"] = torch.nan
        return
    outcome.prediction, gaps = filled(outcome.prediction, clock.prediction)
    outcome.notes = merged(outcome.notes, [FALLBACK if gap else "" for gap in gaps.tolist()])
    counted = torch.ones_like(gaps) if where is None else where
    outcome.metrics = score(clock.table, outcome.prediction, where, clock.stages) | {
        "answered": int((counted & ~gaps).sum()) / len(gaps),
        "note": FALLBACK if (counted & gaps).any() else "",
    }
