"""Studies."""

import time

from river import metrics

from benchmarks.datasets import generate_labels
from benchmarks.harness import format_row, format_seconds
from streamprec import prequential

ROW_COUNT = 50_000
PERIOD_ROWS = 1000
QUERIES_BY_RIVER_NAME = {
    "Accuracy": ("accuracy",),
    "MacroPrecision": ("precision", "macro"),
    "MacroRecall": ("recall", "macro"),
    "MacroF1": ("f1", "macro"),
    "CohenKappa": ("kappa",),
}


class StubModel:
    """Predicts the feature `name`, so that scoring dominates the run time."""

    def __init__(self, name):
        self.name = name

    def predict_one(self, x):
        return x[self.name]

    def learn_one(self, x, y):
        pass


def evaluate_with_streamprec(stream, models):
    study = prequential(stream, models, every=PERIOD_ROWS)
    for query in QUERIES_BY_RIVER_NAME.values():
        study.score(*query)
    overall = study.overall()
    return [overall.score(*query)["a"] for query in QUERIES_BY_RIVER_NAME.values()]


def evaluate_with_river(stream, models, is_scored=True):
    def create_metrics():
        return {
            name: [getattr(metrics, class_name)() for class_name in QUERIES_BY_RIVER_NAME]
            for name in models
        }

    overall_metrics = create_metrics()
    period_metrics = create_metrics()
    for row_number, (x, y) in enumerate(stream, 1):
        for name, model in models.items():
            y_pred = model.predict_one(x)
            if is_scored:
                for metric in (*overall_metrics[name], *period_metrics[name]):
                    metric.update(y, y_pred)
            model.learn_one(x, y)
        if is_scored and row_number % PERIOD_ROWS == 0:
            for model_metrics in period_metrics.values():
                for metric in model_metrics:
                    metric.get()
            period_metrics = create_metrics()
    return [metric.get() for metric in overall_metrics["a"]]


def time_evaluation(evaluate, *arguments, **keywords):
    """Return the minimum seconds of three calls to `evaluate`, and its result."""
    durations = []
    for _ in range(3):
        start = time.perf_counter()
        result = evaluate(*arguments, **keywords)
        durations.append(time.perf_counter() - start)
    return min(durations), result


def run_benchmarks():
    models = {name: StubModel(name) for name in "abc"}
    y_true, y_pred = (column.tolist() for column in generate_labels(ROW_COUNT + 2, 5))
    stream = [
        ({"a": y_pred[index], "b": y_true[index] // 2, "c": y_pred[index + 1]}, y_true[index])
        for index in range(ROW_COUNT)
    ]
    model_seconds, _ = time_evaluation(evaluate_with_river, stream, models, is_scored=False)
    seconds, scores = time_evaluation(evaluate_with_streamprec, stream, models)
    river_seconds, expected_scores = time_evaluation(evaluate_with_river, stream, models)
    assert max(abs(score - expected) for score, expected in zip(scores, expected_scores)) < 1e-9
    yield format_row(
        "`prequential`, 3 models and 5 measures, per row and less the models' own time",
        (seconds - model_seconds) / ROW_COUNT,
        "river's metrics",
        (river_seconds - model_seconds) / ROW_COUNT,
        format_seconds,
    )
