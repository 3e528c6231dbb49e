"""Recipes for the stored states that every later release must load, and their recorded results.

`python -m tests.frozen [NAME...]` writes the named fixtures, by default all, in the current format
version. It never overwrites a file.

A recipe is a pair `(create_state, feed)`. `feed(state, phase)` adds the rows of phase 0 before the
state is saved, and those of phase 1 after it is loaded.
"""

import json
import pickle
import random
import sys
from datetime import UTC, date, datetime, timedelta
from functools import partial
from http import HTTPMethod

from river import datasets, forest

from streamprec import (
    Accumulator,
    Alarm,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Entities,
    Fading,
    Grouped,
    History,
    Ledger,
    Multilabel,
    Report,
    Scorer,
    SegmentReport,
    TimeWindow,
    TopK,
    Window,
)
from streamprec import river as metrics
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
TEXT_LABELS = ["cat", "dog", "émeu", "", "a\nb"]
INTEGER_LABELS = list(range(-1, 89))
BOOLEAN_LABELS = [False, True]
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
TEXT_SETTINGS = {
    "classes": ["dog", "cat", "", "émeu", "yak"],
    "positive": "cat",
    "ignore": ["a\nb", None],
}
INTEGER_SETTINGS = {"ignore": [-1], "over": "seen"}
WEIGHTS = (1, 0.1, 2.5, 0.7)
KEYS = [
    None,
    "eu",
    0.5,
    ("eu", 1, None),
    date(2030, 1, 1),
    (datetime(2030, 1, 1, 9), "x"),
    datetime(2030, 1, 1, 9, tzinfo=UTC),
]
NOON = datetime(2030, 1, 1, 12)
MINUTE = timedelta(minutes=1)
INDICES_BY_PHASE = [range(300), range(300, 350)]


def generate_rows(phase, labels, weights=WEIGHTS):
    """Yield (index, y_true, y_pred, weight)."""
    rng = random.Random(phase)

    def choose_from(options):
        # Only the sequence of `random()` is guaranteed to be stable across Python versions.
        return options[int(rng.random() * len(options))]

    for index in INDICES_BY_PHASE[phase]:
        y_true = choose_from(labels)
        y_pred = y_true if rng.random() < 0.6 else choose_from([*labels, None])
        yield index, y_true, y_pred, choose_from(weights)


def get_key(index):
    return KEYS[index % len(KEYS)]


def to_epoch_seconds(offset_seconds):
    return 1.9e9 + offset_seconds


def to_naive_datetime(offset_seconds):
    return NOON + timedelta(seconds=offset_seconds)


def to_aware_datetime(offset_seconds):
    return to_naive_datetime(offset_seconds).replace(tzinfo=UTC)


def to_label(index, y_pred):
    return y_pred


def to_score(index, y_pred):
    return (index % 50 + 40 * (y_pred == "cat")) / 97


def to_probabilities(index, y_pred):
    return {
        label: (index * class_index % 7 + 5 * (label == y_pred)) / 11
        for class_index, label in enumerate(TEXT_LABELS)
    }


def to_logits(index, y_pred):
    """Each row has its own offset, so that raw logits and their softmax rank differently."""
    probabilities = to_probabilities(index, y_pred)
    return {label: 8 * value + index % 9 - 6 for label, value in probabilities.items()}


def to_model_predictions(index, y_pred):
    return {"old": y_pred, "new": TEXT_LABELS[index % 2]}


def create_label_feed(labels, weights=WEIGHTS):
    def feed(state, phase):
        for _, y_true, y_pred, weight in generate_rows(phase, labels, weights):
            state.update(y_true, y_pred, weight)

    return feed


def create_revert_feed(labels):
    def feed(state, phase):
        create_label_feed(labels)(state, phase)
        for _, y_true, y_pred, weight in list(generate_rows(0, labels))[phase::3]:
            state.revert(y_true, y_pred, weight)

    return feed


def create_timed_feed(labels, to_timestamp):
    def feed(state, phase):
        for index, y_true, y_pred, weight in generate_rows(phase, labels):
            if index % 37 == 36:
                delay = 200
            elif index % 5 == 4:
                delay = 20
            else:
                delay = 0
            state.update(y_true, y_pred, weight, t=to_timestamp(index - delay))

    return feed


