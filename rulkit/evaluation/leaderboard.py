"""Many methods, each on its own features, scored on the same folds and snapshots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import mode

import torch

from rulkit.core import Method
from rulkit.core.method import Tables
from rulkit.errors import InputError
from rulkit.evaluation import BASELINES
from rulkit.evaluation.challenge import score_last
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.metrics import score
from rulkit.evaluation.pricing import price
from rulkit.evaluation.protocols import automatic
from rulkit.evaluation.results import FALLBACK, Evaluation, Outcome
from rulkit.methods import Clock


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
    if name in BASELINES:
        raise InputError(f"{name}: every table has this row; choose another name")
    clocks = board.of("clock")
    try:
        result = evaluate()
        *_, label = result.seconds
        board.outcomes[-len(clocks) :] = on_equal_terms(name, result.of(label), clocks) + clocks
        board.seconds[name] = result.seconds[label]
    except InputError as error:
        board.absent[name] = str(error)


def on_equal_terms(name: str, own: Sequence[Outcome], clocks: Sequence[Outcome]) -> list[Outcome]:
    """Score a method on all the snapshots that the clock is scored on, against the same truth."""
    timed = any(map(_gives_time_left, own))
    if not timed and all(o.prediction.alarm is None or not o.table.bearing.failed for o in own):
        cause = mode(note for outcome in own for note in outcome.notes)
        raise InputError(f"it gives no time left ({cause})" if cause else "it gives no time left")
    rescored = []
    for outcome, clock in zip(own, clocks, strict=True):
        ours = outcome.table
        theirs = clock.table
        if ours.bearing.name != theirs.bearing.name or not torch.equal(ours.age_s, theirs.age_s):
            raise InputError(f"its snapshots of {theirs.bearing.name} are not the others'")
        outcome = replace(outcome, model=name, stages=clock.stages, scored_rows=clock.scored_rows)
        _rescore(outcome, clock, timed)
        rescored.append(outcome)
    return rescored


def _gives_time_left(outcome: Outcome) -> bool:
    """The challenge has already put the clock's answer into a last row that had none."""
    return bool(outcome.prediction.rul_s.isfinite().sum() > (FALLBACK in outcome.notes[-1]))


def _rescore(outcome: Outcome, clock: Outcome, timed: bool) -> None:
    table = clock.table
    where = clock.scored_rows
    if clock.life_s and not table.bearing.failed:  # A truncated run of the challenge.
        if not outcome.metrics:
            score_last(outcome, clock)
    elif timed and table.bearing.failed:
        gaps = outcome.fill_from(clock)
        outcome.metrics = score(table, outcome.prediction, where, clock.stages) | {
            "answered": int((where & ~gaps).sum()) / len(gaps),
            "note": FALLBACK if (where & gaps).any() else "",
        }
    # A rule that only warns is not lent the clock's time left: those cells stay empty.
    elif table.bearing.failed or outcome.prediction.alarm is not None:
        outcome.metrics = score(table, outcome.prediction, where, clock.stages)
        outcome.metrics.pop("answered", None)
