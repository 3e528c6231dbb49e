"""`last` and `resample` for the segments of a `Grouped` of `History`.

Time-based segments are one `PeriodicState`. Count-based ones have one for each key.
"""

from typing import cast

from streamprec.counts.commit import apply_commit
from streamprec.inputs.keys import Key
from streamprec.scopes.all_time_state import AllTimeState, get_histories_by_key
from streamprec.scopes.grouped_state import Segments
from streamprec.scopes.partition_store import AnyStore, KeyMapping
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.summaries.base import BaseAccumulator


def sum_last_periods(
    segments: Segments, span: object, owner_type: type[BaseAccumulator]
) -> Segments:
    result = AllTimeState(owner_type, segments.summary_template.create_empty(), {"is_slice": True})
    result.template.validate_merge(segments.summary_template)  # Copies the type of the labels.
    store: AnyStore = result.store
    if isinstance(segments, PeriodicState):
        histories: dict[Key, PeriodicState] = {None: segments}
    else:
        cast(PeriodicState, segments.template).find_last_periods(span)  # Validates `span`.
        histories = get_histories_by_key(segments)
    for key, history in histories.items():
        selected: AnyStore = history.store.select_periods(history.find_last_periods(span))
        map_key: KeyMapping = (lambda key: key) if history.is_timed else {None: key}.get
        apply_commit(store.prepare_merge(selected.regroup(map_key, lambda period: period * 0)))
    return result


def resample_segments(segments: Segments, period: object, tz: object) -> Segments:
    if isinstance(segments, PeriodicState):
        return segments.resample(period, tz)
    template = cast(PeriodicState, segments.template).resample(period, tz)
    result = AllTimeState(segments.owner_type, template, {})
    histories = get_histories_by_key(segments)
    parts = [history.resample(period, tz).dump_state() for history in histories.values()]
    result.store.load_state({"keys": list(histories), "periods": [0] * len(parts), "parts": parts})
    return result