def create_keyed_feed(labels, weights=WEIGHTS):
    def feed(state, phase):
        for index, y_true, y_pred, weight in generate_rows(phase, labels, weights):
            state.update(get_key(index), y_true, y_pred, weight)

    return feed


def create_multilabel_feed(labels):
    def feed(state, phase):
        for index, y_true, y_pred, weight in generate_rows(phase, labels):
            state.update({y_true, labels[index % 3]}, {y_pred, labels[index % 4]} - {None}, weight)

    return feed


def create_score_feed(labels, scores):
    def feed(state, phase):
        # Phase 1 uses only scores on version 1's bin thresholds, where binning is lossless.
        options = scores if phase == 0 else scores[:3]
        for index, y_true, y_pred, weight in generate_rows(phase, labels):
            score_index = index + 1 if y_pred == labels[0] else index
            state.update(y_true, options[score_index % len(options)], weight)

    return feed


def create_converted_feed(convert, to_timestamp=None, is_keyed=False):
    """Return a feed whose predictions are `convert(index, y_pred)`."""

    def feed(state, phase):
        for index, y_true, y_pred, weight in generate_rows(phase, TEXT_LABELS):
            key = [get_key(index)] if is_keyed else []
            keywords = {"t": to_timestamp(index)} if to_timestamp else {}
            state.update(*key, y_true, convert(index, y_pred), weight, **keywords)

    return feed


def create_ledger_feed(create_shard, feed_shard):
    def feed(ledger, phase):
        shard = create_shard()
        feed_shard(shard, phase)
        batches = [("a", 0), ("a", 1 + phase), ("a", 7), (KEYS[3], phase), (KEYS[4], 2)]
        for source, batch_id in batches:
            ledger.add(source, batch_id, shard)

    return feed


def feed_tag_ids(state, phase):
    for index, y_true, y_pred, weight in generate_rows(phase, range(len(TAGS))):
        state.update([index % 4, y_true, -100, 2], [index % 4, y_pred or 0, 1, 2], weight)


def create_padded_feed(convert):
    """Return a feed of multilabel rows that each have one unknown cell."""

    def feed(state, phase):
        for index, y_true, y_pred, weight in generate_rows(phase, TEXT_LABELS):
            flags = {label: label == y_true for label in TEXT_LABELS}
            flags[TEXT_LABELS[index % 3]] = -100
            scores = to_probabilities(index, y_pred)
            state.update(flags, {label: convert(x) for label, x in scores.items()}, weight)

    return feed


def create_alarm_feed(template, to_timestamp):
    def feed(alarm, phase):
        history = Grouped(template=template)
        for history_phase in range(phase + 1):
            for index, y_true, y_pred, _ in generate_rows(history_phase, TEXT_LABELS):
                keywords = {"t": to_timestamp(index)} if to_timestamp else {}
                history.update(get_key(index), y_true, y_pred, **keywords)
        alarm.check_history(history)

    return feed


def feed_forest(model, phase):
    if phase == 0:
        for x, y in datasets.Phishing().take(40):
            model.learn_one(x, y)
    else:
        # Update the metrics directly, so that the results do not depend on river's training.
        for metric in model._metrics:
            create_label_feed(BOOLEAN_LABELS, [1.0])(metric, phase)


def feed_nothing(state, phase):
    """The feed of an object that has no `update`."""


def build_state(create_state, feed):
    state = create_state()
    feed(state, 0)
    return state


create_time_window = partial(TimeWindow, 2 * MINUTE, MINUTE / 6)

