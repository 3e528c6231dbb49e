import datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamprec import Curve, History, Multilabel, Window, accumulate
from streamprec.frames.job import CountingJob
from tests.calendar_reference import count_with_pandas, get_period_totals
from tests.frame_checks import HOUR, LOG, FrameChecks, LazyFrameChecks, to_pandas
from tests.support import count_pairs, feed_batch


class TestInMemory(FrameChecks):
    @pytest.fixture(
        params=[lambda table: table, to_pandas, pl.from_arrow], ids=["arrow", "pandas", "polars"]
    )
    def create_frame(self, request):
        return request.param


class TestLazy(LazyFrameChecks):
    @pytest.fixture(params=["polars", "duckdb"])
    def create_frame(self, request):
        if request.param == "polars":
            yield lambda table: pl.from_arrow(table).lazy()
        else:
            with duckdb.connect() as connection:
                yield connection.from_arrow


def test_a_source_that_can_be_read_only_once():
    reader = pa.table({"t": [0, 1, 1], "p": [1, 1, 0]}).to_reader(1)
    with duckdb.connect() as connection:
        assert accumulate(connection.from_arrow(reader), "t", "p") == count_pairs("011", "110")


def test_pandas_columns_may_have_integer_names():
    frame = pd.DataFrame([[5, 1, 1], [5, 0, 1]])
    assert accumulate(frame, 1, 2, by=0)[5] == count_pairs("10", "11")


def test_a_large_polars_frame_in_memory():
    truth, pred = ["a", "b", "b"], ["a", "a", None]
    frame = pl.DataFrame(
        {"t": truth * 50_000, "p": pred * 50_000}, {"t": pl.Enum(["b", "a"]), "p": pl.String}
    )
    assert accumulate(frame, "t", "p") == count_pairs(truth, pred, [50_000] * 3)


def test_a_record_batch_is_a_frame():
    assert accumulate(pa.record_batch({"t": [1], "p": [0]}), "t", "p") == count_pairs("1", "0")


def test_labels_that_only_python_can_compare():
    days = [datetime.date(2030, 1, day) for day in (1, 2)]
    frame = pl.LazyFrame({"t": days, "p": days[:1] * 2})
    assert accumulate(frame, "t", "p") == count_pairs(days, days[:1] * 2)


def test_an_unsupported_frame_type_raises():
    with pytest.raises(TypeError, match="update_many"):
        accumulate({"t": [1], "p": [1]}, "t", "p")


def test_a_case_insensitive_collation_does_not_merge_labels():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE log (t VARCHAR COLLATE NOCASE, p VARCHAR COLLATE NOCASE)")
        connection.execute("INSERT INTO log VALUES ('cat', 'CAT'), ('CAT', 'CAT')")
        grouped = accumulate(connection.table("log"), "t", "p", by="t")
    assert dict(grouped.score("accuracy")) == {"CAT": 1, "cat": 0}


@pytest.mark.parametrize(
    "create_frame",
    [pd.DataFrame, lambda rows, columns: pa.table([*map(list, zip(*rows))], columns)],
)
def test_unused_columns_may_share_a_name(create_frame):
    frame = create_frame([(1, 0, 5, 5)], columns=list("tpxx"))
    assert accumulate(frame, "t", "p") == count_pairs("1", "0")


@pytest.fixture(params=["polars", "duckdb"])
def create_lazy_frame(request):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/New_York'")
        is_duckdb = request.param == "duckdb"
        yield connection.from_arrow if is_duckdb else lambda table: pl.from_arrow(table).lazy()


def test_a_lazy_frame_is_streamed_in_order(create_lazy_frame):
    ids = np.arange(600_000)
    table = pa.table({"t": ids % 3, "p": ids // 7 % 3, "id": ids, "s": ids / 1e6})
    window = accumulate(create_lazy_frame(table), "t", "p", template=Window(400_000))
    assert window == feed_batch(Window(400_000), table["t"], table["p"])
    with pytest.raises(ValueError, match="looks like ids"):
        accumulate(create_lazy_frame(table), "t", "s", by="id", template=Curve(positive=1))


def test_a_result_above_the_group_limit_is_collected_in_full(create_lazy_frame, monkeypatch):
    monkeypatch.setattr("streamprec.frames.counting._GROUP_LIMIT", 50)
    actual = accumulate(
        create_lazy_frame(LOG), "y", "pred", t="aware", by="shop", template=History(4 * HOUR)
    )
    assert actual == accumulate(LOG, "y", "pred", t="aware", by="shop", template=History(4 * HOUR))


def test_expired_rows_of_a_table_are_not_late(create_lazy_frame):
    table = pa.table({"t": [1] * 30, "time": [2e6] + [0.0] * 29})
    history = accumulate(create_lazy_frame(table), "t", "t", t="time", template=History(HOUR, HOUR))
    assert (history.total, history.late) == (1, 0)


def test_list_columns_are_sets_of_labels(create_lazy_frame):
    table = pa.table({"t": [[0, 1], [1]], "p": [[0], None]})
    expected = feed_batch(Multilabel(), [{0, 1}, {1}], [{0}, set()])
    assert accumulate(create_lazy_frame(table), "t", "p", template=Multilabel()) == expected


@pytest.mark.parametrize(("unit", "period_count"), [("day", 367), ("week", 53), ("month", 13)])
def test_the_engine_groups_calendar_periods(create_lazy_frame, monkeypatch, unit, period_count):
    row_counts, count_rows = [], CountingJob.count_rows

    def count_and_record(job, frame):
        row_counts.append(len(frame))
        return count_rows(job, frame)

    monkeypatch.setattr(CountingJob, "count_rows", count_and_record)
    times = pd.date_range("2024-01-01", "2025-01-01", freq="10min", tz="UTC")
    table = pa.table({"t": np.ones(len(times), int), "time": times})
    template = History(unit, tz="Europe/Berlin")
    history = accumulate(create_lazy_frame(table), "t", "t", t="time", template=template)
    assert (len(history), history.total) == (period_count, len(times))
    assert period_count <= row_counts[0] <= 2 * period_count  # Berlin has two UTC offsets.


@pytest.mark.parametrize("unit", ["week", "month", "quarter"])
def test_the_engine_groups_naive_dates_of_every_year(create_lazy_frame, unit):
    days = pd.date_range("1968-01-01", "2102-01-01")
    table = pa.table({"t": np.ones(len(days), int), "day": pa.array(days).cast(pa.date32())})
    history = accumulate(create_lazy_frame(table), "t", "t", t="day", template=History(unit))
    assert get_period_totals(history) == count_with_pandas(days, unit, None)


@pytest.mark.parametrize("invalid", [None, float("nan"), float("inf"), 1e300])
def test_invalid_seconds_in_a_calendar_history_raise(create_lazy_frame, invalid):
    frame = create_lazy_frame(pa.table({"t": [1, 1], "time": [1e9, invalid]}))
    with pytest.raises((TypeError, ValueError), match=r"needs t=|not a time"):
        accumulate(frame, "t", "t", t="time", template=History("month", tz="Europe/Berlin"))
