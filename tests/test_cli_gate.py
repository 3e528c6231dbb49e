"""The quality gate of the command, with scikit-learn as the oracle."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamprec import Accumulator, Curve, Ledger, TopK, Window
from tests.cli_runner import CommandRunner
from tests.support import count_pairs, feed_batch

COMPARE = "score models.csv --true label --pred old --pred new"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # From `old` to `new`, recall falls from 0.9 to 0.2, and accuracy rises from 0.84 to 0.92.
    rows = ["1,1,1"] * 20 + ["1,1,0"] * 70 + ["1,0,0"] * 10 + ["0,1,0"] * 150 + ["0,0,0"] * 750
    write_log("label,old,new", *rows, path="models.csv")
    return CommandRunner(monkeypatch, capsys)


def write_log(*lines, path="log.csv"):
    Path(path).write_text("\n".join(lines) + "\n")


def get_failure(cli, command):
    lines = cli.get_error(command, exit_code=3).splitlines()
    (line,) = (line for line in lines if not line.startswith("streamprec: using"))
    return line.removeprefix("streamprec: gate failed: ")


def test_recall_regression_fails_although_accuracy_rose(cli):
    failure = get_failure(cli, f"{COMPARE} --measure recall --fail-if-worse")
    assert failure.startswith("recall (class 1) of new minus old: -0.700 [-0.7")
    assert "f1 (class 1) of new minus old: -0.196" in get_failure(cli, f"{COMPARE} --fail-if-worse")
    assert cli.run_command(f"{COMPARE} --measure accuracy --fail-if-worse") == 0
    assert cli.run_command("score models.csv --pred new --pred old --fail-if-worse") == 0
    assert get_failure(cli, "score models.csv --pred new --measure recall --fail-under 0.9") == (
        "recall (class 1) is 0.200, below the limit (--fail-under 0.9)."
    )


def test_insignificant_difference_passes(cli):
    write_log("label,old,new", *["1,1,1", "0,0,0"] * 50, *["1,1,0"] * 6, *["1,0,1"] * 5)
    assert cli.run_command("score log.csv --pred old --pred new --fail-if-worse") == 0


@pytest.mark.parametrize(
    ("options", "oracle"),
    [
        ("", metrics.f1_score),
        ("--measure recall", metrics.recall_score),
        ("--measure precision --average macro", partial(metrics.precision_score, average="macro")),
        ("--measure accuracy", metrics.accuracy_score),
    ],
)
def test_measure_selects_the_printed_difference(cli, options, oracle):
    log = pd.read_csv("models.csv")
    expected = oracle(log.label, log.new) - oracle(log.label, log.old)
    assert cli.run_command(f"{COMPARE} --intervals --json {options}") == 0
    (row,) = json.loads(cli.stdout)["differences"]
    assert row["low"] < row["difference"] == pytest.approx(expected)
    assert cli.run_command(f"{COMPARE} --intervals {options}") == 0
    assert f"{row['measure']} of new minus old: {expected:+.3f}" in cli.stdout


@pytest.mark.parametrize(
    ("options", "oracle"),
    [
        ("", partial(metrics.f1_score, average="macro")),
        ("--positive 2", partial(metrics.f1_score, labels=[2], average="macro")),
        ("--positive 2 --average micro", partial(metrics.f1_score, average="micro")),
        # The class 3 is never predicted, and must count as 0 in the mean.
        ("--measure precision", partial(metrics.precision_score, average="macro", zero_division=0)),
        (
            "--measure jaccard --average weighted",
            partial(metrics.jaccard_score, average="weighted"),
        ),
        ("--measure balanced_accuracy", metrics.balanced_accuracy_score),
        ("--measure kappa", metrics.cohen_kappa_score),
        ("--measure mcc", metrics.matthews_corrcoef),
    ],
)
def test_limit_is_inclusive_and_matches_scikit_learn(cli, options, oracle):
    rng = np.random.default_rng(0)
    y_true = rng.integers(4, size=300)
    y_pred = np.where(rng.random(300) < 0.8, y_true, rng.integers(4, size=300)) % 3
    pd.DataFrame({"label": y_true, "pred": y_pred}).to_csv("log.csv")
    expected = oracle(y_true, y_pred)
    assert cli.run_command(f"score log.csv {options} --fail-under {expected}") == 0
    assert f"{expected + 1e-9}" in get_failure(
        cli, f"score log.csv {options} --fail-under {expected + 1e-9}"
    )


@pytest.mark.parametrize(
    ("options", "oracle"),
    [("", metrics.average_precision_score), ("--measure roc_auc", metrics.roc_auc_score)],
)
def test_areas_of_a_curve(cli, options, oracle):
    write_log("label,p", "1,0.9", "0,0.8", "1,0.7", "0,0.1")
    expected = oracle([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    command = f"score log.csv --score p {options} --fail-under"
    assert cli.run_command(f"{command} {expected}") == 0
    assert f"is {expected:.3f}, below" in get_failure(cli, f"{command} 0.9")


def test_printed_value_is_never_rounded_up_to_the_limit(cli):
    write_log("label,pred,n", "1,1,89999", "1,0,10001")
    command = "score log.csv --weight n --measure recall --fail-under 0.9"
    assert "is 0.89999," in get_failure(cli, command)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("", "--pred a --fail-under 0"),
        ("", "--pred a --by b --fail-under 0"),
        ("", "--pred a --time b --fail-under 0"),
        ("", "--score a --fail-under 0"),
        ("", "--pred a --pred b --fail-if-worse"),
        ("1,1,1", "--pred a --ignore 1 --measure accuracy --fail-under 0"),
        ("0,0,0", "--pred a --measure recall --fail-under 0"),
        ("1,0,0 0,0,0", "--pred a --measure precision --fail-under 0"),
        ("1,,0 0,,0", "--pred a --measure precision --average macro --fail-under 0"),
        ("1,1,0", "--pred a --measure kappa --fail-under 0"),
        ("1,1,0 0,1,0", "--pred a --measure mcc --fail-under 0"),
        ("1,1,0 1,0,0", "--pred a --measure mcc --fail-under 0"),
        ("1,1,x 0,0,x 0,0,y", "--pred a --by b --measure kappa --fail-under 0"),
        ("1,0.5,0", "--score a --measure roc_auc --fail-under 0"),
        ("1,1,0 0,0,0", "--pred a --pred b --measure precision --fail-if-worse"),
        ("1,1,0 0,0,0", "--pred b --pred a --measure precision --fail-if-worse"),
        ("1,1,x 0,0,y", "--pred a --by b --measure recall --fail-under 0"),
    ],
)
def test_undefined_score_fails(cli, rows, options):
    write_log("label,a,b", *rows.split())
    assert "is undefined" in get_failure(cli, f"score log.csv {options}")


@pytest.mark.parametrize(
    ("rows", "measure"),
    [
        ("1,1 1,0 0,1 0,0", "kappa"),
        ("1,1 1,0 0,1 0,0", "mcc"),
        ("1,1 0,1", "kappa"),
        ("1,1 1,0", "kappa"),
        ("1,1 1, 0,1 0,", "mcc"),
    ],
)
@pytest.mark.parametrize("options", ["--pred a", "--pred a --by b", "--pred a --pred c"])
def test_agreement_of_exactly_zero_is_defined(cli, rows, measure, options):
    write_log("label,a,b,c", *(f"{row},x,{row[2:]}" for row in rows.split()))
    command = f"score log.csv {options} --measure {measure} --fail-under"
    assert cli.run_command(f"{command} 0") == 0
    assert "is 0.000, below the limit" in get_failure(cli, f"{command} 0.1")


def test_every_segment_and_period_must_pass(cli):
    rows = ["1,1,eu,2030-01-01"] * 8 + ["1,1,us,2030-01-01", "1,0,us,2030-01-02"]
    write_log("label,pred,region,t", *rows)
    command = "score log.csv --measure recall --fail-under 0.9"
    assert cli.run_command(command) == 0
    assert "of segment us is 0.500" in get_failure(cli, f"{command} --by region")
    assert "of period 2030-01-02 00:00:00 is 0.000" in get_failure(cli, f"{command} --time t")
    assert "2 checks failed" in get_failure(cli, f"{command} --by region --time t")


def test_every_model_must_pass_except_a_baseline(cli):
    command = f"{COMPARE} --measure accuracy --fail-under 0.9"
    assert "accuracy of model old is 0.840" in get_failure(cli, command)
    assert "of segment 0, model old is 0.833" in get_failure(
        cli, f"{COMPARE} --measure accuracy --fail-under 0.835 --by label"
    )
    assert cli.run_command(f"{command} --fail-if-worse") == 0
    assert "model new is 0.920" in get_failure(cli, f"{command}5 --fail-if-worse")


@pytest.mark.parametrize("options", ["--pred a", "--pred a --by shop", "--pred a --pred b"])
def test_positive_class_is_not_guessed(cli, options):
    write_log("label,a,b,shop", "spam,spam,spam,x", "ham,ham,ham,x")
    command = f"score log.csv {options} --fail-under 0.9"
    assert "--positive" in cli.get_error(command)
    assert cli.run_command(f"{command} --average macro") == 0
    assert cli.run_command(f"{command} --measure accuracy") == 0


def test_invalid_cell_does_not_change_a_binary_gate_to_a_macro_average(cli):
    write_log("label,pred", "1,1", "1,0", "0,0", "#DIV/0!,#DIV/0!")
    command = "score log.csv --measure recall --fail-under 0.8"
    assert "--positive" in cli.get_error(command)
    assert "is 0.500" in get_failure(cli, f"{command} --positive 1")


def test_failed_gate_still_writes_its_outputs(cli):
    command = f"{COMPARE} --json"
    cli.run_command(command)
    expected = cli.stdout
    failure = get_failure(cli, f"{command} --fail-if-worse --save state.json")
    assert cli.stdout == expected
    assert get_failure(cli, "merge state.json --fail-if-worse") == failure


def test_closed_stdout_does_not_hide_a_failure(cli):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, "-m", "streamprec", *COMPARE.split(), "--fail-under", "0.9"]
    process = subprocess.run(command, stdout=write_fd, check=False)
    os.close(write_fd)
    assert process.returncode == 3


@pytest.mark.parametrize(
    "options",
    [
        "--measure recall --average macro --classes 0,1",
        "--measure balanced_accuracy",
        "--measure geometric_mean",
    ],
)
def test_a_mean_over_one_true_class_is_undefined(cli, options):
    write_log("label,prediction,shop", *["0,0,a", "0,0,b"] * 450)
    assert "is undefined" in get_failure(cli, f"score log.csv {options} --fail-under 0.9")
    write_log("label,prediction,shop", "0,0,a", "1,1,a", "0,0,b")
    failure = get_failure(cli, f"score log.csv {options} --by shop --fail-under 0.9")
    assert failure.endswith("of segment b is undefined (--fail-under 0.9).")


def test_merge_rejects_options_that_it_would_ignore(cli):
    assert cli.run_command(f"{COMPARE} --save a.json") == 0
    assert cli.run_command("score models.csv --pred new --pred old --save b.json") == 0
    assert "same order of --pred" in cli.get_error("merge a.json b.json --fail-if-worse")
    Curve.from_predictions([0, 1], [0.2, 0.7]).save("curve.json")
    assert "does not apply" in cli.get_error("merge curve.json --intervals")
    assert "no --average" in cli.get_error("merge curve.json --average macro --fail-under 0.1")
    Accumulator().save("state.json")
    assert "--fail-under" in cli.get_error("merge state.json --measure recall --intervals")


def test_gate_on_saved_states(cli):
    ledger = Ledger()
    ledger.add("worker", 0, count_pairs([1, 1], [1, 0]))
    for state in (ledger, feed_batch(Window(2), [1, 1, 1], [1, 1, 0])):
        state.save("state.json")
        assert "is 0.500" in get_failure(cli, "merge state.json --measure recall --fail-under 0.6")
        assert cli.run_command("merge state.json --intervals") == 0
    Accumulator().save("state.json")
    assert "several models" in cli.get_error("merge state.json --fail-if-worse")
    assert "does not apply" in cli.get_error("merge state.json --measure roc_auc --fail-under 0.5")
    TopK(1).save("state.json")
    assert "does not apply" in cli.get_error("merge state.json --fail-under 0.5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fail-under 90", "from 0 to 1"),
        ("--fail-under nan", "from 0 to 1"),
        ("--fail-under 0.9 --measure recall --measure f1", "given twice"),
        ("--fail-under 0.9 --measure f2", "is not one of"),
        ("--fail-under 0.9 --measure accuracy --average macro", "takes no --average"),
        ("--fail-under 0.9 --measure roc_auc", "requires --score"),
        ("--fail-under 0.9 --score p --measure recall", "require --threshold"),
        ("--fail-under 0.9 --score p --measure log_loss", "is a loss"),
        ("--fail-under 0.9 --score p --measure brier", "is a loss"),
        ("--measure recall", "require --fail-under"),
        ("--fail-if-worse", "several --pred"),
        ("--fail-if-worse --pred a --pred b --by region", "remove --by"),
    ],
)
def test_usage_errors(cli, options, message):
    assert message in cli.get_error(f"score log.csv {options}", exit_code=2)
