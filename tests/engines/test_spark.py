"""Local Spark. A process supports one API mode, so rerun this with SPARK_API_MODE=connect."""

import os
import shutil
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from pyspark.errors import StreamingQueryException
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

import streamprec.spark
from streamprec import ClassCurves, Curve, History, accumulate, load
from streamprec.spark import foreach_batch
from tests.calendar_reference import get_period_totals
from tests.frame_checks import LazyFrameChecks
from tests.support import assert_doctests_pass, count_batch

pytestmark = pytest.mark.filterwarnings(
    "ignore:Failed to set spark:UserWarning",  # Connect reapplies its startup config.
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)

IS_CONNECT = os.environ.get("SPARK_API_MODE") == "connect"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # Two threads, and two attempts per task.
    session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    assert ("connect" in type(session).__module__) == IS_CONNECT
    assert session.conf.get("spark.driver.bindAddress") == "127.0.0.1"
    yield session
    session.stop()


class TestSpark(LazyFrameChecks):
    @pytest.fixture
    def create_frame(self, spark):
        def convert_table(table):
            columns = [
                column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column
                for column in table.columns
            ]
            decoded = pa.table(columns, [f"c{i}" for i in range(table.num_columns)])
            schema = from_arrow_schema(decoded.schema, prefer_timestamp_ntz=True)
            return spark.createDataFrame(decoded, schema).toDF(*table.column_names).repartition(3)

        return convert_table


def test_a_task_that_fails_once_counts_once(spark, tmp_path):
    marker_path, log_path = tmp_path / "failed", tmp_path / "log"

    def fail_once(batches):
        yield from batches
        try:
            marker_path.touch(exist_ok=False)
        except FileExistsError:
            with log_path.open("a") as file:
                file.write("read\n")
        else:
            raise RuntimeError("The first task fails, after yielding its rows.")

    frame = spark.range(1000, numPartitions=4).selectExpr("id % 3 AS t", "id % 2 AS p")
    acc = accumulate(frame.mapInArrow(fail_once, frame.schema), "t", "p")
    assert acc == count_batch([i % 3 for i in range(1000)], [i % 2 for i in range(1000)])
    assert (marker_path.exists(), log_path.read_text().count("read")) == (True, 4)


def write_input_file(directory, name, labels):
    directory.mkdir(exist_ok=True)
    table = pa.table({"t": labels, "p": [1] * len(labels)})
    parquet.write_table(table, directory / f"{name}.parquet")


def start_query(spark, directory, checkpoint, function, aggregate_mode=None):
    stream = (
        spark.readStream.schema("t long, p long")
        .option("maxFilesPerTrigger", 1)
        .parquet(str(directory))
    )
    if aggregate_mode:
        stream = stream.groupBy("t", "p").count()
    writer = stream.writeStream.outputMode(aggregate_mode or "append")
    writer = writer.foreachBatch(function).option("checkpointLocation", str(checkpoint))
    return writer.trigger(availableNow=True).start()


def run_query(*arguments):
    start_query(*arguments).awaitTermination()


def test_a_stream_counts_once_across_a_crash_and_a_new_checkpoint(spark, tmp_path):
    path, input_directory = tmp_path / "scores.json", tmp_path / "input"
    handle_batch = foreach_batch(path, "t", "p")

    def crash_after_saving(frame, batch_id):
        handle_batch(frame, batch_id)
        if batch_id == 1:
            raise RuntimeError("crash")

    for index in range(3):
        write_input_file(input_directory, index, [0, 1, 1])
    with pytest.raises(StreamingQueryException):
        run_query(spark, input_directory, tmp_path / "checkpoint", crash_after_saving)
    assert load(path).overall().total == 6
    run_query(spark, input_directory, tmp_path / "checkpoint", handle_batch)
    assert load(path).overall() == count_batch([0, 1], [1, 1], [3, 6])

    write_input_file(tmp_path / "other", 0, [2])
    run_query(spark, tmp_path / "other", tmp_path / "new_checkpoint", handle_batch)
    assert load(path).overall() == count_batch([0, 1, 2], [1, 1, 1], [3, 6, 1])


def test_a_restarted_stream_keeps_a_bounded_history_of_curves(spark, tmp_path):
    path, input_directory = tmp_path / "scores.json", tmp_path / "input"
    second = timedelta(seconds=1)
    handle_batch = foreach_batch(
        path, "p", "p", t="t", template=History(second, 3 * second, template=Curve())
    )

    def crash_after_saving(frame, batch_id):
        handle_batch(frame, batch_id)
        if batch_id == 1:
            raise RuntimeError("crash")

    for index in range(3):
        write_input_file(input_directory, index, [index, index + 1])
    with pytest.raises(StreamingQueryException):
        run_query(spark, input_directory, tmp_path / "checkpoint", crash_after_saving)
    run_query(spark, input_directory, tmp_path / "checkpoint", handle_batch)
    assert {t: curve.total for t, curve in load(path).overall().items()} == {1: 2, 2: 2, 3: 1}


