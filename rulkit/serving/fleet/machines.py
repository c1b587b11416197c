"""One fault is heard by all bearings of its machine."""

from collections.abc import Sequence

from rulkit.core.prediction import ACTIONS
from rulkit.serving.fleet.statuses import sentences
from rulkit.serving.fleet.summary import BearingSummary

_REPLACE = ("plan replacement", "replace now")


def by_machine(bearings: Sequence[BearingSummary]) -> dict[str, list[BearingSummary]]:
    """Group bearings in their order. Those without a machine are under the empty name."""
    machines: dict[str, list[BearingSummary]] = {}
    for summary in bearings:
        machines.setdefault(summary.machine or "", []).append(summary)
    return machines


def mark_likely_source(bearings: Sequence[BearingSummary]) -> None:
    """Give a machine's order to replace to the bearing whose vibration has risen most.

    The others keep their status, but are to be inspected. One that shows a fault of another part
    keeps its order, and so does one whose alarm does not come from a rise in vibration.
    """
    risen = [s for s in bearings if s.status in ("alarm", "watch") and (s.damage or 0) > 1]
    if len(risen) < 2:
        return
    source = max(risen, key=lambda s: (s.status == "alarm", s.damage))
    for summary in risen:
        has_own_fault = source.fault and summary.fault not in (None, source.fault)
        if summary is source or has_own_fault or summary.failed:
            continue
        summary.likely_source = source.likely_source = source.bearing
        summary.reason = sentences(
            summary.reason, f"The likely source is {source.bearing}, which has risen more"
        )
        if summary.action in _REPLACE and source.action in _REPLACE:
            source.action, summary.action = (
                max(source.action, summary.action, key=ACTIONS.index),
                "inspect",
            )
            summary.rul_s = summary.rul_low_s = summary.rul_high_s = None
