"""One fault is heard by all bearings of its machine."""

from collections.abc import Sequence

from rulkit.core import ACTIONS
from rulkit.serving.fleet.summary import BearingSummary

BACK_TO_NORMAL = 1.3
"""Below this multiple of its baseline, a bearing whose alarm still holds has calmed down."""
_REPLACE = ("plan replacement", "replace now")


def mark_likely_source(bearings: Sequence[BearingSummary]) -> None:
    """Give one machine's order to replace to the bearing whose vibration has risen most.

    The others keep their status, but are to be inspected. One keeps its order if that is more
    urgent, if it shows a fault of another part, or if its alarm does not come from vibration.
    """
    _allow_for_work(bearings)
    risen = [s for s in bearings if s.action in ("inspect", *_REPLACE) and (s.damage or 0) > 1]
    risen.sort(key=lambda s: (s.status == "alarm", s.damage))
    for summary in risen[:-1]:
        source = risen[-1]
        if summary.failed or (source.fault and summary.fault not in (None, source.fault)):
            continue
        summary.likely_source = source.likely_source = source.bearing
        summary.remark(f"The likely source is {source.bearing}, which has risen more")
        if ACTIONS.index(summary.action) <= ACTIONS.index(source.action):
            summary.withhold_order("inspect")


def _allow_for_work(bearings: Sequence[BearingSummary]) -> None:
    """Once the source is repaired or replaced, only a newer, loud reading may blame a neighbour."""
    work = max(map(_last_work, bearings))
    for summary in bearings:
        if summary.action in _REPLACE and _last_work(summary) < work:
            has_calmed = (summary.damage or BACK_TO_NORMAL) < BACK_TO_NORMAL
            evidence = summary.since if has_calmed else summary.last_seen
            if evidence and summary.lives[-1].position.key_of(evidence) <= work:
                why = "Another bearing of its machine has been repaired or replaced"
                summary.withhold_order("inspect", why)


def _last_work(summary: BearingSummary) -> float:
    """Return the key at which it was last repaired or replaced, or 0."""
    keys = [event.key for event in summary.events if event.event == "repaired"]
    return max(
        [0, *keys, *(life.last_key for life in summary.lives if life is not summary.current)]
    )
