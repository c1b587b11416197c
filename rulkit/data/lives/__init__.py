"""What users record of their bearings: when each life began and ended, and whether it failed."""

from rulkit.data.lives.entry import Entry, check_outcomes, column_list, warn_if_unsaid
from rulkit.data.lives.runs import is_runs_file, read_runs
from rulkit.data.lives.split import Life, lives

__all__ = [
    "Entry",
    "Life",
    "check_outcomes",
    "column_list",
    "is_runs_file",
    "lives",
    "read_runs",
    "warn_if_unsaid",
]
