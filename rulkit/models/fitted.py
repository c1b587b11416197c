"""The base of modules whose tensors get their shapes from ``fit``."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rulkit.errors import InputError


class Fitted(nn.Module):
    """Its buffers, or its parameters if it is ``trainable``, are None until fitted or loaded."""

    device_marker: Tensor
    """Empty and never saved. It follows ``to(device)`` while there is nothing else to move."""

    def __init__(self, *names: str, trainable: bool = False) -> None:
        super().__init__()
        self.fitted_names = names
        self.trainable = trainable
        register = self.register_parameter if trainable else self.register_buffer
        for name in names:
            register(name, None)
        self.register_buffer("device_marker", torch.empty(0, device="cpu"), persistent=False)
        self.register_load_state_dict_pre_hook(_make_room)

    def check_fitted(self) -> None:
        """Refuse to go on before ``fit`` or ``load_state_dict``."""
        if getattr(self, self.fitted_names[-1]) is None:
            raise InputError(f"this {type(self).__name__} is not fitted: call fit first")


def _make_room(module: Fitted, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """Allocate what is about to be loaded, whose shape depends on the rows that it was fitted to.

    A module that was never moved takes the device of the state.
    """
    device = None if module.device_marker.is_cpu else module.device_marker.device
    for name in module.fitted_names:
        loaded = state.get(prefix + name)
        held = getattr(module, name)
        if loaded is not None and (held is None or held.shape != loaded.shape):
            room = torch.empty_like(loaded, device=device)
            setattr(module, name, nn.Parameter(room) if module.trainable else room)
