"""Plots of a `Curve`. Several can share one axes, and then get a legend."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from streamprec.inputs.arrays import Floats
from streamprec.plot.axes import PRIMARY_COLOR, create_axes, draw_legend
from streamprec.plot.summary_selection import select_summary
from streamprec.reporting.layout import format_label
from streamprec.scopes.base import SingleSummaryScope
from streamprec.summaries.curve import Curve

type CurveSource = Curve | SingleSummaryScope[Curve]

_GID_PREFIX = "streamprec_curve_"  # Distinguishes the curves from the other lines of the axes.


def pr_curve(
    curve: CurveSource,
    threshold: float | None = None,
    *,
    label: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall, and mark the operating point of `threshold`.

    >>> curve = Curve()
    >>> curve.update_many([1, 0], [0.9, 0.2])
    >>> pr_curve(curve, threshold=0.5).get_title()
    'Average precision 1.000'
    """
    summary: Curve = select_summary(curve, "pr_curve")
    operating_point = None if threshold is None else summary.at(threshold)
    precisions, recalls, _ = summary.points()
    if len(recalls):  # Extend the first step to a recall of 0.
        precisions, recalls = np.append(precisions[0], precisions), np.append(0.0, recalls)
    ax = ax or create_axes(5.2, 4.2)
    score = summary.average_precision()
    line = _draw_curve(ax, recalls, precisions, label, f"AP {score:.3f}")
    # Linear interpolation would show precisions that no threshold achieves.
    line.set_drawstyle("steps-pre")
    if operating_point is not None:
        counts, exact_threshold = operating_point
        precision, recall = counts.precision(), counts.recall()
        text = f"score ≥ {exact_threshold:.6g}\nprecision {precision:.3f}, recall {recall:.3f}"
        ax.plot(recall, precision, "o", color=line.get_color(), markeredgecolor="k", label=text)
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    ax.grid(alpha=0.3)
    _annotate_axes(ax, label, f"Average precision {score:.3f}", "Precision-recall curves", "best")
    return ax


def roc_curve(
    curve: CurveSource,
    threshold: float | None = None,
    *,
    label: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the true against the false positive rate, and mark the operating point of `threshold`.

    >>> curve = Curve()
    >>> curve.update_many([1, 0], [0.9, 0.2])
    >>> roc_curve(curve).get_title()
    'ROC AUC 1.000'
    """
    summary: Curve = select_summary(curve, "roc_curve")
    operating_point = None if threshold is None else summary.at(threshold)
    false_positive_rates, true_positive_rates, _ = summary.roc_points()
    ax = _draw_unit_square(ax, "False positive rate", "True positive rate")
    score = f"AUC {summary.roc_auc():.3f}"
    line = _draw_curve(ax, false_positive_rates, true_positive_rates, label, score)
    if operating_point is not None:
        counts, exact_threshold = operating_point
        rate, recall = 1.0 - counts.specificity(), counts.recall()
        text = f"score ≥ {exact_threshold:.6g}\nfinds {recall:.1%}, with {rate:.1%} false alarms"
        ax.plot(rate, recall, "o", color=line.get_color(), markeredgecolor="k", label=text)
    _annotate_axes(ax, label, f"ROC {score}", "ROC curves", "lower right")
    return ax


def calibration(
    curve: CurveSource, bins: int = 10, *, label: object = None, ax: Axes | None = None
) -> Axes:
    """Draw each bin's fraction of positives against its mean probability, sized by its weight.

    >>> curve = Curve()
    >>> curve.update_many([1, 0], [0.5, 0.5])
    >>> calibration(curve).get_title()
    'Calibration: Brier score 0.250'
    """
    summary: Curve = select_summary(curve, "calibration")
    probabilities, positive_fractions, weights = summary.calibration(bins)
    ax = _draw_unit_square(ax, "Mean probability", "Share of positives")
    score = f"Brier score {summary.brier():.3f}"
    color = _draw_curve(ax, probabilities, positive_fractions, label, score).get_color()
    areas = 8 + 240 * weights / weights.max(initial=0.0)
    ax.scatter(probabilities, positive_fractions, areas, color=color, alpha=0.75, clip_on=False)
    _annotate_axes(ax, label, f"Calibration: {score}", "Calibration", "upper left")
    return ax


def _draw_unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = ax or create_axes(5.2, 4.6)
    if not _list_curves(ax):
        ax.plot((0, 1), (0, 1), "--", color="grey", linewidth=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.3)
    return ax


def _list_curves(ax: Axes) -> list[Line2D]:
    return [line for line in ax.lines if str(line.get_gid()).startswith(_GID_PREFIX)]


def _draw_curve(ax: Axes, x: Floats, y: Floats, label: object, score: str) -> Line2D:
    index = len(_list_curves(ax))
    text = score if label is None else f"{format_label(label, longest=40)} ({score})"
    color = f"C{index}" if index else PRIMARY_COLOR
    return ax.plot(x, y, color=color, label=text, gid=f"{_GID_PREFIX}{index}")[0]


def _annotate_axes(ax: Axes, label: object, title: str, shared_title: str, location: str) -> None:
    """Set the title, and draw a legend unless the axes have only one curve with no `label`."""
    curves = _list_curves(ax)
    ax.set_title(title if len(curves) == 1 else shared_title)
    lines = [line for line in ax.lines if line in curves or str(line.get_label())[:1] != "_"]
    if label is not None or len(lines) > 1:
        draw_legend(ax, lines, loc=location)
