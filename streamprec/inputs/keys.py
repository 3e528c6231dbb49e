"""What the key of a segment is, singly and in batches."""

from collections.abc import Callable, Collection, Iterable
from types import NoneType
from typing import Any, Protocol

from streamprec.inputs.columns import Column, factorize
from streamprec.inputs.labels import canonicalize, format_value

type Key = Any
"""Any hashable, canonicalized as a label is."""

type KeyNames = str | int | tuple[str | int, ...] | None
"""The `by` of a `Grouped`: the name of its key, or of each component of a tuple key."""

type KeyTypes = type | tuple[type, ...]


def read_key(key: object) -> Key:
    try:
        return canonicalize(key)
    except TypeError:
        raise TypeError(f"A key must be hashable, such as a tuple, but got {key!r:.60}.") from None


def read_keys(keys: Column) -> Column:
    """Return the column with its values as distinct keys, all of which some row has."""
    codes, values = keys.factorize()
    if not set(map(type, values)) <= {int, str}:
        values = list(map(read_key, values))
    elif keys.values is None:
        return Column(codes, values)
    renumbered, distinct = factorize(values)
    return Column(codes if len(distinct) == len(values) else renumbered.take(codes), distinct)


def read_by(by: object) -> KeyNames:
    if by is None:
        return None
    is_sequence = isinstance(by, list | tuple)
    names = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not names:
        raise ValueError("by is empty. Name a column, or leave it out.")
    if not set(map(type, names)) <= {str, int}:
        raise TypeError(
            f"Name each column, as in by='shop', rather than passing {format_value(by)}."
        )
    if len(set(names)) < len(names):
        raise ValueError(f"by names a column twice: {format_value(by)}.")
    return names if is_sequence else names[0]


def get_key_names(by: KeyNames) -> tuple[str | int | None, ...]:
    return by if isinstance(by, tuple) else (by,)


def create_key_selector(by: KeyNames, selected: KeyNames) -> Callable[[Key], Key]:
    """Return the function from a key whose components are named `by` to the `selected` ones."""
    indices = [get_key_names(by).index(name) for name in get_key_names(selected)]

    def select_components(key: Key) -> Key:
        components = key if isinstance(by, tuple) else (key,)
        if isinstance(selected, tuple):
            return tuple(components[index] for index in indices)
        return components[indices[0]]

    return select_components


def get_key_types(key: Key) -> KeyTypes:
    return tuple(map(type, key)) if type(key) is tuple else type(key)


def get_key_length(key_types: KeyTypes) -> int:
    """Return the number of components of a tuple key, and 0 for any other."""
    return len(key_types) if isinstance(key_types, tuple) else 0


def check_key_length(key_types: KeyTypes, by: KeyNames) -> None:
    length = get_key_length(key_types)
    if by is not None and length != (len(by) if isinstance(by, tuple) else 0):
        actual = f"tuples of {length}" if length else "single values"
        expected = f"a tuple of {len(by)}" if isinstance(by, tuple) else "a single value"
        raise ValueError(
            f"The keys are {actual}, but with by={format_value(by)} each must be {expected}."
        )


class KeySource(Protocol):
    def get_keys(self) -> Collection[Key]: ...
    def has_key(self, key: Key) -> bool: ...


class KeyNormalizer:
    """Maps keys with the same text, such as 101 and "101", to the one that came first.

    Keys of one type never collide, so until a second type comes it only records the types.
    """

    def __init__(self) -> None:
        self.key_types: set[KeyTypes] = set()
        self.single_type: KeyTypes | None = None  # Of every key so far, if there is just one.
        self._keys_by_text: dict[object, Key] | None = None
        self._capacity = 0
        self._types_by_position: dict[int | None, set[type]] = {}

    def register_types(self, new_types: Iterable[KeyTypes]) -> bool:
        """Record the types of new keys, and return whether two keys could have the same text."""
        for key_types in set(new_types) - self.key_types:
            self.single_type = None
            items = enumerate(key_types) if isinstance(key_types, tuple) else [(None, key_types)]
            for position, component_type in items:
                if component_type is not NoneType:
                    self._types_by_position.setdefault(position, set()).add(component_type)
            self.key_types.add(key_types)  # Last, so that after an interrupt it is recorded again.
        if any(len(types) > 1 for types in self._types_by_position.values()):
            return True
        self.single_type = next(iter(self.key_types - {NoneType}), None)
        return False

    def normalize_keys(
        self, keys: Iterable[Key], existing: KeySource, is_lookup: bool = False
    ) -> dict[Key, Key]:
        """Return the key under which each of `keys` is counted, given the `existing` ones."""
        if self._keys_by_text is None:
            self._keys_by_text = {_format_key(key): key for key in existing.get_keys()}
            self._capacity = 2 * len(self._keys_by_text) + 1024
        normalized: dict[Key, Key] = {}
        for key in keys:
            text = _format_key(key)
            first = self._keys_by_text.setdefault(text, key)
            if first != key and not (first in normalized or existing.has_key(first)):
                first = self._keys_by_text[text] = key
            is_alias = get_key_types(first) != get_key_types(key) and not existing.has_key(key)
            normalized[key] = first if is_alias else key
        # Keys of a single type bypass this method, so the cache would become stale.
        if len(self._keys_by_text) > self._capacity or (is_lookup and self.single_type is not None):
            self._keys_by_text = None  # Rebuilding it also drops the keys that have expired.
        return normalized


def _format_key(key: Key) -> object:
    if type(key) is tuple:
        return tuple(map(_format_key, key))
    if key is None:
        return None
    text = str(key)
    if text[4:5] == "-" and text[10:11] in ("T", " "):
        return f"{text[:10]} {text[11:]}".removesuffix(" 00:00:00")  # Midnight equals its date.
    return text
