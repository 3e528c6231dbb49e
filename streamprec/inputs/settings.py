"""The settings `classes`, `positive`, `ignore` and `over`, and label validation against them."""

from collections.abc import Collection, Iterable, Mapping, Sized
from contextlib import suppress
from enum import Enum
from itertools import islice
from typing import Any, Literal, TypedDict

from streamprec.inputs.columns import Column
from streamprec.inputs.labels import (
    MAX_CLASSES,
    Label,
    canonicalize,
    check_class_count,
    find_incompatible_label,
    format_value,
    get_label_type,
    is_fractional,
    sort_labels,
)
from streamprec.inputs.name_suggestions import check_keywords

type Over = Literal["truth", "seen"] | Iterable[Label]
type AveragedClasses = Literal["truth", "seen"] | tuple[Label, ...]
"""A validated `over`: the classes that an average covers."""


class SettingsKeywords(TypedDict, total=False):
    """The keywords of `Accumulator`, for the callables that forward them."""

    classes: Iterable[Label] | None
    positive: Label
    ignore: Iterable[Label]
    over: Over | None


class Settings:
    """Validated settings. They are immutable, so copies of an accumulator share them."""

    __slots__ = (
        "allows_mixed_types",
        "class_indices",
        "classes",
        "has_index_classes",
        "ignore",
        "ignored_aliases",
        "is_unrestricted",
        "over",
        "positive",
    )

    # Hints in error messages. Subclasses with different options override them.
    SCORES_HINT = "Pass the predicted class, pass threshold= with a batch, or use a Curve."
    DECLARE_CLASS_HINT = " If it really is a class of its own, list every class in classes=."
    UNDECLARED_HINT = "Add it to classes=, or to ignore=."
    IGNORE_TYPE_HINT = "Give ignore= the labels' own type."

    def __init__(
        self,
        classes: Iterable[Label] | None = None,
        positive: Label = None,
        ignore: Iterable[Label] = (),
        over: Over | None = None,
        _mixed: bool = False,
        **unknown: object,
    ) -> None:
        self.allows_mixed_types = (
            _mixed  # Only a state of format version 1 can have mixed label types.
        )
        check_keywords(unknown, SettingsKeywords.__annotations__)
        self.ignore = frozenset(read_label_list("ignore", ignore))
        self.classes = None if classes is None else read_label_list("classes", classes)
        self.class_indices = {label: i for i, label in enumerate(self.classes or ())}
        self.is_unrestricted = self.classes is None and not self.ignore
        # Whether column i of a score matrix is the class i.
        self.has_index_classes = all(
            type(label) is int and label == i for label, i in self.class_indices.items()
        )
        self.ignored_aliases = _map_ignored_aliases(self.ignore)
        if self.classes is not None:
            self._check_classes(self.classes)
        self.positive = None if positive is None else self.read_class_argument("positive", positive)
        self.over = None if over is None else self.read_over(over)
        self.get_example_label()  # Raises if `positive` and `over` have incompatible types.

    def _check_classes(self, classes: tuple[Label, ...]) -> None:
        if not classes:
            raise ValueError("classes is empty. List the classes, or leave it out to infer them.")
        if len(self.class_indices) < len(classes):
            duplicate = next(x for i, x in enumerate(classes) if self.class_indices[x] != i)
            raise ValueError(
                f"classes lists {format_value(duplicate)} twice. List each class once."
            )
        for label in (None, *self.ignore):
            if label in self.class_indices:
                raise ValueError(
                    f"classes lists {format_value(label)}, but a missing or ignored label is "
                    "never a class. Remove it from classes."
                )

    def to_keywords(self) -> dict[str, Any]:
        return {
            "classes": None if self.classes is None else list(self.classes),
            "positive": self.positive,
            "ignore": sort_labels(self.ignore),
            "over": list(self.over) if isinstance(self.over, tuple) else self.over,
            **({"_mixed": True} if self.allows_mixed_types else {}),
        }

    @property
    def is_default(self) -> bool:
        return self.is_unrestricted and self.positive is None and self.over is None

    def get_example_label(self) -> Label:
        """Return a label of the type that `positive` and `over` require of the data, or None."""
        if self.classes is not None or not isinstance(self.over, tuple):
            return self.positive
        return self.check_label_types(self.over, self.positive)

    def check_label_types(self, labels: Collection[Label], example: Label) -> Label:
        """Raise if a label's type is incompatible with `example`. Return the next example."""
        if self.classes is not None or self.allows_mixed_types or not labels:
            return example
        if example is None:
            example = next(iter(labels))
        incompatible = find_incompatible_label(labels, example)
        if incompatible is None:
            return example
        role, advice = "the label", "Convert one to the other's type."
        if example is self.positive:
            role, advice = "the positive class", "Name a positive class of the labels' own type."
        raise TypeError(
            f"{format_value(incompatible)} is {get_label_type(incompatible)}, but {role} "
            f"{format_value(example)} is {get_label_type(example)}, so they could never match. "
            f"{advice}{self.DECLARE_CLASS_HINT}"
        )

    def resolve_class(self, value: object) -> Label:
        """Return the class of `value`, or None if it is missing or ignored."""
        label = canonicalize(value)
        if label is None or label in self.ignore:
            return None
        if self.classes is not None:
            if label not in self.class_indices:
                raise ValueError(
                    f"{format_value(label)} is not one of the declared classes "
                    f"{format_value(self.classes)}. {self.UNDECLARED_HINT}"
                )
            return self.classes[self.class_indices[label]]
        if is_fractional(label):
            raise ValueError(
                f"{format_value(label)} is not a label: it looks like a probability or a score. "
                f"{self.SCORES_HINT}{self.DECLARE_CLASS_HINT}"
            )
        ignored_label = self.ignored_aliases.get(label)
        if isinstance(label, Enum) and any(label.value == other for other in self.ignore):
            ignored_label = label.value
        if ignored_label is not None:
            raise TypeError(
                f"ignore lists {format_value(ignored_label)}, which never matches the label "
                f"{format_value(label)}. {self.IGNORE_TYPE_HINT}"
            )
        return label

    def resolve_classes(self, values: list[Label]) -> list[Label]:
        """Apply `resolve_class` to `values`, with a fast path for unrestricted ints and strs."""
        check_class_count(len(values))
        if self.is_unrestricted and set(map(type, values)) <= {int, str}:
            return values
        return list(map(self.resolve_class, values))

    def get_ignored_label(self) -> Label:
        """Return a deterministic representative of the labels in `ignore`, or None."""
        return min(self.ignore, key=repr, default=None)

    def check_truth(self, value: object) -> None:
        if None not in self.ignore and canonicalize(value) is None:
            raise ValueError(
                f"A true label is missing ({format_value(value)}). Drop such rows, or pass "
                "ignore=[None] to skip them."
            )

    def check_truths(self, column: Column) -> None:
        if column.values is not None and None in map(canonicalize, column.values):
            for value in column.factorize()[1]:  # Only the values that occur in the rows.
                self.check_truth(value)

    def read_class_argument(self, name: str, value: object) -> Label:
        """Validate a class that the caller names in `positive` or `over`."""
        label = self.resolve_class(value)
        if label is None:
            raise ValueError(
                f"{name} names {format_value(value)}, but a missing or ignored label is never a "
                "class. Pass one of the classes."
            )
        return label

    def read_over(self, over: Over) -> AveragedClasses:
        if not isinstance(over, str):
            labels = read_label_list("over", over)
            return tuple(dict.fromkeys(self.read_class_argument("over", label) for label in labels))
        if over == "truth" or over == "seen":
            return over  # type: ignore[return-value]
        raise ValueError(
            f"over must be 'truth', 'seen' or a list of labels, not {format_value(over)}."
        )

    def check_compatible(self, other: Settings) -> None:
        """Raise if `other` has different `classes` or `ignore`, which prevents a merge."""
        for name, labels, other_labels in (
            ("classes", self.class_indices.keys(), other.class_indices.keys()),
            ("ignore", self.ignore, other.ignore),
        ):
            if labels != other_labels:
                difference = format_value(sort_labels(labels ^ other_labels))
                raise ValueError(
                    f"Cannot merge: only one side has {difference} in {name}. "
                    f"Build every shard with the same {name}=."
                )

    def sort_classes(self, labels: Iterable[Label]) -> list[Label]:
        if self.classes is None:
            return sort_labels(labels)
        return sorted(labels, key=self.class_indices.__getitem__)


