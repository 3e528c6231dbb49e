"""Migrate states of format version 1 to the current version."""

from functools import cache
from typing import Any

import numpy as np

from streamprec.inputs.arrays import Floats
from streamprec.inputs.labels import get_label_type
from streamprec.inputs.saved_arrays import read_counts, read_indices

type StateDict = dict[str, Any]

_FLOAT_FIELDS = frozenset({"abstained", "skipped", "slack", "late", "lightest", "half_life"})
_NON_NUMERIC_FIELDS = frozenset({"labels", "classes", "positive", "ignore", "over", "keys", "runs"})
_NO_COUNTS = {"labels": [], "tp": [], "fp": [], "fn": [], "abstained": 0, "skipped": 0}


def upgrade_state(kind: str, state: StateDict) -> StateDict:
    if kind not in _UPGRADES:
        return state
    labels = state.get("labels") or state.get("counts", {}).get("labels") or []
    has_mixed_types = len({get_label_type(label) for label in labels}) > 1
    if has_mixed_types and state["settings"]["classes"] is None:
        state = {**state, "settings": {**state["settings"], "_mixed": True}}
    return _UPGRADES[kind](state)


def restore_floats(value: Any, name: str = "") -> object:
    """Restore the number types of version 1, after a tool such as jq has turned 1.0 into 1."""
    if isinstance(value, dict):
        return {key: restore_floats(item, key) for key, item in value.items()}
    if isinstance(value, list) and name not in _NON_NUMERIC_FIELDS:
        is_integer = all(type(n) is int and n <= 2**53 for n in value) and name != "peaks"
        return value if is_integer else list(map(float, value))
    return float(value) if name in _FLOAT_FIELDS else value


@cache
def get_thresholds(logits: bool) -> Floats:
    """Return the lower edges of a curve's bins: uniform in the logit to ±30, then geometric."""
    core = np.arange(-30 * 128, 30 * 128 + 1) / 128
    tail = 30 * 2.0 ** (np.arange(1, 2049) / 256)
    values = np.concatenate(([-np.inf], -tail[::-1], core, tail))
    if logits:
        return values
    with np.errstate(over="ignore", under="ignore"):
        tail_probability = np.exp(-np.abs(values))
        tail_probability /= 1.0 + tail_probability
    return np.unique(np.where(values < 0.0, tail_probability, 1.0 - tail_probability))


def _upgrade_class_counts(state: StateDict) -> StateDict:
    settings, undo = dict(state["settings"]), state.get("undo")
    if "rows" in state:
        del settings["positive"]
    if not state["counts"]["labels"] and settings["over"] == "truth" and "rows" not in state:
        settings["over"] = None  # An empty summary with default settings merges with any other.
    if undo is not None:
        undo = {**undo, "keys": list(zip(undo["rows"], undo["labels"], strict=True))}
    return {**state, "settings": settings, "is_slice": False, "undo": undo}


def _upgrade_curve(state: StateDict) -> StateDict:
    grid = get_thresholds(state["settings"]["logits"])
    scores = grid[read_indices(state["bins"], len(state["bins"]), len(grid))]
    points = {"scores": scores, "shifts": [0] * len(scores), "labels": [], "is_version_1": True}
    return {**state, **points, "is_slice": False}


def _build_scope(state: StateDict, **contents: object) -> StateDict:
    empty = {"settings": state["settings"], "is_slice": True, "counts": _NO_COUNTS, "undo": None}
    template = {"kind": "accumulator", "state": empty}
    return {"parameters": state.get("parameters", {}), "template": template, **contents}


def _build_timed_scope(state: StateDict, partitions: StateDict, **contents: object) -> StateDict:
    late = state.get("late", 0)
    return _build_scope(state, clock=state["clock"], late=late, parts=partitions, **contents)


def _upgrade_window(state: StateDict) -> StateDict:
    ignored_label = min(state["settings"]["ignore"], key=repr, default=None)
    true_labels, pred_labels = [ignored_label, *state["labels"]], [None, *state["labels"]]
    row_count, label_count = len(state["truth"]), len(true_labels)
    truths = [true_labels[i] for i in read_indices(state["truth"], row_count, label_count)]
    predictions = [pred_labels[i] for i in read_indices(state["pred"], row_count, label_count)]
    return _build_scope(state, truths=truths, predictions=predictions, weights=state["weights"])


def _upgrade_time_window(state: StateDict) -> StateDict:
    """`cells` has flat indices into an array with the axes (tp/fp/fn, ring bucket, label)."""
    period, bucket_count = state["parameters"]["period_us"], state["parameters"]["buckets"]
    labels, counts = state["counts"]["labels"], read_counts(state["counts"]["counts"])
    shape = (3, bucket_count, len(labels) + 1)
    cells = read_indices(state["counts"]["cells"], len(counts), 3 * bucket_count * shape[2])
    row, bucket, label = np.unravel_index(cells, shape)
    newest = state["clock"]["now"] * bucket_count // period
    columns = {name: counts * (row == i) for i, name in enumerate(("tp", "fp", "fn"))}
    periods = newest - (newest - bucket) % bucket_count
    columns |= {"key": np.zeros_like(label), "period": periods, "label": label}
    return _build_timed_scope(state, {"keys": [None], "labels": labels, **columns})


def _upgrade_fading(state: StateDict) -> StateDict:
    partition = {"counts": state["counts"], "undo": None}
    partitions = {"keys": [None], "periods": [0], "parts": [partition]}
    return _build_timed_scope(state, partitions, lightest=state["lightest"])


def _upgrade_grouped(state: StateDict) -> StateDict:
    cells = state["cells"]
    columns = {**cells, "key": cells["segment"], "period": [0] * len(cells["segment"])}
    partitions = {"keys": state["keys"], "labels": state["labels"], **columns}
    all_time = _build_scope(state, parts=partitions)
    return {"parameters": {}, "template": {"kind": "all_time", "state": all_time}}


def _upgrade_ledger(state: StateDict) -> StateDict:
    total = state["total"]
    return {**state, "total": total and {**total, "state": upgrade_state(**total)}}


_UPGRADES = {
    "accumulator": _upgrade_class_counts,
    "confusion": _upgrade_class_counts,
    "multilabel": _upgrade_class_counts,
    "curve": _upgrade_curve,
    "window": _upgrade_window,
    "time_window": _upgrade_time_window,
    "fading": _upgrade_fading,
    "grouped": _upgrade_grouped,
    "ledger": _upgrade_ledger,
}
