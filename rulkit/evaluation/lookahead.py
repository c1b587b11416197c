"""The guard that keeps a scored prediction from seeing the future.

A whole run is predicted in one step, which shows the method every later row and the last age,
that is, the life. So the run is also cut short in a few places, and the answers are compared.
"""

import copy
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rulkit.core import FeatureTable, Method, Prediction, State
from rulkit.core.method import stepped
from rulkit.errors import InputError

log = logging.getLogger(__name__)

TOLERANCE = 1e-4
"""The relative difference that counts as none. It leaves room for float32 rounding."""
ROUNDING = 5e-2
"""In half precision, the size of a batch alone can change an answer by this much."""
FIRST_CUT = 2
"""This many rows show a method that takes its baseline from the first few."""


class LooksAhead(InputError):
    """A method's answer for a row depends on later rows."""


def guarded_step(original: Method, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
    """Predict a run from its start, as ``stepped`` does, but refuse a fit that looks ahead.

    A fit that answers at random cannot be compared with itself, so it is fed row by row.
    """
    # A fit may remember what it has been shown, so the cut runs go to a copy of their own.
    fit = copied(original)
    fit_for_cuts = copied(original)
    whole, state = stepped(fit, state, rows)
    for cut in _cuts(whole):
        try:
            early = stepped(fit_for_cuts, {}, rows[:cut])[0]
        except Exception:
            # A filter may need more rows than these. A cut in the second half must work.
            if cut >= len(rows) // 2:
                raise
            continue
        if not (output := changed_output(early, whole, slice(cut))):
            continue
        if changed_output(stepped(fit, {}, rows)[0], whole):
            log.warning("%s answers at random, so it is scored row by row", fit.label)
            return _row_by_row(copied(original), rows)
        is_large = changed_output(early, whole, slice(cut), ROUNDING)
        if is_large or _reads_later_rows(fit, whole, rows, cut):
            raise LooksAhead(
                f"{fit.label} looks ahead: its {output} for the first {cut} snapshots of "
                f"{rows.bearing.name} changes when the later ones are cut off. Each row's "
                "answer may use only that row and earlier ones, and not the number of rows"
            )
    return whole, state


def _reads_later_rows(fit: Method, whole: Prediction, rows: FeatureTable, cut: int) -> bool:
    """Tell a small look ahead from rounding, by a run of the same size with another future."""
    places = torch.arange(len(rows), device=rows.age_s.device)
    other = rows[places.masked_fill(places >= cut, 0)]
    other = replace(other, age_s=rows.age_s.where(places < cut, 2 * rows.age_s))
    answers = stepped(fit, {}, other)[0]
    early = {name: values[..., :cut] for name, values in _outputs(answers).items()}
    return changed_output(replace(answers, **early), whole, slice(cut)) is not None


def changed_output(
    found: Prediction, whole: Prediction, rows: slice = slice(None), tolerance: float = TOLERANCE
) -> str | None:
    """Name an output of ``found`` that is not as in these rows of ``whole``, if there is one."""
    theirs = _outputs(whole)
    for name, ours in _outputs(found).items():
        if name in theirs and not _close(ours, theirs[name][..., rows], tolerance):
            return name
    return None


def _close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    # A value near 0 is rounded like the larger ones from which it was worked out.
    scale = float(expected.nan_to_num(0, 0, 0).abs().mean())
    return torch.allclose(found, expected, tolerance, tolerance * scale, equal_nan=True)


def _cuts(whole: Prediction) -> list[int]:
    """Where to cut a run: after its first rows, answers and alarm, and its largest late change.

    A look ahead of a few rows shows only just before a cut, and only if the answer moves there.
    """
    rows = len(whole.rul_s)
    if rows < 2:
        return []
    answer_cut = int(whole.life_fraction.isnan().int().argmin()) + FIRST_CUT
    alarm_cut = rows // 4
    if whole.alarm is not None and whole.alarm.any():
        alarm_cut = int(whole.alarm.int().argmax()) + 1
    late = whole.life_fraction[rows // 2 - 1 : -1]
    changes = late.diff(prepend=late[:1]).abs().nan_to_num(0, 0)
    late_cut = rows // 2 + int(changes.argmax())
    return sorted({cut for cut in (FIRST_CUT, answer_cut, alarm_cut, late_cut) if 0 < cut < rows})


def _row_by_row(fit: Method, rows: FeatureTable) -> tuple[Prediction, State]:
    """Predict a run as a monitor would. An output counts only if every row gives it."""
    state: State = {}
    answers = []
    for row in range(len(rows)):
        prediction, state = stepped(fit, state, rows[row : row + 1])
        answers.append(_outputs(prediction))
    names = set.intersection(*map(set, answers))
    joined: dict[str, Any] = {n: torch.cat([own[n] for own in answers], -1) for n in names}
    return Prediction(**joined), state


def _outputs(prediction: Prediction) -> dict[str, Any]:
    return {name: v for name, v in vars(prediction).items() if isinstance(v, Tensor)}


class _Detaching(TorchFunctionMode):
    """PyTorch refuses to copy a tensor with a history, such as a loss that ``fit`` has kept."""

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if call is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return call(*args, **kwargs or {})


def copied(fit: Method) -> Method:
    """Return a deep copy of a fit. One that cannot be copied, as with an open file, is shared."""
    with suppress(Exception), _Detaching():
        return copy.deepcopy(fit)
    return fit