JSON_RECIPES = {
    "accumulator-set": (
        partial(Accumulator, **TEXT_SETTINGS, over=["cat", "yak"]),
        create_revert_feed(TEXT_LABELS),
    ),
    "accumulator-wide": (
        partial(Accumulator, **INTEGER_SETTINGS),
        create_revert_feed(INTEGER_LABELS),
    ),
    "accumulator-flags": (Accumulator, create_label_feed(BOOLEAN_LABELS, [1])),
    "confusion-set": (partial(Confusion, **TEXT_SETTINGS), create_revert_feed(TEXT_LABELS)),
    "confusion-wide": (partial(Confusion, **INTEGER_SETTINGS), create_revert_feed(INTEGER_LABELS)),
    "window-set": (partial(Window, 70, **TEXT_SETTINGS), create_label_feed(TEXT_LABELS)),
    "window-wide": (partial(Window, 130, ignore=[-1]), create_label_feed(INTEGER_LABELS, [1])),
    "window-filling": (
        partial(Window, 320, over=[1, 2, 99]),
        create_label_feed(INTEGER_LABELS, [1, 1e18]),
    ),
    "time_window-set": (
        partial(create_time_window, **TEXT_SETTINGS),
        create_timed_feed(TEXT_LABELS, to_aware_datetime),
    ),
    "time_window-wide": (
        partial(create_time_window, ignore=[-1]),
        create_timed_feed(INTEGER_LABELS, to_naive_datetime),
    ),
    "time_window-sixtieths": (
        partial(TimeWindow, MINUTE * 5 / 3),
        create_timed_feed(BOOLEAN_LABELS, to_epoch_seconds),
    ),
    "fading-set": (partial(Fading, 12.5, **TEXT_SETTINGS), create_label_feed(TEXT_LABELS)),
    "fading-wide": (partial(Fading, 3, ignore=[-1]), create_label_feed(INTEGER_LABELS)),
    "fading-on-time": (
        partial(Fading, MINUTE / 2, **INTEGER_SETTINGS),
        create_timed_feed(INTEGER_LABELS, to_aware_datetime),
    ),
    "grouped-set": (partial(Grouped, **TEXT_SETTINGS), create_keyed_feed(TEXT_LABELS)),
    "grouped-wide": (partial(Grouped, ignore=[-1]), create_keyed_feed(INTEGER_LABELS)),
    "multilabel-set": (
        partial(Multilabel, classes=TEXT_SETTINGS["classes"], ignore=["a\nb"], over="seen"),
        create_multilabel_feed(TEXT_LABELS),
    ),
    "multilabel-wide": (Multilabel, create_multilabel_feed(INTEGER_LABELS)),
    "curve-set": (
        partial(Curve, positive="cat", ignore=["a\nb"]),
        create_score_feed(TEXT_LABELS, [0.0, 0.5, 1.0, 0.3, 0.3001, 1e-20, 1 - 1e-12, 0.77]),
    ),
    "curve-logits": (
        partial(Curve, logits=True),
        create_score_feed([1, 0], [-2.5, 0.0, 7.25, -1e9, 500.0, 0.1, 31.7]),
    ),
    "ledger-grouped": (
        Ledger,
        create_ledger_feed(partial(Grouped, **INTEGER_SETTINGS), create_keyed_feed(INTEGER_LABELS)),
    ),
    "ledger-time_window": (
        Ledger,
        create_ledger_feed(
            partial(create_time_window, **TEXT_SETTINGS),
            create_timed_feed(TEXT_LABELS, to_naive_datetime),
        ),
    ),
    "ledger-curve": (
        Ledger,
        create_ledger_feed(Curve, create_score_feed([1, 0], [0.0, 0.5, 1.0, 0.3])),
    ),
    # Added in version 2.
    "top_k": (partial(TopK, 2), create_converted_feed(to_probabilities)),
    "class_curves": (ClassCurves, create_converted_feed(to_probabilities)),
    "comparison": (Comparison, create_converted_feed(to_model_predictions)),
    "history-on-rows": (
        partial(History, 70, template=Confusion()),
        create_converted_feed(to_label),
    ),
    "history-on-time": (
        partial(History, MINUTE, keep=3 * MINUTE, **TEXT_SETTINGS),
        create_converted_feed(to_label, to_aware_datetime),
    ),
    "window-curve": (
        partial(Window, 70, template=Curve(positive="cat")),
        create_converted_feed(to_score),
    ),
    "fading-comparison": (
        partial(Fading, 40, template=Comparison()),
        create_converted_feed(to_model_predictions),
    ),
    "time_window-top_k": (
        partial(create_time_window, template=TopK(2)),
        create_converted_feed(to_probabilities, to_naive_datetime),
    ),
    "grouped-history": (
        partial(Grouped, template=History(MINUTE, template=Curve(positive="cat"))),
        create_converted_feed(to_score, to_epoch_seconds, is_keyed=True),
    ),
    "class_curves-logits": (partial(ClassCurves, logits=True), create_converted_feed(to_logits)),
    "window-class_curves-logits": (
        partial(Window, 70, template=ClassCurves(logits=True)),
        create_converted_feed(to_logits),
    ),
    # Added in version 3.
    "entities": (partial(Entities, scheme="IOB2", names=TAGS, ignore=[-100]), feed_tag_ids),
    "window-entities": (
        partial(Window, 70, template=Entities(names=TAGS, ignore=[-100])),
        feed_tag_ids,
    ),
    "multilabel-ignore_values": (
        partial(Multilabel, ignore_values=[-100]),
        create_padded_feed(lambda score: score >= 0.5),
    ),
    "window-class_curves-ignore_values": (
        partial(Window, 70, template=ClassCurves(ignore_values=[-100])),
        create_padded_feed(float),
    ),
    "history-days": (
        partial(History, "day", 5, tz="Europe/Berlin", max_clock_skew=None, max_gap=None),
        create_converted_feed(to_label, lambda index: to_aware_datetime(3600 * index)),
    ),
    "history-naive-months": (
        partial(History, "month"),
        create_converted_feed(to_label, lambda index: to_naive_datetime(40_000 * index)),
    ),
    "grouped-last": (
        lambda: Grouped(template=History(MINUTE)).last(MINUTE),
        create_keyed_feed(TEXT_LABELS),
    ),
    "alarm-on-time": (
        partial(
            Alarm,
            "recall",
            baseline=dict.fromkeys(KEYS, 0.95),
            drop=0.3,
            label_delay=MINUTE / 6,
            rows_per_false_alarm=20,
            positive="cat",
        ),
        create_alarm_feed(History(MINUTE / 3), to_aware_datetime),
    ),
    "alarm-on-rows": (
        partial(Alarm, "accuracy", baseline=0.8, drop=0.2, rows_per_false_alarm=20),
        create_alarm_feed(History(5), None),
    ),
}

