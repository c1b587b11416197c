"""Fit the builtin forecaster's law of the time left, and print the tables of docs/forecast.md.

The law is always scored on a rig that it was not fitted to. The last table shows what each of the
detector's rules is worth, by switching it off.
"""

import argparse
import csv
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.field import FieldLogs
from rulkit.core import FeatureTable, Prediction
from rulkit.core.stages import Stages
from rulkit.data import Pronostia, Table
from rulkit.errors import one_message
from rulkit.evaluation import GEOMETRIC
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.metrics import score
from rulkit.evaluation.stages import stage_measures
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import Forecast
from rulkit.methods.forecast.damaged import DamageLaw, Ending

TRUST = 0.3
"""How strongly the builtin law is drawn to one that knows nothing, in lives."""
ALARM = ("silent", "warned", "flagged", "false_alarms", "episodes")
TIME_LEFT = ("rul_factor", "too_late", "cover_damaged")
TINY, HUGE = 1e-9, 1e9
REMOVALS: dict[str, dict[str, float]] = {
    "Nothing": {},
    "The running median": {"window": 1},
    "The scatter in the limits": {"scatters": TINY},
    "The ceiling": {"ceiling_power": TINY},
    "The noise in the persistence": {"noise_persistence": TINY},
    "All persistence": {"persistence": TINY},
    "The quorum of bands": {"snapshot_bands": 1},
    "The delay of the baseline": {"reference_share": 1},
    "The alarm's hold": {"rows_to_clear": 1},
    "Fewer rows for sparse readings": {"enough_days": HUGE},
    "Stops by the history": {"stop_ratio": HUGE},
    "Possible starts": {"start_ratio": HUGE},
    "A run-up as one leap": {"run_up_s": TINY},
    "The doubt about a new level": {"rows_to_trust": 1},
    "Learning a new speed or load": {"new_point": HUGE},
    "Standstill by the velocity": {"still_mm_s": TINY, "sound_mm_s": TINY},
    "Running by the acceleration": {"still_g": HUGE},
}
DRAWN = {"Bearing1_3": "gradual", "Bearing2_2": "abrupt", "Bearing2_3": "a false alarm"}

Rigs = dict[str, list[FeatureTable]]
Answers = list[tuple[FeatureTable, Prediction]]
StagesByTable = dict[int, Stages]


def _law(tables: Sequence[FeatureTable]) -> DamageLaw:
    endings = [Ending.of(table, Forecast().course(table)) for table in tables]
    return DamageLaw().refined(endings, TRUST)


def _answers(method: Forecast, tables: Sequence[FeatureTable]) -> Answers:
    fit = method.fit([])
    return [(table, fit.predict(table)) for table in tables]


def _held_out(method: Forecast, tables: list[FeatureTable]) -> Answers:
    """Each bearing from the others of its rig."""
    sets = [tables[:at] + tables[at + 1 :] for at in range(len(tables))]
    return [(t, fit.predict(t)) for t, fit in zip(tables, method.fit_each(sets), strict=True)]


def _means(answers: Answers, stages: StagesByTable, names: Sequence[str]) -> dict[str, float]:
    scores = [
        score(t, p, stages=stages[id(t)])
        if "rmse" in names
        else stage_measures(t, p, stages[id(t)])
        for t, p in answers
    ]
    found = {n: [s[n] for s in scores if not math.isnan(s.get(n, math.nan))] for n in names}
    return {n: (geometric_mean if n in GEOMETRIC else fmean)(v) for n, v in found.items()}


def _print_rigs(
    title: str, answers: dict[str, Answers], stages: StagesByTable, names: Sequence[str]
) -> None:
    every = answers | {"All": [answer for own in answers.values() for answer in own]}
    _print_table(title, {rig: _means(own, stages, names) for rig, own in every.items()})


def _print_table(title: str, rows: dict[str, dict[str, float]]) -> None:
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    print(f"\n| {title} | " + " | ".join(f"`{name}`" for name in names) + " |")
    print("|---" + "|--:" * len(names) + "|")
    for label, row in rows.items():
        cells = [f"{row[n]:.{2 if row[n] >= 1 else 3}f}" if n in row else "" for n in names]
        print(f"| {label} | " + " | ".join(cells) + " |")


