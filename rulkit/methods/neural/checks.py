"""Checks that a user's network answers in a way that can be scored and served."""

import torch
from torch import Tensor, nn

from rulkit.errors import InputError
from rulkit.methods.clock import LEVELS
from rulkit.methods.neural.building import seeded
from rulkit.methods.neural.settings import lightning_package

ROUNDING = {"cpu": 1e-4, "cuda": 2e-3}
"""Answers that differ by less are the same. cuDNN may compute in TF32, which rounds coarsely."""


def quantiles_of(network: nn.Module) -> list[float]:
    """Return the levels that a network predicts, in rising order; none for a point estimate."""
    levels = getattr(network, "quantiles", None) if lightning_package(type(network)) else None
    return [] if levels is None else sorted(round(float(level), 6) for level in levels)


def check_network(network: nn.Module, x: Tensor, name: str) -> None:
    """Try an untrained network on a batch of windows, so that a mistake costs no training."""
    levels = quantiles_of(network)
    if levels and not set(LEVELS) <= set(levels):
        raise InputError(
            f"network: {name}.quantiles is {levels}, but must include 0.05, 0.5 and 0.95, which "
            "give the estimate and its 90% interval"
        )
    answer = network.eval()(x)
    got = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
    if got != ((len(x), len(levels)) if levels else (len(x),)):
        raise InputError(
            f"network: {name} must map (batch, window, features) to (batch,), or to a column for "
            f"each level if it is a LightningModule that lists its `quantiles`, but "
            f"{tuple(x.shape)} gave {got}"
        )
    check_windows_are_independent(network, x, name)


def check_windows_are_independent(network: nn.Module, x: Tensor, name: str) -> None:
    """Require that a window's answer is the same alone as within the batch ``x``.

    A bearing's windows are scored in batches, later ones included, and monitored one at a time.
    """
    together = _answers(network, x)
    # Dropout draws the same masks only for a batch of the same shape.
    is_random = not torch.equal(together, _answers(network, x, seed=1))
    copies = len(x) if is_random else 1
    for place in (0, len(x) - 1):
        alone = _answers(network, x[[place] * copies])[place % copies]
        if _differ(alone, together[place]):
            raise InputError(
                f"network: {name}'s answer for a window depends on the other windows of its batch, "
                "or on earlier calls, so a monitor could not repeat its score. Usual causes are an "
                "nn.LSTM, nn.GRU or attention layer without batch_first=True, and a mean or a "
                "position along dimension 0"
            )


def check_rebuilt(trained: nn.Module, rebuilt: nn.Module, x: Tensor, name: str) -> None:
    """Require that a new module with the trained one's weights gives the same answers."""
    if _differ(_answers(trained, x), _answers(rebuilt, x)):
        raise InputError(
            f"network: {name} learns something that is neither a parameter nor a buffer, and that "
            "a saved model would lose; keep it with register_buffer in __init__"
        )


def _answers(network: nn.Module, x: Tensor, seed: int = 0) -> Tensor:
    """Return ``(batch, outputs)``, with any random numbers drawn from ``seed``."""
    with seeded(seed, x.device), torch.no_grad():
        # A network that ends in squeeze() drops the axis of a batch of one.
        return network.eval()(x.clone()).reshape(len(x), -1)


def _differ(ours: Tensor, theirs: Tensor) -> bool:
    rounding = ROUNDING[ours.device.type]
    return not torch.allclose(ours, theirs, rtol=rounding, atol=rounding, equal_nan=True)