START_SECONDS = 1_700_000_000
DAY_SECONDS = 86_400
INITIAL_OFFSETS = list(range(100))
# Version 2 saved the 20 rows after a forward gap, or after the first row, as `waiting`.
OFFSETS_WITH_WAITING_ROWS = {
    "first_rows": [5, 0, 9, 7],
    "gap": [*INITIAL_OFFSETS, DAY_SECONDS, *range(100, 109), DAY_SECONDS + 1],
    "outlier": [*INITIAL_OFFSETS, 300 * DAY_SECONDS, *range(DAY_SECONDS, DAY_SECONDS + 12)],
}


def create_offset_feed(offsets, convert=to_label, is_keyed=False, is_last_reverted=False):
    """Return a feed with a row at each of `offsets`, in seconds. Phase 1 starts at the last one."""

    def feed(state, phase):
        phase_offsets = offsets if phase == 0 else range(offsets[-1], offsets[-1] + 30)
        rows = generate_rows(phase, TEXT_LABELS)
        for offset, (index, y_true, y_pred, weight) in zip(phase_offsets, rows):
            key = [get_key(index)] if is_keyed else []
            arguments = (*key, y_true, convert(index, y_pred), weight)
            state.update(*arguments, t=START_SECONDS + offset)
        if is_last_reverted and phase == 0:
            state.revert(*arguments, t=START_SECONDS + offset)

    return feed


