"""Trend tables, from spreadsheets, historians and databases.

``files`` finds them and ``reshape`` gives each a plain header. ``structure``, ``columns`` and
``points`` describe them, and do all the guessing. ``reading`` follows that description, ``catalog``
gives each bearing its parts, and ``history`` joins those into a feature table for each life.
"""

from rulkit.data.table.source import Table

__all__ = ["Table"]


def with_cells(row, cells, features, operating):  # type: ignore[no-untyped-def]
    """Give a row these cells. The live monitor is about to use ``match_headings`` instead."""
    from dataclasses import replace

    import torch

    from rulkit.core.roles import OPERATING, suggest_role
    from rulkit.data.matching import Known, match_headings

    roles = {n: suggest_role(n, row.units.get(n, "")).role for n in (*row.units, *features)}
    roles |= {n: "feature" for n in features if roles[n] in (*OPERATING, "ignore", "quality")}
    known = tuple(Known(name, row.units.get(name, ""), role) for name, role in roles.items())
    symptoms, context, units = {}, dict(row.operating), dict(row.units)
    for heading, m in zip(cells, match_headings(tuple(cells), known, tuple(map(str, operating)))):
        if m.role not in ("ignore", "quality"):
            target = context if m.role in OPERATING else symptoms
            target[m.name], units[m.name] = cells[heading] * m.scale + m.offset, m.unit
    values = torch.stack(list(symptoms.values()), 1) if symptoms else row.values[:, :0]
    units = {name: units[name] for name in (*symptoms, *context) if units.get(name)}
    return replace(row, names=tuple(symptoms), values=values, operating=context, units=units)
