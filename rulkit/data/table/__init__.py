"""Trend tables, from spreadsheets, historians and databases.

1. ``files`` finds them, and ``headings`` brings each sheet into one plain shape.
2. ``structure`` finds a row's time and labels, and ``measures`` what its numbers are, with the help
   of ``points``. These do all the guessing, under what the user has stated (``guide``).
3. ``reading`` turns the cells into numbers, and ``signals`` gives each bearing its own.
4. ``history`` puts a bearing's samples in order, and makes a feature table of each of its lives.

``catalog`` runs these steps once for all the bearings at a path.
"""

from rulkit.data.table.source import Table

__all__ = ["Table"]
