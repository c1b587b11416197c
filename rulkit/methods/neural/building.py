"""Building copies of a network from its class and its settings."""

import copy
import inspect
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from rulkit.core.chance import forked
from rulkit.errors import InputError
from rulkit.methods.neural.inputs import Inputs


def lightning_package(kind: type) -> str:
    """Name the package whose ``LightningModule`` a class derives from, or "" for a plain network.

    This does not import Lightning, which serving does not need.
    """
    for base in kind.__mro__:
        if base.__module__.endswith(".core.module") and base.__name__ == "LightningModule":
            return base.__module__.removesuffix(".core.module")
    return ""


def check_class(kind: Any, window: int, arguments: Mapping[str, Any]) -> None:
    """Require a module class whose constructor takes ``features`` and these arguments."""
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(
            "network: expected an nn.Module class, such as Net and not Net(...), "
            f"since each fold builds its own; got a {type(kind).__name__}"
        )
    try:
        inspect.signature(kind).bind(**_keywords(kind, 1, window, arguments))
    except TypeError as error:
        raise InputError(f"network: {kind.__name__}(features=n, ...): {error}") from None


@dataclass(frozen=True)
class NetworkBuilder:
    """Builds networks of one class, with the same first weights at every call."""

    kind: type
    window: int
    arguments: Mapping[str, Any]
    seed: int
    label: str
    """What messages call the network."""

    @property
    def reads_a_file(self) -> bool:
        """Whether an argument of the constructor, given or by default, names a file."""
        parameters = inspect.signature(self.kind).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        return _names_a_file({**defaults, **self.arguments})

    def build(
        self, inputs: Inputs, count: int, template: nn.Module | None = None
    ) -> list[nn.Module]:
        """Return networks on the device of the inputs: new ones, or copies of ``template``."""
        device = inputs.centre.device
        with seeded(self.seed, device):
            if template is not None:
                return [copy.deepcopy(template).to(device) for _ in range(count)]
            return [self._new(inputs.features).to(device) for _ in range(count)]

    def _new(self, features: int) -> nn.Module:
        # An argument such as a pretrained encoder must not carry what one fold learns into another.
        keywords = _keywords(self.kind, features, self.window, copy.deepcopy(self.arguments))
        with torch.device("cpu"):  # So that the first weights are the same for any device.
            network = self.kind(**keywords)
            if lightning_package(self.kind):
                network.configure_model()
            if any(map(is_lazy, network.parameters())):
                network.eval()(torch.zeros(2, self.window, features))
                network.train()
        return network


def _keywords(
    kind: type, features: int, window: int, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    keywords = {"features": features}
    if "window" in inspect.signature(kind).parameters:
        keywords["window"] = window
    return {**keywords, **arguments}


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
