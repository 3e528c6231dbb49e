"""Flat scores, frames and Prometheus."""

import math
import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from http.client import HTTPConnection

import narwhals as nw
import numpy as np
import pytest
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import binomtest
from sklearn import metrics

from streamprec import (
    Accumulator,
    ClassCurves,
    Comparison,
    Confusion,
    Curve,
    Grouped,
    History,
    Multilabel,
    TimeWindow,
    TopK,
    Window,
    load_all,
)
from streamprec.prometheus import Collector
from streamprec.summaries.accumulator import AccumulatorState
from tests.kinds import KINDS, generate_rows
from tests.support import count_pairs, feed_batch

NOON, HOUR = datetime(2030, 1, 1, 12, tzinfo=UTC), timedelta(hours=1)


def test_scores_resolve_the_auto_average_from_all_rows():
    binary, multiclass = count_pairs("0011", "0111"), count_pairs("012", "011")
    assert binary.scores("val/") == {
        "val/precision": 2 / 3,
        "val/recall": 1,
        "val/f1": 0.8,
        "val/accuracy": 0.75,
        "val/total": 4,
    }
    assert multiclass.scores()["recall"] == multiclass.recall("macro")
    assert count_pairs("ab", "aa").scores()["recall"] == 0.5
    assert binary.scores(average="macro")["recall"] == 0.75


def test_scores_are_named_by_path_and_include_late_rows():
    grouped = Grouped(template=TimeWindow(HOUR))
    grouped.update_many([("eu", 1), ("us", 2), ("us", 2)], [1, 0, 1], [1, 0, 1], t=[9000, 9000, 0])
    scores = grouped.scores()
    assert (scores["recall"], scores["eu/1/recall"], scores["late"]) == (1, 1, 1)
    assert math.isnan(scores["us/2/recall"])


def assert_valid_in_mlflow(names):
    for name in names:
        assert re.fullmatch(r"[/\w.\- :]{1,250}", name), name
        assert posixpath.normpath(name) == name
        assert not name.startswith(("/", ".."))


def create_grouped(keys, **keywords):
    """Return a `Grouped` in which the i-th key has the total i + 1."""
    grouped = Grouped(**keywords)
    for i, key in enumerate(keys):
        grouped.update(key, 1, 1, i + 1)
    return grouped


class SameRepr:
    def __repr__(self):
        return "same"


AMBIGUOUS_KEYS = [
    [("a/b", "c"), ("a", "b/c"), "a/b/c"],
    [None, "None", "", '""', (), "()", " "],
    ["<18", ">18", "_18", "18+", "a\nb", "a,b", "\udc80", "\\udc80"],
    ["/api", "api/", "api", "a//b", ".", "..", "...", "../x", "a/./b"],
    ["x" * 300 + "a", "x" * 300 + "b"],
    ["a", ("a",), (("a",),)],
    [SameRepr(), SameRepr(), SameRepr()],
]


@pytest.mark.parametrize("prefix", ["", "val/"])
@pytest.mark.parametrize("keys", AMBIGUOUS_KEYS)
def test_every_segment_gets_a_distinct_valid_name(keys, prefix):
    grouped = create_grouped(keys)
    scores = grouped.scores(prefix)
    assert_valid_in_mlflow(scores)
    totals = sorted(value for name, value in scores.items() if name.endswith("total"))
    assert totals == sorted([grouped.total, *(partition.total for partition in grouped.values())])
    assert len(totals) >= len(keys)


def test_valid_names_are_unchanged_and_do_not_depend_on_other_keys():
    keys = ["org/model", "New York", "Zürich", "v1.2-b", "12:30", None, "18+"]
    scores = create_grouped(keys).scores()
    assert [scores[f"{key}/total"] for key in keys[:-1]] == [1, 2, 3, 4, 5, 6]
    assert create_grouped(["18+"]).scores().keys() <= scores.keys()