def generate_waiting_recipes():
    create_window = partial(create_time_window, positive="cat")
    confusion = Confusion(positive="cat")
    scopes = {
        "time_window": (create_window, to_label),
        "history": (partial(History, MINUTE, keep=3 * MINUTE, template=confusion), to_label),
        "fading": (partial(Fading, MINUTE / 2, positive="cat"), to_label),
        "time_window-curve": (
            partial(create_time_window, template=Curve(positive="cat")),
            to_score,
        ),
    }
    for scope_name, (create_scope, convert) in scopes.items():
        for case, offsets in OFFSETS_WITH_WAITING_ROWS.items():
            feed = create_offset_feed(offsets, convert)
            yield f"waiting-{scope_name}-{case}", (create_scope, feed)
        if convert is to_label:
            offsets = OFFSETS_WITH_WAITING_ROWS["outlier"]
            create_grouped = partial(Grouped, template=create_scope())
            keyed_feed = create_offset_feed(offsets, is_keyed=True)
            yield f"waiting-grouped-{scope_name}", (create_grouped, keyed_feed)

    def feed_ledger(ledger, phase):
        shard = Grouped(template=create_window())
        create_offset_feed(OFFSETS_WITH_WAITING_ROWS["gap"], is_keyed=True)(shard, phase)
        ledger.add("a", phase, shard)

    yield "waiting-ledger", (Ledger, feed_ledger)
    reverting_feed = create_offset_feed([*INITIAL_OFFSETS, DAY_SECONDS], is_last_reverted=True)
    yield "waiting-time_window-reverted", (create_window, reverting_feed)


WAITING_RECIPES = dict(generate_waiting_recipes())
JSON_RECIPES |= WAITING_RECIPES


def load_mixed_label_accumulator():
    """Only a version 1 state can contain labels of incompatible types."""
    return pickle.loads((FIXTURES / "v1" / "frozen" / "accumulator-mixed.pickle").read_bytes())


PICKLE_ONLY_RECIPES = {
    "accumulator-tuples": (Accumulator, create_revert_feed([("a", 1), ("b", 2), ("c",)])),
    "accumulator-mixed": (
        load_mixed_label_accumulator,
        create_revert_feed([("a", 1), date(2030, 1, 1), HTTPMethod.GET, "x"]),
    ),
    "window-dates": (
        partial(Window, 70),
        create_label_feed([date(2030, 1, day) for day in (1, 2, 3)]),
    ),
    "river-accuracy": (metrics.Accuracy, create_label_feed(INTEGER_LABELS, [1.0])),
    "river-mcc": (metrics.MCC, create_label_feed(BOOLEAN_LABELS, [1.0])),
    "river-kappa": (metrics.CohenKappa, create_revert_feed(TEXT_LABELS)),
    "river-fbeta": (partial(metrics.FBeta, 2, pos_val="cat"), create_revert_feed(TEXT_LABELS)),
    "river-macro": (
        partial(metrics.MacroFBeta, 0.5, template=Window(70)),
        create_label_feed(INTEGER_LABELS),
    ),
    "river-any": (
        partial(metrics.Metric, "goodness", "macro", Fading(40), beta=2, over=["cat", "dog"]),
        create_label_feed(TEXT_LABELS),
    ),
    "river-forest": (
        lambda: forest.ARFClassifier(n_models=2, metric=metrics.MacroF1(), seed=1),
        feed_forest,
    ),
    "scorer": (
        partial(Scorer, "fbeta", "binary", beta=2, positive="b", ignore=["c"]),
        feed_nothing,
    ),
    "segment-report-intervals": (
        lambda: build_state(Grouped, create_keyed_feed(BOOLEAN_LABELS, [1])).report(intervals=True),
        feed_nothing,
    ),
    "scorer-roc_auc": (partial(Scorer, "roc_auc", positive="b"), feed_nothing),
    "counts": (lambda: build_state(*JSON_RECIPES["accumulator-set"]).counts(), feed_nothing),
    "report": (
        lambda: build_state(*JSON_RECIPES["accumulator-flags"]).report(intervals=True),
        feed_nothing,
    ),
    "segment-report": (lambda: build_state(*JSON_RECIPES["grouped-set"]).report(), feed_nothing),
}
RECIPES = JSON_RECIPES | PICKLE_ONLY_RECIPES


def compute_answers(name, state):
    """Return the query results as a flat dict of floats, keyed by the `repr` of labels and keys."""
    results = dict(flatten_results("", run_queries(state)))
    if name in WAITING_RECIPES:
        scope = state.overall() if isinstance(state, Ledger) else state
        results["late"] = scope.late
    return results


