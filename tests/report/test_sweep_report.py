"""``python -m rulkit.report``, on trained jobs and on folders written here."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rulkit.evaluation import BASELINES
from rulkit.report import wording
from rulkit.report.__main__ import main

METRICS = "model,bearing,rmse\nelm,a,{}\nelm,b,{}\nclock,b,0.75\nclock,a,0.25\n"


@pytest.fixture
def job(tmp_path):
    def write(name, seed=0, rmse=(0.125, 0.625), data="aaaa", metrics=None, about=(), **config):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        config = {"seed": seed, "protocol": {"name": "leave_one_out"}} | config
        config["method"] = config.get("method", {}) | {"seed": seed}
        record = {"config": config, "versions": {"torch": "2"}, "device": "cpu"} | dict(about)
        record["protocol"] = config["protocol"]["name"]
        record |= {"data_fingerprint": data, "simulated": False, "files": ["metrics.csv"]}
        (folder / ".hydra").mkdir()
        (folder / "train.log").touch()
        (folder / "run.json").write_text(json.dumps(record))
        (folder / "metrics.csv").write_text(metrics or METRICS.format(*rmse))
        return folder

    return write


@pytest.fixture
def report(tmp_path, capsys, read_csv):
    """Return the models' rows without the clock's, and what was printed."""

    def run(*options):
        main([str(tmp_path), *options])
        rows = [row for row in read_csv(tmp_path / "summary.csv") if row["model"] not in BASELINES]
        return rows, capsys.readouterr().out

    return run


def test_trained_jobs_agree_with_pandas(train, tiny_job, report, tmp_path, read_page):
    frames = [
        pd.read_csv(
            train(*tiny_job, f"seed={seed}", f"protocol={name}", folder=f"{name}/{seed}")
            / "metrics.csv"
        ).assign(table=wording.PROTOCOLS[name].rstrip("."), seed=seed)
        for name in ("cross_condition", "paper")
        for seed in (0, 1)
    ]
    logs = pd.concat(frames).assign(rul_factor=lambda frame: np.log(frame.rul_factor))
    by_seed = logs.groupby(["table", "model", "seed"]).mean(numeric_only=True)
    rows, printed = report()
    assert {(row["table"].split()[2], row["model"]) for row in rows} == {
        ("Cross-condition:", "elm"),
        ("The", "elm"),
        ("The", "elm (optimistic)"),
    }
    page, latex = read_page(tmp_path / "summary.html"), (tmp_path / "summary.tex").read_text()
    for row in (row for row in rows if row["measure"] != "validation_error"):  # The clock has none.
        table = row["table"].removeprefix("Simulated data. ")
        ours, clock = (by_seed[row["measure"]][table, m] for m in (row["model"], "clock"))
        found = [float(row[name]) for name in ("mean", "seed_std", "minus_clock_mean")]
        if row["measure"] == "rul_factor":
            found[:2] = np.log(found[0]), found[1] / found[0]
        assert found == pytest.approx([ours.mean(), ours.std(), (ours - clock).mean()])
        assert (row["seeds"], row["bearings"], row["simulated"]) == ("2", "6", "1")
        if row["measure"] == "rmse":
            cell = f"{ours.mean():.3f} ± {ours.std():.3f}"
            assert (
                cell in page.text and cell[:5] in printed and cell.replace("±", r"$\pm$") in latex
            )
    for text in page.text, printed, latex:
        assert wording.SIMULATED in text and wording.OPTIMISTIC in text


def test_the_difference_is_paired_by_bearing(job, report, tmp_path, read_page):
    job("0", rmse=(0.124, 0.626))
    (row,), _ = report()
    interval = stats.ttest_1samp([0.124, 0.626], 0).confidence_interval()
    assert (float(row["low"]), float(row["high"])) == pytest.approx(interval)
    paired = stats.ttest_rel([0.124, 0.626], [0.25, 0.75]).confidence_interval()
    assert [float(row[f"minus_clock_{end}"]) for end in ("low", "high")] == pytest.approx(paired)
    page = read_page(tmp_path / "summary.html")
    (gap,) = page.table("RMSE: each method minus ELM")
    assert (gap["Method"], gap["95% interval"]) == ("Clock", "+0.112 to +0.138")


def board(**models):
    return "model,bearing,rmse,alarm_lead_s\n" + "".join(
        f"{model},b{i},{value},{value * 1e6}\n"
        for model, values in models.items()
        for i, value in enumerate(values)
    )


def test_the_best_is_bold_and_ties_are_marked(job, report, tmp_path, read_csv):
    base = [0.1, 0.5, 0.3, 0.2, 0.4, 0.6]
    near = [0.15, 0.47, 0.36, 0.18, 0.45, 0.61]
    far = [0.3, 0.71, 0.49, 0.4, 0.61, 0.79]
    cheat = {"elm (optimistic)": [0.0] * 6}
    job("0", metrics=board(gru=base, tcn=near, clock=far, **cheat))
    report("--measures", "rmse", "alarm_lead_s")
    assert (tmp_path / "summary.md").read_text().splitlines()[:6] == [
        "| Method | RMSE ↓ | Alarm lead ↑ |",
        "|---|--:|--:|",
        "| GRU | **0.350** | 4.05 d |",
        "| TCN | 0.370† | 4.28 d |",
        "| ELM (optimistic) | 0.000 | 0 s |",
        "| Clock | 0.550 | **6.37 d** |",
    ]
    assert r"GRU & \textbf{0.350} & 4.05 d \\" in (tmp_path / "summary.tex").read_text()
    assert len(read_csv(tmp_path / "comparisons.csv")) == 2 * 3
    report("--models", "tcn", "gru")
    (pair,) = read_csv(tmp_path / "comparisons.csv")
    assert float(pair["p_holm"]) == pytest.approx(stats.ttest_rel(near, base).pvalue)


def test_scores_on_other_snapshots_never_share_a_table(job, report, tmp_path):
    rows = "model,bearing,rmse,answered\n{0},a,{1},{2}\nclock,a,0.5,{2}\n"
    for name, rmse, answered in ("gru", 0.3, 1), ("tcn", 0.2, 1), ("shy", 0.1, 0.4):
        job(name, metrics=rows.format(name, rmse, answered), kind=name)
    assert "A leaderboard scores all methods on the same snapshots" in report()[1]
    whole, part = (tmp_path / "summary.md").read_text().split("| Method |")[1:]
    assert "GRU" in whole and "**0.200**" in whole and whole.count("| Clock |") == 1
    assert "shy" in part and "TCN" not in part and wording.PARTIAL in part


def test_settings_that_skip_the_same_snapshots_are_chosen_among(job, report):
    rows = "model,bearing,rmse,answered,validation_error\nelm,a,{},0.9,{}\nclock,a,0.5,0.9,\n"
    job("lucky", metrics=rows.format(0.1, 0.4), k=1)
    job("sound", metrics=rows.format(0.3, 0.2), k=2)
    found, printed = report()
    assert [r["mean"] for r in found if r["measure"] == "rmse"] == ["0.1", "0.3", "0.3"]
    assert "0.300*" in printed and "0.100*" not in printed


def test_a_leaderboards_labels_are_not_chosen_among(job, report):
    rows = "model,bearing,rmse,validation_error\ngru,a,{},{}\nclock,a,0.5,\n"
    for label, errors in {"life_fraction": (0.2, 0.2), "onset": (0.4, 0.1)}.items():
        job(label, metrics=rows.format(*errors), methods={"gru": {"method": {"target": label}}})
    found, printed = report()
    assert len({row["table"] for row in found}) == 2 and "chosen by validation" not in printed


def test_rows_are_named_by_what_differs(job, report):
    for seed in 0, 1:
        for trials, k in (10, 3), (5, 3), (5, 4):
            method = {"trials": trials, "k": k, "checkpoint_dir": f"/{seed}"}
            job(f"{seed},{trials},{k}", seed, trials=trials, method=method, cache_dir=f"/c{seed}")
    rows, _ = report()
    assert [(row["settings"], row["seeds"]) for row in rows] == [
        ("trials=5 method.k=3", "2"),
        ("trials=5 method.k=4", "2"),
        ("trials=10 method.k=3", "2"),
    ]


def test_other_data_and_repeated_seeds_are_never_averaged(job, report):
    job("newer", rmse=(1, 1))
    os.utime(job("older", rmse=(9, 9)) / "run.json", (0, 0))
    job("gpu", seed=1, rmse=(2, 2), about={"device": "H100"})
    job("other", seed=2, rmse=(5, 5), data="bbbb")
    rows, _ = report()
    assert [row["mean"] for row in rows] == ["1.5", "5.0"]
    assert [row["table"][-11:] for row in rows] == ["(data=aaaa)", "(data=bbbb)"]


def test_runs_of_other_code_are_not_averaged_as_seeds(job, report):
    for seed, yours in enumerate(["before", "before", "edited"]):
        code = {"rulkit": "1", "yours": {"mine.Net": yours}}
        job(f"{seed}", seed, rmse=(seed, seed), about={"code": code})
    rows, printed = report()
    assert sorted((row["mean"], row["seeds"]) for row in rows) == [("0.5", "2"), ("2.0", "1")]
    assert all(row["settings"].startswith("code=") for row in rows) and "--ignore-code" in printed
    (row,), _ = report("--ignore-code")
    assert (row["mean"], row["seeds"]) == ("1.0", "3")


def test_one_long_time_costs_the_others_no_digits(job, report, tmp_path):
    errors = {"gru": 5120, "tcn": 6143, "clock": 3e6}
    job(
        "0",
        metrics="model,bearing,rul_mae_s\n" + "".join(f"{m},a,{e}\n" for m, e in errors.items()),
    )
    printed = report("--measures", "rul_mae_s")[1]
    for text in printed, (tmp_path / "summary.md").read_text():
        assert all(time in text for time in ("5,120 s", "6,143 s", "34.72 d"))
    assert "+1,023 s" in (tmp_path / "comparisons.md").read_text()


def test_a_protocols_remark_is_in_every_caption_and_parts_the_tables(job, report, tmp_path):
    for name in "none", "others":
        job(name, kind=name, about={"remark": f"Unlabelled runs: {name}."})
    printed = report()[1]
    for text in printed, *((tmp_path / f).read_text() for f in ("summary.tex", "comparisons.md")):
        assert text.count("Unlabelled runs: none.") == text.count("Unlabelled runs: others.") == 1


def test_a_seed_of_one_method_of_a_leaderboard_is_a_repeat(job, report, tmp_path):
    for seed in 1, 2:
        job(f"{seed}", rmse=(seed / 8, 0.5), methods={"gru": {"method": {"seed": seed}}})
    assert report()[0][0]["seeds"] == "2"


def test_latex_has_a_label_per_table_and_spells_greek(job, report, tmp_path):
    for data in "aaaa", "bbbb":
        job(data, data=data, metrics=METRICS.format(0.1, 0.2).replace("elm", "β-VAE"))
    report()
    latex = (tmp_path / "summary.tex").read_text()
    assert latex.isascii() and r"$\beta$-VAE" in latex
    assert latex.count(r"\label{tab:summary}") == latex.count(r"\label{tab:summary-2}") == 1


def test_missing_jobs_are_listed_with_their_cause(job, report, tmp_path, read_page):
    job("done", cache_dir=str(tmp_path / "cache"))
    for name in "nested/waiting", ".submitit/1", "cache/features":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "nested/waiting/train.log").touch()
    for name in "killed", "failed":
        (job(name) / "run.json").unlink()
    (tmp_path / "failed/failure.txt").write_text("k=9")
    (job("no_keys") / "run.json").write_text("{}")
    (job("no_json") / "run.json").write_text("")
    (job("no_metrics") / "metrics.csv").unlink()
    (job("empty") / "metrics.csv").write_text("")
    (row,), printed = report()
    expected = {
        "nested/waiting": "not started",
        "killed": "started but not finished: still running, or killed",
        "failed": "last failed with: k=9",
        **dict.fromkeys(("no_keys", "no_json", "no_metrics", "empty"), "its files are damaged"),
    }
    for text in printed, read_page(tmp_path / "summary.html").text:
        assert all(f"Missing: {name}, {why}" in text for name, why in expected.items())
    assert row["seeds"] == "1"
    assert "Missing jobs: 7." in (tmp_path / "summary.tex").read_text()


def test_a_link_to_a_job_is_followed(job, report, tmp_path):
    job("0")
    (tmp_path / "link").symlink_to(job(".elsewhere", seed=1))
    assert report()[0][0]["seeds"] == "2"


def test_the_challenge_is_summed_up_by_its_score(job, report):
    metrics = "model,bearing,r2,rmse,challenge_score,note\nm,a,,1,0.5,no answer\nclock,a,,1,0.25,\n"
    job("0", protocol={"name": "challenge"}, metrics=metrics)
    rows, printed = report()
    assert [(row["measure"], row["minus_clock_mean"], row["low"]) for row in rows] == [
        ("rmse", "0.0", ""),
        ("challenge_score", "0.25", ""),
    ]
    assert "0.500*" in printed and "RMSE" not in printed and "the clock's is scored" in printed
    assert "RMSE" in report("--measures", "rmse")[1]


def test_users_text_stays_text(job, report, markup, tmp_path, read_page):
    job("0", root=markup + "\x1b")
    job("1", root="~^--")
    (job("\x1b[2J") / "run.json").unlink()
    _, printed = report()
    assert "\x1b" not in printed and markup in printed
    assert markup in read_page(tmp_path / "summary.html").text
    latex = (tmp_path / "summary.tex").read_text()
    assert r"\&lt; \{\{7{*}7\}\} \$x\_1\$ {[}bold{]} :fire: \textbackslash{}b \%\#" in latex
    assert r"root=\textasciitilde{}\textasciicircum{}-{}-) &" in latex


def test_bad_input_gets_one_message_and_no_files(job, tmp_path):
    folder = job("sweep/0")
    (tmp_path / "early/0").mkdir(parents=True)
    (tmp_path / "early/0/train.log").touch()
    for arguments, message in [
        ([tmp_path / "absent"], "absent: no finished job"),
        ([tmp_path / "early"], "early: no finished job.*\nMissing: 0, not started"),
        ([folder, "--output", folder / "run.json"], "File exists.*run.json"),
        ([folder, "--measures", "coverage"], "coverage: no job has it"),
        ([folder, "--models", "elm", "gru"], "gru: no job has it"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main(list(map(str, arguments)))
    assert not list(tmp_path.rglob("summary.*"))


def test_the_command_needs_no_pytorch_and_repeats_itself(job, report, tmp_path):
    folder = job(
        "0", metrics=METRICS.format(0.1, 0.7) + "".join(f"elm,{i},{i**0.5}\n" for i in range(9))
    )
    report()
    line = [sys.executable, "-X", "importtime", "-m", "rulkit.report", folder]
    done = subprocess.run([*line, "--output", folder / "out"], capture_output=True, text=True)
    assert done.returncode == 0 and "torch" not in done.stderr and "hydra" not in done.stderr
    assert (folder / "out/summary.csv").read_text() == (tmp_path / "summary.csv").read_text()
