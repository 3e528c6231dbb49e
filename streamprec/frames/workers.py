"""Counts a lazy frame into any template: chunk by chunk, with a tree reduction on a cluster."""

# cloudpickle evaluates the annotations of the closures that it sends to workers.
from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from streamprec.frames.batches import CHUNK_ROW_COUNT, group_batches
from streamprec.frames.engines import NativeLazyFrame, get_engine_name
from streamprec.frames.job import CountingJob
from streamprec.scopes.frame_counts import TableCounts

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql import DataFrame as SparkFrame

_REDUCTION_FAN_IN = 8
_IMPORT_ERROR_MESSAGE = (
    "This template is counted on the workers, which cannot import streamprec. Install it there, "
    "in the same version."
)


def count_lazy_frame(frame: NativeLazyFrame, job: CountingJob) -> TableCounts:
    engine = get_engine_name(frame)
    if engine == "dask":
        return _count_on_dask(frame, job)
    if engine == "pyspark":
        return _count_on_spark(frame, job)
    if engine == "duckdb":
        return count_arrow_batches(frame.to_arrow_reader(CHUNK_ROW_COUNT), job)
    return job.count_chunks(frame.collect_batches(chunk_size=CHUNK_ROW_COUNT, engine="streaming"))


def count_arrow_batches(batches: Iterable[pa.RecordBatch], job: CountingJob) -> TableCounts:
    import pyarrow as pa

    return job.count_chunks(map(pa.Table.from_batches, group_batches(batches)))


def count_partition(partition: pd.DataFrame, job: CountingJob) -> TableCounts:
    return job.count_chunks([partition])


def merge_results(pickled_results: Iterable[bytes], job: CountingJob) -> TableCounts:
    total = job.create_counts()
    for result in map(pickle.loads, pickled_results):
        if isinstance(result, Exception):
            raise result
        total.merge(result)
    return total


def _create_task(job: CountingJob) -> Callable[[str, object], bytes]:
    """Return a closure that calls a function of this module by name, and pickles the result.

    It is pickled by value, so a worker without streamprec can run it and report that. It returns
    validation errors as results: the engine would retry a raised one and wrap it in its own.
    """
    pickled_job = pickle.dumps(job)

    def run_task(function_name: str, argument: object) -> bytes:
        try:
            from streamprec.frames import workers
        except ImportError:
            return pickle.dumps(ImportError(_IMPORT_ERROR_MESSAGE))
        try:
            function = getattr(workers, function_name)
            return pickle.dumps(function(argument, pickle.loads(pickled_job)))
        except (ValueError, TypeError, ImportError) as error:
            return pickle.dumps(error)

    return run_task


def _count_on_dask(frame: dd.DataFrame, job: CountingJob) -> TableCounts:
    import dask

    run_task = dask.delayed(_create_task(job), pure=False)
    results = [run_task("count_partition", partition) for partition in frame.to_delayed()]
    while len(results) > 1:
        starts = range(0, len(results), _REDUCTION_FAN_IN)
        results = [run_task("merge_results", results[i : i + _REDUCTION_FAN_IN]) for i in starts]
    return merge_results(dask.compute(*results), job)


def _count_on_spark(frame: SparkFrame, job: CountingJob) -> TableCounts:
    run_task = _create_task(job)

    def map_partitions(source: SparkFrame, function_name: str) -> SparkFrame:
        def run_stage(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            import pyarrow as pa

            results = (result for batch in batches for result in batch[0].to_pylist())
            output = run_task(
                function_name, results if function_name == "merge_results" else batches
            )
            yield pa.record_batch({"result": pa.array([output], pa.binary())})

        return source.mapInArrow(run_stage, "result binary")

    partition_results = map_partitions(frame, "count_arrow_batches")
    merged_results = map_partitions(partition_results.repartition(2), "merge_results")
    return merge_results([bytes(row[0]) for row in merged_results.collect()], job)
