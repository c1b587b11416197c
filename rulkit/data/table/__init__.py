"""Trend tables, from spreadsheets, historians and databases.

``files`` finds them and ``reshape`` gives each a plain header. ``structure``, ``columns`` and
``points`` describe them, and do all the guessing. ``reading`` follows that description, ``catalog``
gives each bearing its parts, and ``history`` joins those into a feature table for each life.
"""

from rulkit.data.table.source import Table

__all__ = ["Table"]
