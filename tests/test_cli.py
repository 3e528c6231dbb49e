"""The command line, through a real subprocess."""

import csv
import gzip
import json
import os
import pty
import random
import signal
import subprocess
import sys
import termios
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from streamprec import Comparison, Curve, History, Ledger, load
from streamprec.cli import delimited
from streamprec.cli.arguments import parse_arguments
from streamprec.cli.score import score_logs
from tests.kinds import KINDS, assert_same_counts, generate_rows
from tests.support import count_batch, count_pairs, feed_batch, run_python

ROWS = [("cat", "cat"), ("dog", "cat"), ("café", "café"), ("a, b", None), ("dog", "dog")]
CSV_LOG = 'y_true,y_pred\ncat,cat\ndog,cat\ncafé,café\n"a, b",\ndog,dog\n'
SEMICOLON_LOG = "y_true;y_pred\ncat;cat\ndog;cat\ncafé;café\na, b;\ndog;dog\n"
JSON_LINES = "".join(json.dumps({"label": t, "prediction": p}) + "\n" for t, p in ROWS)


@pytest.fixture
def cli(tmp_path):
    class Cli:
        def write_file(self, name, content):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
            return name

        def run_command(self, *arguments, **options):
            return run_python("-m", "streamprec", *arguments, cwd=tmp_path, check=False, **options)

        def get_result(self, *arguments):
            process = self.run_command(*arguments, "--save", "out.json")
            assert process.returncode == 0, process.stderr
            assert all(line.startswith("streamprec: using") for line in process.stderr.splitlines())
            return load(tmp_path / "out.json")

        def score_log(self, content, *options, name="log.csv"):
            return self.get_result("score", self.write_file(name, content), *options)

        def get_error(self, *arguments, exit_code=1):
            process = self.run_command(*arguments)
            assert (process.returncode, process.stdout) == (exit_code, "")
            assert "Traceback" not in process.stderr
            return process.stderr

    return Cli()


def encode_corrupt_parquet():
    frame = pd.DataFrame({"label": ["cat"], "prediction": ["dog"]})
    data = frame.to_parquet(compression=None, write_page_checksum=True, write_statistics=False)
    return data.replace(b"dog", b"cat")


