"""Nothing sees a test bearing, and no prediction sees the future."""

import shutil
from dataclasses import replace

import pytest
import torch

from rulkit.data import Folder, write_fleet
from rulkit.errors import InputError
from rulkit.evaluation.challenge import challenge
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.metrics import score
from rulkit.evaluation.paper import paper
from rulkit.evaluation.pricing import price
from rulkit.evaluation.protocols import cross_condition, leave_one_out
from rulkit.extraction import FeatureSet, extract
from rulkit.extraction.groups import grouped
from rulkit.methods.folds import inner_folds
from rulkit.models import SVRGrid
from rulkit.serving.storage import digest


def tampered(table):
    """Another life, other values, and another range."""
    table = table[: len(table) - 7]
    return replace(table, values=table.values.flip(0) * 3 + 1)


def fits(result, name):
    return [digest(o.fit) for o in result.outcomes if o.table.bearing.name == name]


@pytest.mark.parametrize("protocol", [leave_one_out, cross_condition])
def test_a_folds_fit_ignores_its_test_bearing(fleet, recipe, protocol):
    features, method = recipe
    tables = fleet(features)[:4]
    before = protocol([method], tables)
    after = protocol([method], [tampered(tables[0]), *tables[1:]])
    assert fits(before, "simulated1_1") == fits(after, "simulated1_1")
    # The same change does reach the method and the clock of a fold that trains on it.
    for old, new in zip(fits(before, "simulated2_1"), fits(after, "simulated2_1"), strict=True):
        assert old != new


def test_a_baselines_fit_ignores_its_test_bearing(fleet, elm):
    methods, tables = [elm, replace(elm, grid=SVRGrid([1.0, 4.0], [1.0]))], fleet()[:3]
    before = leave_one_out(methods, tables)
    after = leave_one_out(methods, [tampered(tables[0]), *tables[1:]])
    assert len(fits(before, "simulated1_1")) == 3
    assert fits(before, "simulated1_1") == fits(after, "simulated1_1")
    counts = [o.fit.n_features for o in before.outcomes[:6]]
    assert counts[:3] == counts[3:]


def test_the_challenge_ignores_its_test_runs_and_their_answers(fleet, elm):
    *learning, test = fleet()
    test = replace(test, bearing=replace(test.bearing, failed=False))
    name = test.bearing.name
    before = challenge([elm], learning, [test], {name: 100.0})
    after = challenge([elm], learning, [tampered(test)], {name: 9999.0})
    assert fits(before, name) == fits(after, name)


def test_the_paper_protocol_does_leak(fleet, elm):
    tables = fleet()[:3]
    before, after = paper([elm], tables), paper([elm], [tampered(tables[0]), *tables[1:]])
    optimistic, *fair = zip(fits(before, "simulated1_1"), fits(after, "simulated1_1"), strict=True)
    assert optimistic[0] != optimistic[1]
    assert all(old == new for old, new in fair)


def test_the_paper_protocols_scaling_moves_no_stage_and_invents_no_stop(fleet, elm):
    result = paper([elm], fleet()[:3])
    price(result, fleet()[:3], Costs())
    lives = {table.bearing.name: table.end_s for table in fleet()}
    assert all(row["life_s"] == lives[row["bearing"]] for row in result.costs)
    for optimistic, fair in zip(result.of("elm (optimistic)"), result.of("elm"), strict=True):
        expected = score(fair.table, optimistic.prediction, stages=fair.stages)
        assert optimistic.metrics["rul_factor"] == expected["rul_factor"]


def test_sharing_work_changes_no_fit(fleet, recipe):
    features, method = recipe
    tables = fleet(features)[:3]
    shared = leave_one_out([method], tables).outcomes[0].fit
    assert digest(shared) == digest(replace(method).fit(tables[1:]))


def test_cutting_a_run_short_leaves_earlier_predictions(fleet, recipe, device, assert_same):
    features, method = recipe
    test, *others = fleet(features, device)
    whole = method.fit(others).predict(test)
    assert whole.rul_s.device.type == device.type
    assert torch.isfinite(whole.rul_s[-1])
    for rows in (1, 12, len(test) - 1):
        assert_same(method.predict(test[:rows]), whole, slice(rows))


def test_bearings_that_share_recordings_are_held_out_together(tmp_path, tiny, elm):
    root = write_fleet(tmp_path, replace(tiny, conditions=1))
    shutil.copytree(root / "simulated1_2", root / "copy")
    (root / "runs.csv").write_text(
        "bearing,folder,columns,failed\na,simulated1_1,1,yes\nsibling,simulated1_1,2,no\n"
        "b,simulated1_2,1,yes\ncopy,copy,1,yes\nc,simulated1_3,1,yes\n"
    )
    source = Folder(root, interval_s=600)
    tables = extract([source.open(name) for name in source.names()], FeatureSet("time"), "cpu")
    result = leave_one_out([elm], tables)
    clock = {o.table.bearing.name: set(o.trained_on) for o in result.outcomes if o.model == "clock"}
    assert clock["a"] == clock["sibling"] == {"b", "copy", "c"}
    assert clock["b"] == {"a", "sibling", "c"}
    held = [{tables[p.run].bearing.name for p in fold.validation} for fold in inner_folds(tables)]
    assert sorted(map(sorted, held)) == [["a", "sibling"], ["b", "copy"], ["c"]]
    with pytest.raises(InputError, match=r"too few bearings: .* when b is tested"):
        leave_one_out([elm], [table for table in tables if table.bearing.group == "b"])


@pytest.mark.parametrize("name", ["backup", "zipped"])
@pytest.mark.parametrize("kept", [slice(12), slice(-12, None), slice(None, None, 3)])
def test_part_of_a_bearing_is_held_out_with_the_whole(tmp_path, tiny, elm, name, kept):
    root = write_fleet(tmp_path, replace(tiny, conditions=1))
    (root / "runs.csv").unlink()
    (root / name).mkdir()
    files = sorted((root / "simulated1_2").iterdir())
    for file in files[kept]:
        shutil.copy(file, root / name)
    # One stray file does not make a copy.
    shutil.copy(files[0], root / "simulated1_3")
    source = Folder(root, interval_s=600, failed="all")
    tables = extract([source.open(name) for name in source.names()], FeatureSet("time"), "cpu")
    trained_on = {o.table.bearing.name: o.trained_on for o in leave_one_out([elm], tables).outcomes}
    assert trained_on[name] == trained_on["simulated1_2"] == ("simulated1_1", "simulated1_3")


@pytest.mark.parametrize(("rows", "copied"), [(None, True), (25, True), (3, False)])
def test_an_earlier_export_of_a_table_is_a_copy(fleet, rows, copied):
    first, *others = (replace(table, signal=None) for table in fleet("trend"))
    copy = replace(first[:rows], bearing=replace(first.bearing, name="export"))
    copy = replace(copy, names=copy.names[::-1], values=copy.values.flip(1))
    tables = [first, *others, copy]
    *groups, last = (table.bearing.group for table in grouped(tables, tables))
    assert [last, *groups] == [first.bearing.name * copied] * 2 + [""] * len(others)
