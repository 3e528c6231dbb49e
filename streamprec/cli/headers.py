"""Locates the header row of a file, and the column of each role."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from streamprec.inputs.labels import format_value

type ColumnSpecs = dict[str, tuple[str, str | None]]
"""Maps a role, such as "truth" or "pred0", to its option and that option's value, if any."""

_DEFAULT_NAMES = {
    "--true": "y_true, label, actual, truth, true, gold, target, ground_truth, true_label, "
    "gold_label",
    "--pred": "y_pred, prediction, predicted, pred, predictions, predicted_label",
}


class Header(NamedTuple):
    names: list[str]
    separator: str
    line_count: int
    """The number of lines up to and including the header."""


def fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def match_columns(names: list[str], option: str, column_name: str | None) -> list[int]:
    """Return the indices of the candidate columns. An exact match takes precedence."""
    if column_name is None:
        default_names = _DEFAULT_NAMES[option].replace("_", "").split(", ")
        normalized = [re.sub(r"[\s_]", "", fold_case(name)) for name in names]
        # If `label` exists, `labels` is something else, such as a list of candidates.
        singular = [i for i, name in enumerate(normalized) if name in default_names]
        plural = [i for i, name in enumerate(normalized) if name.removesuffix("s") in default_names]
        return singular or plural
    exact = [i for i, name in enumerate(names) if name.strip() == column_name]
    return exact or [i for i, name in enumerate(names) if fold_case(name) == fold_case(column_name)]


def find_columns(
    names: list[str], specs: ColumnSpecs, partition_names: list[str]
) -> dict[str, int]:
    indices = {}
    for role, (option, column_name) in specs.items():
        candidates = match_columns(names, option, column_name)
        if not candidates:
            missing = (
                f"with a default name for {option}"
                if column_name is None
                else format_value(column_name)
            )
            raise ValueError(
                f"There is no column {missing}. Choose one with {option}. The columns are: "
                f"{_format_names(dict.fromkeys([*names, *partition_names]))}."
            )
        if len(candidates) > 1:
            raise ValueError(
                f"The columns {_format_names(names[i] for i in candidates)} could each be the "
                f"column for {option}. Choose one with {option}, or rename the other."
            )
        indices[role] = candidates[0]
    check_truth_is_not_prediction({role: names[i] for role, i in indices.items()})
    return indices


def check_truth_is_not_prediction(names_by_role: dict[str, str]) -> None:
    prediction_names = [name for role, name in names_by_role.items() if role.startswith("pred")]
    if names_by_role.get("truth") in prediction_names:
        raise ValueError(
            f"{format_value(names_by_role['truth'])} would be both the truth and the prediction. "
            "Name two columns with --true and --pred."
        )


def find_header(lines: list[str], specs: ColumnSpecs, separators: str) -> Header:
    """Return the first row that has every column in `specs`, with one of `separators`."""
    rows = []
    for separator in separators:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
        rows += [Header(names, separator, reader.line_num) for names in reader]

    # With no column to look for, the header is the first line, split into the most cells.
    rows.sort(key=lambda row: (row.line_count, 0 if specs else -len(row.names)))
    for row in rows:
        if row.names and all(match_columns(row.names, *spec) for spec in specs.values()):
            return row
    # For the error message, use the row with the most names. A pandas index has no name.
    return max(rows, key=lambda row: sum(map(bool, map(str.strip, row.names[1:]))))


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(format_value(name.strip()) for name in list(names)[:50])
