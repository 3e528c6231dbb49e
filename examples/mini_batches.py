"""Test, then train, a mini-batch at a time. Needs pandas."""

import pandas as pd
from river import datasets, linear_model, optim, preprocessing

from streamprec import Accumulator, Window

rows, labels = zip(*datasets.Phishing())
X, y = pd.DataFrame(rows), pd.Series(labels)

model = preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(0.5))
overall, recent = Accumulator(), Window(250)

for start in range(0, len(X), 50):
    X_batch, y_batch = X[start : start + 50], y[start : start + 50]
    predictions = model.predict_many(X_batch)
    overall.update_many(y_batch, predictions)
    recent.update_many(y_batch, predictions)
    model.learn_many(X_batch, y_batch)

print(f"F1 overall: {overall.f1('binary'):.3f}, last 250 rows: {recent.f1('binary'):.3f}")
