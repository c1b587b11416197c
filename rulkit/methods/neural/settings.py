"""What a user can set of :class:`~rulkit.methods.Neural`, and the checks of that."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import nn

from rulkit.core import Method
from rulkit.core.targets import Target
from rulkit.errors import InputError, check_count
from rulkit.methods.neural.inputs import Inputs
from rulkit.methods.neural.windows import check_window
from rulkit.models.checks import positive_numbers

ADAPTATIONS = ("none", "dann", "mmd")


def lightning_package(kind: type) -> str:
    """Name the package whose ``LightningModule`` a class derives from, or "" for a plain network.

    This does not import Lightning, which serving does not need.
    """
    for base in kind.__mro__:
        if base.__module__.endswith(".core.module") and base.__name__ == "LightningModule":
            return base.__module__.removesuffix(".core.module")
    return ""


@dataclass
class NeuralSettings(Method):
    """The arguments of :class:`~rulkit.methods.Neural`."""

    network: Any
    """The class, or a ``functools.partial`` of it, whose keywords become ``arguments``."""
    window: int = 32
    arguments: dict[str, Any] = field(default_factory=dict)
    """Further keywords of the network's constructor. One that takes ``window`` is given it."""
    inputs: Sequence[str] = Inputs.kinds
    """What the network sees: see :class:`Inputs`."""
    lr: Sequence[float] = (0.005, 0.02)
    """The learning rates to search."""
    weight_decay: float = 0.1
    jitter: float | None = None
    """The spread of the random shift that each input gets in training, the same over a window.
    None is 0.5, or 0 for a ``LightningModule``."""
    batch_size: int = 32
    patience: int = 4
    """In epochs."""
    trials: int = 1
    """Ensembles with different random numbers, which train as one batch."""
    seed: int = 0
    trainer: dict[str, Any] = field(default_factory=dict, metadata={"saved": False})
    """Keyword arguments of Lightning's ``Trainer``."""
    batches_per_epoch: int = 16
    target: str = "life_fraction"
    cap_s: float | None = None
    """These two choose the label: see :class:`~rulkit.core.targets.Target`."""
    adaptation: str = "none"
    """``dann`` or ``mmd`` also aligns the network's codes with those of the unlabelled runs."""
    adaptation_weight: float = 0.1
    """Of the domain penalty, which is added to the mean squared error."""

    trained_with: dict[str, Any] = field(init=False, repr=False)
    """What a file can hold of ``trainer``. It tells one job's unfinished fits from another's."""

    def __post_init__(self) -> None:
        if isinstance(self.network, partial):
            self.network, self.arguments = self.network.func, self.network.keywords | self.arguments
        self._check_network()
        if self.jitter is None:
            self.jitter = 0.0 if lightning_package(self.network) else 0.5
        self.lr = positive_numbers("lr", self.lr)
        self.inputs = list(Inputs(self.inputs).kinds)
        self._check_settings()
        self.trainer = {key: value for key, value in self.trainer.items() if value is not None}
        self.trained_with = {
            key: value if isinstance(value, str | int | float) else type(value).__name__
            for key, value in self.trainer.items()
        }

    def _check_network(self) -> None:
        if not (isinstance(self.network, type) and issubclass(self.network, nn.Module)):
            raise InputError(
                "network: expected an nn.Module class, such as Net and not Net(...), "
                f"since each fold builds its own; got a {type(self.network).__name__}"
            )
        try:
            inspect.signature(self.network).bind(**self.keywords(features=1))
        except TypeError as error:
            raise InputError(f"network: {self.label}(features=n, ...): {error}") from None

    def _check_settings(self) -> None:
        for key in ("batch_size", "batches_per_epoch", "patience", "trials"):
            check_count(key, getattr(self, key))
        check_window(self.window)
        Target(self.target, self.cap_s)
        for key in ("weight_decay", "jitter", "adaptation_weight"):
            if not 0 <= getattr(self, key) < math.inf:
                raise InputError(f"{key}={getattr(self, key)}: expected 0 or more")
        if self.adaptation not in ADAPTATIONS:
            raise InputError(f"adaptation={self.adaptation}: expected {', '.join(ADAPTATIONS)}")

    @property
    def label(self) -> str:
        name = vars(self.network).get("name")
        name = name if isinstance(name, str) else self.network.__name__
        return name if self.adaptation == "none" else f"{name}_{self.adaptation}"

    @property
    def uses_unlabelled(self) -> bool:  # type: ignore[override]
        asks = "unlabelled" in getattr(self.network, "batch_extras", ())
        return asks or self.adaptation != "none"

    def keywords(self, features: int) -> dict[str, Any]:
        """Return the arguments of the network's constructor."""
        keywords = {"features": features}
        if "window" in inspect.signature(self.network).parameters:
            keywords["window"] = self.window
        return {**keywords, **self.arguments}
