"""Scores a dataframe in its own engine, so that only counts are transferred."""

from collections.abc import Hashable, Sequence
from typing import Unpack, overload

from streamprec.inputs.settings import SettingsKeywords
from streamprec.scopes.frame_counts import create_table_result, read_batch_options
from streamprec.scopes.grouped import By, Grouped
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator

type ColumnNames = Hashable | Sequence[Hashable]


@overload
def accumulate[T: BaseAccumulator = Accumulator](
    frame: object,
    y_true: ColumnNames,
    y_pred: ColumnNames,
    w: Hashable = None,
    by: None = None,
    *,
    t: Hashable = None,
    template: T | None = None,
    threshold: float | None = None,
    logits: bool = False,
    **settings: Unpack[SettingsKeywords],
) -> T: ...
@overload
def accumulate[T: BaseAccumulator = Accumulator](
    frame: object,
    y_true: ColumnNames,
    y_pred: ColumnNames,
    w: Hashable = None,
    *,
    by: str | int | Sequence[str | int],
    t: Hashable = None,
    template: T | None = None,
    threshold: float | None = None,
    logits: bool = False,
    **settings: Unpack[SettingsKeywords],
) -> Grouped[T]: ...
def accumulate(
    frame: object,
    y_true: ColumnNames,
    y_pred: ColumnNames,
    w: Hashable = None,
    by: By = None,
    *,
    t: Hashable = None,
    template: BaseAccumulator | None = None,
    threshold: float | None = None,
    logits: bool = False,
    **settings: object,
) -> BaseAccumulator:
    """Count the named columns of a pandas, Polars, Arrow, DuckDB, Dask or Spark frame in one pass.

    The result is an empty copy of `template` (any summary or scope), updated with the rows. The
    default template is `Accumulator(**settings)`. With `by` (a column, or a list of columns for
    tuple keys) the result is a `Grouped`. `t` is the timestamp column. `y_pred` may be a list of
    columns: one per model for a `Comparison`, and otherwise one score column per class.
    `threshold` and `logits` are those of `update_many`.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"y": [1, 0, 1], "score": [1, 1, 0.5], "shop": ["a", "a", "b"]})
    >>> accumulate(frame, "y", "y").total
    3.0
    >>> accumulate(frame, "y", "score", template=Curve(), by="shop").average_precision()
    {'a': 0.5, 'b': 1.0}
    """
    from streamprec.frames.counting import count_frame  # Deferred, because it imports narwhals.

    prototype = create_table_result(template, by, t is not None, settings)
    options = read_batch_options(prototype, threshold, logits)
    counts = count_frame(frame, prototype, y_true, y_pred, w, by, t, options)
    counts.check_timestamps()
    return counts.result
