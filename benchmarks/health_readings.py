"""Score each reading of paper 2's text: ``python -m benchmarks.health_readings PRONOSTIA``.

The choice among them rests on the six learning bearings. The challenge is only reported.
"""

import argparse
import logging
from itertools import product

import torch
from platformdirs import user_cache_dir

from rulkit.core import FeatureTable
from rulkit.data import Pronostia
from rulkit.evaluation.metrics import challenge_score
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import HealthStates
from rulkit.methods.by_condition import condition_sets
from rulkit.methods.health_states.method import READINGS

POOLED_ROWS = 90
"""Per bearing, where five are trained on. It keeps the pooled fits short."""

INTRODUCTION = """# Readings of paper 2

`python -m benchmarks.health_readings DIR` prints this page. Each of the six learning bearings is
predicted twice: from the other one of its condition, and from all five at 90 rows each. RMSE is
that of the life fraction, with the age-only baseline's answer in the normal state. The predicted
RUL in seconds for the challenge's Bearing1_3 and 1_4 (true: 5,730 and 339) and the score over all
11 bearings played no part in choosing the default, which is the first row. That choice was made
in a run that also let IMFs 6 to 9 be selected.
"""


def _errors(fit: HealthStates, table: FeatureTable) -> list[torch.Tensor]:
    """The life fraction's RMSE, with the clock's in the normal state; and the RUL's MAE / life."""
    prediction = fit.predict(table)
    answered = prediction.rul_s.isfinite()
    fraction = prediction.life_fraction.where(answered, fit.clock.predict(table).life_fraction)
    missed_s = (prediction.rul_s - table.rul_s)[answered].abs().mean()
    return [(fraction - table.life_fraction).square().mean().sqrt(), missed_s / table.end_s]


def held_out(reading: dict[str, str], tables: list[FeatureTable]) -> torch.Tensor:
    """Mean errors, each bearing predicted from its condition's other one and from all five."""
    others = [[other for other in tables if other is not table] for table in tables]
    alike = [
        [other for other in rest if other.bearing.condition == table.bearing.condition]
        for table, rest in zip(tables, others, strict=True)
    ]
    fits = [
        *HealthStates(**reading).fit_each(alike),
        *HealthStates(**reading, max_rows=POOLED_ROWS).fit_each(others),
    ]
    return torch.tensor(list(map(_errors, fits, tables * 2))).nanmean(0)


def last_answers(
    reading: dict[str, str], learning: list[FeatureTable], test: list[FeatureTable]
) -> dict[str, float]:
    """The RUL at the end of each test run, from its condition's fit or else that fit's clock."""
    sets = {name: tables for name, tables in condition_sets(learning).items() if name}
    fits = dict(zip(sets, HealthStates(**reading).fit_each(list(sets.values())), strict=True))
    answers = {}
    for table in test:
        fit = fits[table.bearing.condition]
        own, clock = (method.predict(table).rul_s[-1] for method in (fit, fit.clock))
        answers[table.bearing.name] = float(own.where(own.isfinite(), clock))
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the PRONOSTIA data set")
    logging.disable(logging.WARNING)
    *runs, true_rul_s = Pronostia(parser.parse_args().root).challenge()
    features, cache = FeatureSet("health"), user_cache_dir("rulkit")
    learning, test = (extract(part, features, "cpu", cache) for part in runs)
    print(INTRODUCTION)
    print("|", " | ".join([*READINGS, "RMSE", "RUL MAE / life", "1_3", "1_4", "Score"]), "|")
    print("|---" * len(READINGS) + "|--:" * 5 + "|")
    for values in product(*READINGS.values()):
        reading = dict(zip(READINGS, values, strict=True))
        errors = [f"{error:.3f}" for error in held_out(reading, learning)]
        rul_s = last_answers(reading, learning, test)
        seconds = [f"{rul_s[name]:,.0f}" for name in ("Bearing1_3", "Bearing1_4")]
        score = sum(challenge_score(true_rul_s[name], rul_s[name]) for name in rul_s) / len(rul_s)
        print("|", " | ".join([*values, *errors, *seconds, f"{score:.3f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
