"""The one way from rows to an answer, so that what is scored is what is served."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rulkit.core import FeatureTable, Method, Prediction, State
from rulkit.core.method import stepped
from rulkit.evaluation.gaps import narrowed, shared_columns, step_over_gaps
from rulkit.evaluation.results import Outcome
from rulkit.evaluation.screening import TrainingRange, channel_notes, merged, other_length
from rulkit.methods import inspection

SEEN = "screening.seen"
"""The key in a state of the counts that ``TrainingRange.step`` keeps."""


class Screen(NamedTuple):
    """What the training bearings were like. The default lets everything pass."""

    columns: tuple[str, ...] = ()
    """The columns that all training tables had."""
    lengths: Sequence[int] = ()
    """Their snapshots' numbers of samples, if the features depend on that."""
    levels: TrainingRange | None = None

    @classmethod
    def of(cls, tables: Sequence[FeatureTable]) -> Self:
        if not tables:
            return cls()
        columns = shared_columns(tables)
        return cls(columns, snapshot_lengths(tables), TrainingRange.of(tables, columns))


def snapshot_lengths(tables: Sequence[FeatureTable]) -> list[int]:
    """The numbers of samples in these tables' snapshots, where their features depend on that."""
    return sorted({int(t.signal["length"][0, 0]) for t in tables if t.signal and not t.any_length})


@torch.no_grad()
def answer(
    fit: Method,
    screen: Screen,
    state: State,
    rows: FeatureTable,
    step: Callable[..., tuple[Prediction, State]] = stepped,
) -> tuple[Outcome, State]:
    """Predict a bearing's next rows. Estimates far outside the training range are withheld.

    ``step`` calls the fit. Protocols pass one that also guards against looking ahead.
    """
    state = dict(state)
    screen = screen if fit.reads_features else Screen()
    seen = state.pop(SEEN, None)
    inspected = {key: state.pop(key) for key in list(state) if key.startswith(inspection.PREFIX)}
    if fit.takes_missing:
        prediction, state = step(fit, state, rows.blind())
    else:
        prediction, state = step_over_gaps(step, fit, state, narrowed(rows.blind(), screen.columns))
    notes = [channel_notes(rows)]
    if screen.levels is not None and fit.reads_levels:
        outside, remarks, seen = screen.levels.step(seen, rows, _exempt_rows(fit, prediction, rows))
        prediction = prediction.withheld(outside)
        state = state | {SEEN: seen}
        notes.append(remarks)
    if screen.lengths and rows.signal is not None:
        odd, remarks = other_length(rows.signal["length"][:, 0], screen.lengths)
        prediction = prediction.withheld(odd)
        notes.append(remarks)
    prediction, inspected = inspection.step(inspected, rows, prediction)
    return Outcome(fit.label, fit, rows, prediction, merged(*notes)), state | inspected


def _exempt_rows(fit: Method, prediction: Prediction, table: FeatureTable) -> Tensor:
    """Mark the rows whose answer does not rest on their level being like a training bearing's."""
    stopped = prediction.or_nan("running") == 0
    if fit.self_referenced and prediction.alarm is not None:
        # A trend's level goes with the speed and load, which need not start as in training.
        return stopped | prediction.alarm | (bool(table.operating) and table.signal is None)
    return stopped
