"""Fitting a method to many training sets, and resuming where an earlier attempt stopped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from rulkit.core import Method, clone
from rulkit.core.method import Tables


class FitStore(Protocol):
    """Finished fits, by all that they depend on."""

    def get(self, method: Method, tables: Tables, leader: Method | None) -> Method | None:
        """Return the stored fit of this method to these tables, if there is one."""

    def put(self, method: Method, tables: Tables, leader: Method | None, fit: Method) -> None:
        """Keep a finished fit."""


_store: ContextVar[FitStore | None] = ContextVar("store", default=None)


@contextmanager
def resuming(store: FitStore) -> Iterator[None]:
    """Within this block, every protocol reuses the store's fits, and adds its new ones."""
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


def fit_all(
    method: Method, sets: Sequence[Tables], leaders: Sequence[Method | None]
) -> list[Method]:
    """Return a fit per set.

    A set's leader is the first method's fit to it, whose choices a baseline may adopt.
    """
    store = _store.get()
    fits: dict[int, Method] = {}
    # A method may share work between sets, but only among those with the same columns.
    alike: dict[object, list[int]] = {}
    for index, (tables, leader) in enumerate(zip(sets, leaders, strict=True)):
        if store and (stored := store.get(method, tables, leader)):
            fits[index] = stored
        else:
            columns = tables[0].names if tables and not method.takes_missing else ()
            alike.setdefault((columns, leader is None), []).append(index)
    for indices in alike.values():
        led = [leader for index in indices if (leader := leaders[index])]
        fresh = clone(method).fit_beside(led, [sets[index] for index in indices])
        for index, fit in zip(indices, fresh, strict=True):
            fits[index] = fit
            if store:
                store.put(method, sets[index], leaders[index], fit)
    return [fits[index] for index in range(len(sets))]
