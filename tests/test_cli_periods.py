"""Calendar periods and per-row intervals of the command, with pandas and SciPy as oracles."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from streamprec import Curve, Grouped
from tests.cli_runner import CommandRunner


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return CommandRunner(monkeypatch, capsys)


@pytest.fixture
def log():
    """Return half a year of rows, with a clock change in Europe and in Chile."""
    times = pd.date_range("2025-02-20", "2025-09-20", freq="317min", tz="UTC")
    label, pred, region = np.random.default_rng(0).integers(2, size=(3, len(times)))
    return pd.DataFrame({"label": label, "pred": pred, "region": region, "t": times})


def get_document(cli, command):
    assert cli.run_command(f"{command} --json") == 0, cli.stderr
    return json.loads(cli.stdout)


@pytest.mark.parametrize("unit", ["day", "week", "month", "quarter"])
@pytest.mark.parametrize(
    ("zone", "encoding"),
    [
        ("Europe/Berlin", "offsets"),
        ("America/Santiago", "seconds"),
        ("Asia/Kolkata", "parquet"),
        (None, "naive"),
    ],
)
def test_calendar_periods_match_pandas(cli, log, unit, zone, encoding):
    local_times = log.t.dt.tz_convert(zone).dt.tz_localize(None)
    starts = local_times.dt.to_period(unit[0].upper()).dt.start_time.dt.date
    expected = (log.label == log.pred).groupby(starts).mean().to_dict()
    if encoding == "parquet":
        log.to_parquet("log")
    else:
        cells = {
            "offsets": log.t.dt.tz_convert("America/New_York"),
            "seconds": log.t.map(pd.Timestamp.timestamp),
            "naive": local_times,
        }
        log.assign(t=cells[encoding]).to_csv("log")
    command = f"score log --time t --every {unit}" + (f" --tz {zone}" if zone else "")
    rows = get_document(cli, command)["periods"]
    actual = {datetime.fromisoformat(row["start"]).date(): row["accuracy"] for row in rows}
    assert actual == pytest.approx(expected)


def test_default_period_is_a_local_day_with_tz_and_a_utc_day_without(cli):
    Path("log.csv").write_text("label,pred,t\n1,1,2025-06-30T23:30Z\n")
    (row,) = get_document(cli, "score log.csv --time t --tz Europe/Berlin")["periods"]
    assert row["start"] == "2025-07-01T00:00:00+02:00"
    history = cli.get_result("score log.csv --time t")
    assert list(history) == [datetime(2025, 6, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("cells", "options", "exit_code", "message"),
    [
        ("2025-01-01T09:00", "--time t --tz Europe/Berlin", 1, "remove --tz"),
        ("2025-01-01", "--time t --every month --tz UTC", 1, "remove --tz"),
        ("2025-01-01T09:00Z", "--time t --every month", 1, "Add --tz"),
        ("1750000000", "--time t --every day", 1, "Add --tz"),
        ("2025-01-01T09:00Z 2025-01-01T09:00", "--time t --tz UTC", 1, "naive"),
        ("1750000000", "--time t --every 1d --tz UTC", 2, "--every day"),
        ("1750000000", "--time t --every year", 2, "quarter"),
        ("1750000000", "--time t --tz Berlin", 2, "'Berlin' is not in the time zone database"),
        ("1750000000", "--tz UTC", 2, "--tz requires --time"),
    ],
)
def test_time_zone_errors(cli, cells, options, exit_code, message):
    Path("log.csv").write_text("label,pred,t\n" + "".join(f"1,1,{t}\n" for t in cells.split()))
    assert message in cli.get_error(f"score log.csv {options}", exit_code)


@pytest.mark.parametrize(
    ("options", "key", "row_count"),
    [
        ("--by region", "segments", 2),
        ("--time t --every quarter --tz UTC", "periods", 3),
        ("--by region --time t --every quarter --tz UTC", "periods", 6),
        ("--pred pred --pred region", "models", 2),
        ("--pred pred --pred region --by region", "segments", 4),
    ],
)
def test_every_row_has_wilson_intervals(cli, log, options, key, row_count):
    log.to_csv("log.csv")
    command = f"score log.csv {options} --intervals"
    rows = get_document(cli, command)[key]
    assert len(rows) == row_count
    assert cli.run_command(command) == 0
    for row in rows:
        test = binomtest(round(row["accuracy"] * row["total"]), int(row["total"]))
        low, high = test.proportion_ci(method="wilson")
        assert row["accuracy_interval"] == pytest.approx([low, high])
        assert f"[{low:.3f}, {high:.3f}]" in cli.stdout


def test_merge_of_curves_accepts_intervals(cli):
    grouped = Grouped(template=Curve())
    grouped.update_many(["eu", "eu"], [1, 0], [0.9, 0.1])
    grouped.save("state.json")
    assert get_document(cli, "merge state.json --intervals")["segments"][0]["roc_auc"] == 1
