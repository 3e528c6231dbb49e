"""Migrate states of format version 2 to the current version."""

from streamprec.inputs.saved_arrays import read_counts, read_integers
from streamprec.serialization.json_format import StateDict

_PENDING_COLUMNS = ("keys", "times", "truths", "predictions", "weights")


def upgrade_state(kind: str, state: StateDict) -> StateDict:
    state = dict(state)
    for name in ("template", "total"):  # Of a scope, and of a ledger.
        if isinstance(state.get(name), dict):
            state[name] = {**state[name], "state": upgrade_state(**state[name])}
    if kind == "class_curves" and state["settings"].get("logits"):
        state["settings"] = {**state["settings"], "_raw_logits": True}  # It applied no softmax.
    if kind in ("time_window", "history", "fading"):
        state |= _resolve_pending_rows(kind, state)
    has_dict_store = kind != "fading" and "periods" in state.get("parts", ())
    if has_dict_store and state["template"]["kind"] == "accumulator":
        state["parts"] = _convert_to_columns(state["parts"])  # The template was a subclass.
    return state


def _convert_to_columns(store: StateDict) -> StateDict:
    """Convert a list of `Accumulator` states to the layout of the columnar store."""
    key_indices: dict[object, int] = {}
    label_indices: dict[object, int] = {}
    cells: list[tuple[object, ...]] = []
    for key, period, partition in zip(store["keys"], store["periods"], store["parts"], strict=True):
        key_index, counts = key_indices.setdefault(key, len(key_indices)), partition["counts"]
        cells.append((key_index, period, 0, counts["skipped"], counts["abstained"], 0))
        for label, *row in zip(counts["labels"], counts["tp"], counts["fp"], counts["fn"]):
            label_index = label_indices.setdefault(label, len(label_indices) + 1)
            cells.append((key_index, period, label_index, *row))
    names = ("key", "period", "label", "tp", "fp", "fn")
    columns = {name: [cell[i] for cell in cells] for i, name in enumerate(names)}
    return {"keys": list(key_indices), "labels": list(label_indices), **columns}


def _resolve_pending_rows(kind: str, state: StateDict) -> StateDict:
    """Split the rows after a gap into those that version 2's queries counted, and late ones."""
    columns = {**state["waiting"]}
    columns["times"] = read_integers(columns["times"]).tolist()
    columns["weights"] = read_counts(columns["weights"]).tolist()
    rows = list(zip(*map(columns.__getitem__, _PENDING_COLUMNS), strict=True))
    if not rows:
        return {}
    span = _get_span(kind, state["parameters"])
    outliers = _find_outliers(columns["times"], state["clock"]["now"], span)
    return {
        "late": state["late"] + sum(columns["weights"][index] for index in sorted(outliers)),
        "uncounted_rows": [row for index, row in enumerate(rows) if index not in outliers],
    }


def _get_span(kind: str, parameters: StateDict) -> int:
    if kind == "fading":
        return int(16 * parameters["half_life"])
    if kind == "time_window":
        return int(parameters["period_us"])
    return int(parameters["kept"] * parameters["length"])


def _find_outliers(timestamps: list[int], clock: int | None, span: int) -> set[int]:
    """Version 2 reverted a gap >= `span` if 10 of the next 20 rows were nearer its start."""
    outliers: set[int] = set()
    for index, timestamp in enumerate(timestamps):
        if index in outliers or (clock is not None and timestamp <= clock):
            continue
        if clock is None or timestamp - clock >= span:
            midpoint = timestamp - span if clock is None else (clock + timestamp) // 2
            following = enumerate(timestamps[index + 1 : index + 21], index + 1)
            earlier = [other for other, time in following if time <= midpoint]
            if len(earlier) >= 10:
                outliers.update(set(range(index, earlier[9])).difference(earlier))
                continue
        clock = timestamp
    return outliers
