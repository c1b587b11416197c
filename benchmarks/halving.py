"""How far the point that successive halving chooses is behind the best of the whole grid.

For each PRONOSTIA fold, this prints the chosen point's validation RMSE on all rows as a share
above the least of the exhaustive search. No test bearing is looked at.
"""

import argparse

from rulkit.data import Pronostia
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import LifeFraction
from rulkit.models import ELMGrid


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.halving", description=__doc__)
    parser.add_argument("root", help="the folder of PRONOSTIA")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden layer")
    parser.add_argument("--channel", type=int, default=0, help="0 is horizontal, and 1 vertical")
    options = parser.parse_args()
    source, features = Pronostia(options.root), FeatureSet("time", [options.channel])
    tables = extract([source.open(name) for name in source.names()], features, "auto")
    sets = [
        [t for t in tables if t is not test and t.bearing.condition == test.bearing.condition]
        for test in tables
    ]
    grid = ELMGrid()
    halved = LifeFraction(grid, seed=options.seed).fit_each(sets)
    exhaustive = LifeFraction(ELMGrid(exhaustive=True), seed=options.seed).fit_each(sets)
    print("| Test bearing | Chosen | The exhaustive best | Behind by |\n|---|---|---|--:|")
    for test, fit, full in zip(tables, halved, exhaustive, strict=True):
        place = grid.C.index(fit.point["C"]), grid.hidden.index(fit.point["hidden"])
        behind = full.scores[str(fit.n_features)][place] / full.validation_error - 1
        print(f"| {test.bearing.name} | {fit.chosen} | {full.chosen} | {behind:.2%} |", flush=True)


if __name__ == "__main__":
    main()
