"""``+experiment=leaderboard``: many methods, each with its own features, under one protocol."""

import logging
from functools import partial
from typing import NamedTuple

from rulkit.core import Method
from rulkit.core.chance import seed_all
from rulkit.errors import InputError
from rulkit.evaluation.leaderboard import enter, started
from rulkit.evaluation.results import Evaluation
from rulkit.extraction import Features
from rulkit.methods import Clock
from rulkit.report.terminal import print_lines
from rulkit.train import building
from rulkit.train.fits import FitFolder, dependencies
from rulkit.train.loading import Data

log = logging.getLogger(__name__)

KEYS = {"method", "features", "model", "beside"}


class Entry(NamedTuple):
    """A row of the leaderboard, ready to be evaluated."""

    methods: list[Method]
    """Its own is the last. One before it is the method whose choices it adopts."""
    features: Features
    dependencies: dict[str, str]


def entries(config: building.Config) -> dict[str, Entry]:
    """Build them all first, so that a mistake in the last costs no time."""
    listed = {name: own for name, own in config["methods"].items() if own is not None}
    if unknown := [name for name in config["only"] if name not in (*config["methods"], "clock")]:
        raise InputError(f"only: there is no {unknown[0]}, but {', '.join(listed)}")

    def entry(name: str) -> Entry:
        own = listed[name]
        key = f"methods.{name}"
        if not isinstance(own, dict) or not {"method"} <= own.keys() <= KEYS:
            raise InputError(
                f"{key}: expected a method._target_ or network._target_, and no other key than "
                "features, model and beside. A method's own settings go under its key method"
            )
        methods = [
            building.method(f"{key}.method", own["method"], own.get("model"), config["seed"])
        ]
        if leader := own.get("beside"):
            if leader not in listed or listed[leader].get("beside"):
                raise InputError(f"{key}.beside={leader}: expected a method that stands alone")
            methods = entry(leader).methods + methods
        features = building.features(own if "features" in own else config)
        return Entry(methods, features, dependencies([own, listed.get(leader)]))

    return {name: entry(name) for name in listed if name in config["only"]}


def run(
    listed: dict[str, Entry], data: Data, features: Features, fits: FitFolder, seed: int
) -> tuple[Evaluation, list[str]]:
    """Return the leaderboard, and what broke. The truth is read from ``features``."""

    def evaluated(entry: Entry) -> Evaluation:
        tables, test = data.tables(entry.features)
        seed_all(seed)  # No method's numbers depend on who ran before it.
        fits.dependencies = entry.dependencies
        return data.evaluate(entry.methods, tables, test)

    board = started(evaluated(Entry([Clock()], features, {})))
    broken = []
    for number, (name, entry) in enumerate(listed.items(), 1):
        try:
            enter(board, name, partial(evaluated, entry))
        except Exception as error:  # One method's fault must not cost the others their results.
            log.info("%s broke", name, exc_info=True)
            board.absent[name] = f"{type(error).__name__}: {error}".partition("\n")[0]
            broken.append(f"{name} broke with {board.absent[name]}; train.log has the traceback")
        state = f"not run: {board.absent[name]}" if name in board.absent else "done"
        print_lines(f"[{number}/{len(listed)}] {name}: {state}")
        fits.report_reuse()
    return board, broken