def test_a_stream_keeps_calendar_months(spark, tmp_path):
    path, input_directory = tmp_path / "scores.json", tmp_path / "input"
    template = History("month", keep=2, tz="Asia/Kolkata")
    for month in (1, 2, 3):
        start = int(datetime(2024, month, 1, tzinfo=ZoneInfo("Asia/Kolkata")).timestamp())
        write_input_file(input_directory, month, [start - 1, start])
    handle_batch = foreach_batch(path, "p", "p", t="t", template=template)
    run_query(spark, input_directory, tmp_path / "checkpoint", handle_batch)
    assert get_period_totals(load(path).overall()) == {"2024-02-01": 2, "2024-03-01": 1}


def test_a_batch_of_outliers_raises_until_the_limit_is_disabled(spark, tmp_path):
    path, input_directory, checkpoint = (
        tmp_path / name for name in ("scores.json", "input", "checkpoint")
    )

    def run_with_limits(**limits):
        template = History(timedelta(days=1), timedelta(days=7), **limits)
        handle_batch = foreach_batch(path, "p", "p", t="t", template=template)
        run_query(spark, input_directory, checkpoint, handle_batch)

    write_input_file(input_directory, 0, [0, 1, 2])
    run_with_limits()
    write_input_file(input_directory, 1, [40 * 86_400] * 2)
    with pytest.raises(StreamingQueryException, match="max_gap"):
        run_with_limits()
    assert load(path).overall().total == 3
    run_with_limits(max_gap=None)
    assert load(path).overall().total == 2


def test_spark_ml_vectors_are_scores(spark):
    rows = spark.createDataFrame([(0, [0.75, 0.25]), (1, [0.5, 0.5])], "t long, p array<double>")
    vectors = rows.withColumn("p", array_to_vector(rows.p))
    assert accumulate(vectors, "t", "p", template=ClassCurves()).roc_auc("none") == {0: 1, 1: 1}


def test_concurrent_queries_share_a_file(spark, tmp_path):
    path, input_directory = tmp_path / "scores.json", tmp_path / "input"
    for index in range(3):
        write_input_file(input_directory, index, [0, 1])
    checkpoints = [str(tmp_path / name) for name in "ab"]
    queries = [
        start_query(
            spark,
            input_directory,
            location,
            foreach_batch(path, "t", "p", by="t", checkpoint=location),
        )
        for location in checkpoints
    ]
    for query in queries:
        query.awaitTermination()
    assert {key: acc.total for key, acc in load(path).overall().items()} == {0: 6, 1: 6}
    assert (queries[0].id, 2) in load(path)


@pytest.fixture(params=["active session", "before the session", "newSession"])
def session_and_function(request, spark, tmp_path, monkeypatch):
    """Return the session of a query, and a function that creates its batch function."""

    def create_function(*columns, **keywords):
        with monkeypatch.context() as patch:
            if request.param == "before the session":
                patch.setattr(SparkSession, "getActiveSession", lambda: None)
            return foreach_batch(tmp_path / "scores.json", *columns, **keywords)

    session = spark.newSession() if request.param == "newSession" else spark
    session.conf.set("spark.sql.shuffle.partitions", "2")
    return session, create_function


@pytest.mark.parametrize("mode", ["update", "complete"])
def test_running_totals_raise(session_and_function, tmp_path, mode):
    session, create_function = session_and_function
    input_directory, checkpoint = tmp_path / "input", tmp_path / "checkpoint"
    for index in range(3):
        write_input_file(input_directory, index, [0, 1])
    handle_batch = create_function("t", "p", "count", checkpoint=str(checkpoint))
    with pytest.raises(StreamingQueryException, match=f"In {mode} mode"):
        run_query(session, input_directory, checkpoint, handle_batch, mode)
    assert not (tmp_path / "scores.json").exists()


def test_appended_rows_count_once_in_any_session(session_and_function, tmp_path):
    session, create_function = session_and_function
    input_directory = tmp_path / "input"
    for index in range(2):
        write_input_file(input_directory, index, [0, 1, 1])
    run_query(session, input_directory, tmp_path / "checkpoint", create_function("t", "p"))
    assert load(tmp_path / "scores.json").overall() == count_batch([0, 1], [1, 1], [2, 4])


