"""The figures, colors, text and argument checks that the plots share."""

from collections.abc import Sequence
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from streamprec.inputs.labels import format_value
from streamprec.reporting.layout import format_label

PRIMARY_COLOR = "#4878a8"
MAX_LABEL_LENGTH = 24

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties for labels and keys, which may contain "$"."""


def create_axes(width: float, height: float) -> Axes:
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def create_axes_row(names: list[str]) -> list[Axes]:
    """Create a figure with one row of axes, one for each of `names`."""
    column_count = max(len(names), 1)
    _, (axes,) = pyplot.subplots(
        1, column_count, figsize=(4.8 * column_count, 5), layout="constrained", squeeze=False
    )
    for ax, name in zip(axes, names):
        ax.set_xlabel(format_label(name, longest=40), **PLAIN_TEXT)
    return list(axes)


def draw_legend(ax: Axes, lines: Sequence[Line2D], **options: Any) -> None:
    """Draw a legend that shows the label of each of `lines` as plain text."""
    # The labels are set afterwards, since `legend` treats a leading underscore specially.
    legend = ax.legend(lines, [" "] * len(lines), **options)
    for text, line in zip(legend.get_texts(), lines):
        text.set(text=line.get_label(), **PLAIN_TEXT)


def format_measure(measure: str) -> str:
    acronyms = {"roc_auc": "ROC AUC", "mcc": "MCC"}
    return acronyms.get(measure, measure.replace("_", " ").capitalize())


def check_limit(limit: object) -> None:
    if not isinstance(limit, int) or limit < 1:
        raise ValueError(f"limit must be a positive integer, not {format_value(limit)}.")
