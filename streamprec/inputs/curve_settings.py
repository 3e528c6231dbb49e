"""The settings of a `Curve`, and the validation of its true labels."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, Final

from streamprec.inputs.labels import Label, format_value, sort_labels
from streamprec.inputs.settings import Settings

MAX_POINTS: Final = 65_536


class _Default(Enum):
    ONE = 1

    def __repr__(self) -> str:
        return "1"


DEFAULT_POSITIVE: Final = _Default.ONE


class CurveSettings(Settings):
    SCORES_HINT = "Pass the true label first, and the score second."
    DECLARE_CLASS_HINT = ""

    def __init__(self, positive: Label, logits: bool, ignore: Iterable[Label], max_points: int):
        if positive is None:
            raise ValueError("positive is None. Name the class that the scores are for.")
        self.has_explicit_positive = positive is not DEFAULT_POSITIVE
        self.logits = read_logits(logits)
        self.max_points = read_max_points(max_points)
        super().__init__(positive=positive if self.has_explicit_positive else 1, ignore=ignore)

    def to_keywords(self) -> dict[str, Any]:
        keywords = {"positive": self.positive} if self.has_explicit_positive else {}
        keywords["ignore"] = sort_labels(self.ignore)
        return keywords | {"logits": self.logits, "max_points": self.max_points}

    @property
    def is_default(self) -> bool:
        return (
            not (self.has_explicit_positive or self.logits or self.ignore)
            and self.max_points == MAX_POINTS
        )

    def check_compatible(self, other: Settings) -> None:
        super().check_compatible(other)
        check_same_settings(self, other, ("positive", "logits", "max_points"))

    def merge_seen_labels(self, seen: list[Label], labels: Iterable[Label]) -> list[Label]:
        """Return the positive class, if it occurs in `seen` or `labels`, and up to two others."""
        classes = {*seen, *labels} - {None}
        self.check_label_types(classes, self.positive)
        if len(classes) > 2 and not self.has_explicit_positive:
            raise ValueError(
                f"y_true has the classes {format_value(sort_labels(classes))}, but a curve has "
                "two. If one is padding, pass ignore=[label]. For one class against the rest, "
                "name it with positive=."
            )
        negatives = sort_labels(
            [int(label) if type(label) is bool else label for label in classes - {self.positive}]
        )
        return [self.positive, *negatives[:2]] if self.positive in classes else negatives[:2]


def read_logits(logits: object) -> bool:
    if not isinstance(logits, bool):
        raise TypeError(f"logits must be True or False, not {format_value(logits)}.")
    return logits


def read_max_points(max_points: int) -> int:
    if not hasattr(max_points, "__index__") or max_points < 2:
        raise ValueError(f"max_points must be an integer above 1, not {format_value(max_points)}.")
    return int(max_points)


def check_same_settings(settings: Settings, other: Settings, names: Iterable[str]) -> None:
    for name in names:
        value, other_value = getattr(settings, name), getattr(other, name)
        if value != other_value:
            raise ValueError(
                f"Cannot merge shards with {name}={format_value(value)} and "
                f"{format_value(other_value)}. Build every shard with the same {name}=."
            )
