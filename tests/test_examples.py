import re
import runpy
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from subprocess import PIPE

import pytest

from streamprec import Grouped, History
from tests.support import ROOT, run_python

EXPECTED_OUTPUT = {
    "confusions.py": "was taken for",
    "drift.py": "After drift",
    "late_labels.py": "firing: precision in app",
    "study.py": "logistic is ahead of bayes",
    "mini_batches.py": "F1 overall: 0.8",
    "multilabel.py": "samples avg",
    "process_pool.py": "total 6, abstained 1",
    "quickstart.py": "total 2,310",
    "river_pipeline.py": "F1: 8",
    "segments_over_time.py": "17,280 rows in all",
    "threshold.py": "99% precision at 9",
}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_example_prints_expected_output(path, tmp_path):
    assert EXPECTED_OUTPUT[path.name] in run_python(path, cwd=tmp_path).stdout


LATE_LABELS = ROOT / "examples" / "late_labels.py"
EXPECTED_PAGES = [
    "firing: precision in app at 2025-01-03 06:00",
    "resolved: precision in app at 2025-01-04 07:00",
]
# Runs the example, and sends itself SIGKILL when a sequence of SQL statements has started.
KILL_SCRIPT = """
import os, runpy, signal, sqlite3, sys

path, *prefixes = sys.argv[1:]

def trace_statement(statement):
    if statement.startswith(prefixes[0]):
        prefixes.pop(0)
        if not prefixes:
            os.kill(os.getpid(), signal.SIGKILL)

def connect_with_trace(*args, connect=sqlite3.connect):
    database = connect(*args)
    database.set_trace_callback(trace_statement)
    return database

sqlite3.connect, sys.argv = connect_with_trace, [path]
runpy.run_path(path, run_name="__main__")
"""


def find_pages(output):
    return re.findall(r"^(?:firing|resolved): .*", output, re.M)


def test_late_labels_counts_each_label_once_and_pages_once_across_kills(tmp_path):
    kill_points = [
        ["REPLACE INTO checkpoint"] * 5 + ["INSERT OR IGNORE INTO labels"] * 20,
        ["UPDATE labels"] * 1000,
        ["INSERT INTO outbox", "REPLACE INTO checkpoint"],
        ["INSERT INTO outbox", "COMMIT"],
        ["INSERT INTO outbox", "SELECT rowid, message"],  # Committed, but not yet sent.
        ["UPDATE outbox", "UPDATE labels"],  # Sent, and still firing.
        ["UPDATE outbox"],  # The resolved event is sent, but not yet marked as sent.
    ]
    pages = []
    for prefixes in kill_points:
        process = run_python("-c", KILL_SCRIPT, LATE_LABELS, *prefixes, cwd=tmp_path, check=False)
        assert process.returncode == -signal.SIGKILL, process.stderr
        pages += find_pages(process.stdout)
    pages += find_pages(run_python(LATE_LABELS, cwd=tmp_path).stdout)
    assert pages == [*EXPECTED_PAGES, EXPECTED_PAGES[-1]]  # With the same deduplication key.

    example, expected_counts = runpy.run_path(LATE_LABELS), Counter()
    for hour in range(example["HOUR_COUNT"]):
        for _, channel, y_true, y_pred in example["generate_transactions"](hour):
            if hour + (5 if y_true else 1) < example["HOUR_COUNT"]:
                expected_counts[channel, hour, y_true, y_pred] += 1
    expected = Grouped(template=History(timedelta(hours=1)))
    for (channel, hour, *labels), count in expected_counts.items():
        expected.update(channel, *labels, count, t=example["START"] + timedelta(hours=hour))
    with closing(sqlite3.connect(tmp_path / "monitor.db")) as database:
        history, alarm = example["load_checkpoint"](database)
        assert database.execute("SELECT * FROM outbox").fetchall() == [
            (page, 1) for page in EXPECTED_PAGES
        ]
    assert history.counts() == expected.counts()
    assert (history.total, history.late, alarm.firing_keys) == (expected_counts.total(), 0, [])


def test_late_labels_quarantines_bad_rows_and_applies_new_baselines(tmp_path):
    example = runpy.run_path(LATE_LABELS)

    def process_rows(rows):
        """Restart from the checkpoint, and process (predicted_at, channel, y_true) rows."""
        history, alarm = example["load_checkpoint"](database)
        for predicted_at, channel, y_true in rows:
            row_id = database.execute("SELECT count(*) FROM labels").fetchone()[0]
            database.execute(
                "INSERT INTO predictions VALUES (?, ?, ?, 1)", (row_id, predicted_at, channel)
            )
            database.execute("INSERT INTO labels VALUES (?, ?, 0)", (row_id, y_true))
        while example["process_batch"](database, history, alarm):
            pass
        return alarm.firing_keys

    def create_incident(day, channel):
        return [(f"2025-01-{day}T00:00Z", channel, 0)] * 50 + [(f"2025-01-{day}T08:00Z", "web", 1)]

    with closing(sqlite3.connect(tmp_path / "monitor.db")) as database:
        database.executescript(example["SCHEMA"])
        bad_rows = [("2999-01-01T00:00Z", "app", 1), ("invalid", "app", 1), (None, "app", 1)]
        rows = bad_rows + create_incident(10, "kiosk") + create_incident(10, "app")
        assert process_rows(rows) == ["app"]
        assert database.execute("SELECT count(*) FROM quarantine").fetchone() == (53,)
        example["BASELINES"]["kiosk"] = 0.8
        assert process_rows(create_incident(11, "kiosk")) == ["app", "kiosk"]
        assert process_rows(create_incident(25, "shop")) == ["app", "kiosk", "shop"]
        pages = [row[0].split(":")[0] for row in database.execute("SELECT * FROM outbox")]
    assert pages == ["quarantine", "firing", "firing", "resync", "firing"]


def test_late_labels_exports_scores_on_loopback(tmp_path):
    # The exporter is a daemon thread, so it serves until stdin closes.
    script = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__'); input()"
    command = [sys.executable, "-u", "-c", script, LATE_LABELS]
    with subprocess.Popen(command, cwd=tmp_path, stdin=PIPE, stdout=PIPE, text=True) as process:
        port = int(re.search(r"//127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
        report_row = next(line for line in process.stdout if line.startswith("web "))
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            metrics = connection.getresponse().read().decode()
        process.communicate("\n")
    precision = re.search(r'^fraud_precision\{channel="web"\} (.*)', metrics, re.M)[1]
    assert f"{float(precision):.3f}" == report_row.split()[1]
    assert "\nfraud_firing_alarms 0.0\n" in metrics
