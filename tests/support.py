"""Helpers shared by the test modules."""

import doctest
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streamprec
from streamprec import Accumulator

ROOT = Path(__file__).parent.parent
NOW = 1_750_075_200
"""The mocked wall clock, in seconds since the epoch: 2025-06-16T12:00Z."""


def parse_labels(labels):
    """Expand a string to one label per character, with digits as integers."""
    if not isinstance(labels, str):
        return labels
    return [int(character) if character.isdigit() else character for character in labels]


def count_pairs(y_true, y_pred, w=None, **settings):
    """Return an `Accumulator` with one `update` per row. See `parse_labels` for strings."""
    weights = w or [1] * len(y_true)
    acc = Accumulator(**settings)
    for row in zip(parse_labels(y_true), parse_labels(y_pred), weights, strict=True):
        acc.update(*row)
    return acc


def count_batch(y_true, y_pred, w=None, **settings):
    acc = Accumulator(**settings)
    acc.update_many(y_true, y_pred, w)
    return acc


def feed_batch(target, *columns, **keywords):
    target.update_many(*columns, **keywords)
    return target


def assert_counts(acc, expected, rel=1e-12):
    actual = acc.counts()
    assert actual.keys() == expected.keys()
    for label, row in expected.items():
        assert tuple(actual[label]) == pytest.approx(tuple(row), rel=rel, abs=0)


def format_state(acc):
    """Return the full state as text. Unlike `to_json`, this supports every label type."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return repr(acc.__getstate__())


def assert_raises_unchanged(acc, call, match):
    """Assert that `call()` raises an error that matches `match`, and does not modify `acc`."""
    before = format_state(acc)
    with pytest.raises((TypeError, ValueError), match=match):
        call()
    assert format_state(acc) == before


def run_python(*arguments, cwd=None, check=True, **options):
    environment = {**os.environ, "MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        **options,
    )
    if check:
        assert process.returncode == 0, process.stderr
    return process


def assert_doctests_pass(module):
    namespace = {name: getattr(streamprec, name) for name in streamprec.__all__}
    if "river" in module.__name__:
        namespace |= {name: getattr(streamprec.river, name) for name in streamprec.river.OURS}
    assert doctest.testmod(module, extraglobs=namespace).failed == 0
