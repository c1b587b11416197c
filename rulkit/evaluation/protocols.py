"""The fair protocols: who trains, and who is tested."""

from collections.abc import Sequence
from dataclasses import replace

from rulkit.core import FeatureTable, Method
from rulkit.core.method import Tables
from rulkit.errors import InputError, check_count
from rulkit.evaluation.engine import Split, evaluate
from rulkit.evaluation.gaps import shared_columns
from rulkit.evaluation.results import Evaluation
from rulkit.extraction.groups import grouped

MOST_LEFT_OUT = 20
"""Up to this many bearings or groups, the default is leave-one-out. No public rig has more."""
FOLDS = 5


def splits(tables: Tables) -> list[Split]:
    """The default protocol's splits, one per bearing, for a training loop of one's own."""
    return k_fold_splits(tables) if _is_large(tables) else leave_one_out_splits(tables)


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
    rest = [[table for table in tables if fold[id(table)] != held] for held in range(folds)]
    return [Split(test, rest[fold[id(test)]]) for test in tables]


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
    _need_two_failures("leave_one_out", methods, tables)
    failed = [table.bearing for table in tables if table.bearing.failed]
    conditions = [bearing.condition for bearing in failed]
    if failed and methods[0].per_condition and len(set(conditions)) == len(conditions):
        raise InputError(
            "too few bearings: leave_one_out needs two that have failed in one operating "
            f"condition, and {_found(tables)}; try protocol=cross_condition"
        )
    return evaluate("leave_one_out", methods, leave_one_out_splits(tables), tables if refit else [])


def k_fold(
    methods: Sequence[Method], tables: Tables, folds: int = FOLDS, refit: bool = True
) -> Evaluation:
    """Test each fold on a fit to the others, in a time that is linear in the fleet."""
    _need_two_failures("k_fold", methods, tables)
    result = evaluate("k_fold", methods, k_fold_splits(tables, folds), tables if refit else [])
    return replace(result, folds=folds)


def cross_dataset(methods: Sequence[Method], tables: Tables, test: Tables = ()) -> Evaluation:
    """Fit on one data set, pooled, and test on another. Equal names in the two mean nothing."""
    held = cross_dataset_splits(methods, tables, test)
    return evaluate("cross_dataset", methods, held, held[0].others, pooled=True)


def cross_dataset_splits(methods: Sequence[Method], tables: Tables, test: Tables) -> list[Split]:
    """A split per bearing of ``test``, if the methods can go from one data set to the other."""
    if not test:
        raise InputError("protocol=cross_dataset needs +test_data=NAME test_data.root=DIR")
    for key, own in ("data", tables), ("test_data", test):
        if not any(table.bearing.failed for table in own):
            raise InputError(f"too few bearings: none of {key} has failed")
    _refuse_copies(tables, test)
    _refuse_other_features(methods, tables, test)
    groups = {table.bearing.group for table in tables}
    strangers = []
    for table in test:
        group = table.bearing.group
        while group and group in groups:
            group += "'"
        strangers.append(replace(table, bearing=replace(table.bearing, condition="", group=group)))
    tables = _with_origins(tables, "data")
    return [Split(table, tables) for table in _with_origins(strangers, "test_data")]


def cross_condition(methods: Sequence[Method], tables: Tables, refit: bool = True) -> Evaluation:
    """Test each condition on a fit to the other conditions, pooled."""
    if len({table.bearing.condition for table in tables if table.bearing.failed}) < 2:
        raise InputError(
            "too few bearings: cross_condition needs failed ones in two operating conditions, "
            f"and {_found(tables)}"
        )
    conditions = {table.bearing.condition for table in tables}
    rest = {held: [t for t in tables if t.bearing.condition != held] for held in conditions}
    held = [Split(test, rest[test.bearing.condition]) for test in tables]
    return evaluate("cross_condition", methods, held, tables if refit else [], pooled=True)


def _with_origins(tables: Tables, data_set: str) -> list[FeatureTable]:
    """Keep tables that were built by hand apart from their namesakes in another data set."""
    return [replace(t, origin=t.origin or f"{data_set} {t.bearing.name}") for t in tables]


def _units(tables: Tables) -> list[list[FeatureTable]]:
    """The bearings that must be held out together."""
    units: dict[str | int, list[FeatureTable]] = {}
    for place, table in enumerate(tables):
        units.setdefault(table.bearing.group or place, []).append(table)
    return list(units.values())


def _is_large(tables: Tables) -> bool:
    return len(_units(tables)) > MOST_LEFT_OUT


def _need_two_failures(protocol: str, methods: Sequence[Method], tables: Tables) -> None:
    if sum(t.bearing.failed for t in tables) < 2 and any(m.needs_failures for m in methods):
        raise InputError(
            f"too few bearings: {protocol} needs two that have failed, and {_found(tables)}"
        )


def _kind(table: FeatureTable) -> str:
    if table.signal is None:
        return "ready-made features"
    return f"{table.signal['std'].shape[1]} channels at {table.bearing.sample_rate or 0:g} Hz"


def _refuse_other_features(methods: Sequence[Method], tables: Tables, test: Tables) -> None:
    ours, theirs = (_kind(own[0]) for own in (tables, test))
    present = {name for table in test for name in table.names}
    lacking = [name for name in shared_columns(tables) if name not in present]
    for method in methods:
        if ours != theirs and method.reads_features and not method.self_referenced:
            raise InputError(f"data has {ours}, but test_data has {theirs}")
        if lacking and not method.takes_missing:
            raise InputError(f"test_data lacks the features {', '.join(lacking[:8])}")


def _refuse_copies(training: Tables, test: Tables) -> None:
    both = [
        replace(table, bearing=replace(table.bearing, name=f"{key} {table.bearing.name}", group=""))
        for key, own in (("data", training), ("test_data", test))
        for table in own
    ]
    found = [table.bearing for table in grouped(both, both)]
    trained = {bearing.group for bearing in found[: len(training)]} - {""}
    if copies := [bearing for bearing in found[len(training) :] if bearing.group in trained]:
        raise InputError(
            f"{copies[0].name} has the recordings of {copies[0].group}; leave it out of one, "
            "with data.bearings or test_data.bearings"
        )


def _found(tables: Tables) -> str:
    failed = [table.bearing.name for table in tables if table.bearing.failed]
    found, running = f"found {', '.join(failed) or 'none'}", len(tables) - len(failed)
    return f"{found} and {running} still running" if running else found
