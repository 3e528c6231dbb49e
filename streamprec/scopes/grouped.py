"""Any summary or scope, for each segment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, Unpack, cast, overload

from streamprec.counts.commit import Commit
from streamprec.inputs.columns import read_column
from streamprec.inputs.keys import Key, KeyNames, get_key_names, get_key_types, read_by, read_key
from streamprec.inputs.labels import format_value, sort_labels
from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.times import Duration, Time
from streamprec.inputs.weights import UNIT_WEIGHT
from streamprec.metrics.cusum import RatioName
from streamprec.metrics.signatures import Average
from streamprec.reporting.query import Query
from streamprec.reporting.segment_report import SegmentReport
from streamprec.scopes.all_time_state import AllTimeState
from streamprec.scopes.base import PartitionedScope, read_template
from streamprec.scopes.calendar_grid import TimeZone
from streamprec.scopes.grouped_periods import resample_segments, sum_last_periods
from streamprec.scopes.grouped_state import ALL_TIME_KIND, GroupedState, Segments
from streamprec.scopes.history import History, Period
from streamprec.scopes.partitioned_state import KeyedBatch, PartitionedState
from streamprec.scopes.query_forwarding import Flat
from streamprec.scopes.state import ScopeState
from streamprec.serialization.json_format import StateDict
from streamprec.serialization.loading import unpack_state
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.locking import (
    IDLE,
    WRITING,
    create_status_error,
    lock_for_read,
    lock_for_write,
)
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import AnySummary

type By = str | int | Sequence[str | int] | None


class Grouped[T: BaseAccumulator](PartitionedScope[T], kind="grouped"):
    """Scores each segment separately, with copies of `template`: a summary, or any other scope.

    By default that is an `Accumulator`, whose settings it takes. It is a read-only mapping from
    each key that has rows to a copy of that segment. Timed segments share one clock. `by` names
    the key, or the items of a tuple key.

    >>> grouped = Grouped()
    >>> grouped.update_many(["eu", "eu", "us"], [1, 0, 1], [1, 1, 1])
    >>> grouped.score("precision", "binary")
    {'eu': 0.5, 'us': 1.0}
    >>> grouped["eu"].total
    2.0
    """

    __slots__ = ()

    _state: GroupedState

    @overload
    def __init__(
        self: Grouped[Accumulator],
        *,
        template: None = None,
        by: By = ...,
        **settings: Unpack[SettingsKeywords],
    ) -> None: ...
    @overload
    def __init__(self, *, template: T, by: By = ...) -> None: ...
    def __init__(self, *, template: T | None = None, by: By = None, **settings: object) -> None:
        if isinstance(template, Grouped):
            raise TypeError("A Grouped cannot hold a Grouped. Use tuples as keys.")
        state = read_template(template, settings)
        segments = cast(Segments, state) if state.is_timed else AllTimeState(type(self), state, {})
        self._set_state(GroupedState(type(self), segments, read_by(by)))

    def _deserialize(self, saved: StateDict) -> None:
        packed = saved["template"]
        if packed["kind"] == ALL_TIME_KIND:
            template = read_template(unpack_state(packed["state"]["template"]), {})
            segments: Segments = AllTimeState(
                type(self), template, dict(packed["state"]["parameters"])
            )
            segments.load_state(packed["state"])
        else:
            state = get_state(unpack_state(packed))
            if not isinstance(state, PartitionedState):
                raise ValueError(f"Its template is a {state.kind_name}, which has no segments.")
            segments = cast(Segments, state)
        self._set_state(GroupedState(type(self), segments, read_by(saved["parameters"].get("by"))))

    @property
    def by(self) -> KeyNames:
        """The name of the key; or a tuple of names, if the keys are tuples; or None.

        >>> Grouped(by=["shop", "device"]).by
        ('shop', 'device')
        """
        return self._state.by

    def update(
        self,
        key: Key,
        y_true: object,
        y_pred: object,
        w: float = UNIT_WEIGHT,
        *,
        t: Time | None = None,
    ) -> None:
        """Count one row in the segment `key`. A missing key is the segment None.

        >>> grouped = Grouped()
        >>> grouped.update(("eu", "mobile"), "cat", "dog")
        >>> list(grouped)
        [('eu', 'mobile')]
        """
        with self._lock:
            if self._status:
                raise create_status_error(self._status)
            store = self._state.untimed_store
            if (
                t is None
                and w is UNIT_WEIGHT
                and store
                and store.add_known_row(key, 0, y_true, y_pred, w, False)
            ):
                return
            try:
                self._status = WRITING
                state = self._state
                key_type = state.normalizer.single_type
                if type(key) is not key_type and get_key_types(key) != key_type:
                    (key,) = state.normalize_keys([read_key(key)])
                state.segments.add_keyed_row(key, y_true, y_pred, w, t)
            finally:
                self._status = IDLE

    def update_many(
        self,
        keys: object,
        y_true: object,
        y_pred: object,
        w: object = None,
        *,
        t: object = None,
        **options: object,
    ) -> None:
        """Count a batch with one key per row, all or nothing.

        >>> grouped = Grouped()
        >>> grouped.update_many(["eu", None], [1, 1], [1, 0])
        >>> grouped[None].accuracy()
        0.0
        """
        segments = self._state.segments
        rows = segments.parse_batch(y_true, y_pred, w, **options)
        column = rows.broadcast_to_rows(read_column(rows.flatten_like_rows(keys), "keys"), "keys")
        if batch := segments.parse_keyed_batch(column, rows, t):
            self._commit_batch(batch)

    @lock_for_write
    def _commit_batch(self, batch: KeyedBatch) -> Commit:
        segments, batch = self._state.segments, self._state.normalize_batch(batch)
        return segments.prepare_keyed_batch(segments.validate_keyed_batch(batch))

    def revert(
        self,
        key: Key,
        y_true: object,
        y_pred: object,
        w: float = UNIT_WEIGHT,
        *,
        t: Time | None = None,
    ) -> None:
        """Undo one `update`. An empty segment is removed.

        >>> grouped = Grouped()
        >>> grouped.update("eu", 1, 1)
        >>> grouped.revert("eu", 1, 1)
        >>> len(grouped)
        0
        """
        self._commit_revert(key, y_true, y_pred, w, t)

    @lock_for_write
    def _commit_revert(
        self, key: Key, y_true: object, y_pred: object, w: float, t: Time | None
    ) -> None:
        self._state.segments.subtract_keyed_row(self._state.find_key(key), y_true, y_pred, w, t)

    def advance(self, t: Time) -> None:
        """Move the shared clock forward to `t` without a row, so that idle rows expire.

        >>> from datetime import timedelta
        >>> live = Grouped(template=TimeWindow(timedelta(minutes=1)))
        >>> live.update("eu", 1, 1, t=0)
        >>> live.advance(60)
        >>> "eu" in live, live["eu"].total
        (False, 0.0)
        """
        self._commit_advance(t)

    @lock_for_write
    def _commit_advance(self, t: Time) -> Commit:
        return self._state.segments.prepare_advance(t)

    @property
    @lock_for_read
    def late(self) -> float:
        """The weight of the rows of any key that were dropped, as their period had expired."""
        return self._state.late

    def _create_empty_summary(self) -> SummaryState:
        return self._state.segments.summary_template.create_empty()

    def _create_empty_history(self, feature: str) -> History[AnySummary]:
        segments = self._state.segments
        if not segments.has_periods:
            raise TypeError(f"{feature} need periods, as in Grouped(template=History(1000)).")
        history: History[AnySummary] = (
            (segments if segments.is_timed else segments.template).create_empty().wrap()
        )
        return history

    def _copy_histories(self) -> dict[Key, History[AnySummary]]:
        return cast(dict[Key, History[AnySummary]], self._copy_partitions())

    def _score_cumulatively(self, query: Query) -> object:
        score = Query("score", (query.name, *query.args), {**query.keywords, "cumulative": True})
        score.evaluate(self._create_empty_history("Cumulative scores"))  # Validates the arguments.
        return {key: score.evaluate(history) for key, history in self._copy_histories().items()}

    def alarms(self, measure: RatioName, *args: object, **keywords: object) -> dict[Key, Any]:
        """Return each segment's alarms, as `History.alarms` finds them.

        >>> grouped = Grouped(template=History(100))
        >>> grouped.update_many(["eu", "us"] * 100, [1] * 200, [1, 0] * 100)
        >>> grouped.alarms("accuracy", baseline=0.9, drop=0.1)
        {'eu': [], 'us': [0]}
        """
        query = Query("alarms", (measure, *args), keywords)
        query.evaluate(self._create_empty_history("Alarms"))  # Validates the arguments.
        return {key: query.evaluate(history) for key, history in self._copy_histories().items()}

    @lock_for_read
    def rollup(self, *names: str | int | Sequence[str | int]) -> Self:
        """Return a new `Grouped` by some of the named keys, with the segments of the rest added up.

        >>> grouped = Grouped(by=["shop", "device"])
        >>> grouped.update_many([("a", "web"), ("a", "app")], [1, 1], [1, 0])
        >>> grouped.rollup("shop").accuracy()
        {'a': 0.5}
        """
        state, by = self._state, read_by(names[0] if len(names) == 1 else names)
        if state.by is None or not set(get_key_names(by)) <= set(get_key_names(state.by)):
            raise ValueError(
                f"Cannot roll up to {format_value(by)}: the keys are named "
                f"by={format_value(state.by)}."
            )
        if error := state.segments.get_merge_error():
            raise TypeError(error)
        grouped: Self = state.select_key_names(by).wrap()
        return grouped

    @lock_for_read
    def last[S: AnySummary](self: Grouped[History[S]], span: int | Duration) -> Grouped[S]:
        """Return a new `Grouped` with a summary of each key's newest periods, as `History.last`.

        A key that has no rows in `span` is left out.

        >>> from datetime import timedelta
        >>> live = Grouped(template=History(timedelta(minutes=1)))
        >>> live.update_many(["eu", "us", "us"], [1, 1, 1], [1, 0, 1], t=[0, 0, 60])
        >>> live.last(timedelta(minutes=1)).accuracy()
        {'us': 1.0}
        """
        self._create_empty_history("last() and resample()")  # Validates the template.
        segments = sum_last_periods(self._state.segments, span, type(self))
        grouped: Grouped[S] = GroupedState(type(self), segments, self.by).wrap()
        return grouped

    @lock_for_read
    def resample[S: AnySummary](
        self: Grouped[History[S]], period: Period, *, tz: TimeZone | None = None
    ) -> Grouped[History[S]]:
        """Return a new `Grouped` of histories with longer periods, as `History.resample`.

        >>> grouped = Grouped(template=History(1))
        >>> grouped.update_many(["eu", "eu"], [1, 1], [0, 1])
        >>> grouped.resample(2).accuracy()
        {'eu': {0: 0.5}}
        """
        self._create_empty_history("last() and resample()")  # Validates the template.
        segments = resample_segments(self._state.segments, period, tz)
        grouped: Grouped[History[S]] = GroupedState(type(self), segments, self.by).wrap()
        return grouped

    @overload
    def overall[S: AnySummary](self: Mapping[Key, S]) -> S: ...
    @overload
    def overall[S](self: Mapping[Key, Flat[S]] | Mapping[Key, Mapping[Key, S]]) -> S: ...
    @lock_for_read
    def overall(self: Any) -> Any:
        """Return one summary of all that is in scope, whatever its key.

        >>> grouped = Grouped()
        >>> grouped.update_many(["eu", "us"], [1, 1], [1, 0])
        >>> grouped.overall().recall()
        0.5
        """
        return self._state.aggregate_partitions().detach()

    @lock_for_read
    def report(
        self, average: Average = "auto", *, intervals: bool = False, level: float | None = None
    ) -> SegmentReport:
        """Return each segment's scores, the lowest first, under what "auto" means for them all.

        >>> grouped = Grouped()
        >>> grouped.update_many(["eu", "us", "us"], [1, 1, 1], [1, 1, 0])
        >>> print(grouped.report())
        segment  precision  recall     f1  accuracy  total
        --------------------------------------------------
        us           1.000   0.500  0.667     0.500      2
        eu           1.000   1.000  1.000     1.000      1
        --------------------------------------------------
        overall      1.000   0.667  0.800     0.667      3
        <BLANKLINE>
        Precision, recall and F1: the class 1. The weakest segments come first.
        """
        return self._state.build_report(
            self._state.segments.evaluate_by_key, average, intervals, level
        )

    @lock_for_read
    def __getitem__(self, key: Key) -> T:
        segment: T = self._state.segments.select_key(self._state.find_key(key)).detach()
        return segment

    @lock_for_read
    def __contains__(self, key: object) -> bool:
        return self._state.segments.store.has_key(self._state.find_key(key))

    @lock_for_read
    def get(self, key: Key, default: Any = None) -> Any:
        """Return a copy of a segment that has rows, or else `default`."""
        return self[key] if key in self else default

    @lock_for_read
    def __iter__(self) -> Iterator[Key]:
        return iter(sort_labels(self._state.segments.store.get_keys()))

    @lock_for_read
    def __len__(self) -> int:
        return len(self._state.segments.store.get_keys())

    @lock_for_read
    def __repr__(self) -> str:
        return self._describe("segments")


def get_scope_state(accumulator: BaseAccumulator) -> ScopeState | None:
    """Return the state that decides which of a key's rows count, or None if all of them do."""
    state = get_state(accumulator)
    if isinstance(state, GroupedState):
        state = state.segments if state.is_timed else state.segments.template
    return state if isinstance(state, ScopeState) else None
