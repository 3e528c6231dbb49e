"""Concept drift lowers the recent scores but barely the all-time score, across a restart."""

import tempfile
from pathlib import Path

from river import naive_bayes
from river.datasets import synth

import streamprec
from streamprec import Accumulator, Fading, Window

model = naive_bayes.GaussianNB()
for x, y in synth.SEA(variant=2, seed=0).take(2000):
    model.learn_one(x, y)

monitors = {"all time": Accumulator(), "window": Window(500), "fading": Fading(half_life=150)}


def score_stream(stream, title):
    for x, y in stream:
        y_pred = model.predict_one(x)
        for monitor in monitors.values():
            monitor.update(y, y_pred)
    scores = {name: monitor.precision("binary") for name, monitor in monitors.items()}
    print(f"{title:14}", *(f"{name}: {score:.3f}" for name, score in scores.items()), sep="  ")
    return scores


scores_before = score_stream(synth.SEA(variant=2, seed=1).take(20_000), "Before drift")

with tempfile.TemporaryDirectory() as directory:  # Checkpoint, and resume from the files.
    for name, monitor in monitors.items():
        monitor.save(Path(directory, f"{name}.json"))
    monitors = {name: streamprec.load(Path(directory, f"{name}.json")) for name in monitors}

scores_after = score_stream(synth.SEA(variant=3, seed=2).take(1000), "After drift")

precision_drop = {name: scores_before[name] - scores_after[name] for name in monitors}
assert precision_drop["all time"] < 0.02
assert min(precision_drop["window"], precision_drop["fading"]) > 0.1
