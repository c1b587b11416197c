"""From format 2 to format 3."""

from rulkit.serving.migrations.format1 import Node, Tensors

OLD_ALARM_AT = 1.55


def _forecast(node: Node, tensors: Tensors) -> None:
    """The old default of ``alarm_at`` is now a watch. A value that the user chose is kept."""
    node["fitted"].pop("signed", None)
    if node["settings"].get("alarm_at") == OLD_ALARM_AT:
        del node["settings"]["alarm_at"]


def _intake(node: Node, tensors: Tensors) -> None:
    node["class"] = "InputForm"


CHANGES = {"Forecast": _forecast, "Intake": _intake}
"""By saved class."""
