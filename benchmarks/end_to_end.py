"""Small jobs from start to end: build, count and query."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from torchmetrics.classification import BinaryAUROC, MulticlassF1Score

import streamprec
from benchmarks.cases import UNVALIDATED_TORCHMETRICS, update_columns
from benchmarks.datasets import generate_labels, generate_logit_batches, generate_scores
from benchmarks.harness import Case, compare_cases, create_call_case, create_expression_case
from streamprec import Multilabel, Scorer, TopK
from streamprec.torch import Metric

REPEAT_COUNT = 5
# Title: (streamprec expression, scikit-learn expression)
EXPRESSIONS = {
    "macro F1": (
        'update_columns(Accumulator(), y_true, y_pred).f1("macro")',
        'f1_score(y_true, y_pred, average="macro")',
    ),
    "macro F1 of a pandas frame": (
        'accumulate(frame, "t", "p").f1("macro")',
        'f1_score(frame.t, frame.p, average="macro")',
    ),
    "a confusion matrix": (
        "update_columns(Confusion(), y_true, y_pred).matrix()",
        "confusion_matrix(y_true, y_pred)",
    ),
    "ROC AUC": (
        "update_columns(Curve(), y_binary, scores).roc_auc()",
        "roc_auc_score(y_binary, scores)",
    ),
    "multilabel F1": (
        'update_columns(Multilabel(), true_matrix, predicted_matrix).f1("micro")',
        'f1_score(true_matrix, predicted_matrix, average="micro")',
    ),
}
# The kind of target, the scorer, and the name of scikit-learn's scorer.
SCORERS = [
    ("binary", Scorer("roc_auc"), "roc_auc"),
    ("binary", Scorer("average_precision"), "average_precision"),
    ("binary", Scorer("neg_log_loss"), "neg_log_loss"),
    ("binary", Scorer("neg_brier"), "neg_brier_score"),
    ("multiclass", Scorer("roc_auc", "macro"), "roc_auc_ovr"),
    ("multiclass", Scorer("neg_log_loss"), "neg_log_loss"),
    ("multiclass", Scorer("neg_brier"), "neg_brier_score"),
    ("multiclass", Scorer("accuracy", template=TopK(2)), "top_k_accuracy"),
    ("multilabel", Scorer("f1", "macro", template=Multilabel()), "f1_macro"),
]


def compare_scorers(row_count):
    y, _ = generate_labels(row_count, 5)
    flags = np.eye(5, dtype=int)[y]
    X = np.random.default_rng(0).normal(size=flags.shape) + flags
    targets = {"binary": flags[:, 0], "multiclass": y, "multilabel": flags}
    for kind, scorer, peer_name in SCORERS:
        target, model = targets[kind], LogisticRegression()
        model = OneVsRestClassifier(model) if kind == "multilabel" else model
        arguments = model.fit(X[:1000], target[:1000]), X, target
        yield compare_cases(
            f"`{scorer}`, {row_count:,} {kind} rows, the model's own time included",
            create_call_case(partial(scorer, *arguments)),
            {"scikit-learn": create_call_case(partial(metrics.get_scorer(peer_name), *arguments))},
            tolerance=1e-9,
        )


def compare_with_sklearn(row_count):
    y_true, y_pred = generate_labels(row_count, 7)
    y_binary, scores = generate_scores(row_count)
    true_matrix, predicted_matrix = np.random.default_rng(0).random((2, row_count, 6)) < 0.3
    inputs = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_binary": y_binary,
        "scores": scores,
        "true_matrix": true_matrix,
        "predicted_matrix": predicted_matrix,
        "frame": pd.DataFrame({"t": y_true, "p": y_pred}),
    }
    namespace = {"update_columns": update_columns}
    for name in ("Accumulator", "Confusion", "Curve", "Multilabel", "accumulate"):
        namespace[name] = getattr(streamprec, name)
    for title, (expression, peer_expression) in EXPRESSIONS.items():
        peer = create_expression_case(peer_expression, REPEAT_COUNT, **vars(metrics), **inputs)
        yield compare_cases(
            f"{title}, {row_count:,} rows",
            create_expression_case(expression, REPEAT_COUNT, **namespace, **inputs),
            {"scikit-learn": peer},
            operation_count=REPEAT_COUNT,
        )


def compare_with_torchmetrics(title, create_metric, create_peer, batches):
    def update_and_compute(method_name, metric):
        for batch in batches:
            getattr(metric, method_name)(*batch)
        return float(metric.compute())

    for method_name in ("update", "forward"):
        run = partial(update_and_compute, method_name)
        yield compare_cases(
            f"`torch.Metric.{method_name}`, {title}",
            Case(create_metric, run),
            {UNVALIDATED_TORCHMETRICS: Case(create_peer, run)},
            operation_count=len(batches),
        )


def run_benchmarks():
    for row_count in (200, 20_000):
        yield from compare_with_sklearn(row_count)
    for row_count in (200, 200_000):
        yield from compare_scorers(row_count)
    yield from compare_with_torchmetrics(
        "F1 of 64 rows of 10 logits",
        partial(Metric, "f1", "macro"),
        partial(MulticlassF1Score, 10, validate_args=False),
        generate_logit_batches(64, 10, 50),
    )
    y_true, scores = map(torch.from_numpy, generate_scores(64 * 50))
    yield from compare_with_torchmetrics(
        "AUC of 64 scores",
        partial(Metric, "roc_auc"),
        partial(BinaryAUROC, validate_args=False),
        list(zip(scores.chunk(50), y_true.chunk(50))),
    )
