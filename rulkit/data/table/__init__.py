"""Trend tables, from spreadsheets, historians and databases.

``files`` finds them and ``reshape`` gives each a plain header. ``describe`` does all the guessing,
with the help of ``structure``, ``columns`` and ``points``. ``reading`` and ``parts`` follow that
description, ``catalog`` gives each bearing its parts, and ``history`` joins those into a feature
table for each life.
"""

from rulkit.data.table.source import Table

__all__ = ["Table"]
