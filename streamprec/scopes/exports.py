"""The tables and lines that the exporters and the plots take from any summary or scope."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import cast

import numpy as np

from streamprec.inputs.keys import Key
from streamprec.inputs.labels import format_value
from streamprec.inputs.times import read_timestamp
from streamprec.reporting.segment_report import SegmentReport
from streamprec.reporting.tables import (
    DefaultQueries,
    Evaluator,
    ScoreTable,
    build_table,
    name_key_columns,
)
from streamprec.scopes.grouped import Grouped, get_scope_state
from streamprec.scopes.grouped_state import GroupedState
from streamprec.scopes.history import History
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.timeline import Timeline
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.report_columns import add_intervals
from streamprec.summaries.state_protocol import SummaryState

type Line = list[tuple[Key, list[float]]]
"""Each period's start, with its value, its weight and any two bounds. A gap has a row of NaN."""


def build_export_tables(
    accumulator: BaseAccumulator,
    average: str,
    on_undefined: Callable[[ValueError], None] | None = None,
) -> tuple[list[ScoreTable], float]:
    """Return the scores by key and model, then by class too if that applies, and `late`.

    Periods are added up, and the columns of keys have their names, which are never "class". If the
    data makes a score raise, the score is NaN and `on_undefined` gets the error; with no
    `on_undefined` the error propagates.
    """
    state = get_state(accumulator.copy())  # A consistent snapshot, so that no writer waits.
    overall = state.aggregate_partitions()
    evaluate = (
        state.segments.evaluate_by_key
        if isinstance(state, GroupedState)
        else overall.evaluate_partitions
    )
    try:
        tables = [build_table(evaluate, overall.get_default_queries(average, False), details=True)]
    except ValueError as error:
        if on_undefined is None:
            raise
        on_undefined(error)
        tables = [_build_partial_table(overall, evaluate)]
    with suppress(ValueError):
        tables.append(
            build_table(evaluate, overall.get_default_queries("auto", True), details=True)
        )
    for table in tables:
        table.index = name_key_columns(table, state.key_names, reserved=["class"])
    return tables, state.late


def _build_partial_table(overall: SummaryState, evaluate: Evaluator) -> ScoreTable:
    """Return a table with NaN for each score that takes an average, or that raises."""
    defaults, defined = overall.get_default_queries("auto", False), {}
    for name, query in defaults.scores.items():
        if not query.args:
            with suppress(ValueError):
                overall.evaluate(query)
                defined[name] = query
    table = build_table(evaluate, defaults._replace(scores=defined), details=True)
    undefined = np.full_like(table.values["total"], np.nan)
    return ScoreTable(table.index, dict.fromkeys(defaults.scores, undefined) | table.values)


def is_history(accumulator: BaseAccumulator) -> bool:
    """Return whether it is a `History`, or a `Grouped` of them."""
    scope = get_scope_state(accumulator)
    return scope is not None and issubclass(scope.owner_type, History)


def get_main_measure(accumulator: BaseAccumulator, per_class: bool = False) -> str:
    empty = get_state(accumulator).create_empty().aggregate_partitions()
    return empty.get_default_queries("auto", per_class).main_score


def build_period_report(
    accumulator: BaseAccumulator, intervals: bool = False, level: float | None = None
) -> SegmentReport:
    """Return a report with a row for each period of each key, in order."""
    state = get_state(accumulator.copy())
    return state.build_report(state.evaluate_partitions, "auto", intervals, level)


def build_lines(
    accumulator: BaseAccumulator,
    measure: str,
    average: str,
    level: float | None,
    cumulative: bool,
    keywords: Mapping[str, object],
    is_interval_required: bool = False,
) -> dict[tuple[Key, ...], Line]:
    """Return a line for each key and model of a history. `add_intervals` chooses the bounds."""
    accumulator = accumulator.copy()
    overall = get_state(accumulator).aggregate_partitions()
    query = overall.resolve_query(measure, average, keywords)
    value = overall.wrap().score(measure, *query.args, **query.keywords)
    levels = overall.get_default_queries("auto", False).levels if isinstance(value, dict) else ()
    if not all(isinstance(x, Real) for x in (value.values() if levels else [value])):
        raise TypeError(
            f"over_time needs one number per period, but {measure} with average={average!r} gives "
            f"{format_value(value)}. Pass another measure, an average such as 'macro', or "
            "positive=."
        )
    defaults = DefaultQueries({"value": query}, "value", levels=levels)
    defaults = add_intervals(overall, defaults, level, is_interval_required)
    histories: dict[tuple[Key, ...], BaseAccumulator] = {(): accumulator}
    if isinstance(accumulator, Grouped):
        histories = {(key,): history for key, history in accumulator.items()}
    lines: dict[tuple[Key, ...], Line] = {}
    for keys, history in histories.items():
        state = cast(PeriodicState, get_state(history))
        table = build_table(
            state.evaluate_cumulatively if cumulative else state.evaluate_partitions, defaults
        )
        for name, row in table.to_rows().items():
            start, *models = name if levels else (name,)
            line = lines.setdefault((*keys, *models), [])
            values = [row["value"], row["total"], *row.get("value_interval", [])]
            if line and (gap := _find_gap(state.timeline, line[-1][0], start)) is not None:
                line.append((gap, [np.nan] * len(values)))
            line.append((start, values))
    return lines


def _find_gap(timeline: Timeline, previous_start: Key, start: Key) -> Key:
    """Return the end of the earlier period if there is time between the two periods, or None."""
    previous_period, period = (
        timeline.get_period(read_timestamp(key)[0] if timeline.is_timed else cast(int, key) + 1)
        for key in (previous_start, start)
    )
    has_gap = timeline.get_period_start(previous_period + 1) < timeline.get_period_start(period)
    return timeline.get_period_key(previous_period + 1) if has_gap else None
