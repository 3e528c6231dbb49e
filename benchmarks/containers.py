"""Other containers and shapes, 12 classes, per pair."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch

from benchmarks.cases import (
    create_accumulator_case,
    create_counter_case,
    create_river_case,
    create_sklearn_case,
    create_torch_peers,
)
from benchmarks.datasets import convert_to_text, generate_batches, generate_labels
from benchmarks.harness import compare_cases

CLASS_COUNT = 12
TORCH_COMPATIBLE_CONVERTERS = {
    "NumPy uint8": lambda y: y.astype(np.uint8),
    "NumPy bool": lambda y: y > 5,
    "NumPy float32": lambda y: y.astype(np.float32),
    "NumPy strided": lambda y: np.repeat(y, 2)[::2],
    "tensors": torch.from_numpy,
}
OTHER_CONVERTERS = {
    "list of integers": lambda y: y.tolist(),
    "list of text": convert_to_text,
    "NumPy text": lambda y: np.array(convert_to_text(y)),
    "NumPy sparse ids": lambda y: y * 987_654_321_987,
    "pandas integers": pd.Series,
    "pandas nullable": lambda y: pd.Series(y, dtype="Int64"),
    "pandas text": lambda y: pd.Series(convert_to_text(y)),
    "pandas categorical": lambda y: pd.Series(convert_to_text(y), dtype="category"),
    "Polars integers": pl.Series,
    "Polars text": lambda y: pl.Series(convert_to_text(y)),
    "Polars categorical": lambda y: pl.Series(convert_to_text(y), dtype=pl.Categorical),
    "Arrow text": lambda y: pa.array(convert_to_text(y)),
    "Arrow dictionary": lambda y: pa.array(convert_to_text(y)).dictionary_encode(),
}


def mask_alternate_labels(labels):
    return [label if index % 2 else None for index, label in enumerate(labels.tolist())]


def create_peers(batches):
    peers = {"river": create_river_case(batches)}
    if len(batches) == 1:  # scikit-learn has no incremental metrics.
        peers["scikit-learn"] = create_sklearn_case(*batches[0])
    return peers


def compare_containers(batch_size, batch_count):
    def compare_batches(title, batches, peers):
        return compare_cases(
            f"{title}, {batch_size:,} a call",
            create_accumulator_case(batches),
            peers,
            operation_count=batch_size * batch_count,
        )

    arrays = generate_batches(batch_size, CLASS_COUNT, batch_count)
    for title, convert in TORCH_COMPATIBLE_CONVERTERS.items():
        batches = [(convert(y_true), convert(y_pred)) for y_true, y_pred in arrays]
        yield compare_batches(title, batches, create_torch_peers(batches, CLASS_COUNT))
    for title, convert in OTHER_CONVERTERS.items():
        batches = [(convert(y_true), convert(y_pred)) for y_true, y_pred in arrays]
        yield compare_batches(title, batches, create_peers(batches))
    for title, convert in (("list", list), ("Polars", pl.Series), ("Arrow", pa.array)):
        batches = [
            (convert(y_true.tolist()), convert(mask_alternate_labels(y_pred)))
            for y_true, y_pred in arrays
        ]
        peers = {"river": create_river_case(batches)}
        yield compare_batches(f"half the predictions missing, {title}", batches, peers)
    batches = [(*batch, np.random.default_rng(0).random(batch_size)) for batch in arrays]
    yield compare_batches("fractional weights", batches, create_peers(batches))


def compare_text_lists():
    row_count = 300_000
    y_true, y_pred = map(convert_to_text, generate_labels(row_count, CLASS_COUNT))
    list_case = create_accumulator_case([(y_true, y_pred)])
    yield compare_cases(
        "iterators of text, 300,000 a call",
        list_case._replace(run=lambda metric: metric.update_many(iter(y_true), iter(y_pred))),
        {"river": create_river_case([(y_true, y_pred)])},
        operation_count=row_count,
    )
    for peer_name, peer in (
        ("`Counter(zip())`", create_counter_case(y_true, y_pred)),
        ("scikit-learn", create_sklearn_case(y_true, y_pred)),
    ):
        yield compare_cases(
            "list of text, 300,000 a call", list_case, {peer_name: peer}, operation_count=row_count
        )
    for batch_size in (1, 10):
        batches = [
            (y_true[start : start + batch_size], y_pred[start : start + batch_size])
            for start in range(0, 2000 * batch_size, batch_size)
        ]
        yield compare_cases(
            f"list of text, {batch_size} a call",
            create_accumulator_case(batches),
            {"river": create_river_case(batches)},
            operation_count=batch_size * len(batches),
        )


def run_benchmarks():
    yield from compare_containers(batch_size=100, batch_count=100)
    yield from compare_containers(batch_size=300_000, batch_count=1)
    yield from compare_text_lists()
