"""The values that other libraries' models hold come back as they were."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric.utilities import AttributeDict

from rulkit.errors import InputError
from rulkit.serving import storage


def reloaded(value, folder, trusted=()):
    storage.write(folder / "file", "test", value)
    return storage.read(folder / "file", "test", torch.device("cpu"), trusted)


class Hidden:
    pass


@given(st.binary(), st.sampled_from([bytes, bytearray]))
def test_bytes_keep_their_content_and_type(tmp_path, content, kind):
    loaded = reloaded(kind(content), tmp_path)
    assert (type(loaded), loaded) == (kind, content)


def test_empty_and_odd_values_come_back_equal(tmp_path):
    values = [b"", (), {}, set(), slice(1, None, 2)]
    assert reloaded(values, tmp_path) == values


@pytest.mark.parametrize(
    ("kind", "trusted"), [(np.random.RandomState, []), (np.random.default_rng, ["numpy"])]
)
def test_a_random_generator_goes_on_where_it_stopped(tmp_path, kind, trusted):
    generator = kind(3)
    generator.normal(size=5)
    assert reloaded(generator, tmp_path, trusted).normal() == generator.normal()


def test_what_an_array_of_objects_holds_needs_trust_too(tmp_path):
    objects = np.array([[Hidden(), [1, 2]]], object)
    with pytest.raises(InputError, match=r"needs .*Hidden"):
        reloaded(objects, tmp_path)
    ((hidden, numbers),) = reloaded(objects, tmp_path, [Hidden])
    assert (type(hidden), numbers) == (Hidden, [1, 2])


def test_a_subclass_of_partial_is_saved_as_a_plain_one(tmp_path):
    class Own(partial):
        pass

    loaded = reloaded(Own(torch.clamp, max=1.0), tmp_path, [partial])
    assert (type(loaded), loaded(torch.tensor(3.0))) == (partial, 1)


def test_lightnings_hyperparameters_keep_their_attributes(tmp_path):
    assert reloaded(AttributeDict(lr=0.1), tmp_path).lr == 0.1
