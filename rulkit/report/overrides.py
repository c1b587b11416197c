"""Configs as people type them."""

from collections.abc import Mapping, Sequence
from typing import Any

DIGESTS = ("data", "code")
"""The keys under which a job's settings hold the digests of what it ran on."""


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give nested keys their dotted names.

    >>> flattened({"seed": 0, "model": {"C": [1, 2], "trainer": {}}})
    {'seed': 0, 'model.C': [1, 2]}
    """
    flat: dict[str, Any] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def labels(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name flattened configs by as few keys as tell them apart. Short keys are tried first.

    >>> labels([{"method.trials": n, "trials": n, "seed": 0} for n in (1, 5)])
    ['trials=1', 'trials=5']
    """
    keys = dict.fromkeys(key for own in settings for key in own)
    names = [""] * len(settings)
    for key in sorted(keys, key=lambda key: (key in DIGESTS, key.count("."))):
        longer = [f"{name} {key}={own.get(key)}" for name, own in zip(names, settings, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    return list(map(str.strip, names))
