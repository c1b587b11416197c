"""The torchmetrics classes give the tables' figures, in any batches and across processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning import LightningModule, Trainer
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

from rulkit.evaluation.protocols import leave_one_out
from rulkit.methods import Clock
from rulkit.metrics import Coverage, IntervalScore, LifeFractionRMSE, PHM2012Score, RULFactor

KINDS = LifeFractionRMSE, PHM2012Score, RULFactor, Coverage, IntervalScore


def every_metric():
    return MetricCollection([kind() for kind in KINDS])


def random_rows(count=90, seed=0):
    generator = np.random.default_rng(seed)
    target, preds = generator.uniform(1, 100, (2, count))
    bearing = generator.choice([0, 3, 4], count, p=[0.7, 0.2, 0.1])
    rows = {"preds": preds, "target": target, "low": preds / 2, "high": preds * 2}
    return {
        name: torch.from_numpy(values) for name, values in (rows | {"bearing": bearing}).items()
    }


def by_plain_loops(rows):
    found = []
    for number in rows["bearing"].unique():
        own = rows["bearing"] == number
        p, t, low, high = (rows[name][own].numpy() for name in ("preds", "target", "low", "high"))
        percent = 100 * (t - p) / t
        halvings = [-e / 5 if e <= 0 else e / 20 for e in percent]
        misses = [max(a - x, x - b, 0) for a, b, x in zip(low, high, t, strict=True)]
        found.append(
            [
                np.sqrt(np.mean((p - t) ** 2)),
                np.mean(np.exp(np.log(0.5) * np.array(halvings))),
                np.mean(np.abs(np.log(p + 1) - np.log(t + 1))),
                np.mean(np.array(misses) == 0),
                np.mean(high - low) + 20 * np.mean(misses),
            ]
        )
    means = np.mean(found, 0)
    means[2] = np.exp(means[2])
    return {kind.__name__: mean for kind, mean in zip(KINDS, means, strict=True)}


def floats(results):
    return {name: float(value) for name, value in results.items()}


@given(st.integers(1, 100), st.integers(1, 40), st.integers(0, 99))
def test_any_batches_give_the_mean_over_bearings(count, size, seed):
    rows, metrics = random_rows(count, seed), every_metric()
    for batch in torch.arange(count).split(size):
        own = {name: values[batch] for name, values in rows.items()}
        assert floats(metrics(**own)) == pytest.approx(by_plain_loops(own))
    assert floats(metrics.compute()) == pytest.approx(by_plain_loops(rows))


def test_they_give_the_figures_of_an_evaluation(fleet, device):
    result = leave_one_out([Clock()], fleet("trend", device))
    with torch.device(device):
        rmse, coverage, interval = LifeFractionRMSE(), Coverage(), IntervalScore()
        factor = RULFactor(interval_s=600)
    for number, outcome in enumerate(result.of("clock")):
        table, answer = outcome.table, outcome.prediction
        rmse.update(answer.life_fraction, table.life_fraction, number)
        coverage.update(answer.rul_low_s, answer.rul_high_s, table.rul_s, number)
        interval.update(answer.rul_low_s, answer.rul_high_s, table.rul_s, number, table.end_s)
        damaged = table.age_s >= outcome.stages.onset_s
        factor.update(answer.rul_s[damaged], table.rul_s[damaged], number)
    found = {"rmse": rmse, "coverage": coverage, "interval_score": interval, "rul_factor": factor}
    for name, metric in found.items():
        assert float(metric.compute()) == pytest.approx(result.means()["clock"][name])


def test_an_unknown_truth_is_left_out_and_a_broken_prediction_is_not():
    known, gap = torch.tensor([0.5, 0.5]), torch.tensor([0.25, torch.nan])
    assert LifeFractionRMSE()(known, gap) == 0.25
    assert LifeFractionRMSE()(gap, known).isnan()
    assert PHM2012Score()(torch.tensor([80.0, 5.0]), torch.tensor([100.0, 0.0])) == 0.5


def test_a_column_of_half_precision_predictions_is_taken_row_by_row():
    target = torch.tensor([0.0, 0.5, 1.0])
    assert LifeFractionRMSE()(target[:, None].bfloat16().requires_grad_(), target) == 0
    with pytest.raises(RuntimeError, match="must match the size"):
        LifeFractionRMSE()(target.expand(3, 3), target)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        LifeFractionRMSE(max_bearings=2)(target, target, torch.arange(3))


def test_lightning_logs_them():
    class Scored(LightningModule):
        def __init__(self):
            super().__init__()
            self.metrics = every_metric()

        def validation_step(self, batch):
            self.metrics.update(**dict(zip(rows, batch, strict=True)))
            self.log_dict(self.metrics)

    rows = random_rows()
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    loader = DataLoader(TensorDataset(*rows.values()), batch_size=16)
    (logged,) = trainer.validate(Scored(), loader, verbose=False)
    assert logged == pytest.approx(by_plain_loops(rows), rel=1e-6)


WORKER = """
import json, sys, torch, torch.distributed as dist
from rulkit import metrics
folder, rank = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
rows, found = torch.load(f"{folder}/rows.pt"), []
for shares in (slice(25), slice(25, None)), (slice(None), None):
    found.append({})
    for name in metrics.__all__:
        metric = getattr(metrics, name)()
        keys = ("low", "high") if name in ("Coverage", "IntervalScore") else ("preds",)
        if shares[rank]:
            metric.update(*(rows[key][shares[rank]] for key in (*keys, "target", "bearing")))
        found[-1][name] = float(metric.compute())
print(json.dumps(found))
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_agree_with_one_even_if_one_has_no_rows(tmp_path):
    torch.save(rows := random_rows(), tmp_path / "rows.pt")
    options = {"env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "stdout": subprocess.PIPE}
    workers = [
        subprocess.Popen([sys.executable, "-W", "ignore", "-c", WORKER, tmp_path, rank], **options)
        for rank in "01"
    ]
    try:
        printed = [worker.communicate(timeout=300)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    for text in printed:
        assert json.loads(text.splitlines()[-1]) == [pytest.approx(by_plain_loops(rows))] * 2


def test_the_manuals_example():
    page = (Path(__file__).parents[1] / "docs/metrics.md").read_text("utf-8")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["rmse"].compute() == 0.25
