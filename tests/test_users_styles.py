"""Methods, feature sets, sources and config files, as researchers write them."""

import collections
import enum
import functools
import random
from dataclasses import InitVar, dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from torch import nn

import rulkit
from rulkit.core import Bearing, FeatureTable, Run, clone
from rulkit.core.source import open_checked
from rulkit.errors import InputError
from rulkit.evaluation.protocols import leave_one_out
from rulkit.extraction import Features, extract
from rulkit.methods import Method, Neural, Prediction, rul_from_fraction
from rulkit.methods.by_condition import ByCondition
from rulkit.models.neural import GRU
from rulkit.serving import storage
from rulkit.serving.packing import Unpacker
from rulkit.testing import check_method
from rulkit.train.__main__ import register_resolvers
from rulkit.train.composing import CONFIG_FOLDER, resolved
from rulkit.train.fits import FitFolder

CPU = torch.device("cpu")


def stacked(tables):
    return torch.cat([t.values for t in tables]), torch.cat([t.life_fraction for t in tables])


def answer(rows, fraction):
    return Prediction(fraction, rul_from_fraction(rows.age_s, fraction))


class Trains(Method):
    """A float32 network, a ``fit`` that returns None, and a loss that keeps its history."""

    def fit(self, tables):
        x, y = stacked(tables)
        self.optimizer = torch.optim.Adam(self.net.parameters(), 0.1)
        self.loss = (self.net(x.float())[:, 0] - y).square().mean()
        self.loss.backward()
        self.optimizer.step()

    def step(self, state, rows):
        return answer(rows, self.net(rows.values.float())[:, 0].sigmoid()), None


class ClassAttribute(Trains):
    net = nn.Linear(12, 1)


@dataclass
class SharedDefault(Trains):
    net: nn.Module = field(init=False, default=nn.Linear(12, 1))


@dataclass
class WithInitVar(Trains):
    bias: InitVar[bool] = False
    net: nn.Module = field(init=False)

    def __post_init__(self, bias):
        self.net = nn.Linear(12, 1, bias)


@dataclass(slots=True)
class Slotted(Trains):
    net: nn.Module = field(init=False, default_factory=lambda: nn.Linear(12, 1))


class IsAModule(Trains, nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.BatchNorm1d(12), nn.Dropout(), nn.Linear(12, 1))


class Link(enum.Enum):
    LOG, ROOT = 1, 2


class InNumpy(Method):
    """Unseeded, changing its input in place, and with plain values in its state."""

    def fit(self, tables):
        self.weights = np.random.rand(12) * random.random()
        self.link, self.squash = Link.ROOT, functools.partial(torch.clamp, min=0.1, max=1)
        self.seen = collections.defaultdict(int)
        for table in tables:
            table.values.mul_(2)

    def step(self, state, rows):
        x = rows.values.mul_(2).numpy() @ self.weights + self.seen[rows.bearing.name]
        f = self.squash(torch.tensor(x**0.5 if self.link is Link.ROOT else x)).numpy()
        recent = collections.deque([*state.get("recent", ()), *f.tolist()], 3)
        return Prediction(f, 1 - f, alarm=1.0 * (f > 0.5)), {"recent": recent, "last": f[-1:]}


class Forest(Method):
    def fit(self, tables):
        ensemble = pytest.importorskip("sklearn.ensemble")
        self.forest = ensemble.RandomForestRegressor(2).fit(*map(np.array, stacked(tables)))

    def step(self, state, rows):
        return answer(rows, torch.tensor(self.forest.predict(rows.values.numpy()))), state


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "kind", [ClassAttribute, SharedDefault, WithInitVar, Slotted, IsAModule, InNumpy, Forest]
)
def test_each_style_keeps_the_contract_and_is_scored(kind, fleet):
    tables = fleet("trend")[:3]
    before = stacked(tables)[0]
    check_method(kind(), tables=tables)
    assert 0 < leave_one_out([kind()], tables).means()[kind.__name__]["rmse"] < 1
    assert torch.equal(stacked(tables)[0], before)


@dataclass
class Functional(Method):
    life_s: float = 1.0
    max_rows: int = 500
    k: int = 5

    def fit(self, tables):
        return replace(self, life_s=tables[0].end_s)

    def step(self, state, rows):
        return answer(rows, rows.age_s / self.life_s), state


def test_a_fit_may_return_a_new_method(fleet):
    tables = fleet("trend")
    assert next(Functional().fit_each([tables])).life_s == pytest.approx(tables[0].end_s)


def test_a_step_without_a_state_is_told_so(fleet):
    class Stateless(Functional):
        def step(self, state, rows):
            return super().step(state, rows)[0]

    with pytest.raises(InputError, match="must return a Prediction and a state"):
        leave_one_out([Stateless()], fleet("trend"))


def test_fits_by_condition_are_screened_as_their_method_was():
    assert not ByCondition(type("Ages", (Functional,), {"reads_features": False})()).reads_features


@dataclass
class OwnNeural(Neural):
    pass


