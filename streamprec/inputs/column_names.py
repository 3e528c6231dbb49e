"""Mapping of the columns of a score matrix to classes."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import combinations

from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.settings import Settings

type Tokens = tuple[str | float, ...]

# A number or a word. A hyphen is a minus sign unless it follows a letter or a digit.
_TOKEN = re.compile(r"((?:(?<![^\W_])-)?\d+(?:\.\d+)?)|([^\W\d_]+)")


def name_columns(width: int, columns: list[Label] | None, settings: Settings) -> list[Label] | None:
    """Return the class of each column, or None if they are 0, 1, 2 and so on."""
    names = None if columns is None else list(map(canonicalize, columns))
    if names is not None and len(set(names)) < width:
        raise ValueError(
            f"The scores have the columns {format_value(columns)}. Name each class once."
        )
    if settings.classes is None or (
        names is not None and settings.class_indices.keys() >= set(names)
    ):
        return names
    if len(settings.classes) != width:
        raise ValueError(
            f"There are scores for {width:,} classes, but classes lists {len(settings.classes):,}. "
            "List the class of every column in classes=, in column order, or leave it out."
        )
    if names is not None:
        _validate_column_order(names, settings.classes)
    return None if settings.has_index_classes else list(settings.classes)


def _validate_column_order(names: Sequence[Label], classes: Sequence[Label]) -> None:
    """Raise if a name, such as "10" or "class_cat_prob", refers to the class of another index."""
    class_tokens = list(map(_tokenize_name, classes))
    class_by_tokens = dict(zip(class_tokens, classes))
    stems = _strip_affixes(list(map(_tokenize_name, names)), class_by_tokens)
    if _has_default_numbering(stems) and not all(stem in class_by_tokens for stem in stems):
        return  # Such as "column_0" and "column_1" for classes=[1, 2].
    for index, stem in enumerate(stems):
        if stem and stem in class_by_tokens and stem != class_tokens[index]:
            raise ValueError(
                f"The column {format_value(names[index])} is at index {index}, where classes has "
                f"{format_value(classes[index])}, but its name refers to the class "
                f"{format_value(class_by_tokens[stem])}. Select the columns in the order of "
                "classes, or rename them to the exact labels. If the order is correct, pass an "
                "array."
            )


def _tokenize_name(name: Label) -> Tokens:
    tokens = _TOKEN.findall(str(name).casefold())
    return tuple(float(number) if number else word for number, word in tokens)


def _strip_affixes(names: list[Tokens], classes: Container[Tokens]) -> list[Tokens]:
    """Remove the (prefix, suffix) that encloses a class in the most names; the shortest of a tie.

    Affixes that enclose a class only once must occur in every name, so "not" in "not_fraud" stays.
    """
    match_counts = Counter(
        (name[:start], name[stop:])
        for name in names
        for start, stop in combinations(range(len(name) + 1), 2)
        if name[start:stop] in classes
    )
    for affixes in sorted(match_counts, key=lambda a: (-match_counts[a], len(a[0] + a[1]))):
        stems = [_get_stem(name, *affixes) for name in names]
        if match_counts[affixes] > 1 or all(stems):
            return stems
    return names


def _get_stem(name: Tokens, prefix: Tokens, suffix: Tokens) -> Tokens:
    """Return the tokens between `prefix` and `suffix`, or () if `name` lacks either."""
    stem = name[len(prefix) : len(name) - len(suffix)]
    return stem if prefix + stem + suffix == name else ()


def _has_default_numbering(stems: list[Tokens]) -> bool:
    """Return whether `stems` are consecutive integers from 0 or from 1."""
    return any(stems == [(start + index,) for index in range(len(stems))] for start in (0, 1))
