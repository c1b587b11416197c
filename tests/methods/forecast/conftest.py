"""Lives to lay each situation over: simulated ones, and the real ones where they are at hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rulkit.core import STATUSES, Bearing, FeatureTable
from rulkit.core.prediction import ACTIONS
from rulkit.data import Pronostia
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import Forecast


@pytest.fixture(scope="session")
def builtin():
    return Forecast().fit([])


@pytest.fixture(scope="session")
def judge(builtin):
    """The builtin model's prediction, with its statuses and actions as arrays of words."""

    def judged(table, method=builtin):
        prediction = method.predict(table)
        words = {
            "status": np.array(STATUSES)[prediction.status],
            "action": np.array(ACTIONS)[prediction.action],
        }
        return SimpleNamespace(**vars(prediction) | words)

    return judged


@pytest.fixture(scope="session")
def machine():
    """A simulated export of 2 mm/s, 0.4 g and 1.5 g: noise on the given multiples of those."""

    def table(gain, seed=0, noise=0.05, hours=1, units=True, **operating):
        gain = np.asarray(gain, float).reshape(len(gain), -1)
        scatter = np.random.default_rng(seed).lognormal(0, noise, (len(gain), 3))
        names = ("velocity_rms", "acceleration_rms", "peak")
        return FeatureTable(
            Bearing("pump", failed=False),
            3600 * hours * torch.arange(1.0, len(gain) + 1).double(),
            names,
            torch.tensor(gain * scatter * [2.0, 0.4, 1.5]),
            units=dict(zip(names, ("mm/s", "g", "g"), strict=True)) if units else {},
            operating={name: torch.tensor(v).double() for name, v in operating.items()},
        )

    return table


@pytest.fixture(scope="session")
def pronostia_lives(real_data):
    source = Pronostia(str(real_data / "pronostia"))
    return extract([source.open(name) for name in source.names()], FeatureSet("trend"), "cpu")


@pytest.fixture(scope="session", params=["simulated", "trends"])
def lives(request, machine, builtin):
    """Whole lives that end in an alarm."""
    if request.param == "simulated":
        rises = np.geomspace(1, 8, 60), np.full(200, 4), np.linspace(1, 5, 400)
        return [machine([*np.ones(300), *rise], seed) for seed, rise in enumerate(rises)]
    tables = request.getfixturevalue("trend_lives").values()
    alarmed = [table for table in tables if builtin.predict(table).alarm[-1]]
    assert len(alarmed) == len(tables) - 1  # One fails within its last row.
    return alarmed