def test_a_subclass_of_ours_is_saved_without_what_is_cached(fleet, tmp_path, assert_same):
    test, *others = fleet("trend")[:3]
    fit = OwnNeural(GRU, 2, lr=[0.01], trainer={"max_epochs": 1}).fit(others)
    storage.write(tmp_path / "fit", "fit", fit)
    loaded = storage.read(tmp_path / "fit", "fit", CPU, [OwnNeural])
    assert_same(loaded.predict(test), fit.predict(test))
    assert not clone(loaded).weights


class Holds(Functional):
    def fit(self, tables):
        self.helper = pytest.ExitCode.OK  # Of a package that this module imports.


def test_a_fit_resumes_with_classes_that_its_module_imports(fleet, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "ExitCode", pytest.ExitCode)
    store, method, tables = FitFolder(tmp_path, CPU, 0), Holds(), fleet("trend")
    store.put(method, tables, None, next(method.fit_each([tables])))
    assert store.get(method, tables, None).helper is pytest.ExitCode.OK


def test_a_file_calls_nothing_that_nobody_trusted():
    node = {"made": "torch.zeros", "new": False, "parts": [[1], None, [], []]}
    with pytest.raises(InputError, match="cannot be called"):
        Unpacker({}, {"torch.zeros": torch.zeros}, CPU).unpack(node)


def test_a_class_of_a_script_is_asked_for_where_it_is_now(tmp_path):
    kind = type("Mine", (), {"__module__": "__main__"})
    storage.write(tmp_path / "model", "model", kind())
    with pytest.raises(InputError, match=r"needs __main__\.Mine.* named where it is now"):
        rulkit.load(tmp_path / "model")


class Power(Features):
    def __init__(self, power):
        self.power = torch.tensor(power)

    def measure(self, x, bearing):
        return ["mean"], (x**self.power).mean(-1, keepdim=True).numpy()


class Recordings:
    """One origin, one stamp, whole ages in a list, and float64 tensors."""

    def __init__(self, root="", scale=1.0):
        self.root, self.scale = root, scale

    def open(self, name):
        x = torch.arange(3.0).double()[:, None, None].expand(3, 1, 64) + float(name)
        return Run(Bearing(name), [1, 2, 3], self.root, [0] * 3, lambda at: x[at] * self.scale)


def test_no_setting_or_bearing_gets_the_cached_features_of_another(tmp_path):
    for name, scale, power in (1, 1, 1), (2, 1, 1), (2, 3, 1), (2, 3, 2), (1, 1, 1):
        run = open_checked(Recordings(scale=scale), str(name))
        (table,) = extract([run], Power(power), "cpu", tmp_path)
        expected = ((torch.arange(3.0).double() + name) * scale) ** power
        torch.testing.assert_close(table.values[:, 0], expected)
        assert table.age_s.dtype == torch.float64
    assert len(list(tmp_path.glob("features/*.safetensors"))) == 4


def test_a_feature_that_sees_other_snapshots_is_refused():
    class Scaled(Features):
        def measure(self, x, bearing):
            return ["peak"], x.amax(-1, keepdim=True) / x.max()

    with pytest.raises(InputError, match="ch0_peak is random, or depends on other snapshots"):
        extract([open_checked(Recordings(), "1")], Scaled(), "cpu")


def opened(age_s, values):
    table = FeatureTable(Bearing("a"), age_s, ["rms"], values)
    return open_checked(SimpleNamespace(open=lambda name: table), "a")


def test_a_users_table_may_hold_arrays_of_any_type():
    table = opened(np.array([1, 2]), np.ones((2, 1), np.float32))
    assert (table.age_s.dtype, table.values.dtype) == (torch.float64, torch.float64)
    assert table.names == ("rms",)


@pytest.mark.parametrize(
    ("age_s", "cause"), [([0, 1], "above 0"), ([2, 1], "increasing"), ([1, 2, 3], "shape")]
)
def test_a_table_that_breaks_its_contract_is_refused(age_s, cause):
    with pytest.raises(InputError, match=cause):
        opened(age_s, np.ones((2, 1)))


def composed(folder, file, text, *overrides):
    path = Path(folder, file)
    path.parent.mkdir()
    path.write_text(text)
    register_resolvers()
    with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        config = compose("config", [f"hydra.searchpath=['file://{folder}']", *overrides], True)
    config.hydra.runtime.output_dir = str(folder)
    HydraConfig.instance().set_config(config)
    own = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
    return resolved(own, config.hydra)


def test_a_users_file_may_set_what_ours_sets_too(tmp_path):
    name = f"{__name__}.Functional"
    text = f"# @package _global_\nmethod: {{_target_: {name}, k: 10}}"
    settings = composed(tmp_path, "experiment/own.yaml", text, "+experiment=own")
    assert settings["method"] == {"_target_": name, "k": 10}


def test_a_users_file_for_a_network_names_only_its_class(tmp_path):
    text = "_target_: rulkit.models.neural.GRU"
    settings = composed(tmp_path, "network/own.yaml", text, "+experiment=neural", "network=own")
    assert settings["method"]["network"]["_partial_"]


def test_a_protocol_must_return_an_evaluation(train, tiny_job):
    with pytest.raises(InputError, match="must return an Evaluation"):
        train("protocol._target_=operator.is_", *tiny_job)