def test_a_model_and_a_segment_with_the_same_path_are_both_exported():
    grouped = feed_batch(
        Grouped(template=Comparison()), ["a", "z"], [1, 1], {"a/b": [1, 1], "b": [0, 1]}
    )
    accuracies = [x for name, x in grouped.scores().items() if name.endswith("accuracy")]
    assert sorted(accuracies) == [0, 0.5, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        (NOON.astimezone(timezone(2 * HOUR)), "2030-01-01 12:00:00Z/total"),
        (NOON.replace(tzinfo=None), "2030-01-01 12:00:00/total"),
        (3600, "3600.0/total"),
    ],
)
def test_period_names_are_valid(timestamp, expected):
    scores = feed_batch(History(HOUR), [1], [1], t=[timestamp]).scores()
    assert_valid_in_mlflow(scores)
    assert scores[expected] == 1


def test_a_frame_keeps_every_key_column():
    frame = create_grouped([("a", "b")], by=["total", "total_key"]).to_frame()
    assert frame[["total_key_key", "total_key", "total"]].to_numpy().tolist() == [["a", "b", 1]]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_frame_has_a_column_for_each_level_and_nulls_for_undefined_scores(backend):
    grouped = Grouped(template=History(HOUR, template=Comparison()), by=["shop", "total"])
    predictions = {"old": [1, 0], "new": [0, 0]}
    grouped.update_many([("a", 7), ("b", 7)], [1, 0], predictions, t=[NOON, NOON + HOUR])
    frame = nw.from_native(grouped.to_frame(backend=backend))
    assert frame.columns[:5] == ["shop", "total_key", "period", "model", "precision"]
    assert frame.row(0) == ("a", 7, NOON, "old", 1, 1, 1, 1, 1, 0)
    assert frame["precision"].is_null().to_list() == [False, True, True, True]
    by_class = nw.from_native(grouped.to_frame(True, backend))
    assert by_class.select("model", "class", "support").rows()[:3] == [
        ("old", 1, 1),
        ("new", 0, 0),
        ("new", 1, 1),
    ]


def test_a_frame_by_class_equals_the_scores_of_each_partition():
    grouped = KINDS["accumulator, history on time, keyed"].create_filled(generate_rows(0))
    for row in grouped.to_frame(per_class=True).itertuples(index=False):
        partition = grouped[None if row.key != row.key else row.key][row.period]
        assert (row.f1, row.support) == (
            partition.f1("none")[row[2]],
            partition.counts()[row[2]].support,
        )
    with pytest.raises(ValueError, match="no classes"):
        Curve().to_frame(per_class=True)


def test_scores_per_class_equal_sklearn():
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 60))
    acc, names = feed_batch(Accumulator(), y_true, y_pred), ["ant", "bee", "cat"]
    columns = metrics.precision_recall_fscore_support(y_true, y_pred, average=None)
    expected = acc.scores("val/") | {
        f"val/class/{name}/{measure}": value
        for measure, column in zip(["precision", "recall", "f1", "support"], columns)
        for name, value in zip(names, column)
    }
    assert acc.scores("val/", per_class=True, names=names) == pytest.approx(expected)
    assert acc.scores(per_class=True)["class/2/recall"] == pytest.approx(columns[1][2])
    with pytest.raises(ValueError, match="needs per_class=True"):
        acc.scores(names=names)


@pytest.mark.parametrize(
    "names", [["crane", "crane"], ["<18", ">18"], ["", ".."], ["x" * 300 + "a", "x" * 300 + "b"]]
)
def test_every_class_gets_a_distinct_valid_name(names):
    scores = count_pairs([0, 1], [0, 1], [3, 4]).scores("val/", per_class=True, names=names)
    assert_valid_in_mlflow(scores)
    assert [value for name, value in scores.items() if name.endswith("support")] == [3, 4]


def test_a_class_and_a_segment_with_the_same_path_are_both_exported():
    keys = ["a", "class/a", ("class", "a")]
    scores = feed_batch(Grouped(), keys, ["a"] * 3, ["a"] * 3).scores(per_class=True)
    assert sum(name.endswith("recall") for name in scores) == 2 * (1 + len(keys))


