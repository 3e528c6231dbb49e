"""Resolves a query's average, positive class and averaged classes, for every kind of store."""

from typing import Final, NamedTuple

from streamprec.counts.counters import Counters
from streamprec.counts.table import FN, TP
from streamprec.inputs.labels import Label, format_value, sort_labels
from streamprec.inputs.settings import AveragedClasses, Over

_ADVICE = "Pass positive= for one class, or an average such as 'macro'"


class AveragingPolicy(NamedTuple):
    """Where a summary is, which decides the defaults of its queries."""

    is_slice: bool
    """It has a window, a period or a segment of the rows, so `over` defaults to "seen"."""

    is_in_scope: bool
    """A scope owns it, so the meaning of a query must not depend on the data."""


STANDALONE: Final = AveragingPolicy(is_slice=False, is_in_scope=False)
DETACHED_SLICE: Final = AveragingPolicy(is_slice=True, is_in_scope=False)
IN_SCOPE: Final = AveragingPolicy(is_slice=True, is_in_scope=True)


def resolve_average(
    counters: Counters,
    policy: AveragingPolicy,
    average: str | None,
    positive: Label,
    over: Over | None,
) -> tuple[str | None, Label, AveragedClasses]:
    """Return the average, the one class to score or None, and the classes to average."""
    if positive is not None:
        positive = read_positive(counters, positive)
        if average in ("macro", "weighted", "micro", "none", None):
            raise ValueError(
                f"positive= selects one class, but the average {average!r} covers them all. "
                "Leave out one of the two."
            )
    if over is not None:
        over = resolve_averaged_classes(counters, policy, over)
    if average == "auto" or average == "binary":
        label = counters.settings.positive
        if label is None or positive is not None or average == "binary":
            label = resolve_positive_label(counters, policy, average, positive)
        if label is not None:
            if over is not None and type(over) is tuple:
                raise ValueError(
                    f"over= lists the classes to average, but {average!r} scores the class "
                    f"{format_value(label)} alone. Pass an average such as 'macro'."
                )
            return average, label, ()
        average = "macro"
    classes = counters.settings.over if over is None else over
    if classes is None:
        return average, None, "seen" if policy.is_slice else "truth"
    return average, None, classes


def resolve_averaged_classes(
    counters: Counters, policy: AveragingPolicy, over: Over | None
) -> AveragedClasses:
    settings = counters.settings
    classes = settings.over if over is None else settings.read_over(over)
    if classes is None:
        return "seen" if policy.is_slice else "truth"
    if isinstance(classes, tuple):
        counters.check_label_types(classes)
    return classes


def read_positive(counters: Counters, positive: Label) -> Label:
    label = counters.settings.read_class_argument("positive", positive)
    counters.check_label_types([label])
    return label


def resolve_positive_label(
    counters: Counters, policy: AveragingPolicy, average: str | None, positive: Label
) -> Label:
    """Return the class that "auto" or "binary" scores, or None if they mean the macro average."""
    settings, is_in_scope = counters.settings, policy.is_in_scope
    if positive is None and counters.capacity <= 3 and not is_in_scope:
        index = counters.index_by_label.get(1)  # The usual case: two classes, and one of them is 1.
        if index and settings.classes is None and settings.positive is None and counters.tp[index]:
            return counters.labels[index]
    is_auto = average == "auto"
    if positive is None:
        positive = settings.positive
    is_declared = positive is not None and (is_in_scope or positive == settings.positive)
    if is_auto and is_declared:
        return positive
    if is_auto and is_in_scope and settings.classes is None:
        raise ValueError(
            f"'auto' would change meaning here as classes come and go. {_ADVICE}, "
            "or declare classes=."
        )
    classes = _list_first_classes(counters)
    if not is_auto and len({*classes, positive} - {None}) > 2 and (is_declared or len(classes) > 2):
        raise ValueError(
            f"'binary' needs at most two classes, but there are "
            f"{_format_classes(counters, positive)}. Use 'macro', with over=[label] for one class "
            "against the rest."
        )
    if positive is None:
        return None if len(classes) > 2 or not classes else _get_default_positive(classes)
    if not is_declared:
        check_is_class(counters, positive)
    return positive


def check_is_class(counters: Counters, positive: Label) -> None:
    """Raise if `positive` is probably a typo: once two classes are known, it must be one."""
    settings = counters.settings
    index = counters.label_indices.get(positive)
    has_support = index is not None and (counters.tp[index] or counters.fn[index])
    if has_support or positive in settings.class_indices or positive == settings.positive:
        return
    if len({*_list_first_classes(counters), settings.positive} - {None}) >= 2:
        raise ValueError(
            f"positive={format_value(positive)} is not among the classes "
            f"{_format_classes(counters, settings.positive)}. If it is yet to come, give "
            "positive= or classes= to the constructor."
        )


def _get_default_positive(classes: list[Label]) -> Label:
    if 1 in classes:
        return classes[classes.index(1)]
    if classes in ([0], [-1]):
        return True if classes[0] is False else 1
    raise ValueError(
        f"Cannot tell which class is positive among {format_value(sort_labels(classes))}. Name it "
        "with positive=, choose an average= such as 'macro', or declare classes= if more are to "
        "come."
    )


def _list_first_classes(counters: Counters) -> list[Label]:
    """Return up to three of the problem's classes: enough to tell two from many."""
    if counters.settings.classes is not None:
        return list(counters.settings.classes[:3])
    if counters.is_small:
        return counters.list_seen_classes(as_truth=True)[:3]
    table = counters.class_table
    return [counters.labels[i + 1] for i in (table[TP] + table[FN] > 0).nonzero()[0][:3]]


def _format_classes(counters: Counters, positive: Label) -> str:
    classes = counters.settings.classes or counters.list_seen_classes(as_truth=True)
    return format_value(sort_labels({*classes, positive} - {None}))
