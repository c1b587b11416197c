"""What is known of a table's columns before anything is guessed."""

from collections.abc import Sequence
from dataclasses import replace

from rulkit.core.names import key, stem
from rulkit.core.roles import OPERATING, SYMPTOMS, suggest_role
from rulkit.data.description import Column, Description, merged

FEATURES = ("feature", *SYMPTOMS)
_NOTHING = Column()


class Guide:
    """What the user has said of the columns, and what earlier data has settled."""

    def __init__(
        self,
        stated: Description,
        earlier: Description,
        features: Sequence[object] = (),
        operating: Sequence[object] = (),
    ) -> None:
        """``features`` and ``operating`` are the settings ``columns`` and ``operating``."""
        self.stated = stated.over(earlier.lasting())
        self.earlier = earlier
        self.lists_features = bool(features)
        self.listed: dict[str, Sequence[str]] = {stem(str(name)): FEATURES for name in features}
        """The roles that a listed column may have. The first is its default."""
        self.listed |= {stem(str(name)): ("load", *OPERATING) for name in operating}
        self._by_key = {key(heading): column for heading, column in stated.columns.items()}
        if stated.time.column:
            self._by_key[key(stated.time.column)] = Column("time")

    def said(self, heading: str) -> Column:
        """Return the user's word on a heading. They may write it in any case, or without a unit."""
        by_key = self._by_key.get(key(heading)) or self._by_key.get(stem(heading), _NOTHING)
        column = self.stated.columns.get(heading, by_key)
        return replace(column, reason="the description says so") if column.role else column

    def given(self, heading: str, measure: str = "") -> Column:
        """Return what the lists of columns say, then the description, and then earlier data.

        The lists may name the whole heading, or the ``measure`` that is left without its owner.
        """
        column = merged(self.said(heading), self.earlier.columns.get(heading))
        roles = self.listed.get(stem(heading)) or self.listed.get(stem(measure))
        if roles and column.role not in roles:
            role = suggest_role(heading).role
            return replace(column, role=role if role in roles else roles[0], reason="it is listed")
        return replace(column, reason="as before") if column.role and not column.reason else column
