"""A torch metric saved by a release gives the recorded results, before and after an update."""

import json
import pickle

import pytest
import torch

from tests.engines.frozen_metrics import METRICS, compute_results
from tests.frozen import FIXTURES

PATHS = sorted(
    path for suffix in ("pickle", "pt") for path in FIXTURES.glob(f"v*/torch/*.{suffix}")
)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_saved_metric_gives_the_recorded_results(path):
    create_metric, generate_batch = METRICS[path.stem]
    if path.suffix == ".pickle":
        metric = pickle.loads(path.read_bytes())
    else:
        metric = create_metric()
        metric.load_state_dict(torch.load(path, weights_only=True))
    expected = json.loads(path.with_suffix(".answers").read_text())
    assert compute_results(metric, generate_batch) == pytest.approx(expected)


def test_every_metric_has_fixtures():
    assert {path.stem for path in PATHS} == METRICS.keys()
