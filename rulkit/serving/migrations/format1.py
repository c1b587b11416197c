"""From format 1, that of release 0.1, to format 2."""

import hashlib
from dataclasses import replace
from typing import Any

from torch import Tensor

Node = dict[str, Any]
Tensors = dict[str, Tensor]


def _model(node: Node, tensors: Tensors) -> None:
    settings = node["settings"]
    if settings["features"]["settings"]["name"] == "trend":
        settings["lengths"] = []
    if settings["channels"] is None:
        settings["columns"] = settings["levels"]["settings"]["names"]
    # The old first age depends on the second row. Other methods keep it so that their answers stay
    # the same, but the forecaster's answers have changed anyway.
    settings["ages_from_first_gap"] = settings["method"]["class"] != "Forecast"


def with_first_gap(table: Any) -> Any:
    """Give a life that has times but no start the ages on which that release trained: its first
    age was the gap to the second row, where today's is one second.
    """
    if table.time_s is None or len(table.age_s) < 2:
        return table
    first, second = table.age_s[:2].tolist()
    gap = float(table.time_s[1] - table.time_s[0])
    has_no_start = first == 1 and abs(second - first - gap) < 1e-3
    return replace(table, age_s=table.age_s + (gap - 1)) if has_no_start else table


def _forecast(node: Node, tensors: Tensors) -> None:
    """Keep the prior and the reading. The alarm and the damaged stage become the builtin ones."""
    del node["settings"]["early_alarms"]
    fitted = node["fitted"]
    names = fitted["names"]["tuple"]
    parts = fitted["model"]["settings"]
    logged = tensors[fitted["floor"]["tensor"]].isfinite().tolist()
    del parts["index"]
    scores = parts["posterior"]["fitted"]["scores"]["tensor"]
    tensors[scores] = tensors[scores][5:]
    healthy = {"class": "HealthyStage", "settings": parts | {"tail": fitted["tail"]}, "fitted": {}}
    node["fitted"] = {
        "healthy": healthy,
        "logged": {"dict": dict(zip(names, logged, strict=True))},
    }


def _health_states(node: Node, tensors: Tensors) -> None:
    node["settings"]["beyond"] = "bias"


def identity(tensors: Tensors) -> str:
    """The digest by which that release's monitor states know their model."""
    numbers = [tensor.numpy().tobytes() for tensor in tensors.values()]
    return hashlib.sha256(b"".join(sorted(numbers))).hexdigest()


CHANGES = {"HealthStates": _health_states, "Model": _model, "Forecast": _forecast}
