"""Detect the scikit-learn estimators that pass class indices to a scorer instead of labels.

The labels cannot be recovered from a scorer's arguments, so a score that depends on them raises.
"""

from collections.abc import Mapping
from typing import Any

from streamprec.inputs.arrays import get_library_name

_LABEL_KEYWORDS = ("positive", "classes", "ignore", "over")


def check_label_encoding(model: Any, y: Any, keywords: Mapping[str, object]) -> None:
    """Raise if `y` holds class indices, and a scorer with `keywords` would be wrong on them."""
    class_name = type(model).__name__ if get_library_name(model) == "sklearn" else None
    if class_name == "_IdentityClassifier":
        if len(model.classes_) == 1:
            raise ValueError(
                "With two classes, RidgeClassifierCV(cv=None) passes the class index 0 for every "
                "row, so every alpha would get the same score. Pass cv=5."
            )
        _check_no_label_keywords("RidgeClassifierCV(cv=None)", "RidgeClassifier()", keywords)
    # The logistic solvers cast the class indices to the dtype of X.
    elif class_name == "LogisticRegression" and "float" in str(getattr(y, "dtype", None)):
        # LogisticRegressionCV assigns coefficients to a model on which it never calls `fit`.
        if hasattr(model, "coef_") and not hasattr(model, "n_features_in_"):
            _check_no_label_keywords("LogisticRegressionCV", "LogisticRegression()", keywords)
        elif hasattr(model, "_callback_fit_ctx") and set(y.tolist()) - set(model.classes_.tolist()):
            raise ValueError(
                "During fit, LogisticRegression passes class indices as y to its callbacks, but "
                "predicts labels. Fit it on LabelEncoder().fit_transform(y)."
            )


def _check_no_label_keywords(
    estimator: str, alternative: str, keywords: Mapping[str, object]
) -> None:
    for name in _LABEL_KEYWORDS:
        value = keywords.get(name)
        is_set = value is not None and not (isinstance(value, list) and not value)
        if is_set and not (name == "over" and isinstance(value, str)):
            raise ValueError(
                f"{estimator} passes class indices to its scorer instead of labels, so "
                f"{name}={value!r} cannot be applied. Use GridSearchCV({alternative}, "
                "{'alpha': alphas}, scoring=scorer), which passes the labels."
            )
