"""Multilabel, per row."""

from functools import partial

import numpy as np
from river import metrics
from scipy import sparse
from sklearn.metrics import precision_score
from torchmetrics.classification import MultilabelPrecision

from benchmarks.cases import (
    UNVALIDATED_TORCHMETRICS,
    create_batch_case,
    create_torch_case,
    get_macro_precision,
    get_river_score,
    update_pairs,
)
from benchmarks.datasets import generate_indicator_dicts, split_columns
from benchmarks.harness import Case, compare_cases, create_call_case
from streamprec import Multilabel


def compare_dense_matrices(rng):
    for batch_size, label_count, batch_count, dtype in [
        (256, 14, 50, "int64"),
        (100_000, 14, 1, "int64"),
        (20_000, 200, 1, "int64"),
        (20_000, 200, 1, "bool"),
    ]:
        y_true = rng.random((batch_size * batch_count, label_count)) < 0.2
        y_pred = y_true ^ (rng.random(y_true.shape) < 0.1)
        batches = split_columns((y_true.astype(dtype), y_pred.astype(dtype)), batch_count)
        create_peer = partial(MultilabelPrecision, label_count, validate_args=False)
        yield compare_cases(
            f"`Multilabel`, {batch_size:,} by {label_count} {dtype} a call",
            create_batch_case(Multilabel, batches),
            {UNVALIDATED_TORCHMETRICS: create_torch_case(create_peer, batches)},
            operation_count=len(y_true),
        )


def compare_sparse_matrices(rng):
    y_true = sparse.random_array((100_000, 5000), density=0.001, rng=rng, format="csr") > 0
    false_positives = sparse.random_array(y_true.shape, density=0.0003, rng=rng, format="csr") > 0
    y_pred = (y_true + false_positives).tocsr()
    peer = create_call_case(lambda: precision_score(y_true, y_pred, average="macro"))
    return compare_cases(
        "`Multilabel`, sparse 100,000 by 5,000",
        create_batch_case(Multilabel, [(y_true, y_pred)]),
        {"scikit-learn": peer},
        operation_count=y_true.shape[0],
    )


def compare_dicts(rng):
    y_true = generate_indicator_dicts(2000, rng)
    y_pred = generate_indicator_dicts(2000, rng)
    update = partial(update_pairs, pairs=list(zip(y_true, y_pred)))
    peer = Case(
        lambda: metrics.multioutput.MacroAverage(metrics.Precision()), update, get_river_score
    )
    for title, case in {
        "`Multilabel.update`, dicts of 14": Case(Multilabel, update, get_macro_precision),
        "`Multilabel`, 2,000 dicts of 14 a call": create_batch_case(Multilabel, [(y_true, y_pred)]),
    }.items():
        yield compare_cases(title, case, {"river": peer}, operation_count=len(y_true))


def run_benchmarks():
    rng = np.random.default_rng(0)
    yield from compare_dense_matrices(rng)
    yield compare_sparse_matrices(rng)
    yield from compare_dicts(rng)
