"""From Hydra's composed config to plain settings."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from rulkit.errors import InputError

_installed = find_spec("rulkit.conf")
# In a clone, the package shadows the installed one, and the configs lie beside it.
CONFIG_FOLDER = (
    Path(str(_installed.origin)).parent if _installed else Path(__file__).parents[2] / "conf"
)
READ_BY_THE_JOB = ("data.end_of_life", "model.max_rows")


def _plain(config: Any, resolve: bool = False) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=resolve))


def resolved(config: DictConfig, hydra: Any) -> dict[str, Any]:
    """Resolve a job's config, and check that all of it is read. ``hydra`` is Hydra's own part."""
    from rulkit.train.unread import refuse_unread  # Imported late, as it loads PyTorch.

    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    settings = _plain(own, resolve=True)
    overridden = {text.lstrip("+~").partition("=")[0] for text in hydra.overrides.task}
    for group, choice in hydra.runtime.choices.items():
        path = CONFIG_FOLDER / group / f"{choice}.yaml"
        if isinstance(settings.get(group), dict) and path.is_file():
            ours = _plain(OmegaConf.load(path))
            if settings[group].get("_target_") != ours.get("_target_"):
                _drop_inherited(group, settings[group], ours, overridden | _in_users_files(hydra))
    if "methods" in settings:
        only = list(settings["methods"]) if settings["only"] is None else settings["only"]
        settings["only"] = only if isinstance(only, list) else [only]
    refuse_unread(_plain(own), settings, overridden, " ".join(hydra.overrides.hydra))
    if "methods" in settings:
        _complete_entries(settings)
    elif "network" in settings and isinstance(settings["method"].get("network"), dict):
        # The network stays a factory, so that each fold builds its own.
        settings["method"]["network"]["_partial_"] = True
    return settings


def _complete_entries(settings: dict[str, Any]) -> None:
    """Spell out a leaderboard's short forms: a network alone, and a feature set by its name."""
    del settings["method"], settings["model"], settings["baselines"]
    neural = settings.pop("neural", {})
    for name, entry in settings["methods"].items():
        if not isinstance(entry, dict):
            continue
        if isinstance(network := entry.get("network"), dict):
            del entry["network"]
            method = neural.get("method", {}) | entry.get("method", {})
            entry["method"] = method | {"network": network | {"_partial_": True}}
            entry.setdefault("features", neural.get("features"))
        if isinstance(features := entry.get("features"), str):
            known = {path.stem: path for path in sorted(CONFIG_FOLDER.glob("features/*.yaml"))}
            if features not in known:
                raise InputError(f"methods.{name}.features={features}: expected {', '.join(known)}")
            entry["features"] = _plain(OmegaConf.load(known[features]))


def _in_users_files(hydra: Any) -> set[str]:
    """The keys, such as ``method.k``, that the chosen files of a ``--config-dir`` set."""
    chosen = [f"{group}/{choice}" for group, choice in hydra.runtime.choices.items()]
    folders = {Path(s.path) for s in hydra.runtime.config_sources if s.schema == "file"}
    keys = set()
    for folder in folders - {CONFIG_FOLDER}:
        for name in hydra.job.config_name, *chosen:
            if (path := (folder / f"{name.removesuffix('.yaml')}.yaml")).is_file():
                content = _plain(OmegaConf.load(path))
                groups = {group: own for group, own in content.items() if isinstance(own, dict)}
                keys |= {f"{group}.{key}" for group, own in groups.items() for key in own}
    return keys


def _drop_inherited(
    group: str, section: dict[str, Any], ours: dict[str, Any], by_user: set[str]
) -> None:
    """Remove the settings that a user's class has only inherited from the class that it replaces.

    ``method._target_=mine.Method`` means that class with its own defaults. A link such as
    ``seed: ${seed}`` stays if the class takes it.
    """
    from rulkit.train.building import takes, target

    kind = target(group, section)
    for key, value in ours.items():
        if key.startswith("_") or f"{group}.{key}" in (*by_user, *READ_BY_THE_JOB):
            continue
        if str(value).startswith("${model."):
            inherited = not (takes(kind, key) and takes(kind, "grid"))
        elif str(value).startswith("${"):
            inherited = not takes(kind, key)
        else:
            inherited = section.get(key) == value
        if inherited:
            section.pop(key, None)
