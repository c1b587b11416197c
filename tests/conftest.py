"""Tiny simulated fleets, and the commands as users call them."""

import csv
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from rulkit.data import Simulated
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import Forecast, HealthStates, LifeFraction
from rulkit.models import ELMGrid, MLPGrid, SVRGrid

TINY = Simulated(min_snapshots=30, max_snapshots=50, samples=256)
TINY_JOB = [
    "data.min_snapshots=30",
    "data.max_snapshots=50",
    "data.samples=256",
]
RECIPES = {
    "elm": ("time", LifeFraction(ELMGrid([1.0, 64.0], [10, 30]), [5, 20])),
    "svr": ("time", LifeFraction(SVRGrid([1.0, 4.0], [0.5, 2.0]), [5], max_rows=20)),
    "mlp": ("time", LifeFraction(MLPGrid([3, 5], epochs=40, patience=20), [5])),
    "health_states": ("health", HealthStates(C=[1.0, 4.0], gamma=[1.0])),
    "forecast": ("trend", Forecast()),
}


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def fleet(cache_dir):
    """Feature set name, device -> the tiny simulator's tables."""

    def tables(name="time", device="cpu"):
        runs = [TINY.open(bearing) for bearing in TINY.names()]
        return extract(runs, FeatureSet(name, [0] if name == "time" else None), device, cache_dir)

    return tables


@pytest.fixture(params=RECIPES)
def recipe(request):
    """Each method with a small grid, and the name of its feature set."""
    features, method = RECIPES[request.param]
    return features, replace(method)


@pytest.fixture
def elm():
    return replace(RECIPES["elm"][1])


@pytest.fixture(scope="session")
def assert_same():
    """Compare two predictions, or the first with some rows of the second."""

    def check(ours, theirs, rows=slice(None), **tolerance):
        for name, values in vars(theirs).items():
            if name == "reason" and values is not None:
                assert getattr(ours, name) == values[rows]
                continue
            expected = None if values is None else values[..., rows]
            torch.testing.assert_close(getattr(ours, name), expected, equal_nan=True, **tolerance)

    return check


@pytest.fixture(scope="session")
def command():
    def run(module, *arguments, cwd=None, status=0):
        line = [sys.executable, "-m", module, *map(str, arguments)]
        done = subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def tiny_job():
    return [*TINY_JOB, "model.C=[1,64]", "model.hidden=[10,30]", "method.feature_counts=[5,20]"]


@pytest.fixture
def train(tmp_path, cache_dir):
    """Run a job in this process, given its overrides. Return its folder."""
    from hydra import compose, initialize_config_dir
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import OmegaConf

    from rulkit.train.__main__ import register_resolvers
    from rulkit.train.composing import CONFIG_FOLDER, resolved
    from rulkit.train.experiment import train

    def run(*overrides, folder="run", resume=False):
        register_resolvers()
        with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
            config = compose("config", [f"cache_dir='{cache_dir}'", *overrides], True)
        config.hydra.runtime.output_dir = str(tmp_path / folder)
        HydraConfig.instance().set_config(config)
        own = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
        train(resolved(own, config.hydra), tmp_path / folder, resume)
        return tmp_path / folder

    return run


@pytest.fixture(scope="session")
def read_csv():
    def rows(path):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return rows


@pytest.fixture(scope="session")
def trend_lives(shared_data):
    """(rig, bearing) -> the real lives of XJTU-SY and Paderborn."""
    from rulkit.data import Table

    sources = {rig: Table(str(shared_data / f"trends/{rig}.csv")) for rig in ("xjtu", "paderborn")}
    return {(rig, name): s.open(name) for rig, s in sources.items() for name in s.names()}


@pytest.fixture
def threads():
    """Sets PyTorch's thread count until the test ends."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
