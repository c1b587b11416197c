from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rulkit.errors import InputError
from rulkit.features.history import floored_log, history_index, trailing_mean

X = np.random.default_rng(0).uniform(0.1, 5, (40, 3))


@pytest.mark.parametrize("window", [1, 11, 60])
def test_trailing_mean_equals_pandas(device, window):
    ours, _ = trailing_mean(torch.tensor(X, device=device), window)
    np.testing.assert_allclose(ours.cpu(), pd.DataFrame(X).rolling(window, min_periods=1).mean())


def test_a_spike_leaves_no_trace_after_its_window():
    means, _ = trailing_mean(torch.tensor([1e30, 1.0, 2.0, 3.0]), 2)
    assert means[2:].tolist() == [1.5, 2.5]


def test_history_index_equals_pandas(device):
    expected = (X / pd.DataFrame(X).expanding().mean().shift()).fillna(1)
    np.testing.assert_allclose(history_index(torch.tensor(X, device=device))[0].cpu(), expected)


def test_history_index_after_silence():
    assert history_index(torch.tensor([0.0, 0.0, 3.0, 2.0]))[0].tolist() == [1, 1, 1, 2]


def test_floored_log():
    logs = floored_log(torch.tensor([0.0, -2.0], dtype=torch.float64), floor=0.5)
    np.testing.assert_allclose(logs, np.log([0.5, 2.5]))


@pytest.mark.parametrize("function", [history_index, partial(trailing_mean, window=11)])
@given(cuts=st.lists(st.integers(0, 40), max_size=12).map(sorted))
def test_pieces_equal_the_whole_with_a_bounded_memory(function, cuts):
    x, past, parts = torch.tensor(X), None, []
    for piece in x.tensor_split(cuts):
        part, past = function(piece, past=past)
        parts.append(part)
        assert len(past) <= 10
    torch.testing.assert_close(torch.cat(parts), function(x)[0], rtol=1e-14, atol=0)


def test_refuses_an_empty_window():
    with pytest.raises(InputError, match="window=0"):
        trailing_mean(torch.ones(3), 0)