@pytest.mark.parametrize("kind_name", [n for n in KINDS if not n.startswith(("curve", "custom"))])
def test_scores_per_class_include_every_row_of_the_frame_by_class(kind_name):
    kind = KINDS[kind_name]
    assert kind.create().scores(per_class=True).keys() == kind.create().scores().keys()
    accumulator = kind.create_filled(generate_rows(0, 30))
    scores, frame = accumulator.scores(per_class=True), accumulator.to_frame(per_class=True)
    assert_valid_in_mlflow(scores)
    assert scores.keys() > accumulator.scores().keys()
    measure = "roc_auc" if "roc_auc" in frame else "recall"
    values = [
        x for name, x in scores.items() if re.search(f"class/./{measure}$|all/{measure}", name)
    ]
    np.testing.assert_array_equal(values[-len(frame) :], frame[measure])


def compute_wilson_row(success_count, trial_count):
    test = binomtest(success_count, trial_count)
    return [test.statistic, *test.proportion_ci(method="wilson")]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_frame_has_the_named_measures_and_their_wilson_bounds(backend):
    grouped = Grouped(by="recall_low")
    grouped.update_many(list("aaaab"), [1, 1, 0, 0, 0], [1, 0, 0, 1, 0], w=[8, 2, 27, 3, 5])
    native = grouped.to_frame(backend=backend, measures=["recall", "specificity"], intervals=True)
    frame = nw.from_native(native)
    assert frame.columns == [
        "recall_low_key",
        *(name + end for name in ("recall", "specificity") for end in ("", "_low", "_high")),
        "total",
    ]
    expected = [*compute_wilson_row(8, 10), *compute_wilson_row(27, 30), 40]
    assert frame.row(0)[1:] == pytest.approx(expected)
    assert frame.select(nw.all().is_null()).row(1) == (False, *[True] * 3, *[False] * 4)


def test_named_measures_use_the_average_of_the_main_scores():
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 60))
    window = feed_batch(Window(100), y_true, y_pred)
    for average, sklearn_average in [("auto", "macro"), ("weighted", "weighted")]:
        frame = window.to_frame(average=average, measures=iter(["jaccard", "kappa"]))
        jaccard = metrics.jaccard_score(y_true, y_pred, average=sklearn_average)
        kappa = metrics.cohen_kappa_score(y_true, y_pred)
        assert frame.iloc[0].tolist() == pytest.approx([jaccard, kappa, 60])
    frame = window.to_frame(per_class=True, measures=["accuracy", "jaccard"])
    assert list(frame.jaccard) == pytest.approx(metrics.jaccard_score(y_true, y_pred, average=None))
    assert list(window.to_frame(measures="mcc")) == ["mcc", "total"]


@pytest.mark.parametrize("kind_name", [name for name in KINDS if "fading" not in name])
def test_every_kind_has_a_frame_of_a_named_measure_and_with_intervals(kind_name):
    kind = KINDS[kind_name]
    accumulator = kind.create_filled(generate_rows(0, 30))
    expected, frame = accumulator.to_frame(), accumulator.to_frame(intervals=True)
    assert frame[list(expected)].equals(expected)
    measure = expected.columns[list(expected).index("total") - 1]
    assert accumulator.to_frame(measures=[measure])[measure].equals(expected[measure])
    assert list(kind.create().to_frame(intervals=True))[-1] == list(frame)[-1]
    if kind_name.startswith(("accumulator", "confusion", "multilabel", "comparison")):
        is_within = frame.accuracy.between(frame.accuracy_low, frame.accuracy_high)
        assert is_within.equals(frame.total > 0)


def test_a_frame_by_model_and_class_has_the_bounds_of_each():
    both = feed_batch(Comparison(), [1, 0, 0], {"old": [1, 1, 0], "new": [1, 0, 0]}, [5, 2, 6])
    frame = both.to_frame(True, measures=["specificity", "accuracy"], intervals=True)
    row = frame.set_index(["model", "class"]).loc["old", 1]
    assert row.tolist() == pytest.approx(
        [*compute_wilson_row(6, 8), *compute_wilson_row(11, 13), 13, 5]
    )


