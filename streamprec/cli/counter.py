"""One pass over the logs: builds the result that the options specify, and counts rows into it."""

from argparse import Namespace
from typing import Any

import numpy as np

from streamprec.cli.files import RestartError
from streamprec.cli.label_checks import check_label_cells, check_label_variants, check_two_classes
from streamprec.cli.log_reader import Chunk
from streamprec.cli.rows import InferredTypes, Rows
from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column, sort_distinct, zip_columns
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.settings import Settings
from streamprec.inputs.times import NAIVE, read_timestamps
from streamprec.scopes.frame_counts import count_rows, create_table_result
from streamprec.scopes.history import History
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.curve import Curve


class _CommandLineSettings(Settings):
    SCORES_HINT = "Choose the columns of classes with --true and --pred, or of scores with --score."
    DECLARE_CLASS_HINT = " If it really is a class of its own, list every class in --classes."
    UNDECLARED_HINT = "Add it to --classes, or to --ignore."
    IGNORE_TYPE_HINT = "Give --ignore the labels' own type."


def _list_values(column: Column) -> list[Label]:
    return sort_distinct(column.codes).tolist() if column.values is None else column.values


def _check_time_zone(is_naive: bool, options: Namespace) -> None:
    """Raise as a calendar `History` would, but with advice about --tz."""
    prefix = f"The timestamps in the column {format_value(options.time)}"
    if is_naive and options.tz:
        raise ValueError(
            f"{prefix} have no UTC offset, so they cannot be converted to --tz {options.tz}. If "
            "they are already local times, remove --tz; otherwise add their offset, such as Z."
        )
    if not is_naive and not options.tz:
        raise ValueError(
            f"{prefix} are absolute times, whose {options.every} depends on the time zone. Add "
            "--tz, such as --tz UTC or --tz Europe/Berlin."
        )


class LogCounter:
    def __init__(self, options: Namespace, inferred_types: InferredTypes) -> None:
        self.distinct_count = 0  # Of the text labels or keys in the last chunk.
        self._options = options
        self._types = inferred_types
        self._result: BaseAccumulator | None = None
        self._truths: set[Label] = set()
        self._predictions: set[Label] = set()
        self._has_untyped_labels = False
        self._deferred_error: Exception | None = None

    def add_chunk(self, chunk: Chunk, source: str) -> None:
        rows = Rows(chunk)
        has_started = self._result is not None or self._deferred_error is not None
        if self._types.update(rows) and has_started:
            raise RestartError
        try:
            if self._deferred_error is None and len(rows.cells["truth"]):
                self._count_rows(rows)
        except (ValueError, TypeError) as error:
            if self._types.labels.is_text or len(self._truths) + len(self._predictions) > 1000:
                raise
            # The row may be valid if a later chunk changes the label type to text.
            self._deferred_error = ValueError(f"{source!r}: {error}")

    def get_result(self, sources: str) -> BaseAccumulator:
        if self._deferred_error is not None:
            raise self._deferred_error
        try:
            result = self._create_result() if self._result is None else self._result
            if self._has_untyped_labels:  # JSON and Parquet have native nulls and lists.
                predictions = self._predictions
                if self._options.score and len(self._get_classes()) <= 2:
                    # A binary score predicts both classes, and no writer spells a null "none".
                    predictions = self._truths & {"none"}
                check_label_cells(self._truths, predictions, self._settings)
            check_label_variants(self._truths - {None}, self._predictions - {None}, self._settings)
            if self._options.score:
                check_two_classes(self._get_classes(), self._positive, self._options, is_final=True)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{sources}: {error}") from None
        return result

    def _create_result(self) -> BaseAccumulator:
        options, parse = self._options, self._types.labels.parse_cell
        positive = None if options.positive is None else parse(options.positive)
        classes = list(map(parse, options.classes)) if options.classes else None
        self._settings = _CommandLineSettings(
            classes, positive, map(parse, options.ignore), options.over
        )
        self._positive = 1 if positive is None else positive
        template: Any
        if options.score and options.threshold is None:
            keywords = {} if positive is None else {"positive": positive}
            template = Curve(ignore=self._settings.ignore, logits=options.logits, **keywords)
        else:
            summary_type = Comparison if len(options.pred) > 1 else Accumulator
            template = get_state(summary_type()).create_empty(self._settings).wrap()
        if options.time:
            template = History(options.every, tz=options.tz, template=template)
        by = options.by[0] if len(options.by) == 1 else options.by or None
        return create_table_result(template, by, bool(options.time), {})

    def _count_rows(self, rows: Rows) -> None:
        options = self._options
        if self._result is None:
            self._result = self._create_result()
        (y_true,) = self._types.parse_columns(rows, "truth")
        predictions = self._types.parse_columns(rows, "pred")
        keys = self._types.parse_columns(rows, "key")
        self._has_untyped_labels |= any(
            role.startswith(("truth", "pred")) for role in rows.chunk.untyped_roles
        )
        truths = _list_values(y_true)
        self._truths.update(truths)
        self._predictions.update(*map(_list_values, predictions))
        self.distinct_count = max(len(column.values or ()) for column in (y_true, *keys))
        if None in self._truths and None not in self._settings.ignore:
            raise ValueError(
                "A row has no true label. Fill it in, or skip such rows with --ignore ''."
            )
        y_pred: Array | Column | dict[str, Column]
        if options.score:
            if options.classes:  # A Curve has no list of classes to validate against.
                self._settings.resolve_classes(truths)
            y_pred = self._read_predictions_from_scores(rows)
        elif len(predictions) > 1:
            y_pred = dict(zip(options.pred, predictions))
        else:
            y_pred = predictions[0]
        key = zip_columns(keys) if len(keys) > 1 else next(iter(keys), None)
        timestamps = rows.read_timestamps() if options.time else None
        if timestamps is not None and isinstance(options.every, str):
            _check_time_zone(read_timestamps(timestamps[:1], 1)[1] == NAIVE, options)
        count_rows(self._result, key, y_true, y_pred, rows.weights, timestamps)

    def _read_predictions_from_scores(self, rows: Rows) -> Array | Column:
        """Return the scores, or with a threshold the labels that they predict."""
        options = self._options
        check_two_classes(self._get_classes(), self._positive, options, is_final=False)
        if not options.logits and options.threshold is None:
            return rows.read_floats("score", 0, 1, "Without --logits, a score must be in [0, 1]")
        scores = rows.read_floats("score", -np.inf, np.inf, "A score must be a number")
        if options.threshold is None:
            return scores
        codes = (scores >= options.threshold).view(np.uint8)
        return Column(codes, [self._resolve_negative_label(), self._positive])

    def _get_classes(self) -> set[Label]:
        return {*self._truths, *self._settings.class_indices} - self._settings.ignore

    def _resolve_negative_label(self) -> Label:
        """Return the negative class. Until one occurs, return 0 or None (an abstention)."""
        previous = self._types.negative
        negatives = self._get_classes() - {self._positive}
        # Two negatives are an error in `get_result`. Switching between them would restart forever.
        negative = negatives.pop() if len(negatives) == 1 else previous
        self._types.negative = 0 if negative is None and self._positive == 1 else negative
        has_rows = self._result is not None and not get_state(self._result).is_empty()
        if self._types.negative != previous and has_rows:
            raise RestartError
        return self._types.negative
