"""Trend tables, from spreadsheets, historians and databases.

1. ``files`` finds them, and ``stack`` joins the sheets that are alike under one plain header.
2. ``structure`` finds a row's time and labels, and ``measures`` what its numbers are, with the help
   of ``points``. These do all the guessing.
3. ``reading`` turns the cells into numbers, and ``signals`` gives each bearing its own.
4. ``samples`` puts a bearing's rows in order and cuts its lives, and ``history`` makes a feature
   table of each.

``catalog`` runs these steps once for all the bearings at a path.
"""

from rulkit.data.table.source import Table

__all__ = ["Table"]