def test_a_named_measure_without_a_closed_form_interval_needs_a_confusion():
    rows = list("abcabc"), list("abbcbc"), 9
    history = feed_batch(History(3), *rows)
    assert {"f1", "recall_low", "f1_low"} - set(history.to_frame(intervals=True)) == {"f1_low"}
    with pytest.raises(ValueError, match=r"no interval for the 'macro' average of f1.*Confusion"):
        history.to_frame(measures=["f1"], intervals=True)
    history = feed_batch(History(3, template=Confusion()), *rows)
    row = history.to_frame(measures=["f1"], level=0.9).iloc[1]
    assert (row.f1_low, row.f1_high) == history[3].interval("f1", "macro", level=0.9)


def test_the_advice_for_multilabel_intervals_gives_a_frame_by_label():
    tags = feed_batch(Multilabel(), [{"a", "b"}, set(), {"b"}], [{"a"}, {"a"}, {"b"}], [4, 2, 7])
    with pytest.raises(ValueError, match="Pass the average 'none'"):
        tags.to_frame(measures=["specificity"], intervals=True)
    frame = tags.to_frame(average="none", measures=["specificity"], intervals=True)
    assert frame.iloc[0].tolist()[1:4] == pytest.approx(compute_wilson_row(7, 9))


@pytest.mark.parametrize("average", ["auto", "macro", "micro", "none"])
def test_the_intervals_of_an_accumulator_are_not_computed_per_partition(monkeypatch, average):
    def count_created_states(row_count):
        history, states = feed_batch(History(2), [0, 1] * row_count, [1] * 2 * row_count), []
        with monkeypatch.context() as patch:
            reset_state = AccumulatorState.reset_state
            patch.setattr(AccumulatorState, "reset_state", lambda s: states.append(reset_state(s)))
            measures = ["recall", "specificity"] if average in ("auto", "none") else None
            history.to_frame(average=average, measures=measures, intervals=True)
        return len(states)

    assert count_created_states(200) == count_created_states(2) > 0


@pytest.mark.parametrize(
    ("accumulator", "keywords", "message"),
    [
        (Grouped(), {"measures": ["sensitivity"]}, "Did you mean 'recall'"),
        (Grouped(), {"measures": []}, "measures is empty"),
        (Grouped(), {"measures": ["kappa"], "per_class": True}, "kappa has no value per class"),
        (Grouped(), {"measures": ["kappa"], "intervals": True}, "no interval for 'kappa'"),
        (Grouped(), {"level": 95}, "level must lie between"),
        (Curve(), {"measures": ["precision_at_recall"]}, "needs arguments"),
        (Curve(), {"measures": ["best_threshold"]}, "several numbers"),
        (Comparison(), {"measures": ["difference"]}, "needs arguments"),
        (TopK(2), {"measures": ["top_1"], "per_class": True}, "no measure 'top_1'"),
        (ClassCurves(), {"measures": ["roc_auc"], "intervals": True}, "has no intervals"),
        (feed_batch(History(1), [1, 1], [1, 1], 0.5), {"intervals": True}, "integer counts"),
    ],
)
def test_invalid_frame_arguments_raise(accumulator, keywords, message):
    with pytest.raises(ValueError, match=message):
        accumulator.to_frame(**keywords)


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def scrape(registry):
    server, thread = start_http_server(0, addr="127.0.0.1", registry=registry)

    def fetch_samples():
        connection = HTTPConnection("127.0.0.1", server.server_port, timeout=60)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        declarations = re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)
        assert len(set(declarations)) == len(declarations)
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        values_by_series = {(s.name, *sorted(s.labels.items())): s.value for s in samples}
        assert len(values_by_series) == len(samples)
        return values_by_series

    yield fetch_samples
    server.shutdown()
    server.server_close()
    thread.join()


