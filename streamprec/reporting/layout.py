"""Render a table as plain text or HTML, with labels escaped in both."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

MAX_PRINTED_ROWS = 30
"""A printed report with more rows than this is truncated."""


def format_label(label: object, longest: int = 80) -> str:
    """Format `label` on one line of at most `longest` characters, without control characters."""
    text = str(label)
    if not text or text != text.strip() or not text.isprintable():
        text = repr(text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}...{text[3 - longest // 2 :]}"
    return text


def format_weight(weight: float) -> str:
    if weight and not 0.01 <= weight < 1e16:
        return f"{weight:.3g}"
    return f"{weight:,.2f}" if weight % 1.0 else f"{weight:,.0f}"


def format_score(value: float, bounds: Sequence[float] | None = None) -> str:
    return f"{value:.3f}" if bounds is None else f"{value:.3f} [{bounds[0]:.3f}, {bounds[1]:.3f}]"


def describe_level(level: float) -> str:
    return f"In brackets: {100 * level:g}% confidence intervals."


class Layout(NamedTuple):
    header: list[str]
    body: Sequence[Sequence[str]]
    summary: Sequence[Sequence[str]]
    notes: list[str]

    def to_text(self) -> str:
        titles, *values = zip(self.header, *self.body, *self.summary, strict=True)
        columns = [
            _pad_cells(titles, str.ljust),
            *(_pad_cells(cells, str.rjust) for cells in values),
        ]
        header, *lines = map("  ".join, zip(*columns))
        separator = "-" * _get_display_width(header)
        if self.summary:
            lines.insert(len(self.body), separator)
        return "\n".join([*map(str.rstrip, [header, separator, *lines]), "", *self.notes])

    def to_html(self) -> str:
        from html import escape  # Loads a large table of entities.

        def render_section(name: str, tag: str, rows: Sequence[Sequence[str]]) -> str:
            cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for row in rows)
            return f"<{name}>{''.join(f'<tr>{row}</tr>' for row in cells)}</{name}>"

        # The CSS classes stop Jupyter from rendering the text between two "$" as LaTeX.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            + render_section("thead", "th", [self.header])
            + render_section("tbody", "td", self.body)
            + render_section("tfoot", "th", self.summary)
            + f"</table><p>{'<br>'.join(map(escape, self.notes))}</p></div>"
        )


class Printable:
    """Derives the text and HTML representations from `_build_layout`."""

    def _build_layout(self) -> Layout:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._build_layout().to_text()

    def _repr_html_(self) -> str:
        return self._build_layout().to_html()


def _pad_cells(cells: tuple[str, ...], justify: Callable[[str, int], str]) -> Iterable[str]:
    if "".join(cells).isascii():
        return map(justify, cells, repeat(max(map(len, cells))))
    width = max(map(_get_display_width, cells))
    return (justify(cell, len(cell) + width - _get_display_width(cell)) for cell in cells)


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
