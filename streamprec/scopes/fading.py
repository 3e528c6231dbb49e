"""Every row, with exponentially decaying weights."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Self, Unpack, cast, overload

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.inputs.arrays import read_real
from streamprec.inputs.batch import Batch
from streamprec.inputs.keys import Key
from streamprec.inputs.labels import format_value
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.times import Duration, read_duration
from streamprec.inputs.timestamp_checks import MAX_CLOCK_SKEW, MAX_GAP
from streamprec.inputs.weights import MAX_WEIGHT, to_float_weights
from streamprec.reporting.query import Query
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.dict_store import DictPartitionStore
from streamprec.scopes.fixed_grid import FixedGrid
from streamprec.scopes.partition_store import AnyStore
from streamprec.scopes.partitioned_state import KeyedBatch
from streamprec.scopes.timed import TimedScope, read_limits
from streamprec.scopes.timed_state import TimedState
from streamprec.scopes.timeline import Timeline
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.decorators import list_measures
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import AnySummary

CUTOFF = 1e-12
"""A count is removed once it has decayed to this fraction of the smallest row weight."""

_RESCALE_HALF_LIVES = 8
_SPAN_HALF_LIVES = 16  # For the checks on timestamps, an older row is out of scope.


class FadingState(TimedState):
    """Decaying every count at every row would be too slow.

    So the store has each weight as it will be at `interval_end`, the end of the timeline's current
    period, and is rescaled when the next period begins.
    """

    LENGTH_PARAMETER, SUM_METHOD = "half_life", "snapshot"
    store: DictPartitionStore

    def create_timeline(self) -> Timeline:
        limits = {**self.parameters}
        half_life, is_timed = limits.pop("half_life"), bool(limits.pop("on_time"))
        if not 1e-6 <= half_life <= 1e17:
            raise ValueError(
                "half_life must be a number of rows from 1e-6 to 1e17, or a timedelta, not "
                f"{format_value(half_life)}."
            )
        interval = max(1, int(_RESCALE_HALF_LIVES * half_life))
        span = int(_SPAN_HALF_LIVES * half_life)
        grid = FixedGrid(interval, is_timed=is_timed)
        return Timeline(grid, span=span, resolution=int(half_life), limits=limits)

    def reset_state(self) -> None:
        self.timeline, self.store = self.create_timeline(), DictPartitionStore(self.template)
        self.half_life = float(self.parameters["half_life"])
        self.interval_end, self.min_row_weight = self._get_interval_end(0), MAX_WEIGHT

    def format_arguments(self) -> list[str]:
        return [
            str(timedelta(microseconds=self.half_life)) if self.is_timed else f"{self.half_life:g}"
        ]

    def _get_decay(self, elapsed: int) -> float:
        return math.exp2(-elapsed / self.half_life)

    def _get_interval_end(self, now: int) -> int:
        return self.timeline.get_period_start(self.timeline.get_period(now) + 1) - 1

    def _get_min_weight(self, min_row_weight: float) -> float:
        """Return the stored weight that was at the cutoff when the interval began."""
        return CUTOFF * min_row_weight * self._get_decay(self.timeline.grid.length - 1)

    def _prepare_rescale(
        self, now: int, timestamp_type: str | None, min_row_weight: float
    ) -> tuple[DictPartitionStore, Commit]:
        """Return the store in the units of the interval of `now`, and the commit that sets it."""
        store, interval_end = self.store, self._get_interval_end(now)
        if interval_end != self.interval_end:
            # A first timestamp may lie before the epoch, but then the store is empty.
            decay = self._get_decay(abs(interval_end - self.interval_end))
            store = store.scale(decay, self._get_min_weight(min_row_weight))
        commit = prepare_attributes(
            self, store=store, interval_end=interval_end, min_row_weight=min_row_weight
        )
        return store, commit + self.timeline.prepare_clock(now, timestamp_type)

    def prepare_clock(self, now: int, timestamp_type: str | None) -> Commit:
        return self._prepare_rescale(now, timestamp_type, self.min_row_weight)[1]

    def add_timed_row(
        self, key: Key, time: int, truth: object, pred: object, weight: float
    ) -> None:
        if weight < self.min_row_weight:
            self.min_row_weight = weight
        if time > self.interval_end:
            apply_commit(self.prepare_clock(time, self.timeline.timestamp_type))
        elif time > self.timeline.now:
            self.timeline.now = time
        decay = math.exp2((time - self.interval_end) / self.half_life)
        weight *= decay
        if weight and (decay > CUTOFF or weight >= self._get_min_weight(self.min_row_weight)):
            self.store.add_validated_row(key, 0, truth, pred, weight)

    def prepare_keyed_batch(self, batch: KeyedBatch) -> Commit:
        keys, rows, times, timestamp_type = batch
        now = self.timeline.get_later_time(int(times.max()))
        weights = to_float_weights(rows.weights)
        min_row_weight = min(self.min_row_weight, float(np.min(weights)))
        store, commit = self._prepare_rescale(now, timestamp_type, min_row_weight)
        with np.errstate(under="ignore"):
            decayed = weights * np.exp2((times - self._get_interval_end(now)) / self.half_life)
        decayed[decayed < self._get_min_weight(min_row_weight)] = 0.0
        rows = Batch(rows.truth, rows.pred, decayed)
        selected = rows.find_weighted_rows()
        if (rows := rows[selected]).row_count:
            commit += store.prepare_batch(keys[selected], None, rows)
        return commit

    def prepare_store_merge(self, source: Self, store: AnyStore, now: int) -> Commit:
        min_row_weight = min(self.min_row_weight, source.min_row_weight)
        target, commit = self._prepare_rescale(now, source.timeline.timestamp_type, min_row_weight)
        added = cast(DictPartitionStore, store)
        if elapsed := self._get_interval_end(now) - source.interval_end:
            added = added.scale(self._get_decay(elapsed), self._get_min_weight(min_row_weight))
        return commit + target.prepare_merge(added)

    def subtract_keyed_row(
        self, key: Key, y_true: object, y_pred: object, w: float, t: object
    ) -> None:
        raise TypeError("A Fading cannot revert: its rows decay. Use a TimeWindow or History.")

    def _get_unit(self) -> float:
        """Return the factor from the stored weights to the current ones."""
        now = self.timeline.read_clock()
        return 1.0 if now is None else 1.0 / self._get_decay(self.interval_end - now)

    def get_unscaled_summary(self) -> SummaryState:
        return self.store.get_total()

    def get_summary(self) -> SummaryState:
        total = self.store.get_total().copy()
        total.scale_counts(self._get_unit(), 0.0)
        return total

    def aggregate_partitions(self) -> SummaryState:
        total = self.store.aggregate()
        total.scale_counts(self._get_unit(), 0.0)
        return total

    def sum_periods(self, queries: Sequence[Query]) -> AnyStore:
        if all(query.name in list_measures(self.summary_type) for query in queries):
            return self.store
        return self.store.scale(self._get_unit(), 0.0)

    def dump_state(self) -> StateDict:
        return {**super().dump_state(), "lightest": self.min_row_weight}

    def load_state(self, state: StateDict) -> None:
        self.min_row_weight = read_counts([state["lightest"]]).item()
        super().load_state(state)


class Fading[S: AnySummary](TimedScope, SingleSummaryScope[S], kind="fading"):
    """Halves each row's weight every `half_life`, in a copy of `template`.

    By default that is an `Accumulator`, whose settings it takes. `half_life` is a number of rows,
    or a timedelta, in which case updates need `t`, which `max_clock_skew` and `max_gap` limit as in
    `TimeWindow`.

    >>> fading = Fading(half_life=1)
    >>> fading.update_many([1, 1, 1], [0, 0, 1])
    >>> fading.total, round(fading.accuracy(), 3)
    (1.75, 0.571)
    """

    __slots__ = ()

    state_type = FadingState
    _state: FadingState

    @overload
    def __init__(
        self: Fading[Accumulator],
        half_life: float | Duration,
        *,
        template: None = None,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
        **settings: Unpack[SettingsKeywords],
    ) -> None: ...
    @overload
    def __init__(
        self,
        half_life: float | Duration,
        *,
        template: S,
        max_clock_skew: Duration | None = ...,
        max_gap: Duration | None = ...,
    ) -> None: ...
    def __init__(
        self,
        half_life: float | Duration,
        *,
        template: S | None = None,
        max_clock_skew: Duration | None = MAX_CLOCK_SKEW,
        max_gap: Duration | None = MAX_GAP,
        **settings: object,
    ) -> None:
        is_timed = isinstance(half_life, timedelta | np.timedelta64)
        length = float((read_duration if is_timed else read_real)(half_life, "half_life"))
        state = self._read_template(template, settings)
        limits = read_limits(max_clock_skew, max_gap, is_timed)
        self._create_state(state, half_life=length, on_time=is_timed, **limits)
