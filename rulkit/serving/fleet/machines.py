"""One fault is heard by all bearings of its machine."""

from collections.abc import Sequence

from rulkit.core.prediction import ACTIONS
from rulkit.serving.fleet.statuses import sentences
from rulkit.serving.fleet.summary import BearingSummary

BACK_TO_NORMAL = 1.3
"""Below this multiple of its baseline, a bearing whose alarm still holds has calmed down."""
_REPLACE = ("plan replacement", "replace now")


def mark_likely_source(bearings: Sequence[BearingSummary]) -> None:
    """Give a machine's order to replace to the bearing whose vibration has risen most.

    The others keep their status, but are to be inspected. One that shows a fault of another part
    keeps its order, and so does one whose alarm does not come from a rise in vibration.
    """
    _allow_for_work(bearings)
    risen = [s for s in bearings if s.action in ("inspect", *_REPLACE) and (s.damage or 0) > 1]
    if not risen:
        return
    source = max(risen, key=lambda s: (s.status == "alarm", s.damage))
    for summary in risen:
        has_own_fault = source.fault and summary.fault not in (None, source.fault)
        if summary is source or has_own_fault or summary.failed:
            continue
        summary.likely_source = source.likely_source = source.bearing
        why = f"The likely source is {source.bearing}, which has risen more"
        summary.reason = sentences(summary.reason, why)
        if summary.action in _REPLACE and source.action in _REPLACE:
            source.action = max(source.action, summary.action, key=ACTIONS.index)
            summary.withhold_order("inspect")


def _allow_for_work(bearings: Sequence[BearingSummary]) -> None:
    """Once the source is repaired or replaced, only a newer, loud reading may blame a neighbour."""
    work = max(summary.last_work_s for summary in bearings)
    for summary in bearings:
        history = summary.current
        if history and summary.action in _REPLACE and summary.last_work_s < work:
            has_calmed = (summary.damage or BACK_TO_NORMAL) < BACK_TO_NORMAL
            if history.last_key <= work or (has_calmed and history.since_key() <= work):
                why = "Another bearing of its machine has been repaired or replaced"
                summary.reason = sentences(summary.reason, why)
                summary.withhold_order("inspect")
