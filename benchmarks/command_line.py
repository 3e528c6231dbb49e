"""Whole processes, with logs of 10 million rows."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb

import streamprec
from benchmarks.harness import (
    compare_cases,
    create_call_case,
    format_bytes,
    format_row,
    format_seconds,
    measure_min_seconds,
)

PANDAS_SCRIPT = """
import sys, pandas
from sklearn.metrics import classification_report
path = sys.argv[1]
suffix = path.rpartition(".")[2]
read_log = getattr(pandas, "read_" + suffix.replace("jsonl", "json"))
log = read_log(path, lines=True) if suffix == "jsonl" else read_log(path)
print(classification_report(log.y_true, log.y_pred, output_dict=True)["macro avg"]["precision"])
"""
DUCKDB_SCRIPT = """
import sys, duckdb
duckdb.sql("SET enable_progress_bar = false")
per_class = f"SELECT avg((y_true = y_pred)::INT) AS p FROM '{sys.argv[1]}' GROUP BY y_pred"
print(duckdb.sql(f"SELECT avg(p) FROM ({per_class})").fetchall()[0][0])
"""
# A child process inherits its parent's peak memory, so a small intermediate process measures it.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
unit_bytes = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes)
"""
PANDAS_PEER = "pandas with scikit-learn"
DUCKDB_PEER = "a DuckDB query"
PEER_SCRIPTS = {PANDAS_PEER: PANDAS_SCRIPT, DUCKDB_PEER: DUCKDB_SCRIPT}


def run_python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run_score_command(path):
    report = json.loads(run_python("-m", "streamprec", "score", path, "--json"))
    return report["averages"]["macro"]["precision"]


def measure_import_seconds(module_name):
    return measure_min_seconds(partial(run_python, "-c", f"import {module_name}"), repeat_count=9)


def measure_peak_memory(path):
    return int(run_python("-c", PEAK_MEMORY_SCRIPT, "-m", "streamprec", "score", path))


def write_log(path, row_count, label_prefix=None, class_count=10, error_interval=5):
    """Write a log in which one row in every `error_interval` has a random prediction."""
    prefix = f"'{label_prefix}' || " if label_prefix else ""
    y_true = f"{prefix}(hash(i) % {class_count})::INT"
    y_pred = f"{prefix}(hash(i + (i % {error_interval} = 0)::INT) % {class_count})::INT"
    query = f"SELECT {y_true} AS y_true, {y_pred} AS y_pred FROM range({row_count}) AS t(i)"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"COPY ({query}) TO '{path}'")


def compare_score_command(title, path, peer_name):
    peer = create_call_case(lambda: float(run_python("-c", PEER_SCRIPTS[peer_name], path)))
    case = create_call_case(partial(run_score_command, path))
    return compare_cases(title, case, {peer_name: peer})


def compare_file_format(directory, suffix):
    path = f"{directory}/log.{suffix}"
    write_log(path, 500_000, "class-")  # scikit-learn needs minutes for 10 million strings.
    yield compare_score_command(f"`score` {suffix}, 500,000 rows of text", path, PANDAS_PEER)
    write_log(path, 10**7)
    for peer_name in PEER_SCRIPTS:
        yield compare_score_command(f"`score` {suffix}, integers", path, peer_name)
    baseline_bytes = measure_peak_memory(path)
    write_log(path, 10**8)
    peak_bytes = measure_peak_memory(path)
    title = f"`score` {suffix}, memory at 100 million rows"
    yield format_row(title, peak_bytes, "itself at 10 million", baseline_bytes, format_bytes)
    Path(path).unlink()


def run_benchmarks():
    compileall.compile_dir(Path(streamprec.__file__).parent, quiet=1)  # As pip does on install.
    yield format_row(
        "`import streamprec`",
        measure_import_seconds("streamprec"),
        "`import river.metrics`",
        measure_import_seconds("river.metrics"),
        format_seconds,
    )
    with tempfile.TemporaryDirectory() as directory:
        for suffix in ("csv", "jsonl", "parquet"):
            yield from compare_file_format(directory, suffix)
        path = f"{directory}/log.csv"
        write_log(path, 10**7, class_count=100_000, error_interval=1)
        title = "`score` csv, 100,000 classes and nearly every pair distinct"
        yield compare_score_command(title, path, DUCKDB_PEER)
        write_log(path, 10**7, "class-", class_count=100_000, error_interval=1)
        yield compare_score_command("`score` csv, 100,000 classes of text", path, DUCKDB_PEER)
