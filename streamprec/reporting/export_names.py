"""Distinct names for keys, periods, models and classes, in the form that a logger accepts."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from zlib import crc32

# MLflow has the strictest rules of the usual loggers: these characters, this length, and a name
# that is a normalized relative path.
MAX_NAME_LENGTH = 250
_INVALID_CHARACTER = re.compile(r"[^\w.\- :/]")
_INVALID_PATH = re.compile(r"^\.\.|(?:^|/)\.{0,2}(?:/|$)")
_CHECKSUM_LENGTH = len("-00000000")


def format_path(values: tuple[object, ...], max_length: int) -> str:
    """Join `values` with slashes, as a valid name of at most `max_length` characters."""
    path = "/".join(map(_format_value, values))
    if len(path) <= max_length:
        return path
    return _append_checksum(path[: max(max_length - _CHECKSUM_LENGTH, 0)], values)


def disambiguate_names[Identity](names: Mapping[Identity, str]) -> dict[Identity, str]:
    """Append a checksum of its key to each name that several keys have.

    All of them are renamed, so that an existing series never switches to another key.
    """
    name_counts, unique_names = Counter(names.values()), dict(names)
    used_names = set(name_counts)
    for identity, name in names.items():
        if name_counts[name] > 1:
            while name in used_names:  # Two keys may also have the same repr.
                name = _append_checksum(name, identity)
            used_names.add(name)
            unique_names[identity] = name
    return unique_names


def _format_value(value: object) -> str:
    if type(value) is tuple and value:
        return "/".join(map(_format_value, value))
    if isinstance(value, datetime) and value.tzinfo is not None:
        return f"{value.astimezone(UTC).replace(tzinfo=None)}Z"
    text = str(value)
    valid_text = _INVALID_CHARACTER.sub("_", text)
    if _INVALID_PATH.search(text):
        valid_text = re.sub("[./]", "_", valid_text)
    # The checksum distinguishes "<18" from ">18", even if only one has been seen.
    return text if text and valid_text == text else _append_checksum(valid_text or "_", text)


def _append_checksum(name: str, identity: object) -> str:
    return f"{name}-{crc32(ascii(identity).encode()):08x}"
