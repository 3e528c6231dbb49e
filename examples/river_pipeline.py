"""Progressive validation of a river pipeline, with one import changed."""

from river import datasets, evaluate, linear_model, preprocessing

from streamprec import river as metrics  # Was: from river import metrics

model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
f1 = metrics.F1()
print(evaluate.progressive_val_score(datasets.Phishing(), model, f1 + metrics.Accuracy()))

# The metric's accumulator supports every other query.
print("Recall by class:", f1.accumulator.recall("none"))
print("95% interval for precision:", f1.accumulator.interval("precision"))
