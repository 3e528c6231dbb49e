"""Entities, per token."""

from functools import partial

import numpy as np
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2

from benchmarks.cases import update_batches
from benchmarks.harness import compare_cases, create_call_case
from streamprec import Entities

TYPES = ("PER", "ORG", "LOC", "MISC")
TAGS = ["O", *(f"{prefix}-{entity_type}" for entity_type in TYPES for prefix in "BI")]
PADDING = -100
MAX_LENGTH = 40


def generate_ids(row_count, rng):
    """Return padded true ids and predicted ids, with an entity in about every eight tokens."""
    shape = row_count, MAX_LENGTH
    y_true = (2 * rng.integers(len(TYPES), size=shape) + 1) * (rng.random(shape) < 0.13)
    is_continued = (y_true[:, :-1] > 0) & (rng.random(shape)[:, 1:] < 0.5)
    y_true[:, 1:][is_continued] = y_true[:, :-1][is_continued] + 1
    y_pred = np.where(rng.random(shape) < 0.03, rng.integers(len(TAGS), size=shape), y_true)
    y_true[np.arange(MAX_LENGTH) >= rng.integers(5, MAX_LENGTH + 1, (row_count, 1))] = PADDING
    return y_true, y_pred


def convert_to_tags(y_true, y_pred):
    """Drop the padding and look up the tags, as a caller of seqeval must."""
    true_rows = y_true.tolist()
    return [
        [
            [TAGS[tag_id] for tag_id, true_id in zip(row, true_row) if true_id != PADDING]
            for row, true_row in zip(rows, true_rows)
        ]
        for rows in (true_rows, y_pred.tolist())
    ]


def create_entities_case(y_true, y_pred, batch_size, **settings):
    starts = range(0, len(y_true), batch_size)
    batches = [(y_true[i : i + batch_size], y_pred[i : i + batch_size]) for i in starts]
    return create_call_case(lambda: update_batches(Entities(**settings), batches).f1())


def compare_inputs(batch_size, batch_count, rng):
    """seqeval has no streaming interface, so it gets every batch in one call."""
    y_true, y_pred = generate_ids(batch_size * batch_count, rng)
    tags = convert_to_tags(y_true, y_pred)
    logits = rng.random((*y_pred.shape, len(TAGS)), np.float32)
    logits += np.eye(len(TAGS))[y_pred]
    id_settings = {"names": TAGS, "ignore": [PADDING]}
    for title, columns, settings, peer in [
        ("tags", tags, {}, lambda: f1_score(*tags)),
        (
            "IOB2 tags",
            tags,
            {"scheme": "IOB2"},
            partial(f1_score, *tags, mode="strict", scheme=IOB2),
        ),
        ("ids", (y_true, y_pred), id_settings, lambda: f1_score(*convert_to_tags(y_true, y_pred))),
        (
            "logits",
            (y_true, logits),
            id_settings,
            lambda: f1_score(*convert_to_tags(y_true, logits.argmax(axis=2))),
        ),
    ]:
        yield compare_cases(
            f"`Entities`, {batch_size:,} sentences of {title} a call",
            create_entities_case(*columns, batch_size, **settings),
            {"seqeval": create_call_case(peer)},
            operation_count=np.count_nonzero(y_true != PADDING),
        )


def run_benchmarks():
    rng = np.random.default_rng(0)
    for batch_size, batch_count in [(32, 50), (256, 8), (10_000, 1)]:
        yield from compare_inputs(batch_size, batch_count, rng)