def test_a_scrape_reads_a_consistent_snapshot_while_threads_update(registry, scrape):
    grouped = Grouped(template=TimeWindow(HOUR, positive=1), by="shop")
    grouped.update("a", 0, 1, t=0)
    registry.register(Collector(grouped))
    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            pool.submit(lambda: [grouped.update("a", 0, 1, t=0) for _ in range(30_000)])
        for _ in range(8):
            samples = scrape()
            false_positives = samples["model_class_fp", ("class", "1"), ("shop", "a")]
            assert samples["model_rows", ("shop", "a")] == false_positives
    samples = scrape()
    assert samples["model_rows", ("shop", "a")] == 90_001
    assert ("model_recall", ("shop", "a")) not in samples


def test_a_function_is_called_on_every_scrape_and_not_at_registration(registry, scrape, tmp_path):
    registry.register(Collector(lambda: load_all(tmp_path).last(2 * HOUR)))
    with pytest.raises(ValueError, match="Duplicated timeseries"):
        registry.register(Collector(lambda: Accumulator()))
    for index, expected_row_count in enumerate([1, 2, 2]):
        feed_batch(History(HOUR), [1], [1], t=3600 * index).save(tmp_path / f"{index}.json")
        assert scrape()["model_rows",] == expected_row_count


def test_an_invalid_result_of_a_function_fails_the_scrape():
    with pytest.raises(TypeError, match="function that returns one, not None"):
        list(Collector(lambda: None).collect())
    with pytest.raises(ValueError, match="average"):
        list(Collector(lambda: Accumulator(), average="mean").collect())


def test_keys_and_labels_are_escaped(registry, scrape):
    special_text = 'a"} 1\nother{x="\\'
    grouped = feed_batch(
        Grouped(by=["__my key", "class"]),
        [(special_text, None), (special_text, "")],
        [special_text] * 2,
        [special_text] * 2,
    )
    registry.register(Collector(grouped, name="m"))
    samples = scrape()
    assert (
        samples["m_class_tp", ("class", special_text), ("class_key", ""), ("my_key", special_text)]
        == 1
    )
    assert all(name.startswith("m_") for name, *_ in samples)


@pytest.mark.parametrize("keys", AMBIGUOUS_KEYS)
def test_every_segment_gets_its_own_series(registry, scrape, keys):
    grouped = create_grouped(keys)
    registry.register(Collector(grouped))
    samples = scrape()
    for gauge in ("model_rows", "model_class_tp"):
        totals = sorted(value for (name, *_), value in samples.items() if name == gauge)
        assert totals == sorted(partition.total for partition in grouped.values())
    assert samples["model_dropped_series",] == 0


def test_a_key_named_class_has_the_same_label_in_every_gauge(registry, scrape):
    registry.register(Collector(feed_batch(Grouped(by="class"), ["first"] * 2, [0, 1], [1, 1])))
    samples = scrape()
    assert samples["model_accuracy", ("class_key", "first")] == 0.5
    assert samples["model_class_recall", ("class", "0"), ("class_key", "first")] == 0


@pytest.mark.parametrize(
    "by", [["class", "class_key"], ["a b", "a_b"], ["é", "key_0"], ["class ", "_"], [1, "1"]]
)
def test_every_key_column_gets_its_own_label(registry, scrape, by):
    registry.register(Collector(create_grouped([("x", "y")], by=by)))
    labels_by_gauge = {name: dict(labels) for name, *labels in scrape()}
    key_labels = labels_by_gauge["model_rows"]
    assert sorted(key_labels.values()) == ["x", "y"]
    assert labels_by_gauge["model_class_tp"] == {**key_labels, "class": "1"}


@pytest.mark.parametrize("second_name", ["m", "m_class"])
def test_a_second_collector_with_the_same_gauges_is_rejected(registry, scrape, second_name):
    registry.register(Collector(Accumulator(), name="m"))
    with pytest.raises(ValueError, match="Duplicated timeseries"):
        registry.register(Collector(Accumulator(), name=second_name))
    registry.register(Collector(ClassCurves(), name="other"))
    assert scrape()["other_rows",] == 0


