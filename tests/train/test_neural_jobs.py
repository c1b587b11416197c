"""Networks from the command line's settings, and in the manual."""

import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rulkit
from rulkit import score
from rulkit.errors import InputError
from tests.conftest import TINY_JOB
from tests.test_docs import run_examples

QUICK = [*TINY_JOB, "trainer.max_epochs=2", "method.lr=0.02", "method.window=4"]
FOLDS = ["protocol=k_fold", "protocol.folds=2"]
PAGE = (Path(__file__).parents[2] / "docs/neural.md").read_text("utf-8")


def test_a_users_network_is_trained_saved_and_monitored(train, tiny, tmp_path, monkeypatch):
    source = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0]
    (tmp_path / "my_network.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    own = "network._target_=my_network.Net", "+network.hidden=3"
    file = train("+experiment=neural", *own, *QUICK, *FOLDS) / "model.safetensors"
    with pytest.raises(InputError, match=r"my_network\.Net"):
        rulkit.load(file)
    model, run = rulkit.load(file, trusted=["my_network.Net"]), tiny.open("simulated1_1")
    assert model.method.members[0].head.in_features == 3
    monitor = model.monitor("pump")
    live = [monitor.update(x, age) for x, age in zip(run.read(range(9)), run.age_s, strict=False)]
    batch = model.predict(run).prediction.rul_high_s[:9].tolist()
    assert [row["rul_high_s"] for row in live] == pytest.approx(batch, rel=1e-4)


def test_csv_logs_show_the_error_that_chose_the_epoch(train, read_csv):
    run = train("+experiment=neural", "network=tcn", "+logger=csv", *QUICK, *FOLDS)
    assert len(list(run.glob("logs/version_*"))) == 3
    chosen = read_csv(run / "parameters.csv")[0]
    assert (chosen["model"], chosen["lr"]) == ("tcn", "0.02")
    assert chosen["train"] in (run / "logs/version_0/hparams.yaml").read_text()
    rows = read_csv(run / "logs/version_0/metrics.csv")
    curve = [float(row["val_rmse"]) for row in rows if row["val_rmse"]]
    assert curve[int(chosen["epochs"]) - 1] == pytest.approx(min(curve))
    assert min(curve) == pytest.approx(float(chosen["validation_rmse"]), rel=1e-4)
    assert rulkit.load(run / "model.safetensors").method.label == "tcn"


def test_tensorboard_logs_a_network_of_waveforms(train):
    run = train("+experiment=waveform", "+logger=tensorboard", *QUICK, *FOLDS)
    events = EventAccumulator(str(run / "logs/version_0")).Reload()
    assert [len(events.Scalars(tag)) for tag in ("train_rmse", "val_rmse")] == [32, 2]


def test_the_pages_own_loop_writes_a_file_that_is_scored(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(PAGE)
    run = train("+experiment=leaderboard", "only=[clock]", *TINY_JOB)
    score.main([str(run), "mine.csv"])
    assert "mine" in (run / "summary.md").read_text("utf-8")


def test_a_users_lightning_module_is_scored_saved_and_monitored(
    train, tiny, read_csv, tmp_path, monkeypatch
):
    source = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[2]
    (tmp_path / "my_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    own = "network._target_=my_module.Quantiles", "+network.lr=0.05", "method.batches_per_epoch=2"
    folder = train("+experiment=neural", *own, *TINY_JOB, "trainer.max_epochs=1", *FOLDS)
    assert float(read_csv(folder / "metrics.csv")[0]["validation_error"]) > 0
    model = rulkit.load(folder / "model.safetensors", trusted=["my_module.Quantiles"])
    run, monitor = tiny.open("simulated1_1"), model.monitor("pump")
    live = [monitor.update(x, age) for x, age in zip(run.read(range(9)), run.age_s, strict=False)]
    batch = model.predict(run).prediction.rul_high_s[:9].tolist()
    assert [row["rul_high_s"] for row in live] == pytest.approx(batch, rel=1e-4)


@pytest.mark.parametrize(
    ("unlabelled", "methods", "caption"),
    [
        ("others", {"source_only", "dann", "mmd", "clock"}, "other bearings, without labels"),
        ("none", {"source_only", "clock"}, "No run of the target is seen"),
    ],
)
def test_transfer_says_which_unlabelled_runs_were_used(
    train, read_csv, unlabelled, methods, caption
):
    protocol = "protocol.source=1", "protocol.target=2", f"protocol.unlabelled={unlabelled}"
    quick = "trainer.max_epochs=1", "neural.method.batches_per_epoch=2", "neural.method.lr=0.02"
    folder = train("+experiment=transfer", *protocol, *quick, *TINY_JOB)
    assert {row["model"] for row in read_csv(folder / "metrics.csv")} == methods
    assert caption in (folder / "summary.md").read_text("utf-8")


def test_a_network_adapted_to_another_data_set_is_saved(train):
    other = "+test_data=simulated", "test_data.seed=5", *(f"test_{own}" for own in TINY_JOB)
    adapted = "protocol=transfer", "protocol.target=2", "method.adaptation=mmd"
    folder = train("+experiment=neural", *adapted, *other, *QUICK, "method.batches_per_epoch=2")
    assert rulkit.load(folder / "model.safetensors").method.label == "gru_mmd"
    assert "to condition 2 of another data set" in (folder / "report.html").read_text("utf-8")
