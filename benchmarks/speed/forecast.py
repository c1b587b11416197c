"""The forecaster on simulated exports: a row, a fleet, a long history, and cross-validation.

No library does this work. The peer is the plain rule that one would write in pandas, which knows
nothing of stops, loads or broken loggers, and gives neither a time left nor a reason.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import Case, Peer
from rulkit.core import Bearing, FeatureTable
from rulkit.methods import Forecast


def _life(seed: int, rows: int, device: torch.device) -> FeatureTable:
    """Six columns that grow to 8 times healthy over the last tenth of the rows."""
    rng = np.random.default_rng(seed)
    rise = 20 * (np.linspace(0, 1, rows) - 0.9).clip(0)
    values = torch.tensor(np.exp(rise[:, None] + rng.normal(0, 0.05, (rows, 6))), device=device)
    age_s = torch.arange(1.0, rows + 1, device=device).double() * rng.lognormal(8, 0.5)
    return FeatureTable(Bearing(f"b{seed}"), age_s, tuple(f"band{i}" for i in range(6)), values)


def _plain_rule(frames: list[pd.DataFrame]) -> list[np.ndarray]:
    alarms = []
    for frame in frames:
        logs = np.log(frame)
        level = (logs - logs.expanding(20).mean().cummin()).max(axis=1)
        alarms.append((level.rolling(3).median() > np.log(2.6)).cummax().to_numpy())
    return alarms


def _alike(ours: list[torch.Tensor], theirs: list[np.ndarray]) -> None:
    assert all((a.cpu().numpy() == b).mean() > 0.98 for a, b in zip(ours, theirs, strict=True))


def _alarms(method: Forecast, tables: list[FeatureTable]) -> list[torch.Tensor]:
    return [method.predict(table).alarm for table in tables]  # type: ignore[misc]


def _cross_validate(tables: list[FeatureTable]) -> None:
    sets = [[t for i, t in enumerate(tables) if i % 5 != fold] for fold in range(5)]
    for fold, fit in enumerate(Forecast().fit_each(sets)):
        _alarms(fit, tables[fold::5])


def cases(device: torch.device) -> Iterator[Case]:
    builtin, table = Forecast().fit([]), _life(0, 2000, device)
    state = builtin.step({}, table[:1000])[1]
    yield Case("Forecast.step", "1 row x 6", partial(builtin.step, state, table[1000:1001]))
    for count, rows in (500, 2000), (1, 1_000_000):
        tables = [_life(seed, rows, device) for seed in range(count)]
        frames = [pd.DataFrame(table.values.cpu().numpy()) for table in tables]
        peer = Peer("pandas, a plain rule alone", partial(_plain_rule, frames), _alike)
        size = f"{count} x {rows:,} rows x 6"
        yield Case("Forecast.predict", size, partial(_alarms, builtin, tables), [peer])
    tables = [_life(seed, 1000, device) for seed in range(200)]
    yield Case("Forecast, 5 folds", "200 x 1,000 rows x 6", partial(_cross_validate, tables))
