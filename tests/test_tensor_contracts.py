"""One body of tests for every public tensor function and module."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
import torch
from torch import nn

from rulkit import features as F
from rulkit import models, selection
from rulkit.errors import InputError

RATE, FAULT_HZ = 2000.0, F.fault_frequencies(20, 9, 7.94, 39.04)


def whole_numbers(*shape, device="cpu", scale=5000):
    """Values that int16 and float32 hold exactly, and whose differences overflow int16."""
    noise = torch.randn(shape, generator=torch.Generator("cpu").manual_seed(1), device="cpu")
    return (noise.clamp(-6, 6) * scale).round().double().to(device)


def rows(device="cpu"):
    x = whole_numbers(40, 3, device=device, scale=3)
    return x, (x[:, 0] + x[:, 1]).tanh() / 2 + 0.5


class Case(NamedTuple):
    call: Callable
    width: int = 1024
    gradient: bool = True
    exports: bool = True
    batched: bool = True
    """Whether the first axis holds independent items, and not a history."""


def first(function, *arguments):
    return lambda x: function(x, *arguments)[0]


COUNTED = ("rate", "histogram_entropy", "permutation_entropy")
SMOOTH = [name for name in F.TIME_FEATURES if not name.endswith(COUNTED)]
FUNCTIONS = {
    "time_features": Case(partial(F.time_features, names=SMOOTH)),
    "TimeFeatures": Case(F.TimeFeatures(["rms", "kurtosis", "median", "zero_crossing_rate"])),
    "amplitude_spectrum": Case(F.amplitude_spectrum),
    "hilbert_envelope": Case(F.hilbert_envelope),
    "spectral_features": Case(lambda x: F.spectral_features(x, RATE)),
    "fault_amplitudes": Case(lambda x: F.fault_amplitudes(x, RATE, FAULT_HZ)),
    "trend_features": Case(F.trend_features),
    "velocity_rms": Case(lambda x: F.velocity_rms(x, RATE)),
    "envelope_spectrum": Case(lambda x: F.envelope_spectrum(x, RATE, FAULT_HZ)[1]),
    "fault_scores": Case(lambda x: F.fault_scores(x, RATE, FAULT_HZ)),
    "diagnose": Case(lambda x: F.diagnose(x, RATE, FAULT_HZ), gradient=False),
    "severity_zone": Case(lambda x: F.severity_zone(x, 2, "rigid"), 8, gradient=False),
    "floored_log": Case(F.floored_log, 8),
    "trailing_mean": Case(first(F.trailing_mean, 3), 8, batched=False),
    "history_index": Case(first(F.history_index), 8, batched=False),
    "run_features": Case(first(F.run_features, ["ch0_peak", "b"], 3), 2, batched=False),
    # Sifting is a search that stops when the signal says so, not a formula.
    "emd": Case(F.emd, 64, gradient=False, exports=False),
    "imf_rms": Case(F.imf_rms, 64, gradient=False, exports=False),
    "health_features": Case(lambda x: F.health_features(x, RATE), 64, False, False),
}
MODULES = {
    "ELM": (lambda: models.ELM(20, 10.0), "target"),
    "SVR": (lambda: models.SVR(4.0, 0.05), "target"),
    "SVC": (lambda: models.SVC(4.0, 0.05), "labels"),
    "MLP": (lambda: models.MLP(4, epochs=5), "target"),
    "PCA": (models.PCA, None),
    "MinMaxScaler": (models.MinMaxScaler, None),
    "StandardScaler": (models.StandardScaler, None),
    "FuzzyCMeans": (models.FuzzyCMeans, None),
}
SEARCHES = {
    "rrelieff": lambda x, y: selection.rrelieff(x, y, 5),
    "separability": lambda x, y: selection.separability(x, (y > 0.5).long()),
    "analytic_gamma": lambda x, y: x.new_zeros(()) + selection.analytic_gamma(x, (y > 0.5).long()),
    "elm_grid": lambda x, y: models.elm_grid(x, y, x, y, axis(x), [2, 3]),
    "svr_grid": lambda x, y: models.svr_grid(x, y, x, y, axis(x), axis(x) / 64),
    "svc_grid": lambda x, y: models.svc_grid(x, y > 0.5, x, y > 0.5, axis(x), axis(x) / 64),
}
NO_TENSORS = {"fault_frequencies", "run_feature_names", "zone_limits"}


def axis(like):
    return torch.tensor([1.0, 4.0], device=like.device)


def fitted(name, device="cpu", dtype=torch.float64):
    make, needs = MODULES[name]
    x, y = rows(device)
    return make().fit(x.to(dtype), *{"target": [y], "labels": [(y > 0.5).long()], None: []}[needs])


@pytest.fixture(params=[*FUNCTIONS, *MODULES])
def subject(request, device):
    """A case and its input."""
    if request.param in FUNCTIONS:
        case = FUNCTIONS[request.param]
        return case, whole_numbers(5, case.width, device=device)
    module = fitted(request.param, device)
    return Case(module, gradient=request.param != "SVC"), rows(device)[0][:5] + 1


def assert_near(found, expected, tolerance):
    """Within a share of the value, or of its column's size."""
    found, expected = found.double(), expected.double()
    assert found.shape == expected.shape
    assert ((found - expected).abs() <= tolerance * (expected.abs().amax(0) + 1e-3)).all()


def test_every_public_name_is_held_to_the_contract():
    public = {
        name
        for package in (F, models, selection)
        for name in package.__all__
        if inspect.isfunction(value := getattr(package, name))
        or (inspect.isclass(value) and issubclass(value, nn.Module))
    }
    assert public - NO_TENSORS == {*FUNCTIONS, *MODULES, *SEARCHES}


