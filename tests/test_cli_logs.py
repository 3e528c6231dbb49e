"""Logs as Spark, Hive and table formats write them, through `main` in the test's own process."""

import bz2
import csv
import gzip
import io
import json
import random
import re
import shlex
import zlib
from compression import zstd
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamprec import Accumulator, Curve, History
from streamprec.cli import delimited, files
from tests.cli_runner import STATE_PATH, CommandRunner
from tests.support import count_pairs, feed_batch

CSV_LOG = "label,prediction\ncat,cat\ndog,cat\n"
EXPECTED = count_pairs(["cat", "dog"], ["cat", "cat"])


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(monkeypatch, capsys):
    return CommandRunner(monkeypatch, capsys)


def write_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def encode_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def encode_parquet(**columns):
    buffer = io.BytesIO()
    parquet.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def encode_spark_cell(text):
    if not re.search('[,"\n]', text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.mark.parametrize(
    ("option", "first", "second"),
    [
        *(
            (option, "a", "b")
            for option in ["--true", "--score", "--time", "--weight", "--positive", "--classes"]
        ),
        ("--threshold", "0", "0.5"),
        ("--every", "1h", "1d"),
        ("--over", "truth", "seen"),
        ("--sep", ",", "|"),
        ("--format", "csv", "json"),
        ("--save", "a.json", "b.json"),
        ("--plot", "a.png", "b.png"),
    ],
)
def test_repeated_single_valued_option_is_a_usage_error(cli, option, first, second):
    error = cli.get_error(f"score log.csv {option} {first} {option} {second}", exit_code=2)
    assert f"argument {option}: given twice" in error


def test_repeated_option_is_detected_when_abbreviated_and_in_merge(cli):
    assert "--score: given twice" in cli.get_error("score log.csv --sco a --score=b", exit_code=2)
    assert "--save: given twice" in cli.get_error("merge a --save b --save c", exit_code=2)


@pytest.mark.parametrize(
    ("marker", "description"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v2.metadata.json", "Iceberg"),
        ("metadata/00001-5e1f0c9a.gz.metadata.json", "Iceberg"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
def test_table_directory_is_an_error(cli, marker, description):
    write_file(f"lake/table/{marker}", "{}")
    for name in ("deleted", "current"):
        write_file(f"lake/table/data/{name}.csv", CSV_LOG)
    Path("link").symlink_to("lake/table/data")
    for paths in (
        "lake",
        "lake/table",
        "lake/table/data",
        "link",
        "'lake/**/*.csv'",
        "lake/table/data/deleted.csv lake/table/data/current.csv",
    ):
        assert re.search(f"{description}.*accumulate", cli.get_error(f"score {paths}"))
    assert cli.get_result("score lake/table/data/current.csv") == EXPECTED


def test_unrelated_metadata_directory_is_not_a_table(cli):
    write_file("metadata/model.metadata.json", "{}")
    write_file("logs/a.csv", CSV_LOG)
    assert cli.get_result("score logs") == EXPECTED


@pytest.mark.parametrize(
    "paths",
    [
        "job",
        "'job/*'",
        "'job/**'",
        "'job/**/*.csv'",
        "'./j*/**/part*'",
        "job/_SUCCESS job/part.csv",
    ],
)
def test_glob_skips_what_a_directory_skips(cli, paths):
    for name in ("part.csv", "_temporary/0/task/part.csv", ".staging/part.csv", "part._COPYING_"):
        write_file(f"job/{name}", CSV_LOG)
    write_file("job/_SUCCESS", "")
    assert cli.get_result(f"score {paths}") == EXPECTED


def test_hidden_directory_is_read_when_the_argument_names_it(cli):
    write_file("job/_temporary/part.csv", CSV_LOG)
    write_file("job/part.csv", CSV_LOG)
    for paths in ("job/_temporary", "'job/_temporary/*'", "'*/_temp*/*.csv'"):
        assert cli.get_result(f"score {paths}") == EXPECTED
    assert "quote the glob" in cli.get_error("score job/_temporary job/part.csv")


def test_merge_glob_skips_temporary_output(cli):
    for name in ("a.json", "_temporary/a.json"):
        write_file(f"shards/{name}", EXPECTED.to_json())
    assert cli.get_result("merge 'shards/*'") == EXPECTED
    assert "quote the glob" in cli.get_error("merge shards/_temporary shards/a.json")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", "Target;pred\ncat;cat\ndog;cat\n"),
        ("log.json", '{"target": "cat", "pred": "cat"}\n{"target": "dog", "pred": "cat"}'),
        ("log.parquet", encode_parquet(target=["cat", "dog"], pred=["cat", "cat"])),
    ],
    ids=["csv", "json", "parquet"],
)
def test_file_column_takes_precedence_over_partition(cli, name, content):
    write_file(f"runs/target=churn/pred=v2/{name}", content)
    assert cli.get_result(f"score runs/target=churn/pred=v2/{name} --true target") == EXPECTED
    assert cli.get_result("score runs --true target --pred pred") == EXPECTED
    assert cli.get_result("score runs") == EXPECTED


def test_directory_in_the_argument_is_not_a_default_column(cli):
    write_file("runs/target=churn/log.csv", "y,pred\nchurn,churn\nstay,churn\n")
    error = cli.get_error("score runs/target=churn/log.csv")
    assert "Choose one with --true. The columns are: 'y', 'pred', 'target'" in error


@pytest.mark.parametrize("options", ["", "--true label --pred prediction"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("part.csv", "id,flag\n1,true\n,\n"),
        ("ragged.csv", "id,flag\n1,true\n,\n \n"),
        ("part.json", '{"id": 1}\n{}\n'),
        ("array.json", "[{}, {}]"),
        ("part.parquet", encode_parquet(id=[1, 2])),
    ],
    ids=["csv", "ragged csv", "json", "json array", "parquet"],
)
def test_truth_and_prediction_are_both_partitions(cli, name, content, options):
    for directory in ("label=0/prediction=1", "label=1/prediction=__HIVE_DEFAULT_PARTITION__"):
        write_file(f"job/{directory}/{name}", content)
    assert cli.get_result(f"score job {options}") == count_pairs([0, 0, 1, 1], [1, 1, None, None])
    assert "both the truth and" in cli.get_error("score job --true label --pred label")


@pytest.mark.parametrize("contents", [["7,a\n8,b\n"], ["a\nb\n", "c\nd\n"]])
def test_partitioned_csv_without_header_is_an_error(cli, contents):
    for index, content in enumerate(contents):
        write_file(f"job/label=0/prediction=1/part-{index}.csv", content)
    assert "header=True" in cli.get_error("score job")


def test_truth_is_a_partition(cli):
    write_file("job/label=1/part.csv", "pred,s\n1,0.75\n")
    write_file("job/label=0/part.csv", "pred,s\n1,0.5\n")
    assert cli.get_result("score job --score s") == feed_batch(Curve(), [1, 0], [0.75, 0.5])
    write_file("job/label=0/nulls.csv", "pred,s\n,\n")
    assert cli.get_result("score job") == count_pairs([1, 0, 0], [1, 1, None])


@pytest.mark.parametrize("small_row_count", [0, 2000])
@pytest.mark.parametrize(
    ("label", "suffix"), [(2**64 - 1, ""), (-(2**63) - 1, ""), (2**53 + 1, ""), (2**64 - 1, ".00")]
)
def test_large_json_integers_stay_distinct(cli, label, suffix, small_row_count):
    small_rows = '{"label": 1.0, "pred": 1.0}\n' * (small_row_count + 1)
    write_file("log.json", f'{small_rows}{{"label": {label}{suffix}, "pred": {label - 1}{suffix}}}')
    expected = count_pairs([1, label], [1, label - 1], [small_row_count + 1, 1])
    assert cli.get_result("score log.json") == expected


def test_large_json_keys_stay_distinct(cli):
    keys = [2**64 - 2, 2**64 - 1]
    write_file("log.json", encode_json_lines(*({"label": 1, "pred": 1, "id": k} for k in keys)))
    assert list(cli.get_result("score log.json --by id")) == keys


@pytest.mark.parametrize("marker", ["NA", "\\N", "NULL", "nan", "None", "#N/A", "<NA>"])
def test_null_marker_among_text_labels_is_an_error(cli, marker):
    for truth, prediction, expected in [
        (
            marker,
            "cat",
            count_pairs(["cat", "dog", marker], ["cat", "cat", "cat"], ignore=[marker]),
        ),
        ("cat", marker, count_pairs(["cat", "dog", "cat"], ["cat", "cat", None], ignore=[marker])),
    ]:
        write_file("log.csv", f"{CSV_LOG}{truth},{prediction}\n")
        advice = re.search(r"(--ignore \S+), .*--classes", cli.get_error("score log.csv"))[1]
        assert cli.get_result(f"score log.csv {advice}") == expected
        result = cli.get_result(f"score log.csv --classes 'cat,dog,{marker}'")
        assert (result.total, result.abstained, result.classes[-1]) == (3, 0, marker)
    write_file("log.csv", f"{CSV_LOG}{marker},cat\ndog,{marker}\n")
    assert marker in cli.get_result("score log.csv").classes


def test_advice_covers_every_null_marker(cli):
    write_file("log.csv", f"{CSV_LOG}NULL,cat\nnull,cat\n")
    advice = re.search(r"(--ignore \S+), ", cli.get_error("score log.csv"))[1]
    assert cli.get_result(f"score log.csv {advice}").total == 2


def test_null_marker_is_no_error_where_it_is_unambiguous(cli):
    write_file("positive.csv", f"{CSV_LOG}none,cat\n")
    assert cli.get_result("score positive.csv --positive none").recall() == 0
    write_file("typed.json", encode_json_lines({"label": "none", "pred": "cat"}))
    assert cli.get_result("score typed.json") == count_pairs(["none"], ["cat"])
    write_file("numbers.csv", "label,pred\n1,1\n0,\\N\n")
    assert cli.get_result("score numbers.csv") == count_pairs([1, 0], [1, None])


def test_null_marker_is_not_a_negative_of_a_curve(cli):
    write_file("log.csv", "label,s\nspam,0.75\nham,0.5\nNA,1\n")
    command = "score log.csv --score s --positive spam"
    assert "--ignore NA" in cli.get_error(command)
    assert cli.get_result(f"{command} --ignore NA").roc_auc() == 1
    assert cli.get_result(f"{command} --classes spam,ham,NA").roc_auc() == 0.5
    assert "'NA' is not one of the declared" in cli.get_error(f"{command} --classes spam,ham")


@pytest.mark.parametrize("marker", ["None", "NA", "null"])
def test_null_marker_as_the_only_other_class_of_scores_is_an_error(cli, marker):
    write_file("log.csv", f"label,s\nspam,0.75\n{marker},0.5\n")
    command = "score log.csv --score s --positive spam"
    assert "could be a missing value" in cli.get_error(command)
    assert cli.get_result(f"{command} --classes spam,{marker}").roc_auc() == 1


def test_lowercase_none_is_the_negative_class_of_scores(cli):
    negative = "none"
    write_file("negatives.csv", f"label,s\n{negative},0.25\n")
    write_file("log.csv", f"label,s\nspam,0.75\n{negative},0.5\n")
    options = "--score s --positive spam"
    y_true = [negative, "spam", negative]
    curve = feed_batch(Curve(positive="spam"), y_true, [0.25, 0.75, 0.5])
    assert cli.get_result(f"score negatives.csv log.csv {options}") == curve
    counts = cli.get_result(f"score negatives.csv log.csv {options} --threshold 0.5")
    assert counts == count_pairs(y_true, [negative, "spam", "spam"])
    negatives = feed_batch(Curve(positive="spam"), [negative], [0.25])
    assert cli.get_result(f"score negatives.csv {options}") == negatives


def test_null_marker_is_not_a_negative_class_beside_numbers_or_another_marker(cli):
    write_file("numbers.csv", "label,s\n1,0.75\nnone,0.5\n")
    assert "no true label" in cli.get_error("score numbers.csv --score s --positive 1")
    write_file("log.csv", "label,s\nspam,0.75\nnone,0.5\nNA,1\n")
    command = "score log.csv --score s --positive spam"
    assert "could be a missing value" in cli.get_error(command)
    assert cli.get_result(f"{command} --ignore NA").roc_auc() == 1


def test_two_negative_classes_in_separate_files_are_an_error(cli):
    write_file("a.csv", "label,s\n3,0.25\n")
    write_file("b.csv", "label,s\n2,0.25\n")
    for paths in ("a.csv b.csv", "b.csv a.csv"):
        assert "--positive" in cli.get_error(f"score {paths} --score s --threshold 0.5")


@pytest.mark.parametrize("label", ["cat\0", "c\u200bat", "\x1b[32mcat\x1b[0m"])
def test_label_with_invisible_characters_is_an_error(cli, label):
    write_file("log.csv", f"{CSV_LOG}{label},cat\n")
    assert "Use one form" in cli.get_error("score log.csv")


@pytest.mark.parametrize("keys", [("EU", "eu"), ("EU", "EU."), ("7", "7.0")])
@pytest.mark.parametrize("options", ["--by region", "--by label --by region"])
def test_similar_keys_are_reported(cli, keys, options):
    write_file("log.csv", "label,pred,region\n" + "".join(f"1,1,{k}\n" for k in [*keys, "US"]))
    assert len(cli.get_result(f"score log.csv {options}")) == 3
    assert f"the keys {keys[0]!r} and {keys[1]!r}" in cli.stderr
    assert cli.run_command(f"merge {STATE_PATH}") == 0
    assert f"the keys {keys[0]!r} and {keys[1]!r}" in cli.stderr


def test_similar_key_warnings_are_bounded(cli):
    write_file("log.csv", "label,pred,id\n" + "".join(f"1,1,a{i}\n1,1,A{i}\n" for i in range(50)))
    cli.get_result("score log.csv --by id")
    assert cli.stderr.count("warning") == 6
    assert "50 keys in all" in cli.stderr


@pytest.mark.parametrize("null_file_index", [0, 2])
def test_json_file_with_only_null_values(cli, null_file_index):
    write_file(f"job/part-{null_file_index}.json", '{"label":0}\n{"label":1}\n')
    write_file("job/part-1.json", '{"label":1,"prediction":1,"region":"EU"}\n')
    expected = count_pairs([0, 1, 1], [None, None, 1])
    assert cli.get_result("score job") == expected
    grouped = cli.get_result("score job --pred prediction --by region")
    assert dict(grouped) == {None: count_pairs([0, 1], [None, None]), "EU": count_pairs([1], [1])}
    assert "There is no column 'typo'" in cli.get_error("score job --pred typo")


def test_json_key_that_first_appears_late(cli):
    write_file("log.json", '{"label":0}\n' * 100_000 + '{"label":1,"prediction":1}\n')
    assert cli.get_result("score log.json") == count_pairs([0, 1], [None, 1], [100_000, 1])


def test_null_json_truth_is_not_replaced_by_a_partition(cli):
    write_file("label=x/part-0.json", '{"pred":1}\n')
    write_file("label=x/part-1.json", '{"label":1,"pred":1}\n')
    result = cli.get_result("score label=x --true label --ignore ''")
    assert result == count_pairs([None, 1], [1, 1], ignore=[None])


def test_renamed_json_key_is_not_an_abstention(cli):
    before, after = '{"label":1,"guess":1}\n' * 1500, '{"label":1,"prediction":1}\n'
    write_file("job/part-0.json", before)
    write_file("job/part-1.json", after)
    write_file("joined.json", before + after)
    for path in ("job", "joined.json"):
        assert "lacks 'prediction', and has the new key 'guess'" in cli.get_error(f"score {path}")


@pytest.mark.parametrize("dialect", ["spark", "rfc 4180"])
@pytest.mark.parametrize("seed", range(30))
def test_quotes_and_backslashes_round_trip(cli, monkeypatch, seed, dialect):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", rng.choice([300, 4096]))
    monkeypatch.setattr(files, "_CHUNK_CHARACTERS", rng.choice([1, 50, 4096]))
    labels = ['say "hi"', '5" disk', "C:\\dir", "end\\", "a,b\\", 'a\\"b', 'x",y', '"', 'a""b']
    tokens = ["word", ", ", '"', "\n", "\\", '\\"']
    rows = [["text", "label", "pred"], *[["", "plain", "plain"]] * rng.choice([0, 1200])]
    for _ in range(rng.choice([5, 100])):
        rows.append(["".join(rng.choices(tokens, k=rng.randrange(8))), *rng.choices(labels, k=2)])
    with open("log.csv", "w", encoding="utf-8", newline="") as file:
        if dialect == "spark":
            file.writelines(",".join(map(encode_spark_cell, row)) + "\n" for row in rows)
        else:
            csv.writer(file).writerows(rows)
    assert cli.get_result("score log.csv") == count_pairs(*list(zip(*rows[1:]))[1:])


def test_files_of_one_job_share_their_escape_style(cli):
    write_file("job/part-0.csv", 'label,pred\n"a\\\\b,c",x\n')
    write_file("job/part-1.csv.gz", gzip.compress(b'label,pred\n"a\\\\b,c","5\\""\n \n'))
    write_file("job/rfc.csv", 'label,pred\nx,"5"""\n')
    assert cli.get_result("score job") == count_pairs(["a\\b,c", "a\\b,c", "x"], ["x", '5"', '5"'])


def test_row_of_quote_labels_is_not_empty(cli):
    write_file("log.csv", 'label,pred\n"""",""""\n"", ""\nNN,NN\n')
    assert cli.get_result("score log.csv") == count_pairs(['"', "NN"], ['"', "NN"])


def test_java_exponents_are_numbers(cli):
    write_file("log.csv", "label,pred\n1.0E7,10000000\n-1.2345678E7,-12345678\n")
    assert cli.get_result("score log.csv") == count_pairs(*[[10**7, -12_345_678]] * 2)
    write_file("codes.csv", "label,pred\n1E7,1E7\n10E6,1E7\n")
    assert cli.get_result("score codes.csv").classes == ["10E6", "1E7"]


@pytest.mark.parametrize(
    ("extension", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("ZST", zstd.compress),
        ("deflate", zlib.compress),
        ("lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
    ],
)
def test_compressed_logs_and_empty_files(cli, extension, compress):
    json_log = encode_json_lines({"label": "cat", "pred": "cat"}, {"label": "dog", "pred": "cat"})
    for log_format, content in [("csv", CSV_LOG), ("json", json_log)]:
        write_file(f"{log_format}/0.{log_format}.{extension}", compress(b""))
        assert "There is no log in" in cli.get_error(f"score {log_format}")
        write_file(f"{log_format}/1.{log_format}.{extension}", compress(content.encode()))
        assert cli.get_result(f"score {log_format}") == EXPECTED
    assert cli.get_result(f"score json/0.json.{extension} json/1.json.{extension}") == EXPECTED
    assert "The file is empty" in cli.get_error(f"score json/0.json.{extension}")
    assert "The file is empty" in cli.get_error(
        f"score csv/0.csv.{extension} csv/1.csv.{extension}"
    )
    write_file(f"csv/0.csv.{extension}", compress(CSV_LOG.encode())[:8])
    assert f"0.csv.{extension}': Truncated" in cli.get_error("score csv")


@pytest.mark.parametrize("name", ["000000_0", "log.parquet.gzip", "log.parquet.gz"])
def test_parquet_is_recognized_without_its_extension(cli, name):
    write_file(name, encode_parquet(label=["cat", "dog"], pred=["cat", "cat"]))
    assert cli.get_result(f"score {name}") == EXPECTED


def test_parquet_string_views(cli):
    columns = {"label": ["a", "b"], "pred": ["a", "a"], "t": ["2030-01-01T09:30:00"] * 2}
    views = {name: pa.array(cells, pa.string_view()) for name, cells in columns.items()}
    write_file("log.parquet", encode_parquet(**views, w=[1, 0]))
    expected = feed_batch(History(timedelta(days=1)), ["a"], ["a"], t=datetime(2030, 1, 1))
    assert cli.get_result("score log.parquet --time t --weight w") == expected


@pytest.mark.parametrize("header", ["labels,preds", "Targets,predictions", "true_labels,y_preds"])
def test_plural_column_names(cli, header):
    write_file("log.csv", CSV_LOG.replace("label,prediction", header))
    assert cli.get_result("score log.csv") == EXPECTED


def test_singular_column_name_takes_precedence_over_plural(cli):
    write_file("log.csv", "labels,label,pred\nx,cat,cat\nx,dog,cat\n")
    assert cli.get_result("score log.csv") == EXPECTED


@pytest.mark.parametrize("options", ["--pred v", "--true v", "--score v", "--by v", "--time v"])
@pytest.mark.parametrize("value", [[0.25, 0.75], {"a": 1}])
def test_nested_column_is_an_error(cli, value, options):
    record = {"label": 1, "pred": 1, "v": value}
    write_file("lines.json", json.dumps(record))
    write_file("array.json", json.dumps([record]))
    write_file("log.parquet", pd.DataFrame([record]).to_parquet())
    for name in ("lines.json", "array.json", "log.parquet"):
        assert "The column 'v' holds lists or objects" in cli.get_error(f"score {name} {options}")


@pytest.mark.parametrize("cell", ["['a', 'b']", "[0 1 1]", "[0.25, 1e-05]", "[]"])
def test_list_in_a_csv_cell_is_an_error(cli, cell):
    write_file("log.csv", f'label,pred\n[CLS],[CLS]\n"{cell}","{cell}"\n')
    assert f"{cell!r} looks like a list" in cli.get_error("score log.csv")
    classes = shlex.quote(f'[CLS],"{cell}"')
    assert cli.get_result(f"score log.csv --classes {classes}").classes == ["[CLS]", cell]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_rows_under_a_key_are_an_error(cli, indent):
    rows = [{"label": 1, "pred": 1}] * 600
    document = {"models": [{"name": "a"}], "result": {"rows": rows}}
    write_file("log.json", json.dumps(document, indent=indent))
    assert """jq -c '.["result"]["rows"][]' FILE""" in cli.get_error("score log.json")


def test_indented_json_objects_are_an_error(cli):
    write_file("log.json", json.dumps({"label": 1, "pred": 1}, indent=2) * 2)
    assert "jq -c . FILE" in cli.get_error("score log.json")


@pytest.mark.parametrize("cell", ["007", "00", "0x1F", "0X1", "-01", "-0x1"])
def test_a_code_among_integers_makes_every_label_text(cli, cell):
    labels = [*map(str, range(-150, 150)), cell]
    Path("log.csv").write_text("label,pred\n" + "".join(f"{x},{x}\n" for x in labels))
    assert cli.get_result("score log.csv --classes=" + ",".join(labels)).classes == labels


@pytest.mark.parametrize("last_label", ["7", "other"])
@pytest.mark.parametrize("ignore", [[], ["-1"]])
def test_many_classes_in_growing_chunks(cli, monkeypatch, last_label, ignore):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2000)
    for module_name in ("frames.batches", "cli.log_reader"):
        monkeypatch.setattr(f"streamprec.{module_name}.CHUNK_ROW_COUNT", 500)
    rng = random.Random(0)
    rows = [[str(rng.randrange(-1, 1500)) for _ in range(2)] for _ in range(9000)]
    rows.append([last_label, last_label])
    Path("log.csv").write_text("label,pred\n" + "".join(f"{t},{p}\n" for t, p in rows))
    parse = int if last_label.isdigit() else str
    y_true, y_pred = (list(map(parse, column)) for column in zip(*rows))
    expected = feed_batch(Accumulator(ignore=list(map(parse, ignore))), y_true, y_pred)
    options = "".join(f" --ignore {label}" for label in ignore)
    assert cli.get_result(f"score log.csv{options}") == expected


def test_json_preserves_labels_that_look_like_its_separators(cli):
    labels = ["a,\tb", "},\t{", "}, {", "NaN"]
    rows = (json.dumps({"label": label, "pred": label}) for label in labels)
    Path("log.jsonl").write_text("\n".join(rows))
    assert cli.run_command("score log.jsonl --json") == 0
    assert [row["label"] for row in json.loads(cli.stdout)["classes"]] == sorted(labels)


@pytest.mark.parametrize("empty_row", [",", " , ", "\t,", "\xa0,\xa0", ' "", ""'])
def test_empty_and_header_rows_among_many_classes(cli, empty_row):
    labels = list(range(1200))
    log = "label,pred\n" + "".join(f"{label},{label}\n" for label in labels)
    Path("log.csv").write_text(f"{log}{empty_row}\n", "utf-8")
    assert cli.get_result("score log.csv") == count_pairs(labels, labels)
    Path("log.csv").write_text(f"{log}LABEL,Pred\n")
    assert "header appears again" in cli.get_error("score log.csv")


def test_fullwidth_digit_is_a_variant_of_its_number(cli):
    Path("log.csv").write_text("label,pred\n\uff11,1\n0,0\n", "utf-8")
    assert "differ only" in cli.get_error("score log.csv")