FILE_VARIANTS = {
    "clean.csv": CSV_LOG,
    "excel.CSV": "\ufeff" + SEMICOLON_LOG.replace("\n", "\r\n"),
    "tabs.tsv": SEMICOLON_LOG.replace(";", "\t").rstrip("\n"),
    "title.csv": 'Run 7;;\n\n"Two\nlines";\n' + SEMICOLON_LOG,
    "blanks.csv": "\n" + CSV_LOG.replace("dog,cat\n", "\n,\n   \n , ,,\ndog,cat\n") + "\n\n",
    "spaces.csv": 'Y_True , Y_PRED\n cat ,cat\ndog,  "cat"\ncafe\u0301, café\n"a, b", \ndog,dog\n',
    "endings.csv": "Title\n" + CSV_LOG.replace("\n", "\r\n"),
    "zipped.csv.gz": gzip.compress(CSV_LOG.encode()),
    "lines.jsonl": "\ufeff" + JSON_LINES.replace(', "prediction": null', "") + " \n",
    "cases.jsonl.gz": gzip.compress(JSON_LINES.replace("prediction", "Prediction", 2).encode()),
    "array.json": json.dumps([{"Gold Label": t, "pred": p} for t, p in ROWS], indent=1),
    "index.csv": pd.DataFrame(ROWS, columns=["ground_truth", "Predicted Label"]).to_csv(),
    "padded.csv": CSV_LOG.replace("y_true,y_pred", "id, actual, pred")
    .replace("\n", "\n7, ")
    .removesuffix("7, "),
    "comment.csv.gz": b"\x1f\x8b\x08\x10"
    + bytes(6)
    + b"note\0"
    + gzip.compress(CSV_LOG.encode())[10:],
    "table.parquet": pd.DataFrame(ROWS, columns=["Label", "Prediction"]).to_parquet(),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_give_the_same_counts(cli, name):
    assert cli.score_log(FILE_VARIANTS[name], name=name) == count_pairs(*zip(*ROWS))


@pytest.mark.parametrize(
    ("rows", "options", "classes", "accuracy"),
    [
        ("1,1.0 0,1.0 -2,-2.000e+00", [], [-2, 0, 1], 2 / 3),
        ("TRUE,true False,true", [], [False, True], 1 / 2),
        ("1,True 0,True", [], [0, 1], 1 / 2),
        ("NA,NA no,no 007,7 7,7", [], ["007", "7", "NA", "no"], 3 / 4),
        ("9007199254740993,9007199254740992", [], [2**53, 2**53 + 1], 0),
        (f"{10**40},{10**40}.0", [], [10**40], 1),
        ("0,NA 1,1 NaN,1", ["--ignore", ""], [0, 1], 1 / 2),
        ("1,NA " * 600_000 + "x,x NA,NA", [], ["1", "NA", "x"], 2 / 600_002),
        ("a,a A,a", [], ["A", "a"], 1 / 2),
        ("a,A", ["--classes", "a,A"], ["a", "A"], 0),
        ("1,1.0 NA,x ,1", ["--ignore", "NA,"], [1], 1),
        ("1,-1 -1,-1", ["--classes", "-1,1.0,5", "--positive", "-1"], [-1, 1, 5], 1 / 2),
        ("1,1 " * 100_000 + "other,1", [], ["1", "other"], 100_000 / 100_001),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_labels_get_one_type(cli, rows, options, classes, accuracy):
    accumulator = cli.score_log("label,prediction\n" + rows.replace(" ", "\n"), *options)
    assert (repr(accumulator.classes), accumulator.accuracy()) == (repr(classes), accuracy)


def test_label_type_is_inferred_across_untyped_files_only(cli):
    numbers = cli.write_file("a.csv", "label,prediction\n1,1\n")
    text = cli.write_file("b.tsv", "y_pred\ty_true\n1\tx\n")
    typed = cli.write_file(
        "c.parquet", pd.DataFrame({"label": [1, 2], "prediction": [1, None]}).to_parquet()
    )
    assert cli.get_result("score", numbers, text) == count_pairs(["1", "x"], ["1", "1"])
    assert cli.get_result("score", numbers, typed) == count_pairs([1, 1, 2], [1, 1, None])
    assert cli.score_log('{"label": "1", "prediction": "1"}', name="d.jsonl").classes == ["1"]


def test_line_endings_change_after_the_first_lines(cli):
    assert cli.score_log("label,prediction\n" + "1,1\n" * 5000 + "0,1\r\n0,0\n").total == 5002


def test_quoted_line_breaks_do_not_split_rows(cli):
    row = 'a,b,"' + "well, it was, fine\n" * 50 + '"\n'
    assert cli.score_log("label,prediction,text\n" + row * 10_000) == count_pairs(
        "a", "b", [10_000]
    )


def test_long_row_is_counted_or_is_an_error(cli):
    rows = "a,a,\n" * 2000
    name = cli.write_file("log.csv", f"label,prediction,text\n{rows}a,b,{'x' * 9_000_000}\n{rows}")
    assert cli.get_result("score", name) == count_pairs("aa", "ab", [4000, 1])
    cli.write_file(name, f"label,prediction,text\na,b,{'x' * 200_000}\n{rows}")
    assert cli.get_result("score", name).total == 2001
    cli.write_file(name, f"label,prediction,text\n{rows}a,b,{'x' * 70_000_000}\n")
    assert "log.csv" in cli.get_error("score", name)


def test_weights_segments_and_decimal_commas(cli):
    log = "t;p;n;shop;v\n1,0;1;0,5;7;1.10\n0;1;2;7.0;1.10\n1;1;1,250;;1.1\nx;y;0;7;2\n"
    grouped = cli.score_log(
        log, "--true", "T", "--pred", "p", "--weight", "n", "--by", "shop", "--by", "v"
    )
    assert dict(grouped) == {
        (7, "1.10"): count_batch([1, 0], [1, 1], [0.5, 2]),
        (None, "1.1"): count_batch([1], [1], 1.25),
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CSV_LOG + "cat\n", [], "Line 7 has fewer cells"),
        (CSV_LOG + "cat,cat,dog\n", [], "Line 7 has more cells"),
        (CSV_LOG + 'cat,"dog\ncat,cat\n', [], "Line 7 has a quote"),
        (CSV_LOG.encode("latin-1"), [], "not UTF-8"),
        (CSV_LOG.encode("utf-16-le"), [], "not UTF-8"),
        (CSV_LOG.encode() + b"cat,cat\n" * 9000 + b"\xe9,cat\n", [], "not UTF-8"),
        (CSV_LOG + CSV_LOG, [], "header appears again"),
        (CSV_LOG + "cat,Cat\n", [], "'Cat' and 'cat'"),
        (CSV_LOG, ["--positive", "Dog"], "'Dog' and 'dog'"),
        (CSV_LOG + "1,1.0\n", [], "'1' and '1.0'"),
        (CSV_LOG, ["--classes", "cat,dog"], "Add it to --classes"),
        ("label,prediction\n0,1\nNA,1\n", [], "no true label"),
        (",gold,guess\n0,cat,dog\n", [], "The columns are: '', 'gold', 'guess'"),
        ('label\tpred\ttext\na\ta\t"x\nb\tb\ty\nc\tc\tz"\n', [], "could also be several rows"),
        ('text,label,pred\nw,a,a\n"x,a,b\nz",a,a\n', [], "could also be several rows"),
        ("label,pred,t\n1,1,01/02/2030\n", ["--time", "t"], "'01/02/2030' in the column 't'"),
        ("label,pred,t\n1,1,47484.4\n1,1,47485\n", ["--time", "t"], "spreadsheet serial dates"),
        ("label,pred\ndog,dog\nDOG,dog\n", [], "'DOG' and 'dog' differ only"),
        ("label,pred\ndog,dog\ndog.,dog\n", [], "'dog' and 'dog.' differ only"),
        ("label,pred,t\n1,1,\n", ["--time", "t"], "The timestamp ''"),
        ("label,pred,t\n1,1,20300102\n", ["--time", "t"], "'20300102'"),
        ("label,s\n1,2.5\n", ["--score", "s"], "--logits"),
        ("label,s\nspam,0.5\n", ["--score", "s"], "--positive"),
        ("label,s\n1,1\n0,1\n-100,1\n", ["--score", "s"], "--ignore"),
        ("id,label,prediction\n1,,\n", [], "no true label"),
        ("label,prediction\n1,0.83\n", [], "0.83 is not a label"),
        ("label,prediction\nspam,0.83\n", [], "looks like a probability"),
        ("label,prediction\nspam,1\n", [], "none could match"),
        ("label,prediction\n0,1\n", ["--positive", "yes"], "'yes' is text"),
        ("label,y_true,y_pred\n1,1,1\n", [], "'label', 'y_true' could each be"),
        ("Run 7\nid;truth;guess\n1;1;1\n", [], "The columns are: 'id', 'truth', 'guess'"),
        ("label,prediction,w\n1,1,5\n1,1,-1\n", ["--weight", "w"], "has '-1'"),
        ("label,prediction,w\n1,1,5\n1,1,\n", ["--weight", "w"], "an empty cell"),
        ('label,prediction,w\n1,1,"1,500"\n', ["--weight", "w"], "thousands separator"),
        ("\n", [], "empty"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_invalid_csv_error_names_the_file_and_cause(cli, content, options, message):
    error = cli.get_error("score", cli.write_file("log.csv", content), *options)
    assert message in error
    assert "'log.csv'" in error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("truncated.csv.gz", FILE_VARIANTS["zipped.csv.gz"][:-12], "Truncated"),
        (
            "checksum.csv.gz",
            gzip.compress(CSV_LOG.encode() + b"a,a\n" * 99_999)[:-8] + bytes(8),
            "data check",
        ),
        ("truncated.parquet", FILE_VARIANTS["table.parquet"][:-9], "magic bytes"),
        ("truncated.jsonl", JSON_LINES * 300 + '{"label": "ca', "Line 1501 is not one JSON object"),
        ("renamed.jsonl", JSON_LINES * 300 + '{"label": "a", "y_pred": "a"}', "new key 'y_pred'"),
        ("checksum.parquet", encode_corrupt_parquet(), "checksum"),
        ("list.json", "[1, 2]", "Item 1 is not one JSON object"),
        ("mixed.jsonl", '{"label": 1, "prediction": "1"}', "could never match"),
        ("scores.jsonl", '{"label": 1, "prediction": [0.2, 0.8]}', "holds lists"),
        ("tags.jsonl", '{"label": ["a"], "prediction": "a"}', "holds lists"),
        ("state.json", count_pairs("1", "1").to_json(), "streamprec merge"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 21 else "",
)
def test_invalid_file_error_names_the_file_and_cause(cli, name, content, message):
    error = cli.get_error("score", cli.write_file(name, content))
    assert message in error
    assert name in error


def test_special_characters_are_literal_and_escaped_in_output(cli):
    cli.write_file("r1.csv", "label,prediction\n9,9\n")
    assert (
        cli.score_log(CSV_LOG, name="r[1].csv").total
        == cli.score_log(CSV_LOG, name="it's *?.csv").total
        == 5
    )
    column, label = "x'\"); DROP TABLE pairs; --/~", "\x1b[2J[bold]'"
    name = cli.write_file("special.jsonl", json.dumps({column: label, "prediction": label}))
    table = cli.run_command("score", name, "--true", column, "--by", column).stdout
    assert "\x1b" not in table + cli.get_error("score", "\x1b[2J.csv")
    assert table.count(r"\x1b[2J[bold]'") == 2


def test_json_keeps_label_types(cli):
    name = cli.write_file("log.csv", "label,prediction,shop\n1,1,a\n0,1,a\n1,1,b\n")
    report = json.loads(cli.run_command("score", name, "--by", "shop", "--json").stdout)
    assert report["classes"][1] == {
        "label": 1,
        "precision": 2 / 3,
        "recall": 1,
        "f1": 0.8,
        "tp": 2,
        "fp": 1,
        "support": 2,
    }
    assert [(row["key"], row["accuracy"]) for row in report["segments"]] == [("a", 0.5), ("b", 1)]
    assert (report["kind"], report["total"]) == ("grouped", 3)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in KINDS
        if name.startswith("accumulator") or "history on time" in name or name.endswith("all time")
        if "custom" not in name  # Only a program that defines it can load it.
    ],
)
def test_merge_supports_every_kind(cli, name):
    kind, rows = KINDS[name], generate_rows(0)
    files = [
        cli.write_file(f"{i}.json", kind.create_filled(rows[i::2]).to_json()) for i in range(2)
    ]
    assert json.loads(cli.run_command("merge", files[0], "--json").stdout)["total"] > 0
    assert "total" in cli.run_command("merge", files[0]).stdout
    if kind.scope.supports_merge:
        assert_same_counts(cli.get_result("merge", *files), kind.create_filled(rows))
    else:
        assert "cannot merge" in cli.get_error("merge", *files)


def test_merge_unifies_integer_and_text_keys(cli):
    for day, stores in enumerate([["101"], ["101", "web"]]):
        rows = "".join(f"1,1,{store}\n" for store in stores)
        log = cli.write_file("log.csv", f"label,prediction,store\n{rows}")
        cli.run_command("score", log, "--by", "store", "--save", f"{day}.json")
    merged = cli.get_result("merge", "0.json", "1.json")
    assert (merged.by, len(merged), merged[101].total) == ("store", 2, 2)


def test_merge_shows_a_ledger(cli):
    ledger = Ledger()
    ledger.add("a", 0, count_pairs("01", "11"))
    assert (
        cli.run_command("merge", cli.write_file("ledger.json", ledger.to_json())).stdout
        == f"{ledger.overall().report()}\n"
    )


def test_invalid_paths_are_errors(cli, tmp_path):
    state = cli.write_file("a.json", count_pairs("1", "1").to_json())
    log = cli.write_file("log.csv", CSV_LOG)
    (tmp_path / "link.json").symlink_to(state)
    assert "same file" in cli.get_error("merge", state, "link.json")
    assert "same file" in cli.get_error("score", log, f"./{log}")
    assert "would overwrite" in cli.get_error("score", log, "--save", log)
    assert (tmp_path / log).read_text("utf-8") == CSV_LOG
    assert "Cannot load 'log.csv'" in cli.get_error("merge", log)
    assert "No such file" in cli.get_error("score", "missing.csv")
    (tmp_path / "none").mkdir()
    assert "no log in 'none'" in cli.get_error("score", "none")
    assert ".png" in cli.get_error("score", log, "--plot", log)


def test_help_and_usage(cli):
    assert "streamprec score monday.csv" in cli.run_command("--help").stdout
    assert "required" in cli.get_error("score", exit_code=2)


def test_missing_extra_error_has_the_install_command(cli, tmp_path):
    program = "import sys; sys.modules['pyarrow'] = None; import streamprec.__main__"
    process = run_python(
        "-c", program, "score", cli.write_file("log.csv", CSV_LOG), cwd=tmp_path, check=False
    )
    assert process.returncode == 1
    assert 'pip install ".[cli]"' in process.stderr


def test_progress_bar_on_a_terminal_and_sigint_without_traceback(cli, tmp_path):
    name = cli.write_file("log.csv", "label,prediction\n" + "1,1\n" * 30_000_000)
    program = (
        "import signal, streamprec.cli.score as s; s.PROGRESS_DELAY_SECONDS = 0\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); import streamprec.__main__"
    )
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    command = [sys.executable, "-c", program, "score", name]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=slave_fd
    ) as process:
        output = os.read(master_fd, 1000)
        process.send_signal(signal.SIGINT)
    os.write(slave_fd, b".")
    assert process.returncode == 130
    assert b" rows" in output
    assert b"Traceback" not in os.read(master_fd, 10_000)
    os.close(master_fd)
    os.close(slave_fd)


@pytest.mark.parametrize("seed", range(40))
def test_reader_matches_csv_module_across_block_boundaries(seed, tmp_path, monkeypatch):
    rng, path = random.Random(seed), tmp_path / "log.csv"
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", rng.choice([200, 333, 4096]))
    labels = ["cat", "a, b", 'say "hi"', "é"]
    tokens = ["word", ", ", '"', "\n", "\r\n", ";", " ", "猫"]
    rows = [
        ["".join(rng.choices(tokens, k=rng.randrange(30))), *rng.choices(labels, k=2)]
        for _ in range(300)
    ]
    order = rng.sample(range(3), 3)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(
            file, delimiter=rng.choice(",;\t"), lineterminator=rng.choice(["\n", "\r\n"])
        )
        writer.writerows([row[i] for i in order] for row in [["text", "label", "pred"], *rows])
    _, y_true, y_pred = zip(*rows)
    assert score_logs(parse_arguments(["score", str(path)])) == count_pairs(y_true, y_pred)


def test_exact_name_takes_precedence_and_detected_column_is_printed(cli):
    table = pd.DataFrame({"Actual": [1], "Prediction": [0], "prediction": [1]})
    process = cli.run_command(
        "score", cli.write_file("log.parquet", table.to_parquet()), "--pred", "prediction"
    )
    assert "accuracy 1.000" in process.stdout
    assert process.stderr == "streamprec: using --true 'Actual'\n"


def test_the_table_of_models_shows_abstentions(cli):
    path = cli.write_file("log.csv", "y_true,old,new\n1,,1\n0,0,0\n1,,1\n")
    header, _, old, *_ = cli.run_command(
        "score", path, "--pred", "old", "--pred", "new"
    ).stdout.splitlines()
    assert (header.split()[-1], old.split()[-1]) == ("abstained", "2")


def test_several_predictions_are_compared(cli):
    log = "label,a,b\n1,1,0\n0,0,0\n"
    options = ["--pred", "a", "--pred", "b"]
    assert cli.score_log(log, *options) == feed_batch(
        Comparison(), [1, 0], {"a": [1, 0], "b": [0, 0]}
    )
    assert "McNemar" in cli.run_command("score", "log.csv", *options, "--intervals").stdout


def test_case_variant_of_the_positive_class_is_an_error(cli):
    log = cli.write_file("log.csv", "label,s\ncat,0.9\nCAT,0.8\ndog,0.1\n")
    assert "Use one form" in cli.get_error("score", log, "--score", "s", "--positive", "cat")


def test_scores_give_a_curve_or_labels(cli):
    log = "label;p\nspam;0,9\nham;0,6\nham;0,2\n"
    options = ["--score", "p", "--positive", "spam"]
    assert cli.score_log(log, *options) == feed_batch(
        Curve(positive="spam"), ["spam", "ham", "ham"], [0.9, 0.6, 0.2]
    )
    assert cli.score_log(log, *options, "--threshold", "0.6") == count_pairs(
        ["spam", "ham", "ham"], ["spam", "spam", "ham"]
    )


@pytest.mark.parametrize(
    ("cell", "start"),
    [
        ("2030-01-01 09:30:00", datetime(2030, 1, 1, 9)),
        (" 2030-01-01T09:30:00.123456789", datetime(2030, 1, 1, 9)),
        ("2030-01-01T09:30:00+02:00", datetime(2030, 1, 1, 7, tzinfo=UTC)),
        ("2030-01-01", datetime(2030, 1, 1)),
        ("2030/01/02 9:30", datetime(2030, 1, 2, 9)),
        ("02.01.2030", datetime(2030, 1, 2)),
        ("2 Jan 2030 09:30:00", datetime(2030, 1, 2, 9)),
        ("1900000900.5", 1_900_000_800),
    ],
)
def test_timestamps_give_a_history(cli, cell, start):
    expected = feed_batch(History(timedelta(hours=1)), [1], [0], t=start)
    options = ["--time", "t", "--every", "1h"]
    assert cli.score_log(f"label,pred,t\n1,0,{cell}\n", *options) == expected
    assert (
        cli.score_log(json.dumps({"label": 1, "pred": 0, "t": cell}), *options, name="log.jsonl")
        == expected
    )


def test_directories_globs_pipes_and_symlinks(cli, tmp_path):
    for directory in ("day=1/shop=a%2Fb", "day=2/shop=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / "logs" / directory).mkdir(parents=True)
        cli.write_file(f"logs/{directory}/part-0.parquet", FILE_VARIANTS["table.parquet"])
    for name, content in [("_SUCCESS", "x"), (".part.crc", "x"), ("day=1/part-1.csv", "")]:
        cli.write_file(f"logs/{name}", content)
    assert list(cli.get_result("score", "logs", "--by", "day", "--by", "shop")) == [
        (1, "a/b"),
        (2, None),
    ]
    assert cli.get_result("score", "logs/**/*.parquet").total == 10
    assert "total 5" in cli.run_command("score", "-", "--format", "jsonl", input=JSON_LINES).stdout
    assert "total 1" in cli.run_command("score", "-", "--sep", ":", input="label:pred\n1:1").stdout
    (tmp_path / "link").symlink_to("logs/day=1")
    cli.write_file("logs/log.csv", CSV_LOG)
    cli.write_file("log.csv", "label,pred\n1,1\n")
    assert cli.get_result("score", "link/../log.csv").total == 5


@pytest.mark.parametrize(
    "options", ["--pred a", "--score a", "--pred a --pred b", "--pred a --time b --by a"]
)
def test_each_result_type_has_a_plot(cli, tmp_path, options):
    cli.score_log("label,a,b\n1,1,0\n0,0,0\n", *options.split(), "--plot", "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_one_value_outside_the_serial_date_range_implies_seconds(cli):
    history = cli.score_log("label,pred,t\n1,1,47484\n1,1,5\n", "--time", "t", "--every", "1h")
    assert list(history) == [0, 46_800]
