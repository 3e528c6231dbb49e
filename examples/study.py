"""Compare three river models under concept drift, and plot their accuracy. Needs `plot`.

Usage: python study.py [output.png]
"""

import sys
from itertools import chain

from river import linear_model, naive_bayes, preprocessing, tree
from river.datasets import synth

from streamprec import plot, prequential

stream = chain(
    synth.SEA(2, noise=0.05, seed=0).take(6000), synth.SEA(3, noise=0.05, seed=1).take(6000)
)
models = {
    "tree": tree.HoeffdingAdaptiveTreeClassifier(seed=0),
    "bayes": naive_bayes.GaussianNB(),
    "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
}
study = prequential(stream, models, every=500)

overall = study.overall()
print(overall.report(), end="\n\n")
print("kappa-T:", *(f"{name} {overall.kappa_t()[name]:.3f}" for name in models))
gain, low, high = overall.difference("logistic", "bayes", "accuracy")
p_value = overall.mcnemar("logistic", "bayes")
print(f"logistic is ahead of bayes by {gain:.3f}, from {low:.3f} to {high:.3f}; p = {p_value:.1g}")

axes = plot.over_time(study, "accuracy", limit=3)
axes.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "study.png")
