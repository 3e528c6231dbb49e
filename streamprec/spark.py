"""Scores for Spark Structured Streaming, counted exactly once across crashes and restarts."""

import io
import os
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Unpack

import numpy as np
from filelock import FileLock
from pyspark.sql import DataFrame, SparkSession

from streamprec.frames.counting import count_frame
from streamprec.inputs.settings import SettingsKeywords
from streamprec.ledger import Ledger
from streamprec.scopes.frame_counts import TableCounts, create_table_result, read_batch_options
from streamprec.scopes.grouped import By
from streamprec.serialization.files import Path
from streamprec.serialization.loading import load
from streamprec.summaries.base import BaseAccumulator

__all__ = ["foreach_batch"]


def foreach_batch(
    path: Path,
    y_true: str,
    y_pred: str | list[str],
    w: str | None = None,
    by: By = None,
    *,
    t: str | None = None,
    template: BaseAccumulator | None = None,
    threshold: float | None = None,
    logits: bool = False,
    checkpoint: str | None = None,
    **settings: Unpack[SettingsKeywords],
) -> Callable[[DataFrame, int], None]:
    """Return a function for `writeStream.foreachBatch` that keeps a `Ledger` in the file `path`.

    The other arguments are those of `accumulate`. Under Spark Connect, a session that runs several
    queries must also pass `checkpoint`, the query's checkpoint directory, to identify it.

    >>> count_batch = foreach_batch("scores.json", "label", "prediction")
    >>> callable(count_batch)  # stream.writeStream.foreachBatch(count_batch).start()
    True
    """
    path = os.path.abspath(path)
    prototype = create_table_result(template, by, t is not None, settings)
    options = read_batch_options(prototype, threshold, logits)
    owner = _SessionReference()

    def count_batch(frame: DataFrame, batch_id: int) -> None:
        # A new checkpoint directory restarts the batch ids at 0, but under a new query id.
        query_id, plan = _find_query(frame.sparkSession, owner.session, checkpoint)
        _check_output_mode(plan)
        counts = count_frame(frame, prototype, y_true, y_pred, w, by, t, options)
        _record_batch(path, query_id, batch_id, counts)

    return count_batch


class _SessionReference:
    """Holds the session that is active when it is created or unpickled.

    A Connect server unpickles the batch function in the session that started the query. Each batch
    then runs in a clone of that session, which lists no queries.
    """

    def __init__(self) -> None:
        self.session = SparkSession.getActiveSession()

    def __reduce__(self) -> tuple[object, ...]:
        return _SessionReference, ()


def _record_batch(path: str, query_id: str, batch_id: int, counts: TableCounts) -> None:
    shard = counts.result
    with FileLock(f"{path}.lock"):  # Queries that share a file must not overwrite each other.
        ledger = load(path) if os.path.exists(path) else Ledger()
        if not isinstance(ledger, Ledger):
            raise TypeError(
                f"path={path!r} contains a {type(ledger).__name__}; expected a Ledger. "
                "Use a separate file for the stream."
            )
        latest_id = ledger.latest(query_id)
        is_reset = latest_id is not None and batch_id < latest_id
        # After a single batch, only the rows distinguish a replay from a reset checkpoint.
        directory, file_name = os.path.split(path)
        first_batch_path = os.path.join(directory, f".{file_name}.{query_id}")
        if batch_id == latest_id == 0 and os.path.exists(first_batch_path):
            is_reset = not _have_close_scores(load(first_batch_path), shard)
        if is_reset:
            raise ValueError(
                f"Batch {batch_id} of the query {query_id} is not a replay of batch {latest_id}, "
                f"the latest in {path!r}: the checkpoint was reset or rolled back. Restart with a "
                "new checkpoint directory, and also a new path if the query rereads the old rows."
            )
        if (query_id, batch_id) in ledger:
            return
        # A query's first batch is an independent shard. Later batches continue its stream.
        counts.check_timestamps(None if latest_id is None else ledger.overall())
        ledger.add(query_id, batch_id, shard)
        if batch_id == 0:
            shard.save(first_batch_path)
        ledger.save(path)
        if batch_id > 0 and os.path.exists(first_batch_path):
            os.remove(first_batch_path)


def _have_close_scores(left: BaseAccumulator, right: BaseAccumulator) -> bool:
    """Compare with a tolerance: a replay may sum in another order, and bin a curve differently."""
    left_scores, right_scores = left.scores(), right.scores()
    return left_scores.keys() == right_scores.keys() and all(
        np.isclose(score, right_scores[name], rtol=1e-9, atol=1e-3, equal_nan=True)
        for name, score in left_scores.items()
    )


def _find_query(
    batch_session: SparkSession, owner_session: SparkSession | None, checkpoint: str | None
) -> tuple[str, str]:
    """Return the id and the physical plan of the running query that a batch belongs to."""
    is_connect = "connect" in type(batch_session).__module__
    if is_connect:  # Connect does not expose the query id of a batch.
        session = owner_session or batch_session
        queries = {str(query.id): query for query in session.streams.active}
        query_id = next(iter(queries)) if len(queries) == 1 else None
    else:  # `streams.active` lists only one session's queries; the shared state has them all.
        executions = batch_session._jsparkSession.sharedState().activeStreamingQueries()
        queries = {execution.id().toString(): execution for execution in executions.values()}
        query_id = batch_session.sparkContext.getLocalProperty("sql.streaming.queryId")
    if not queries:
        raise ValueError(
            "Cannot find the streaming query of this batch, so its output mode cannot be checked. "
            "Call foreach_batch(...) once, outside the function that handles a batch, and pass the "
            "result to writeStream.foreachBatch. For a static DataFrame, call accumulate."
        )
    query_id = query_id or _read_query_id(batch_session, checkpoint)
    if query_id not in queries:
        raise ValueError(
            f"No running query has the checkpoint {checkpoint!r}. Pass the query's "
            "checkpointLocation as checkpoint=."
        )
    if not is_connect:
        return query_id, queries[query_id].explainInternal(False)
    # Connect only prints the plan, in a process that serves this query alone.
    with redirect_stdout(io.StringIO()) as output:
        queries[query_id].explain()
    return query_id, output.getvalue()


def _read_query_id(session: SparkSession, checkpoint: str | None) -> str:
    if checkpoint is None:
        raise ValueError(
            "Cannot identify the streaming query of this batch. Pass its checkpointLocation as "
            "foreach_batch(..., checkpoint=...)."
        )
    escaped_path = re.sub(r"[][{}*?\\]", r"\\\g<0>", str(checkpoint))  # Spark expands globs.
    return str(session.read.json(f"{escaped_path}/metadata").first()["id"])


def _check_output_mode(plan: str) -> None:
    """Raise if a stateful operator in `plan` emits rows that supersede those of earlier batches."""
    if match := re.search(r"(?:StateStoreSave|WithState\w*) .*, (Update|Complete),", plan):
        raise ValueError(
            f"In {match[1].lower()} mode an aggregate or a stateful function sends its running "
            "totals again with every batch, so rows would count many times. Stream the rows "
            "themselves, without the aggregate, or use append mode."
        )
