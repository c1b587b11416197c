"""The condition of every bearing of a plant, and the store that remembers it from day to day.

``survey`` reads an export (``export``), merges it into the store (``positions``, ``readings``,
``store``), steps the model through the new rows (``judging``, ``history``), sums up each bearing
(``summary``), and compares that with the last run (``news``).
"""

from rulkit.serving.fleet.events import Event
from rulkit.serving.fleet.history import History
from rulkit.serving.fleet.store import open_store
from rulkit.serving.fleet.summary import URGENCY, BearingSummary
from rulkit.serving.fleet.survey import Fleet, survey

__all__ = ["URGENCY", "BearingSummary", "Event", "Fleet", "History", "open_store", "survey"]
