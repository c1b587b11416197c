"""The results as tables that can go into a paper as they are."""

import math
from collections.abc import Iterator, Sequence

from rulkit.evaluation import GEOMETRIC
from rulkit.evaluation.comparison import LEVEL, Estimate
from rulkit.report.page import TextTable
from rulkit.report.results import Ranking, Results, from_logarithm
from rulkit.report.wording import HIGHER_IS_BETTER, MEASURES, SHORT, UNRANKED, loss, measure

USUAL = (
    "rmse",
    "r2",
    "rul_mae_life",
    "rul_factor",
    "coverage",
    "warned",
    "false_alarms",
    "cost_ratio",
    "cost_ratio_hindsight",
)
CHALLENGE = ("challenge_score", "rul_mae_s")
TIED = "†"


def usual(results: Results) -> list[str]:
    """The measures that are shown when none are named."""
    names = list(CHALLENGE if results.has("challenge_score") else USUAL)
    if any(0 < share.mean < 1 for share in results.ranking("answered").means.values()):
        names.append("answered")
    return names


def means(results: Results, measures: Sequence[str]) -> TextTable:
    """A row per method, and a column per measure."""
    rankings = list(map(results.ranking, measures))
    names = [r.name for r in results.rows if any(r.name in ranking.means for ranking in rankings)]
    rows = [[name, *(_cell(ranking, name) for ranking in rankings)] for name in names]
    bold = frozenset(
        (names.index(name), column)
        for column, ranking in enumerate(rankings, 1)
        for name in ranking.best
    )
    caption = " ".join([legend(results, measures, "Bold"), *results.notes])
    return TextTable(results.title, ["Method", *map(_heading, measures)], rows, 1, caption, bold)


def legend(results: Results, measures: Sequence[str], best_mark: str) -> str:
    """Explain the columns of a table of means, and its marks."""
    rankings = list(map(results.ranking, measures))
    sentences = [_basis([mean for ranking in rankings for mean in ranking.means.values()])]
    if fractions := [MEASURES[name] for name in measures if name in ("mae", "rmse", "r2")]:
        sentences.append(f"{' and '.join(fractions)}: of the life fraction.")
    sentences += [f"{SHORT[name]}: {MEASURES[name]}." for name in measures if name in SHORT]
    if any(name.startswith(("cost_", "unplanned")) for name in measures):
        sentences.append(results.cost_note)
    if any(ranking.best for ranking in rankings):
        sentences.append(
            f"{best_mark}: the best mean. {TIED}: not significantly different from it (paired t "
            f"test over bearings, Holm's correction for all pairs, {1 - LEVEL:.0%})."
        )
    return " ".join(sentences)


def differences(results: Results, name: str) -> TextTable:
    """Each method minus the best one, in one measure."""
    ranking = results.ranking(name)
    best = ranking.competing[0].name if ranking.competing else ""

    def number(value: float) -> str:
        if name in GEOMETRIC:
            return measure(name, from_logarithm(value))
        return f"+{measure(name, value)}" if value > 0 else measure(name, value)

    def interval(low: float, high: float) -> str:
        return "" if math.isnan(low) else f"{number(low)} to {number(high)}"

    rows = [
        [
            pair.first,
            number(pair.mean),
            interval(pair.low, pair.high),
            interval(pair.joint_low, pair.joint_high),
            _p_value(pair.p_holm),
        ]
        for pair in ranking.against(best)
    ]
    change, verb = ("Ratio", "over") if name in GEOMETRIC else ("Difference", "minus")
    header = ["Method", change, f"{LEVEL:.0%} interval", "Joint interval", "p (Holm)"]
    caption = (
        f"{results.title}. Paired by bearing. The joint intervals and p are corrected for all "
        "pairs of methods."
    )
    title = f"{MEASURES[name]}: each method {verb} {best}"
    return TextTable(title, header, rows, 1, " ".join([caption, *results.notes]))


def against_the_clock(results: Results, models: Sequence[str]) -> Iterator[str]:
    """Say of these models of a job whether they beat the clock, and whether significantly."""
    name, wanted = next(iter(results.measures), "rmse"), list(map(results.name_of, models))
    for pair in results.ranking(name).against(results.name_of("clock")):
        if pair.first in wanted and pair.mean:
            side = "better" if loss(name, pair.mean) < 0 else "worse"
            strength = "and significantly so" if pair.clear else "but not significantly"
            yield f"{MEASURES[name]}: {pair.first} is {side} than the clock, {strength}."


def _p_value(p: float) -> str:
    """Three decimals, or empty where there are too few bearings for a test."""
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _basis(means: Sequence[Estimate]) -> str:
    """Say over how many bearings and seeds the means were taken."""
    counts = [mean.bearings for mean in means]
    bearings = " to ".join(map(str, sorted({min(counts), max(counts)})))
    text = "One test bearing" if bearings == "1" else f"Means over {bearings} test bearings"
    if (seeds := max(mean.seeds for mean in means)) > 1:
        text += f" and up to {seeds} seeds, ± the SD over seeds"
    return f"{text}."


def _heading(name: str) -> str:
    title = SHORT.get(name, MEASURES[name])
    if name in UNRANKED:
        return title
    return f"{title} ↑" if name in HIGHER_IS_BETTER else f"{title} ↓"


def _cell(ranking: Ranking, name: str) -> str:
    if not (mean := ranking.means.get(name)):
        return ""
    text = measure(ranking.measure, mean.mean)
    if mean.seed_std > 1e-9:
        text += f" ± {measure(ranking.measure, mean.seed_std)}"
    return text + TIED if name in ranking.tied else text
