"""Refusing the settings that nothing would read, since the job would not be the one meant."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rulkit.data import Table
from rulkit.errors import InputError
from rulkit.train.building import Config, takes, target

ALWAYS_THERE = ("method", "model", "baselines", "trials", "cost")
"""Every config has these, so they count only where the command line sets them."""
LINK = r"\$\{(?:oc\.select:)?\.*(\w+)"
"""Finds the section that a link such as ``${model.max_rows}`` leads into."""
HINTS = {
    "test_data": "it is for protocol=cross_dataset, which is the default with it",
    "network": "it is for +experiment=neural; a leaderboard takes +methods.NAME.network._target_",
    "trainer": "a trainer and its logger are for networks, as in +experiment=neural",
    "model": "it is for method=life_fraction",
    "method": "a leaderboard has its settings under methods.NAME.method",
    "trials": "it is for random regressors and networks",
    "cost": "the challenge has no whole lives to price",
}


def refuse_unread(raw: Config, settings: Config, overridden: Collection[str], hydra: str) -> None:
    """Raise an ``InputError`` for the first setting that nothing reads.

    ``raw`` is the config before its links are resolved, ``overridden`` has the keys of the command
    line, and ``hydra`` is the text of the overrides of Hydra's own settings.
    """
    read = _read_directly(raw, settings)
    while linked := set(re.findall(LINK, f"{hydra} {read}")) & set(raw) - set(read):
        read |= {key: raw[key] for key in linked}
    by_user = {key.partition(".")[0] for key in overridden}
    if "logger" in by_user and "trainer" not in read:
        raise InputError(f"logger: nothing reads this setting here; {HINTS['trainer']}")
    defaults = {*ALWAYS_THERE, "neural", "trainer"} if "methods" in raw else set(ALWAYS_THERE)
    for key in raw:
        if key not in read and key not in defaults - by_user and not key.startswith("_"):
            hint = HINTS.get(key, "add --cfg job to a command to see its keys")
            raise InputError(f"{key}: nothing reads this setting here; {hint}")
    for key in sorted(overridden):
        if hint := _why_unread(key.split("."), settings):
            raise InputError(f"{key}: nothing reads this setting here; {hint}")


def _why_unread(path: list[str], settings: Config) -> str:
    """For a key within a section that is read. Empty if it is read too."""
    match path:
        case ["features", *_] | ["neural", "features", *_] | ["methods", _, "features", *_] if (
            _has_only_tables(settings)
        ):
            return "a table's columns are its features, and data.columns picks among them"
        case ["methods", name, _, *_] if name not in _running(settings):
            return f"{name} is not in only"
        case ["neural", key, *_] if "methods" in settings and key not in ("method", "features"):
            return "there are neural.method and neural.features"
        case ["cost", "notice"] if settings["cost"].get("notice_s") is not None:
            return "cost.notice_s takes its place"
    return ""


def _has_only_tables(settings: Config) -> bool:
    sources = [key for key in ("data", "test_data") if settings.get(key)]
    return all(target(key, settings[key]) is Table for key in sources)


def _running(settings: Config) -> set[str]:
    """The names of the leaderboard's entries that are fitted, with those that they stand beside."""
    entries = {name: settings["methods"].get(name) for name in settings.get("only", ())}
    leaders = [entry.get("beside") for entry in entries.values() if isinstance(entry, Mapping)]
    return {*entries, *map(str, leaders)}


def _read_directly(raw: Config, settings: Config) -> dict[str, Any]:
    """The sections that the job itself reads."""
    keys = ["seed", "device", "cache_dir", "refit", "cap_s", "data", "features", "protocol"]
    protocol = target("protocol", settings["protocol"])
    if not takes(protocol, "true_rul_s"):
        keys += ["cost", "test_data"] if takes(protocol, "test") else ["cost"]
    if "methods" in raw:
        running = [raw["methods"].get(name) or {} for name in _running(settings)]
        raw = {**raw, "methods": running}
        keys += ["methods", "only"]
        if any(isinstance(entry, Mapping) and "network" in entry for entry in running):
            keys.append("neural")
    else:
        keys += ["method", "baselines", "trials"]
        if takes(target("method", settings["method"]), "grid"):
            keys.append("model")
    return {key: raw[key] for key in keys if key in raw}
