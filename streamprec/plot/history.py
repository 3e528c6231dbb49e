"""The plot of a `History`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from streamprec.inputs.keys import Key
from streamprec.metrics.intervals import DEFAULT_LEVEL, resolve_level
from streamprec.plot.axes import (
    MAX_LABEL_LENGTH,
    check_limit,
    create_axes,
    draw_legend,
    format_measure,
)
from streamprec.plot.summary_selection import select_summary
from streamprec.reporting.layout import format_label
from streamprec.scopes.base import Scope
from streamprec.scopes.exports import Line, build_lines, get_main_measure
from streamprec.summaries.base import get_state


def over_time(
    history: Scope,
    measure: str | None = None,
    average: str = "auto",
    *,
    cumulative: bool = False,
    level: float | Literal["auto"] | None = "auto",
    limit: int = 10,
    ax: Axes | None = None,
    **keywords: object,
) -> Axes:
    """Draw a measure of a `History` by period, with a line for each key and model.

    `measure` defaults to F1, or else to the summary's main measure. The `limit` lines with the
    largest total weight are drawn, by default with 95% intervals if those have a closed form. A
    line has a gap at each period with no score.

    >>> history = History(2)
    >>> history.update_many([1, 1, 1, 0], [1, 0, 1, 0])
    >>> over_time(history, "accuracy").get_title()
    'Accuracy, with 95% intervals'
    """
    history = select_summary(history, "over_time")
    check_limit(limit)
    measure = measure or get_main_measure(history)
    confidence_level = DEFAULT_LEVEL if level == "auto" else resolve_level(False, level)
    try:
        lines = build_lines(
            history, measure, average, confidence_level, cumulative, keywords, level != "auto"
        )
    except ValueError:  # Fractional counts have no intervals.
        if level != "auto":
            raise
        lines = build_lines(history, measure, average, None, cumulative, keywords)

    ax = ax or create_axes(8.0, 4.2)
    _draw_lines(ax, _select_largest_lines(lines, limit))
    start, first_row = next(iter(lines.values()))[0] if lines else (None, [])
    if isinstance(start, datetime):
        formatter_type: Any = ConciseDateFormatter  # It has no type annotations.
        ax.xaxis.set_major_formatter(formatter_type(ax.xaxis.get_major_locator(), start.tzinfo))
        ax.set_xlabel(str(start.tzinfo or ""))
    else:
        ax.set_xlabel("Seconds" if get_state(history).is_timed else "Rows")

    title = format_measure(measure)
    if average != "auto":
        title += f" ({average})"
    if cumulative:
        title += " so far"
    if confidence_level and len(first_row) > 2:
        title += f", with {100 * confidence_level:g}% intervals"
    if len(lines) > limit:
        title += f": {limit} of {len(lines):,} lines"
    ax.set_title(title)
    ax.grid(alpha=0.3)
    return ax


def _select_largest_lines[Name](lines: Mapping[Name, Line], limit: int) -> dict[Name, Line]:
    """Return the `limit` lines with the largest total weight, in their original order."""
    weights = {name: np.nansum([row[1] for _, row in line]) for name, line in lines.items()}
    selected = set(sorted(weights, key=weights.__getitem__, reverse=True)[:limit])
    return {name: line for name, line in lines.items() if name in selected}


def _draw_lines(ax: Axes, lines: Mapping[tuple[Key, ...], Line]) -> None:
    handles = []
    for name, line in lines.items():
        starts, rows = zip(*line)
        values, _, *bounds = np.array(rows).T
        label = ", ".join(format_label(key, longest=MAX_LABEL_LENGTH) for key in name)
        (handle,) = ax.plot(starts, values, marker="." if len(starts) < 100 else None, label=label)
        handles.append(handle)
        if bounds:
            low, high = np.where(np.isnan(values), np.nan, bounds)
            ax.fill_between(starts, low, high, color=handle.get_color(), alpha=0.15, linewidth=0)
    if any(lines):  # The only line of an ungrouped history is named ().
        draw_legend(ax, handles, loc="center left", bbox_to_anchor=(1, 0.5))
