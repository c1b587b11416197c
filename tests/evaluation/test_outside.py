"""A file of predictions whose life fraction runs the wrong way gets a hint."""

import pytest
import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.evaluation.outside import Outside

AGES = torch.arange(1.0, 21).double()
RISING, FLAT = AGES / 20, torch.full_like(AGES, 0.5)
LABEL = ((20 - AGES) / 4).clamp(max=1)


@pytest.mark.parametrize(
    ("fractions", "hinted"),
    [
        ([1 - RISING], True),
        ([LABEL, LABEL, LABEL], True),
        ([1 - RISING, 1 - RISING, FLAT + AGES / 1000], True),
        ([RISING, RISING, 1 - RISING], False),
        ([FLAT - AGES / 1e4, FLAT - AGES / 1e4], False),
    ],
)
def test_a_falling_life_fraction_gets_a_hint(tmp_path, caplog, fractions, hinted):
    lines, tables = ["bearing,age_s,life_fraction"], []
    for number, own in enumerate(fractions):
        tables.append(FeatureTable(Bearing(f"b{number}"), AGES, (), AGES.new_empty(20, 0)))
        lines += [f"b{number},{age},{value}" for age, value in zip(AGES, own, strict=True)]
    (tmp_path / "mine.csv").write_text("\n".join(lines) + "\n")
    Outside(tmp_path / "mine.csv").predictions(tables)
    assert ("the life fraction falls as the bearings age" in caplog.text) == hinted
