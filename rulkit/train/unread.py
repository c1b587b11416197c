"""Refusing the settings that nothing would read, since the job would not be the one meant."""

import re
from collections.abc import Collection
from typing import Any

from rulkit.data import Table
from rulkit.errors import InputError
from rulkit.train.building import Config, takes, target

ALWAYS_THERE = {"method", "model", "trials", "cost", "neural", "trainer"}
"""Our own configs bring these along, so they count only where the command line sets them."""
LINK = r"\$\{(?:oc\.select:)?\.*(\w+)"
"""Finds the section that a link such as ``${model.max_rows}`` leads into."""
UNREAD = "nothing reads this setting here"


def refuse_unread(raw: Config, settings: Config, overridden: Collection[str], hydra: str) -> None:
    """Raise an ``InputError`` for the first setting that nothing reads.

    ``raw`` is the config before its links are resolved, ``overridden`` has the keys of the command
    line, and ``hydra`` is the text of the overrides of Hydra's own settings.
    """
    read = _read_directly(raw, settings)
    while linked := set(re.findall(LINK, f"{hydra} {read}")) & set(raw) - set(read):
        read |= {key: raw[key] for key in linked}
    # The group logger is a part of the section trainer.
    by_user = {key.partition(".")[0].replace("logger", "trainer") for key in overridden}
    for key, value in raw.items():
        is_meant = key in by_user or (value and key not in ALWAYS_THERE)
        if is_meant and key not in read and not key.startswith("_"):
            raise InputError(f"{key}: {UNREAD}. Is it misspelt, or for another method or protocol?")
    if "trainer" in read:
        _check_trainer(settings["trainer"])
    for key in overridden:
        match key.split("."):
            case ["features", *_] | ["neural", "features", *_] | ["methods", _, "features", *_] if (
                _has_only_tables(settings)
            ):
                raise InputError(f"{key}: {UNREAD}; a table's columns are its features")
            case ["methods", name, _, *_] if name not in read["methods"]:
                raise InputError(f"{key}: {UNREAD}; {name} is not in only")


def _check_trainer(arguments: Config) -> None:
    """A leaderboard would notice only at its first network, and then go on without networks."""
    from lightning.pytorch import Trainer  # It is slow to import.

    for name in arguments:
        if not takes(Trainer, name):
            raise InputError(f"trainer.{name}: no such argument of Lightning's Trainer")


def _has_only_tables(settings: Config) -> bool:
    sources = filter(settings.get, ("data", "test_data"))
    return all(target(key, settings[key]) is Table for key in sources)


def _read_directly(raw: Config, settings: Config) -> dict[str, Any]:
    """The sections that the job itself reads. Of a leaderboard's entries, those that are fitted."""
    keys = ["seed", "device", "cache_dir", "refit", "cap_s", "data", "features", "protocol"]
    protocol = target("protocol", settings["protocol"])
    if not takes(protocol, "true_rul_s"):
        keys += ["cost", "test_data"] if takes(protocol, "test") else ["cost"]
    if "methods" in raw:
        keys += ["methods", "only"]
        listed = {name: own for name, own in raw["methods"].items() if isinstance(own, dict)}
        names = [*settings["only"], *(listed.get(n, {}).get("beside") for n in settings["only"])]
        raw = {**raw, "methods": {name: listed.get(name, {}) for name in names}}
        if any("network" in entry for entry in raw["methods"].values()):
            keys.append("neural")
    elif takes(target("method", settings["method"]), "grid"):
        keys += ["method", "model", "baselines"]
    else:
        keys.append("method")
    return {key: raw[key] for key in keys if key in raw}
