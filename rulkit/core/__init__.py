"""The types that every layer shares, and the contract of a method."""

from rulkit.core.bearing import Bearing, Limit
from rulkit.core.channels import Channel
from rulkit.core.method import Method, Search, State, clone
from rulkit.core.prediction import ACTIONS, STATUSES, Prediction, rul_from_fraction
from rulkit.core.run import Reader, Run, Skipped, Snapshot
from rulkit.core.source import Source
from rulkit.core.table import SPEED, FeatureTable

__all__ = [
    "ACTIONS",
    "SPEED",
    "STATUSES",
    "Bearing",
    "Channel",
    "FeatureTable",
    "Limit",
    "Method",
    "Prediction",
    "Reader",
    "Run",
    "Search",
    "Skipped",
    "Snapshot",
    "Source",
    "State",
    "clone",
    "rul_from_fraction",
]
