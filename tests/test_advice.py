"""Error messages suggest the correct call, and unsupported settings raise."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from streamprec import (
    Accumulator,
    Curve,
    Fading,
    Grouped,
    Multilabel,
    Scorer,
    TimeWindow,
    Window,
    accumulate,
)
from streamprec import river as metrics
from tests.support import count_batch, count_pairs

FRAME = pl.DataFrame({"t": [1], "p": [1]})
INTERNAL_NAMES = [
    "Settings",
    "State",
    "Store",
    " _",
]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Accumulator(classes={0: "cat"}), r"classes=list\(mapping\)"),
        (lambda: Accumulator(classes=10), r"classes=range\(10\)"),
        (lambda: Accumulator(num_classes=10), "Did you mean 'classes'"),
        (lambda: Window(5, pos_label=1), "Did you mean 'positive'"),
        (lambda: Grouped(postive=1), "Did you mean 'positive'"),
        (lambda: Accumulator(average="macro"), "belongs in the query"),
        (lambda: Multilabel(positive=1), "Choose from: classes, ignore, over"),
        (lambda: Curve(classes=[0, 1]), "Choose from: positive, logits, ignore"),
        (lambda: Accumulator().update([1, 0], [1, 1]), r"update_many\(\)"),
        (lambda: Accumulator().update(np.ones(2), np.ones(2)), r"update_many\(\)"),
        (lambda: Accumulator().update(iter([1]), iter([1])), r"update_many\(\)"),
        (lambda: Accumulator().score("iou"), "Did you mean 'jaccard'"),
        (lambda: Accumulator().precision(avg="macro"), r"precision\(\) got"),
        (lambda: accumulate(FRAME, "t", "p", by=pl.col("t")), "Name each column"),
        (lambda: Curve().update(0.7, 1), "true label first"),
        (lambda: metrics.MacroF1(beta=2), r"__init__\(\) got"),
        (lambda: metrics.Accuracy().merge(Window(2)), "Window into Accumulator"),
        (lambda: count_pairs("01", "01").f1("macro", positive=1), "Leave out one"),
        (lambda: count_pairs("01", "01").f1("binary", over=[0]), "such as 'macro'"),
        (lambda: Scorer("f1", "macro", positive=1), "Leave it out"),
        (lambda: metrics.Metric("accuracy", over=[1]), "Leave it out"),
    ],
)
def test_invalid_call_error_suggests_a_fix_without_internal_names(call, message):
    with pytest.raises((TypeError, ValueError), match=message) as error:
        call()
    assert [name for name in INTERNAL_NAMES if name in str(error.value)] == []


def test_curve_label_error_does_not_suggest_classes_parameter():
    with pytest.raises(TypeError) as error:
        Curve().update("spam", 0.5)
    assert "classes=" not in str(error.value)


def test_padded_tokens_are_scored_after_the_suggested_ravel_and_ignore():
    y_true, y_pred = np.array([[1, 2, -100], [3, 4, -100]]), np.array([[0, 2, 0], [0, 4, 0]])
    with pytest.raises(ValueError, match=r"\.ravel\(\).*ignore=\[-100\]"):
        count_batch(y_true, y_pred)
    assert count_batch(y_true.ravel(), y_pred.ravel(), ignore=[-100]).accuracy() == 0.5


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (Accumulator(), "positive"),
        (Accumulator(), "classes"),
        (Grouped(), "ignore"),
        (Multilabel(), "over"),
        (Curve(), "logits"),
        (Window(5), "size"),
        (TimeWindow(timedelta(1)), "period"),
        (Fading(5), "half_life"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_assigning_a_setting_raises_attribute_error(target, name):
    with pytest.raises(AttributeError, match=name):
        setattr(target, name, 1)


def test_report_includes_intervals_when_only_level_is_passed():
    assert count_pairs("01", "01").report(level=0.5).to_dict()["level"] == 0.5