def read_label_list(name: str, labels: object) -> tuple[Label, ...]:
    if isinstance(labels, Mapping):
        raise TypeError(
            f"{name} must be a list of labels, not a mapping. Pass {name}=list(mapping) if the "
            f"data holds its keys, or {name}=list(mapping.values()) if it holds its values."
        )
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        is_class_count = name == "classes" and hasattr(labels, "__index__")
        suggestion = f"range({labels!s})" if is_class_count else f"[{format_value(labels)}]"
        raise TypeError(f"{name} must be a list of labels, such as {name}={suggestion}.")
    if isinstance(labels, Sized):
        check_class_count(len(labels))
    canonical = tuple(map(canonicalize, islice(labels, MAX_CLASSES + 1)))
    check_class_count(len(canonical))
    return tuple(sort_labels(canonical)) if isinstance(labels, set | frozenset) else canonical


def _map_ignored_aliases(ignore: frozenset[Label]) -> dict[Label, Label]:
    """Map "0" to an ignored 0 and the reverse, to detect an `ignore` of the wrong type."""
    aliases: dict[Label, Label] = {}
    for label in ignore:
        if type(label) is int:
            aliases[str(label)] = label
        elif type(label) is str:
            with suppress(ValueError):
                aliases[int(label)] = label
        elif isinstance(label, Enum) and isinstance(label.value, int | str):
            aliases[label.value] = label
    return aliases
