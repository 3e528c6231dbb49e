"""The scores of any summary or scope as a table, for loggers, frames, reports and plots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from streamprec.inputs.arrays import Floats
from streamprec.inputs.columns import Column, factorize
from streamprec.inputs.keys import Key, KeyNames
from streamprec.metrics.intervals import INTERVAL_DTYPE
from streamprec.reporting.export_names import MAX_NAME_LENGTH, disambiguate_names, format_path
from streamprec.reporting.label_names import Names, get_label_names
from streamprec.reporting.query import Query, QueryResults, Values
from streamprec.reporting.segment_report import Row, SegmentReport, sort_by_score

type Evaluator = Callable[[Sequence[Query]], QueryResults]

TOTAL = MappingProxyType({"total": Query("total")})


class DefaultQueries(NamedTuple):
    """The few numbers that represent a summary in a table."""

    scores: Mapping[str, Query]
    main_score: str
    """The score to sort by."""

    average_description: str = ""
    weights: Mapping[str, Query] = TOTAL
    details: Mapping[str, Query] = MappingProxyType({})
    """Weights that a frame omits."""

    levels: tuple[str, ...] = ()
    """The keys of results that are dicts, outermost first: "model" or "class"."""

    intervals: Mapping[str, Query] = MappingProxyType({})
    """The confidence intervals of some scores, by the score's name."""


@dataclass
class ScoreTable:
    """`index` has those of the columns "key", "period", "model" and "class" that apply."""

    index: dict[str, Column]
    values: dict[str, Floats]
    """A column named "{score}_interval" follows its score, and has two bounds in each row."""

    def to_rows(self) -> dict[Key, Row]:
        """Return each row under its index: None, one value, or a tuple of values."""
        index = [column.tolist() for column in self.index.values()]
        names = list(zip(*index)) if len(index) > 1 else next(iter(index), [None])
        rows = zip(*(column.tolist() for column in self.values.values()))
        return {name: dict(zip(self.values, row)) for name, row in zip(names, rows)}

    def get_class_columns(self) -> dict[str, Floats]:
        """Return the values of a table by class, without those that are equal for every class."""
        return {name: x for name, x in self.values.items() if name not in ("total", "accuracy")}


def build_table(evaluate: Evaluator, defaults: DefaultQueries, details: bool = False) -> ScoreTable:
    weights = {**defaults.weights, **(defaults.details if details else {})}
    queries = {**defaults.scores, **weights}
    results = evaluate([*queries.values(), *defaults.intervals.values()])
    for level in defaults.levels:
        results = _expand_level(results, level)
    columns = {name: np.array(column, np.float64) for name, column in zip(queries, results.columns)}
    intervals = dict(zip(defaults.intervals, results.columns[len(queries) :]))
    values = {}
    for name in defaults.scores:
        values[name] = np.where(columns["total"] == 0, np.nan, columns[name])
        if name in intervals:
            bounds = np.array(intervals[name], INTERVAL_DTYPE)
            values[f"{name}_interval"] = np.column_stack((bounds["low"], bounds["high"]))
    return ScoreTable(results.index_columns, values | {name: columns[name] for name in weights})


def _expand_level(results: QueryResults, level: str) -> QueryResults:
    """Replace each row by a row for each key of its first result that is a dict."""

    def has_dicts(column: Values) -> bool:
        return len(column) > 0 and isinstance(column[0], dict)

    dicts = next(filter(has_dicts, results.columns), [])
    rows = np.arange(len(dicts)).repeat([len(result) for result in dicts])
    names = [name for result in dicts for name in result]

    def expand_column(column: Values) -> Values:
        if has_dicts(column):
            return [column[row][name] for row, name in zip(rows.tolist(), names)]
        return Column(rows, column).tolist() if isinstance(column, list) else column[rows]

    index = {name: column[rows] for name, column in results.index_columns.items()}
    index[level] = Column(*factorize(names))
    return QueryResults(index, list(map(expand_column, results.columns)))


