"""A stateful alarm that emits one event when a ratio drops, and one when it recovers."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache, partial
from operator import attrgetter, index
from typing import IO, Any, ClassVar, Literal, NamedTuple, cast

from streamprec.counts.commit import Commit, prepare_attributes
from streamprec.inputs.arrays import Array, read_real
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.labels import Label, canonicalize, format_value, sort_labels
from streamprec.inputs.saved_arrays import read_counts, read_integers
from streamprec.inputs.times import Duration, to_timestamp
from streamprec.inputs.timestamp_checks import read_limit
from streamprec.metrics.cusum import Cusum, RatioName, check_ratio_name
from streamprec.metrics.signatures import Average
from streamprec.reporting.log import log_warning
from streamprec.reporting.query import Query
from streamprec.scopes.alarm_queries import Ratio, create_ratio_query, read_ratios
from streamprec.scopes.all_time_state import get_histories_by_key
from streamprec.scopes.closed_periods import (
    check_periods_close,
    find_first_open_period,
    limit_future_clock,
    read_present,
)
from streamprec.scopes.grouped import Grouped, get_scope_state
from streamprec.scopes.grouped_state import GroupedState
from streamprec.scopes.history import History
from streamprec.scopes.missed_rows import Samples, log_missed_rows, update_samples
from streamprec.scopes.partition_store import MIN_PERIOD
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.state import LIMIT_PARAMETERS
from streamprec.serialization.files import Path, write_text
from streamprec.serialization.json_format import VERSION, StateDict, write_json
from streamprec.serialization.loading import KINDS, upgrade_state
from streamprec.summaries.base import get_state
from streamprec.summaries.locking import IDLE, create_lock, lock_for_read, lock_for_write, lock_pair

type AnyHistory = History[Any] | Grouped[History[Any]]


class AlarmEvent(NamedTuple):
    """A change of status, detected at the end of the period that starts at `period`."""

    key: Key
    period: Any
    status: Literal["firing", "resolved"]


class _KeyState(NamedTuple):
    statistic: float = 0.0
    is_firing: bool = False


_INITIAL_STATE = _KeyState()


class Alarm:
    """Runs a CUSUM test per key for a fall of a ratio from `baseline` to `baseline - drop`.

    `baseline` is a number, or a mapping from each key to its own. A period is consumed once, when
    the history's clock is `label_delay` past its end; a count-based history takes no `label_delay`.
    At its baseline, a key fires on average at most once per `rows_per_false_alarm` trials.

    >>> history, alarm = History(200), Alarm("accuracy", baseline=0.9, drop=0.1)
    >>> history.update_many([1] * 600, [1] * 200 + [0, 1] * 200)
    >>> alarm.check_history(history)
    [AlarmEvent(key=None, period=200, status='firing')]
    >>> alarm.check_history(history), alarm.firing_keys
    ([], [None])
    """

    __slots__ = (
        "__weakref__",
        "_baselines",
        "_cursors",
        "_is_clock_logged",
        "_is_positive_checked",
        "_key_states",
        "_lock",
        "_parameters",
        "_samples",
        "_schema",
        "_status",
    )

    kind: ClassVar[str] = "alarm"

    def __init__(
        self,
        measure: RatioName,
        average: Average = "auto",
        *,
        baseline: float | Mapping[Key, float],
        drop: float,
        label_delay: Duration | None = None,
        rows_per_false_alarm: float = 1e7,
        positive: Label = None,
        k: int | None = None,
    ) -> None:
        check_ratio_name(measure)
        self._lock, self._status = create_lock(), IDLE
        is_per_key = isinstance(baseline, Mapping)
        self._parameters: StateDict = {
            "measure": measure,
            "average": average,
            "baseline": None if is_per_key else read_real(baseline, "baseline"),
            "drop": read_real(drop, "drop"),
            "label_delay_us": read_limit(label_delay, "label_delay"),
            "rows_per_false_alarm": read_real(rows_per_false_alarm, "rows_per_false_alarm"),
            "positive": canonicalize(positive),
            "k": None if k is None else index(k),
        }
        self._baselines: dict[Key, float] = {}
        self._key_states: dict[Key, _KeyState] = {}  # It omits keys in the initial state.
        self._cursors: dict[Key, int] = {}  # The next period to consume, for each clock.
        self._samples: Samples = {}
        self._schema: StateDict | None = None
        self._is_clock_logged = self._is_positive_checked = False  # To log each warning once.
        if not isinstance(baseline, Mapping):
            self._create_cusum(baseline)  # Validates the arguments.
        elif not baseline:
            raise ValueError("baseline is an empty mapping. Pass a number, or one for each key.")
        else:
            for key, value in baseline.items():
                self.set_baseline(key, value)

    def check_history(self, history: AnyHistory, *, resync: bool = False) -> list[AlarmEvent]:
        """Consume the periods that closed since the last check, and return their events in order.

        If it raises, the alarm is unchanged. `resync=True` accepts a history whose unchecked
        periods have expired, or that is behind the alarm, and continues from its nearest period.
        It also skips a key's period that has fractional counts. The logger "streamprec" warns of
        rows that arrive in consumed periods, of a future clock, and of an unseen `positive`.

        >>> history = Grouped(template=History(100))
        >>> history.update_many(["eu", "us"] * 100, [1] * 200, [1, 0] * 100)
        >>> Alarm("accuracy", baseline=0.9, drop=0.1).check_history(history)
        [AlarmEvent(key='us', period=0, status='firing')]
        """
        scope = get_scope_state(history) if isinstance(history, History | Grouped) else None
        if not (isinstance(scope, PeriodicState) and scope.has_periods):
            raise TypeError(
                f"history must be a History, or a Grouped of them, not {format_value(history)}."
            )
        events: list[AlarmEvent] = []
        lock_pair(self, history, partial(self._commit_check, history, resync, events))
        return events

    @lock_for_write
    def _commit_check(self, history: AnyHistory, resync: bool, events: list[AlarmEvent]) -> Commit:
        scope = cast(PeriodicState, get_scope_state(history))
        check_periods_close(scope, self._parameters["label_delay_us"])
        query = self._create_query(scope, self._parameters["measure"])
        schema = _build_schema(history, scope)
        self._check_schema(schema)
        if scope.is_timed and scope.is_empty():  # Its timestamp type is not known yet.
            return prepare_attributes(self, _schema=self._schema or schema)

        cursors, samples, ratios = self._cursors.copy(), self._samples, list[Ratio]()
        clocks = _get_clocks(history, scope)
        for clock_key, state in clocks.items():
            periods, is_future = self._find_new_periods(clock_key, state, resync)
            new_ratios = list(read_ratios(state, periods, query))
            ratios += (_set_event_key(ratio, history, clock_key) for ratio in new_ratios)
            # If the only row so far has a wrong timestamp, a cursor would skip every later row.
            timeline = state.timeline
            is_trusted = not is_future or timeline.has_expired(timeline.earliest_period)
            if new_ratios or clock_key in cursors or (timeline.kept and is_trusted):
                cursors[clock_key] = periods.stop
            if state.is_timed:
                if resync or log_missed_rows(state, query, samples, periods):
                    samples = {}
                samples = update_samples(samples, new_ratios, periods.stop)

        failed = next((ratio for ratio in ratios if ratio.error), None)
        if failed and not resync:
            raise ValueError(
                f"Cannot check {_format_period(scope, failed.period, failed.key)}. {failed.error} "
                "Revert the rows that cause it, or call check_history(history, resync=True) once "
                "to skip it."
            )
        key_states = self._run_cusums(scope, ratios, events)
        if ratios and not self._is_positive_checked:
            self._is_positive_checked = True
            if all(ratio.successes == ratio.trials for ratio in ratios):  # As for an absent class.
                self._log_unseen_positive(scope, list(clocks.values()))
        return prepare_attributes(
            self, _schema=schema, _cursors=cursors, _samples=samples, _key_states=key_states
        )

    def _run_cusums(
        self, scope: PeriodicState, ratios: list[Ratio], events: list[AlarmEvent]
    ) -> dict[Key, _KeyState]:
        """Return each key's state after `ratios`, and append its changes of status to `events`."""
        key_states, get_cusum = self._key_states.copy(), cache(self._create_cusum)
        for period, key, _, successes, trials, _ in sorted(ratios, key=attrgetter("period")):
            statistic, is_firing = key_states.pop(key, _INITIAL_STATE)
            cusum = get_cusum(self._get_baseline(key))
            statistic, is_exceeded = cusum.add_period(statistic, successes, trials, is_firing)
            if is_exceeded:
                is_firing, start = not is_firing, scope.timeline.get_period_key(period)
                events.append(AlarmEvent(key, start, "firing" if is_firing else "resolved"))
            if statistic or is_firing:
                key_states[key] = _KeyState(statistic, is_firing)
        return key_states

    def _create_query(self, scope: PeriodicState, measure: str) -> Query:
        parameters = self._parameters
        keywords = {n: parameters[n] for n in ("positive", "k") if parameters[n] is not None}
        return create_ratio_query(scope.summary_template, measure, parameters["average"], keywords)

    def _check_schema(self, schema: StateDict) -> None:
        expected = self._schema or schema
        for name in schema | expected:
            values = schema.get(name), expected.get(name)
            # An empty history has no timestamp type.
            if values[0] != values[1] and not (name == "timestamp_type" and None in values):
                raise ValueError(
                    f"This history has {name}={format_value(values[0])}, but the alarm has "
                    f"checked one with {name}={format_value(values[1])}. Use a separate "
                    "Alarm for each history."
                )

    def _find_new_periods(
        self, clock_key: Key, state: PeriodicState, resync: bool
    ) -> tuple[range, bool]:
        """Return the periods to consume, and whether the clock is ahead of the wall clock."""
        timeline, cursor = state.timeline, self._cursors.get(clock_key)
        clock, delay = timeline.read_clock() or 0, self._parameters["label_delay_us"] or 0
        stop = find_first_open_period(timeline, clock, delay)
        if not resync:
            self._check_cursor(clock_key, state, stop)
        start, present = MIN_PERIOD if cursor is None else min(cursor, stop), read_present(timeline)
        if present is None or clock <= present:
            return range(start, stop), False
        limited_clock = limit_future_clock(state, present, cursor)
        if clock > max(limited_clock, present + (timeline.max_clock_skew or 0)):
            self._log_future_clock(to_timestamp(clock, cast(str, timeline.timestamp_type)))
        stop = find_first_open_period(timeline, limited_clock, delay)
        return range(start, max(start, stop)), True

    def _check_cursor(self, clock_key: Key, state: PeriodicState, stop: int) -> None:
        timeline, cursor = state.timeline, self._cursors.get(clock_key)
        if cursor is not None and cursor > stop:
            raise ValueError(
                f"The history is behind the alarm: its first open period is "
                f"{timeline.get_period_key(stop)}, but the alarm's cursor is at "
                f"{_format_period(state, cursor, clock_key)}. Restore both from one checkpoint, "
                "or replay the missing rows first. If they are lost, call "
                "check_history(history, resync=True) once."
            )
        if cursor is None:  # No earlier check has consumed a period of this clock.
            cursor = timeline.earliest_period if timeline.is_timed else 0
        if self._schema and timeline.has_expired(cursor):  # The first check may start anywhere.
            raise ValueError(
                f"Cannot check {_format_period(state, cursor, clock_key)}: it has expired. Call "
                "check_history(history, resync=True) once to skip the expired periods. Then check "
                "more often, or increase keep."
            )

    def _log_future_clock(self, clock: object) -> None:
        if not self._is_clock_logged:
            self._is_clock_logged = True
            log_warning(
                "The history's clock, %s, is ahead of the wall clock, so the alarm closes no "
                "period after the present. A naive t is in this machine's time zone. For a "
                "simulation, build the History with max_clock_skew=None.",
                clock,
            )

    def _log_unseen_positive(self, scope: PeriodicState, states: list[PeriodicState]) -> None:
        """Warn if the positive class has no rows. It may be rare, so that is no error."""
        positive = self._parameters["positive"]
        if positive is None and self._parameters["measure"] != "accuracy":
            positive = scope.settings.positive
        if positive is None or scope.settings.classes is not None:
            return
        query, periods = self._create_query(scope, "recall"), range(MIN_PERIOD, -MIN_PERIOD)
        if not any(r.trials for state in states for r in read_ratios(state, periods, query)):
            log_warning(
                "No row of the history has the true label positive=%s, so the alarm may never "
                "fire. Check its spelling; or if the class is yet to come, declare classes=.",
                format_value(positive),
            )

    def _get_baseline(self, key: Key) -> float:
        baseline: float | None = self._baselines.get(key, self._parameters["baseline"])
        if baseline is None:
            raise ValueError(
                f"The key {format_value(key)} has no baseline. Call "
                f"set_baseline({format_value(key)}, ...), and check again."
            )
        return baseline

    def _create_cusum(self, baseline: float) -> Cusum:
        return Cusum(baseline, self._parameters["drop"], self._parameters["rows_per_false_alarm"])

    @property
    @lock_for_read
    def firing_keys(self) -> list[Key]:
        """The keys that are firing, sorted. An idle key keeps its status."""
        return sort_labels(key for key, state in self._key_states.items() if state.is_firing)

    def set_baseline(self, key: Key, baseline: float) -> None:
        """Add or replace one key's baseline, for the periods that are yet to be consumed.

        >>> alarm = Alarm("accuracy", baseline={"app": 0.8}, drop=0.05)
        >>> alarm.set_baseline("web", 0.9)
        """
        self._create_cusum(baseline)  # Validates it.
        self._commit_baseline(read_key(key), read_real(baseline, "baseline"))

    @lock_for_write
    def _commit_baseline(self, key: Key, baseline: float) -> Commit:
        return [(self._baselines.update, {key: baseline})]

    def reset_key(self, key: Key) -> None:
        """Clear one key's statistic and firing status, with no event: for a retired segment.

        >>> history, alarm = History(100), Alarm("accuracy", baseline=0.9, drop=0.1)
        >>> history.update_many([1] * 100, [0] * 100)
        >>> alarm.reset_key(alarm.check_history(history)[0].key)
        >>> alarm.firing_keys
        []
        """
        self._commit_reset(read_key(key))

    @lock_for_write
    def _commit_reset(self, key: Key) -> Commit:
        return [(self._key_states.pop, key, None)]

    def to_json(self) -> str:
        """Return the whole state as JSON text, which `from_json` reads.

        >>> alarm = Alarm("accuracy", baseline=0.9, drop=0.1)
        >>> from_json(alarm.to_json()) == alarm
        True
        """
        return write_json(self.kind, self.__getstate__()[1])

    def save(self, path: Path | IO[Any]) -> None:
        """Write the state to an open file, or atomically to a path.

        >>> Alarm("accuracy", baseline=0.9, drop=0.1).save("alarm.json")
        >>> load("alarm.json").firing_keys
        []
        """
        write_text(path, self.to_json())

    @lock_for_read
    def __getstate__(self) -> tuple[int, StateDict]:
        statistics = {key: state.statistic for key, state in self._key_states.items()}
        return VERSION, {
            "parameters": dict(self._parameters),
            "baselines": _dump_mapping(self._baselines),
            "schema": self._schema and dict(self._schema),
            "cursors": _dump_mapping(self._cursors),
            "samples": _dump_mapping(cast(Mapping[Key, float], self._samples)),
            "statistics": _dump_mapping(statistics),
            "firing": {"keys": self.firing_keys},
        }

    def __setstate__(self, pickled: tuple[int, StateDict]) -> None:
        saved = upgrade_state(self.kind, *pickled)
        parameters = dict(saved["parameters"])
        delay_us, baseline = parameters.pop("label_delay_us"), parameters.pop("baseline")
        baselines = _load_mapping(saved["baselines"], read_counts)
        Alarm.__init__(
            self,
            baseline=baselines if baseline is None else baseline,
            label_delay=None if delay_us is None else timedelta(microseconds=delay_us),
            **parameters,
        )
        for key, value in baselines.items():
            self.set_baseline(key, value)
        self._schema = None if saved["schema"] is None else dict(saved["schema"])
        self._cursors = _load_mapping(saved["cursors"], read_integers)
        samples = _load_mapping(saved["samples"], read_counts)
        self._samples = dict(zip(read_integers(list(samples)).tolist(), samples.values()))
        firing_keys = set(map(read_key, saved["firing"]["keys"]))
        for key, statistic in _load_mapping(saved["statistics"], read_counts).items():
            self._key_states[key] = _KeyState(statistic, key in firing_keys)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Alarm):
            return NotImplemented
        return self.__getstate__() == other.__getstate__()

    def __repr__(self) -> str:
        return f"<Alarm({self._parameters['measure']}): firing {format_value(self.firing_keys)}>"


