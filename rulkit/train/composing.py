"""From Hydra's composed config to plain settings."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rulkit.report.overrides import flattened

_installed = find_spec("rulkit.conf")
# In a clone, the package shadows the installed one, and the configs lie beside it.
CONFIG_FOLDER = (
    Path(str(_installed.origin)).parent if _installed else Path(__file__).parents[2] / "conf"
)
READ_BY_THE_JOB = ("data.end_of_life", "model.max_rows")


def _loaded(path: Path) -> Any:
    return OmegaConf.to_container(OmegaConf.load(path))


def resolved(config: DictConfig, hydra: Any) -> dict[str, Any]:
    """Resolve a job's config, and check that all of it is read. ``hydra`` is Hydra's own part."""
    from rulkit.train.unread import refuse_unread  # Imported late, as it loads PyTorch.

    raw: Any = OmegaConf.to_container(config)
    settings: Any = OmegaConf.to_container(config, resolve=True)
    overridden = [text.lstrip("+~").partition("=")[0] for text in hydra.overrides.task]
    kept = {*overridden, *_in_users_files(hydra), *READ_BY_THE_JOB}
    for group, choice in hydra.runtime.choices.items():
        if settings.get(group) and (path := CONFIG_FOLDER / f"{group}/{choice}.yaml").is_file():
            for key in _inherited(group, settings[group], _loaded(path)):
                if f"{group}.{key}" not in kept:
                    del settings[group][key], raw[group][key]
    if "methods" in settings:
        _complete_entries(settings)
    elif "network" in settings and isinstance(settings["method"].get("network"), dict):
        # The network stays a factory, so that each fold builds its own.
        settings["method"]["network"]["_partial_"] = True
    refuse_unread(raw, settings, overridden, " ".join(hydra.overrides.hydra))
    return settings


def _complete_entries(settings: dict[str, Any]) -> None:
    """Spell out a leaderboard's short forms: a network alone, and a feature set by its name."""
    only = list(settings["methods"]) if settings["only"] is None else settings["only"]
    settings["only"] = only if isinstance(only, list) else [only]
    del settings["method"], settings["model"], settings["baselines"]
    neural = settings.pop("neural", {})
    for name, entry in settings["methods"].items():
        match entry:
            case {"network": dict(network), **own}:
                method = neural.get("method", {}) | own.get("method", {})
                method["network"] = network | {"_partial_": True}
                entry = settings["methods"][name] = neural | own | {"method": method}
        match entry:
            case {"features": str(features)}:
                entry["features"] = _loaded(CONFIG_FOLDER / f"features/{features}.yaml")


def _in_users_files(hydra: Any) -> Iterator[str]:
    """The keys, such as ``method.k``, that the chosen files of a ``--config-dir`` set."""
    chosen = hydra.job.config_name, *(f"{g}/{name}" for g, name in hydra.runtime.choices.items())
    for source, name in product(hydra.runtime.config_sources, chosen):
        path = Path(source.path, f"{name.removesuffix('.yaml')}.yaml")
        if path.is_file() and not path.is_relative_to(CONFIG_FOLDER):
            yield from flattened(_loaded(path))


def _inherited(group: str, section: dict[str, Any], ours: dict[str, Any]) -> Iterator[str]:
    """The settings that a user's class has only inherited from the class that it replaces.

    ``method._target_=mine.Method`` means that class with its own defaults. A link such as
    ``seed: ${seed}`` stays if the class takes it.
    """
    from rulkit.train.building import takes, target

    # A file that builds on another of ours, as xgboost.yaml does, names no class itself.
    if ours.get("_target_") in (None, section.get("_target_")):
        return
    kind = target(group, section)
    for key in ours.keys() & section.keys() - {"_target_"}:
        if str(ours[key]).startswith("${model."):
            stays = takes(kind, key) and takes(kind, "grid")
        elif str(ours[key]).startswith("${"):
            stays = takes(kind, key)
        else:
            stays = section[key] != ours[key]
        if not stays:
            yield key
