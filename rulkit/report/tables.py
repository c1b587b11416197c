"""The results as tables that can go into a paper as they are."""

import math
from collections.abc import Iterator, Sequence

from rulkit.evaluation import GEOMETRIC
from rulkit.report.page import BEST, TIED, TextTable
from rulkit.report.results import Ranking, Results, from_logarithm
from rulkit.report.wording import HIGHER_IS_BETTER, MEASURES, SHORT, UNRANKED, measure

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


def usual(results: Results) -> list[str]:
    """The measures that are shown when none are named."""
    names = list(CHALLENGE if "challenge_score" in results.rankings else USUAL)
    answered = results.rankings.get("answered")
    if answered and any(0 < share.mean < 1 for share in answered.means.values()):
        names.append("answered")
    return names


def means(results: Results, measures: Sequence[str]) -> TextTable:
    """A row per method, and a column per measure."""
    columns = [_cells(results.rankings[name]) for name in measures]
    rows = [
        [row.name, *(column.get(row.name, "") for column in columns)]
        for row in results.rows
        if any(row.name in column for column in columns)
    ]
    caption = " ".join([legend(results, measures, "Bold"), *results.notes])
    return TextTable(results.title, ["Method", *map(_heading, measures)], rows, caption=caption)


def _heading(name: str) -> str:
    title = SHORT.get(name, MEASURES[name])
    if name in UNRANKED:
        return title
    return f"{title} ↑" if name in HIGHER_IS_BETTER else f"{title} ↓"


def _cells(ranking: Ranking) -> dict[str, str]:
    """Each mean with its spread over seeds, and then its mark or a space in place of one."""
    pairs = ranking.against(ranking.best[0]) if ranking.best else {}
    marks = {name: TIED for name, pair in pairs.items() if not pair.clear}
    marks |= dict.fromkeys(ranking.best, BEST)
    cells = {}
    for name, mean in ranking.means.items():
        text = measure(ranking.measure, mean.mean)
        if mean.seed_std > 1e-9:
            text += f" ± {measure(ranking.measure, mean.seed_std)}"
        cells[name] = text + marks.get(name, " ")
    return cells


def legend(results: Results, measures: Sequence[str], best_mark: str) -> str:
    """Explain the columns of a table of means, and its marks."""
    rankings = [results.rankings[name] for name in measures]
    estimates = [mean for ranking in rankings for mean in ranking.means.values()]
    counts = [mean.bearings for mean in estimates]
    bearings = " to ".join(map(str, sorted({min(counts), max(counts)})))
    text = f"Means over {bearings} test bearings"
    if (seeds := max(mean.seeds for mean in estimates)) > 1:
        text += f" and up to {seeds} seeds, ± the SD over seeds"
    text += "."
    if fractions := [MEASURES[name] for name in measures if name in ("mae", "rmse", "r2")]:
        text += f" {' and '.join(fractions)}: of the life fraction."
    text += "".join(f" {SHORT[name]}: {MEASURES[name]}." for name in measures if name in SHORT)
    if any(name.startswith(("cost_", "unplanned")) for name in measures):
        cost = results.record["cost"]
        notice = f"{cost['notice_s']} s"
        if cost["notice_s"] is None:
            notice = f"{100 * cost['notice']:g}% of the median life"
        text += (
            f" A failure costs {cost['failure']:g} planned replacements, and a replacement needs "
            f"{notice} as notice."
        )
    if any(ranking.best for ranking in rankings):
        text += (
            f" {best_mark}: the best mean. {TIED}: not significantly different from it (paired t "
            "test over bearings, Holm's correction for all pairs, 5%)."
        )
    return text


def differences(results: Results) -> TextTable:
    """Each method minus the best one, in the first measure."""
    name = results.measures[0]
    ranking = results.rankings[name]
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
            "<0.001" if pair.p_holm < 0.001 else measure("p", pair.p_holm),
        ]
        for pair in ranking.against(best).values()
    ]
    change, verb = ("Ratio", "over") if name in GEOMETRIC else ("Difference", "minus")
    header = ["Method", change, "95% interval", "Joint interval", "p (Holm)"]
    caption = (
        f"{results.title}. Paired by bearing. The joint intervals and p are corrected for all "
        f"pairs of methods. {' '.join(results.notes)}"
    )
    return TextTable(f"{MEASURES[name]}: each method {verb} {best}", header, rows, caption=caption)


def against_the_clock(results: Results) -> Iterator[str]:
    """Say of each method whether it beats the clock in the first measure, and how clearly."""
    for name in results.measures[:1]:
        for pair in results.rankings[name].against(results.clock).values():
            if pair.mean:
                side = "better" if (pair.mean > 0) == (name in HIGHER_IS_BETTER) else "worse"
                strength = "and significantly so" if pair.clear else "but not significantly"
                yield f"{MEASURES[name]}: {pair.first} is {side} than the clock, {strength}."
