"""Fitting, predicting and scoring for any list of splits. Every fair protocol ends here."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from rulkit.core import FeatureTable, Method, Prediction, clone
from rulkit.core.method import Tables
from rulkit.errors import WHO_FAILED, InputError
from rulkit.evaluation.answering import Screen, answer
from rulkit.evaluation.fitting import fit_all
from rulkit.evaluation.gaps import no_answer, without_gaps
from rulkit.evaluation.leaks import families
from rulkit.evaluation.lookahead import guarded_step
from rulkit.evaluation.metrics import score
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.evaluation.stages import find_stages
from rulkit.methods.by_condition import ByCondition, condition_sets
from rulkit.methods.clock import Clock

log = logging.getLogger(__name__)

Key = tuple[int, ...]
"""Identifies a list of tables."""


@dataclass(frozen=True)
class Split:
    """A test bearing, and the bearings that may be known when predicting it.

    The test bearing is left out of both lists, as are its copies, its slices and its shaft mates.
    """

    test: FeatureTable
    others: Tables
    unlabelled: Tables = ()
    """Runs whose lives stay hidden. Only a method with ``uses_unlabelled`` gets them."""


def evaluate(
    protocol: str,
    methods: Sequence[Method],
    splits: Sequence[Split],
    final: Tables = (),
    pooled: bool = False,
    final_unlabelled: Tables = (),
) -> Evaluation:
    """Fit each method and the age-only baseline for every split, then predict and score.

    Further methods are baselines to the first, and all are scored on the rows that it answers.
    The methods to save are fitted on ``final`` and ``final_unlabelled``. With ``pooled``, no method
    is fitted on each operating condition apart.

    Raises:
        LooksAhead: if a method's answers for a test bearing depend on its later rows.
    """
    splits, tests_train = without_leaks(splits)
    result = Evaluation(protocol, tests_train=tests_train, final_tables=list(final))
    untrained = [split.test for split in splits if not _has_failure(split.others)]
    if untrained and any(method.needs_failures for method in methods):
        raise InputError(
            "too few bearings: none that has failed is left to train on when "
            f"{untrained[0].bearing.name} is tested. Bearings that share recordings are held out "
            f"together, and {WHO_FAILED}"
        )
    *labels, clock_label = distinct_labels([*methods, Clock()])
    leaders: dict[Key, Method] = {}
    for method, label in zip(methods, labels, strict=True):
        start = time.perf_counter()
        by_condition = method.per_condition and not pooled
        is_baseline = label != labels[0] or not method.reads_features
        training = _Training(method, splits, by_condition, is_baseline, final, final_unlabelled)
        training.fit(leaders)
        leaders = leaders or training.fits
        result.outcomes += training.outcomes(label)
        result.seconds[label] = time.perf_counter() - start
        if final:
            result.final[label] = training.final()
    if len(untrained) < len(splits):
        training = _Training(Clock(), splits, by_condition=False, is_baseline=True)
        training.fit({})
        result.outcomes += training.outcomes(clock_label)
    _score_all(result.outcomes, len(splits))
    return result


def without_leaks(splits: Sequence[Split]) -> tuple[list[Split], bool]:
    """Take each test bearing's family out of its split, and tell whether any trains in another."""
    family = families(
        [t for split in splits for t in (split.test, *split.others, *split.unlabelled)]
    )

    def unrelated(tables: Tables, test: FeatureTable) -> Tables:
        return [table for table in tables if family[id(table)] != family[id(test)]]

    safe = [
        Split(s.test, unrelated(s.others, s.test), unrelated(s.unlabelled, s.test)) for s in splits
    ]
    trained = {family[id(table)] for split in safe for table in split.others}
    return safe, any(family[id(split.test)] in trained for split in splits)


def _score_all(outcomes: Sequence[Outcome], tests: int) -> None:
    """Score every model's outcomes, which follow each other, on the rows that the first answers."""
    answered = [~outcome.prediction.rul_s.isnan() for outcome in outcomes[:tests]]
    # A method that only warns answers no row, and is scored on all.
    only_warns = not any(rows.any() for rows in answered)
    for place, rows in enumerate(answered):
        stages = find_stages(outcomes[place].table)
        for outcome in outcomes[place::tests]:
            outcome.stages = stages
            if outcome.table.bearing.failed or outcome.prediction.alarm is not None:
                outcome.scored_rows = where = rows | only_warns
                outcome.metrics = score(outcome.table, outcome.prediction, where, stages)


def distinct_labels(methods: Sequence[Method]) -> list[str]:
    """Tell variants of one method apart by the settings in which they differ, or else by number."""
    labels = []
    for method in methods:
        twins = [vars(other) for other in methods if other.label == method.label]
        differing = [
            f"{f.name}={value}"
            for f in fields(method)
            if f.init and isinstance(value := getattr(method, f.name), str | int | float | None)
            if any(twin.get(f.name, value) != value for twin in twins)
        ]
        labels.append(f"{method.label} ({', '.join(differing)})" if differing else method.label)
    return [
        f"{label} #{earlier + 1}" if (earlier := labels[:place].count(label)) else label
        for place, label in enumerate(labels)
    ]