@pytest.mark.parametrize("labels", [[0, 1, 2], ["cat", "dog"]])
@pytest.mark.parametrize(
    "kind_name", ["accumulator, all time", "confusion, time window, keyed", "comparison, window"]
)
def test_only_the_undefined_binary_gauges_are_missing(registry, scrape, caplog, kind_name, labels):
    kind = KINDS[kind_name]
    summary = kind.create()
    registry.register(Collector(summary, average="binary"))
    for label in labels:
        prediction = {"old": label, "new": label} if "comparison" in kind_name else label
        kind.call_with_row(summary.update, generate_rows(0)[0]._replace(w=1), (label, prediction))
    values_by_gauge = {name: value for (name, *_), value in (scrape() | scrape()).items()}
    assert values_by_gauge.keys().isdisjoint({"model_precision", "model_recall", "model_f1"})
    assert values_by_gauge["model_rows"] == len(labels)
    assert values_by_gauge["model_accuracy"] == values_by_gauge["model_class_recall"] == 1
    assert caplog.text.count("omits the scores") == 1


def test_a_curve_without_its_positive_class_still_exports_its_rows(registry, scrape):
    curve = Curve()
    registry.register(Collector(curve))
    curve.update_many([2, 4], [0.1, 0.9])
    assert scrape() == {("model_rows",): 2, ("model_late",): 0, ("model_dropped_series",): 0}


def test_function_exports_late_only_for_a_time_based_scope(registry, scrape):
    live = Grouped(template=History(HOUR, keep=HOUR))
    live.update_many(["eu", "eu"], [1, 1], [1, 1], t=[7200, 0])
    registry.register(Collector(lambda: live.last(HOUR), name="last"))
    registry.register(Collector(lambda: live["eu"].last(HOUR), name="summary"))
    registry.register(Collector(lambda: live.resample(2 * HOUR), name="resampled"))
    late_samples = {name: value for (name, *_), value in scrape().items() if "_late" in name}
    assert late_samples == {"resampled_late": 1}


def test_series_above_max_series_are_dropped_and_logged(registry, scrape, caplog):
    grouped = feed_batch(Grouped(), range(500), [1] * 500, [1] * 500, range(1, 501))
    registry.register(Collector(grouped, max_series=70))
    samples = scrape()
    assert len(samples) == 70 + 2
    assert (samples["model_rows", ("key", "499")], samples["model_dropped_series",]) == (500, 6430)
    assert "dropped 6430 series" in caplog.text


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_can_be_collected(name):
    families = Collector(KINDS[name].create_filled(generate_rows(0, 40))).collect()
    assert any(family.name == "model_rows" and family.samples for family in families)


@pytest.mark.parametrize("labels", [[0, 1, 2], ["cat", "dog"]])
@pytest.mark.parametrize("create_accumulator", [Accumulator, partial(Window, 5)])
def test_construction_does_not_depend_on_the_data(registry, scrape, create_accumulator, labels):
    registry.register(Collector(feed_batch(create_accumulator(), labels, labels), average="binary"))
    samples = scrape()
    assert samples["model_rows",] == len(labels)
    assert ("model_f1",) not in samples


@pytest.mark.parametrize("kind_name", KINDS)
def test_an_unknown_average_raises_at_construction(kind_name):
    with pytest.raises(ValueError, match="average"):
        Collector(KINDS[kind_name].create_filled(generate_rows(0)), average="mean")


@pytest.mark.parametrize(
    ("keywords", "error_type", "message"),
    [
        ({"counted": {}}, TypeError, "summary or a scope"),
        ({"counted": Accumulator}, TypeError, "summary or a scope"),
        ({"counted": Accumulator(), "name": "a b"}, ValueError, "letters"),
        ({"counted": Accumulator(), "max_series": 0}, ValueError, "positive integer"),
    ],
)
def test_invalid_collector_arguments_raise(keywords, error_type, message):
    with pytest.raises(error_type, match=message):
        Collector(**keywords)