def test_integers_and_both_floats_agree(subject):
    case, x = subject
    single = case.call(x.float())
    assert single.device == x.device
    assert_near(single, case.call(x), 5e-3)
    for dtype in (torch.int16, torch.int64):
        assert_near(case.call(x.to(dtype)), single, 5e-3)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_features_take_16_bit_floats_and_keep_their_precision_under_autocast(name, device):
    case = FUNCTIONS[name]
    x = whole_numbers(5, case.width, device=device, scale=30).float()  # Exact in 16 bits.
    expected = case.call(x)
    for dtype in (torch.bfloat16, torch.float16):
        if name != "TimeFeatures":  # A layer answers in its input's type.
            torch.testing.assert_close(case.call(x.to(dtype)), expected, rtol=0, atol=0)
        with torch.autocast(x.device.type, dtype):
            torch.testing.assert_close(case.call(x), expected, rtol=0, atol=0)
            assert_near(case.call(x.to(dtype)), expected, 1e-2)


def test_a_batch_equals_its_items(subject):
    case, x = subject
    whole = case.call(x)
    if case.batched:
        assert_near(torch.stack([case.call(item) for item in x]), whole, 1e-5)
        assert_near(case.call(x[1:].unflatten(0, (2, 2))).flatten(0, 1), whole[1:], 1e-5)
    else:
        assert_near(case.call(x[:3]), whole[:3], 1e-9)


def test_the_gradient_is_the_slope(subject):
    case, x = subject
    if not case.gradient:
        assert_near(case.call(x.clone().requires_grad_()).detach(), case.call(x), 1e-9)
        return
    x = x / x.std() + whole_numbers(*x.shape, device=x.device).flip(-1).sin() / 100  # No ties.
    plain, direction = case.call(x), x.flip(0, -1).cos()
    assert not plain.requires_grad or list(case.call.parameters())
    weights = torch.ones_like(plain).cumsum(-1).cos() / (plain.detach().abs().amax(0) + 1)
    found = case.call(x.requires_grad_())
    assert_near(found.detach(), plain.detach(), 1e-9)
    (gradient,) = torch.autograd.grad((found * weights).sum(), x)
    step = 1e-7
    with torch.no_grad():
        ahead, behind = case.call(x + step * direction), case.call(x - step * direction)
    slope = ((ahead - behind) * weights).sum().item() / (2 * step)
    assert (gradient * direction).sum().item() == pytest.approx(slope, rel=1e-2)


def test_silence_and_exact_zeros_have_a_finite_gradient(subject):
    case, x = subject
    x = x.float() / x.std()
    x[0], x[1, ::2] = 0, 0
    found = case.call(x.requires_grad_())
    if case.gradient:
        assert torch.autograd.grad(found.sum(), x)[0].isfinite().all()
    assert not found.isnan().any()


class Wrapped(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


@pytest.mark.parametrize("name", [*(n for n, c in FUNCTIONS.items() if c.exports), *MODULES])
def test_an_export_answers_for_other_rows(name):
    case = FUNCTIONS.get(name) or Case(fitted(name), 3)
    x = whole_numbers(12, case.width, scale=3).float() + 0.5
    shapes = ({0: torch.export.Dim.DYNAMIC},) if case.batched else None
    exported = torch.export.export(Wrapped(case.call), (x[:5],), dynamic_shapes=shapes).module()
    others = x[5:] if case.batched else x[5:10]
    assert_near(exported(others), case.call(others), 1e-4)


def test_features_feed_a_float32_layer():
    network = nn.Sequential(F.TimeFeatures(), nn.Linear(60, 1))
    x = whole_numbers(4, 64, scale=2).float().requires_grad_()
    network(x).sum().backward()
    assert x.grad.isfinite().all()
    assert x.grad.any()


@pytest.mark.parametrize("name", MODULES)
class TestFittedModules:
    def test_a_fresh_module_takes_the_state(self, name, device):
        module, fresh, x = fitted(name, device), MODULES[name][0](), rows(device)[0]
        fresh.load_state_dict(module.state_dict())
        for twin in (fresh, copy.deepcopy(module)):
            torch.testing.assert_close(twin(x), module(x), rtol=0, atol=0)
            ours = {value.data_ptr() for value in module.state_dict().values()}
            assert not ours & {value.data_ptr() for value in twin.state_dict().values()}

    def test_to_moves_everything(self, name):
        module, x = fitted(name), rows()[0]
        expected = module(x)
        assert_near(module.to(torch.float32)(x.float()), expected, 1e-3)
        assert torch.float64 not in {value.dtype for value in module.state_dict().values()}
        fresh = MODULES[name][0]().to("meta")
        fresh.load_state_dict({k: v.to("meta") for k, v in module.state_dict().items()})
        for moved in (fresh, module.to("meta")):
            assert all(value.is_meta for value in moved.state_dict().values())

    @pytest.mark.parametrize("dtype", [torch.int16, torch.float32])
    def test_it_fits_to_any_type(self, name, device, dtype):
        x = rows(device)[0]
        assert_near(fitted(name, device, dtype)(x), fitted(name, device)(x), 1e-3)

    def test_it_says_when_it_is_not_fitted_or_the_width_is_wrong(self, name):
        with pytest.raises(InputError, match=f"{name} is not fitted"):
            MODULES[name][0]()(rows()[0])
        with pytest.raises(InputError, match="3 features"):
            fitted(name)(rows()[0][:, :2])


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32])
@pytest.mark.parametrize("name", SEARCHES)
def test_searches_take_any_type_and_tensors_as_axes(name, device, dtype):
    x, y = rows(device)
    assert_near(SEARCHES[name](x.to(dtype), y), SEARCHES[name](x.requires_grad_(), y), 1e-4)
