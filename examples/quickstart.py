"""Count a river classifier's predictions by pair, by batch and by shard, with equal results."""

import tempfile
from pathlib import Path

from river import datasets, linear_model, preprocessing

import streamprec
from streamprec import Accumulator

model = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
by_pair = Accumulator()
y_true, y_pred = [], []

for x, y in datasets.ImageSegments():
    prediction = model.predict_one(x)  # None for the first row: an abstention, not a class.
    model.learn_one(x, y)
    by_pair.update(y, prediction)
    y_true.append(y)
    y_pred.append(prediction)

by_batch = Accumulator()
for start in range(0, len(y_true), 256):
    by_batch.update_many(y_true[start : start + 256], y_pred[start : start + 256])

with tempfile.TemporaryDirectory() as directory:
    for shard_index in range(4):
        shard = Accumulator()
        shard.update_many(y_true[shard_index::4], y_pred[shard_index::4])
        shard.save(Path(directory, f"shard-{shard_index}.json"))
    by_shard = sum(map(streamprec.load, Path(directory).glob("shard-*.json")))

assert by_pair == by_batch == by_shard
print("Pairs, mini-batches and four merged shards agree.\n")
print(by_shard.report())
