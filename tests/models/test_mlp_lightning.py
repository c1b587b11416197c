import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger

import rulkit
from rulkit.errors import InputError
from rulkit.models.grid import Fold
from rulkit.models.mlp import MLP, MLPGrid
from rulkit.models.neural import search
from rulkit.models.neural.search import WidthSearch

X = torch.linspace(0, 1, 60).view(20, 3) ** 2
Y = X[:, 0].sin()


class Steps:
    """Counts the epochs trained, and raises a signal once ``limit`` of them are done."""

    def __init__(self, monkeypatch):
        self.epochs, self.limit, self.signal = 0, None, signal.SIGINT

        def counted(*_):
            self.epochs += 1
            if self.limit is not None and self.epochs >= self.limit:
                self.epochs, self.limit = 0, None
                signal.raise_signal(self.signal)

        monkeypatch.setattr(WidthSearch, "on_before_optimizer_step", counted)
        monkeypatch.setattr(search, "CHECKPOINT_INTERVAL_S", 0)

    def interrupt(self, limit, call):
        self.epochs, self.limit = 0, limit
        with pytest.raises(KeyboardInterrupt):
            call()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.fixture
def steps(monkeypatch):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    yield Steps(monkeypatch)
    signal.signal(signal.SIGINT, before)


def test_an_interrupted_search_resumes_with_the_same_scores(steps, tmp_path, device):
    x, y = X.to(device), Y.to(device)
    folds = [Fold(x, y, [(x, y), (x, -y)]), Fold(x[5:], y[5:], [(x, -y), (x[5:], y[5:])])]
    grid = MLPGrid([2, 5], epochs=100, patience=20)
    expected, total = list(grid.search(folds, 0)), steps.epochs
    grid = replace(grid, checkpoint_dir=str(tmp_path))
    steps.interrupt(total, lambda: list(grid.search(folds, 0)))
    resumed = grid.search(folds, 0)
    assert all(torch.equal(next(resumed), scores) for scores in expected)
    assert steps.epochs == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change", [{"x": X + 1}, {"y": -Y}, {"lr": 0.02}, {"seed": 1}, {"hidden": 3}, {"cut": 200}, {}]
)
def test_only_a_whole_checkpoint_of_the_same_training_is_resumed(steps, tmp_path, change):
    def fit(x=X, y=Y, cut=None, **settings):
        if cut:
            (checkpoint,) = tmp_path.iterdir()
            checkpoint.write_bytes(checkpoint.read_bytes()[:cut])
        MLP(epochs=15, **settings).fit(x, y, checkpoint_dir=tmp_path)

    steps.interrupt(11, fit)
    fit(**change)
    assert steps.epochs == (15 if change else 5)


KILLED = """
import os, signal, sys, torch
from rulkit.models.mlp import MLP
assert "lightning" not in sys.modules and "torchmetrics" not in sys.modules
from rulkit.models.neural import search
search.CHECKPOINT_INTERVAL_S = 0
def kill(self, *_):
    if self.global_step == 10:
        os.kill(os.getpid(), signal.SIGKILL)
search.WidthSearch.on_train_batch_start = kill
x = torch.linspace(0, 1, 60).view(20, 3) ** 2
MLP(epochs=25).fit(x, x[:, 0].sin(), checkpoint_dir="kept")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_fit_was_quiet_and_resumes(steps, tmp_path):
    env = {**os.environ, "PYTHONPATH": str(Path(rulkit.__file__).parents[1])}
    job = subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, env=env, capture_output=True)
    assert (job.returncode, job.stdout, job.stderr) == (-signal.SIGKILL, b"", b"")
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]
    resumed = MLP(epochs=25).fit(X, Y, checkpoint_dir=tmp_path / "kept")
    assert steps.epochs == 15
    assert torch.equal(resumed(X), MLP(epochs=25).fit(X, Y)(X))


def test_sigterm_is_left_to_the_process(steps):
    """submitit notes a SIGTERM and works on, until the signal that requeues the job."""
    noted = []
    before = signal.signal(signal.SIGTERM, lambda number, _: noted.append(number))
    try:
        steps.limit, steps.signal = 10, signal.SIGTERM
        model = MLP(epochs=30).fit(X, Y)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert noted == [signal.SIGTERM]
    assert torch.equal(model(X), MLP(epochs=30).fit(X, Y)(X))


def test_sigterm_during_start_up_is_no_success():
    terminate = LambdaCallback(on_train_start=lambda *_: signal.raise_signal(signal.SIGTERM))
    model = MLP(epochs=30)
    with pytest.raises(SystemExit, match="143"):
        model.fit(X, Y, {"callbacks": terminate})
    assert model.hidden_weight is None


def test_a_slurm_job_is_left_as_it_was(steps, tmp_path, monkeypatch, capfd, caplog, recwarn):
    for name, value in {"NTASKS": "4", "JOB_NAME": "sweep", "JOB_ID": "7", "PROCID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another program's")

    def state():
        handlers = [signal.getsignal(number) for number in sorted(signal.valid_signals())]
        level = logging.getLogger("lightning.pytorch").level
        return handlers, level, torch.get_rng_state().tolist(), dict(os.environ)

    before, during = state(), []
    monkeypatch.setattr(WidthSearch, "on_train_batch_start", lambda *_: during.append(state()[0]))
    MLP(epochs=10).fit(X, Y)
    assert state() == before
    assert during == [before[0]] * 10
    assert [path.name for path in tmp_path.iterdir()] == ["hpc_ckpt_1.ckpt"]
    assert (capfd.readouterr(), caplog.text, list(recwarn)) == (("", ""), "", [])


def test_fits_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(MLP(epochs=10).fit, X, Y).result()
    assert torch.equal(model(X), MLP(epochs=10).fit(X, Y)(X))


def test_a_logger_gets_the_validation_curve(tmp_path, read_csv):
    grid = MLPGrid([2, 3], epochs=20, trainer={"logger": CSVLogger(tmp_path)})
    (scores,) = grid.search([Fold(X, Y, [(X, Y)])], 0)
    rows = read_csv(next(tmp_path.rglob("*.csv")))
    logged = [float(row["val_rmse"]) for row in rows if row["val_rmse"]]
    assert logged == pytest.approx(scores[0].amin(0).tolist())


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        ({"devices": 2}, "trainer.devices cannot be set"),
        ({"colour": 1}, "trainer: .*'colour'"),
        ({"precision": "bf16-mixed"}, "trainer.precision=bf16-mixed: expected 32-true"),
        ({"gradient_clip_val": 1}, "trainer.gradient_clip_val cannot be set: clipping"),
        ({"max_steps": 1}, "ended training at epoch 1 of 200"),
        ({"limit_train_batches": 1}, "ended training at epoch 1 of 200"),
    ],
)
def test_bad_trainer_options(trainer, message):
    with pytest.raises(InputError, match=message):
        MLP(epochs=200).fit(X, Y, trainer)


def test_an_unusable_checkpoint_folder_is_named(steps, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        MLP(epochs=200).fit(X, Y, checkpoint_dir=tmp_path / "file")
