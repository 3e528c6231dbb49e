"""Score an online classifier chain on river's Yeast data, which has 14 labels per row."""

from river import datasets, linear_model, multioutput, preprocessing

from streamprec import Multilabel

model = preprocessing.StandardScaler() | multioutput.ClassifierChain(
    linear_model.LogisticRegression()
)
metric = Multilabel()

for x, y in datasets.Yeast().take(1000):
    metric.update(y, model.predict_one(x))
    model.learn_one(x, y)

print(metric.report())