def run_queries(state):
    """Return nested query results. Their keys are stored in the `.answers` files."""
    if isinstance(state, Alarm):
        saved = json.loads(state.to_json())["state"]
        sums = [sum(saved[name]["values"]) for name in ("statistics", "cursors")]
        return {"firing": dict.fromkeys(state.firing_keys, 1), "sums": sums}
    if isinstance(state, Ledger):
        batches = [(source, batch_id) for source in ("a", *KEYS[3:5]) for batch_id in range(4)]
        is_counted = {batch: batch in state for batch in batches}
        return {"counted": is_counted, "sum": run_queries(state.overall())}
    is_grouped_history = isinstance(state, Grouped) and any(
        isinstance(segment, History) for segment in state.values()
    )
    if isinstance(state, History) or is_grouped_history:
        return {key: run_queries(partition) for key, partition in state.items()}
    summary = state.snapshot() if isinstance(state, Window | TimeWindow | Fading) else state
    if isinstance(summary, Comparison):
        return {model_name: run_queries(summary[model_name]) for model_name in summary}
    if isinstance(summary, TopK | ClassCurves):
        return summary.scores()
    if isinstance(summary, Entities):
        return {"counts": summary.counts(), "scores": summary.scores()}
    if isinstance(summary, Curve):
        areas = [summary.total, summary.average_precision(), summary.roc_auc()]
        points = [column.tolist() for column in summary.points()[:2]]
        return {"areas": areas, "points": points, "at": summary.at(0.5)[0].counts()}
    if isinstance(state, Grouped):
        segments = {key: list(segment.counts().values()) for key, segment in state.items()}
        overall = run_queries(state.overall())
        return {"segments": segments, "f1": state.score("f1", "macro"), "overall": overall}
    if isinstance(state, forest.ARFClassifier):
        return [run_queries(metric) for metric in state._metrics]
    if isinstance(state, metrics.Metric):
        return [state.get(), state.accumulator.total, state.clone().accumulator.total]
    if isinstance(state, Scorer):
        outputs = [0.5, 0.9, 0.2, 0.6] if state.measure == "roc_auc" else list("abbb")
        return state(lambda X: X, outputs, list("bbac"))
    if isinstance(state, Report):
        return [state.to_dict()["classes"], len(str(state).splitlines())]
    if isinstance(state, SegmentReport):
        return [state.to_dict()["segments"], len(str(state).splitlines())]
    if isinstance(state, dict):
        return {label: counts.fn for label, counts in state.items()}
    return run_class_count_queries(state)


def run_class_count_queries(state):
    results = {
        "counts": state.counts(),
        "classes": {label: index for index, label in enumerate(state.classes)},
        "macro": state.f1("macro"),
        "weighted": state.f1("weighted"),
        "micro": state.f1("micro"),
        "total": state.total,
        "accuracy": state.accuracy(),
    }
    if isinstance(state, Multilabel):
        return results | {"samples": state.jaccard("samples")}
    if "cat" in state.classes:
        results["auto"] = state.precision()
    if isinstance(state, Confusion):
        results["confused"] = {
            (y_true, y_pred): weight for y_true, y_pred, weight in state.most_confused(1000)
        }
    if isinstance(state, TimeWindow):
        results["late"] = state.late
    results |= {"abstained": state.abstained, "skipped": state.skipped, "kappa": state.kappa()}
    return results


def flatten_results(path, value):
    """Yield (path, float) for each number in nested dicts, lists and tuples."""
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from flatten_results(f"{path}/{key!r}" if path else str(key), item)
    else:
        yield path, float(value)


def write_fixtures(names):
    version = json.loads(Accumulator().to_json())["version"]
    directory = FIXTURES / f"v{version}" / "frozen"
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        create_state, feed = RECIPES[name]
        state = build_state(create_state, feed)
        with open(directory / f"{name}.pickle", "xb") as file:
            pickle.dump(state, file)
        if name in JSON_RECIPES:
            state.save(directory / f"{name}.json")
        before = compute_answers(name, state)
        feed(state, 1)
        after = compute_answers(name, state)
        (directory / f"{name}.answers").write_text(json.dumps([before, after]))


if __name__ == "__main__":
    write_fixtures(sys.argv[1:] or RECIPES.keys() - WAITING_RECIPES.keys())
