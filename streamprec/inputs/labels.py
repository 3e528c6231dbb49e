"""The canonical form, type compatibility and sort order of labels."""

import math
import reprlib
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from numbers import Number
from typing import Any

import numpy as np

type Label = Any
"""Any hashable. Not `Hashable`, so that callers can sort and format the labels they get back."""

MAX_CLASSES = 10_000_000

_MISSING_TYPE_NAMES = frozenset({"NAType", "NaTType", "MaskedConstant"})

_LABEL_TYPE_NAMES = {
    str: "text",
    bytes: "bytes",
    Number: "a number",
    date: "a date",
    timedelta: "a duration",
    tuple: "a tuple",
}

_short_repr = reprlib.Repr()
_short_repr.maxstring = _short_repr.maxother = 60
format_value = _short_repr.repr
"""`repr`, truncated for use in error messages."""


def canonicalize(value: Any) -> Label:
    """Convert `value` to the equivalent built-in value, or to None if it is missing."""
    value_type = type(value)
    if value_type is str or value_type is int or value_type is bool or value is None:
        return value
    if isinstance(value, float | np.floating):
        number = float(value)
        if number.is_integer():
            return int(number)
        return None if math.isnan(number) else number
    if value_type.__name__ in _MISSING_TYPE_NAMES:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        # `item` returns an integer for a unit of nanoseconds.
        return value.astype(value.dtype.str.replace("ns", "us")).item()
    if isinstance(value, datetime):
        # Datetimes in the same time zone compare equal even if their `fold` differs.
        timestamp = value if value.tzinfo is None else value.astimezone(UTC)
        return datetime.combine(timestamp.date(), timestamp.timetz())
    if getattr(value, "ndim", None) == 0:
        return canonicalize(value.item())
    if hasattr(value, "as_py"):
        return canonicalize(value.as_py())
    if value_type is tuple:
        return tuple(map(canonicalize, value))
    if value_type.__name__ in ("Decimal", "Fraction"):
        is_integer = math.isfinite(value) and value == int(value)
        return int(value) if is_integer else canonicalize(float(value))
    if value_type.__hash__ is None or hasattr(value, "__array__") or isinstance(value, Iterator):
        raise TypeError(
            f"{format_value(value)} is not a label. If it is a batch, or a sequence of tokens, "
            "pass it to update_many(), as an array if it has several axes. If it holds one row's "
            "scores, pass the class with the highest; if it holds one row's labels, use "
            "Multilabel."
        )
    return value


def is_fractional(label: Label) -> bool:
    """Return whether a canonical label is a non-integer float, or a tuple that contains one."""
    return type(label) is float or (type(label) is tuple and any(map(is_fractional, label)))


def get_label_type(label: Label) -> str:
    """Describe the type of `label`. Labels with different descriptions never compare equal."""
    if isinstance(label, datetime):
        return "a naive datetime" if label.tzinfo is None else "an aware datetime"
    for base, name in _LABEL_TYPE_NAMES.items():
        if isinstance(label, base):
            return name
    # Subclasses that inherit the same `__eq__` can compare equal.
    bases_with_eq = (base for base in type(label).__mro__[:-1] if "__eq__" in vars(base))
    return f"of the type {next(bases_with_eq, type(label)).__qualname__}"


def find_incompatible_label(labels: Collection[Label], example: Label) -> Label:
    """Return a label that could never equal `example`, or None."""
    label_types = set(map(type, labels))
    if datetime not in label_types:  # Otherwise, one label of each type is enough to check.
        if label_types == {type(example)}:
            return None
        labels = {type(label): label for label in labels}.values()
    expected = get_label_type(example)
    return next((label for label in labels if get_label_type(label) != expected), None)


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(
            f"{count:,} classes is over the limit of {MAX_CLASSES:,}. "
            "Check that these are class labels, not row ids."
        )


def sort_labels(labels: Iterable[Label]) -> list[Label]:
    """Sort labels into an order that does not depend on their input order."""
    labels = list(labels)
    # Sets compare without raising, but only partially.
    if frozenset not in set(map(type, labels)):
        try:
            return sorted(labels)
        except TypeError:
            pass
    return sorted(labels, key=repr)
