"""The summaries and scopes under test, with a reference model of each scope. Add new ones here."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import pytest

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Entities,
    Fading,
    Grouped,
    History,
    Multilabel,
    TimeWindow,
    TopK,
    Window,
)
from tests import reference
from tests.custom_types import First, Gaps

SECOND = timedelta(seconds=1)


class Row(NamedTuple):
    y_true: str
    y_pred: str | None
    w: float
    t: int
    key: Hashable


def generate_rows(seed, row_count=120, weights=(0, 1, 2, 5)):
    """Return one row per second. After index 30, some arrive 1, 7 or 75 seconds late."""
    rng = random.Random(seed)
    delays = [0] * 12 + [1, 7, 75]
    keys = ["eu", ("us", 1), None]
    rows = []
    for index, row in enumerate(
        reference.generate_labels(seed, row_count, weights=weights, abstain=0.1)
    ):
        delay = rng.choice(delays)
        timestamp = index - delay if index > 30 else index
        key = rng.choice(keys[index // 50 :])  # One key becomes inactive every 50 rows.
        rows.append(Row(*row, timestamp, key))
    return rows


def get_ordinal(label):
    """Return the ordinal of `label`. An abstention has the ordinal of "z"."""
    return "abcdefgz".index(label or "z")


def create_probability_arguments(y_true, y_pred):
    if y_pred is None:
        return y_true, {}
    return y_true, {"b": 0.125, "c": get_ordinal(y_true) / 16, y_pred: 0.75}


def create_tag_arguments(y_true, y_pred):
    """Return rows of varying length, some with no entity and some with two of one type."""
    repeat_count = get_ordinal(y_true) % 3
    true_tags = [f"B-{y_true}", f"I-{y_true}"] * repeat_count
    pred_tags = [f"B-{y_pred}", f"I-{y_pred}"] if y_pred else ["O", "O"]
    return [*true_tags, "O"], [*pred_tags * repeat_count, "O"]


class SummaryKind(NamedTuple):
    create: Callable
    score_arguments: tuple
    convert_labels: Callable = lambda y_true, y_pred: (y_true, y_pred)
    """Converts the two labels of a `Row` to the arguments of `update`."""

    invalid_arguments: tuple = ("a", 0.5)


SUMMARIES = {
    "accumulator": SummaryKind(Accumulator, ("f1", "macro")),
    "confusion": SummaryKind(Confusion, ("kappa",)),
    "multilabel": SummaryKind(
        Multilabel,
        ("jaccard", "samples"),
        lambda y_true, y_pred: ({y_true, "all"}, {y_pred, "a"} - {None}),
        ({"a"}, {0.5}),
    ),
    "entities": SummaryKind(Entities, ("f1",), create_tag_arguments, (["O"], [0.5])),
    "curve": SummaryKind(
        partial(Curve, positive="a"),
        ("brier",),
        lambda y_true, y_pred: (y_true, get_ordinal(y_pred) / 7),
        ("a", 7),
    ),
    "top k": SummaryKind(
        partial(TopK, 2), ("recall", "macro"), create_probability_arguments, ("a", {0.5: 1.0})
    ),
    "class curves": SummaryKind(
        ClassCurves, ("roc_auc", "weighted"), create_probability_arguments, ("a", {"a": 7})
    ),
    "comparison": SummaryKind(
        Comparison,
        ("recall", "macro"),
        lambda y_true, y_pred: (y_true, {"old": y_pred, "new": min(y_true, "c"), "lazy": "a"}),
        ("a", {"old": "a", "new": 0.5, "lazy": "a"}),
    ),
    "custom": SummaryKind(
        Gaps,
        ("mean_gap",),
        lambda y_true, y_pred: (get_ordinal(y_true), get_ordinal(y_pred)),
        (1, 0.5),
    ),
}


def select_recent_rows(rows, now, bucket_seconds, bucket_count):
    last_expired_bucket = now // bucket_seconds - bucket_count
    return [row for row in rows if row.t // bucket_seconds > last_expired_bucket]


def decay_by_row_count(rows, now):
    ages = reversed(range(len(rows)))
    return [row._replace(w=row.w * 0.5 ** (age / 10)) for row, age in zip(rows, ages)]


def decay_by_time(rows, now):
    return [row._replace(w=row.w * 0.5 ** ((now - row.t) / 9)) for row in rows]


def partition_rows(rows, keys):
    partitions = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        partitions[key].append(row)
    return dict(partitions)


def partition_by_row_count(rows, now):
    return partition_rows(rows, [index // 16 * 16 for index in range(len(rows))])


def partition_by_time(rows, now):
    return partition_rows(rows, [row.t // 20 * 20 for row in rows])


class ScopeKind(NamedTuple):
    create: Callable
    select_rows: Callable
    """Maps (rows, now) to the rows in scope, or to a dict of them by period."""

    is_timed: bool = False
    supports_merge: bool = False
    supports_revert: bool = False


def create_timed_kind(create_scope, select_rows, supports_revert=True):
    return ScopeKind(
        create_scope,
        select_rows,
        is_timed=True,
        supports_merge=True,
        supports_revert=supports_revert,
    )


SCOPES = {
    "all time": ScopeKind(
        lambda template: template, lambda rows, now: rows, supports_merge=True, supports_revert=True
    ),
    "window": ScopeKind(partial(Window, 25), lambda rows, now: rows[-25:]),
    "custom": ScopeKind(partial(First, 25), lambda rows, now: rows[:25]),
    "time window": create_timed_kind(
        partial(TimeWindow, 60 * SECOND, 5 * SECOND),
        partial(select_recent_rows, bucket_seconds=5, bucket_count=12),
    ),
    "fading on rows": ScopeKind(partial(Fading, 10), decay_by_row_count),
    "fading on time": create_timed_kind(
        partial(Fading, 9 * SECOND), decay_by_time, supports_revert=False
    ),
    "history on rows": ScopeKind(partial(History, 16), partition_by_row_count),
    "history on time": create_timed_kind(partial(History, 20 * SECOND), partition_by_time),
    "history with keep": create_timed_kind(
        partial(History, 20 * SECOND, 60 * SECOND),
        lambda rows, now: partition_by_time(select_recent_rows(rows, now, 20, 3), now),
    ),
}


class Kind(NamedTuple):
    """A summary in a scope, inside a `Grouped` if `is_keyed`."""

    summary: SummaryKind
    scope: ScopeKind
    is_keyed: bool

    def create(self, **settings):
        scope = self.scope.create(template=self.summary.create(**settings))
        return Grouped(template=scope) if self.is_keyed else scope

    def call_with_row(self, method, row, arguments=None):
        """Call `method` on `row`. `arguments` overrides the row's converted labels."""
        arguments = arguments or self.summary.convert_labels(row.y_true, row.y_pred)
        if self.is_keyed:
            arguments = (row.key, *arguments)
        if self.scope.is_timed:
            method(*arguments, w=row.w, t=row.t)
        else:
            method(*arguments, w=row.w)

    def feed_rows(self, target, rows):
        for row in rows:
            self.call_with_row(target.update, row)
        return target

    def feed_batch(self, target, rows, last_arguments=None):
        """Call `update_many`. `last_arguments` overrides the last row's converted labels."""
        arguments = [self.summary.convert_labels(row.y_true, row.y_pred) for row in rows]
        if last_arguments:
            arguments[-1] = last_arguments
        columns = Row(*map(list, zip(*rows)))
        self.call_with_row(target.update_many, columns, list(zip(*arguments)))
        return target

    def create_filled(self, rows):
        return self.feed_rows(self.create(), rows)

    def recount(self, rows):
        """Return unscoped summaries of the rows expected in scope, by key and period."""
        rows = [row for row in rows if row.w]
        now = max(row.t for row in rows)
        if not self.is_keyed:
            return self.summarize_rows(self.scope.select_rows(rows, now))
        rows_by_key = partition_rows(rows, [row.key for row in rows])
        return self.summarize_rows(
            {key: self.scope.select_rows(key_rows, now) for key, key_rows in rows_by_key.items()}
        )

    def summarize_rows(self, rows):
        """Return a summary of a list of rows, or a dict of summaries for a dict of partitions."""
        if isinstance(rows, dict):
            return {key: self.summarize_rows(value) for key, value in rows.items() if value}
        summary = self.summary.create()
        for row in rows:
            summary.update(*self.summary.convert_labels(row.y_true, row.y_pred), row.w)
        return summary


KINDS = {
    f"{summary_name}, {scope_name}{suffix}": Kind(summary, scope, is_keyed)
    for summary_name, summary in SUMMARIES.items()
    for scope_name, scope in SCOPES.items()
    for suffix, is_keyed in [("", False), (", keyed", True)]
}


def flatten_counts(value, path=()):
    """Return the counts in a summary, a scope or a collection of them, as one flat dict."""
    if hasattr(value, "snapshot"):
        return flatten_counts(value.snapshot(), path)
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        counts = {}
        for key, item in items:
            if key != "undo":
                counts |= flatten_counts(item, (*path, key))
        return counts
    if isinstance(value, int | float):
        return {path: value}
    if not hasattr(value, "to_json"):
        return {(*path, value): 0}  # In the key, `pytest.approx` compares it exactly.
    document = json.loads(value.to_json())
    # A curve may retain the label of a class whose rows have all been removed.
    excluded_keys = ("is_slice", "labels")
    state = {key: item for key, item in document["state"].items() if key not in excluded_keys}
    return flatten_counts(state, (*path, document["kind"]))


def assert_same_counts(actual, expected):
    assert flatten_counts(actual) == pytest.approx(flatten_counts(expected), rel=1e-9)
