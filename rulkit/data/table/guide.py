"""What is known of a table's columns before anything is guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rulkit.core.names import key
from rulkit.data.description import Column, Description, merged
from rulkit.data.matching import stem

_NOTHING = Column()


@dataclass(frozen=True)
class Guide:
    """What the user has said of the columns, and what earlier data has settled."""

    stated: Description
    remembered: Mapping[str, Column]
    features: Sequence[str]
    operating: Sequence[str]
    """The settings ``columns`` and ``operating``."""

    @cached_property
    def _by_key(self) -> dict[str, Column]:
        columns = {key(heading): column for heading, column in self.stated.columns.items()}
        if self.stated.time.column:
            columns[key(self.stated.time.column)] = Column("time")
        return columns

    def said(self, heading: str) -> Column:
        """Return the user's word on a heading. They may write it in any case, or without a unit."""
        by_key = self._by_key.get(key(heading)) or self._by_key.get(stem(heading), _NOTHING)
        column = self.stated.columns.get(heading, by_key)
        return replace(column, reason="the description says so") if column.role else column

    def given(self, heading: str) -> Column:
        """Return the user's word, and under it what is remembered."""
        earlier = self.remembered.get(heading, _NOTHING)
        if earlier.role:
            earlier = replace(earlier, reason=earlier.reason or "as in earlier data")
        return merged(self.said(heading), earlier)