def _draw(answers: Answers, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 3, figsize=(11, 4.8), sharex="col", layout="constrained")
    drawn = [(t, p) for t, p in answers if t.bearing.name in DRAWN]
    for (top, bottom), (table, said) in zip(axes.T, drawn, strict=False):
        hours, title = table.age_s / 3600, f"{table.bearing.name}: {DRAWN[table.bearing.name]}"
        top.semilogy(hours, said.damage, color="0.2", linewidth=0.8)
        top.set(title=title, ylim=(0.7, 50), yticks=[1, 3, 10, 30], yticklabels=[1, 3, 10, 30])
        bounds = said.rul_low_s / 3600, said.rul_high_s / 3600
        bottom.fill_between(hours, *bounds, color="#dce8f6", label="90% interval")
        bottom.semilogy(hours, said.rul_s / 3600, color="#1565c0", label="forecast")
        bottom.plot(hours, table.rul_s / 3600, "k--", linewidth=1, label="true")
        bottom.set(xlabel="Age (h)", ylim=(0.005, 30))
        for axis in top, bottom:
            shade = {"color": "#d32f2f", "alpha": 0.15, "linewidth": 0, "label": "alarm"}
            axis.fill_between(
                hours, 0, 1, said.alarm, transform=axis.get_xaxis_transform(), **shade
            )
            axis.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("Multiple of the baseline")
    axes[1, 0].set_ylabel("Time left (h)")
    axes[1, 0].legend(frameon=False, loc="lower left")
    figure.suptitle("The forecaster on three PRONOSTIA bearings that it was not trained on")
    figure.savefig(path, dpi=100)


def _read_stages(rigs: Rigs, path: Path) -> StagesByTable:
    with path.open(newline="", encoding="utf-8") as file:
        given = {(row["rig"], row["bearing"]): row for row in csv.DictReader(file)}
    ages = Stages._fields[:3]
    return {
        id(table): Stages(*(float(given[rig, table.bearing.name][a] or "nan") for a in ages), None)
        for rig, tables in rigs.items()
        for table in tables
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forecast", description=__doc__)
    parser.add_argument("pronostia", help="the data set's folder")
    parser.add_argument("shared", type=Path, help="a folder that holds trends/ and field/")
    parser.add_argument("--cache-dir", help="where extracted features are kept")
    parser.add_argument("--write", action="store_true", help="store the figure")
    options = parser.parse_args()
    trends = options.shared / "trends"
    with one_message():
        sources = {"pronostia": Pronostia(options.pronostia)}
        sources |= {rig: Table(trends / f"{rig}.csv") for rig in ("xjtu", "paderborn")}
        rigs = {
            rig: extract(
                list(map(s.open, s.names())), FeatureSet("trend"), "cpu", options.cache_dir
            )
            for rig, s in sources.items()
        }
    stages, field = _read_stages(rigs, trends / "stages.csv"), FieldLogs(options.shared)
    lives = [table for tables in rigs.values() for table in tables]
    _print_table("Field", field.scores(Forecast()))
    _print_table("Varied", field.varied_scores(Forecast()))

    unseen = {
        rig: Forecast(prior=_law([t for other in rigs if other != rig for t in rigs[other]]))
        for rig in rigs
    }
    builtin = {rig: _answers(unseen[rig], tables) for rig, tables in rigs.items()}
    _print_rigs("Builtin", builtin, stages, (*ALARM, *TIME_LEFT))
    trained = {rig: _held_out(unseen[rig], tables) for rig, tables in rigs.items()}
    _print_rigs("Trained", trained, stages, (*TIME_LEFT, "cover_healthy", "rmse"))
    for rig, answers in builtin.items():
        bill = Costs().on_advice(*zip(*[a for a in answers if a[0].bearing.failed], strict=True))
        print(f"{rig}: replace now costs {bill.ratio:.2f} times, {bill.unplanned.sum()} unplanned")

    removals = {}
    for rule, settings in REMOVALS.items():
        method = Forecast(**settings)
        on_rigs = _means(_answers(method, lives), stages, ALARM)
        removals[rule] = field.scores(method)["All"] | {f"rig {n}": v for n, v in on_rigs.items()}
    _print_table("Removed", removals)

    law = {name: [round(v, 3) for v in values] for name, values in vars(_law(lives)).items()}
    print(f"BUILTIN_LAW in rulkit/methods/forecast/method.py should be {law}")
    if options.write:
        _draw(trained["pronostia"], Path(__file__).parents[1] / "docs/forecast.png")


if __name__ == "__main__":
    main()