def name_key_columns(
    table: ScoreTable, by: KeyNames, reserved: Sequence[str] = ()
) -> dict[str, Column]:
    """Return the index with a column for each component of the keys, named as in `by`.

    A name that is `reserved`, or that another column has, gets the suffix "_key".
    """
    index = dict(table.index)
    if "key" not in index:
        return index
    keys = index.pop("key")
    values = keys.values or []
    lengths = {len(key) if type(key) is tuple else 0 for key in values}
    if by is None and len(lengths) == 1 and 0 not in lengths:
        by = tuple(f"key_{i}" for i in range(*lengths))
    if isinstance(by, tuple):
        columns = {
            name: Column(keys.codes, [key[i] for key in values]) for i, name in enumerate(by)
        }
    else:
        columns = {"key" if by is None else by: keys}
    key_columns: dict[str, Column] = {}
    for key_name, column in columns.items():
        name = str(key_name)
        used_names = {*index, *table.values, *reserved, *key_columns, *columns.keys() - {key_name}}
        while name in used_names:
            name += "_key"
        key_columns[name] = column
    return key_columns | index


@dataclass(frozen=True)
class _ClassPath:
    """The index of a row by class. It never equals the index of a key, a period or a model."""

    index: tuple[Key, ...]


def flatten_tables(tables: Sequence[ScoreTable], prefix: str, names: Names) -> dict[str, float]:
    """Return every value under a distinct name, made of its row's index and its column."""
    rows: dict[object, Row] = {}
    paths: dict[object, tuple[object, ...]] = {}
    for table in tables:
        index = [column.tolist() for column in table.index.values()]
        row_indices = list(zip(*index)) if index else [()]
        if "class" in table.index:
            identities: Sequence[object] = list(map(_ClassPath, row_indices))
            class_names = get_label_names(index[-1], names)
            row_indices = list(zip(*index[:-1], repeat("class"), class_names))
            table = ScoreTable(table.index, table.get_class_columns())
        else:
            identities = row_indices
        rows.update(zip(identities, table.to_rows().values()))
        paths.update(zip(identities, row_indices))
    # The remainder is for the score's name, and for a suffix from `disambiguate_names`.
    longest_name = max(len(name) for table in tables for name in table.values)
    max_length = MAX_NAME_LENGTH - len(prefix) - longest_name - 10
    texts = disambiguate_names({key: format_path(path, max_length) for key, path in paths.items()})
    return {
        f"{prefix}{texts[identity]}/{name}" if identity else prefix + name: value
        for identity, row in rows.items()
        for name, value in row.items()
    }


def _split_intervals(table: ScoreTable) -> ScoreTable:
    """Replace each interval by two columns, which are NaN where the score is undefined."""
    values = {}
    for name, column in table.values.items():
        if column.ndim == 1:
            values[name] = column
        else:
            score = name.removesuffix("_interval")
            bounds = np.where(np.isnan(values[score]), np.nan, column.T)
            values[f"{score}_low"], values[f"{score}_high"] = bounds
    return ScoreTable(table.index, values)


def convert_to_frame(table: ScoreTable, by: KeyNames, backend: Any) -> Any:
    import narwhals as nw

    table = _split_intervals(table)
    columns: dict[str, object] = {}
    for name, column in name_key_columns(table, by).items():
        # Only the distinct values go through Python objects.
        series = nw.from_dict({name: column.values or []}, backend=backend)[name][column.codes]
        columns[name] = nw.maybe_reset_index(series).to_native()
    frame = nw.from_dict(columns | table.values, backend=backend)
    if not frame.implementation.is_pandas_like():
        frame = frame.with_columns(nw.col(list(table.values)).fill_nan(None))
    return frame.to_native()


def convert_to_report(
    table: ScoreTable, overall: Row, defaults: DefaultQueries, level: float | None
) -> SegmentReport:
    rows = table.to_rows()
    if "key" in table.index and "period" not in table.index:
        rows = sort_by_score(rows, defaults.main_score)
    nouns = ["segment" if name == "key" else name for name in table.index]
    return SegmentReport(rows, overall, defaults.average_description, ", ".join(nouns), level)
