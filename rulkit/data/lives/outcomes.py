"""Who failed, from the columns in which people say so."""

import re
from collections.abc import Collection
from functools import lru_cache

from rulkit.core.names import key

_YES_IF_FAILED = (
    r"((has|is|did|bearing|machine)_)?(fail(ed|ure)?|broken?|breakdown|ausgefallen|ausfall|defekt)"
    r"(_(flag|yes_no|y_n|1_0|0_1|observed|event))?|event(_(flag|observed|occurred))?"
)
_NO_IF_FAILED = r"(is_|right_)?(censored|suspended|suspension|survived)|still_running|in_service"
IN_WORDS = (
    r"(\w+_)?(outcome|status|state|result|fate|zustand)|event_type|(end|removal)_reason"
    r"|reason(_for_removal|_removed)?"
)
"""The headings of the columns that give the outcome in words, and never as yes or no."""
STRICT = ("failed", "censored")
"""In these columns, a cell that says neither yes nor no is a mistake."""
_YES = r"1|true|t|yes|y|x|ja|oui|s[ií]|wahr"
_NO = r"0|false|f|no|n|nein|nee|non|falsch"
_FAILED = r"(bearing_|run_to_)?(fail(ed|ure)?|broken?|breakdown|seized|ausgefallen|ausfall|defekt)"
_CENSORED = r"(right_)?censored|suspen(ded|sion)|survived|(not|no)_fail(ed|ure)|preventive(_\w+)?"
_RUNNING = r"(still_)?running|ok(ay)?|healthy|normal|in_(service|operation)|operating|active|alive"


def outcome_column(headings: Collection[str]) -> str:
    """Return the heading of the column that is likeliest to say who failed, if any does."""
    patterns = ("|".join(STRICT), _YES_IF_FAILED, _NO_IF_FAILED, "running", IN_WORDS)
    return next((h for keys in patterns for h in headings if re.fullmatch(keys, key(h))), "")


@lru_cache(maxsize=1024)
def says_failed(column: str, cell: str) -> bool | None:
    """Read one cell of the column with this key. Return None if it does not say.

    >>> [says_failed("status", cell) for cell in ("Failed", "in service", "1", "")]
    [True, False, None, None]
    """
    meanings = {_FAILED: True, _CENSORED: False, _RUNNING: False}
    if not re.fullmatch(IN_WORDS, column):
        yes = bool(re.fullmatch(_YES_IF_FAILED, column))
        meanings |= {_YES: yes, _NO: not yes}
    word = re.sub(r"_0+$", "", key(cell.replace("-1", "minus")))
    return next((meaning for words, meaning in meanings.items() if re.fullmatch(words, word)), None)


def tells_of_an_end(cells: Collection[str]) -> bool:
    """Whether a column of statuses records outcomes. A logger's writes OK until the very end."""
    return any(re.fullmatch(f"{_FAILED}|{_CENSORED}", key(cell)) for cell in cells)
