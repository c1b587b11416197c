"""What can be saved, and what a file can make the loader do."""

import json
import sys
import threading
from collections import deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.linear_model import Ridge
from torch import nn

from rulkit.errors import InputError
from rulkit.serving import storage
from rulkit.serving.packing import Unpacker

Pair = namedtuple("Pair", "a b")
CPU = torch.device("cpu")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 4, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
        self.head = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 4), nn.BatchNorm1d(5))
        self.head[2].weight = self.head[0].weight
        self.squash = torch.tanh

    def forward(self, x):
        return self.squash(self.head(self.attention(self.gru(x)[0])))


@dataclass
class Box:
    content: object


def reloaded(value, path, trusted=(), device=CPU):
    storage.write(path / "file", "test", value)
    return storage.read(path / "file", "test", device, trusted)


def test_a_network_keeps_its_answers_its_mode_and_its_ties(tmp_path):
    net, x = Net().eval(), torch.randn(3, 5, 4)
    loaded = reloaded(net, tmp_path, [Net])
    torch.testing.assert_close(loaded(x), net(x), rtol=0, atol=0)
    assert loaded.head[2].weight is loaded.head[0].weight
    loaded.train()(x).sum().backward()
    assert all(parameter.grad is not None for parameter in loaded.parameters())


def test_plain_values_come_back_equal(tmp_path):
    value = Box({1: (2.5, None), "set": {"a"}, "pair": Pair(1, [2]), "class": torch.float16})
    assert reloaded(value, tmp_path, [Box, Pair]) == value
    halves = torch.tensor([1.5, -2], dtype=torch.bfloat16)
    assert torch.equal(reloaded(halves, tmp_path), halves)


@dataclass(slots=True)
class Slotted:
    content: object


def test_an_object_keeps_its_slots_and_its_items(tmp_path):
    value = Slotted(deque([1, 2], maxlen=3))
    loaded = reloaded(value, tmp_path, [Slotted, deque])
    assert loaded == value and loaded.content.maxlen == 3


def test_a_named_tuple_of_format_2_opens():
    loaded = Unpacker({}, {"mine.Pair": Pair}, CPU).unpack({"record": "mine.Pair", "items": [1, 2]})
    assert (loaded.a, loaded.b) == (1, 2)


def test_an_estimator_of_another_library(tmp_path):
    x = np.random.default_rng(0).random((9, 2))
    ridge = Ridge().fit(x, x[:, 0])
    np.testing.assert_array_equal(
        reloaded(ridge, tmp_path, ["sklearn"]).predict(x), ridge.predict(x)
    )


def test_a_class_may_move(tmp_path):
    moved = type("Box", (), {"__module__": "elsewhere"})
    assert type(reloaded(Box(1), tmp_path, [moved])) is moved


@pytest.mark.parametrize("content", [threading.Lock(), lambda: 0, iter([]), "a".upper])
def test_what_cannot_be_saved_is_named(tmp_path, content):
    with pytest.raises(InputError, match=r"content: .* cannot be saved"):
        storage.write(tmp_path / "file", "test", Box(content))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["this.Zen", "torch.load", "torch.nn.functional.torch", "json.os.getcwd", "Missing"]
)
@pytest.mark.parametrize("form", ["class", "object", "named", "record"])
def test_a_file_gets_nothing_that_is_not_trusted(tmp_path, name, form):
    node = {form: name, "settings": {}, "fitted": {}, "state": {}, "items": []}
    text = json.dumps({"dict": {"deep": [{"tuple": [node]}]}})
    about = {"rulkit": "test", "format_version": "2", "content": text}
    save_file({}, tmp_path / "file", about | {"checksum": storage._checksum(text, {})})
    with pytest.raises(InputError, match=name):
        storage.read(tmp_path / "file", "test", CPU, ["json"])
    assert "this" not in sys.modules