KINDS[Alarm.kind] = Alarm


def _build_schema(history: AnyHistory, scope: PeriodicState) -> StateDict:
    """Return what gives a history's keys, periods and ratios their meaning. `keep` does not."""
    periods = {
        name: value
        for name, value in scope.parameters.items()
        if name not in ("kept", *LIMIT_PARAMETERS)
    }
    by = get_state(history).key_names
    return {
        "kind": history.kind,
        **periods,
        "timestamp_type": scope.timeline.timestamp_type,
        "by": list(by) if isinstance(by, tuple) else by,
        "template": scope.summary_type.kind,
        "positive": scope.settings.positive,
    }


def _get_clocks(history: AnyHistory, scope: PeriodicState) -> dict[Key, PeriodicState]:
    """Return the states that have a clock: one per key in a count-based `Grouped`, else one."""
    state = get_state(history)
    if isinstance(state, GroupedState) and not scope.is_timed:
        return get_histories_by_key(state.segments)
    return {None: scope}


def _set_event_key(ratio: Ratio, history: AnyHistory, clock_key: Key) -> Ratio:
    key = ratio.key if clock_key is None else clock_key
    if ratio.model is not None:
        key = (key, ratio.model) if isinstance(history, Grouped) else ratio.model
    return ratio if key is ratio.key else ratio._replace(key=key)


def _format_period(state: PeriodicState, period: int, key: Key) -> str:
    text = f"the period {state.timeline.get_period_key(period)}"
    return text if key is None else f"{text} of the key {format_value(key)}"


def _dump_mapping(mapping: Mapping[Key, float]) -> StateDict:
    keys = sort_labels(mapping)
    return {"keys": keys, "values": [mapping[key] for key in keys]}


def _load_mapping(saved: StateDict, read_values: Callable[[Any], Array]) -> dict[Key, Any]:
    values = read_values(saved["values"]).tolist()
    return dict(zip(map(read_key, saved["keys"]), values, strict=True))
