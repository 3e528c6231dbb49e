"""Plots with a row for each class."""

import math
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from streamprec.inputs.labels import Label, format_value
from streamprec.metrics.intervals import DEFAULT_LEVEL
from streamprec.plot.axes import (
    MAX_LABEL_LENGTH,
    PLAIN_TEXT,
    PRIMARY_COLOR,
    check_limit,
    create_axes,
    format_measure,
)
from streamprec.plot.summary_selection import select_summary
from streamprec.reporting.label_names import Names, get_label_names
from streamprec.reporting.layout import format_label, format_weight
from streamprec.scopes.base import SingleSummaryScope
from streamprec.summaries.base import BaseAccumulator
from streamprec.summaries.confusion import Confusion
from streamprec.summaries.report_columns import list_class_measures
from streamprec.summaries.summary import Summary

_MAX_ANNOTATED_CLASSES = 12


def class_bars(
    scores: BaseAccumulator,
    measure: str | None = None,
    *,
    level: float | Literal["auto"] | None = "auto",
    limit: int = 25,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the `limit` classes with the lowest scores, in ascending order.

    `measure` defaults to precision, or else to the summary's first per-class measure. `level` is
    the confidence level: "auto" draws 95% intervals if the measure has them and the counts are
    integers, and None draws none. A class whose score is undefined has no bar.

    >>> class_bars(Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})).get_title()
    'Precision by class, with 95% intervals'
    """
    summary: Summary = select_summary(scores, "class_bars")
    measures = list_class_measures(type(summary))
    measure = measure or ("precision" if "precision" in measures else measures[0])
    if measure not in measures:
        raise ValueError(
            f"measure={format_value(measure)} has no value per class in this summary. Choose from: "
            f"{', '.join(measures)}."
        )
    check_limit(limit)
    values = {label: x for label, x in summary.score(measure, "none").items() if not math.isnan(x)}
    labels = sorted(values, key=values.__getitem__)[:limit]
    confidence_level = DEFAULT_LEVEL if level == "auto" else level
    try:
        intervals = _compute_class_intervals(summary, measure, confidence_level)
    except ValueError:
        if level != "auto":
            raise
        intervals = {}

    ax = ax or create_axes(7.2, 1.3 + 0.26 * max(len(labels), 3))
    rows = range(len(labels))
    ax.barh(rows, [values[label] for label in labels], color=PRIMARY_COLOR, alpha=0.75)
    if len(labels) == len(values):
        title = f"{format_measure(measure)} by class"
    else:
        title = f"{format_measure(measure)}: the {len(labels)} weakest of {len(values):,}"
    if intervals and confidence_level:
        lower, upper = np.array([intervals[label] for label in labels]).T
        centers, half_widths = (lower + upper) / 2, (upper - lower) / 2
        ax.errorbar(centers, rows, xerr=half_widths, fmt="none", ecolor="k", capsize=3)
        title += f", with {100 * confidence_level:g}% intervals"
    ax.set_yticks(rows, _format_tick_labels(labels, names), **PLAIN_TEXT)
    ax.set(xlim=(0, 1.01), ylim=(max(len(labels), 1) - 0.4, -0.6), title=title, axisbelow=True)
    ax.grid(axis="x", alpha=0.3)
    return ax


def _compute_class_intervals(
    summary: Summary, measure: str, level: float | None
) -> dict[Label, tuple[float, float]]:
    if level is None:
        return {}
    if not hasattr(summary, "interval"):
        raise ValueError(f"A {type(summary).__name__} has no intervals. Pass level=None.")
    return dict(summary.interval(measure, "none", level=level))


def confusion_map(
    confusion: Confusion | SingleSummaryScope[Confusion],
    *,
    limit: int = 25,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the row-normalized confusion matrix of the `limit` most confused classes.

    >>> confusion = Confusion()
    >>> confusion.update_many(["cat", "dog"], ["cat", "cat"])
    >>> confusion_map(confusion).get_title()
    'Confusions'
    """
    summary: Confusion = select_summary(confusion, "confusion_map")
    check_limit(limit)
    labels, title = summary.classes, "Confusions"
    if len(labels) > limit:
        most_confused = [label for *pair, _ in summary.most_confused(limit**2) for label in pair]
        title = f"The {limit} most confused of {len(labels):,} classes"
        labels = list(dict.fromkeys(most_confused + labels))[:limit]
    matrix, counts = summary.matrix(labels), summary.counts()
    supports = np.array([counts[label].support if label in counts else 0.0 for label in labels])
    fractions = matrix / np.where(supports > 0, supports, 1.0)[:, None]

    height = 3.6 + 0.2 * len(labels)
    ax = ax or create_axes(height + 1.2, height)
    if labels:
        # A square-root scale keeps rare errors visible next to a large diagonal.
        image = ax.imshow(fractions, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
        ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
    if len(labels) <= _MAX_ANNOTATED_CLASSES:
        for row, column in zip(*matrix.nonzero()):
            color = "white" if fractions[row, column] > 0.36 else "black"
            text = format_weight(matrix[row, column])
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")
    ticks, tick_labels = range(len(labels)), _format_tick_labels(labels, names)
    ax.set_xticks(ticks, tick_labels, rotation=45, ha="right", rotation_mode="anchor", **PLAIN_TEXT)
    ax.set_yticks(ticks, tick_labels, **PLAIN_TEXT)
    ax.set(xlabel="Predicted", ylabel="True", title=title)
    return ax


def _format_tick_labels(labels: list[Label], names: Names) -> list[str]:
    return [format_label(name, longest=MAX_LABEL_LENGTH) for name in get_label_names(labels, names)]
