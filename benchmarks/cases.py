"""Update loops and cases that the benchmarks share. The default result is macro precision."""

from collections import Counter
from functools import partial

import numpy as np
import torch
from river import metrics, utils
from sklearn.metrics import precision_score
from torcheval import metrics as torcheval
from torchmetrics import classification as torchmetrics

from benchmarks.harness import Case, create_call_case
from streamprec import Accumulator

UNVALIDATED_TORCHMETRICS = "torchmetrics, validation off"
create_rolling_precision = partial(utils.Rolling, metrics.MacroPrecision, window_size=1000)


def get_macro_precision(metric):
    return metric.precision("macro")


def get_river_score(metric):
    return metric.get()


def update_pairs(metric, pairs):
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred)
    return metric


def update_and_query_macro(metric, pairs):
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred)
        metric.precision("macro")


def update_and_query_river(metric, pairs):
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred)
        metric.get()


def update_batches(metric, batches):
    for batch in batches:
        if len(batch) == 2:  # Argument unpacking would cost as much as counting a row.
            metric.update_many(batch[0], batch[1])
        else:
            metric.update_many(*batch)
    return metric


def update_columns(metric, *columns, **keywords):
    metric.update_many(*columns, **keywords)
    return metric


def create_batch_case(create_metric, batches, get_result=get_macro_precision):
    return Case(create_metric, lambda metric: update_batches(metric, batches), get_result)


def create_accumulator_case(batches, warmup_batches=()):
    return create_batch_case(
        lambda: update_batches(Accumulator(over="seen"), warmup_batches), batches
    )


def create_torch_case(create_metric, batches, warmup_batches=()):
    def convert_to_tensors(batches):
        return [(torch.as_tensor(y_pred), torch.as_tensor(y_true)) for y_true, y_pred in batches]

    def update_tensors(metric, tensors):
        for y_pred, y_true in tensors:
            metric.update(y_pred.long(), y_true.long())
        return metric

    warmup_tensors = convert_to_tensors(warmup_batches)
    timed_tensors = convert_to_tensors(batches)
    return Case(
        lambda: update_tensors(create_metric(), warmup_tensors),
        lambda metric: update_tensors(metric, timed_tensors),
        lambda metric: float(metric.compute()),
    )


def create_torch_peers(batches, class_count, warmup_batches=()):
    factories = {
        "torcheval": partial(
            torcheval.MulticlassPrecision, num_classes=class_count, average="macro"
        )
    }
    if class_count <= 1000:  # torchmetrics allocates class_count**2 temporary counts.
        factories["torchmetrics"] = partial(torchmetrics.MulticlassPrecision, class_count)
    return {
        name: create_torch_case(create_metric, batches, warmup_batches)
        for name, create_metric in factories.items()
    }


def create_unvalidated_peers(batches, class_count):
    create_metric = partial(torchmetrics.MulticlassPrecision, class_count, validate_args=False)
    return {UNVALIDATED_TORCHMETRICS: create_torch_case(create_metric, batches)}


def get_list_converter(column):
    """Return the method that converts `type(column)` to a list, or `iter` if it has none."""
    for name in ("to_pylist", "to_list", "tolist"):
        if hasattr(type(column), name):
            return getattr(type(column), name)
    return iter


def create_river_case(batches, warmup_batches=()):
    convert_to_list = get_list_converter(batches[0][0])

    def update_rows(metric, batches=batches):
        for batch in batches:
            if len(batch) == 2:
                for y_true, y_pred in zip(convert_to_list(batch[0]), convert_to_list(batch[1])):
                    metric.update(y_true, y_pred)
            else:
                for y_true, y_pred, weight in zip(*map(convert_to_list, batch)):
                    metric.update(y_true, y_pred, weight)
        return metric

    def get_result(metric):
        # river averages over a missing prediction as a class with precision 0.
        classes = metric.cm.classes
        return metric.get() * len(classes) / len(set(classes) - {None})

    return Case(
        lambda: update_rows(metrics.MacroPrecision(), warmup_batches), update_rows, get_result
    )


def create_sklearn_case(y_true, y_pred, weights=None):
    return create_call_case(
        lambda: precision_score(
            np.asarray(y_true),
            np.asarray(y_pred),
            sample_weight=weights,
            average="macro",
            zero_division=0,
        )
    )


def create_counter_case(y_true, y_pred):
    def get_result(pair_counts):
        predicted_counts = Counter()
        for (_, label), count in pair_counts.items():
            predicted_counts[label] += count
        return np.mean(
            [pair_counts[label, label] / count for label, count in predicted_counts.items()]
        )

    return Case(Counter, lambda pair_counts: pair_counts.update(zip(y_true, y_pred)), get_result)
