"""Choose the threshold that gives 99% precision on river's Shuttle data. Needs the extra `plot`.

Usage: python threshold.py [output.png]
"""

import sys

from matplotlib import pyplot
from river import datasets, linear_model, preprocessing

from streamprec import Curve, plot

model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
curve = Curve()

for x, y in datasets.Shuttle():
    curve.update(y, model.predict_proba_one(x)[True])
    model.learn_one(x, y)

recall, threshold = curve.recall_at_precision(0.99)
print(f"Flag scores from {threshold:.4f} up: 99% precision at {recall:.1%} recall.\n")
accumulator, _ = curve.at(threshold)
print(accumulator.report(intervals=True))

plot.pr_curve(curve, threshold)
pyplot.savefig(sys.argv[1] if len(sys.argv) > 1 else "threshold.png")
