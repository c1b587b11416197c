import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import conv1d, gelu, pad

from rulkit.errors import InputError
from rulkit.models.neural import GRU, TCN, Transformer, Waveform
from rulkit.models.neural.ensemble import Looped, Stacked, can_stack
from tests.oracles.neural import NativeGRU


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@given(st.integers(1, 40), st.integers(1, 6))
def test_the_gru_is_pytorchs(window, features):
    ours, x = GRU(features, hidden=5), torch.randn(3, window, features)
    torch.testing.assert_close(ours(x), NativeGRU(ours)(x))


@pytest.mark.parametrize("window", [8, 16])
def test_the_tcn_is_a_stack_of_dilated_causal_convolutions(window):
    ours, x = TCN(3, hidden=4, levels=3), torch.randn(5, window, 3)
    h = ours.embed(x).mT
    for level, layer in enumerate(ours.kernels):
        kernel = layer.weight.view(4, 2, 4).mT
        h = h + gelu(conv1d(pad(h, (2**level, 0)), kernel, layer.bias, dilation=2**level))
    torch.testing.assert_close(ours(x), ours.head(h[..., 7::8].mean(-1)))


def test_the_transformers_layer_is_pytorchs():
    ours, x = Transformer(3).encoder[0], torch.randn(5, 8, 16)
    theirs = nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True, norm_first=True)
    theirs.norm1, theirs.self_attn.out_proj = ours.norm, ours.mix
    theirs.norm2, theirs.linear1, _, theirs.linear2 = ours.feed
    for name in ("weight", "bias"):
        joined = torch.cat([getattr(part, name) for part in (ours.query, ours.key, ours.value)])
        setattr(theirs.self_attn, f"in_proj_{name}", nn.Parameter(joined))
    torch.testing.assert_close(ours(x, 8), theirs(x))
    torch.testing.assert_close(ours(x, 1), theirs(x)[:, -1:])


@pytest.mark.parametrize("window", [1, 7])
@pytest.mark.parametrize("kind", [GRU, TCN, Transformer, Waveform])
def test_stacked_members_answer_as_they_do_alone(kind, window, device):
    with device:
        members, x = [kind(70) for _ in range(3)], torch.randn(3, 4, window, 70)
    assert can_stack(members[0], x[0])
    torch.testing.assert_close(Stacked(members)(x), Looped(members)(x))
    torch.testing.assert_close(Stacked(members).weights(), Looped(members).weights())


@pytest.mark.parametrize("kind", [GRU, TCN, Transformer, Waveform])
def test_a_network_loads_and_exports(kind):
    ours, fresh, x = kind(70), kind(70), torch.randn(4, 3, 70)
    fresh.load_state_dict(ours.state_dict())
    exported = torch.export.export(fresh, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.testing.assert_close(exported.module()(x[:2]), ours(x)[:2])


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(4), nn.RReLU()])
def test_random_numbers_and_running_statistics_are_not_stacked(layer):
    network = nn.Sequential(nn.Linear(3, 1), layer, nn.Flatten(), nn.Linear(4, 1), nn.Flatten(0))
    assert not can_stack(network, torch.randn(2, 4, 3))


def test_sizes_that_cannot_work():
    with pytest.raises(InputError, match="multiple of heads"):
        Transformer(3, hidden=5)
    with pytest.raises(InputError, match="use features=raw"):
        Waveform(33)
