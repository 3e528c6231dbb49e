"""Encode a state as versioned JSON with a checksum, and decode it."""

import json
import math
import zlib
from datetime import date, datetime
from typing import Any

import numpy as np

from streamprec.inputs.arrays import Array
from streamprec.inputs.labels import format_value, sort_labels
from streamprec.serialization.version1 import restore_floats

FORMAT = "streamprec"
VERSION = 3

type StateDict = dict[str, Any]
"""Dicts, lists, numbers and arrays of numbers.

Labels are stored in `_LABEL_FIELDS`. Lists of keys and of rows are stored in `_ROW_FIELDS`, and
may also contain tuples, frozensets and dates.
"""

_LABEL_FIELDS = frozenset({"labels", "classes", "positive", "ignore", "over"})
_ROW_FIELDS = frozenset({"keys", "truths", "predictions"})
_SCALAR_TYPES = (int, float, str, type(None))  # With their subclasses, such as bool and StrEnum.
_NATIVE_TYPES = frozenset({int, bool, str, type(None)})


def write_json(kind: str, state: StateDict) -> str:
    text = _dump_canonical(_encode_value(state, ""))
    header = {"format": FORMAT, "version": VERSION, "kind": kind, "crc32": _compute_checksum(text)}
    return f'{json.dumps(header)[:-1]}, "state": {text}}}'


def parse_json(text: str | bytes) -> StateDict:
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The text is truncated, corrupt or not JSON ({error}).") from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError("The text is not a streamprec state, as written by save() or to_json().")
    check_version(saved.get("version"))
    return saved


def verify_state(saved: StateDict) -> StateDict:
    state = saved["state"]
    if saved["crc32"] != _compute_checksum(_dump_canonical(state)):
        # Another program may have written 1 for 1.0, or the reverse.
        restored = restore_floats(state) if saved["version"] == 1 else _encode_value(state, "")
        if saved["crc32"] != _compute_checksum(_dump_canonical(restored)):
            raise ValueError("The crc32 checksum does not match the state.")
    decoded: StateDict = _decode_value(state, "")
    return decoded


def check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"The state is damaged: its format version is {format_value(version)}.")
    if version > VERSION:
        raise ValueError(
            f"The state has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade streamprec."
        )


def is_saved_state(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` was written by `save`."""
    return prefix.startswith(f'{{"format": "{FORMAT}", "version"'.encode())


def _encode_value(value: object, name: str) -> object:
    """Convert the field `name` to JSON data. Floats with integer values become `int`."""
    if isinstance(value, dict):
        return {key: _encode_value(item, key) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, list) and set(map(type, value)) <= _NATIVE_TYPES:
        return value
    if isinstance(value, list) or (isinstance(value, tuple) and name not in _LABEL_FIELDS):
        return [_encode_value(item, name) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            return {"float": str(value)}
        return int(value) if value.is_integer() and abs(value) <= 2**53 else value
    if isinstance(value, _SCALAR_TYPES):
        return value
    if name in _ROW_FIELDS and isinstance(value, date):
        return {"date": value.isoformat()}
    if name in _ROW_FIELDS and isinstance(value, frozenset):
        return {"set": _encode_value(sort_labels(value), name)}
    raise TypeError(
        f"Cannot save {format_value(value)} as JSON, which supports bool, int, float and str "
        "labels. Convert them, or use pickle."
    )


def _encode_array(array: Array) -> object:
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            return _encode_value(array.tolist(), "")
        is_integer = (array == np.floor(array)) & (np.abs(array) <= 2**53)
        if is_integer.all():
            return array.astype(np.int64).tolist()
        integers = array[is_integer].astype(np.int64)
        array = array.astype(object)
        array[is_integer] = integers
    return array.tolist()


def _decode_value(value: object, name: str) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"float"}:
            return float(value["float"])
        if name in _ROW_FIELDS and "set" in value:
            return frozenset(_decode_value(value["set"], name))
        if name in _ROW_FIELDS:
            return (datetime if "T" in value["date"] else date).fromisoformat(value["date"])
        return {key: _decode_value(item, key) for key, item in value.items()}
    if not isinstance(value, list) or {list, dict}.isdisjoint(map(type, value)):
        return value
    items = [_decode_value(item, name) for item in value]
    if name in _ROW_FIELDS:
        return [tuple(item) if type(item) is list else item for item in items]
    return items


def _dump_canonical(data: object) -> str:
    return json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode())
