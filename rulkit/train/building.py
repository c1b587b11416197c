"""From a resolved config to the objects that it describes: ours and users' alike."""

import inspect
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rulkit.core import Method, Source
from rulkit.core.chance import seed_all
from rulkit.core.registry import imported
from rulkit.errors import InputError
from rulkit.extraction import Features

Config = Mapping[str, Any]
NUMBERS = (int, float, int | None, float | None)


def target(key: str, settings: Config) -> Any:
    """Import the class or function that the ``_target_`` of the section ``key`` names."""
    if not (name := settings.get("_target_")):
        raise InputError(f"{key}._target_ is not set: name a class, such as mine.MyClass")
    return imported(name)


def takes(kind: Any, name: str) -> bool:
    """Whether a class or function has a parameter of this name."""
    return name in inspect.signature(kind).parameters


def built(key: str, settings: Config, expected: type = object) -> Any:
    """Instantiate a section of the config. A constructor's error comes through as it is."""
    try:
        value = instantiate(_checked(key, settings), _convert_="all")
    except InstantiationException as error:
        raise error.__cause__ or error from None
    if not isinstance(value, expected):
        found = type(value).__name__
        raise InputError(f"{key}._target_: {found} is not a {expected.__name__}")
    return value


def _checked(key: str, settings: Any) -> Any:
    """Hold a section, and those within it, to the signature of its ``_target_``."""
    if not isinstance(settings, Mapping):
        return settings
    given = {name: _checked(f"{key}.{name}", value) for name, value in settings.items()}
    if "_target_" not in given:
        return given
    kind = target(key, given)
    if not takes(kind, "name"):  # Any section may have a name, for the reports.
        given.pop("name", None)
    try:
        inspect.signature(kind).bind_partial(**{n: n for n in given if not n.startswith("_")})
    except TypeError as error:
        raise InputError(f"{key}: {kind.__name__} {error}") from None
    for field in fields(kind) if is_dataclass(kind) else ():
        if field.name in given:
            _fit_to_field(key, field, given)
    return given


def _fit_to_field(key: str, field: Field, given: dict[str, Any]) -> None:
    """Check that a number is one. For a list, null is its default and 1 means [1]."""
    value = given[field.name]
    declared: Any = field.type
    if declared in NUMBERS and not isinstance(value, declared | int):
        expected = inspect.formatannotation(declared)
        raise InputError(f"{key}.{field.name}={value}: expected the type {expected}")
    default = field.default if field.default_factory is MISSING else field.default_factory()
    if isinstance(default, list | tuple) and not isinstance(value, list):
        given[field.name] = default if value is None else [value]


def source(config: Config, cache_dir: str, key: str = "data") -> Source:
    """Build the reader of ``data`` or ``test_data``."""
    settings = dict(config[key])
    if (end := settings.pop("end_of_life", "last_file")) not in ("last_file", "20g"):
        raise InputError(f"{key}.end_of_life={end}: expected last_file or 20g")
    if takes(target(key, settings), "cache_dir"):
        settings.setdefault("cache_dir", cache_dir)
    return built(key, settings, Source)


def features(config: Config) -> Features:
    """Build the feature set of a job, or of a leaderboard's entry."""
    return built("features", config["features"], Features)


def method(key: str, settings: Config, model: Config | None, seed: int) -> Method:
    """Build a method, around the grid that ``model`` describes if it has a regressor."""
    seed_all(seed)  # For a method that draws its first weights when it is built.
    if model:
        grid = {name: value for name, value in model.items() if name != "max_rows"}
        settings = {"grid": grid, **settings}
    return built(key, settings, Method)


def methods(config: Config) -> list[Method]:
    """Return the job's method, then the same with each baseline's regressor."""
    settings = config["method"]
    baselines = config["baselines"]
    rows = settings.get("max_rows")
    if any(model.get("max_rows", rows) != rows for model in baselines.values()):
        raise InputError("baselines: all models get the same rows; set method.max_rows")
    own = config["model"] if takes(target("method", settings), "grid") else None
    return [method("method", settings, m, config["seed"]) for m in (own, *baselines.values())]
