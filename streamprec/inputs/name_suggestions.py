"""Errors for unknown names, which suggest the nearest known one."""

from collections.abc import Collection, Iterable

_ALIASES = {
    "ap": "average_precision",
    "auc": "roc_auc",
    "auprc": "average_precision",
    "auroc": "roc_auc",
    "cohen_kappa": "kappa",
    "dice": "f1",
    "ignore_index": "ignore",
    "iou": "jaccard",
    "labels": "classes",
    "matthews_corrcoef": "mcc",
    "num_classes": "classes",
    "num_labels": "classes",
    "pos_label": "positive",
    "pos_val": "positive",
    "positive": "pos_val",
    "ppv": "precision",
    "sample_weight": "w",
    "sensitivity": "recall",
    "tnr": "specificity",
    "tpr": "recall",
}
"""What other libraries call our measures and keywords."""


def suggest_name(name: object, known: Collection[str]) -> str:
    """Return the sentences that lead from a name that does not exist to those that do."""
    from difflib import get_close_matches  # Only errors need it.

    normalized = str(name).lower().removesuffix("_score")
    candidates = [_ALIASES.get(normalized), *get_close_matches(normalized, list(known), 1, 0.75)]
    hint = next((f"Did you mean {match!r}? " for match in candidates if match in known), "")
    return f"{hint}Choose from: {', '.join(known)}."


def check_keywords(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name == "ignore_index" and "ignore_values" in known:
            raise TypeError(
                "There is no setting 'ignore_index'. For cells of a multilabel truth, pass "
                "ignore_values=[value]; for a label, ignore=[label]."
            )
        if name in ("average", "zero_division", "beta"):
            raise TypeError(f"{name}= belongs in the query, as in fbeta({name}=...).")
        raise TypeError(f"There is no setting {name!r}. {suggest_name(name, known)}")