def usable(method: Method, tables: Tables) -> list[FeatureTable]:
    """The runs that a method can learn from."""
    return [table for table in tables if table.bearing.failed or method.uses_censored]


def _has_failure(tables: Tables) -> bool:
    return any(table.bearing.failed for table in tables)


class _TrainingSet(NamedTuple):
    """What one fit is given, and the screen that its test bearings pass through."""

    labelled: list[FeatureTable]
    unlabelled: list[FeatureTable]
    screen: Screen

    @property
    def key(self) -> Key:
        return tuple(map(id, self.labelled + self.unlabelled))


class _Training:
    """One method's training sets: one per split, and those of the model to save.

    A set is fitted once, however many splits use it.
    """

    def __init__(
        self,
        method: Method,
        splits: Sequence[Split],
        by_condition: bool,
        is_baseline: bool,
        final: Tables = (),
        final_unlabelled: Tables = (),
    ) -> None:
        self.method = method
        self.splits = splits
        self.by_condition = by_condition
        self.is_baseline = is_baseline
        self.fits: dict[Key, Method] = {}
        self._cleaned: dict[tuple[int, tuple[str, ...], bool], FeatureTable] = {}
        self.sets: list[_TrainingSet] = []
        folds: dict[tuple[Key, Key], dict[str, _TrainingSet]] = {}
        for split in splits:
            fold = tuple(map(id, split.others)), tuple(map(id, split.unlabelled))
            if fold not in folds:
                folds[fold] = self._sets_by_condition(split.others, split.unlabelled)
            self.sets.append(folds[fold].get(split.test.bearing.condition, folds[fold][""]))
        self.final_sets = self._sets_by_condition(final, final_unlabelled) if final else {}
        # A bearing that is alone in its condition was scored on a pooled fit, so that one serves.
        tested = {own.key for own in self.sets}
        for condition, own in list(self.final_sets.items()):
            if condition and len(own.labelled) == 1 and own.key not in tested:
                del self.final_sets[condition]

    def _sets_by_condition(self, tables: Tables, unlabelled: Tables) -> dict[str, _TrainingSet]:
        """The pooled set stands under the empty name. The labelled tables choose the columns."""
        tables = usable(self.method, tables)
        if self.is_baseline:  # A run whose outcome is hidden is no evidence that it survived.
            tables = [table for table in tables if not table.blinded]
        screen = Screen.of(tables)
        tables = [self._clean(table, screen.columns, blind=False) for table in tables]
        wanted = unlabelled if self.method.uses_unlabelled else ()
        hidden = [self._clean(table, screen.columns, blind=True) for table in wanted]
        sets = condition_sets(tables) if self.by_condition else {"": tables}
        return {condition: _TrainingSet(own, hidden, screen) for condition, own in sets.items()}

    def _clean(self, table: FeatureTable, columns: tuple[str, ...], blind: bool) -> FeatureTable:
        """Return the table as the method may see it, and the same object for every fold."""
        if (key := (id(table), columns, blind)) not in self._cleaned:
            shown = table if self.method.takes_missing else without_gaps(table, columns)
            self._cleaned[key] = shown.blind() if blind else shown
        return self._cleaned[key]

    def fit(self, leaders: dict[Key, Method]) -> None:
        """Fit every set, beside the first method's fit to the same set if there is one."""
        sets = {
            own.key: own.labelled + own.unlabelled
            for own in (*self.sets, *self.final_sets.values())
            if _has_failure(own.labelled) or not self.method.needs_failures
        }
        fits = fit_all(self.method, list(sets.values()), [leaders.get(key) for key in sets])
        self.fits = dict(zip(sets, fits, strict=True))

    def outcomes(self, label: str) -> Iterator[Outcome]:
        """Predict each split's test bearing. They are not scored yet."""
        for split, own in zip(self.splits, self.sets, strict=True):
            test = split.test
            fit = self.fits.get(own.key)
            prediction, notes = _predict(fit, own.screen, test)
            life_s = test.end_s if test.bearing.failed else None
            names = tuple(table.bearing.name for table in own.labelled)
            yield Outcome(
                label, fit or self.method, test, prediction, notes, life_s, trained_on=names
            )

    def final(self) -> Method:
        """The method to save: one fit, or one for each operating condition."""
        chosen = {condition: self.fits[own.key] for condition, own in self.final_sets.items()}
        joined = ByCondition(clone(self.method))
        joined.fits = {c: fit for c, fit in chosen.items() if not c or fit is not chosen[""]}
        return joined if len(joined.fits) > 1 else chosen[""]


def _predict(
    fit: Method | None, screen: Screen, test: FeatureTable
) -> tuple[Prediction, list[str]]:
    """A bearing that the saved model would refuse is left unanswered, with the reason as a note."""
    missing = sorted(set(screen.columns) - set(test.names))
    if fit is None:
        cause = "no training bearing has failed"
    elif missing and not fit.takes_missing:
        cause = f"lacks the features {', '.join(missing[:8])}"
        log.warning("%s %s, so it gets no answer", test.bearing.name, cause)
    else:
        outcome, _ = answer(fit, screen, {}, test, guarded_step)
        return outcome.prediction, outcome.notes
    return no_answer(test), [cause] * len(test)
