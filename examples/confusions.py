"""Print and plot the confusions on river's ImageSegments data. Needs the extra `plot`.

Usage: python confusions.py [output.png]
"""

import sys

from matplotlib import pyplot
from river import datasets, linear_model, preprocessing

from streamprec import Confusion, plot

model = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
confusion = Confusion()

for x, y in datasets.ImageSegments():
    confusion.update(y, model.predict_one(x))
    model.learn_one(x, y)

for y_true, y_pred, count in confusion.most_confused(3):
    print(f"{y_true} was taken for {y_pred} {count:.0f} times")

figure, (bar_axes, matrix_axes) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.class_bars(confusion, "precision", ax=bar_axes)
plot.confusion_map(confusion, ax=matrix_axes)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "confusions.png", dpi=90)
