"""Remaining-useful-life prediction for rolling bearings."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rulkit.serving.model import Model


def load(path: str | Path, device: str = "auto") -> "Model":
    """Open a ``model.safetensors`` on ``auto``, ``cpu``, ``cuda`` or ``cuda:N``."""
    # Imported here, so that commands answer --help without loading PyTorch.
    from rulkit.devices import resolve_device
    from rulkit.serving import storage

    return storage.read(Path(path), "model", resolve_device(device))
