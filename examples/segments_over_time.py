"""Monitor a river model per segment, over the last hour and by day, on labels and on scores.

Two worker processes each serve half of the traffic. They stop halfway, and resume from their files.
"""

import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from river import datasets, linear_model, preprocessing

from streamprec import Curve, Grouped, History, TimeWindow, load

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
START = datetime(2030, 1, 1, tzinfo=UTC)
TEMPLATES = {
    "labels-hour": TimeWindow(HOUR),
    "labels-day": History(DAY),
    "scores-hour": TimeWindow(HOUR, template=Curve()),
    "scores-day": History(DAY, template=Curve()),
}


def serve_rows(directory, worker, start, stop):
    """Predict, score and learn from the rows in `range(start, stop)` assigned to `worker`."""
    paths = {name: Path(directory, f"{name}-{worker}.json") for name in TEMPLATES}
    model_path = Path(directory, f"model-{worker}.pickle")
    if model_path.exists():
        model = pickle.loads(model_path.read_bytes())
        monitors = {name: load(path) for name, path in paths.items()}
    else:
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        monitors = {name: Grouped(template=template) for name, template in TEMPLATES.items()}

    for index, (x, y) in enumerate(datasets.Shuttle().take(stop)):
        if index >= start and index % 2 == worker:
            segment = "high" if x["f3"] > 83 else "low"
            timestamp = START + timedelta(seconds=15 * index)
            score = model.predict_proba_one(x)[True]
            for name, monitor in monitors.items():
                prediction = score if "scores" in name else int(score > 0.5)
                monitor.update(segment, y, prediction, t=timestamp)
            model.learn_one(x, y)

    model_path.write_bytes(pickle.dumps(model))
    for name, monitor in monitors.items():
        monitor.save(paths[name])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for start, stop in [(0, 8000), (8000, 17_280)]:  # New processes for each half.
            with ProcessPoolExecutor(2) as pool:
                futures = [
                    pool.submit(serve_rows, directory, worker, start, stop) for worker in (0, 1)
                ]
                for future in futures:
                    future.result()
        merged = {
            name: sum(map(load, Path(directory).glob(f"{name}-*.json"))) for name in TEMPLATES
        }

    print(
        "The last hour", merged["labels-hour"].report(), merged["scores-hour"].report(), sep="\n\n"
    )
    recalls = merged["labels-day"].recall(positive=1)
    aucs = merged["scores-day"].roc_auc()
    for segment, recall_by_day in recalls.items():
        for day, recall in recall_by_day.items():
            print(f"{segment:4} {day:%b %d}: recall {recall:.3f}, AUC {aucs[segment][day]:.3f}")
    print(f"{merged['labels-day'].total:,.0f} rows in all")