def run_in_update_mode(spark, tmp_path, transform, w=None):
    write_input_file(tmp_path / "input", 0, [0, 1, 1])
    stream = transform(spark.readStream.schema("t long, p long").parquet(str(tmp_path / "input")))
    writer = stream.writeStream.outputMode("update").trigger(availableNow=True)
    writer = writer.foreachBatch(foreach_batch(tmp_path / "scores.json", "t", "p", w))
    writer.option("checkpointLocation", str(tmp_path / "checkpoint")).start().awaitTermination()
    return load(tmp_path / "scores.json").overall()


def test_update_mode_without_running_totals_is_counted(spark, tmp_path):
    counts = run_in_update_mode(spark, tmp_path, lambda stream: stream.dropDuplicates())
    assert counts == count_batch([0, 1], [1, 1])


def test_a_stateful_function_in_update_mode_raises(spark, tmp_path):
    def emit_total(key, frames, state):
        total = (state.get[0] if state.exists else 0) + sum(map(len, frames))
        state.update((total,))
        yield pd.DataFrame([(*key, total)], columns=["t", "p", "n"])

    def add_totals(stream):
        return stream.groupBy("t", "p").applyInPandasWithState(
            emit_total, "t long, p long, n long", "n long", "update", "NoTimeout"
        )

    with pytest.raises(StreamingQueryException, match="In update mode"):
        run_in_update_mode(spark, tmp_path, add_totals, "n")


def test_a_function_created_per_batch_does_not_count_running_totals(spark, tmp_path):
    path, input_directory, checkpoint = (
        tmp_path / name for name in ("scores.json", "input", "checkpoint")
    )
    write_input_file(input_directory, 0, [0, 1])

    def handle_batch(frame, batch_id):
        foreach_batch(path, "t", "p", "count", checkpoint=str(checkpoint))(frame, batch_id)

    message = "outside the function that handles a batch" if IS_CONNECT else "In complete mode"
    with pytest.raises(StreamingQueryException, match=message):
        run_query(spark, input_directory, checkpoint, handle_batch, "complete")
    assert not path.exists()


@pytest.mark.parametrize(
    ("checkpoint_argument", "checkpoint_location"), [("g1", "moved"), ("g[1]", "g[1]")]
)
def test_the_running_query_takes_precedence_over_the_checkpoint(
    spark, tmp_path, checkpoint_argument, checkpoint_location
):
    path, input_directory = tmp_path / "scores.json", tmp_path / "input"
    write_input_file(input_directory, 0, [0, 1])
    for argument, location in [("g1", "g1"), (checkpoint_argument, checkpoint_location)]:
        handle_batch = foreach_batch(path, "t", "p", checkpoint=str(tmp_path / argument))
        run_query(spark, input_directory, tmp_path / location, handle_batch)
    assert load(path).overall().total == 4


def test_a_first_batch_that_is_replayed_counts_once(spark, tmp_path):
    path, input_directory, checkpoint = (
        tmp_path / name for name in ("scores.json", "input", "checkpoint")
    )
    write_input_file(input_directory, 0, [0, 1])
    run_query(spark, input_directory, checkpoint, foreach_batch(path, "t", "p"))
    shutil.rmtree(checkpoint / "commits")
    write_input_file(input_directory, 1, [1])
    run_query(spark, input_directory, checkpoint, foreach_batch(path, "t", "p"))
    assert load(path).overall().total == 3
    assert not list(tmp_path.glob(".scores*"))


@pytest.mark.parametrize("batch_count", [1, 2])
def test_a_checkpoint_that_lost_its_offsets_raises(spark, tmp_path, batch_count):
    path, input_directory, checkpoint = (
        tmp_path / name for name in ("scores.json", "input", "checkpoint")
    )
    for index in range(batch_count):
        write_input_file(input_directory, index, [0, 1])
    run_query(spark, input_directory, checkpoint, foreach_batch(path, "t", "p"))
    for name in ("offsets", "commits", "sources"):
        shutil.rmtree(checkpoint / name)
    write_input_file(tmp_path / "new", 0, [1])
    with pytest.raises(StreamingQueryException, match="checkpoint was reset"):
        run_query(spark, tmp_path / "new", checkpoint, foreach_batch(path, "t", "p"))
    assert load(path).overall().total == 2 * batch_count


def test_a_case_insensitive_collation_does_not_merge_labels(spark):
    rows = spark.createDataFrame([("cat", "CAT"), ("CAT", "CAT")], "t string, p string")
    case_insensitive = rows.selectExpr("t COLLATE UTF8_LCASE AS t", "p COLLATE UTF8_LCASE AS p")
    assert accumulate(case_insensitive, "t", "p") == count_batch(["cat", "CAT"], ["CAT", "CAT"])


def test_a_streaming_frame_raises(spark, tmp_path):
    with pytest.raises(TypeError, match="foreach_batch"):
        accumulate(spark.readStream.schema("t long").parquet(str(tmp_path)), "t", "t")


def test_docstrings():
    assert_doctests_pass(streamprec.spark)
