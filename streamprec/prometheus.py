"""A Prometheus collector of counts and scores. Requires the extra `prometheus`."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamprec.inputs.keys import Key
from streamprec.inputs.labels import format_value
from streamprec.reporting.export_names import disambiguate_names
from streamprec.reporting.log import log_warning
from streamprec.reporting.tables import ScoreTable
from streamprec.scopes.base import Scope
from streamprec.scopes.exports import build_export_tables
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.summary import Summary

try:
    from prometheus_client.core import GaugeMetricFamily
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'This needs prometheus_client. Install the extra: pip install ".[prometheus]"'
    ) from error

__all__ = ["Collector"]


class Collector:
    """Exports any summary or scope as gauges, with its keys, models and classes as labels.

    It exports at most `max_series` series: first those of the segments and then those of the
    classes, each in descending order of weight. The gauge `dropped_series` counts the rest. A score
    that is undefined for the data has no series. `counted` may also be a function that returns the
    summary or scope. Only a scrape calls it, and an exception from it fails that scrape. The
    gauge `late` is omitted unless the function returns a time-based scope.

    >>> from prometheus_client import CollectorRegistry
    >>> registry, acc = CollectorRegistry(), Accumulator.from_counts({"cat": (3, 0, 4)})
    >>> registry.register(Collector(acc, name="pets"))
    >>> registry.get_sample_value("pets_class_recall", {"class": "cat"})
    0.75
    """

    def __init__(
        self,
        counted: BaseAccumulator | Callable[[], BaseAccumulator],
        name: str = "model",
        *,
        average: str = "auto",
        max_series: int = 10_000,
    ) -> None:
        if isinstance(counted, type) or not callable(counted):
            _check_exportable(counted, average)
        if not (isinstance(name, str) and re.fullmatch("[a-zA-Z_][a-zA-Z0-9_]*", name)):
            raise ValueError(
                f"name must be letters, digits and underscores, not {format_value(name)}."
            )
        if not isinstance(max_series, int) or max_series < 1:
            raise ValueError(
                f"max_series must be a positive integer, not {format_value(max_series)}."
            )
        self._source = counted
        self._name = name
        self._average = average
        self._max_series = max_series
        self._logged_messages: set[str] = set()

    def describe(self) -> list[GaugeMetricFamily]:
        """Return the gauges, so that a registry rejects a second collector with the same names.

        >>> Collector(Curve()).describe()[0].name
        'model_average_precision'
        """
        # A function may have no data yet, such as before the first shard is saved.
        return self._build_status_gauges(0.0, 0) if callable(self._source) else list(self.collect())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges of a consistent snapshot. The registry calls it on every scrape.

        >>> [family.name for family in Collector(Curve()).collect()][:3]
        ['model_average_precision', 'model_roc_auc', 'model_rows']
        """
        accumulator = self._source
        if callable(accumulator):
            accumulator = accumulator()
            _check_exportable(accumulator, self._average)
        tables, late = build_export_tables(accumulator, self._average, self._warn_undefined)
        capacity, dropped_count = self._max_series, 0
        for table in tables:
            gauges, defined_count = self._build_gauges(table, capacity)
            series_count = sum(len(gauge.samples) for gauge in gauges)
            capacity -= series_count
            dropped_count += defined_count - series_count
            yield from gauges
        if dropped_count:
            self._warn_once("Collector %r dropped %d series. Increase max_series.", dropped_count)
        late_gauge, dropped_gauge = self._build_status_gauges(late, dropped_count)
        # The result of `last` or `overall` does not have its source's `late`, so 0 would be wrong.
        if not callable(self._source) or get_state(accumulator).is_timed:
            yield late_gauge
        yield dropped_gauge

    def _build_status_gauges(self, late: float, dropped_count: int) -> list[GaugeMetricFamily]:
        name = self._name
        return [
            GaugeMetricFamily(f"{name}_late", "Rows that came too late to count.", late),
            GaugeMetricFamily(f"{name}_dropped_series", "Series past max_series.", dropped_count),
        ]

    def _warn_undefined(self, error: ValueError) -> None:
        self._warn_once("Collector %r omits the scores that are undefined: %s", error)

    def _warn_once(self, message: str, detail: object) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            log_warning(message, self._name, detail)

    def _build_gauges(
        self, table: ScoreTable, capacity: int
    ) -> tuple[list[GaugeMetricFamily], int]:
        """Return gauges with at most `capacity` series, and the number of defined values."""
        columns, prefix = table.values, self._name
        weights = columns.get("support", columns["total"])
        if "class" in table.index:
            prefix = f"{prefix}_class"
            columns = table.get_class_columns()
        rows = (-weights).argsort(kind="stable")[: capacity // len(columns)]
        label_names = _create_label_names(list(table.index))
        label_columns = [_format_label_values(keys[rows].tolist()) for keys in table.index.values()]
        gauges = []
        for name, column in columns.items():
            # Prometheus reserves the suffix _total for counters, which never decrease.
            gauge_name = f"{prefix}_{name.replace('total', 'rows')}"
            gauge = GaugeMetricFamily(gauge_name, name, labels=label_names)
            for value, *label_values in zip(column[rows].tolist(), *label_columns):
                if not math.isnan(value):
                    gauge.add_metric(label_values, value)
            gauges.append(gauge)
        return gauges, sum(int(np.count_nonzero(~np.isnan(column))) for column in columns.values())


def _check_exportable(counted: object, average: str) -> None:
    if not isinstance(counted, Summary | Scope):
        raise TypeError(
            "A Collector exports a summary or a scope, or a function that returns one, not "
            f"{format_value(counted)}."
        )
    # Validate `average` on an empty summary, so that the outcome is independent of the data.
    build_export_tables(get_state(counted).create_empty().aggregate_partitions().wrap(), average)


def _create_label_names(names: list[str]) -> list[str]:
    """Return distinct, valid label names. A name that is already valid is kept."""
    label_names: list[str] = []
    for index, name in enumerate(names):
        label_name = re.sub("[^a-zA-Z0-9]+", "_", name).strip("_")
        used_names = ({*names, "class"} - {name}).union(label_names)
        if not label_name[:1].isalpha() or label_name in used_names:
            label_name = f"key_{index}"
        while label_name in used_names:
            label_name += "_key"
        label_names.append(label_name)
    return label_names


def _format_label_values(values: Sequence[Key]) -> list[str]:
    texts = disambiguate_names({value: _format_label_value(value) for value in values})
    return [texts[value] for value in values]


def _format_label_value(value: Key) -> str:
    # Prometheus treats an empty label as absent. That represents None, so "" is quoted.
    if value is None:
        return ""
    return str(value).encode(errors="backslashreplace").decode() or '""'
