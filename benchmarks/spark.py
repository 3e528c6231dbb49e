"""Local Spark, 10 million rows in Parquet."""

import os
import sys
import tempfile

import pyarrow as pa
from pyarrow import parquet
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.sql import SparkSession
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.dataframes import compute_accuracy, score_with_streamprec
from benchmarks.datasets import generate_scores
from benchmarks.harness import (
    compare_cases,
    create_call_case,
    format_bytes,
    format_row,
    trace_memory,
)
from streamprec import Curve, accumulate

LOOPBACK_CONFIG = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
SPARK_METRIC_NAMES = {"precision": "weightedPrecision", "recall": "weightedRecall", "f1": "f1"}
EVALUATOR_PEER = "Spark's evaluator"


def generate_frame(spark, row_count):
    return spark.range(row_count).selectExpr(
        "double(id % 10) AS t", "double(IF(id % 7 = 0, id % 9, id % 10)) AS p"
    )


def compare_label_scores(spark, directory):
    path = f"{directory}/log"
    generate_frame(spark, 10**7).write.parquet(path)
    frame = spark.read.parquet(path)

    def score_with_group_by():
        return compute_accuracy(frame.groupBy("t", "p").count().collect())

    def score_with_accumulator():
        accumulator = accumulate(frame, "t", "p")
        return [accumulator.score(measure, "weighted") for measure in SPARK_METRIC_NAMES]

    def score_with_evaluator():
        evaluator = MulticlassClassificationEvaluator(labelCol="t", predictionCol="p")
        names = SPARK_METRIC_NAMES.values()
        return [evaluator.setMetricName(name).evaluate(frame) for name in names]

    for _ in range(5):  # Warm up the JVM's JIT compiler.
        score_with_group_by()
        score_with_accumulator()
    yield compare_cases(
        "`accumulate`",
        create_call_case(lambda: score_with_streamprec(frame, None)),
        {"its bare group-by": create_call_case(score_with_group_by)},
    )
    yield compare_cases(
        "precision, recall and F1",
        create_call_case(score_with_accumulator),
        {EVALUATOR_PEER: create_call_case(score_with_evaluator)},
    )


def compare_curve_areas(spark, directory):
    path = f"{directory}/scores"
    y_true, scores = generate_scores(2_000_000)
    table = pa.table({"t": y_true.astype(float), "s": scores})
    parquet.write_to_dataset(table, path, row_group_size=250_000)
    frame = spark.read.parquet(path)
    expected_areas = average_precision_score(y_true, scores), roc_auc_score(y_true, scores)
    max_errors = {}

    def record_error(name, areas):
        max_errors[name] = max(abs(area - exact) for area, exact in zip(areas, expected_areas))
        return areas

    def score_with_curve():
        curve = accumulate(frame, "t", "s", template=Curve())
        return record_error("streamprec", [curve.average_precision(), curve.roc_auc()])

    def score_with_evaluator():
        evaluator = BinaryClassificationEvaluator(labelCol="t", rawPredictionCol="s")
        names = "areaUnderPR", "areaUnderROC"
        areas = [evaluator.setMetricName(name).evaluate(frame) for name in names]
        return record_error(EVALUATOR_PEER, areas)

    yield compare_cases(
        "average precision and AUC, 2 million rows",
        create_call_case(score_with_curve),
        {EVALUATOR_PEER: create_call_case(score_with_evaluator)},
        tolerance=1e-3,
    )
    yield format_row(
        "the larger error of the two",
        max_errors["streamprec"],
        EVALUATOR_PEER,
        max_errors[EVALUATOR_PEER],
        "{:.1e}".format,
    )


def measure_driver_memory(spark, row_count):
    trace = trace_memory(lambda: accumulate(generate_frame(spark, row_count), "t", "p").total)
    assert trace.result == row_count
    return trace.peak_bytes


def run_benchmarks():
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    with (
        SparkSession.builder.master("local[2]").config(map=LOOPBACK_CONFIG).getOrCreate() as spark,
        tempfile.TemporaryDirectory() as directory,
    ):
        yield from compare_label_scores(spark, directory)
        yield from compare_curve_areas(spark, directory)
        baseline_bytes = measure_driver_memory(spark, 10**7)
        peak_bytes = measure_driver_memory(spark, 10**8)
        title = "the caller's memory at 100 million rows"
        yield format_row(title, peak_bytes, "itself at 10 million", baseline_bytes, format_bytes)
