"""Names to show in place of labels, such as a model's id2label."""

from collections.abc import Mapping, Sequence

from streamprec.inputs.labels import Label, format_value

type Names = Mapping[Label, object] | Sequence[object] | None
"""A mapping from labels, or a sequence whose item i names the label i."""


def get_label_names(labels: Sequence[Label], names: Names) -> list[object]:
    """Return each label's name, or the label itself where it has none."""
    if names is None:
        return list(labels)
    if isinstance(names, str) or not hasattr(names, "__len__"):
        raise TypeError(
            f"names must be a mapping from labels, or a list, not {format_value(names)}."
        )
    name_by_label = dict(names.items() if hasattr(names, "items") else enumerate(names))
    # A mapping that came from JSON has string keys.
    keys = [label if label in name_by_label else str(label) for label in labels]
    if labels and name_by_label.keys().isdisjoint(keys):
        raise ValueError(
            f"names has none of the labels {format_value(list(labels))}. "
            "Map each label to its name."
        )
    return [name_by_label.get(key, label) for key, label in zip(keys, labels)]
