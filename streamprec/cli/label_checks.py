"""Detects null markers, lists and formatting variants among text labels and keys."""

import re
import shlex
import unicodedata
from argparse import Namespace
from collections.abc import Iterable
from itertools import zip_longest

from streamprec.cli.headers import fold_case
from streamprec.cli.label_parsing import NULL_MARKERS, parse_number
from streamprec.inputs.labels import Label, format_value, sort_labels
from streamprec.inputs.settings import Settings

_LIST_ITEM = r"""(?:[+-]?\d[\d.e+-]*+|'[^']*'|"[^"]*"|True|False|true|false)"""
_LIST = re.compile(rf"\[\s*+(?:{_LIST_ITEM}[\s,]*+)*+\]")
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
_MAX_KEY_MESSAGES = 5


def _normalize_text(text: str) -> str:
    """Remove case, width, a final ".", terminal color codes and invisible characters."""
    text = unicodedata.normalize("NFKC", text)
    if not text.isprintable():
        text = "".join(filter(str.isprintable, _COLOR_CODE.sub("", text)))
    return fold_case(text).removesuffix(".")


def _group_variants(values: Iterable[object], parses_fractions: bool) -> list[set[str]]:
    """Return the groups of strings that have the same numeric value or normalized text."""
    groups: dict[object, set[str]] = {}
    for value in values:
        if isinstance(value, str):
            normalized: object = parse_number(unicodedata.normalize("NFKC", value))
            if normalized is None or (type(normalized) is float and not parses_fractions):
                normalized = _normalize_text(value)
            groups.setdefault(normalized, set()).add(value)
    return [group for group in groups.values() if len(group) > 1]


def _format_variants(variants: Iterable[str]) -> str:
    # A decomposed accent looks like a composed one unless it is escaped.
    return " and ".join(
        format_value(text) if unicodedata.is_normalized("NFC", text) else ascii(text)
        for text in sorted(variants)
    )


def describe_similar_keys(keys: Iterable[object]) -> list[str]:
    """Return warnings about the segment keys that may be variants of one key."""
    columns = zip_longest(*(key if isinstance(key, tuple) else (key,) for key in keys))
    # The versions 1.1 and 1.10 are two keys.
    groups = []
    for column in columns:
        groups += _group_variants(set(column), parses_fractions=False)
    messages = [
        f"warning: the keys {variants} differ only in letter case or formatting, "
        "and are scored as separate segments."
        for variants in sorted(map(_format_variants, groups))[:_MAX_KEY_MESSAGES]
    ]
    if len(groups) > len(messages):
        messages.append(f"warning: {len(groups):,} keys in all have several variants.")
    return messages


def check_label_cells(truths: set[Label], predictions: set[Label], settings: Settings) -> None:
    """Raise if a label is the text of a list, or a null marker in only one of the two sets."""
    if settings.classes is not None:
        return
    declared = {*settings.ignore, settings.positive}
    markers = sorted(
        label
        for label in (truths ^ predictions) - declared
        if isinstance(label, str) and label.lower() in NULL_MARKERS
    )
    if markers:
        raise ValueError(
            f"{_format_variants(markers)} could be a missing value or a class. If missing, add "
            f"--ignore {shlex.quote(','.join(markers))}, which skips such a truth and counts such "
            "a prediction as an abstention. If a class, list every class in --classes."
        )
    bracketed = (x for x in truths | predictions if isinstance(x, str) and x.startswith("["))
    if lists := set(filter(_LIST.fullmatch, bracketed)) - declared:
        raise ValueError(
            f"The label {format_value(min(lists))} looks like a list, but the command takes one "
            "label per row. Write one label in each cell, or list every class in --classes."
        )


def check_label_variants(truths: set[Label], predictions: set[Label], settings: Settings) -> None:
    """Raise if labels differ only in formatting, and would be counted as misclassifications."""
    declared = {*settings.ignore, *settings.class_indices}
    labels = {*truths, *predictions, *declared, settings.positive}
    for variants in _group_variants(labels, parses_fractions=True):
        # Distinct classes occur in both columns. For single letters, the truths are sufficient.
        are_classes = variants <= truths and (
            variants <= predictions or not predictions or max(map(len, variants)) == 1
        )
        if not (are_classes or variants <= declared):
            raise ValueError(
                f"The labels {_format_variants(variants)} differ only in letter case "
                "or formatting. Use one form, or list both in --classes."
            )
    if settings.classes is None:
        _check_same_label_type(truths - settings.ignore, predictions - settings.ignore)


def _check_same_label_type(truths: set[Label], predictions: set[Label]) -> None:
    true_texts = {label for label in truths if isinstance(label, str)}
    predicted_texts = {label for label in predictions if isinstance(label, str)}
    numbers = {text for text in true_texts | predicted_texts if parse_number(text) is not None}
    if fractions := [text for text in numbers - true_texts if type(parse_number(text)) is float]:
        raise ValueError(
            f"The prediction {format_value(min(fractions))} looks like a probability, not a label. "
            "Choose the column of predicted classes with --pred, or list it in --classes."
        )
    is_one_side_numeric = numbers in (true_texts, predicted_texts)
    if (
        true_texts
        and predicted_texts
        and is_one_side_numeric
        and true_texts.isdisjoint(predicted_texts)
    ):
        raise ValueError(
            f"The truths are like {format_value(min(true_texts))} but the predictions are like "
            f"{format_value(min(predicted_texts))}, so none could match. Use the same labels in "
            "both columns."
        )


def check_two_classes(
    classes: set[Label], positive: Label, options: Namespace, is_final: bool
) -> None:
    """Raise if the true `classes` are incompatible with binary scores for `positive`."""
    if len(classes) > 2 and (options.positive is None or options.threshold is not None):
        raise ValueError(
            f"The truth has the classes {format_value(sort_labels(classes))}, but --score is "
            "binary. Skip the others with --ignore; or for a curve, name one with --positive."
        )
    for label in () if options.classes else classes - {positive}:
        if fold_case(str(label)) == fold_case(str(positive)):
            raise ValueError(
                f"The labels {format_value(label)} and {format_value(positive)} differ only in "
                "letter case or formatting. Use one form, or list both in --classes."
            )
    is_absent = is_final and positive not in classes and len(classes) > 1
    if is_absent or (options.positive is None and str in map(type, classes)):
        raise ValueError(
            f"The truth has the classes {format_value(sort_labels(classes))}. Name the positive "
            "class with --positive."
        )
