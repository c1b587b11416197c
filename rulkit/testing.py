"""One call that tells whether a method keeps the contract."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from rulkit.core import FeatureTable, Method, Prediction, State, clone
from rulkit.core.chance import forked
from rulkit.core.method import stepped
from rulkit.data import Simulated
from rulkit.errors import InputError
from rulkit.evaluation.lookahead import changed_output, copied
from rulkit.extraction import Features, FeatureSet, extract
from rulkit.serving import storage
from rulkit.serving.packing import CannotSave

LONG_RUN = 2000
"""A state must have stopped growing after this many rows."""


class BrokenContract(AssertionError):
    """``broken`` says, by rule, what the method did."""

    def __init__(self, label: str, broken: dict[str, str]) -> None:
        self.broken = broken
        lines = "".join(f"\n- {rule}: {cause}" for rule, cause in broken.items())
        super().__init__(f"{label} breaks the contract:{lines}")


def check_method(
    method: Method,
    features: Features | None = None,
    tables: Sequence[FeatureTable] | None = None,
    tolerance: float = 1e-4,
) -> None:
    """Test a method against these rules.

    - ``truth``: ``step`` asks for neither the life nor the outcome, and does not answer at random.
    - ``causal``: a row's answer stays the same when later rows are cut off.
    - ``stream``: the answers are the same row by row, and ``step`` leaves its given state alone.
    - ``bounded``: the state has stopped growing after 2,000 rows.
    - ``saving``: the fit can be saved, and gives the same answers after loading.
    - ``leak``: neither other folds nor earlier predictions change it, and it changes no table.

    It is fitted five times, on ``tables`` but the first, which is predicted. By default these are
    the ``features`` (``trend``) of four short simulated lives. ``tolerance`` is relative, and
    leaves room for float32 rounding. The method itself is left as it is.

    Raises:
        BrokenContract: with every rule that the method breaks, or with ``truth`` alone.

    >>> from rulkit.methods import Clock
    >>> check_method(Clock())
    """
    if tables is None:
        source = Simulated(0, 1, 4, min_snapshots=40, max_snapshots=60, samples=512)
        runs = [source.open(name) for name in source.names()]
        tables = extract(runs, features or FeatureSet("trend"), "cpu")
    if len(tables) < 3 or len(tables[0]) < 8:
        raise InputError("check_method needs three runs, and eight rows in the first")
    rules = _Rules(method, tables, tolerance)
    broken = {}
    for rule in rules.truth, rules.causal, rules.stream, rules.bounded, rules.saving, rules.leak:
        try:
            rule()
        except _BrokenRule as cause:
            broken[rule.__name__] = str(cause)
        if "truth" in broken:  # Every other rule compares with the answer that this one finds.
            break
    if broken:
        raise BrokenContract(method.label, broken)


class _BrokenRule(Exception):
    """Says what the method did."""


class _Rules:
    """Each public method is a rule. It raises ``_BrokenRule``."""

    def __init__(self, method: Method, tables: Sequence[FeatureTable], tolerance: float) -> None:
        self.method = method
        self.tolerance = tolerance
        self.test, *self.train = tables
        self.given = copy.deepcopy(self.train)
        (self.fit,) = self._fits(self.given)

    def _fits(self, *sets: Sequence[FeatureTable]) -> list[Method]:
        with forked():
            return list(clone(self.method).fit_each(sets))

    def _step(
        self, rows: FeatureTable, state: State | None = None, fit: Method | None = None
    ) -> tuple[Prediction, State]:
        """Step a copy, so that a fit which remembers what it predicts fails one rule only."""
        with torch.no_grad():
            return stepped(fit or copied(self.fit), state or {}, copy.deepcopy(rows.blind()))

    def _expect_same(self, ours: Prediction, when: str, rows: slice = slice(None)) -> None:
        """Require all outputs to be as in these rows of the test bearing's batch prediction."""
        if name := changed_output(ours, self.whole, rows, self.tolerance):
            raise _BrokenRule(f"{name} changes {when}")
        if list(ours.reason or ()) != list(self.whole.reason or ())[rows]:
            raise _BrokenRule(f"reason changes {when}")

    def _expect_same_answers(self, fit: Method, when: str) -> None:
        self._expect_same(self._step(self.test, fit=fit)[0], when)

    def truth(self) -> None:
        with torch.no_grad():
            knowing_the_life = stepped(copied(self.fit), {}, copy.deepcopy(self.test))[0]
        try:
            self.whole = self._step(self.test)[0]
        # These rows gave an answer above, so the error comes from hiding their outcome.
        except InputError:
            raise _BrokenRule("step asks for the true life") from None
        self._expect_same_answers(copied(self.fit), "from one call to the next; seed it")
        self._expect_same(knowing_the_life, "with whether the bearing failed")

    def causal(self) -> None:
        for count in (1, len(self.test) // 3, len(self.test) - 1):
            early = self._step(self.test[:count])[0]
            self._expect_same(early, f"when all but {count} rows are cut off", slice(count))

    def stream(self) -> None:
        fit = copied(self.fit)
        for size in (1, 7):
            state: State = {}
            for start in range(0, len(self.test), size):
                rows = slice(start, start + size)
                before = _contents(state)
                prediction, after = self._step(self.test[rows], state, fit)
                self._expect_same(prediction, f"at row {start}, fed {size} at a time", rows)
                if _contents(state) != before:
                    raise _BrokenRule("step changes the state that it is given; return a new one")
                state = after

    def bounded(self) -> None:
        rows = torch.arange(2 * LONG_RUN, device=self.test.age_s.device)
        age_s = (rows + 1) * self.test.age_s.diff().median()
        run = replace(self.test[rows % len(self.test)], age_s=age_s, time_s=None)
        state = self._step(run[:LONG_RUN])[1]
        try:
            first = storage.size(state)
            second = storage.size(self._step(run[LONG_RUN:], state)[1])
        except CannotSave as error:
            raise _BrokenRule(f"a monitor cannot save the state: {error}") from error
        if second > first:
            raise _BrokenRule(f"the state grows from {first} to {second} values")

    def saving(self) -> None:
        with TemporaryDirectory() as folder:
            path = Path(folder) / "fit.safetensors"
            try:
                storage.write(path, "fit", self.fit)
                trusted = storage.foreign_kinds(self.fit)
                loaded = storage.read(path, "fit", self.test.values.device, trusted)
                self._expect_same_answers(loaded, "after saving and loading")
            except Exception as error:
                raise _BrokenRule(error) from error

    def leak(self) -> None:
        if _contents(self.given) != _contents(self.train):
            raise _BrokenRule("fit changes its tables, which other folds test on")
        fit = copied(self.fit)
        self._step(self.train[0], fit=fit)
        self._expect_same_answers(fit, "once another bearing has been predicted")
        # Other folds train on the test bearing. Here it is changed, so that any trace of it shows.
        short = self.test[: len(self.test) * 3 // 4]
        other = [
            replace(short, values=10 * self.test.values[-len(short) :], life_s=None),
            *self.given[1:],
        ]
        _, beside, _ = self._fits(other, self.given, other[:-1] + self.given[:1])
        (alone,) = self._fits(self.given)
        for fit, when in (beside, "beside"), (alone, "after"), (self.fit, "before"):
            cause = f"if it is fitted {when} a fold that trains on the test bearing"
            self._expect_same_answers(copied(fit), cause)


def _contents(value: Any) -> str | None:
    """Identify all that a value holds. One that cannot be saved is left to the rule ``bounded``."""
    with suppress(CannotSave):
        return storage.digest(value)
    return None
