"""Keeping missing columns and cells away from the methods that cannot take them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rulkit.core import STATUSES, FeatureTable, Method, Prediction, State
from rulkit.errors import InputError

ALARM = "gaps.alarm"


def shared_columns(tables: Sequence[FeatureTable]) -> tuple[str, ...]:
    """The columns in which every one of these tables has a value."""
    shared = tables[0].names
    for table in tables:
        empty = table.values.isnan().all(0).tolist()
        filled = {name for name, blank in zip(table.names, empty, strict=True) if not blank}
        shared = tuple(name for name in shared if name in filled)
    return shared


def narrowed(table: FeatureTable, names: tuple[str, ...]) -> FeatureTable:
    """Cut a table down to these columns. With none named, it keeps all."""
    if not names or table.names == names:
        return table
    return replace(table, names=names, values=table.columns(names))


def without_gaps(table: FeatureTable, names: tuple[str, ...]) -> FeatureTable:
    """Cut a training table down to these columns, and the rows that have them all."""
    table = narrowed(table, names)
    whole = table.values.isfinite().all(1)
    if not names or not whole.any():
        raise InputError(
            f"{table.bearing.name} cannot be trained on: the training bearings need features in "
            "common, and each needs a row in which all of those have a value"
        )
    return table if whole.all() else replace(table[whole], life_s=table.end_s)


def no_answer(rows: FeatureTable) -> Prediction:
    """Return a prediction that answers none of these rows."""
    blank = torch.full_like(rows.age_s, torch.nan)
    return Prediction(blank, blank)


def step_over_gaps(
    step: Callable[..., tuple[Prediction, State]], fit: Method, state: State, rows: FeatureTable
) -> tuple[Prediction, State]:
    """Step through the whole rows. The others get no answer, but keep an alarm that is on."""
    state = dict(state)
    earlier = state.pop(ALARM, None)
    whole = rows.values.isfinite().all(1)
    if whole.all():
        prediction, state = step(fit, state, rows)
    elif whole.any():
        answered, state = step(fit, state, rows[whole])
        prediction = _spread(answered, whole, earlier)
    else:
        alarm = None if earlier is None else earlier.expand(len(rows))
        prediction = replace(no_answer(rows), alarm=alarm)
    if prediction.alarm is not None and len(rows):
        state = state | {ALARM: prediction.alarm[-1].clone()}
    return prediction, state


def _spread(prediction: Prediction, whole: Tensor, earlier_alarm: Tensor | None) -> Prediction:
    """Give a prediction of the ``whole`` rows a place for every row. Flags hold through a gap."""
    latest = whole.cumsum(0) - 1
    spread: dict[str, Any] = {}
    for name, values in vars(prediction).items():
        if name == "reason" and values is not None:
            answers = iter(values)
            spread[name] = [next(answers) if kept else "" for kept in whole.tolist()]
        elif values is not None:
            held = values[..., latest.clamp(min=0)]
            if held.dtype == torch.bool:
                before = earlier_alarm if name == "alarm" and earlier_alarm is not None else False
                spread[name] = torch.where(latest < 0, before, held)
            else:
                blank = STATUSES.index("no data") if name == "status" else -1
                spread[name] = held.where(whole, torch.nan if held.is_floating_point() else blank)
    return Prediction(**spread)
