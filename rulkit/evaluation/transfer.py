"""The protocol for transfer learning: from source conditions, or a source data set, to a target."""

from collections.abc import Sequence
from dataclasses import replace

from rulkit.core import FeatureTable, Method
from rulkit.core.method import Tables
from rulkit.errors import InputError
from rulkit.evaluation.engine import Split, evaluate
from rulkit.evaluation.protocols import kept_apart
from rulkit.evaluation.results import Evaluation

Conditions = str | int | float | Sequence[str | int | float] | None
"""One operating condition, or a list of them."""

UNLABELLED = {
    "none": "No run of the target is seen in training.",
    "others": "Methods that adapt also see the target's other bearings, without labels, and "
    "never the test bearing.",
}
"""The choices of ``unlabelled``, each with its sentence for the caption."""


def transfer(
    methods: Sequence[Method],
    tables: Tables,
    test: Tables = (),
    source: Conditions = None,
    target: Conditions = None,
    unlabelled: str = "others",
    refit: bool = True,
) -> Evaluation:
    """Train on the labelled source bearings, pooled, and test each bearing of the target.

    ``target`` picks conditions of ``test``, by default all, or of ``tables`` if there is no
    ``test``. ``source`` picks conditions of ``tables``, by default all, but never the target's.

    With ``unlabelled="others"``, a method with ``uses_unlabelled`` also gets the other bearings of
    the target. The model to save gets them all.
    """
    if unlabelled not in UNLABELLED:
        raise InputError(f"protocol.unlabelled={unlabelled}: expected {' or '.join(UNLABELLED)}")
    sources = _picked("source", source, tables)
    targets = _picked("target", target, test or tables)
    if not test:
        sources = [
            table for table in sources if table.bearing.condition not in _conditions(targets)
        ]
    if not any(table.bearing.failed for table in sources):
        raise InputError(
            f"protocol.target={target}: no source bearing outside the target has failed. The data "
            f"has {_described(tables)}. For a target in another data set, add +test_data=NAME"
        )
    route = f"{_described(sources)} to {_described(targets)}"
    if test:
        route += " of another data set"
        sources, targets = kept_apart(methods, sources, targets)
    hidden = targets if unlabelled == "others" else []
    # The engine takes each test bearing, its copies and its shaft mates out of both lists.
    splits = [Split(table, sources, hidden) for table in targets]
    final = sources if refit else []
    result = evaluate("transfer", methods, splits, final, pooled=True, final_unlabelled=hidden)
    return replace(result, remark=f"From {route}. {UNLABELLED[unlabelled]}")


def _picked(key: str, conditions: Conditions, tables: Tables) -> list[FeatureTable]:
    if conditions is None:
        return list(tables)
    listed = [conditions] if isinstance(conditions, str | int | float) else conditions
    names = set(map(str, listed))
    if not names or not names <= _conditions(tables):
        raise InputError(f"protocol.{key}={conditions}: the data has {_described(tables)}")
    return [table for table in tables if table.bearing.condition in names]


def _conditions(tables: Tables) -> set[str]:
    return {table.bearing.condition for table in tables}


def _described(tables: Tables) -> str:
    names = sorted(_conditions(tables) - {""})
    if not names:
        return "one unnamed condition"
    return f"condition {names[0]}" if len(names) == 1 else f"conditions {', '.join(names)}"
