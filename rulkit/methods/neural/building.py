"""Building copies of a network from its class and its settings."""

import copy
import inspect
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from rulkit.core.chance import forked
from rulkit.methods.neural.inputs import Inputs
from rulkit.methods.neural.settings import NeuralSettings, lightning_package


def build(
    settings: NeuralSettings, inputs: Inputs, count: int, template: nn.Module | None = None
) -> list[nn.Module]:
    """Return networks on the device of the inputs: new ones, or copies of ``template``.

    Their first weights are the same at every call.
    """
    device = inputs.centre.device
    with seeded(settings.seed, device):
        if template is not None:
            return [copy.deepcopy(template).to(device) for _ in range(count)]
        return [_new(settings, inputs.features).to(device) for _ in range(count)]


def _new(settings: NeuralSettings, features: int) -> nn.Module:
    # An argument such as a pretrained encoder must not carry what one fold learns into another.
    keywords = copy.deepcopy(settings.keywords(features))
    with torch.device("cpu"):  # So that the first weights are the same for any device.
        network = settings.network(**keywords)
        if lightning_package(settings.network):
            network.configure_model()
        if any(map(is_lazy, network.parameters())):
            network.eval()(torch.zeros(2, settings.window, features))
            network.train()
    return network


def reads_a_file(settings: NeuralSettings) -> bool:
    """Whether an argument of the network's constructor, given or by default, names a file."""
    parameters = inspect.signature(settings.network).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return _names_a_file({**defaults, **settings.arguments})


def _names_a_file(setting: Any) -> bool:
    """Whether a setting, or any within it, is the path of a file or folder that exists."""
    if isinstance(setting, Mapping):
        return any(map(_names_a_file, setting.values()))
    if isinstance(setting, list | tuple):
        return any(map(_names_a_file, setting))
    if not isinstance(setting, str | os.PathLike):
        return False
    # Path would take "" for the working folder, and raise for text that is too long for a name.
    return os.path.exists(os.path.expanduser(setting))  # noqa: PTH110, PTH111


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from ``seed``, and leave the caller's random numbers as they were.

    It also leaves a caller's inference mode, whose tensors could not be trained.
    """
    gpus = [device.index or 0] if device.type == "cuda" else []
    with forked(gpus), torch.inference_mode(False):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
