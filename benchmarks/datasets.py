"""Seeded input data that the benchmarks share."""

from datetime import datetime, timedelta

import numpy as np
import torch


def generate_labels(row_count, class_count, seed=0):
    """Return uniform `y_true`, and `y_pred` that copies 80% of it and is uniform elsewhere."""
    rng = np.random.default_rng(seed)
    y_true = rng.integers(class_count, size=row_count)
    is_copied = rng.random(row_count) < 0.8
    return y_true, np.where(is_copied, y_true, rng.integers(class_count, size=row_count))


def generate_pairs(row_count, class_count):
    """Return a list of (y_true, y_pred) tuples of Python integers."""
    y_true, y_pred = generate_labels(row_count, class_count)
    return list(zip(y_true.tolist(), y_pred.tolist()))


def generate_batches(batch_size, class_count, batch_count, seed=0):
    """Return a list of (y_true, y_pred) tuples of arrays."""
    return split_columns(generate_labels(batch_size * batch_count, class_count, seed), batch_count)


def generate_scores(row_count):
    """Return binary `y_true` with 20% positives, and a noisy classifier's probabilities."""
    rng = np.random.default_rng(0)
    y_true = (rng.random(row_count) < 0.2).astype(np.int64)
    return y_true, 1 / (1 + np.exp(1 - 2 * y_true - rng.normal(size=row_count)))


def generate_logit_batches(batch_size, class_count, batch_count):
    """Return a list of (logits, y_true) tuples of CPU tensors."""
    generator = torch.Generator().manual_seed(0)
    y_true = torch.arange(batch_size * batch_count) % class_count
    logits = torch.randn(len(y_true), class_count, generator=generator)
    logits[torch.arange(len(y_true)), y_true] += 2
    return list(zip(logits.chunk(batch_count), y_true.chunk(batch_count)))


def generate_indicator_dicts(row_count, rng):
    """Return multilabel rows in river's format, {label: bool}, with 14 labels."""
    return [dict(enumerate(row)) for row in (rng.random((row_count, 14)) < 0.3).tolist()]


def generate_timestamps(row_count):
    """Return datetimes at intervals of one second, starting at the epoch."""
    return [datetime(1970, 1, 1) + timedelta(seconds=index) for index in range(row_count)]


def split_columns(columns, batch_count):
    return list(zip(*(np.split(column, batch_count) for column in columns)))


def convert_to_text(labels):
    """Return string labels. Equal strings are distinct objects, as when read from a file."""
    return [f"class-{label}" for label in labels.tolist()]
