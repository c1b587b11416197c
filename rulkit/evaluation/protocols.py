"""The fair protocols: who trains, and who is tested."""

from collections.abc import Sequence
from dataclasses import replace

from rulkit.core import FeatureTable, Method
from rulkit.core.method import Tables
from rulkit.errors import InputError, check_count
from rulkit.evaluation.engine import Split, evaluate, without_leaks
from rulkit.evaluation.gaps import shared_columns
from rulkit.evaluation.results import Evaluation
from rulkit.extraction.groups import copies

MOST_LEFT_OUT = 20
"""Up to this many bearings or groups, the default is leave-one-out. No public rig has more."""
FOLDS = 5


def splits(tables: Tables) -> list[Split]:
    """The default protocol's splits, one per bearing, for a training loop of one's own.

    No split's ``others`` holds a copy or a shaft mate of its test bearing.
    """
    return without_leaks((k_fold_splits if _is_large(tables) else leave_one_out_splits)(tables))[0]


def leave_one_out_splits(tables: Tables) -> list[Split]:
    """Test each bearing, with all the others known."""
    return [Split(test, [table for table in tables if table is not test]) for test in tables]


def k_fold_splits(tables: Tables, folds: int = FOLDS) -> list[Split]:
    """Test each bearing, with those of the other folds known. A group stays in one fold.

    The failures are dealt out first, condition by condition, so that every fold gets its share.
    The folds depend neither on the lengths of the lives nor on the seed.
    """
    check_count("protocol.folds", folds, least=2)
    units = _units(tables)
    if len(units) < folds:
        raise InputError(f"protocol.folds={folds}: there are only {len(units)} bearings or groups")
    units.sort(key=lambda unit: min((not t.bearing.failed, t.bearing.condition) for t in unit))
    fold = {id(table): place % folds for place, unit in enumerate(units) for table in unit}
    return [Split(test, [t for t in tables if fold[id(t)] != fold[id(test)]]) for test in tables]


def automatic(
    methods: Sequence[Method], tables: Tables, test: Tables = (), refit: bool = True
) -> Evaluation:
    """Test on ``test`` if there is one. Otherwise leave one out, or a fold of a large fleet."""
    if test:
        return cross_dataset(methods, tables, test)
    if _is_large(tables):
        return k_fold(methods, tables, refit=refit)
    return leave_one_out(methods, tables, refit)


def leave_one_out(methods: Sequence[Method], tables: Tables, refit: bool = True) -> Evaluation:
    """Test each bearing on a fit to the others: those of its condition, for the papers' methods.

    A bearing that is alone in its condition is tested on a fit to all others. Further methods
    are baselines, which may adopt the first one's choices.
    """
    conditions = [table.bearing.condition for table in tables if table.bearing.failed]
    if methods[0].per_condition and len(set(conditions)) == len(conditions) > 1:
        raise InputError(
            "too few bearings: leave_one_out needs two that have failed in one operating "
            "condition; try protocol=cross_condition"
        )
    return evaluate("leave_one_out", methods, leave_one_out_splits(tables), tables if refit else [])


def k_fold(
    methods: Sequence[Method], tables: Tables, folds: int = FOLDS, refit: bool = True
) -> Evaluation:
    """Test each fold on a fit to the others, so that a large fleet needs only a few fits."""
    result = evaluate("k_fold", methods, k_fold_splits(tables, folds), tables if refit else [])
    return replace(result, folds=folds)


def cross_dataset(methods: Sequence[Method], tables: Tables, test: Tables = ()) -> Evaluation:
    """Fit on one data set, pooled, and test on another. Equal names in the two mean nothing."""
    known, strangers = kept_apart(methods, tables, test)
    held = [Split(table, known) for table in strangers]
    return evaluate("cross_dataset", methods, held, known, pooled=True)


def kept_apart(
    methods: Sequence[Method], tables: Tables, test: Tables
) -> tuple[list[FeatureTable], list[FeatureTable]]:
    """Return two data sets without a shared condition or group, if the methods can use both."""
    if not test:
        raise InputError("protocol=cross_dataset needs +test_data=NAME test_data.root=DIR")
    _refuse_copies(tables, test)
    _refuse_other_features(methods, tables, test)
    known = [_with_origin(table, "data") for table in tables]
    strangers = []
    for table in test:
        group = table.bearing.group and f"test_data {table.bearing.group}"
        stranger = replace(table, bearing=replace(table.bearing, condition="", group=group))
        strangers.append(_with_origin(stranger, "test_data"))
    return known, strangers


def cross_condition(methods: Sequence[Method], tables: Tables, refit: bool = True) -> Evaluation:
    """Test each condition on a fit to the other conditions, pooled."""
    if len({table.bearing.condition for table in tables if table.bearing.failed}) < 2:
        raise InputError(
            "too few bearings: cross_condition needs failed ones in two operating conditions"
        )
    held = [
        Split(test, [t for t in tables if t.bearing.condition != test.bearing.condition])
        for test in tables
    ]
    return evaluate("cross_condition", methods, held, tables if refit else [], pooled=True)


def _with_origin(table: FeatureTable, data_set: str) -> FeatureTable:
    """Keep a table that was built by hand apart from its namesake in another data set."""
    return replace(table, origin=table.origin or f"{data_set} {table.bearing.name}")


def _units(tables: Tables) -> list[list[FeatureTable]]:
    """The bearings that must be held out together."""
    units: dict[str | int, list[FeatureTable]] = {}
    for place, table in enumerate(tables):
        units.setdefault(table.bearing.group or place, []).append(table)
    return list(units.values())


def _is_large(tables: Tables) -> bool:
    return len(_units(tables)) > MOST_LEFT_OUT


def recorded_as(table: FeatureTable) -> str:
    """Describe what a table's features were measured in."""
    if table.signal is None:
        return "ready-made features"
    return f"{table.signal['std'].shape[1]} channels at {table.bearing.sample_rate or 0:g} Hz"


def _refuse_other_features(methods: Sequence[Method], tables: Tables, test: Tables) -> None:
    ours = recorded_as(tables[0])
    theirs = recorded_as(test[0])
    present = {name for table in test for name in table.names}
    lacking = [name for name in shared_columns(tables) if name not in present]
    for method in methods:
        if ours != theirs and method.reads_features and not method.self_referenced:
            raise InputError(f"data has {ours}, but test_data has {theirs}")
        if lacking and not method.takes_missing:
            raise InputError(f"test_data lacks the features {', '.join(lacking[:8])}")


def _refuse_copies(training: Tables, test: Tables) -> None:
    both = [*training, *test]
    for first, second in map(sorted, copies(both)):
        if first < len(training) <= second:
            raise InputError(
                f"test_data {both[second].bearing.name} has the recordings of data "
                f"{both[first].bearing.name}; leave it out of one, with data.bearings or "
                "test_data.bearings"
            )
